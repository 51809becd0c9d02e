//! The parts that messages are made of.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ConnectionInfo;
use crate::counter_set::labels;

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

/// The format of game data.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Encoding {
    /// In text frames.
    Json,
    /// In binary frames.
    MessagePack,
    /// Not served: a client that asks for it gets JSON.
    Rkyv,
    /// Not served: a client that asks for it gets JSON.
    Protobuf,
}

/// How far a room has come. Only its creator ever sees `Waiting`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LobbyState {
    /// Just created.
    Waiting,
    /// Players are getting ready.
    Lobby,
    /// The game has started.
    Finalized,
}

/// Why a spectator came or went.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpectatorReason {
    /// It came in.
    Joined,
    /// It sent `LeaveSpectator`.
    VoluntaryLeave,
    /// Its socket ended.
    Disconnected,
    /// The room expired.
    RoomClosed,
    /// Never sent by this server.
    Removed,
}

/// Whether `missed_events` holds all that was missed.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Replay {
    /// It does.
    Complete,
    /// The oldest are missing. The snapshot is whole all the same.
    Truncated,
    /// The server keeps none: `server.event_buffer_size` is 0.
    Unavailable,
}

/// A seated player.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Player {
    /// The server's choice. A reconnection keeps it.
    pub id: Uuid,
    /// Unique in the room.
    pub name: String,
    /// Whether it is the room's authority.
    pub is_authority: bool,
    /// Its ready flag.
    pub is_ready: bool,
    /// v2: when it joined, in RFC 3339.
    pub connected_at: Option<String>,
    /// v2: how it says that it can be reached, if it has said.
    pub connection_info: Option<Box<ConnectionInfo>>,
    /// v3: rises each time that it joins or reconnects.
    pub epoch: Option<u32>,
    /// v3: that of its latest game data in this epoch, or 0.
    pub seq: Option<u64>,
}

/// A spectator.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Spectator {
    /// The server's choice.
    pub id: Uuid,
    /// It need not be unique.
    pub name: String,
    /// v2: when it joined, in RFC 3339.
    pub connected_at: Option<String>,
}

/// A player as `GameStarting` lists it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PeerConnection {
    /// Its id.
    pub player_id: Uuid,
    /// Its name.
    pub player_name: String,
    /// Whether it is the room's authority.
    pub is_authority: bool,
    /// The label that `relay_types` gives the game. The server does nothing with it.
    pub relay_type: String,
    /// How it says that it can be reached, if it has said.
    pub connection_info: Option<Box<ConnectionInfo>>,
}

/// A player to link with.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PlanPeer {
    /// Its id, to address signals to.
    pub player_id: Uuid,
    /// Its name.
    pub player_name: String,
    /// In a star, whether it is the host; otherwise whether it is the room's authority.
    pub is_authority: bool,
    /// Whether the plan's recipient makes the offer.
    pub initiate: bool,
}

/// A STUN or TURN server.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct IceServer {
    /// Each starts with `stun:`, `stuns:`, `turn:` or `turns:`.
    pub urls: Vec<String>,
    /// Only for TURN.
    pub username: Option<String>,
    /// Only for TURN: the password, which `Debug` leaves out.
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
    /// The sender.
    pub player_id: Uuid,
    /// Its present epoch.
    pub epoch: u32,
    /// That of its latest game data in this epoch, or 0.
    pub seq: u64,
}

/// An app's handshake limits.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct RateLimits {
    /// Enforced only if the app's `rate_limit_per_minute` is set.
    pub per_minute: u32,
    /// A multiple of `per_minute`, and not enforced.
    pub per_hour: u32,
    /// A multiple of `per_minute`, and not enforced.
    pub per_day: u32,
}

/// The most game data that one message may hold in an encoding.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct GameDataLimit {
    /// The encoding that it applies to.
    pub encoding: Encoding,
    /// Of the payload alone.
    pub max_bytes: usize,
}

/// What a player's name must be.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct PlayerNameRules {
    /// In bytes of UTF-8.
    pub max_length: usize,
    /// Always 1.
    pub min_length: usize,
    /// On the wire its fields stand beside the lengths.
    #[serde(flatten)]
    pub characters: NameRules,
}

/// What a name may hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct NameRules {
    /// Letters and digits of any script, not only ASCII. Default true.
    pub allow_unicode_alphanumeric: bool,
    /// The space character. Default true.
    pub allow_spaces: bool,
    /// Whitespace at either end. Default false.
    pub allow_leading_trailing_whitespace: bool,
    /// Default `-` and `_`.
    pub allowed_symbols: Vec<char>,
    /// More symbols, as one string. Default none.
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
        /// A later message with the same key replaced it in the queue.
        LatestSuperseded = "latest_superseded",
        /// It was `latest`, and the queue was full.
        LatestDroppedFull = "latest_dropped_full",
        /// It was `volatile`, and the queue was full.
        VolatileDropped = "volatile_dropped",
        /// It was MessagePack with no JSON form, and the recipient reads only JSON.
        UnsupportedFormat = "unsupported_format",
    }
}

/// An inclusive range of one sender's messages that will not arrive.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Gap {
    /// The sender.
    pub from_player: Uuid,
    /// The sender's epoch.
    pub epoch: u32,
    /// The first that is missing.
    pub from_seq: u64,
    /// The last that is missing.
    pub to_seq: u64,
    /// What became of them.
    pub reason: GapReason,
}

/// What became of the game data for one connection, since it opened.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct DeliveryCounts {
    /// Messages of the class `reliable`, or of none.
    pub reliable: ReliableCounts,
    /// Messages of the class `latest`.
    pub latest: LatestCounts,
    /// Messages of the class `volatile`.
    pub volatile: VolatileCounts,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ReliableCounts {
    /// Handed to the socket.
    pub delivered: u64,
    /// Always 0 from this server, which abandons messages only with their socket.
    pub abandoned: u64,
    /// Not sent, for want of a JSON form.
    pub unsupported_format: u64,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct LatestCounts {
    /// Handed to the socket.
    pub delivered: u64,
    /// Replaced in the queue by a later one with the same key.
    pub superseded: u64,
    /// Dropped because the queue was full.
    pub dropped_full: u64,
    /// Always 0 from this server, which abandons messages only with their socket.
    pub abandoned: u64,
    /// Not sent, for want of a JSON form.
    pub unsupported_format: u64,
}

/// See [`DeliveryCounts`].
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct VolatileCounts {
    /// Handed to the socket.
    pub delivered: u64,
    /// Dropped because the queue was full.
    pub dropped: u64,
    /// Always 0 from this server, which abandons messages only with their socket.
    pub abandoned: u64,
    /// Not sent, for want of a JSON form.
    pub unsupported_format: u64,
}
