//! What the server sends.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::*;
use super::{Class, DirectEndpoint, ErrorCode, Json};

/// A server's text message. Read one with [`str::parse`], which takes any key order, and write it
/// with `to_text`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum ServerMessage {
    /// The handshake succeeded. `ProtocolInfo` follows.
    Authenticated {
        app_name: String,
        organization: Option<String>,
        rate_limits: RateLimits,
    },
    /// What the handshake granted.
    ProtocolInfo(Box<ProtocolInfo>),
    /// The handshake failed.
    AuthenticationError {
        error: String,
        error_code: ErrorCode,
    },
    /// The client has a seat.
    RoomJoined(Box<Snapshot>),
    /// The client has no seat.
    RoomJoinFailed {
        reason: String,
        error_code: ErrorCode,
    },
    /// The client has its seat back.
    Reconnected(Box<Snapshot>),
    /// The seat was not given back.
    ReconnectionFailed {
        reason: String,
        error_code: ErrorCode,
    },
    /// The client has given up its seat.
    RoomLeft,
    /// Answers a `Ping`.
    Pong,
    /// Another player has a seat.
    PlayerJoined { player: Player },
    /// Another player has left or lost its socket. `final_seq` is its last game data's.
    PlayerLeft {
        player_id: Uuid,
        epoch: Option<u32>,
        final_seq: Option<u64>,
    },
    /// Another player is back.
    PlayerReconnected {
        player_id: Uuid,
        epoch: Option<u32>,
        player: Player,
    },
    /// Another player's value. A client hands it over as a [`GameData`](super::GameData).
    GameData {
        from_player: Uuid,
        data: Json,
        seq: Option<u64>,
        epoch: Option<u32>,
        class: Option<Class>,
        key: Option<u32>,
    },
    /// Authority has passed to a player, or to nobody.
    AuthorityChanged {
        #[serialize_always]
        authority_player: Option<Uuid>,
        you_are_authority: bool,
    },
    /// Answers an `AuthorityRequest`.
    AuthorityResponse {
        granted: bool,
        #[serialize_always]
        reason: Option<String>,
        error_code: Option<ErrorCode>,
    },
    /// Who is ready now.
    LobbyStateChanged {
        lobby_state: LobbyState,
        ready_players: Vec<Uuid>,
        all_ready: bool,
    },
    /// The game has started.
    GameStarting {
        peer_connections: Vec<PeerConnection>,
    },
    /// A request was refused, or the socket is about to be closed.
    Error {
        message: String,
        error_code: ErrorCode,
    },
    /// The client is watching.
    SpectatorJoined(Box<SpectatorSnapshot>),
    /// The client may not watch.
    SpectatorJoinFailed {
        reason: String,
        error_code: ErrorCode,
    },
    /// The client is no longer watching.
    SpectatorLeft {
        room_id: Uuid,
        room_code: Option<String>,
        reason: SpectatorReason,
        current_spectators: Vec<Spectator>,
    },
    /// v2 gets the list of spectators, and v3 their number.
    NewSpectatorJoined {
        spectator: Spectator,
        current_spectators: Vec<Spectator>,
        spectator_count: Option<usize>,
        reason: SpectatorReason,
    },
    /// v2 gets the list of spectators, and v3 their number.
    SpectatorDisconnected {
        spectator_id: Uuid,
        reason: SpectatorReason,
        current_spectators: Vec<Spectator>,
        spectator_count: Option<usize>,
    },

    // Only under v3.
    /// Whom to link with.
    SessionPlan(Box<SessionPlan>),
    /// Another player's offer, answer or candidate.
    Signal {
        from: Uuid,
        generation: Uuid,
        signal: Json,
    },
    /// Another player says whether a transport works.
    PeerTransportStatus {
        peer_id: Uuid,
        transport: Transport,
        connected: bool,
    },
    /// Defined by the protocol, but never sent: a new plan says the same.
    NewPeer { peer_id: Uuid, you_initiate: bool },
    /// What became of game data for this client, and which of it will not arrive.
    DeliveryReport {
        per_class: Box<DeliveryCounts>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        gaps: Vec<Gap>,
    },
    /// The server will stop by `deadline_ms`, in Unix time.
    GoingAway {
        deadline_ms: u64,
        retry_after_secs: Option<u64>,
    },
    /// Answers the `RoomOperation` with this id.
    RoomOperationResult {
        operation_id: Uuid,
        result: Box<ServerMessage>,
    },

    // Only inside `RoomOperationResult`.
    /// The operation was refused.
    OperationFailed {
        reason: String,
        error_code: ErrorCode,
    },
    /// The player was removed.
    PlayerKicked { player_id: Uuid },
    /// The player was banned.
    PlayerBanned { player_id: Uuid },
    /// The ban was lifted.
    PlayerUnbanned { player_id: Uuid },
    /// The player now has authority.
    AuthorityTransferred { player_id: Uuid },
    /// The room has this code now.
    RoomCodeRegenerated { room_code: String },
    /// The password was set or removed.
    RoomAccessUpdated { requires_password: bool },

    // Only with the `crossplay` capability.
    /// Admission to the room's Neon session.
    RelayTicket(RelayTicket),
    /// Who is in that session.
    RelayRoster(RelayRoster),
    /// The last checkpoint, for a new authority.
    RoomState { state: Json },
}

impl ServerMessage {
    /// The code, if this is a refusal of any kind.
    pub fn error_code(&self) -> Option<ErrorCode> {
        match self {
            Self::AuthenticationError { error_code, .. }
            | Self::RoomJoinFailed { error_code, .. }
            | Self::ReconnectionFailed { error_code, .. }
            | Self::SpectatorJoinFailed { error_code, .. }
            | Self::OperationFailed { error_code, .. }
            | Self::Error { error_code, .. } => Some(*error_code),
            Self::AuthorityResponse { error_code, .. } => *error_code,
            Self::RoomOperationResult { result, .. } => result.error_code(),
            _ => None,
        }
    }
}

/// What was negotiated. The fields from `protocol_version` on are v3's.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProtocolInfo {
    pub platform: Option<String>,
    pub sdk_version: Option<String>,
    pub capabilities: Vec<String>,
    pub game_data_formats: Vec<Encoding>,
    pub player_name_rules: PlayerNameRules,
    pub protocol_version: Option<u16>,
    pub min_protocol_version: Option<u16>,
    pub max_protocol_version: Option<u16>,
    pub transports: Option<Vec<String>>,
    pub max_outbound_message_size: Option<usize>,
    pub implementation_version: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub game_data_limits: Vec<GameDataLimit>,
}

/// A room as a player finds it. `missed_events`, `replay` and `sender_watermarks` come only with
/// `Reconnected`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Snapshot {
    pub room_id: Uuid,
    pub room_code: String,
    pub player_id: Uuid,
    pub game_name: String,
    pub max_players: u8,
    pub supports_authority: bool,
    pub current_players: Vec<Player>,
    pub is_authority: bool,
    pub lobby_state: LobbyState,
    pub ready_players: Vec<Uuid>,
    pub relay_type: String,
    pub current_spectators: Vec<Spectator>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ice_servers: Vec<IceServer>,
    pub missed_events: Option<Vec<ServerMessage>>,
    pub replay: Option<Replay>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sender_watermarks: Vec<Watermark>,
    pub reconnection_token: Option<String>,
}

/// A room as a spectator finds it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SpectatorSnapshot {
    pub room_id: Uuid,
    pub room_code: String,
    pub spectator_id: Uuid,
    pub game_name: String,
    pub current_players: Vec<Player>,
    pub current_spectators: Vec<Spectator>,
    pub lobby_state: LobbyState,
    pub reason: SpectatorReason,
}

/// Whom one player is to link with, and how. It replaces the plan before it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SessionPlan {
    pub generation: Uuid,
    pub topology: Topology,
    pub transport: Transport,
    pub host: Option<Uuid>,
    pub direct_endpoint: Option<DirectEndpoint>,
    pub peers: Vec<PlanPeer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ice_servers: Vec<IceServer>,
    /// Always the relay.
    pub fallback: Transport,
}

/// Admission to the room's Neon session.
#[serde_with::serde_as]
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct RelayTicket {
    pub session_id: i32,
    pub client_id: u8,
    /// Written as a decimal string, since JavaScript's numbers cannot hold it.
    #[serde_as(as = "serde_with::DisplayFromStr")]
    pub token: u64,
    /// Absent: the host that the client dialled.
    pub udp_host: Option<String>,
    /// Absent: the server has no UDP port, so the session is reached through `/neon`.
    pub udp_port: Option<u16>,
    pub dtls: bool,
    /// In hex, to pin.
    pub certificate_sha256: Option<String>,
}

/// Who is in the room's Neon session.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct RelayRoster {
    /// The client id that receives what is addressed to the host.
    pub host: u8,
    pub peers: Vec<RelayPeer>,
}
