//! What the game's backend or the operator does to a room with no seat in it, and is told of it.

use super::state::{PlayerRecord, Room};
use super::{Requester, RoomContext, entry};
use crate::backend::{NewRoom, RoomChange, RoomCommand, RoomEvent, RoomUpdate};
use crate::collections::Key;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{ErrorCode, JoinOptions, JoinRoom, RoomOptions};
use crate::server::game::{GameContext, Games};
use crate::server::messages::{Checked, Departure, Notice, Refusal};
use crate::{Event, GameId};

pub(crate) fn code_in_use() -> Refusal {
    Refusal::new(
        ErrorCode::RoomCreationFailed,
        "the game has a room with that code",
    )
}

impl Games {
    /// Creates an empty room. The request is well formed.
    pub fn create_room(&mut self, cx: &mut GameContext<'_>, new: NewRoom) -> Checked<GameId> {
        let cx = &mut RoomContext::new(self, cx);
        let taken = (new.code.as_ref()).and_then(|code| cx.games.directory.find(&new.game, code));
        if taken.is_some() {
            return Err(code_in_use());
        }
        let options = JoinOptions {
            version: new.version.or(new.public.then(String::new)),
            public: new.public,
            late_joins: new.late_joins,
            properties: new.properties,
            ..JoinOptions::default()
        };
        let join = JoinRoom {
            game_name: new.game,
            room_code: new.code,
            max_players: new.max_players,
            member_options: Some(Box::new(options)),
            ..JoinRoom::default()
        };
        let key = entry::create(cx, &new.app.map(Into::into), &join, new.users.len())?;
        let id = cx.with_room(key, |room, _| {
            room.reservations.users = new.users.into_iter().map(Into::into).collect();
            room.shared.is_managed = true;
            room.shared.info.locked = new.locked;
            room.shared.empty_timeout = new.empty_timeout;
            GameId::of(room.id)
        });
        id.ok_or_else(entry::not_found)
    }

    /// Finds a room, and carries out a well-formed command if there is one.
    pub fn command_room(
        &mut self,
        cx: &mut GameContext<'_>,
        game: &str,
        code: &str,
        command: Option<RoomCommand>,
    ) -> Checked<GameId> {
        let found = self.directory.find(game, code).zip(self.id_of(game, code));
        let (key, id) = found.ok_or_else(entry::not_found)?;
        let Some(command) = command else {
            return Ok(id);
        };
        let closes = matches!(command, RoomCommand::Close { .. });
        let outcome = RoomContext::new(self, cx).with_room(key, |room, cx| room.obey(cx, command));
        if closes {
            self.remove(key);
        }
        outcome.ok_or_else(entry::not_found)?.map(|()| id)
    }

    /// Returns how many players it looked at.
    pub(in crate::server::game) fn remove_banned_players(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
    ) -> usize {
        let Some(room) = self.table.room(key) else {
            return 0;
        };
        let ban = |identity| self.bans.check(cx.clock.at(cx.now), identity).err();
        let players: Vec<_> = (room.records())
            .filter_map(|it| Some((it.id, ban(&it.identity)?)))
            .collect();
        let spectators: Vec<_> = (room.spectators.iter())
            .filter_map(|it| Some((it.conn, ban(it.identity.as_ref()?)?)))
            .collect();
        let count = room.records().count() + room.spectators.len();
        if players.is_empty() && spectators.is_empty() {
            return count;
        }
        RoomContext::new(self, cx).with_room(key, |room, cx| {
            for (player, refusal) in players {
                // It fails only for one that could not have returned anyway.
                _ = room.kick(cx, player, refusal.code, Some(refusal.text.into()));
            }
            for (conn, refusal) in spectators {
                cx.notify(
                    conn,
                    Notice::Expel(ServerCloseReason::Kicked, Some(refusal)),
                );
                let operation = None;
                room.remove_spectator(cx, Requester { conn, operation }, Departure::Final);
            }
        });
        count
    }
}

impl PlayerRecord {
    pub(super) fn joined(&self) -> RoomChange {
        RoomChange::Joined {
            player: self.id,
            name: self.name.as_str().into(),
            user: self.identity.shown_user(self.id).into(),
        }
    }

    pub(super) fn left(&self) -> RoomChange {
        RoomChange::Left {
            player: self.id,
            name: self.name.as_str().into(),
            user: self.identity.shown_user(self.id).into(),
        }
    }
}

impl Room {
    pub(super) fn report(&mut self, cx: &mut RoomContext<'_>, change: RoomChange) {
        self.shared.events += 1;
        let is_of_player = matches!(change, RoomChange::Joined { .. } | RoomChange::Left { .. });
        let event = RoomEvent {
            room: self.id,
            app: self.app.as_deref().map(String::from),
            game: self.game.as_ref().into(),
            code: self.code.clone(),
            sequence: self.shared.events,
            time: cx.unix_time(),
            change,
            properties: (!is_of_player).then(|| self.shared.properties.to_json()),
        };
        cx.out.report(Event::Room(Box::new(event)));
    }

    fn obey(&mut self, cx: &mut RoomContext<'_>, command: RoomCommand) -> Checked {
        let removed = |reason: Option<String>| {
            reason.or_else(|| Some("you were removed from the room".into()))
        };
        match command {
            RoomCommand::Update(update) => self.update(cx, update)?,
            RoomCommand::Kick { player_id, reason } => {
                self.kick(cx, player_id, ErrorCode::Kicked, removed(reason))?
            }
            RoomCommand::Ban {
                player_id,
                reason,
                address,
            } => self.ban(cx, None, player_id, removed(reason), address)?,
            RoomCommand::Unban { player_id } => self.bans.lift(player_id),
            RoomCommand::Close { reason } => {
                let text = reason.unwrap_or_else(|| "the room was closed".into());
                let refusal = |code| Refusal::new(code, text.clone());
                // Only members can read this code.
                for seat in 0..self.players.len() {
                    if self.players[seat].is_member() {
                        self.expel(
                            cx,
                            seat,
                            ServerCloseReason::Kicked,
                            Some(refusal(ErrorCode::RoomClosed)),
                        );
                    }
                }
                self.close(
                    cx,
                    ServerCloseReason::Kicked,
                    refusal(ErrorCode::RoomNotFound),
                );
            }
        }
        Ok(())
    }

    /// The options have been checked, so only the write can fail.
    fn update(&mut self, cx: &mut RoomContext<'_>, update: RoomUpdate) -> Checked {
        if update.properties != Default::default() {
            self.write_properties(cx, None, &update.properties)?;
        }
        self.shared.is_managed |= update.options != RoomOptions::default();
        self.set_options(cx, update.options)
    }
}
