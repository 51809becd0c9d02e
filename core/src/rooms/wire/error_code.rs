use serde::{Deserialize, Serialize};

use crate::counter_set::labels;

labels! {
    /// Why something was refused. Existing clients can decode no code that is
    /// marked for members.
    #[derive(Deserialize, Serialize)]
    #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
    pub enum ErrorCode {
        /// Nothing arrived for `server.ping_timeout`. Close 4003 follows.
        ActivityTimeout = "activity_timeout",
        /// A join came from a connection that has not left its room.
        AlreadyInRoom = "already_in_room",
        /// Never sent by this server.
        AppIdExpired = "app_id_expired",
        /// Never sent by this server.
        AppIdRevoked = "app_id_revoked",
        /// Never sent by this server.
        AppIdSuspended = "app_id_suspended",
        /// Never sent by this server.
        AuthenticationRequired = "authentication_required",
        /// No handshake succeeded within `websocket.auth_timeout_secs`. Close 4001 follows.
        AuthenticationTimeout = "authentication_timeout",
        /// Authority was claimed while a player has it.
        AuthorityConflict = "authority_conflict",
        /// Authority was released by a player who does not have it.
        AuthorityDenied = "authority_denied",
        /// The room was created without an authority.
        AuthorityNotSupported = "authority_not_supported",
        /// The room's authority has banned this player, its user or its address.
        Banned = "banned",
        /// Members only: the room's members use another packet format, so one side must update.
        ClientIncompatible = "client_incompatible",
        /// Nothing arrived for `websocket.idle_timeout_secs`. Close 4004 follows.
        ConnectionIdleTimeout = "connection_idle_timeout",
        /// The connect token is malformed, forged, expired, used or another app's.
        ConnectTokenInvalid = "connect_token_invalid",
        /// The app needs a connect token, and none was given.
        ConnectTokenRequired = "connect_token_required",
        /// A signal's recipient is in another room of the same app.
        CrossRoomSignal = "cross_room_signal",
        /// The room has an authority, and someone else tried to start the game.
        GameStartForbidden = "game_start_forbidden",
        /// Some player is not ready.
        GameStartNotReady = "game_start_not_ready",
        /// Never sent by this server.
        InternalError = "internal_error",
        /// The app id is malformed, or the server does not list it.
        InvalidAppId = "invalid_app_id",
        /// Game data has a class or a key under v2, or the two do not go together.
        InvalidDeliveryClass = "invalid_delivery_class",
        /// Members only: a `match` is malformed or too large. The text names the key or the limit.
        InvalidFilter = "invalid_filter",
        /// The game's name is blank, too long, or has a character that is not allowed.
        InvalidGameName = "invalid_game_name",
        /// The message cannot be read, or has no place here. The text says which.
        InvalidInput = "invalid_input",
        /// `max_players` is 0, or over the server's or the app's limit.
        InvalidMaxPlayers = "invalid_max_players",
        /// The name breaks the [`PlayerNameRules`](super::PlayerNameRules).
        InvalidPlayerName = "invalid_player_name",
        /// Members only: properties are over a limit, which the text names.
        InvalidProperties = "invalid_properties",
        /// The code is not `protocol.room_code_length` ASCII letters and digits.
        InvalidRoomCode = "invalid_room_code",
        /// The request belongs to the lobby, and the game has started.
        InvalidRoomState = "invalid_room_state",
        /// Never sent by this server.
        InvalidToken = "invalid_token",
        /// The room's authority removed the player, who cannot reconnect.
        Kicked = "kicked",
        /// The player to remove is neither seated nor able to reconnect.
        KickTargetNotFound = "kick_target_not_found",
        /// The server, the app or the game has all the rooms that it may.
        MaxRoomsPerGameExceeded = "max_rooms_per_game_exceeded",
        /// The message, or its payload, is over its limit in bytes.
        MessageTooLarge = "message_too_large",
        /// The server needs `Authenticate` first. Close 1008 follows.
        MissingAppId = "missing_app_id",
        /// `LeaveSpectator` came from a connection that is not watching.
        NotASpectator = "not_a_spectator",
        /// The request needs a seat.
        NotInRoom = "not_in_room",
        /// Only the room's authority may moderate, or save a checkpoint.
        NotRoomAuthority = "not_room_authority",
        /// The password is missing or wrong, or was given to a room that has none.
        PasswordRequired = "password_required",
        /// Never sent by this server, where a valid token replaces the old socket.
        PlayerAlreadyConnected = "player_already_connected",
        /// Members only: a property does not have the value that a write expected.
        PropertyConflict = "property_conflict",
        /// A budget is spent. It refills, so try again shortly.
        RateLimitExceeded = "rate_limit_exceeded",
        /// The player was away for longer than `server.reconnection_window`.
        ReconnectionExpired = "reconnection_expired",
        /// There is no seat to return to, its name is taken, or reconnection is off.
        ReconnectionFailed = "reconnection_failed",
        /// The token is wrong or spent, or the room id is wrong.
        ReconnectionTokenInvalid = "reconnection_token_invalid",
        /// Members only: the game's backend or the operator closed the room.
        RoomClosed = "room_closed",
        /// Despite its name, mostly that another player in the room has the joiner's name.
        RoomCreationFailed = "room_creation_failed",
        /// Every seat is taken, or held for an absent player.
        RoomFull = "room_full",
        /// Members only: the room takes no newcomers. Others are told that it is full.
        RoomLocked = "room_locked",
        /// The app has no such room, or the room has just expired.
        RoomNotFound = "room_not_found",
        /// The running game uses a topology or transport that the joiner lacks.
        RoomSessionIncompatible = "room_session_incompatible",
        /// Never sent by this server, which checks no SDK's version.
        SdkVersionUnsupported = "sdk_version_unsupported",
        /// The server is about to stop, so try another.
        ServerDraining = "server_draining",
        /// Members only: the server has restarted, and did not keep the game.
        ServerRestarted = "server_restarted",
        /// In a cluster, the broker or the room's node cannot be reached. Try again.
        ServiceUnavailable = "service_unavailable",
        /// The budget for signals, or for refused ones, is spent.
        SignalRateLimited = "signal_rate_limited",
        /// The recipient is not a player in the room that the sender may signal.
        SignalTargetNotFound = "signal_target_not_found",
        /// The signal is over `security.max_signal_bytes`.
        SignalTooLarge = "signal_too_large",
        /// The client fell too far behind in reading. Close 4002 follows.
        SlowConsumer = "slow_consumer",
        /// The connection is watching a room already.
        SpectatorJoinFailed = "spectator_join_failed",
        /// A seated player asked to watch.
        SpectatorNotAllowed = "spectator_not_allowed",
        /// Never sent by this server.
        StorageError = "storage_error",
        /// The server or the client's address is at its cap. The socket is closed.
        TooManyConnections = "too_many_connections",
        /// The room has all the spectators that it may.
        TooManySpectators = "too_many_spectators",
        /// The player to be given authority is not seated in the room.
        TransferTargetNotFound = "transfer_target_not_found",
        /// Never sent by this server.
        Unauthorized = "unauthorized",
        /// The encoding asked for is not served, or another's game data has no JSON form.
        UnsupportedGameDataFormat = "unsupported_game_data_format",
        /// The server or the request needs version 3.
        UnsupportedProtocolVersion = "unsupported_protocol_version",
        /// A signal's sender did not negotiate `webrtc`.
        UnsupportedTransport = "unsupported_transport",
        /// Members only: the room runs another version of the game. The text names both.
        VersionMismatch = "version_mismatch",
    }
}
