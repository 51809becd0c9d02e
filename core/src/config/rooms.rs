use std::collections::BTreeMap;

use super::Secret;
use crate::rooms::wire::{IceServer, NameRules, Topology};

section! {
    /// Rooms: how many, and for how long.
    pub struct ServerConfig {
        /// The seats of a room whose creator names no number.
        default_max_players: u8 = 8,
        /// Spectators in a room. Unset: twice its seats. 0: no limit.
        default_max_spectators: Option<usize> = None,
        /// Rooms on the server.
        max_rooms: usize = 100_000,
        /// Rooms of one game. Unset: only `max_rooms` applies.
        max_rooms_per_game: Option<usize> = None,
        /// Whether joining with an unknown code creates that room.
        create_on_unknown_code: bool = true,
        /// The start of every generated code. It counts toward the length.
        room_code_prefix: Option<String> = None,
        /// How long an empty room can still be joined.
        empty_room_timeout: u64 = 300,
        /// How long a room lasts once its members show no sign of life.
        inactive_room_timeout: u64 = 3600,
        /// How long a connection may show no sign of life. 0: no limit.
        ping_timeout: u64 = 30,
        /// Whether v3 players get reconnection tokens.
        enable_reconnection: bool = true,
        /// How long a token works after its socket has ended.
        reconnection_window: u64 = 300,
        /// How long a v3 player's seat and name are held after its socket is lost.
        seat_hold_secs: u64 = 30,
        /// Events that a room keeps for absent players.
        event_buffer_size: usize = 100,
        /// How long running games may go on in a drain.
        drain_grace_secs: u64 = 30,
    }
}

section! {
    /// Rate limits. Each that names no period may be spent at once, and refills over `time_window`.
    pub struct RateLimitConfig {
        /// Their period.
        time_window: u64 = 60,
        /// Rooms that a connection may create.
        max_room_creations: u64 = 5,
        /// A connection's attempts to join, spectate or reconnect.
        max_join_attempts: u64 = 20,
        /// A connection's signals and transport reports.
        max_signals: u64 = 600,
        /// Refused signals that are told their cause.
        max_signal_errors: u64 = 60,
        /// Bytes of game data from a connection, counted before fan-out.
        max_relay_bytes: u64 = 256 << 20,
        /// Bytes of game data in a room, counted before fan-out.
        max_room_relay_bytes: u64 = 1 << 30,
        /// Refusals and `Pong`s that a connection may cause before it is closed.
        max_inbound_error_replies: u64 = 3000,
        /// Rooms that one address may create.
        max_room_creations_per_ip: u64 = 2048,
        /// One address's attempts to join, spectate or reconnect.
        max_join_attempts_per_ip: u64 = 8192,
        /// Pages of public rooms that one address may ask for.
        max_lists_per_ip: u64 = 1200,
        /// A member's writes to properties and to the room's options.
        max_property_writes: u64 = 1800,
        /// The work that a connection may cause in a second before it is slowed, in bytes of output.
        max_work_bytes_per_second: u64 = 64 << 20,
        /// What it may add in a second to the queue of a reader that is far behind.
        max_queued_bytes_per_second: u64 = 512 << 10,
        /// Connect tokens that the server checks in a second. Further ones wait their turn.
        max_token_checks_per_second: u64 = 4000,
    }
}

section! {
    /// Versions, names and codes.
    pub struct ProtocolConfig {
        /// The lowest version served.
        min_protocol_version: u16 = 2,
        /// The highest version served.
        max_protocol_version: u16 = 3,
        /// In bytes.
        max_game_name_length: usize = 64,
        /// In bytes.
        max_player_name_length: usize = 32,
        /// In characters.
        room_code_length: usize = 6,
        /// The most seats that a room may have.
        max_players_limit: u8 = 100,
        /// The most properties that a room may have.
        max_room_properties: usize = 64,
        /// Of a room's property keys and their values' JSON, together.
        max_room_property_bytes: usize = 16 << 10,
        /// The most properties that a member may have.
        max_player_properties: usize = 16,
        /// Of a member's property keys and their values' JSON, together.
        max_player_property_bytes: usize = 2 << 10,
        /// Whether game data may be MessagePack.
        enable_message_pack_game_data: bool = true,
        /// What a name may hold.
        player_name_validation: NameRules = Default::default(),
        /// Read only in order to refuse it.
        sdk_compatibility: SdkCompatibility = Default::default(),
    }
}

section! {
    /// Minimum SDK versions, which this server does not check.
    pub struct SdkCompatibility {
        /// Must be false.
        enforce: bool = false,
    }
}

section! {
    /// Session plans.
    pub struct SessionConfig {
        /// The highest topology of a game that has no mapping.
        default_topology: Topology = Topology::Mesh,
        /// The highest topology, by game name.
        game_topology_mappings: BTreeMap<String, Topology> = BTreeMap::new(),
        /// Whether plans may use WebRTC.
        enable_webrtc: bool = true,
        /// Whether plans may use a direct connection to the host.
        enable_direct: bool = true,
        /// Whether players get ICE servers on joining, before any plan.
        enable_ice_pregather: bool = true,
        /// ICE servers, given out as they are.
        #[serde(serialize_with = "without_credentials")]
        ice_servers: Vec<IceServer> = Vec::new(),
    }
}

section! {
    /// STUN and TURN servers.
    pub struct TurnConfig {
        /// Whether to mint credentials for `urls`.
        enabled: bool = false,
        /// The secret shared with the TURN server.
        static_auth_secret: Option<Secret> = None,
        /// TURN servers.
        urls: Vec<String> = Vec::new(),
        /// STUN servers. With no ICE server configured, players get this server's UDP port.
        stun_urls: Vec<String> = Vec::new(),
        /// How long a credential works.
        credential_ttl_secs: u64 = 3600,
    }
}

section! {
    /// Timeouts and queues.
    pub struct WebSocketConfig {
        /// How long a connection has to authenticate, where it must.
        auth_timeout_secs: u64 = 10,
        /// How long a client has to send its request. For the driver.
        http_header_read_timeout_secs: u64 = 10,
        /// How long a connection may send no frame of any kind. 0: no limit.
        idle_timeout_secs: u64 = 300,
        /// How long a connection may be silent before it is pinged. 0: no pings.
        server_ping_interval_secs: u64 = 10,
        /// How long it then has to show a sign of life.
        pong_timeout_secs: u64 = 5,
        /// Bytes queued for one blocked connection.
        max_queue_bytes: usize = 4 << 20,
        /// Bytes queued for all of them.
        max_total_queue_bytes: usize = 512 << 20,
        /// How long a socket may stay blocked, or a reliable message stay queued.
        max_sojourn_ms: u64 = 15_000,
        /// The kernel's send buffer for each socket. 0: the kernel's choice. For the driver.
        socket_send_buffer_bytes: usize = 65_536,
    }
}

section! {
    /// The `relay_type` label, which means something only to clients.
    pub struct RelayTypesConfig {
        /// The label of a game that has no mapping.
        default_relay_type: String = "matchbox".into(),
        /// The label, by game name.
        game_relay_mappings: BTreeMap<String, String> = BTreeMap::new(),
    }
}

impl SessionConfig {
    pub(crate) fn topology_of(&self, game: &str) -> Topology {
        *self
            .game_topology_mappings
            .get(game)
            .unwrap_or(&self.default_topology)
    }
}

impl RelayTypesConfig {
    pub(crate) fn label_of(&self, game: &str) -> &str {
        self.game_relay_mappings
            .get(game)
            .unwrap_or(&self.default_relay_type)
    }
}

fn without_credentials<S: serde::Serializer>(
    servers: &[IceServer],
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_seq(servers.iter().map(|server| {
        IceServer {
            credential: server
                .credential
                .clone()
                .map(|text| format!("{:?}", Secret::from(text))),
            ..server.clone()
        }
    }))
}
