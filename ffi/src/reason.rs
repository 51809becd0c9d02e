//! Why a client stopped or a request failed, as a number.

use lanternfish_core::crossplay::{CloseReason, RequestError};
use lanternfish_core::neon;
use lanternfish_core::rooms::ClientCloseReason;
use lanternfish_core::rooms::wire::ErrorCode;

/// Why a client stopped or a request failed. From 100 on they are the server's error codes, under the
/// same names. Treat one that you do not know as `LF_REASON_OTHER`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
#[expect(missing_docs, reason = "`ErrorCode` describes the server's")]
pub enum LfReason {
    /// Nothing went wrong.
    None,
    /// A cause that has no code here. The words name it.
    Other,
    /// The game closed it.
    Local,
    /// The server could not be reached or trusted, or did not answer in time.
    Unreachable,
    /// The server has stopped for good.
    ShutDown,
    /// Another process has taken the seat with the same credentials.
    Replaced,
    /// The seat is gone, and the server offers no way back.
    SeatLost,
    /// The server has no cross-play, or is too old.
    Unsupported,
    /// The game left 64 MiB of the room's news untaken.
    NotPolled,
    /// The player was out of the room before the server answered.
    Unanswered,
    /// Neon: the relay or the host refused.
    Denied,
    /// Neon: the host left, or the relay stopped.
    SessionEnded,
    ActivityTimeout = 100,
    AlreadyInRoom,
    AuthenticationTimeout,
    AuthorityConflict,
    AuthorityDenied,
    AuthorityNotSupported,
    Banned,
    ClientIncompatible,
    ConnectionIdleTimeout,
    ConnectTokenInvalid,
    ConnectTokenRequired,
    CrossRoomSignal,
    GameStartForbidden,
    GameStartNotReady,
    InvalidAppId,
    InvalidDeliveryClass,
    InvalidFilter,
    InvalidGameName,
    InvalidInput,
    InvalidMaxPlayers,
    InvalidPlayerName,
    InvalidProperties,
    InvalidRoomCode,
    InvalidRoomState,
    Kicked,
    KickTargetNotFound,
    MaxRoomsPerGameExceeded,
    MessageTooLarge,
    MissingAppId,
    NotASpectator,
    NotInRoom,
    NotRoomAuthority,
    PasswordRequired,
    PropertyConflict,
    RateLimitExceeded,
    ReconnectionExpired,
    ReconnectionFailed,
    ReconnectionTokenInvalid,
    RoomClosed,
    RoomCreationFailed,
    RoomFull,
    RoomLocked,
    RoomNotFound,
    RoomSessionIncompatible,
    ServerDraining,
    ServerRestarted,
    ServiceUnavailable,
    SignalRateLimited,
    SignalTargetNotFound,
    SignalTooLarge,
    SlowConsumer,
    SpectatorJoinFailed,
    SpectatorNotAllowed,
    TooManyConnections,
    TooManySpectators,
    TransferTargetNotFound,
    UnsupportedGameDataFormat,
    UnsupportedProtocolVersion,
    UnsupportedTransport,
    VersionMismatch,
}

impl From<ErrorCode> for LfReason {
    fn from(code: ErrorCode) -> Self {
        macro_rules! same_names {
            ($($name:ident)+) => {
                match code {
                    $(ErrorCode::$name => Self::$name,)+
                    _ => Self::Other,
                }
            };
        }
        same_names! {
            ActivityTimeout AlreadyInRoom AuthenticationTimeout AuthorityConflict AuthorityDenied
            AuthorityNotSupported Banned ClientIncompatible ConnectionIdleTimeout
            ConnectTokenInvalid ConnectTokenRequired CrossRoomSignal GameStartForbidden
            GameStartNotReady InvalidAppId InvalidDeliveryClass InvalidFilter InvalidGameName
            InvalidInput InvalidMaxPlayers InvalidPlayerName InvalidProperties InvalidRoomCode
            InvalidRoomState Kicked KickTargetNotFound MaxRoomsPerGameExceeded MessageTooLarge
            MissingAppId NotASpectator NotInRoom NotRoomAuthority PasswordRequired PropertyConflict
            RateLimitExceeded ReconnectionExpired ReconnectionFailed ReconnectionTokenInvalid
            RoomClosed RoomCreationFailed RoomFull RoomLocked RoomNotFound RoomSessionIncompatible
            ServerDraining ServerRestarted ServiceUnavailable SignalRateLimited SignalTargetNotFound
            SignalTooLarge SlowConsumer SpectatorJoinFailed SpectatorNotAllowed TooManyConnections
            TooManySpectators TransferTargetNotFound UnsupportedGameDataFormat
            UnsupportedProtocolVersion UnsupportedTransport VersionMismatch
        }
    }
}

impl From<ClientCloseReason> for LfReason {
    fn from(reason: ClientCloseReason) -> Self {
        match reason {
            ClientCloseReason::Local => Self::Local,
            ClientCloseReason::Unreachable => Self::Unreachable,
            ClientCloseReason::Refused(code) => code.into(),
            ClientCloseReason::ShutDown => Self::ShutDown,
            ClientCloseReason::Replaced => Self::Replaced,
            _ => Self::Other,
        }
    }
}

impl From<&CloseReason> for LfReason {
    fn from(reason: &CloseReason) -> Self {
        match *reason {
            CloseReason::Connection(reason) => reason.into(),
            CloseReason::NoSeat { code, .. } => code.into(),
            CloseReason::Kicked { .. } => Self::Kicked,
            CloseReason::Banned { .. } => Self::Banned,
            CloseReason::RoomClosed { .. } => Self::RoomClosed,
            CloseReason::SeatLost => Self::SeatLost,
            CloseReason::Unsupported => Self::Unsupported,
            CloseReason::NotPolled => Self::NotPolled,
            _ => Self::Other,
        }
    }
}

impl From<&RequestError> for LfReason {
    fn from(error: &RequestError) -> Self {
        match *error {
            RequestError::Refused { code, .. } => code.into(),
            RequestError::Unanswered => Self::Unanswered,
            _ => Self::Other,
        }
    }
}

impl From<&neon::CloseReason> for LfReason {
    fn from(reason: &neon::CloseReason) -> Self {
        match reason {
            neon::CloseReason::Local => Self::Local,
            neon::CloseReason::Denied(_) => Self::Denied,
            neon::CloseReason::TimedOut => Self::Unreachable,
            neon::CloseReason::SessionEnded => Self::SessionEnded,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use lanternfish_core::Label;

    use super::*;

    #[test]
    fn only_codes_that_the_server_never_sends_have_no_reason() {
        let has_none = |&&code: &&ErrorCode| LfReason::from(code) == LfReason::Other;
        assert_eq!(ErrorCode::ALL.iter().filter(has_none).count(), 10);
    }
}
