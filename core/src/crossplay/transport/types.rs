use std::fmt;
use std::time::Duration;

use crate::rooms::wire::Uuid;

/// The longest reliable message.
pub const MAX_RELIABLE_LEN: usize = 16 << 20;
/// The longest unreliable message.
pub const MAX_UNRELIABLE_LEN: usize = 16 << 10;
/// The most bytes of reliable messages that are kept for one peer.
pub const MAX_BACKLOG: usize = 32 << 20;
/// How many channels there are.
pub const CHANNELS: usize = 16;

/// What is promised of a message.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Reliability {
    /// It arrives once, and in order within its sender's channel.
    #[default]
    Reliable,
    /// It arrives whole or not at all, and never twice.
    Unreliable,
    /// As `Unreliable`, and never after a newer `Latest` message on its sender's channel.
    Latest,
}

/// How a message is sent. The default is reliably, on channel 0.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct SendOptions {
    /// What is promised.
    pub reliability: Reliability,
    /// From 0 to 15. No channel holds up another.
    pub channel: u8,
}

impl SendOptions {
    /// [`Reliability::Reliable`] on channel 0.
    pub const RELIABLE: Self = Self::new(Reliability::Reliable);
    /// [`Reliability::Unreliable`] on channel 0.
    pub const UNRELIABLE: Self = Self::new(Reliability::Unreliable);
    /// [`Reliability::Latest`] on channel 0.
    pub const LATEST: Self = Self::new(Reliability::Latest);

    const fn new(reliability: Reliability) -> Self {
        Self {
            reliability,
            channel: 0,
        }
    }

    /// The same on another channel.
    pub const fn on_channel(self, channel: u8) -> Self {
        Self { channel, ..self }
    }

    pub(crate) fn check(self, len: usize) -> Result<(), SendError> {
        let limit = match self.reliability {
            Reliability::Reliable => MAX_RELIABLE_LEN,
            Reliability::Unreliable | Reliability::Latest => MAX_UNRELIABLE_LEN,
        };
        match () {
            _ if len > limit => Err(SendError::TooLarge),
            _ if usize::from(self.channel) >= CHANNELS => Err(SendError::NoSuchChannel),
            _ => Ok(()),
        }
    }
}

/// Whom a message is for. This player is never among them.
#[derive(Clone, Copy, Debug)]
pub enum Recipients<'a> {
    /// Every other member.
    Everyone,
    /// These members.
    Players(&'a [Uuid]),
}

/// A way that datagrams travel.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Route {
    /// Through the server.
    Relay,
    /// On a link to this member alone.
    Direct(Uuid),
}

/// What carries the messages to one peer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum PeerPath {
    /// The server.
    Relay,
    /// A link with nothing between the two players.
    Direct,
    /// A link through a TURN server.
    Turn,
}

impl fmt::Display for PeerPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Relay => "relay",
            Self::Direct => "direct",
            Self::Turn => "turn",
        })
    }
}

/// Something that has come from a peer.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Event {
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
    /// Reliable messages before the next one may be missing.
    Gap {
        /// Their sender.
        from: Uuid,
    },
}

/// A point in the order in which messages were sent.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Mark(pub(super) u64);

/// How far a reliable message of more than 16 KiB has come.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Progress {
    /// The bytes that have arrived.
    pub done: usize,
    /// Its length.
    pub total: usize,
}

/// Another member, and how the connection to it is doing. The room has its name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Peer {
    /// Its player id.
    pub id: Uuid,
    /// The path in use.
    pub path: PeerPath,
    /// The smoothed round-trip time on the path in use, once it is measured.
    pub round_trip: Option<Duration>,
    /// The share of recent packets to it that were lost, from 0 to 1.
    pub loss: f32,
    /// Bytes of reliable messages that it has yet to acknowledge, of [`MAX_BACKLOG`] at most.
    pub unacknowledged: usize,
    /// The large message that is on its way to it, on the lowest channel that has one.
    pub sending: Option<Progress>,
    /// The same for a message from it.
    pub receiving: Option<Progress>,
}

/// Why a message was not sent.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The player has not joined yet, or is leaving.
    #[error("not in a room")]
    NotInRoom,
    /// A recipient has no cross-play, or is not in the room.
    #[error("no such player in the room's session")]
    UnknownPlayer,
    /// It is for the host, and the room has none for the moment.
    #[error("the room has no host")]
    NoHost,
    /// It is over [`MAX_UNRELIABLE_LEN`] or [`MAX_RELIABLE_LEN`].
    #[error("a message may have 16 KiB, or 16 MiB if it is reliable")]
    TooLarge,
    /// The channel is not below [`CHANNELS`].
    #[error("channels are numbered from 0 to 15")]
    NoSuchChannel,
    /// A recipient that is not away would pass [`MAX_BACKLOG`], so nobody was sent it. Try later.
    #[error("32 MiB of reliable messages are waiting for a recipient to acknowledge them")]
    Backlog,
}
