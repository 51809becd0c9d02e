//! The packets in flight to one peer: which were lost, and when to send or probe.

use std::collections::VecDeque;
use std::time::Duration;

use smallvec::SmallVec;

use super::path::Path;
use super::queue::{Content, Queue, Span};
use super::repeats::Repeats;
use super::staging::Audience;
use super::wire::{Ack, Urgency};
use crate::Time;

/// Keeps the round trip of an idle pair current. A room has many pairs, so it is long.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// How long an unreliable message may wait for the window, beyond a round trip.
const UNRELIABLE_WAIT: Duration = Duration::from_millis(100);
/// A little over a frame at 60 Hz: how long a copy waits for a packet to ride in.
const COPY_WAIT: Duration = Duration::from_millis(20);
/// How soon a copy follows in a packet of its own, when it cannot ride.
const LONE_COPY_WAIT: Duration = Duration::from_millis(8);
/// How soon a ping follows a burst, to reveal the loss of its last packet.
const TAIL_WAIT: Duration = Duration::from_millis(2);
/// After this long without one, a reliable message is not part of a steady stream.
const PAUSE: Duration = Duration::from_millis(120);
/// The headers that the network adds to a body, roughly.
const PACKET_OVERHEAD: usize = 50;
/// An ack is asked for at once after this many bytes, unless they are a light load on a clean path.
const BYTES_PER_ACK: usize = 4400;
/// A packet up to this size costs so little that it is resent without waiting out reordering.
const CHEAP_PACKET: usize = 400;
const MAX_PACKETS_IN_FLIGHT: usize = 8192;

struct Sent {
    number: u64,
    at: Time,
    bytes: usize,
    delivered_before: u64,
    urgency: Urgency,
    spans: SmallVec<[Span; 1]>,
    bulk: bool,
    /// When an ack first showed that a later packet had arrived.
    overtaken_at: Option<Time>,
    is_resent: bool,
}

impl Sent {
    fn resend(&mut self, queue: &mut Queue) {
        if !std::mem::replace(&mut self.is_resent, true) {
            (self.spans.iter()).for_each(|span| queue.resend(span.clone(), self.bulk));
        }
    }
}

#[derive(Default)]
pub struct Sender {
    pub queue: Queue,
    pub generation: u64,
    repeats: Repeats,
    next_number: u64,
    /// Oldest first.
    sent: VecDeque<Sent>,
    in_flight: usize,
    bytes_since_prompt_ack: usize,
    last_sent_at: Option<Time>,
    last_reliable_at: Option<Time>,
    /// When to probe, if no ack comes.
    probe_at: Option<Time>,
    /// Probes since the last ack.
    probes: u32,
    /// When to follow the last reliable packet with a copy or a ping, if nothing else does.
    tail_at: Option<Time>,
    /// Whether a packet must go now, whatever the window says, and be acknowledged at once.
    pub must_probe: bool,
}

impl Sender {
    /// A sender whose peer will see a gap before these messages.
    pub fn after_gap(queue: Queue) -> Self {
        Self {
            queue,
            generation: 1,
            ..Self::default()
        }
    }

    /// Drops all reliable messages. The peer sees a gap.
    pub fn abandon(&mut self) {
        *self = Self {
            generation: self.generation + 1,
            next_number: self.next_number,
            ..Self::default()
        };
    }

    /// Takes all that is in flight as lost through no fault of the path, and sends it again.
    pub fn resend_all(&mut self) {
        for mut packet in self.sent.drain(..) {
            packet.resend(&mut self.queue);
        }
        (self.in_flight, self.probes, self.probe_at) = (0, 0, None);
        self.must_probe = true;
    }

    /// Whether acks are coming as they should.
    pub fn is_responsive(&self) -> bool {
        self.probes < 2
    }

    /// Sends what was lost at once, to a peer that is heard from again after a silence.
    pub fn on_heard(&mut self, now: Time) {
        if !self.is_responsive() {
            self.probe_at = self.probe_at.map(|at| at.min(now + COPY_WAIT));
        }
    }

    pub fn handle_ack(&mut self, now: Time, ack: &Ack, path: &mut Path, transfers: usize) {
        let end = ack.runs[0].end;
        if end > self.next_number {
            return;
        }
        // What a peer missed while it was silent, or before it was first heard, says nothing about
        // the path as it is now.
        let was_silent = self.probes > 2 || path.round_trip().is_none();
        let covered = self.sent.partition_point(|it| it.number < end);
        if let Some(newest) = covered.checked_sub(1).map(|at| &self.sent[at])
            && newest.number + 1 == end
        {
            let delay = Duration::from_micros(ack.delay * 100);
            let sample = now.since(newest.at).saturating_sub(delay);
            path.on_round_trip(now, (newest.at, newest.number), sample);
        }
        let mut kept = 0;
        for at in 0..covered {
            let packet = &mut self.sent[at];
            if ack.runs.iter().any(|run| run.contains(&packet.number)) {
                (packet.spans.iter()).for_each(|span| self.queue.acknowledge(span));
                if packet.overtaken_at.is_some() {
                    path.on_reordered(now);
                }
                path.on_acked(now, packet.bytes, packet.delivered_before, transfers);
                self.in_flight -= packet.bytes;
                self.probes = 0;
            } else if was_silent {
                packet.resend(&mut self.queue);
                self.in_flight -= packet.bytes;
            } else {
                self.sent.swap(kept, at);
                kept += 1;
            }
        }
        self.sent.drain(kept..covered);
        let reorders = path.reorders(now);
        for packet in self.sent.range_mut(..kept) {
            packet.overtaken_at.get_or_insert(now);
            if !reorders || packet.bytes <= CHEAP_PACKET {
                packet.resend(&mut self.queue);
            }
        }
        if self.probes == 0 {
            self.probe_at = None;
            let awaited = |it: &&Sent| it.overtaken_at.is_none();
            let newest = || self.sent.iter().rev().take_while(awaited);
            let prompt = newest().take(16).find(|it| it.urgency != Urgency::Lazy);
            if let Some(packet) = prompt.or_else(|| newest().next()) {
                self.probe_at = Some(packet.at + packet.urgency.ack_delay() + path.timeout());
            }
        }
    }

    /// When the oldest packet that was overtaken can no longer be merely late.
    fn lost_at(&self, now: Time, path: &Path) -> Option<Time> {
        let overtaken_at = self.sent.front()?.overtaken_at?;
        let share = if path.reorders(now) { 2 } else { 4 };
        Some(overtaken_at + (path.timeout() / share).max(Urgency::Soon.ack_delay() * 5 / 4))
    }

    pub fn handle_timeout(&mut self, now: Time, path: &mut Path) {
        while (self.lost_at(now, path).is_some_and(|at| at <= now)
            || self.sent.len() > MAX_PACKETS_IN_FLIGHT)
            && let Some(mut packet) = self.sent.pop_front()
        {
            packet.resend(&mut self.queue);
            self.in_flight -= packet.bytes;
            path.on_lost(now, packet.number, packet.bytes);
        }
        if self.probe_at.take_if(|at| *at <= now).is_some() {
            (self.probes, self.must_probe) = (self.probes.saturating_add(1), true);
            if self.probes > 2 {
                path.on_silence();
            } else {
                let mut room = 1200_usize;
                let unsent = |it: &&mut Sent| !it.is_resent && !it.spans.is_empty();
                for packet in self.sent.iter_mut().filter(unsent) {
                    let Some(rest) = room.checked_sub(packet.bytes.min(1200)) else {
                        break;
                    };
                    room = rest;
                    packet.resend(&mut self.queue);
                }
            }
        }
        let wait = UNRELIABLE_WAIT + path.timeout();
        self.queue.expire(now.since(wait.into()).into());
    }

    /// When there is next something to do. Large messages have their own timer.
    pub fn poll_timeout(&self, now: Time, path: &Path) -> Option<Time> {
        let is_ready = self.must_probe || self.next_small(path).is_some();
        Time::earliest([
            is_ready.then_some(now),
            self.lost_at(now, path),
            self.probe_at,
            self.tail_at,
            Some(self.ping_at()),
        ])
    }

    pub fn ping_at(&self) -> Time {
        self.last_sent_at
            .map_or(Time::ZERO, |at| at + PING_INTERVAL)
    }

    /// The serial and recipients of the next small message, if the window lets it go.
    pub fn next_small(&self, path: &Path) -> Option<(u64, Audience)> {
        let may_send = self.must_probe || path.allows_small(self.in_flight);
        self.queue.next_small().filter(|_| may_send)
    }

    pub fn next_bulk_at(&self, path: &Path) -> Option<Time> {
        path.next_bulk_at(self.in_flight)
    }

    pub fn take_small(&mut self, now: Time, path: &Path, audience: Audience) -> Content {
        let mut content = Content::new(audience);
        self.queue.take_small(&mut content);
        self.add_copies(now, path, &mut content);
        content
    }

    fn add_copies(&mut self, now: Time, path: &Path, content: &mut Content) {
        let expected = path.timeout() + Urgency::Soon.ack_delay();
        let overdue = now.since(expected.into()).into();
        (self.repeats).fill(now, &self.queue, content, path.copies(now), overdue);
    }

    /// What follows the last reliable packet once that is due: copies, or nothing, which is a ping.
    pub fn take_tail(&mut self, now: Time, path: &Path) -> Option<Content> {
        self.tail_at.take_if(|at| *at <= now)?;
        self.sent.back()?;
        let audience = self
            .repeats
            .owed(path.copies(now))
            .map(|span| span.audience);
        let mut content = Content::new(audience.unwrap_or_default());
        self.add_copies(now, path, &mut content);
        self.must_probe |= audience.is_none();
        (!content.is_empty() || self.must_probe).then_some(content)
    }

    /// Numbers a packet, and says how soon it should be acknowledged.
    pub fn on_sent(
        &mut self,
        now: Time,
        path: &mut Path,
        content: &Content,
        body_len: usize,
        bulk: bool,
    ) -> (u64, Urgency) {
        let spans = SmallVec::from_iter(content.spans().cloned());
        let (bytes, is_reliable) = (body_len + PACKET_OVERHEAD, !spans.is_empty());
        self.in_flight += bytes;
        self.bytes_since_prompt_ack += bytes;
        if bulk {
            path.start_measuring(now, self.next_number);
        }
        path.on_sent(now, bytes, self.in_flight);

        let since_reliable = self.last_reliable_at.map(|at| now.since(at));
        let is_recent = since_reliable.is_some_and(|it| it < PAUSE);
        let ends_transfer = bulk && !self.queue.has_bulk();
        let needs_acks = bulk || path.is_filled_by(self.in_flight) || path.copies(now) > 0;
        let urgency = if std::mem::take(&mut self.must_probe)
            || (needs_acks && self.bytes_since_prompt_ack >= BYTES_PER_ACK)
            || ends_transfer
            || (is_reliable && !is_recent)
        {
            self.bytes_since_prompt_ack = 0;
            Urgency::Now
        } else if is_reliable || (is_recent && self.queue.cost > 0) {
            Urgency::Soon
        } else {
            Urgency::Lazy
        };
        if is_reliable {
            let is_burst = ends_transfer || (!bulk && self.last_reliable_at == Some(now));
            let is_steady = since_reliable.is_some_and(|it| it < COPY_WAIT) && !path.loses_runs();
            let copy = self.repeats.owed(path.copies(now)).map(|span| {
                let can_ride = is_steady && span.len() <= content.room();
                if can_ride { COPY_WAIT } else { LONE_COPY_WAIT }
            });
            self.tail_at = is_burst
                .then_some(TAIL_WAIT)
                .or(copy)
                .map(|wait| now + wait);
            self.last_reliable_at = Some(now);
        }
        if urgency != Urgency::Lazy || self.probe_at.is_none() {
            let backed_off = (path.timeout() * (1 << self.probes.min(6))).min(MAX_PROBE_INTERVAL);
            self.probe_at = Some(now + urgency.ack_delay() + backed_off.max(path.timeout()));
        }
        self.last_sent_at = Some(now);
        self.sent.push_back(Sent {
            number: self.next_number,
            at: now,
            bytes,
            delivered_before: path.delivered,
            urgency,
            spans,
            bulk,
            overtaken_at: None,
            is_resent: false,
        });
        self.next_number += 1;
        (self.next_number - 1, urgency)
    }
}
