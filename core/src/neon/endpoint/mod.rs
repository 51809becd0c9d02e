//! The two ends of a game: what a host and a client have in common.

mod channel;
mod client;
mod client_table;
mod host;
mod outbox;
mod path;
mod reliable;
mod round_trip;
mod window;

use std::time::Duration;

pub use client::{Client, ClientConfig, Credentials};
pub use host::{Host, HostConfig, PendingJoin};

use super::wire::{PacketType, SessionConfig};
use crate::Time;

/// A [`Host`] or a [`Client`], as its driver and its game see it.
///
/// Feed it with `handle_*`. After that, or after a send, call [`poll_transmit`](Self::poll_transmit)
/// and [`poll_event`](Self::poll_event) until they return `None`, then sleep until a packet comes or
/// [`poll_timeout`](Self::poll_timeout).
pub trait Endpoint {
    /// Takes a packet from the relay. The caller must drop packets from any other address; a
    /// connected UDP socket does so.
    fn handle_packet(&mut self, now: Time, bytes: &[u8]);

    /// Takes word that the path is dead, as when its WebSocket closes or the system changes network.
    /// Without it, unanswered pings show the same a few seconds later.
    fn handle_path_lost(&mut self, now: Time);

    /// Does what is due: repeats, pings and giving up.
    fn handle_timeout(&mut self, now: Time);

    /// When to call [`handle_timeout`](Self::handle_timeout); `None` once closed.
    fn poll_timeout(&self) -> Option<Time>;

    /// The next thing to do with the socket.
    fn poll_transmit(&mut self) -> Option<Transmit<'_>>;

    /// The next thing that happened.
    fn poll_event(&mut self) -> Option<Event>;

    /// Sends a game packet to one id, or to [`EVERYONE`](super::EVERYONE) else.
    ///
    /// If `packet_type` is one of the configured reliable types, each recipient gets the packet
    /// exactly once, in any order, or [`Event::Undelivered`] says that it may not have. While the
    /// path is being restored reliable packets wait and others are lost.
    fn send(&mut self, now: Time, to: u8, packet_type: u8, payload: &[u8])
    -> Result<(), SendError>;

    /// Leaves the session; a host ends it. The goodbye still has to be transmitted.
    fn close(&mut self, now: Time);

    /// Whether [`Event::Closed`] has been raised.
    fn is_closed(&self) -> bool {
        self.poll_timeout().is_none()
    }

    /// This end's id, once it has one.
    fn id(&self) -> Option<u8>;

    /// The smoothed round-trip time to a peer, through the relay. A client measures it to the host
    /// and a host to each client; either also to whomever it sends reliable packets.
    fn round_trip(&self, peer: u8) -> Option<Duration>;

    /// How many reliable packets are not yet acknowledged, counting each recipient.
    fn unacknowledged(&self) -> usize;
}

/// Something to do with the socket.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Transmit<'a> {
    /// Send this to the relay.
    Packet(&'a [u8]),
    /// The path is dead. Use a new socket, with a new handshake if it is encrypted, for what follows.
    NewPath,
}

/// Something that happened to a host or a client.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The host is registered, or the client has a seat. It comes again after an interruption.
    Connected {
        /// This end's id.
        id: u8,
    },
    /// The path is dead, and is being restored.
    Interrupted,
    /// It is over. Nothing follows.
    Closed(CloseReason),
    /// To a host: a client has joined.
    Joined {
        /// The client's id.
        id: u8,
        /// Its name.
        name: String,
    },
    /// To a host: a client that had left is back, under the same id.
    Rejoined {
        /// The client's id.
        id: u8,
        /// Its name.
        name: String,
    },
    /// A client has left, or lost its path. It may yet come back.
    Left {
        /// The client's id.
        id: u8,
    },
    /// To a client: the host's settings.
    Config(SessionConfig),
    /// To a client: the game's packet types.
    Registry(Vec<PacketType>),
    /// A game packet.
    Packet {
        /// The sender's id.
        from: u8,
        /// The packet's type.
        packet_type: u8,
        /// Its payload.
        payload: Vec<u8>,
    },
    /// A reliable packet was never acknowledged, and is no longer repeated.
    Undelivered {
        /// The recipient.
        to: u8,
        /// The packet's type.
        packet_type: u8,
        /// Its payload.
        payload: Vec<u8>,
    },
}

/// Why a host or client has stopped.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// [`Endpoint::close`] was called.
    #[error("closed")]
    Local,
    /// The relay or the host refused, with this reason.
    #[error("refused: {}", .0.escape_debug())]
    Denied(String),
    /// Nobody answered in time.
    #[error("no answer from the relay or the host")]
    TimedOut,
    /// The host left, or the relay stopped.
    #[error("the session has ended")]
    SessionEnded,
}

/// Why a packet was not sent.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// There has been no [`Event::Connected`] yet, or there has been an [`Event::Closed`].
    #[error("not in a session")]
    NotConnected,
    /// The type is below [`FIRST_GAME_TYPE`](super::FIRST_GAME_TYPE).
    #[error("packet types below 0x10 belong to the protocol")]
    ReservedType,
    /// The packet would not fit in a datagram.
    #[error("the payload is over 65,499 bytes")]
    TooLarge,
    /// A recipient has 4,096 reliable packets outstanding. Try again after some are acknowledged.
    #[error("too many reliable packets are waiting to be acknowledged")]
    Backlog,
}

/// How patient a host or client is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Timing {
    /// How long to keep asking for the first accept. Default 10 s.
    pub connect_timeout: Duration,
    /// How often to ping while pings are answered. Default 2 s.
    pub ping_interval: Duration,
    /// How long pings go unanswered before the path counts as dead. Default 3 s.
    pub path_timeout: Duration,
    /// How long to keep trying to restore a dead path. Default 60 s.
    pub restore_timeout: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            ping_interval: Duration::from_secs(2),
            path_timeout: Duration::from_secs(3),
            restore_timeout: Duration::from_secs(60),
        }
    }
}

/// The part of [`Endpoint`] that both roles leave to their `channel`.
macro_rules! delegate_to_channel {
    () => {
        fn handle_path_lost(&mut self, now: Time) {
            self.channel.lose_path(now);
        }

        fn poll_transmit(&mut self) -> Option<$crate::neon::Transmit<'_>> {
            self.channel.poll_transmit()
        }

        fn poll_event(&mut self) -> Option<$crate::neon::Event> {
            self.channel.events.pop_front()
        }

        fn send(
            &mut self,
            now: Time,
            to: u8,
            packet_type: u8,
            payload: &[u8],
        ) -> Result<(), $crate::neon::SendError> {
            self.channel.send(now, to, packet_type, payload)
        }

        fn close(&mut self, _now: Time) {
            self.channel.leave();
        }

        fn id(&self) -> Option<u8> {
            self.channel.id
        }

        fn round_trip(&self, peer: u8) -> Option<std::time::Duration> {
            self.channel.reliable.round_trip(peer)
        }

        fn unacknowledged(&self) -> usize {
            self.channel.reliable.unacknowledged()
        }
    };
}
use delegate_to_channel;
