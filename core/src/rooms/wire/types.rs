//! The parts that messages are made of.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ConnectionInfo;
use crate::tally::labels;

/// Who talks to whom, from lowest to highest.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topology {
    /// Everyone with the server.
    Relay,
    /// Everyone with one player.
    Host,
    /// Everyone with everyone.
    Mesh,
}

/// What carries the players' traffic.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Transport {
    /// The room's WebSockets.
    Relay,
    /// The game's own connections to the host's address.
    Direct,
    /// WebRTC data channels.
    Webrtc,
}

/// The format of game data. Only the first two are served.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Encoding {
    Json,
    MessagePack,
    Rkyv,
    Protobuf,
}

/// How far a room has come. Only its creator ever sees `Waiting`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LobbyState {
    Waiting,
    Lobby,
    Finalized,
}

/// Why a spectator came or went.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpectatorReason {
    Joined,
    VoluntaryLeave,
    Disconnected,
    RoomClosed,
    Removed,
}

/// Whether `missed_events` holds all that was missed.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    Complete,
    Truncated,
    Unavailable,
}

/// A seated player. v2 has `connected_at` and `connection_info`; v3 has `epoch` and `seq`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Player {
    pub id: Uuid,
    pub name: String,
    pub is_authority: bool,
    pub is_ready: bool,
    pub connected_at: Option<String>,
    pub connection_info: Option<Box<ConnectionInfo>>,
    pub epoch: Option<u32>,
    pub seq: Option<u64>,
}

/// A spectator. Only v2 has `connected_at`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Spectator {
    pub id: Uuid,
    pub name: String,
    pub connected_at: Option<String>,
}

/// A player as `GameStarting` lists it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PeerConnection {
    pub player_id: Uuid,
    pub player_name: String,
    pub is_authority: bool,
    pub relay_type: String,
    pub connection_info: Option<Box<ConnectionInfo>>,
}

/// A player to link with. In a star, `is_authority` means that it is the host.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PlanPeer {
    pub player_id: Uuid,
    pub player_name: String,
    pub is_authority: bool,
    /// Whether the plan's recipient makes the offer.
    pub initiate: bool,
}

/// A player's id in the room's Neon session.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct RelayPeer {
    pub player_id: Uuid,
    pub client_id: u8,
}

/// A STUN or TURN server.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct IceServer {
    pub urls: Vec<String>,
    pub username: Option<String>,
    pub credential: Option<String>,
}

impl fmt::Debug for IceServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut server = f.debug_struct("IceServer");
        server.field("urls", &self.urls).finish_non_exhaustive()
    }
}

/// The last game message of a player that its room has seen.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Watermark {
    pub player_id: Uuid,
    pub epoch: u32,
    pub seq: u64,
}

/// An app's handshake limits.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct RateLimits {
    pub per_minute: u32,
    pub per_hour: u32,
    pub per_day: u32,
}

/// The most game data that one message may hold in an encoding.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct GameDataLimit {
    pub encoding: Encoding,
    pub max_bytes: usize,
}

/// What a player's name must be. Lengths are in bytes.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct PlayerNameRules {
    pub max_length: usize,
    pub min_length: usize,
    #[serde(flatten)]
    pub characters: NameRules,
}

/// What a name may hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct NameRules {
    pub allow_unicode_alphanumeric: bool,
    pub allow_spaces: bool,
    pub allow_leading_trailing_whitespace: bool,
    pub allowed_symbols: Vec<char>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_allowed_characters: Option<String>,
}

impl Default for NameRules {
    fn default() -> Self {
        Self {
            allow_unicode_alphanumeric: true,
            allow_spaces: true,
            allow_leading_trailing_whitespace: false,
            allowed_symbols: vec!['-', '_'],
            additional_allowed_characters: None,
        }
    }
}

labels! {
    /// Why game data did not reach a recipient.
    #[derive(Deserialize, Serialize)]
    #[serde(rename_all = "snake_case")]
    pub enum GapReason {
        LatestSuperseded = "latest_superseded",
        LatestDroppedFull = "latest_dropped_full",
        VolatileDropped = "volatile_dropped",
        UnsupportedFormat = "unsupported_format",
    }
}

/// An inclusive range of one sender's messages that will not arrive.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Gap {
    pub from_player: Uuid,
    pub epoch: u32,
    pub from_seq: u64,
    pub to_seq: u64,
    pub reason: GapReason,
}

/// What became of the game data for one connection, since it opened.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct DeliveryCounts {
    pub reliable: ReliableCounts,
    pub latest: LatestCounts,
    pub volatile: VolatileCounts,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ReliableCounts {
    pub delivered: u64,
    pub abandoned: u64,
    pub unsupported_format: u64,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct LatestCounts {
    pub delivered: u64,
    pub superseded: u64,
    pub dropped_full: u64,
    pub abandoned: u64,
    pub unsupported_format: u64,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct VolatileCounts {
    pub delivered: u64,
    pub dropped: u64,
    pub abandoned: u64,
    pub unsupported_format: u64,
}
