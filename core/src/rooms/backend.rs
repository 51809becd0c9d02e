//! What a game's backend or an operator may ask of the server's rooms.

use serde::{Deserialize, Serialize};

use super::wire::{ErrorCode, Properties, PropertyWrite, RoomOptions, Uuid};

/// An empty room for [`Server::create_room`](crate::Server::create_room).
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct NewRoom {
    /// The app whose players may enter it.
    pub app: String,
    /// Its game.
    pub game: String,
    /// Absent means a random one.
    pub code: Option<String>,
    /// Absent means `server.default_max_players`, or as many as `users` if that is more.
    pub max_players: Option<u8>,
    /// The game's version. Absent means that of the first member, or none if the room is public.
    pub version: Option<String>,
    /// Whether it is listed and matched.
    pub public: bool,
    /// Whether it is still matched after the start.
    pub late_joins: bool,
    /// Its properties, all of which are listed.
    pub properties: Properties,
    /// The users that have a seat reserved for as long as it lasts. A lock does not stop them.
    pub users: Vec<String>,
}

impl NewRoom {
    /// A private room with a random code.
    pub fn new(app: &str, game: &str) -> Self {
        Self {
            app: app.into(),
            game: game.into(),
            ..Self::default()
        }
    }
}

/// For [`Server::command_room`](crate::Server::command_room). Players are shown a `reason`, of up
/// to 256 bytes.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub enum RoomCommand {
    /// Writes the room's properties.
    SetProperties(PropertyWrite),
    /// Changes who finds the room and who may enter it.
    SetOptions(RoomOptions),
    /// Removes a player.
    Kick {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
        /// Why.
        reason: Option<String>,
    },
    /// Removes every seat of a player's user, and keeps the user out.
    Ban {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
        /// Why.
        reason: Option<String>,
        /// Whether to keep its address out too.
        address: bool,
    },
    /// Lifts a ban.
    Unban {
        /// The id that was banned.
        player_id: Uuid,
    },
    /// Ends the room. Nobody can resume.
    Close {
        /// Why.
        reason: Option<String>,
    },
}

/// Why a room was not created or changed.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize, thiserror::Error)]
#[error("{reason}")]
pub struct RoomError {
    /// The cause, for programs.
    pub code: ErrorCode,
    /// The cause, for people.
    pub reason: String,
}
