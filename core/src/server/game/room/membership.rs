//! Arrivals and departures, and what each sets off, in the order that clients rely on.

use super::absence::Absent;
use super::presence::Presence;
use super::state::{MemberRecord, PlayerRecord, Room, SeatedPlayer, SeatedSpectator, timestamp};
use super::{Requester, RoomContext};
use crate::backend::RoomChange;
use crate::rooms::wire::{
    LobbyState, Replay, ServerMessage, Snapshot, Spectator, SpectatorReason, SpectatorSnapshot,
    Stamp, Uuid, Watermark,
};
use crate::rooms::{ServerCloseReason, ServerEvent};
use crate::server::directory::JoinKey;
use crate::server::messages::{ConnKey, Departure, Joined, Joiner, Notice, Profile, Refusal};
use crate::server::properties::PropertyStore;
use crate::token::RotatingToken;

impl Room {
    pub fn seat_newcomer(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        joiner: &Joiner,
        name: String,
        join_key: Option<JoinKey>,
        properties: PropertyStore,
    ) {
        self.claim_seat(cx, joiner);
        let is_creator = self.joins == 0;
        if is_creator && self.supports_authority {
            self.authority = Some(joiner.player);
        }
        self.joins += 1;
        let member = MemberRecord {
            properties,
            join_key,
            requests: Default::default(),
        };
        let record = PlayerRecord {
            id: joiner.player,
            name: name.into(),
            identity: joiner.identity.clone(),
            seniority: self.joins,
            joined_at_ns: crate::Time::from(cx.unix_time()).as_nanos(),
            ready: false,
            token: None,
            client_id: None,
            member: member.into(),
        };
        if let Some(join_key) = join_key {
            cx.games
                .directory
                .join_keys
                .insert(join_key, (joiner.player, self.key));
        }
        let seat = self.seat(
            cx,
            requester.conn,
            joiner.profile,
            record,
            joiner.epoch,
            None,
        );
        let mut snapshot = self.snapshot(cx.config, &self.players[seat]);
        if is_creator {
            snapshot.lobby_state = LobbyState::Waiting;
        }
        cx.answer(requester, ServerMessage::RoomJoined(snapshot));
        if is_creator {
            self.announce_lobby(cx);
        } else {
            let player = self.describe(&self.players[seat]);
            self.announce(
                cx,
                Some(requester.conn),
                ServerMessage::PlayerJoined { player },
            );
        }
        self.introduce(cx, seat);
        self.welcome_member(cx, seat);
        self.review_host(cx);
        self.send_plans(cx);
    }

    /// Gives an absent player its seat back, for the token that it has `shown`.
    pub fn reseat(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        profile: Profile,
        id: Uuid,
        shown: Uuid,
    ) {
        let Some(absent) = self.absences.get(id) else {
            return;
        };
        let regains_authority = absent.had_authority && self.authority.is_none();
        if regains_authority {
            self.authority = Some(id);
        }
        let (missed_events, replay) =
            self.absences
                .missed_by(cx.config, absent, shown, self.authority);
        let Some(Absent { record, epoch, .. }) = self.absences.remove(id) else {
            return;
        };
        let seat = self.seat(cx, requester.conn, profile, record, epoch, Some(shown));
        let mut snapshot = self.snapshot(cx.config, &self.players[seat]);
        self.add_history(&mut snapshot, missed_events, replay);
        cx.answer(requester, ServerMessage::Reconnected(snapshot));
        // Existing clients add to their roster only on `PlayerJoined`.
        let player = self.describe(&self.players[seat]);
        self.announce(
            cx,
            Some(requester.conn),
            ServerMessage::PlayerJoined { player },
        );
        self.announce_return(cx, seat);
        self.introduce(cx, seat);
        self.welcome_member(cx, seat);
        self.review_host(cx);
        self.send_plans(cx);
        if regains_authority {
            self.announce_authority(cx);
        }
    }

    /// Adds what only the snapshot of a `Reconnected` has.
    pub(super) fn add_history(
        &self,
        snapshot: &mut Snapshot,
        missed: Vec<ServerMessage>,
        replay: Replay,
    ) {
        (snapshot.missed_events, snapshot.replay) = (Some(missed), Some(replay));
        let watermark = |SeatedPlayer { record, stamp, .. }: &SeatedPlayer| Watermark {
            player_id: record.id,
            epoch: stamp.epoch,
            seq: stamp.seq,
        };
        snapshot.sender_watermarks = self.players.iter().map(watermark).collect();
    }

    pub(super) fn announce_return(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        let player = self.describe(&self.players[seat]);
        let event = ServerMessage::PlayerReconnected {
            player_id: player.id,
            epoch: player.epoch,
            player,
        };
        self.announce(cx, self.players[seat].conn, event);
    }

    /// Seats a player with a new token and epoch. Its snapshot must follow before anything else
    /// happens in the room.
    pub(super) fn seat(
        &mut self,
        cx: &mut RoomContext<'_>,
        conn: ConnKey,
        profile: Profile,
        mut record: PlayerRecord,
        last_epoch: u32,
        shown: Option<Uuid>,
    ) -> usize {
        cx.note_change(self);
        cx.hold_until_saved(self, conn);
        let may_return = profile.is_v3() && cx.config.server.enable_reconnection;
        let previous = shown.map(Uuid::into_bytes);
        record.token =
            may_return.then(|| RotatingToken::new(cx.games.random.uuid().into_bytes(), previous));
        cx.games.directory.players.insert(record.id, self.key);
        let seat =
            (self.players).partition_point(|seated| seated.record.seniority < record.seniority);
        self.players.reserve_exact(1);
        self.players.insert(
            seat,
            SeatedPlayer {
                conn: Some(conn),
                profile,
                stamp: Stamp {
                    epoch: last_epoch.saturating_add(1),
                    seq: 0,
                },
                presence: profile
                    .has_crossplay()
                    .then(|| Box::new(Presence::new(cx.now))),
                connection_info: None,
                writes: Default::default(),
                record,
            },
        );
        self.members.roster_changed |= profile.has_crossplay();
        self.announce_entry(cx, seat);
        seat
    }

    /// Tells a player's connection which room it is in, and as whom.
    pub(super) fn announce_entry(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        self.last_active = cx.now;
        let seated = &self.players[seat];
        let entered = Notice::Entered {
            seat: Joined {
                room: self.reference(),
                spectating: false,
            },
            player: seated.record.id,
            epoch: seated.stamp.epoch,
        };
        cx.notify(seated.conn, entered);
    }

    /// Closes a player's socket, if it has one, after an `Error` with the `refusal`.
    pub(super) fn expel(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        reason: ServerCloseReason,
        refusal: Option<Refusal>,
    ) {
        cx.notify(
            self.players[seat].conn.take(),
            Notice::Expel(reason, refusal),
        );
    }

    pub fn depart(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        departure: Departure,
        operation: Option<Uuid>,
    ) {
        self.vacate_host(cx, seat);
        let mut seated = self.players.remove(seat);
        let (id, conn, left, is_member) = (
            seated.record.id,
            seated.conn,
            seated.left(),
            seated.is_member(),
        );
        let client_id = seated.record.client_id.filter(|_| is_member);
        let had_authority = self
            .authority
            .take_if(|authority| *authority == id)
            .is_some();
        self.last_active = cx.now;
        self.note_leaver(cx, &seated.record);
        self.report(cx, seated.record.left());
        if let Some(join_key) = seated.record.member.join_key {
            seated.record.member.join_key = None;
            cx.games.directory.join_keys.remove(&join_key);
        }
        let may_return = matches!(
            departure,
            Departure::Closed | Departure::Unloaded | Departure::Lost
        );
        if seated.record.token.is_some() && may_return {
            let (epoch, hold_seat) = (seated.stamp.epoch, departure == Departure::Lost);
            (self.absences).add(
                cx,
                self.key,
                seated.record,
                epoch,
                had_authority && !is_member,
                hold_seat,
            );
        } else {
            cx.games.directory.forget_player(id, self.key);
        }
        if let Some(client_id) = client_id {
            self.revoke_from_session(cx, client_id);
        }
        match (departure, conn) {
            (Departure::Shutdown, _) => return,
            (Departure::Leave, Some(conn)) => {
                cx.hold_until_saved(self, conn);
                cx.notify(conn, Notice::Left);
                cx.answer(Requester { conn, operation }, ServerMessage::RoomLeft);
            }
            _ => {}
        }
        self.announce(cx, None, left);
        // An heir that takes the authority at once is announced instead.
        let has_heir =
            self.members.heir_gets_authority && self.host_deadline().is_some_and(|at| at <= cx.now);
        if had_authority && !has_heir {
            self.announce_authority(cx);
        }
        self.review_host(cx);
        self.plan_without(cx, id);
    }

    pub fn add_spectator(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        joiner: &Joiner,
        name: String,
    ) {
        let (conn, id) = (requester.conn, joiner.player);
        let spectator = Spectator {
            id,
            name,
            connected_at: Some(timestamp(cx.unix_time())),
        };
        self.spectators.push(SeatedSpectator {
            conn,
            spectator: spectator.clone(),
            identity: Some(joiner.identity.clone()),
            code: self.code.clone(),
        });
        self.announce_spectating(cx, conn, id, joiner.epoch);
        let snapshot = SpectatorSnapshot {
            room_id: self.id,
            room_code: self.code.clone(),
            spectator_id: id,
            game_name: self.game.as_ref().into(),
            current_players: self.player_list(),
            current_spectators: self.spectator_list(),
            lobby_state: self.lobby_state(),
            reason: SpectatorReason::Joined,
        };
        cx.answer(
            requester,
            ServerMessage::SpectatorJoined(Box::new(snapshot)),
        );
        let joined = ServerMessage::NewSpectatorJoined {
            spectator,
            current_spectators: self.spectator_list(),
            spectator_count: Some(self.spectators.len()),
            reason: SpectatorReason::Joined,
        };
        self.announce(cx, Some(conn), joined);
    }

    pub(super) fn announce_spectating(
        &self,
        cx: &mut RoomContext<'_>,
        conn: ConnKey,
        player: Uuid,
        epoch: u32,
    ) {
        let seat = Joined {
            room: self.reference(),
            spectating: true,
        };
        cx.notify(
            conn,
            Notice::Entered {
                seat,
                player,
                epoch,
            },
        );
    }

    pub fn remove_spectator(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        departure: Departure,
    ) {
        let Some(index) = self
            .spectators
            .iter()
            .position(|watching| watching.conn == requester.conn)
        else {
            return;
        };
        let watching = self.spectators.remove(index);
        let reason = match departure {
            Departure::Shutdown => return,
            Departure::Leave => {
                // Clients reject a code other than the one that they were first given.
                let code = Some(watching.code).filter(|code| *code == self.code);
                self.remove_from_spectating(cx, requester, code, SpectatorReason::VoluntaryLeave);
                SpectatorReason::VoluntaryLeave
            }
            _ => SpectatorReason::Disconnected,
        };
        let left = ServerMessage::SpectatorDisconnected {
            spectator_id: watching.spectator.id,
            reason,
            current_spectators: self.spectator_list(),
            spectator_count: Some(self.spectators.len()),
        };
        self.announce(cx, None, left);
    }

    fn remove_from_spectating(
        &self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        room_code: Option<String>,
        reason: SpectatorReason,
    ) {
        let current_spectators = self.spectator_list();
        cx.notify(requester.conn, Notice::Left);
        cx.answer(
            requester,
            ServerMessage::SpectatorLeft {
                room_id: self.id,
                room_code,
                reason,
                current_spectators,
            },
        );
    }

    /// Ends the room. Players are told the `refusal` and closed; spectators stay connected.
    pub fn close(&mut self, cx: &mut RoomContext<'_>, reason: ServerCloseReason, refusal: Refusal) {
        cx.note_change(self);
        cx.games.directory.remove_room(self.names());
        self.shared.info.public = false;
        if self.plan.is_some() {
            self.report(cx, RoomChange::MatchEnded);
        }
        for SeatedSpectator { conn, .. } in std::mem::take(&mut self.spectators) {
            self.remove_from_spectating(
                cx,
                Requester {
                    conn,
                    operation: None,
                },
                None,
                SpectatorReason::RoomClosed,
            );
        }
        while let Some(seat) = self.players.len().checked_sub(1) {
            self.expel(cx, seat, reason, Some(refusal.clone()));
            self.depart(cx, seat, Departure::Shutdown, None);
        }
        self.absences.forget(cx, self.key, |_| true);
        self.report(cx, RoomChange::Closed);
        cx.report(ServerEvent::RoomClosed { room: self.id });
    }
}
