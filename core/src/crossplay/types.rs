use std::fmt;
use std::time::Duration;

use crate::rooms::wire::Uuid;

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

/// Why a message was not sent.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// There has been no [`Event::Joined`](super::Event::Joined) yet, or the client is closing.
    #[error("not in a room")]
    NotInRoom,
    /// The player has no cross-play, or is not in the room and no longer awaited.
    #[error("no such player in the room's session")]
    UnknownPlayer,
    /// It is for the host, and the room has none for the moment.
    #[error("the room has no host")]
    NoHost,
    /// It is over [`MAX_UNRELIABLE_LEN`](super::MAX_UNRELIABLE_LEN) or
    /// [`MAX_RELIABLE_LEN`](super::MAX_RELIABLE_LEN).
    #[error("a message may have 1,152 bytes, or 256 KiB if it is reliable")]
    TooLarge,
    /// A recipient has too much to acknowledge, so nobody was sent it. Try again later.
    #[error("too many reliable messages are waiting to be acknowledged")]
    Backlog,
}
