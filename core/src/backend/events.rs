use std::fmt;
use std::time::Duration;

use crate::rooms::wire::{Json, Uuid};

/// Something that happened in a room. Its `Debug` form leaves out the code and the properties, so it
/// may be logged.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct RoomEvent {
    /// The room's id.
    pub room: Uuid,
    /// Its app, unless its players gave none.
    pub app: Option<String>,
    /// Its game.
    pub game: String,
    /// Its code, which admits to it.
    pub code: String,
    /// Counts the room's events from 1, also across restarts and nodes.
    pub sequence: u64,
    /// Since the Unix epoch.
    pub time: Duration,
    /// What happened.
    pub change: RoomChange,
    /// The room's properties, unless a player joined or left.
    pub properties: Option<Json>,
}

/// What a [`RoomEvent`] tells of.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum RoomChange {
    /// It is the room's first event.
    Created,
    /// A player got a seat, or got it back after it had left.
    Joined {
        /// Its id.
        player: Uuid,
        /// Its name.
        name: String,
        /// Its user, as other members see it.
        user: String,
    },
    /// A player lost its seat or gave it up.
    Left {
        /// Its id.
        player: Uuid,
        /// Its name.
        name: String,
        /// Its user, as other members see it.
        user: String,
    },
    /// A match started.
    MatchStarted,
    /// A match ended, by its host's choice or with the room.
    MatchEnded,
    /// The room expired or was closed. It is the room's last event.
    Closed,
}

impl fmt::Debug for RoomEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RoomEvent")
            .field("room", &self.room)
            .field("sequence", &self.sequence)
            .field("change", &self.change)
            .finish_non_exhaustive()
    }
}
