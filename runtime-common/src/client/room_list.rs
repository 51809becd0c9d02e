//! One page of a game's public rooms, fetched by a rooms client that takes no seat.

use std::io;

use lanternfish_core::crossplay::{RequestError, RoomPage};
use lanternfish_core::rooms::ClientEvent;
use lanternfish_core::rooms::wire::ServerMessage;

use super::RoomsEvent;

/// The page, if this event brings it. A refusal is an error that holds a [`RequestError`].
pub fn room_page(event: RoomsEvent) -> io::Result<Option<RoomPage>> {
    use ServerMessage::*;
    let message = match event {
        RoomsEvent::Control(ClientEvent::Message(message)) => message,
        RoomsEvent::Control(ClientEvent::Closed(cause)) => return Err(io::Error::other(cause)),
        _ => return Ok(None),
    };
    match (message.error_code(), message) {
        (_, RoomList { rooms, next, .. }) => Ok(Some(RoomPage::new(rooms, next))),
        (
            Some(code),
            RoomListFailed { reason, .. }
            | AuthenticationError { error: reason, .. }
            | Error {
                message: reason, ..
            },
        ) => Err(io::Error::other(RequestError::Refused { code, reason })),
        _ => Ok(None),
    }
}
