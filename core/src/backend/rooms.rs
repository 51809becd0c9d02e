use serde::{Deserialize, Serialize};

use crate::rooms::wire::{Properties, PropertyWrite, RoomOptions, Uuid};

/// An empty room to create.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct NewRoom {
    /// Its game.
    pub game: String,
    /// The app whose players may enter it. Absent means the server's only app, or `default` if it
    /// lists none.
    pub app: Option<String>,
    /// Absent means a random one.
    pub code: Option<String>,
    /// Absent means `server.default_max_players`, or as many as `users` if that is more.
    pub max_players: Option<u8>,
    /// The game's version. Absent means that of the first member, or none if the room is public.
    pub version: Option<String>,
    /// Whether it is listed and matched.
    pub public: bool,
    /// Whether only `users` may enter.
    pub locked: bool,
    /// Whether it is still matched after the start.
    pub late_joins: bool,
    /// Its properties, all of which are listed.
    pub properties: Properties,
    /// The users that have a seat reserved for as long as it lasts. A lock does not stop them.
    pub users: Vec<String>,
    /// The seconds that it lasts while empty, up to a week. Absent means `server.empty_room_timeout`.
    pub empty_timeout: Option<u32>,
}

impl NewRoom {
    /// A private room with a random code.
    pub fn new(game: &str) -> Self {
        Self {
            game: game.into(),
            ..Self::default()
        }
    }
}

/// A change to a room, which takes effect whole or not at all.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RoomUpdate {
    /// To its properties.
    pub properties: PropertyWrite,
    /// To who finds it and who may enter it.
    pub options: RoomOptions,
}

/// What to do to a room. Players are shown a `reason`, of up to 256 bytes.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub enum RoomCommand {
    /// Changes its properties and options.
    Update(RoomUpdate),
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
