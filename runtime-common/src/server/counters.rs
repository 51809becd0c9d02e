//! What the drivers count.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lanternfish_core::{CounterSet, Label};

use crate::secure::DtlsCounters;

lanternfish_core::__labels! {
    /// Something that a driver counts. Every count only rises.
    pub enum Count {
        /// Turns of a worker's loop.
        Turns = "turns",
        /// Time spent in them.
        BusyNanoseconds = "busy_nanoseconds",
        /// Datagrams received.
        DatagramsReceived = "datagrams_received",
        /// Datagrams sent.
        DatagramsSent = "datagrams_sent",
        /// Datagrams that the system would not send.
        SendErrors = "send_errors",
        /// Of the datagrams received, those that came through AF_XDP.
        XdpReceived = "xdp_received",
        /// Of the datagrams sent, those that went through AF_XDP.
        XdpSent = "xdp_sent",
        /// AF_XDP frames dropped for a wrong length or checksum, or an impossible source.
        XdpMalformed = "xdp_malformed",
        /// DTLS datagrams to a server that has no key for them.
        UnexpectedDtls = "unexpected_dtls",
        /// STUN requests answered.
        StunAnswered = "stun_answered",
        /// STUN datagrams that got no answer.
        StunDropped = "stun_dropped",
        /// TCP connections accepted.
        Accepted = "accepted",
        /// TCP connections ended, for any reason.
        Closed = "closed",
        /// Failures to accept, as for lack of descriptors.
        AcceptErrors = "accept_errors",
        /// Connections closed because too many had not yet become WebSockets.
        Shed = "shed",
        /// Connections closed because their request did not arrive in time.
        RequestTimeouts = "request_timeouts",
        /// Connections ended by a TLS error.
        TlsErrors = "tls_errors",
        /// HTTP requests answered with a status under 400, upgrades aside.
        RequestsServed = "requests_served",
        /// HTTP requests refused.
        RequestsRefused = "requests_refused",
        /// WebSockets opened.
        Upgrades = "upgrades",
        /// WebSockets closed for a malformed or oversized frame.
        BadFrames = "bad_frames",
        /// Times that a WebSocket fell behind.
        Blocked = "blocked",
        /// Times that the core paused reading a WebSocket, which was over its allowance.
        Paused = "paused",
        /// Connections closed because half-received or unsent messages took too much memory.
        OverMemory = "over_memory",
        /// Events lost because a subscriber had not taken earlier ones.
        EventsMissed = "events_missed",
    }
}

/// A snapshot of everything that a running server counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counters {
    /// The protocols' counters.
    pub core: lanternfish_core::Counters,
    /// The driver's, over all workers.
    pub driver: CounterSet<Count>,
    /// Bytes of half-received and unsent messages that the workers hold now.
    pub buffered_bytes: u64,
    /// DTLS's, if the server has a certificate or is behind a proxy.
    pub dtls: Option<DtlsCounters>,
}

impl Counters {
    /// All bytes held for connections, by the core and by the workers.
    pub fn queued_bytes(&self) -> usize {
        self.core.rooms.queued_bytes + self.core.neon_queued_bytes + self.buffered_bytes as usize
    }
}

/// One worker's counts, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Counts {
    totals: [AtomicU64; Count::ALL.len()],
    pub buffered_bytes: AtomicU64,
}

impl Counts {
    pub fn add(&self, count: Count, amount: usize) {
        self.totals[count.index()].fetch_add(amount as u64, Relaxed);
    }

    pub fn sum(workers: &[Self]) -> CounterSet<Count> {
        let mut counts = CounterSet::default();
        for (&count, value) in workers
            .iter()
            .flat_map(|it| Count::ALL.iter().zip(&it.totals))
        {
            counts.add(count, value.load(Relaxed));
        }
        counts
    }
}
