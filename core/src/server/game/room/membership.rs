//! Arrivals and departures, and what each sets off, in the order that clients rely on.

use super::absence::Absent;
use super::state::{Member, Person, Room, SeatedSpectator, timestamp};
use super::{Requester, RoomContext};
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{
    LobbyState, ServerMessage, Spectator, SpectatorReason, SpectatorSnapshot, Stamp, Uuid,
    Watermark,
};
use crate::server::messages::{ConnKey, Departure, Joined, Joiner, Notice, Profile};

impl Room {
    pub fn seat_newcomer(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        joiner: &Joiner,
        name: String,
    ) {
        let is_creator = self.joins == 0;
        self.joins += 1;
        let person = Person {
            id: joiner.player,
            name: name.into(),
            seniority: self.joins,
            joined_at: cx.unix_time(),
            ready: false,
            token: None,
            former_token: None,
            client_id: None,
        };
        let seat = self.seat(cx, requester.conn, joiner.profile, person, joiner.epoch);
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
        self.admit_to_session(cx, seat);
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
        let Some(Absent {
            mut person, epoch, ..
        }) = self.absences.remove(id)
        else {
            return;
        };
        person.former_token = Some(shown);
        let seat = self.seat(cx, requester.conn, profile, person, epoch);
        let mut snapshot = self.snapshot(cx.config, &self.players[seat]);
        (snapshot.missed_events, snapshot.replay) = (Some(missed_events), Some(replay));
        let watermark = |Member { person, stamp, .. }: &Member| Watermark {
            player_id: person.id,
            epoch: stamp.epoch,
            seq: stamp.seq,
        };
        snapshot.sender_watermarks = self.players.iter().map(watermark).collect();
        cx.answer(requester, ServerMessage::Reconnected(snapshot));
        // Existing clients add to their roster only on `PlayerJoined`.
        let (player, except) = (self.describe(&self.players[seat]), Some(requester.conn));
        self.announce(
            cx,
            except,
            ServerMessage::PlayerJoined {
                player: player.clone(),
            },
        );
        self.announce(
            cx,
            except,
            ServerMessage::PlayerReconnected {
                player_id: id,
                epoch: player.epoch,
                player,
            },
        );
        self.admit_to_session(cx, seat);
        self.send_plans(cx);
        if regains_authority {
            self.announce_authority(cx);
        }
    }

    /// Subscribes a player. Its snapshot must follow before anything else happens in the room.
    fn seat(
        &mut self,
        cx: &mut RoomContext<'_>,
        conn: ConnKey,
        profile: Profile,
        mut person: Person,
        last_epoch: u32,
    ) -> usize {
        let (player, epoch) = (person.id, last_epoch.saturating_add(1));
        let may_return = profile.is_v3() && cx.config.server.enable_reconnection;
        person.token = may_return.then(|| cx.games.random.uuid());
        let seat = self
            .players
            .partition_point(|member| member.person.seniority < person.seniority);
        let stamp = Stamp { epoch, seq: 0 };
        self.players.reserve_exact(1);
        self.players.insert(
            seat,
            Member {
                conn,
                profile,
                stamp,
                connection_info: None,
                person,
            },
        );
        self.last_active = cx.now;
        cx.games.directory.players.insert(player, self.key);
        cx.notify(
            conn,
            Notice::Entered {
                seat: Joined {
                    room: self.reference(),
                    spectating: false,
                },
                player,
                epoch,
            },
        );
        seat
    }

    pub fn depart(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        departure: Departure,
        operation: Option<Uuid>,
    ) {
        let Member {
            conn,
            profile,
            stamp,
            person,
            ..
        } = self.players.remove(seat);
        let (id, client_id) = (
            person.id,
            person.client_id.filter(|_| profile.has_crossplay()),
        );
        let had_authority = self
            .authority
            .take_if(|authority| *authority == id)
            .is_some();
        self.last_active = cx.now;
        if person.token.is_some() && matches!(departure, Departure::Closed | Departure::Lost) {
            self.absences.add(
                cx,
                person,
                stamp.epoch,
                had_authority,
                departure == Departure::Lost,
            );
        } else {
            cx.games.directory.players.remove(&id);
        }
        self.revoke_from_session(cx, client_id);
        match departure {
            Departure::Shutdown => return,
            Departure::Leave => {
                cx.notify(conn, Notice::Left);
                cx.answer(Requester { conn, operation }, ServerMessage::RoomLeft);
            }
            _ => {}
        }
        let left = ServerMessage::PlayerLeft {
            player_id: id,
            epoch: Some(stamp.epoch),
            final_seq: Some(stamp.seq),
        };
        self.announce(cx, None, left);
        if had_authority {
            let heir = self.holders().next().filter(|_| profile.has_crossplay());
            self.authority = heir.map(|(heir, _)| heir.person.id);
            self.announce_authority(cx);
        }
        self.share_roster(cx);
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
            code: self.code.clone(),
        });
        let seat = Joined {
            room: self.reference(),
            spectating: true,
        };
        cx.notify(
            conn,
            Notice::Entered {
                seat,
                player: id,
                epoch: joiner.epoch,
            },
        );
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

    pub fn remove_spectator(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        departure: Departure,
    ) {
        let Some(index) = self
            .spectators
            .iter()
            .position(|watcher| watcher.conn == requester.conn)
        else {
            return;
        };
        let watcher = self.spectators.remove(index);
        let reason = match departure {
            Departure::Shutdown => return,
            Departure::Leave => {
                // Clients reject a code other than the one that they were first given.
                let code = Some(watcher.code).filter(|code| *code == self.code);
                self.see_spectator_out(cx, requester, code, SpectatorReason::VoluntaryLeave);
                SpectatorReason::VoluntaryLeave
            }
            _ => SpectatorReason::Disconnected,
        };
        let left = ServerMessage::SpectatorDisconnected {
            spectator_id: watcher.spectator.id,
            reason,
            current_spectators: self.spectator_list(),
            spectator_count: Some(self.spectators.len()),
        };
        self.announce(cx, None, left);
    }

    fn see_spectator_out(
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

    /// Ends the room. Players are closed; spectators stay connected.
    pub fn close(&mut self, cx: &mut RoomContext<'_>) {
        cx.games.directory.remove_room(self.names());
        for SeatedSpectator { conn, .. } in std::mem::take(&mut self.spectators) {
            self.see_spectator_out(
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
            cx.notify(
                self.players[seat].conn,
                Notice::Expel(ServerCloseReason::RoomInactive),
            );
            self.depart(cx, seat, Departure::Shutdown, None);
        }
        self.absences.forget(cx, |_| true);
    }
}
