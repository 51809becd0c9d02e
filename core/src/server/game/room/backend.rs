//! What the game's backend or the operator does to a room, with no seat in it.

use super::state::Room;
use super::{RoomContext, entry};
use crate::rooms::wire::{ErrorCode, JoinOptions, JoinRoom};
use crate::rooms::{NewRoom, RoomCommand, ServerCloseReason};
use crate::server::game::{GameContext, Games};
use crate::server::messages::{Checked, Refusal};

impl Games {
    /// Creates an empty room, and returns its code. The request is well formed.
    pub fn create_room(&mut self, cx: &mut GameContext<'_>, new: NewRoom) -> Checked<String> {
        let cx = &mut RoomContext::new(self, cx);
        let taken = (new.code.as_ref()).and_then(|code| cx.games.directory.find(&new.game, code));
        if taken.is_some() {
            return Err(Refusal::new(
                ErrorCode::RoomCreationFailed,
                "the game has a room with that code",
            ));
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
        let key = entry::create(cx, &Some(new.app.into()), &join, new.users.len())?;
        let code = cx.with_room(key, |room, _| {
            room.reservations.users = new.users.into_iter().map(Into::into).collect();
            room.shared.is_managed = true;
            room.code.clone()
        });
        code.ok_or_else(entry::not_found)
    }

    pub fn command_room(
        &mut self,
        cx: &mut GameContext<'_>,
        game: &str,
        code: &str,
        command: RoomCommand,
    ) -> Checked {
        let key = self
            .directory
            .find(game, code)
            .ok_or_else(entry::not_found)?;
        let closes = matches!(command, RoomCommand::Close { .. });
        let outcome = RoomContext::new(self, cx).with_room(key, |room, cx| room.obey(cx, command));
        if closes {
            self.remove(key);
        }
        outcome.unwrap_or_else(|| Err(entry::not_found()))
    }
}

impl Room {
    fn obey(&mut self, cx: &mut RoomContext<'_>, command: RoomCommand) -> Checked {
        let removed = |reason: Option<String>| {
            reason.or_else(|| Some("you were removed from the room".into()))
        };
        match command {
            RoomCommand::SetProperties(write) => self.write_properties(cx, None, &write)?,
            RoomCommand::SetOptions(options) => {
                self.set_options(cx, options)?;
                self.shared.is_managed = true;
            }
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
}
