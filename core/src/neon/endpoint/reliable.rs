//! Reliable game packets: numbering, repeats and acknowledgements, for each peer apart.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::outbox::Outbox;
use super::round_trip::RoundTrip;
use super::window::Window;
use super::{Event, SendError};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, MAX_ENTRIES, Packet};

/// On the wire at once, for each recipient. The rest wait, so that a burst is not one long loss.
const IN_FLIGHT: usize = 128;
const BACKLOG: usize = 4096;
/// How far a recipient's numbers may run ahead of its last acknowledgement in order to share a
/// broadcast. With the backlog, it stays well inside the recipient's window.
const MAX_LEAD: u64 = 8192;
/// Longer than the relay takes to evict a dead peer.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

pub(super) struct Reliable {
    peers: BTreeMap<u8, Stream>,
    /// Where a new peer's numbers start: past every broadcast that it may have received.
    floor: u64,
    acks_due: Vec<(u8, u16)>,
}

/// Both directions between this end and one peer.
#[derive(Default)]
struct Stream {
    present: bool,
    /// Sequences are kept unwrapped; the wire has their low 16 bits.
    next: u64,
    acknowledged: u64,
    unacknowledged: VecDeque<Pending>,
    round_trip: RoundTrip,
    received: Window,
}

struct Pending {
    sequence: u64,
    packet_type: u8,
    payload: Arc<[u8]>,
    queued_at: Time,
    /// When it is next sent, once it is among those in flight.
    send_at: Time,
    sent_at: Time,
    sends: u32,
}

impl Reliable {
    pub fn new(first_sequence: u16) -> Self {
        Self {
            peers: BTreeMap::new(),
            floor: first_sequence.into(),
            acks_due: Vec::new(),
        }
    }

    /// Says whether broadcasts are owed to `peer`, and returns what was said before.
    pub fn set_present(&mut self, peer: u8, present: bool) -> bool {
        std::mem::replace(&mut self.stream(peer).present, present)
    }

    /// Takes a number from `peer`'s stream for a packet that the caller repeats itself.
    pub fn reserve(&mut self, peer: u8) -> u16 {
        let stream = self.stream(peer);
        stream.next += 1;
        (stream.next - 1) as u16
    }

    /// Queues a packet from `me`. With no `outbox` the path is down, and it waits.
    pub fn send(
        &mut self,
        now: Time,
        (me, to): (u8, u8),
        (packet_type, payload): (u8, &[u8]),
        mut outbox: Option<&mut Outbox>,
    ) -> Result<(), SendError> {
        if to != EVERYONE {
            self.stream(to);
        }
        let addressed = |id: u8, stream: &Stream| id == to || to == EVERYONE && stream.present;
        let recipients = || {
            self.peers
                .iter()
                .filter(|(id, s)| addressed(**id, s))
                .map(|(_, s)| s)
        };
        if recipients().any(|stream| stream.unacknowledged.len() >= BACKLOG) {
            return Err(SendError::Backlog);
        }
        // One datagram serves everyone if one number suits all of their streams. It also reaches
        // peers who are not known to be present, so it must be new to them too.
        let next_numbers = self.peers.values().map(|stream| stream.next);
        let common = next_numbers.fold(self.floor, u64::max);
        let suits =
            |s: &Stream| s.unacknowledged.len() < IN_FLIGHT && common - s.acknowledged < MAX_LEAD;
        let shared = to == EVERYONE && outbox.is_some() && recipients().all(suits);
        if shared && let Some(outbox) = &mut outbox {
            let body = Body::Game {
                packet_type,
                payload,
            };
            outbox.push(Packet {
                sequence: common as u16,
                sender: me,
                destination: to,
                body,
            });
            self.floor = common + 1;
            for stream in self.peers.values_mut() {
                stream.next = self.floor;
            }
        }
        let payload = Arc::<[u8]>::from(payload);
        for (&id, stream) in self.peers.iter_mut().filter(|(id, s)| addressed(**id, s)) {
            let sequence = if shared { common } else { stream.next };
            stream.next = sequence + 1;
            let mut pending = Pending {
                sequence,
                packet_type,
                payload: Arc::clone(&payload),
                queued_at: now,
                send_at: now,
                sent_at: now,
                sends: 0,
            };
            let round_trip = stream.round_trip;
            if shared {
                pending.note_sent(now, round_trip);
            } else if let Some(outbox) = &mut outbox
                && stream.unacknowledged.len() < IN_FLIGHT
            {
                pending.transmit(now, (me, id), round_trip, outbox);
            }
            stream.unacknowledged.push_back(pending);
        }
        Ok(())
    }

    /// Notes a reliable packet, and returns whether it is the first copy.
    pub fn receive(&mut self, now: Time, from: u8, sequence: u16) -> bool {
        self.acks_due.push((from, sequence));
        self.stream(from).received.insert(now, sequence)
    }

    /// Acknowledges in bulk what has arrived since the last call.
    pub fn write_acks(&mut self, me: u8, outbox: &mut Outbox) {
        self.acks_due.sort_by_key(|&(from, _)| from);
        for acks in self
            .acks_due
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|run| run.chunks(MAX_ENTRIES))
        {
            let mut sequences = [[0; 2]; MAX_ENTRIES];
            for (slot, (_, sequence)) in sequences.iter_mut().zip(acks) {
                *slot = sequence.to_le_bytes();
            }
            outbox.numbered(me, acks[0].0, Body::Ack(&sequences[..acks.len()]));
        }
        self.acks_due.clear();
    }

    pub fn handle_ack(&mut self, now: Time, from: u8, sequence: u16) {
        let Some(stream) = self.peers.get_mut(&from) else {
            return;
        };
        let mut in_flight = stream.unacknowledged.iter().take(IN_FLIGHT);
        let index = in_flight.position(|p| p.sends > 0 && p.sequence as u16 == sequence);
        let Some(pending) = index.and_then(|index| stream.unacknowledged.remove(index)) else {
            return;
        };
        stream.acknowledged = stream.acknowledged.max(pending.sequence);
        // The acknowledgement of a repeated packet may be for any of its copies.
        if pending.sends == 1 {
            stream.round_trip.measure(now.since(pending.sent_at));
        }
    }

    /// Sends or repeats what is due.
    pub fn transmit_due(&mut self, now: Time, me: u8, outbox: &mut Outbox) {
        for (&id, stream) in &mut self.peers {
            let round_trip = stream.round_trip;
            let in_flight = stream.unacknowledged.iter_mut().take(IN_FLIGHT);
            for pending in in_flight.filter(|pending| pending.send_at <= now) {
                pending.transmit(now, (me, id), round_trip, outbox);
            }
        }
    }

    /// Reports the packets that have waited too long; with no `now`, all of them.
    pub fn give_up(&mut self, now: Option<Time>, events: &mut VecDeque<Event>) {
        for (&to, stream) in &mut self.peers {
            let expired =
                |p: &mut Pending| now.is_none_or(|now| p.queued_at + GIVE_UP_AFTER <= now);
            while let Some(Pending {
                packet_type,
                payload,
                ..
            }) = stream.unacknowledged.pop_front_if(expired)
            {
                events.push_back(Event::Undelivered {
                    to,
                    packet_type,
                    payload: payload.to_vec(),
                });
            }
        }
    }

    pub fn deadline(&self, path_is_up: bool) -> Option<Time> {
        let in_flight = if path_is_up { IN_FLIGHT } else { 0 };
        let deadlines = self.peers.values().flat_map(|stream| {
            let give_up = stream
                .unacknowledged
                .front()
                .map(|p| p.queued_at + GIVE_UP_AFTER);
            stream
                .unacknowledged
                .iter()
                .take(in_flight)
                .map(|p| p.send_at)
                .chain(give_up)
        });
        deadlines.min()
    }

    pub fn measure(&mut self, peer: u8, sample: Duration) {
        self.stream(peer).round_trip.measure(sample);
    }

    pub fn round_trip(&self, peer: u8) -> Option<Duration> {
        self.peers.get(&peer)?.round_trip.smoothed()
    }

    pub fn unacknowledged(&self) -> usize {
        self.peers
            .values()
            .map(|stream| stream.unacknowledged.len())
            .sum()
    }

    fn stream(&mut self, peer: u8) -> &mut Stream {
        let new = || Stream {
            next: self.floor,
            acknowledged: self.floor,
            ..Stream::default()
        };
        self.peers.entry(peer).or_insert_with(new)
    }
}

impl Pending {
    fn transmit(
        &mut self,
        now: Time,
        (sender, destination): (u8, u8),
        round_trip: RoundTrip,
        outbox: &mut Outbox,
    ) {
        let body = Body::Game {
            packet_type: self.packet_type,
            payload: &self.payload,
        };
        outbox.push(Packet {
            sequence: self.sequence as u16,
            sender,
            destination,
            body,
        });
        self.note_sent(now, round_trip);
    }

    fn note_sent(&mut self, now: Time, round_trip: RoundTrip) {
        self.send_at = now + round_trip.repeat_after(self.sends);
        self.sent_at = now;
        self.sends += 1;
    }
}
