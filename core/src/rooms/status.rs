//! Rooms as they stand, for an operator to look at.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::PlanKind;
use super::wire::{Json, RoomInfo, Uuid};
use crate::neon::SeatStatus;

/// One room as it stands.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RoomStatus {
    /// Its id.
    pub id: Uuid,
    /// Its app, unless its players gave none.
    pub app: Option<String>,
    /// Its game.
    pub game: String,
    /// Its code, which admits to it.
    pub code: String,
    /// Its seats.
    pub max_players: u8,
    /// The game's version, once the room has one.
    pub version: Option<String>,
    /// Its options and its match.
    pub info: RoomInfo,
    /// Whether a join needs a password.
    pub has_password: bool,
    /// An object with all of its properties.
    pub properties: Json,
    /// The users that have a seat reserved.
    pub users: Vec<String>,
    /// Its plan, once the game has started.
    pub plan: Option<PlanKind>,
    /// Its Neon session, while it has cross-play players.
    pub session: Option<i32>,
    /// Who is seated, in the order of joining.
    pub players: Vec<PlayerStatus>,
    /// How many watch.
    pub spectators: usize,
}

/// One seated player as it stands.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PlayerStatus {
    /// Its id.
    pub id: Uuid,
    /// Its name.
    pub name: String,
    /// Its user, as other members see it.
    pub user: String,
    /// Its address. For IPv6 it is only the /64, unless this server holds its WebSocket.
    pub address: IpAddr,
    /// An object with all of its properties. Lists leave it out.
    pub properties: Option<Json>,
    /// Whether it is ready to start.
    pub is_ready: bool,
    /// Whether it is the room's authority.
    pub is_authority: bool,
    /// Whether it is the host of the room's members.
    pub is_host: bool,
    /// Whether it is a member that is not responding.
    pub is_away: bool,
    /// Its id in the room's session, if it has cross-play.
    pub client_id: Option<u8>,
    /// Its seat in that session, while it has a path for datagrams.
    pub seat: Option<SeatStatus>,
    /// How many packets came for it since it lost its path for datagrams.
    #[serde(default)]
    pub missed: u32,
    /// Its WebSocket, if this server holds it.
    pub connection: Option<ConnectionStatus>,
}

/// One rooms connection as it stands.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ConnectionStatus {
    /// The client's address.
    pub remote: IpAddr,
    /// The time that its latest answer to a ping took.
    pub round_trip: Option<Duration>,
    /// How long ago anything last came from it.
    #[serde(default)]
    pub silent_for: Duration,
    /// The game messages that did not reach it.
    pub dropped: u64,
    /// Whether messages are queued for it.
    pub is_behind: bool,
    /// Whether its links to other players work, if it has said.
    pub links_work: Option<bool>,
}
