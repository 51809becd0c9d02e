//! What an operator can see of the rooms server.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wire::{ErrorCode, GapReason, Topology, Transport, Uuid};
use crate::counter_set::{CounterSet, labels};

labels! {
    /// The topology and transport of a plan, best first.
    #[derive(Deserialize, Serialize)]
    pub enum PlanKind {
        /// Every pair has a WebRTC link.
        MeshWebrtc = "mesh_webrtc",
        /// Every player has a WebRTC link to the host.
        HostWebrtc = "host_webrtc",
        /// Every player dials the host.
        HostDirect = "host_direct",
        /// Everything goes through the server.
        Relay = "relay",
    }
}

impl PlanKind {
    pub(crate) fn topology(self) -> Topology {
        match self {
            Self::MeshWebrtc => Topology::Mesh,
            Self::HostWebrtc | Self::HostDirect => Topology::Host,
            Self::Relay => Topology::Relay,
        }
    }

    pub(crate) fn transport(self) -> Transport {
        match self {
            Self::MeshWebrtc | Self::HostWebrtc => Transport::Webrtc,
            Self::HostDirect => Transport::Direct,
            Self::Relay => Transport::Relay,
        }
    }
}

labels! {
    /// Why a connection ended, as the server saw it. The name is the close frame's reason text.
    #[derive(Deserialize, Serialize)]
    pub enum ServerCloseReason {
        /// The client sent a close frame.
        ByClient = "by_client",
        /// The client's page was reloaded or closed.
        Unloaded = "page_unloaded",
        /// The socket ended without a close frame.
        Lost = "lost",
        /// The server or the address has too many connections. The close frame is empty.
        TooManyConnections = "too_many_connections",
        /// 1000: the player reconnected on another socket.
        Replaced = "replaced",
        /// 1000: the same process resumed on another socket. If it still uses this one, it should resume.
        Resumed = "resumed",
        /// 1008: the handshake was refused or skipped.
        Refused = "unregistered",
        /// 1009: a message was over twice the size limit.
        InboundTooLarge = "message_too_large",
        /// 1009: a message for the client was over the outbound limit.
        OutboundTooLarge = "outbound_message_too_large",
        /// 1012: the way to the room's node broke. The player should reconnect.
        RoomUnreachable = "room_unreachable",
        /// 1012: the server is stopping, and keeps its games for the next. The player should reconnect.
        Restarting = "server_restarting",
        /// 4000: the server is stopping.
        Shutdown = "server_shutdown",
        /// 4001: the client did not authenticate in time.
        AuthTimeout = "auth_timeout",
        /// 4002: the client did not read what was sent to it.
        SlowConsumer = "slow_consumer",
        /// 4003: the client missed a ping, or was silent for `server.ping_timeout`.
        ActivityTimeout = "activity_timeout",
        /// 4004: the client was silent for `websocket.idle_timeout_secs`.
        IdleTimeout = "idle_timeout",
        /// 4005: the room expired.
        RoomInactive = "room_inactive",
        /// 4006: the client caused too many refusals.
        RateLimited = "inbound_rate_limited",
        /// 4007: the room's authority removed the player.
        Kicked = "kicked",
    }
}

impl ServerCloseReason {
    /// The code of the close frame that the server sends.
    pub fn code(self) -> Option<u16> {
        Some(match self {
            Self::ByClient | Self::Unloaded | Self::Lost | Self::TooManyConnections => return None,
            Self::Replaced | Self::Resumed => 1000,
            Self::Refused => 1008,
            Self::InboundTooLarge | Self::OutboundTooLarge => 1009,
            Self::RoomUnreachable | Self::Restarting => 1012,
            Self::Shutdown => 4000,
            Self::AuthTimeout => 4001,
            Self::SlowConsumer => 4002,
            Self::ActivityTimeout => 4003,
            Self::IdleTimeout => 4004,
            Self::RoomInactive => 4005,
            Self::RateLimited => 4006,
            Self::Kicked => 4007,
        })
    }
}

/// What a refused join asked for, unchecked and cut to 64 bytes each. Its `Debug` form leaves out the
/// code, so it may be logged.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct JoinAttempt {
    /// The game.
    pub game: String,
    /// The room's code as it was typed, unless it asked for a new room or a match.
    pub code: Option<String>,
    /// The player's name.
    pub name: String,
}

impl fmt::Debug for JoinAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinAttempt")
            .field("game", &self.game)
            .finish_non_exhaustive()
    }
}

/// Something that happened in the rooms server. Room codes admit to rooms, so none is printed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ServerEvent {
    /// A room was created.
    RoomCreated {
        /// Its id.
        room: Uuid,
        /// Its game.
        game: String,
    },
    /// A room's game started.
    GameStarted {
        /// The room's id.
        room: Uuid,
        /// The plan that was chosen.
        plan: PlanKind,
    },
    /// A room expired, or was closed.
    RoomClosed {
        /// Its id.
        room: Uuid,
    },
    /// A handshake was refused.
    HandshakeRefused {
        /// The client's address.
        remote: IpAddr,
        /// What it was told.
        code: ErrorCode,
    },
    /// A connection, a join or a reconnect was refused.
    Refused {
        /// The client's address.
        remote: IpAddr,
        /// What it was told, for programs.
        code: ErrorCode,
        /// What it was told, for people.
        reason: String,
        /// What it asked for, if it was a join.
        join: Option<Box<JoinAttempt>>,
    },
    /// A connection ended.
    ConnectionClosed {
        /// The client's address.
        remote: IpAddr,
        /// Its player id.
        player: Uuid,
        /// Why.
        reason: ServerCloseReason,
        /// The time that its latest answer to a ping took.
        round_trip: Option<Duration>,
        /// The game messages that did not reach it.
        dropped: u64,
    },
}

impl fmt::Display for ServerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RoomCreated { room, game } => write!(f, "room {room} created for {game:?}"),
            Self::GameStarted { room, plan } => write!(f, "room {room} started on {plan}"),
            Self::RoomClosed { room } => write!(f, "room {room} closed"),
            Self::HandshakeRefused { remote, code } => {
                write!(f, "handshake from {remote} refused: {code}")
            }
            Self::Refused { remote, code, .. } => write!(f, "refused {remote}: {code}"),
            Self::ConnectionClosed {
                remote,
                player,
                reason,
                round_trip,
                dropped,
            } => {
                write!(
                    f,
                    "player {player} at {remote} closed: {reason}; {dropped} dropped"
                )?;
                round_trip.map_or(Ok(()), |time| write!(f, "; round trip {time:.1?}"))
            }
        }
    }
}

/// The rooms server's totals since it started, and its present size.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServerCounters {
    /// Open connections.
    pub connections: usize,
    /// Rooms, empty ones included.
    pub rooms: usize,
    /// Bytes of output waiting for blocked connections, and of input that must wait.
    pub queued_bytes: usize,
    /// Text and binary messages received.
    pub messages_in: u64,
    /// Their bytes.
    pub bytes_in: u64,
    /// Text and binary messages sent, counted for each recipient.
    pub messages_out: u64,
    /// Their bytes.
    pub bytes_out: u64,
    /// Game messages that did not reach a connected recipient.
    pub drops: CounterSet<GapReason>,
    /// Messages that were still queued when their connection ended.
    pub abandoned: u64,
    /// Refusals sent.
    pub refusals: CounterSet<ErrorCode>,
    /// Connections that ended.
    pub closes: CounterSet<ServerCloseReason>,
    /// Rounds of plans.
    pub plans: CounterSet<PlanKind>,
    /// Reports that a transport is not connected, so that the player relies on the relay.
    pub fallbacks: u64,
}
