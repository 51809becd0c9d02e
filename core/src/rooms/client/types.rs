use std::time::Duration;

use crate::Frame;
use crate::rooms::wire::{DecodeError, Encoding, ErrorCode, ServerMessage, Topology, Transport};
use crate::secret::Secret;

/// What a [`Client`](super::Client) asks the server for, and its timeouts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The app. Only clients of the same app find each other's rooms.
    pub app_id: String,
    /// A token from the game's backend, if the server needs one.
    pub connect_token: Option<Secret>,
    /// 3 by default. Under 2 there are no plans, delivery classes or resumption.
    pub protocol_version: u16,
    /// JSON by default.
    pub encoding: Encoding,
    /// What the game can use besides the relay.
    pub transports: Vec<Transport>,
    /// What the game can form besides the relay.
    pub topologies: Vec<Topology>,
    /// Whether to be a member, who gets the room's Neon session and outlives its sockets.
    pub crossplay: bool,
    /// With `crossplay`: the direct links to agree to. None by default.
    pub links: Option<crate::rooms::wire::LinkConsent>,
    /// How long the server may be silent before its socket counts as lost: 10 s. It is pinged
    /// after a third of that.
    pub silence_timeout: Duration,
    /// The longest wait between two dials: 1 s.
    pub max_backoff: Duration,
    /// How long to keep dialling after a socket is lost: 300 s.
    pub resume_timeout: Duration,
    /// The longest message to send: 65,536 bytes, the server's default.
    pub max_message_size: usize,
}

/// The app is `default`, as in the browser client.
impl Default for ClientConfig {
    fn default() -> Self {
        Self::new("default")
    }
}

impl ClientConfig {
    /// The defaults, for one app.
    pub fn new(app_id: impl Into<String>) -> Self {
        Self {
            app_id: app_id.into(),
            connect_token: None,
            protocol_version: 3,
            encoding: Encoding::Json,
            transports: Vec::new(),
            topologies: Vec::new(),
            crossplay: false,
            links: None,
            silence_timeout: Duration::from_secs(10),
            max_backoff: Duration::from_secs(1),
            resume_timeout: Duration::from_secs(300),
            max_message_size: 65_536,
        }
    }
}

/// Something that the client needs its driver to do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Transmit<'a> {
    /// Open a new WebSocket. Then call `handle_open`, or `handle_close` if that fails or takes too
    /// long.
    Dial,
    /// Send this frame.
    Frame(Frame<'a>),
    /// Send a close frame and drop the socket. Do not call `handle_close`.
    Close,
    /// Drop the socket, or the dial in progress, without a close frame, so that the server holds
    /// the seat. Do not call `handle_close`.
    Abort,
}

/// Something that the game may want to know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ClientEvent {
    /// A handshake succeeded.
    Connected,
    /// A message other than game data. The client's own state already reflects it, and the result
    /// of an operation comes unwrapped.
    Message(ServerMessage),
    /// A message that could not be read, perhaps from a newer server.
    Undecodable(DecodeError),
    /// The socket was lost, and with it any game data in flight. The client dials again. A v3
    /// player then gets `Reconnected` or `ReconnectionFailed`; anyone else is out of its room.
    Reconnecting,
    /// The server closed the socket to restart or to move the room. `Reconnecting` follows.
    ServerRestarting,
    /// The outcome of a [submitted](super::Client::submit) request.
    Response {
        /// What `submit` returned.
        request: RequestId,
        /// Whether it took effect.
        result: Result<(), RequestError>,
    },
    /// A connect token works only once: call `set_connect_token` with a new one. A member needs
    /// none to resume.
    ConnectTokenNeeded,
    /// The client has stopped for good.
    Closed(ClientCloseReason),
}

/// Why a client stopped.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientCloseReason {
    /// The game called `close`.
    #[error("closed by the game")]
    Local,
    /// The first dial failed, or none succeeded within `resume_timeout`.
    #[error("the server could not be reached")]
    Unreachable,
    /// The server refused the handshake, or removed the player.
    #[error("refused by the server: {0}")]
    Refused(ErrorCode),
    /// The server has stopped for good, and closed the socket with 4000.
    #[error("the server has shut down")]
    ShutDown,
    /// Another process has taken the seat with the same credentials.
    #[error("this player has joined from somewhere else")]
    Replaced,
}

/// Names a request, so that its response can be told from others.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct RequestId(pub u32);

/// Why a request is not known to have taken effect.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The server refused it, and nothing changed.
    #[error("{reason} ({code})")]
    Refused {
        /// The cause.
        code: ErrorCode,
        /// The server's words for it.
        reason: String,
    },
    /// The player was out of the room before the answer came.
    #[error("the player was out of the room before the server answered")]
    Unanswered,
}

/// Why a request was not sent.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The client has stopped.
    #[error("the client is closed")]
    Closed,
    /// It needs a seat.
    #[error("not seated in a room")]
    NotInRoom,
    /// The client is in a room, or on its way into or out of one.
    #[error("already in a room")]
    AlreadyInRoom,
    /// The seat is not back yet.
    #[error("reconnecting")]
    Reconnecting,
    /// The handshake did not grant what it needs.
    #[error("{0} was not negotiated")]
    NotNegotiated(&'static str),
    /// It is longer than `max_message_size`.
    #[error("the message is too long")]
    TooLarge,
    /// The request or checkpoint is over the server's limit.
    #[error("the request has {len} bytes, and the server takes at most {limit}")]
    RequestTooLarge {
        /// Its size, as JSON.
        len: usize,
        /// The server's limit.
        limit: usize,
    },
    /// The driver has not taken what was sent before, or 64 requests are unanswered. Try again later.
    #[error("too much is waiting to be sent")]
    Backlog,
    /// Properties and filters are JSON objects, and this is not one.
    #[error("expected a JSON object: {0}")]
    NotAnObject(String),
    /// The payload is not JSON that recipients can read.
    #[error(transparent)]
    Json(#[from] DecodeError),
}
