//! The larger bodies of the server's messages.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::*;
use super::{DirectEndpoint, MemberLimits, ServerMessage};

/// What was negotiated.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ProtocolInfo {
    /// As the client gave it.
    pub platform: Option<String>,
    /// As the client gave it.
    pub sdk_version: Option<String>,
    /// The server's features, and the requested capabilities that it granted.
    pub capabilities: Vec<String>,
    /// The encodings that the server serves.
    pub game_data_formats: Vec<Encoding>,
    /// What a name must be.
    pub player_name_rules: PlayerNameRules,
    /// v3: the version of this connection.
    pub protocol_version: Option<u16>,
    /// v3: the lowest that the server speaks.
    pub min_protocol_version: Option<u16>,
    /// v3: the highest that the server speaks.
    pub max_protocol_version: Option<u16>,
    /// v3: what carries these messages, which is always `websocket`.
    pub transports: Option<Vec<String>>,
    /// v3: the longest message that the server sends, in bytes.
    pub max_outbound_message_size: Option<usize>,
    /// v3: the server's own version.
    pub implementation_version: Option<String>,
    /// v3: one for each encoding that has a limit of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub game_data_limits: Vec<GameDataLimit>,
    /// With `crossplay`: the largest requests that the server takes.
    pub member_limits: Option<MemberLimits>,
}

/// A room as a player finds it. `missed_events`, `replay` and `sender_watermarks` come only with
/// `Reconnected`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Snapshot {
    /// The room's id, which never changes.
    pub room_id: Uuid,
    /// What others join by.
    pub room_code: String,
    /// The recipient's own id.
    pub player_id: Uuid,
    /// The room's game.
    pub game_name: String,
    /// How many seats it has.
    pub max_players: u8,
    /// Whether it can have an authority.
    pub supports_authority: bool,
    /// In the order of joining, the recipient included.
    pub current_players: Vec<Player>,
    /// Whether the recipient is the authority.
    pub is_authority: bool,
    /// How far the room has come.
    pub lobby_state: LobbyState,
    /// The players whose ready flag is set.
    pub ready_players: Vec<Uuid>,
    /// The label that `relay_types` gives the game. The server does nothing with it.
    pub relay_type: String,
    /// Those who watch.
    pub current_spectators: Vec<Spectator>,
    /// v3: for gathering WebRTC candidates before the game starts. Left out if empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ice_servers: Vec<IceServer>,
    /// The roster, lobby and authority events since the socket ended, oldest first.
    pub missed_events: Option<Vec<ServerMessage>>,
    /// v3: whether those are all of them.
    pub replay: Option<Replay>,
    /// v3: where each player's game data goes on from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sender_watermarks: Vec<Watermark>,
    /// v3: the secret for the next `Reconnect`. Absent if reconnection is off.
    pub reconnection_token: Option<String>,
}

/// A room as a spectator finds it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SpectatorSnapshot {
    /// The room's id, which never changes.
    pub room_id: Uuid,
    /// What others join by.
    pub room_code: String,
    /// The recipient's own id.
    pub spectator_id: Uuid,
    /// The room's game.
    pub game_name: String,
    /// In the order of joining.
    pub current_players: Vec<Player>,
    /// Those who watch, the recipient included.
    pub current_spectators: Vec<Spectator>,
    /// How far the room has come.
    pub lobby_state: LobbyState,
    /// Always `Joined`.
    pub reason: SpectatorReason,
}

/// Whom one player is to link with, and how. It replaces the plan before it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct SessionPlan {
    /// New for each round of plans. Signals carry it.
    pub generation: Uuid,
    /// Who talks to whom.
    pub topology: Topology,
    /// What carries it.
    pub transport: Transport,
    /// The centre of a star; otherwise absent.
    pub host: Option<Uuid>,
    /// Where the host listens, if the transport is `direct`.
    pub direct_endpoint: Option<DirectEndpoint>,
    /// The recipient's links. Empty on the relay.
    pub peers: Vec<PlanPeer>,
    /// With `webrtc`, its STUN and TURN servers. Left out if empty.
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
    /// Always negative.
    pub session_id: i32,
    /// The player's id in the session, from 2 to 254. A reconnection keeps it.
    pub client_id: u8,
    /// Written as a decimal string, since JavaScript's numbers cannot hold it.
    #[serde_as(as = "serde_with::DisplayFromStr")]
    pub token: u64,
    /// Absent: the host that the client dialled.
    pub udp_host: Option<String>,
    /// Absent: the server has no UDP port that this player may use, so the session is reached through `/neon`.
    pub udp_port: Option<u16>,
    /// Whether this player must use DTLS on the UDP port.
    pub dtls: bool,
    /// In hex, to pin. Present whenever the UDP port has DTLS under a known certificate.
    pub certificate_sha256: Option<String>,
}

impl RelayTicket {
    /// Leaves only what a player with an encrypted WebSocket may use: DTLS, or else no UDP port.
    pub fn require_encryption(&mut self) {
        self.dtls |= self.certificate_sha256.is_some();
        if !self.dtls {
            (self.udp_host, self.udp_port) = (None, None);
        }
    }
}
