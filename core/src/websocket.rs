//! How a driver describes WebSockets to the core. Framing is the driver's job.

use std::net::IpAddr;

/// Names one WebSocket. The driver chooses the number, and never gives it to another socket.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ConnId(pub u64);

/// The route that a WebSocket was opened on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Route {
    /// `/v2/ws`: rooms, at the lowest version unless the client asks for more.
    RoomsV2,
    /// `/v3/ws`: rooms, at version 3 unless the client asks for less.
    RoomsV3,
    /// `/neon`: one Neon packet in each binary message.
    Neon,
}

/// What the driver learned from an accepted upgrade request.
#[derive(Clone, Copy, Debug)]
pub struct Upgrade<'a> {
    /// The route.
    pub route: Route,
    /// The client's address; behind a trusted proxy, the forwarded one.
    pub remote: IpAddr,
    /// The name or address that the client dialled, without a port; IPv6 in brackets.
    pub host: &'a str,
    /// Whether the client's side of the connection is TLS.
    pub encrypted: bool,
}

/// A whole WebSocket message, or a control frame.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Frame<'a> {
    /// A text message.
    Text(&'a str),
    /// A binary message.
    Binary(&'a [u8]),
    /// A ping. The driver answers one that it receives; the core counts it as a sign of life.
    Ping(&'a [u8]),
    /// A pong.
    Pong(&'a [u8]),
}

impl<'a> Frame<'a> {
    /// The frame's payload.
    pub fn payload(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) | Self::Ping(bytes) | Self::Pong(bytes) => bytes,
        }
    }
}

/// How a WebSocket ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Closure {
    /// With a close frame.
    Clean,
    /// Without one: the player may be back, so its seat is held.
    Lost,
    /// With the code 1001, which a browser sends for a page that is reloaded or closed.
    GoingAway,
}

impl Closure {
    /// The close code of a client that gives a socket up in order to dial another. A browser cannot
    /// do that without a close frame.
    pub const REDIALLING: u16 = 4100;

    /// What a client's close frame with this code means.
    pub fn from_code(code: Option<u16>) -> Self {
        match code {
            Some(1001) => Self::GoingAway,
            Some(Self::REDIALLING) => Self::Lost,
            _ => Self::Clean,
        }
    }
}
