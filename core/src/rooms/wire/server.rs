//! What the server sends.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::bodies::*;
use super::types::*;
use super::{
    Class, ErrorCode, Json, LinkPlan, ListedRoom, LobbySnapshot, MemberInfo, RelayRoster, RoomInfo,
};

/// A server's text message. Read one with [`str::parse`], which takes any key order, and write it
/// with `to_text`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum ServerMessage {
    /// The handshake succeeded. `ProtocolInfo` follows.
    Authenticated {
        /// The name that the server lists for the app, or `default`.
        app_name: String,
        /// Never sent by this server.
        organization: Option<String>,
        /// How often the app may shake hands.
        rate_limits: RateLimits,
    },
    /// What the handshake granted.
    ProtocolInfo(Box<ProtocolInfo>),
    /// The handshake failed.
    AuthenticationError {
        /// The cause, for people.
        error: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// The client has a seat.
    RoomJoined(Box<Snapshot>),
    /// The client has no seat.
    RoomJoinFailed {
        /// The cause, for people.
        reason: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// The client has its seat back.
    Reconnected(Box<Snapshot>),
    /// The seat was not given back.
    ReconnectionFailed {
        /// The cause, for people.
        reason: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// The client has given up its seat.
    RoomLeft,
    /// Answers a `Ping`.
    Pong,
    /// Another player has a seat.
    PlayerJoined {
        /// A newcomer, or one whose `PlayerReconnected` follows.
        player: Player,
    },
    /// Another player has left or lost its socket.
    PlayerLeft {
        /// Who has gone.
        player_id: Uuid,
        /// v3: the epoch that has ended.
        epoch: Option<u32>,
        /// v3: the `seq` of its last game data, or 0.
        final_seq: Option<u64>,
    },
    /// Another player is back.
    PlayerReconnected {
        /// The same id as before.
        player_id: Uuid,
        /// v3: the epoch that its game data has from now on.
        epoch: Option<u32>,
        /// The player as it is now.
        player: Player,
    },
    /// Another player's value. A client hands it over as a [`GameData`](super::GameData).
    GameData {
        /// The sender.
        from_player: Uuid,
        /// The JSON as it was sent, or as converted from MessagePack.
        data: Json,
        /// v3: its place among the sender's messages, from 1 in each epoch.
        seq: Option<u64>,
        /// v3: rises each time that the sender joins or reconnects.
        epoch: Option<u32>,
        /// v3: present if the sender named one.
        class: Option<Class>,
        /// v3: present with the class `latest`.
        key: Option<u32>,
    },
    /// Authority has passed to a player, or to nobody.
    AuthorityChanged {
        /// Null while the role is vacant.
        #[serialize_always]
        authority_player: Option<Uuid>,
        /// Whether that is the recipient.
        you_are_authority: bool,
    },
    /// Answers an `AuthorityRequest`.
    AuthorityResponse {
        /// Whether the claim or the release took effect.
        granted: bool,
        /// If not, the cause, for people.
        #[serialize_always]
        reason: Option<String>,
        /// If not, the cause, for programs.
        error_code: Option<ErrorCode>,
    },
    /// Who is ready now.
    LobbyStateChanged {
        /// How far the room has come.
        lobby_state: LobbyState,
        /// The players whose ready flag is set.
        ready_players: Vec<Uuid>,
        /// Whether that is all of them, so that the game may start.
        all_ready: bool,
    },
    /// The game has started.
    GameStarting {
        /// Every player, and how it says that it can be reached.
        peer_connections: Vec<PeerConnection>,
    },
    /// A request was refused, or the socket is about to be closed.
    Error {
        /// The cause, for people.
        message: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// The client is watching.
    SpectatorJoined(Box<SpectatorSnapshot>),
    /// The client may not watch.
    SpectatorJoinFailed {
        /// The cause, for people.
        reason: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// The client is no longer watching.
    SpectatorLeft {
        /// The room that it watched.
        room_id: Uuid,
        /// Absent if the code has changed since, or the room has closed.
        room_code: Option<String>,
        /// `VoluntaryLeave` or `RoomClosed`.
        reason: SpectatorReason,
        /// Those who remain.
        current_spectators: Vec<Spectator>,
    },
    /// Someone else has started to watch.
    NewSpectatorJoined {
        /// The newcomer.
        spectator: Spectator,
        /// v2: all who watch now. Empty under v3.
        current_spectators: Vec<Spectator>,
        /// v3: how many watch now.
        spectator_count: Option<usize>,
        /// Always `Joined`.
        reason: SpectatorReason,
    },
    /// Someone else has stopped watching.
    SpectatorDisconnected {
        /// Who has gone.
        spectator_id: Uuid,
        /// `VoluntaryLeave` or `Disconnected`.
        reason: SpectatorReason,
        /// v2: all who watch now. Empty under v3.
        current_spectators: Vec<Spectator>,
        /// v3: how many watch now.
        spectator_count: Option<usize>,
    },

    /// v3: whom to link with.
    SessionPlan(Box<SessionPlan>),
    /// v3: another player's offer, answer or candidate.
    Signal {
        /// The sender.
        from: Uuid,
        /// The plan that it belongs to; nil before the first.
        generation: Uuid,
        /// The JSON as it was sent.
        signal: Json,
    },
    /// v3: another player says whether a transport works.
    PeerTransportStatus {
        /// The player who reports.
        peer_id: Uuid,
        /// What it reports on.
        transport: Transport,
        /// False means that the player relies on the relay.
        connected: bool,
    },
    /// v3: defined by the protocol, but never sent: a new plan says the same.
    NewPeer {
        /// The player to link with.
        peer_id: Uuid,
        /// Whether the recipient makes the offer.
        you_initiate: bool,
    },
    /// v3: what became of game data for this client, and which of it will not arrive.
    DeliveryReport {
        /// Totals since the socket opened.
        per_class: Box<DeliveryCounts>,
        /// What has gone missing since the last report. Left out if empty.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        gaps: Vec<Gap>,
    },
    /// v3: the server is about to stop.
    GoingAway {
        /// When, in milliseconds since 1970.
        deadline_ms: u64,
        /// How long to wait before dialling again. Absent if under a second is left.
        retry_after_secs: Option<u64>,
    },
    /// v3: answers the `RoomOperation` with this id.
    RoomOperationResult {
        /// The id that the client chose.
        operation_id: Uuid,
        /// The answer, or the refusal.
        result: Box<ServerMessage>,
    },

    /// Inside a `RoomOperationResult`: the operation was refused.
    OperationFailed {
        /// The cause, for people.
        reason: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
    /// Inside a `RoomOperationResult`: the player was removed.
    PlayerKicked {
        /// The player that the request named.
        player_id: Uuid,
    },
    /// Inside a `RoomOperationResult`: the player was banned.
    PlayerBanned {
        /// The player that the request named.
        player_id: Uuid,
    },
    /// Inside a `RoomOperationResult`: the ban was lifted.
    PlayerUnbanned {
        /// The player that the request named.
        player_id: Uuid,
    },
    /// Inside a `RoomOperationResult`: the player now has authority.
    AuthorityTransferred {
        /// The player that the request named.
        player_id: Uuid,
    },
    /// Inside a `RoomOperationResult`: the room has this code now.
    RoomCodeRegenerated {
        /// The old one no longer admits.
        room_code: String,
    },
    /// Inside a `RoomOperationResult`: the password was set or removed.
    RoomAccessUpdated {
        /// Whether there is one now.
        requires_password: bool,
    },

    /// With `crossplay`: admission to the room's Neon session.
    RelayTicket(RelayTicket),
    /// With `crossplay`: who is in that session.
    RelayRoster(RelayRoster),
    /// With `crossplay` and `links`: whom to link with directly. It follows each roster.
    LinkPlan(LinkPlan),
    /// With `crossplay`: the last checkpoint, for a new authority.
    RoomState {
        /// The JSON of the latest `SetRoomState`.
        state: Json,
    },
    /// With `crossplay`: the member has been silent for a second, and should send a `Heartbeat`.
    HeartbeatRequest,
    /// With `crossplay`: answers a `Heartbeat`, after all news that the room had by then.
    HeartbeatAck {
        /// The heartbeat's.
        id: u32,
        /// The room's clock, in microseconds since 1970.
        time_us: u64,
    },
    /// With `crossplay`: answers a `Request`, after the news that it caused.
    Response {
        /// The request's.
        id: u32,
        /// If it was refused, the cause, for people.
        reason: Option<String>,
        /// If it was refused, the cause, for programs.
        error_code: Option<ErrorCode>,
    },
    /// With `crossplay`: the lobby as it is, after each snapshot and before the roster.
    Lobby(Box<LobbySnapshot>),
    /// With `crossplay`: who a newcomer is, before the roster that lists it.
    MemberInfo(MemberInfo),
    /// With `crossplay`: the room's options have changed, or a match has started or ended.
    RoomInfo(RoomInfo),
    /// With `crossplay`: properties were written. The writer is told too.
    PropertiesChanged {
        /// Whose they are. Absent means the room's.
        player_id: Option<Uuid>,
        /// An object with the keys that were written, and `null` for those removed.
        changes: Json,
    },
    /// With `crossplay`: answers `ListRooms`.
    RoomList {
        /// The request's.
        id: u32,
        /// One page.
        rooms: Vec<ListedRoom>,
        /// The cursor of the next page, if there is one.
        next: Option<String>,
    },
    /// With `crossplay`: refuses `ListRooms`.
    RoomListFailed {
        /// The request's.
        id: u32,
        /// The cause, for people.
        reason: String,
        /// The cause, for programs.
        error_code: ErrorCode,
    },
}

impl ServerMessage {
    /// The code, if this is a refusal of any kind.
    pub fn error_code(&self) -> Option<ErrorCode> {
        match self {
            Self::AuthenticationError { error_code, .. }
            | Self::RoomJoinFailed { error_code, .. }
            | Self::ReconnectionFailed { error_code, .. }
            | Self::SpectatorJoinFailed { error_code, .. }
            | Self::RoomListFailed { error_code, .. }
            | Self::OperationFailed { error_code, .. }
            | Self::Error { error_code, .. } => Some(*error_code),
            Self::AuthorityResponse { error_code, .. } | Self::Response { error_code, .. } => {
                *error_code
            }
            Self::RoomOperationResult { result, .. } => result.error_code(),
            _ => None,
        }
    }
}
