//! Arrivals and departures, and what each sets off, in the order that clients rely on.

use super::absence::Absent;
use super::room::{Member, Person, Room, Watcher, timestamp};
use super::{Asker, Env};
use crate::rooms::link::{Departure, Entrant, Link, Notice, Profile, Seat};
use crate::rooms::wire::{
    LobbyState, ServerMessage, Spectator, SpectatorReason, SpectatorSnapshot, Stamp, Uuid,
    Watermark,
};
use crate::rooms::{ServerCloseReason, random_id};

impl Room {
    pub fn seat_newcomer(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        asker: Asker,
        entrant: &Entrant,
        name: String,
    ) {
        let is_creator = self.joins == 0;
        self.joins += 1;
        let person = Person {
            id: entrant.player,
            name: name.into(),
            seniority: self.joins,
            joined_at: env.cx.unix_time,
            ready: false,
            token: None,
            former_token: None,
            client_id: None,
        };
        let seat = self.seat(env, asker.link, entrant.profile, person, entrant.epoch);
        let mut snapshot = self.snapshot(env.cx.config, &self.players[seat]);
        if is_creator {
            snapshot.lobby_state = LobbyState::Waiting;
        }
        env.answer(asker, ServerMessage::RoomJoined(snapshot));
        if is_creator {
            self.announce_lobby(env);
        } else {
            let player = self.describe(&self.players[seat]);
            self.announce(
                env,
                Some(asker.link),
                ServerMessage::PlayerJoined { player },
            );
        }
        self.admit_to_session(env, seat);
        self.send_plans(env);
    }

    /// Gives an absent player its seat back, for the token that it has `shown`.
    pub fn reseat(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        asker: Asker,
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
                .missed_by(env.cx.config, absent, shown, self.authority);
        let Some(Absent {
            mut person, epoch, ..
        }) = self.absences.remove(id)
        else {
            return;
        };
        person.former_token = Some(shown);
        let seat = self.seat(env, asker.link, profile, person, epoch);
        let mut snapshot = self.snapshot(env.cx.config, &self.players[seat]);
        (snapshot.missed_events, snapshot.replay) = (Some(missed_events), Some(replay));
        let watermark = |Member { person, stamp, .. }: &Member| Watermark {
            player_id: person.id,
            epoch: stamp.epoch,
            seq: stamp.seq,
        };
        snapshot.sender_watermarks = self.players.iter().map(watermark).collect();
        env.answer(asker, ServerMessage::Reconnected(snapshot));
        // Existing clients add to their roster only on `PlayerJoined`.
        let (player, except) = (self.describe(&self.players[seat]), Some(asker.link));
        self.announce(
            env,
            except,
            ServerMessage::PlayerJoined {
                player: player.clone(),
            },
        );
        self.announce(
            env,
            except,
            ServerMessage::PlayerReconnected {
                player_id: id,
                epoch: player.epoch,
                player,
            },
        );
        self.admit_to_session(env, seat);
        self.send_plans(env);
        if regains_authority {
            self.announce_authority(env);
        }
    }

    /// Subscribes a player. Its snapshot must follow before anything else happens in the room.
    fn seat(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        link: Link,
        profile: Profile,
        mut person: Person,
        last_epoch: u32,
    ) -> usize {
        let (player, epoch) = (person.id, last_epoch.saturating_add(1));
        let may_return = profile.is_v3() && env.cx.config.server.enable_reconnection;
        person.token = may_return.then(|| random_id(&mut env.shared.random));
        let seat = self
            .players
            .partition_point(|member| member.person.seniority < person.seniority);
        let stamp = Stamp { epoch, seq: 0 };
        self.players.reserve_exact(1);
        self.players.insert(
            seat,
            Member {
                link,
                profile,
                stamp,
                connection_info: None,
                person,
            },
        );
        self.last_active = env.cx.now;
        env.shared.directory.players.insert(player, self.id);
        env.notify(
            link,
            Notice::Entered {
                seat: Seat {
                    room: self.id,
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
        env: &mut Env<'_, '_, '_>,
        seat: usize,
        departure: Departure,
        operation: Option<Uuid>,
    ) {
        let Member {
            link,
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
        self.last_active = env.cx.now;
        if person.token.is_some() && matches!(departure, Departure::Closed | Departure::Lost) {
            self.absences.add(
                env,
                person,
                stamp.epoch,
                had_authority,
                departure == Departure::Lost,
            );
        } else {
            env.shared.directory.players.remove(&id);
        }
        self.revoke_from_session(env, client_id);
        match departure {
            Departure::Shutdown => return,
            Departure::Leave => {
                env.notify(link, Notice::Left);
                env.answer(Asker { link, operation }, ServerMessage::RoomLeft);
            }
            _ => {}
        }
        let left = ServerMessage::PlayerLeft {
            player_id: id,
            epoch: Some(stamp.epoch),
            final_seq: Some(stamp.seq),
        };
        self.announce(env, None, left);
        if had_authority {
            let heir = self.holders().next().filter(|_| profile.has_crossplay());
            self.authority = heir.map(|(heir, _)| heir.person.id);
            self.announce_authority(env);
        }
        self.share_roster(env);
        self.plan_without(env, id);
    }

    pub fn add_spectator(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        asker: Asker,
        entrant: &Entrant,
        name: String,
    ) {
        let (link, id) = (asker.link, entrant.player);
        let spectator = Spectator {
            id,
            name,
            connected_at: Some(timestamp(env.cx.unix_time)),
        };
        self.spectators.push(Watcher {
            link,
            spectator: spectator.clone(),
            code: self.code.clone(),
        });
        let seat = Seat {
            room: self.id,
            spectating: true,
        };
        env.notify(
            link,
            Notice::Entered {
                seat,
                player: id,
                epoch: entrant.epoch,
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
        env.answer(asker, ServerMessage::SpectatorJoined(Box::new(snapshot)));
        let joined = ServerMessage::NewSpectatorJoined {
            spectator,
            current_spectators: self.spectator_list(),
            spectator_count: Some(self.spectators.len()),
            reason: SpectatorReason::Joined,
        };
        self.announce(env, Some(link), joined);
    }

    pub fn remove_spectator(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        asker: Asker,
        departure: Departure,
    ) {
        let Some(index) = self
            .spectators
            .iter()
            .position(|watcher| watcher.link == asker.link)
        else {
            return;
        };
        let watcher = self.spectators.remove(index);
        let reason = match departure {
            Departure::Shutdown => return,
            Departure::Leave => {
                // Clients reject a code other than the one that they were first given.
                let code = Some(watcher.code).filter(|code| *code == self.code);
                self.see_spectator_out(env, asker, code, SpectatorReason::VoluntaryLeave);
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
        self.announce(env, None, left);
    }

    fn see_spectator_out(
        &self,
        env: &mut Env<'_, '_, '_>,
        asker: Asker,
        room_code: Option<String>,
        reason: SpectatorReason,
    ) {
        let current_spectators = self.spectator_list();
        env.notify(asker.link, Notice::Left);
        env.answer(
            asker,
            ServerMessage::SpectatorLeft {
                room_id: self.id,
                room_code,
                reason,
                current_spectators,
            },
        );
    }

    /// Ends the room. Players are closed; spectators stay connected.
    pub fn close(mut self, env: &mut Env<'_, '_, '_>) {
        env.shared.directory.remove(&self);
        for Watcher { link, .. } in std::mem::take(&mut self.spectators) {
            self.see_spectator_out(
                env,
                Asker {
                    link,
                    operation: None,
                },
                None,
                SpectatorReason::RoomClosed,
            );
        }
        while let Some(seat) = self.players.len().checked_sub(1) {
            env.notify(
                self.players[seat].link,
                Notice::Expel(ServerCloseReason::RoomInactive),
            );
            self.depart(env, seat, Departure::Shutdown, None);
        }
        self.absences.forget(env, |_| true);
    }
}
