//! What a player tells its game.

use super::{Path, PeerPath};
use crate::rooms::wire::{ErrorCode, GameData, Json, Properties, ServerMessage, Uuid};
use crate::rooms::{ClientCloseReason, RequestError, RequestId};

/// Something that the game may want to know.
///
/// A *peer* is another player who has cross-play.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The player has its seat, and may send. It comes again after [`Event::Interrupted`]. Save the
    /// credentials each time.
    Joined {
        /// This player's id.
        me: Uuid,
        /// The code that others join with.
        code: String,
    },
    /// The room's socket is lost, and is being restored. Messages and requests are kept meanwhile.
    Interrupted,
    /// The server closed the socket to restart or to move the room. [`Event::Interrupted`] follows.
    ServerRestarting,
    /// The server will stop soon.
    ServerDraining {
        /// When, in milliseconds since 1970.
        deadline_ms: u64,
    },
    /// Messages to the relay now take this path, or there is none for the moment.
    PathChanged(Option<Path>),

    /// A peer is in the room: already, newly, or again after it had left.
    PeerJoined(Uuid),
    /// A peer is not responding. It keeps its seat, and reliable messages wait for it.
    PeerAway(Uuid),
    /// A peer that was away is responding again.
    PeerBack(Uuid),
    /// A peer has taken its seat back from a new process, so it needs the game's whole state.
    PeerRestarted(Uuid),
    /// Messages to a peer now take this path. Each peer starts on the relay.
    PeerPathChanged {
        /// Who.
        peer: Uuid,
        /// The path that measures best.
        path: PeerPath,
    },
    /// A peer has left.
    PeerLeft(Uuid),

    /// This player is now the host. If that is oneself, `is_host` is true from here.
    HostChanged(Uuid),
    /// Stop acting as the host: the role has moved, or the server cannot confirm it for the moment.
    /// [`Event::HostResumed`] or [`Event::HostChanged`] says which.
    HostSuspended,
    /// This player is still the host, and may act as it again.
    HostResumed,
    /// The last checkpoint saved, just before the [`Event::HostChanged`] that names oneself.
    Checkpoint(Json),

    /// A message.
    Message {
        /// Its sender.
        from: Uuid,
        /// The channel that it was sent on.
        channel: u8,
        /// Whether it was sent reliably.
        reliable: bool,
        /// What was sent.
        payload: Vec<u8>,
    },
    /// Reliable messages before the next one may be missing, because too many waited while this
    /// player was away, or either end restarted. Ask for the whole state.
    Gap {
        /// Their sender.
        from: Uuid,
    },
    /// The room's game data, which is how players without cross-play speak.
    Data(GameData<'static>),

    /// Someone has taken a seat, with cross-play or without.
    PlayerJoined(Uuid),
    /// Someone has given a seat up, with cross-play or without.
    PlayerLeft(Uuid),
    /// Someone has started to watch.
    SpectatorJoined(Uuid),
    /// Someone has stopped watching.
    SpectatorLeft(Uuid),
    /// A player's ready flag has changed.
    ReadyChanged {
        /// Who, which may be oneself.
        player: Uuid,
        /// The flag as it is now.
        ready: bool,
    },
    /// The match has started.
    Started,
    /// The match has ended, and everyone is in the lobby again.
    Ended,
    /// These properties of the room have changed. A `null` stands for one that was removed.
    PropertiesChanged(Properties),
    /// Properties of a member have changed.
    PlayerPropertiesChanged {
        /// Who, which may be oneself.
        player: Uuid,
        /// The new values. A `null` stands for one that was removed.
        changes: Properties,
    },
    /// The room's lock, privacy, late joins or listed keys have changed. Its `info` has them.
    OptionsChanged,
    /// The room has this code now.
    CodeChanged(String),
    /// The room's authority is now this player, or nobody.
    AuthorityChanged(Option<Uuid>),
    /// The outcome of a request, after the events that it caused. Each request has one.
    Response {
        /// What the call returned.
        request: RequestId,
        /// Whether it took effect.
        result: Result<(), RequestError>,
    },
    /// A message of the rooms protocol as it came, ahead of any events that it causes.
    Room(ServerMessage),

    /// The socket was lost before the player had its seat, and a connect token works only once:
    /// call `set_connect_token` with a new one.
    ConnectTokenNeeded,
    /// It is over. Nothing follows.
    Closed(CloseReason),
}

/// Why a client has stopped.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// The game closed it, another process took the seat, or the server is gone.
    #[error(transparent)]
    Connection(ClientCloseReason),
    /// The server would not let this player in, or give its seat back.
    #[error("{} ({code})", printable(.reason))]
    NoSeat {
        /// The cause.
        code: ErrorCode,
        /// The server's words for it.
        reason: String,
    },
    /// The host removed this player, who may join again.
    #[error("removed from the room: {}", printable(.reason))]
    Kicked {
        /// The host's words, or else the server's.
        reason: String,
    },
    /// The host removed this player for good.
    #[error("banned from the room: {}", printable(.reason))]
    Banned {
        /// The host's words, or else the server's.
        reason: String,
    },
    /// The room has expired, or the game's backend has closed it.
    #[error("the room was closed: {}", printable(.reason))]
    RoomClosed {
        /// The backend's words, or else the server's.
        reason: String,
    },
    /// The seat is gone, and the server offers no way back.
    #[error("the seat was lost")]
    SeatLost,
    /// The server did not grant cross-play, or is too old for this client.
    #[error("the server does not offer cross-play, or needs an update")]
    Unsupported,
    /// The game left 64 MiB of the room's news untaken.
    #[error("the game did not take its events")]
    NotPolled,
}

/// Another player wrote the text, and it may go to a log or a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
