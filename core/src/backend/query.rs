use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::neon::SessionStatus;
use crate::rooms::RoomStatus;
use crate::rooms::wire::Filter;

/// Which games to list. All that is given must fit.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Query {
    /// Absent means both kinds.
    pub kind: Option<GameKind>,
    /// What an operator types: a code, `game/CODE`, an invite link, a game, part of a player's
    /// name, a user, an address, a session's number, or the id of a room or a player.
    pub search: Option<String>,
    /// Only this game's rooms.
    pub game: Option<String>,
    /// Only this app's rooms.
    pub app: Option<String>,
    /// Only rooms in which a match is running, or is not.
    pub started: Option<bool>,
    /// Only rooms that have a player, or have none.
    pub occupied: Option<bool>,
    /// Only rooms whose properties fit, listed or not.
    pub filter: Filter,
    /// In a cluster, leaves out the games of other nodes.
    pub this_node: bool,
    /// Also pings the players that are found, so that the next answer has their round trips and
    /// silences as they are now. A ping that is not answered costs a player nothing.
    #[serde(default)]
    pub ping: bool,
    /// The most games on the page, from 1 to 200. Absent means 50.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<Cursor>,
}

impl Query {
    /// The most games on the page.
    pub fn page_size(&self) -> usize {
        self.limit.unwrap_or(50)
    }
}

/// The two kinds of game.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum GameKind {
    /// A room, with its Neon session if it has one.
    Room,
    /// A session that a Neon host registered.
    Session,
}

/// Some of the games that fit a [`Query`]. A game that stays on one node meanwhile is on exactly one
/// page.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The rooms, without their players' properties.
    pub rooms: Vec<RoomStatus>,
    /// The sessions that belong to no room.
    pub sessions: Vec<SessionStatus>,
    /// Where to go on, unless this was the end.
    pub next: Option<Cursor>,
}

impl Page {
    /// How many rooms and sessions it has.
    pub fn count(&self) -> usize {
        self.rooms.len() + self.sessions.len()
    }
}

/// A place among the games. It can be written as text and parsed again.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Cursor {
    /// Nodes are listed in the order of their ids.
    pub(crate) node: u64,
    /// The key of the last game that was looked at there, or 0.
    pub(crate) after: u64,
}

/// Text that is not a [`Cursor`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("this is not the `next` of a page")]
pub struct BadCursor;

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.node, self.after)
    }
}

impl FromStr for Cursor {
    type Err = BadCursor;

    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let (node, after) = text.split_once('-').ok_or(BadCursor)?;
        let number = |digits| u64::from_str_radix(digits, 16).map_err(|_| BadCursor);
        Ok(Self {
            node: number(node)?,
            after: number(after)?,
        })
    }
}
