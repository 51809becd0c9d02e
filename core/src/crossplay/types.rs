use std::fmt;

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
