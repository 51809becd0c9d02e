use std::fmt;
use std::time::Duration;

use crate::rooms::wire::{ErrorCode, GameData, JoinRoom, Json, ServerMessage, Uuid};
use crate::rooms::{self, ClientCloseReason, ClientError};

/// Which room a [`Client`](super::Client) enters, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The request for a seat, which also takes a password and the size of a new room.
    pub join: JoinRoom,
    /// The app, its connect token and timeouts. The app is `default`, as in the browser client.
    pub rooms: rooms::ClientConfig,
    /// Whether to try UDP and DTLS at all. On by default.
    pub udp: bool,
}

impl ClientConfig {
    /// Creates a room with a random code, with this player as its authority.
    pub fn create(game_name: &str, player_name: &str) -> Self {
        Self::from(JoinRoom::create(game_name, player_name))
    }

    /// Joins the room with this code. If there is none, the client closes.
    pub fn join(game_name: &str, room_code: &str, player_name: &str) -> Self {
        Self::from(JoinRoom::with_code(
            game_name,
            room_code.trim(),
            player_name,
        ))
    }
}

impl From<JoinRoom> for ClientConfig {
    fn from(join: JoinRoom) -> Self {
        // TCP would sit out its own backoff long after a cut has ended.
        let rooms = rooms::ClientConfig {
            silence_timeout: Duration::from_secs(6),
            max_backoff: Duration::from_millis(250),
            ..Default::default()
        };
        Self {
            join,
            rooms,
            udp: true,
        }
    }
}

/// What carries this player's messages to the server.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Path {
    /// Plain UDP, to the ticket's host and port.
    Udp,
    /// DTLS, to the ticket's host and port, trusting the ticket's certificate.
    Dtls,
    /// A WebSocket on `/neon`, with one packet in each binary message.
    WebSocket,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Udp => "udp",
            Self::Dtls => "dtls",
            Self::WebSocket => "websocket",
        })
    }
}

/// Something to do with a path. A client has at most one WebSocket path and one of datagrams.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Transmit<'a> {
    /// Open a new socket for this path, and drop any that it had.
    Dial(Path),
    /// Send this packet; during a DTLS handshake, once that ends. Drop it if there is no socket.
    Packet(Path, &'a [u8]),
    /// Drop this path's socket, if it has one.
    Abort(Path),
}

/// Whom a message is for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum To {
    /// Every other player who has cross-play.
    Everyone,
    /// Whoever is the host now, even if that is this player.
    Host,
    /// One player, even this one.
    Player(Uuid),
}

/// Another player who has cross-play. The room has its name.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Peer {
    /// Its player id.
    pub id: Uuid,
    /// The smoothed round-trip time to it, through the server, once it has answered a ping.
    pub round_trip: Option<Duration>,
    /// Fragments of reliable messages that it has yet to acknowledge, of 4,096 at most.
    pub unacknowledged: usize,
}

/// Something that the game may want to know.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The player has its seat, and may send. It comes again after [`Event::Interrupted`].
    Joined {
        /// This player's id.
        me: Uuid,
        /// The code that others join with.
        code: String,
    },
    /// The room's socket is lost, and is being restored. Reliable messages are kept meanwhile.
    Interrupted,
    /// Messages now take this path, or there is none for the moment.
    PathChanged(Option<Path>),
    /// A player with cross-play is in the room: already, newly or again.
    PeerJoined(Uuid),
    /// Such a player has left. It may come back, and reliable messages are kept for it for 300 s.
    PeerLeft(Uuid),
    /// This player, who may be oneself, is now the host: the authority, if that has cross-play.
    HostChanged(Uuid),
    /// The last checkpoint saved, to a player who gains authority. It precedes the change of host.
    Checkpoint(Json),
    /// A message.
    Message {
        /// Its sender.
        from: Uuid,
        /// Whether it was sent reliably.
        reliable: bool,
        /// What was sent.
        payload: Vec<u8>,
    },
    /// Reliable messages before the next one are missing, because this player was away too long or
    /// their sender restarted. Ask for the whole state.
    Gap {
        /// Their sender.
        from: Uuid,
    },
    /// The room's game data, which is how players without cross-play speak.
    Data(GameData<'static>),
    /// Any other news of the room: its lobby, its spectators, and answers to requests.
    Room(ServerMessage),
    /// A connect token works only once: call `set_connect_token` with a new one.
    ConnectTokenNeeded,
    /// It is over. Nothing follows.
    Closed(CloseReason),
}

/// Why a client has stopped.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// The room's socket has ended for good, perhaps because the game closed it.
    #[error(transparent)]
    Connection(ClientCloseReason),
    /// The server would not give this player a seat, or give it back.
    #[error("{} ({code})", .reason.escape_debug())]
    NoSeat {
        /// The cause.
        code: ErrorCode,
        /// The server's words for it.
        reason: String,
    },
    /// The seat is gone, and the server offers no way back.
    #[error("the seat was lost")]
    SeatLost,
    /// The server did not grant cross-play.
    #[error("the server does not offer cross-play")]
    Unsupported,
}

/// Why a message was not sent.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// There has been no [`Event::Joined`] yet, or the client is closing.
    #[error("not in a room")]
    NotInRoom,
    /// The player has no cross-play, or is not in the room and no longer awaited.
    #[error("no such player in the room's session")]
    UnknownPlayer,
    /// It is over [`MAX_UNRELIABLE_LEN`](super::MAX_UNRELIABLE_LEN) or
    /// [`MAX_RELIABLE_LEN`](super::MAX_RELIABLE_LEN).
    #[error("a message may have 1,152 bytes, or 256 KiB if it is reliable")]
    TooLarge,
    /// A recipient has too much to acknowledge, so nobody was sent it. Try again later.
    #[error("too many reliable messages are waiting to be acknowledged")]
    Backlog,
}

pub(super) type Requested = Result<(), ClientError>;
