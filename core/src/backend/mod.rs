//! What a game's backend or an operator may ask of the server, with
//! [`Server::call`](crate::Server::call), and what it is told of rooms.

mod events;
mod query;
mod rooms;

use std::net::IpAddr;

pub use events::{RoomChange, RoomEvent};
pub use query::{BadCursor, Cursor, GameKind, Page, Query};
pub use rooms::{NewRoom, RoomCommand, RoomUpdate};
use serde::{Deserialize, Serialize};

use crate::neon::SessionStatus;
use crate::rooms::RoomStatus;
use crate::rooms::wire::ErrorCode;

/// One request. In a cluster, any node takes it for any game.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub enum Call {
    /// Creates an empty room. The answer is [`Answer::Room`].
    CreateRoom(NewRoom),
    /// Acts on a room with all the powers of its host, or only reads it. The answer is
    /// [`Answer::Room`], or [`Answer::Done`] once it has closed.
    Room {
        /// Its game.
        game: String,
        /// Its code, as people type it.
        code: String,
        /// What to do to it.
        command: Option<RoomCommand>,
    },
    /// Looks at the next few games. The answer is [`Answer::Page`], which may be empty and still
    /// have a `next`.
    List(Query),
    /// Reads a session that a Neon host registered. The answer is [`Answer::Session`].
    Session(i32),
    /// Ends such a session.
    EndSession(i32),
    /// Reads the server's bans. The answer is [`Answer::Bans`].
    Bans,
    /// Removes a user or an address from every game, and keeps it out. It replaces an earlier ban.
    Ban(Ban),
    /// Lifts a ban, if there is one.
    Unban(BanTarget),
}

/// What a [`Call`] that succeeds is answered with.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Answer {
    /// There is nothing to show.
    Done,
    /// The room, after the call.
    Room(Box<RoomStatus>),
    /// The session.
    Session(SessionStatus),
    /// The games that fit.
    Page(Page),
    /// The bans in force.
    Bans(Vec<Ban>),
}

/// How a [`Call`] ended.
pub type Outcome = Result<Answer, CallError>;

/// Why a [`Call`] failed. After `ServiceUnavailable`, a change may or may not have been made.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize, thiserror::Error)]
#[error("{reason}")]
pub struct CallError {
    /// The cause, for programs.
    pub code: ErrorCode,
    /// The cause, for people.
    pub reason: String,
    /// The field at fault, if one is.
    pub field: Option<String>,
}

/// Keeps someone out of the whole server or cluster.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Ban {
    /// Whom.
    pub target: BanTarget,
    /// What the player is shown, in up to 256 bytes.
    pub reason: Option<String>,
    /// When it lapses, in seconds since the Unix epoch.
    pub expires: Option<u64>,
}

/// Whom a [`Ban`] keeps out.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum BanTarget {
    /// A connect token's `sub`, or a guest's user.
    User(String),
    /// An IPv4 address, or the /64 of an IPv6 address.
    Address(IpAddr),
}
