//! Messages between the members of a room, over any paths that carry datagrams.
//!
//! [`Transport`] does no I/O. Give it the roster, the datagrams that arrive and the time, and
//! send the datagrams that it returns. [`Client`](super::Client) has one inside.
//!
//! ```
//! use lanternfish_core::Time;
//! use lanternfish_core::crossplay::transport::{Event, Recipients, SendOptions, Transport};
//! use lanternfish_core::rooms::wire::{RelayPeer, Uuid};
//!
//! let roster = [2, 3].map(|client_id| RelayPeer {
//!     player_id: Uuid::from_u128(client_id.into()),
//!     client_id,
//!     epoch: 0,
//!     away: false,
//! });
//! let now = Time::ZERO;
//! let [mut ada, mut bo] = roster.map(|me| {
//!     let mut transport = Transport::default();
//!     transport.set_roster(now, me.player_id, &roster);
//!     transport.set_relay(now, true);
//!     transport
//! });
//! ada.send(now, Recipients::Everyone, SendOptions::RELIABLE, b"hello")?;
//! ada.flush(now);
//! while let Some((route, datagram)) = ada.poll_transmit() {
//!     bo.handle_datagram(now, route, datagram);
//! }
//! assert!(matches!(bo.poll_event(), Some(Event::Message { payload, .. }) if payload == b"hello"));
//! # Ok::<(), lanternfish_core::crossplay::transport::SendError>(())
//! ```

mod allowance;
mod packer;
mod pair;
mod path;
mod queue;
mod ranges;
mod receiver;
mod repeats;
mod schedule;
mod sender;
mod staging;
mod stream;
mod types;
pub(crate) mod wire;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use types::*;
pub use wire::{MAX_DATAGRAM_LEN, is_joinable};

use self::allowance::Allowance;
use self::packer::Packer;
use self::pair::{Pair, tag};
use self::path::Path;
use self::queue::Unreliable;
use self::sender::Sender;
use self::staging::{IdSet, Staging};
use self::stream::{Chunk, PIECE_COST, SMALL_LEN};
use self::wire::{Entry, Reader};
use crate::Time;
use crate::rooms::wire::{RelayPeer, Uuid};

/// How long a message waits for others to share its datagram. Timers add up to as much again.
const BURST_WAIT: Duration = Duration::from_micros(500);

/// One member's end of its connections to all the others.
///
/// Packets are built only by [`flush`](Self::flush) and [`handle_timeout`](Self::handle_timeout),
/// so that one ack answers a whole batch of datagrams.
#[derive(Default)]
pub struct Transport {
    me: Option<RelayPeer>,
    pairs: Vec<Pair>,
    everyone: IdSet,
    has_relay: bool,
    allowance: Allowance,
    staging: Staging,
    flush_at: Option<Time>,
    next_serial: u64,
    packer: Packer,
    wake_at: Option<Time>,
    next_ack_at: Time,
    /// Whose turn it is among the channels that have large messages.
    next_channel: usize,
    /// How many peers have large messages waiting.
    transfers: usize,
    events: VecDeque<Event>,
}

impl Transport {
    /// Takes the room's members, of whom `me` is one. A roster without `me` is ignored.
    ///
    /// What was kept for a member that is no longer listed is dropped. When either epoch of a pair
    /// changes, what was not acknowledged is sent again from its start, and both ends see a gap.
    pub fn set_roster(&mut self, now: Time, me: Uuid, roster: &[RelayPeer]) {
        let Some(me) = roster.iter().find(|member| member.player_id == me) else {
            return;
        };
        self.enqueue(now);
        let process = |it: &RelayPeer| (it.player_id, it.client_id, it.epoch);
        let is_same_me = (self.me.replace(*me)).is_some_and(|old| process(&old) == process(me));
        self.packer.sender = (me.client_id, tag(me));
        self.everyone = IdSet::default();
        let mut known = std::mem::take(&mut self.pairs);
        for member in roster.iter().filter(|it| it.client_id != me.client_id) {
            let at = (known.iter()).position(|pair| pair.member.player_id == member.player_id);
            let new = |sender| Pair::new(now, *member, self.has_relay, sender);
            self.pairs.push(match at.map(|at| known.swap_remove(at)) {
                None => new(Sender::default()),
                Some(mut pair) if is_same_me && process(&pair.member) == process(member) => {
                    pair.sender.must_probe |= pair.member.away && !member.away;
                    pair.member = *member;
                    pair
                }
                Some(old) => {
                    let mut pair = new(Sender::after_gap(old.sender.queue.restarted()));
                    let from = member.player_id;
                    pair.receiver.gap_is_reported = true;
                    self.events.push_back(Event::Gap { from });
                    pair
                }
            });
            self.everyone.insert(member.client_id);
        }
        self.wake_at = Some(now);
    }

    /// Takes word of a new path to the relay, or of having none.
    pub fn set_relay(&mut self, now: Time, is_up: bool) {
        self.has_relay = is_up;
        // What was built for the old path is sent again from the queues.
        self.packer.discard_relayed();
        for pair in &mut self.pairs {
            pair.paths.relay = is_up.then(|| Path::new(now));
            if pair.paths.direct.is_none() {
                pair.sender.resend_all();
            }
        }
        self.wake_at = Some(now);
    }

    /// Takes word of a new link to one member, or of its loss. A link is preferred to the relay.
    pub fn set_direct(&mut self, now: Time, player: Uuid, is_up: bool) {
        if let Some(pair) = (self.pairs.iter_mut()).find(|it| it.member.player_id == player) {
            pair.paths.direct = is_up.then(|| Path::new(now));
            pair.sender.resend_all();
            self.wake_at = Some(now);
        }
    }

    /// Takes the relay's limits for each member, if they are not the default ones.
    pub fn set_relay_limits(&mut self, packets_per_second: u32, bytes_per_second: u32) {
        self.allowance
            .set_rates(packets_per_second, bytes_per_second);
    }

    /// Queues a message. It leaves with the rest of its burst, within a millisecond.
    pub fn send(
        &mut self,
        now: Time,
        to: Recipients<'_>,
        options: SendOptions,
        message: &[u8],
    ) -> Result<(), SendError> {
        options.check(message.len())?;
        let recipients = self.resolve(to)?;
        if options.reliability == Reliability::Reliable {
            let staged = self.staging.bytes.len() + self.staging.batches.len() * PIECE_COST;
            let most = MAX_BACKLOG.saturating_sub(staged + message.len() + 2 * PIECE_COST);
            let is_full = |pair: &Pair| {
                pair.sender.queue.cost > most && recipients.contains(pair.member.client_id)
            };
            if (self.pairs.iter()).any(|pair| is_full(pair) && !pair.member.away) {
                return Err(SendError::Backlog);
            }
        }
        self.staging.push(recipients, options, message);
        self.flush_at.get_or_insert(now + BURST_WAIT);
        if self.staging.bytes.len() > 4 * SMALL_LEN {
            self.enqueue(now);
        }
        Ok(())
    }

    fn resolve(&self, to: Recipients<'_>) -> Result<IdSet, SendError> {
        let me = self.me.ok_or(SendError::NotInRoom)?.player_id;
        let Recipients::Players(players) = to else {
            return Ok(self.everyone);
        };
        let mut ids = IdSet::default();
        for &player in players.iter().filter(|&&player| player != me) {
            let pair = (self.pairs.iter()).find(|pair| pair.member.player_id == player);
            ids.insert(pair.ok_or(SendError::UnknownPlayer)?.member.client_id);
        }
        Ok(ids)
    }

    /// Moves the current burst into its recipients' queues.
    fn enqueue(&mut self, now: Time) {
        for batch in &self.staging.batches {
            let bytes = Arc::<[u8]>::from(&self.staging.bytes[batch.bytes.clone()]);
            let (serial, audience) = (self.next_serial, batch.recipients.audience());
            self.next_serial += 1;
            let is_recipient = |it: &&mut Pair| batch.recipients.contains(it.member.client_id);
            for pair in self.pairs.iter_mut().filter(is_recipient) {
                let (sender, bytes) = (&mut pair.sender, bytes.clone());
                if batch.options.reliability == Reliability::Reliable {
                    if pair.member.away && sender.queue.cost + bytes.len() > MAX_BACKLOG {
                        sender.abandon();
                    }
                    if !sender.queue.has_bulk() {
                        pair.waited_for_until = now + schedule::MAX_WAIT;
                    }
                    let chunk = Chunk { serial, bytes };
                    (sender.queue).push_reliable(batch.options.channel, chunk, audience);
                } else if pair.paths.best().is_some() {
                    sender.queue.push_unreliable(Unreliable {
                        frames: bytes,
                        audience,
                        serial,
                        latest: batch.options.reliability == Reliability::Latest,
                        sent_at: now,
                    });
                }
            }
        }
        self.staging.clear();
    }

    /// Sends the current burst without waiting for more of it.
    pub fn flush(&mut self, now: Time) {
        if self.flush_at.take().is_some() {
            self.enqueue(now);
            self.transmit(now);
        }
    }

    /// Takes a datagram that came by `route`. Anything but members' packets is ignored.
    pub fn handle_datagram(&mut self, now: Time, route: Route, mut datagram: &[u8]) {
        while let (Some(me), Some((packet, mut payload))) = (self.me, wire::parse(datagram)) {
            let sender = self.pairs.iter().position(|pair| {
                (pair.member.client_id, tag(&pair.member))
                    == (wire::author(&packet), packet.sequence)
                    && [Route::Relay, Route::Direct(pair.member.player_id)].contains(&route)
            });
            while let Some(section) = payload.section() {
                if let Some(at) = sender
                    && let Some((_, entry)) = section.entries().find(|it| it.0 == me.client_id)
                    && let mut rest = Reader(entry)
                    && let Some(entry) = Entry::read(&mut rest).filter(|it| it.tag == tag(&me))
                {
                    let readers = [rest, Reader(section.body)];
                    self.pairs[at].handle(now, entry, readers, self.transfers, &mut self.events);
                    let pair = &self.pairs[at];
                    let timers = [self.pair_timeout(now, pair), self.bulk_timeout(pair)];
                    self.wake_at = Time::earliest([self.wake_at, Time::earliest(timers)]);
                }
            }
            // The relay may have joined another packet to this one.
            datagram = payload.0;
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, now: Time) {
        if self.flush_at.is_some_and(|at| at <= now) {
            self.flush(now);
        } else if self.wake_at.is_some_and(|at| at <= now) {
            self.transmit(now);
        }
    }

    /// When to call [`Transport::handle_timeout`]. Any other call may change it, even to the past.
    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([self.flush_at, self.wake_at])
    }

    /// The next datagram to send. Drop it if its route is down.
    pub fn poll_transmit(&mut self) -> Option<(Route, &[u8])> {
        self.packer.pop(|_| true)
    }

    pub(super) fn poll_relayed(&mut self) -> Option<&[u8]> {
        Some(self.packer.pop(|route| route == Route::Relay)?.1)
    }

    pub(super) fn poll_direct(&mut self) -> Option<(Uuid, &[u8])> {
        match self.packer.pop(|route| route != Route::Relay)? {
            (Route::Direct(player), datagram) => Some((player, datagram)),
            (Route::Relay, _) => None,
        }
    }

    /// The share of recent packets to one member that were lost, on the path in use.
    pub(super) fn loss(&self, player: Uuid) -> f32 {
        let pair = self.pairs.iter().find(|it| it.member.player_id == player);
        pair.and_then(|it| it.paths.best()).map_or(0.0, Path::loss)
    }

    /// The next thing that has come.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The point after all that has been sent so far.
    pub fn mark(&mut self, now: Time) -> Mark {
        self.enqueue(now);
        Mark(self.next_serial)
    }

    /// Whether the reliable messages before `mark` have reached one member, or with `None` all.
    /// Members that are away are not waited for.
    pub fn is_acknowledged(&self, mark: Mark, by: Option<Uuid>) -> bool {
        let counts = |it: &&Pair| !it.member.away && by.is_none_or(|id| id == it.member.player_id);
        (self.pairs.iter().filter(counts)).all(|pair| pair.sender.queue.backlog(mark) == 0)
    }

    /// The bytes before `mark` that one member has yet to acknowledge, or with `None` all of them,
    /// away or not.
    pub fn backlog(&self, mark: Mark, by: Option<Uuid>) -> usize {
        let counts = |it: &&Pair| by.is_none_or(|id| id == it.member.player_id);
        (self.pairs.iter().filter(counts))
            .map(|pair| pair.sender.queue.backlog(mark))
            .sum()
    }

    /// The other members, in the roster's order.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.pairs.iter().map(|pair| {
            let is_owed = |batch: &&staging::Batch| {
                batch.options.reliability == Reliability::Reliable
                    && batch.recipients.contains(pair.member.client_id)
            };
            let staged = self.staging.batches.iter().filter(is_owed);
            let mut peer = pair.report();
            peer.unacknowledged += staged.map(|batch| batch.bytes.len()).sum::<usize>();
            peer
        })
    }
}

/// One channel's state, in a list that grows as far as channels are used.
fn channel_mut<T: Default>(channels: &mut Vec<T>, number: u8) -> &mut T {
    let number = usize::from(number);
    if channels.len() <= number {
        channels.resize_with(number + 1, T::default);
    }
    &mut channels[number]
}
