//! One peer's place in a session.

use std::hint::black_box;
use std::time::Duration;

use crate::limits::Traffic;
use crate::neon::DropReason;
use crate::{Peer, Time, Transport};

/// The relay may send an unproved address this many times the bytes that came from it.
const AMPLIFICATION: usize = 3;
/// A ping's timestamp is the seat's secret above the time, in these many bits of these many
/// nanoseconds. A pong so proves the address and says when its ping left, with nothing stored.
const CLOCK_BITS: u32 = 24;
const CLOCK_UNIT_NANOS: u64 = 4096;
const CLOCK_MASK: u64 = (1 << CLOCK_BITS) - 1;

/// Whether two of the relay's times are one, as far as a ping's timestamp can tell.
pub(crate) fn same_tick(a: Time, b: Time) -> bool {
    a.as_nanos() / CLOCK_UNIT_NANOS == b.as_nanos() / CLOCK_UNIT_NANOS
}

/// What the relay may still send of its own to an unproved address, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Credit(u32);

impl Credit {
    pub fn for_request(len: usize) -> Self {
        let mut credit = Self::default();
        credit.earn(len);
        credit
    }

    #[inline]
    pub fn earn(&mut self, received: usize) {
        self.0 = self
            .0
            .saturating_add(u32::try_from(received * AMPLIFICATION).unwrap_or(u32::MAX));
    }

    pub fn spend(&mut self, len: usize) -> bool {
        let left = u32::try_from(len)
            .ok()
            .and_then(|len| self.0.checked_sub(len));
        left.map(|left| self.0 = left).is_some()
    }
}

/// Identifies one peer's request. A repeat has the same content, but may be numbered anew.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Fingerprint {
    pub content: u32,
    pub sequence: u16,
}

/// What becomes of packets for a seat.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    Open,
    /// They wait until the store has the seat.
    Held,
    /// They are dropped: the seat was stored, and its peer has not returned.
    Detached,
}

/// The fields that forwarding reads come first, to share cache lines.
#[repr(C)]
pub(crate) struct Seat {
    pub id: u8,
    /// Whether the peer is known to receive at its address. A handshake shows that as well as a pong.
    pub proved: bool,
    /// Whether the peer has sent anything as this id, and so has its accept.
    pub heard: bool,
    /// Whether it has answered a ping on this path.
    pub answered: bool,
    pub flow: Flow,
    pub last_drop: Option<DropReason>,
    pub credit: Credit,
    pub peer: Peer,
    pub last_seen: Time,
    pub traffic: Traffic,
    pub seated_at: Time,
    pub pinged_at: Time,
    secret: u64,
    /// Identifies the join request that won the seat, to know a repeat of it.
    pub request: Fingerprint,
    /// What others' packets have drawn on the address's budget, to refund on proof.
    pub drawn: u32,
    pub drops: u32,
    round_trip_micros: u32,
}

impl Seat {
    pub fn new(now: Time, id: u8, peer: Peer, credit: Credit, random: u64) -> Self {
        Self {
            peer,
            id,
            proved: peer.transport() != Transport::Udp,
            heard: false,
            answered: false,
            flow: Flow::Open,
            last_drop: None,
            credit,
            last_seen: now,
            traffic: Traffic::default(),
            seated_at: now,
            pinged_at: now,
            secret: random & !CLOCK_MASK,
            request: Fingerprint::default(),
            drawn: 0,
            drops: 0,
            round_trip_micros: 0,
        }
    }

    /// Carries over what belongs to the path, when the same peer is seated again.
    pub fn inherit(&mut self, old: &Self) {
        (self.proved, self.secret, self.traffic) = (old.proved, old.secret, old.traffic);
        (self.drawn, self.drops, self.last_drop) = (old.drawn, old.drops, old.last_drop);
    }

    /// Reads both ends of what forwarding does.
    #[inline]
    pub fn prefetch(&self) {
        black_box((self.id, self.traffic));
    }

    /// Whether its peer is a real one.
    pub fn is_attached(&self) -> bool {
        self.flow != Flow::Detached
    }

    pub fn note_drop(&mut self, reason: DropReason) {
        self.last_drop = Some(reason);
        self.drops = self.drops.saturating_add(1);
    }

    pub fn ping_timestamp(&self, now: Time) -> u64 {
        self.secret | (now.as_nanos() / CLOCK_UNIT_NANOS) & CLOCK_MASK
    }

    /// If a pong answers one of the relay's pings to this seat, when that ping left.
    pub fn echoed(&self, now: Time, timestamp: u64) -> Option<Time> {
        let ticks = now.as_nanos() / CLOCK_UNIT_NANOS;
        let sent = ticks.saturating_sub(ticks.wrapping_sub(timestamp) & CLOCK_MASK);
        (timestamp & !CLOCK_MASK == self.secret).then(|| Time::from_nanos(sent * CLOCK_UNIT_NANOS))
    }

    pub fn note_answer(&mut self, round_trip: Duration) {
        self.answered = true;
        self.round_trip_micros = round_trip.as_micros().try_into().unwrap_or(u32::MAX);
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.answered
            .then(|| Duration::from_micros(self.round_trip_micros.into()))
    }
}
