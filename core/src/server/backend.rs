//! The calls that a game's backend or an operator makes on rooms.

use super::edge::{
    canonical_code, check_game_name, check_reason, check_version, normalise_chosen_code,
};
use super::identity::MAX_USER_BYTES;
use super::messages::{Checked, Refusal, ensure};
use super::{Actions, Server};
use crate::rooms::{NewRoom, RoomCommand, RoomError};
use crate::{Config, Time};

impl Server {
    /// Creates an empty room, and returns its code. Like any empty room, it ends after
    /// `server.empty_room_timeout`.
    pub fn create_room(
        &mut self,
        now: Time,
        mut room: NewRoom,
        actions: &mut Actions<'_>,
    ) -> Result<String, RoomError> {
        let (router, cx) = &mut self.split(now, actions);
        router.connections.check_not_draining()?;
        check_new_room(cx.config, &mut room)?;
        Ok(router.with_games(cx, |games, cx| games.create_room(cx, room))?)
    }

    /// Acts on a room of this server, with all the powers of its host.
    pub fn command_room(
        &mut self,
        now: Time,
        game: &str,
        code: &str,
        command: RoomCommand,
        actions: &mut Actions<'_>,
    ) -> Result<(), RoomError> {
        if let RoomCommand::Kick { reason, .. }
        | RoomCommand::Ban { reason, .. }
        | RoomCommand::Close { reason } = &command
        {
            check_reason(reason.as_deref())?;
        }
        let (router, cx) = &mut self.split(now, actions);
        let code = canonical_code(code);
        let outcome =
            router.with_games(cx, |games, cx| games.command_room(cx, game, &code, command));
        router.route_departures(cx);
        Ok(outcome?)
    }
}

fn check_new_room(config: &Config, room: &mut NewRoom) -> Checked {
    check_game_name(&config.protocol, &room.game)?;
    check_version(room.version.as_deref())?;
    room.code.as_mut().map_or(Ok(()), normalise_chosen_code)?;
    room.users.sort_unstable();
    room.users.dedup();
    let is_user = |user: &String| (1..=MAX_USER_BYTES).contains(&user.len());
    ensure!(
        room.users.iter().all(is_user),
        InvalidInput,
        "each of the users is 1 to {MAX_USER_BYTES} bytes"
    );
    Ok(())
}

impl From<Refusal> for RoomError {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: refusal.code,
            reason: refusal.text.into_owned(),
        }
    }
}
