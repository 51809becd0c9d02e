//! The order in which packets leave: small messages, then large ones, then acks and pings.
//!
//! Each round builds at most one packet for each peer. Peers that wait for the same bytes are
//! served in the same round, so that the packer finds their bodies equal.

use std::time::Duration;

use smallvec::SmallVec;

use super::pair::Pair;
use super::queue::{Content, Span};
use super::{CHANNELS, Transport};
use crate::Time;

/// The least time between two datagrams that carry only acks.
const ACK_SPACING: Duration = Duration::from_millis(3);
/// An ack or a ping that is due within this time rides in a datagram that is leaving anyway.
const RIDE_AHEAD: Duration = Duration::from_millis(100);
/// Each packet of a large broadcast that a peer takes lets it hold the others up for this long,
/// which is about 64 kB a second, and at most for [`MAX_WAIT`].
const WAIT_PER_PACKET: Duration = Duration::from_millis(16);
pub const MAX_WAIT: Duration = Duration::from_secs(1);

/// The same for peers that have come equally far in a shared large message.
type Position = (u64, usize);

fn position(span: &Span) -> Option<Position> {
    (span.audience.size > 1).then(|| (span.serial, span.len()))
}

impl Pair {
    /// When a packet may go to this peer, given when the relay's limits allow one.
    fn allowed_at(&self, relay_at: Time) -> Time {
        match (&self.paths.direct, &self.paths.relay) {
            (None, Some(relay)) => relay.blocked_until.max(relay_at),
            (direct, _) => direct
                .as_ref()
                .map_or(Time::ZERO, |path| path.blocked_until),
        }
    }

    /// Whether the others' copy of a large broadcast waits for this peer, so that it leaves once.
    fn is_waited_for(&self, now: Time) -> bool {
        now < self.waited_for_until && self.paths.direct.is_none() && self.sender.is_responsive()
    }
}

impl Transport {
    pub(super) fn transmit(&mut self, now: Time) {
        for pair in &mut self.pairs {
            if let Some(path) = pair.paths.best_mut() {
                pair.sender.handle_timeout(now, path);
            }
        }
        while self.send_small(now) {
            self.end_round(now);
        }
        self.transfers = (self.pairs.iter().filter(|it| it.sender.queue.has_bulk())).count();
        if self.transfers > 0 {
            self.send_bulk(now);
        }
        self.send_rest(now);
        self.packer.close();
        let timers = self.pairs.iter().map(|pair| self.pair_timeout(now, pair));
        // A peer that is ready now waits for another's timer or ack, in a shared broadcast.
        let bulk = (self.pairs.iter()).map(|pair| self.bulk_timeout(pair).filter(|&at| at > now));
        self.wake_at = Time::earliest(timers.chain(bulk));
    }

    pub(super) fn pair_timeout(&self, now: Time, pair: &Pair) -> Option<Time> {
        let ack_at = pair.receiver.ack_at.map(|at| at.max(self.next_ack_at));
        let at = Time::earliest([pair.sender.poll_timeout(now, pair.paths.best()?), ack_at])?;
        Some(at.max(pair.allowed_at(self.allowance.next_small_at())))
    }

    pub(super) fn bulk_timeout(&self, pair: &Pair) -> Option<Time> {
        let allowed_at = pair.allowed_at(self.allowance.next_bulk_at());
        Some(pair.next_bulk_at()?.max(allowed_at))
    }

    fn end_round(&mut self, now: Time) {
        self.packer.pack();
        (self.allowance).charge(now, std::mem::take(&mut self.packer.relayed));
    }

    /// Returns whether any peer had a turn.
    fn send_small(&mut self, now: Time) -> bool {
        let relay_at = self.allowance.next_small_at();
        let next = |pair: &Pair| {
            let path = pair
                .paths
                .best()
                .filter(|_| pair.allowed_at(relay_at) <= now)?;
            pair.sender.next_small(path)
        };
        let Some(oldest) = self.pairs.iter().filter_map(next).map(|it| it.0).min() else {
            return false;
        };
        for pair in &mut self.pairs {
            if let (Some((serial, audience)), Some(path)) = (next(pair), pair.paths.best())
                && (serial == oldest || audience.size == 1)
            {
                let content = pair.sender.take_small(now, path, audience);
                if !content.is_empty() {
                    pair.emit(now, Some(&content), false, &mut self.packer);
                }
            }
        }
        true
    }

    /// The channels and the repairs take turns.
    fn send_bulk(&mut self, now: Time) {
        let (mut channel, mut idle) = (self.next_channel, 0);
        while idle <= CHANNELS {
            let has_sent = self.send_bulk_from(now, channel);
            (channel, idle) = ((channel + 1) % (CHANNELS + 1), idle + 1);
            if has_sent {
                (self.next_channel, idle) = (channel, 0);
            }
        }
    }

    /// Returns whether any peer had a turn.
    fn send_bulk_from(&mut self, now: Time, queue: usize) -> bool {
        let mut ready = SmallVec::<[(usize, Option<Position>); 32]>::new();
        let mut held_up = SmallVec::<[Position; 8]>::new();
        for (at, pair) in self.pairs.iter().enumerate() {
            let Some(position) = pair.sender.queue.next_bulk(queue).map(position) else {
                continue;
            };
            if self.bulk_timeout(pair).is_some_and(|at| at <= now) {
                ready.push((at, position.filter(|_| pair.paths.direct.is_none())));
            } else if pair.is_waited_for(now) {
                held_up.extend(position.filter(|it| !held_up.contains(it)));
            }
        }
        ready.retain(|(_, position)| position.is_none_or(|it| !held_up.contains(&it)));
        for &(at, position) in &ready {
            let pair = &mut self.pairs[at];
            if position.is_some() {
                let until = pair.waited_for_until.max(now) + WAIT_PER_PACKET;
                pair.waited_for_until = until.min(now + MAX_WAIT);
            }
            let content = pair.sender.queue.take_bulk(queue);
            if !content.is_empty() {
                pair.emit(now, Some(&content), true, &mut self.packer);
            }
        }
        self.end_round(now);
        !ready.is_empty()
    }

    /// Sends the copies, probes, pings and acks that are due, and those that can ride with them.
    fn send_rest(&mut self, now: Time) {
        let relay_at = self.allowance.next_small_at();
        let may_send = |it: &Pair| it.paths.best().is_some() && it.allowed_at(relay_at) <= now;
        let is_due = |at: Option<Time>| at.is_some_and(|at| at <= now);
        let acks_are_due = self.next_ack_at <= now
            && (self.pairs.iter()).any(|pair| may_send(pair) && is_due(pair.receiver.ack_at));
        if acks_are_due {
            self.next_ack_at = now + ACK_SPACING;
        }
        let is_leaving = acks_are_due || self.packer.is_open();
        for pair in self.pairs.iter_mut().filter(|pair| may_send(pair)) {
            let rides = is_leaving && pair.paths.direct.is_none();
            let horizon = if rides { now + RIDE_AHEAD } else { now };
            let tail = (pair.paths.best()).and_then(|path| pair.sender.take_tail(now, path));
            let pings = pair.sender.must_probe || pair.sender.ping_at() <= horizon;
            let content = tail.or_else(|| pings.then(Content::default));
            let acks = is_leaving && pair.receiver.ack_at.is_some_and(|at| at <= horizon);
            if content.is_some() || acks {
                pair.emit(now, content.as_ref(), false, &mut self.packer);
            }
        }
        self.end_round(now);
    }
}
