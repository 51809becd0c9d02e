//! What only members, the players with `crossplay`, send and receive.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Filter, Json, Party, Properties, PropertyWrite, RoomOptions};

/// How long after a member sent something that the server heard, it is certainly still the host.
pub const HOST_LEASE: Duration = Duration::from_millis(2400);
/// How often a member shows that its game is running.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// The most requests that a member may have unanswered. The server remembers that many outcomes.
pub const MAX_OPEN_REQUESTS: u32 = 64;
/// How deep the JSON in a request may be nested.
pub const MAX_REQUEST_DEPTH: u8 = 100;

/// What a member adds to its request for a seat.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JoinOptions {
    /// A random secret for this one join. Repeated with the same key, a join finds the same seat.
    pub key: Option<Uuid>,
    /// For a new room: how long a host whose game is blocked keeps the role. Absent means 30 s.
    pub host_timeout_ms: Option<u32>,
    /// A secret that the client keeps, in up to 256 bytes. Without a token's `sub`, it gives the user.
    pub identity: Option<String>,
    /// The game's version, in up to 64 bytes. Only equal versions meet. Absent is the same as empty.
    pub version: Option<String>,
    /// The member's own properties, which the others have when they see it join.
    #[serde(skip_serializing_if = "Properties::is_empty")]
    pub player_properties: Properties,
    /// Asks for the fullest public room that fits this filter, or else a new one. It takes no code.
    #[serde(rename = "match")]
    pub quick_match: Option<Filter>,
    /// Those who take their seats with this member.
    pub party: Option<Party>,
    /// For a new room: whether it is listed and matched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
    /// For a new room: whether it is still matched after the start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub late_joins: bool,
    /// For a new room: its properties, all of which are listed.
    #[serde(skip_serializing_if = "Properties::is_empty")]
    pub properties: Properties,
}

/// The `packet_format` that our members speak.
pub const PACKET_FORMAT: u16 = 2;

/// The limits that a member keeps to as it sends.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MemberLimits {
    /// Of any text or binary message but a checkpoint.
    pub max_message_bytes: usize,
    /// Of a checkpoint's JSON.
    pub max_checkpoint_bytes: usize,
    /// The relay drops what a member sends beyond this many packets a second.
    pub packets_per_second: u32,
    /// The same in bytes.
    pub bytes_per_second: u32,
}

/// What a member says of its game.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It is running.
    #[default]
    Active,
    /// It is blocked for a while, as in a level load. A host keeps the role for the room's timeout.
    Paused,
    /// It is being suspended, for nobody knows how long. A host gives up the role.
    Frozen,
}

/// What a member asks of its room. All but the first three are for the host.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Request {
    /// Sets the sender's ready flag.
    SetReady(bool),
    /// Claims the room's vacant authority, or releases it. The host stays the host.
    SetAuthority(bool),
    /// Writes the sender's own properties.
    SetPlayerProperties(PropertyWrite),
    /// Writes the room's properties.
    SetProperties(PropertyWrite),
    /// Changes who finds the room and who may enter it.
    SetOptions(RoomOptions),
    /// Ends the match, and returns everyone to the lobby.
    End,
    /// Starts the game.
    Start {
        /// Whether to start although some are not ready.
        #[serde(default)]
        force: bool,
    },
    /// Saves the JSON that the next host inherits.
    SaveCheckpoint(Json),
    /// Removes a player, who cannot resume.
    Kick {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
        /// What the player is shown, in up to 256 bytes.
        reason: Option<String>,
    },
    /// Removes a player, and keeps it out.
    Ban {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
        /// What the player is shown, in up to 256 bytes.
        reason: Option<String>,
        /// Whether to keep its address out too.
        #[serde(default)]
        address: bool,
    },
    /// Lifts a ban.
    Unban {
        /// The id that was banned.
        player_id: Uuid,
    },
    /// Hands the role to a member that is responding.
    TransferHost {
        /// The next host.
        player_id: Uuid,
    },
    /// Replaces the room's code. The roster has the new one.
    RegenerateCode,
    /// Sets the room's password, or removes it.
    SetPassword(Option<String>),
}

/// Who is in the room's Neon session.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct RelayRoster {
    /// The host's client id, or 0 while no member can be the host.
    pub host: u8,
    /// The room's code as it is now.
    pub room_code: String,
    /// The members, in the order of joining.
    pub peers: Vec<RelayPeer>,
}

/// A member, as the roster lists it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct RelayPeer {
    /// Its id in the room.
    pub player_id: Uuid,
    /// Its id in Neon packets, from 2 to 254.
    pub client_id: u8,
    /// Rises when it comes back as a new process, which has lost its reliable messages.
    pub epoch: u32,
    /// Whether it is not responding. It keeps its seat meanwhile. Left out if false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub away: bool,
}
