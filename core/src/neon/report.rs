//! What the relay tells its operator and its embedder.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::counter_set::labels;
use crate::neon::wire::Packet;
use crate::{CounterSet, Peer, Transport};

labels! {
    /// Why the relay dropped a packet.
    #[derive(Deserialize, Serialize)]
    pub enum DropReason {
        /// It is not a Neon packet, or is cut short.
        Malformed = "malformed",
        /// It is unencrypted, and DTLS is required.
        Plaintext = "plaintext",
        /// Its source has no seat.
        NotSeated = "not_seated",
        /// Its sender id is not that of its source's seat.
        ForgedSender = "forged_sender",
        /// Only the host may send its type.
        HostOnly = "host_only",
        /// Nobody has its destination id.
        UnknownDestination = "unknown_destination",
        /// Its source is sending too much.
        RateLimited = "rate_limited",
        /// Its recipient has not proved its address, and has been sent enough.
        UnprovedRecipient = "unproved_recipient",
        /// It repeats an answer, or answers no request.
        StrayAnswer = "stray_answer",
        /// The embedder's filter said no.
        Filtered = "filtered",
        /// Its recipient's WebSocket is behind.
        SlowRecipient = "slow_recipient",
    }
}

labels! {
    /// Why a registration, join or reconnect was refused.
    pub enum Refusal {
        /// There is no such session.
        NoSession = "no_session",
        /// Another host has the session.
        SessionInUse = "session_in_use",
        /// The session has all the clients it may.
        SessionFull = "session_full",
        /// Too many are waiting for the host's answer.
        TooManyWaiting = "too_many_waiting",
        /// The address has asked to join this session too often.
        TooManyJoins = "too_many_joins",
        /// The address has all the sessions or peers it may.
        AddressFull = "address_full",
        /// The server has all the sessions or peers it may.
        ServerFull = "server_full",
        /// Sessions are only made for rooms.
        RoomsOnly = "rooms_only",
        /// The server is about to stop.
        Draining = "draining",
        /// The request is unencrypted, and the server or the seat requires encryption.
        EncryptionRequired = "encryption_required",
        /// The token is not that of a seat in a room's session.
        BadTicket = "bad_ticket",
        /// A reconnect has replaced the token.
        SpentToken = "spent_token",
        /// The host said no.
        ByHost = "by_host",
        /// The node cannot reach the rest of its cluster.
        Unavailable = "unavailable",
        /// The operator has banned the address.
        Banned = "banned",
    }
}

impl Refusal {
    /// What the peer reads. At most 50 bytes, so that a denial is within three times the
    /// shortest request.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::NoSession => "Session not found",
            Self::SessionInUse => "Session id is in use",
            Self::SessionFull => "Session is full",
            Self::TooManyWaiting => "Too many are waiting to join",
            Self::TooManyJoins => "Too many joins from your address",
            Self::AddressFull => "Too many sessions or peers at your address",
            Self::ServerFull => "Relay is full",
            Self::RoomsOnly => "This relay serves only rooms",
            Self::Draining => "Relay is shutting down",
            Self::EncryptionRequired => "Encryption is required: use DTLS",
            Self::BadTicket => "Ticket is not valid",
            Self::SpentToken => "Reconnect token is already used",
            Self::ByHost => "Refused by the host",
            Self::Banned => "Your address is banned from this relay",
            Self::Unavailable => "Cluster is unavailable: try again",
        }
    }
}

labels! {
    /// Why a peer no longer has its seat.
    pub enum Departure {
        /// It said goodbye, or closed its WebSocket.
        Left = "left",
        /// It went silent.
        Evicted = "evicted",
        /// It never proved its address, and the room was needed.
        GaveWay = "gave_way",
        /// Another peer has its seat, or it has another seat.
        Replaced = "replaced",
        /// The server is stopping.
        Shutdown = "shutdown",
        /// The operator ended the session, or banned the address.
        Removed = "removed",
    }
}

/// Something that happened in the relay.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum RelayEvent {
    /// `peer` now holds `id` in `session`, for the first time or from a new path.
    Seated {
        /// The session's id; negative if it belongs to a room.
        session: i32,
        /// The seat: 1 for the host, and 2 to 254 for a client.
        id: u8,
        /// Where that peer is.
        peer: Peer,
    },
    /// `id` has lost its seat in `session`. If it is 1 the session is over, and all seats are gone.
    Unseated {
        /// The session's id; negative if it belongs to a room.
        session: i32,
        /// The seat: 1 for the host, and 2 to 254 for a client.
        id: u8,
        /// Why it was lost.
        cause: Departure,
    },
    /// `peer` was refused a seat in `session`.
    Refused {
        /// The session's id; negative if it belongs to a room.
        session: i32,
        /// Who asked.
        peer: Peer,
        /// Why not.
        cause: Refusal,
    },
}

impl fmt::Display for RelayEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Seated {
                session,
                id: 1,
                peer,
            } => write!(f, "session {session} is hosted from {peer}"),
            Self::Seated { session, id, peer } => {
                write!(f, "session {session}: client {id} is at {peer}")
            }
            Self::Unseated {
                session,
                id: 1,
                cause,
            } => write!(f, "session {session} has ended (host: {cause})"),
            Self::Unseated { session, id, cause } => {
                write!(f, "session {session}: client {id} is gone ({cause})")
            }
            Self::Refused {
                session,
                peer,
                cause,
            } => write!(f, "session {session}: refused {peer} ({cause})"),
        }
    }
}

/// The relay's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RelayCounters {
    /// Packets received.
    pub packets_in: CounterSet<Transport>,
    /// Their bytes.
    pub bytes_in: CounterSet<Transport>,
    /// Packets sent, counting each recipient.
    pub packets_out: CounterSet<Transport>,
    /// Their bytes.
    pub bytes_out: CounterSet<Transport>,
    /// Packets dropped.
    pub drops: CounterSet<DropReason>,
    /// Requests refused.
    pub refusals: CounterSet<Refusal>,
    /// Seats lost.
    pub departures: CounterSet<Departure>,
    /// Sessions now, those of rooms included.
    pub sessions: usize,
    /// Of those, the ones that hosts registered, which `neon.max_sessions` limits.
    pub hosted_sessions: usize,
    /// Peers seated now.
    pub peers: usize,
}

/// A packet that is about to be acted on, as a filter sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Inspected<'a> {
    /// Where it came from.
    pub from: Peer,
    /// The session in which that peer has a seat; `None` for a request from a peer with none.
    pub session: Option<i32>,
    /// The packet. Unless it is a request, its sender id has been checked.
    pub packet: Packet<'a>,
}

/// One session as it stands.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SessionStatus {
    /// Its id; negative if it belongs to a room.
    pub id: i32,
    /// Who is seated.
    pub seats: Vec<SeatStatus>,
    /// How many wait for the host's answer.
    pub waiting: usize,
}

/// One seat as it stands.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SeatStatus {
    /// Its id.
    pub id: u8,
    /// Who holds it. From another node, only its address and transport are known.
    #[serde(with = "crate::peer::summary")]
    pub peer: Peer,
    /// To the relay and back, at the last ping that it answered.
    pub round_trip: Option<Duration>,
    /// How long ago a packet last came from it.
    #[serde(default)]
    pub silent_for: Duration,
    /// How many packets were dropped because of what it sent, or because it could not take them.
    pub drops: u32,
    /// Why the latest of them was.
    #[serde(default)]
    pub last_drop: Option<DropReason>,
}
