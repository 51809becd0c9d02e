//! Ordered, reliable messages and unreliable ones between two nodes, over a broker that may lose
//! anything.
//!
//! The reliable messages form a stream of bytes, which is acknowledged, and sent again from the
//! first gap. Each kind has its own window, so a node never has more on its way to another than the
//! broker will hold, and no flood of one kind displaces the other.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The most of each kind in one segment.
pub(super) const SEGMENT_LEN: usize = 60 << 10;
const STREAM_WINDOW: u64 = 1 << 20;
const DATAGRAM_WINDOW: u64 = 4 << 20;
/// With more than this part of a window in use, each sender gets only its share.
const BUSY_PART: u64 = 4;
/// What one sender may add to a busy channel in a round trip.
const SHARE: u32 = 16 << 10;
/// An acknowledgement waits for traffic the other way, for the next tick, or for this many bytes.
const ACK_EVERY: u64 = 32 << 10;
/// Senders are slowed long before. Past this the channel is given up.
const MAX_UNACKED: usize = 64 << 20;
const MAX_MESSAGE_LEN: usize = 32 << 20;
/// What an idle channel's buffers keep.
const IDLE_CAPACITY: usize = 128 << 10;

/// Stands before the stream's bytes and the unreliable messages of one broker message.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Segment {
    /// Rises when either side gives the channel up. The higher one counts.
    pub epoch: u64,
    offset: u64,
    stream_len: usize,
    /// Unreliable bytes so far, with this segment's.
    datagrams: u64,
    stream_ack: u64,
    datagram_ack: u64,
    /// The sender has found a gap at `stream_ack`.
    wants_resend: bool,
    wants_ack: bool,
    /// Whether the stream's bytes end with a whole message.
    is_whole: bool,
}

/// The stream cannot go on.
pub(super) struct Broken;

/// Whole messages, each behind its length.
pub(super) struct Received<'a> {
    pub reliable: Cow<'a, [u8]>,
    pub unreliable: &'a [u8],
    pub found_gap: bool,
}

/// One kind's progress towards the other node, in bytes.
#[derive(Default)]
struct Flow {
    queued: u64,
    sent: u64,
    acked: u64,
    /// What each sender has added while the channel was busy, until `.1` is acknowledged. Senders
    /// share the counters at random.
    shares: Option<(Box<[u32; 1024]>, u64)>,
}

#[derive(Default)]
pub(super) struct Channel {
    pub epoch: u64,
    /// Until the other side is heard in this epoch, it may still keep what the last one carried.
    is_unconfirmed: bool,
    stream: Flow,
    unacked: VecDeque<u8>,
    datagrams: Flow,
    unsent_datagrams: Vec<u8>,
    /// Of the stream, and of the unreliable bytes.
    received: (u64, u64),
    acknowledged: (u64, u64),
    /// The start of a message.
    partial: Vec<u8>,
    /// Whether the present gap has been reported since the last tick.
    reported_gap: bool,
    wants_resend: bool,
    wants_ack: bool,
    must_send: bool,
}

impl Flow {
    /// Counts `len` bytes against a sender, and returns whether that is within its share.
    fn charge(&mut self, busy_at: u64, sender: u64, len: usize) -> bool {
        self.shares.take_if(|(_, until)| *until <= self.acked);
        if self.queued - self.acked < busy_at {
            return true;
        }
        let new = || (Box::new([0; _]), self.queued);
        let (shares, _) = self.shares.get_or_insert_with(new);
        let share = &mut shares[sender as usize % shares.len()];
        let had_room = *share < SHARE;
        *share = share.saturating_add(len as u32);
        had_room
    }
}

impl Channel {
    pub fn new(epoch: u64) -> Self {
        Self {
            epoch,
            is_unconfirmed: epoch > 0,
            // So that the other side learns of the epoch.
            must_send: epoch > 0,
            ..Self::default()
        }
    }

    /// Tells the other side of this epoch, which it has missed.
    pub fn announce(&mut self) {
        self.must_send = true;
    }

    /// What it holds in memory.
    pub fn queued_bytes(&self) -> usize {
        self.unacked.len() + self.unsent_datagrams.len() + self.partial.len()
    }

    pub fn is_overrun(&self) -> bool {
        self.unacked.len() > MAX_UNACKED
    }

    /// Queues a reliable message. Returns whether `sender` is within its share; if not, it must be
    /// slowed. `max_burst` lowers the unacknowledged bytes from which shares apply.
    pub fn send(&mut self, sender: u64, max_burst: u64, head: &[u8], body: &[u8]) -> bool {
        let len = head.len() + body.len();
        // With less under way, a slowed sender would wait for an acknowledgement that is not due.
        let busy_at = max_burst.clamp(ACK_EVERY, STREAM_WINDOW / BUSY_PART);
        let is_fair = self.stream.charge(busy_at, sender, len);
        for part in [&(len as u32).to_le_bytes(), head, body] {
            self.unacked.extend(part);
            self.stream.queued += part.len() as u64;
        }
        is_fair
    }

    /// Queues an unreliable message, unless the window is full or `sender` has had its share.
    pub fn send_unreliable(&mut self, sender: u64, head: &[u8], body: &[u8]) -> bool {
        let (flow, len) = (&mut self.datagrams, head.len() + body.len());
        let fits = flow.queued - flow.acked < DATAGRAM_WINDOW
            && flow.charge(DATAGRAM_WINDOW / BUSY_PART, sender, len);
        for part in [&(len as u32).to_le_bytes(), head, body]
            .iter()
            .filter(|_| fits)
        {
            self.unsent_datagrams.extend_from_slice(part);
            flow.queued += part.len() as u64;
        }
        fits
    }

    /// Acknowledges what is due, and asks the other side to, which also shows it a loss at the end.
    pub fn tick(&mut self) {
        self.reported_gap = false;
        let flows = [&self.stream, &self.datagrams];
        self.wants_ack = self.is_unconfirmed || flows.iter().any(|it| it.acked < it.sent);
        self.must_send |= self.wants_ack || self.received != self.acknowledged;
        if self.queued_bytes() == 0 {
            self.unacked.shrink_to(IDLE_CAPACITY);
            self.unsent_datagrams.shrink_to(IDLE_CAPACITY);
        }
    }

    /// Calls `publish` with each segment that may go now, and with the parts of its body.
    pub fn transmit(&mut self, mut publish: impl FnMut(Segment, [&[u8]; 3])) {
        let mut datagrams = self.unsent_datagrams.as_slice();
        loop {
            let stream = &mut self.stream;
            let end = (stream.queued.min(stream.acked + STREAM_WINDOW))
                .min(stream.sent + SEGMENT_LEN as u64);
            if end == stream.sent && datagrams.is_empty() && !self.must_send {
                break;
            }
            let (start, stop) = (
                (stream.sent - stream.acked) as usize,
                (end - stream.acked) as usize,
            );
            let (front, back) = self.unacked.as_slices();
            let first = &front[start.min(front.len())..stop.min(front.len())];
            let second = &back[start.saturating_sub(front.len())..stop.saturating_sub(front.len())];
            let unreliable;
            (unreliable, datagrams) = datagrams.split_at(whole_len(datagrams, SEGMENT_LEN));
            self.datagrams.sent += unreliable.len() as u64;
            let segment = Segment {
                epoch: self.epoch,
                offset: std::mem::replace(&mut stream.sent, end),
                stream_len: stop - start,
                datagrams: self.datagrams.sent,
                stream_ack: self.received.0,
                datagram_ack: self.received.1,
                wants_resend: std::mem::take(&mut self.wants_resend),
                wants_ack: std::mem::take(&mut self.wants_ack),
                is_whole: end == stream.queued,
            };
            (self.acknowledged, self.must_send) = (self.received, false);
            publish(segment, [first, second, unreliable]);
        }
        self.unsent_datagrams.clear();
    }

    /// Takes a segment of this epoch.
    pub fn receive<'a>(
        &mut self,
        segment: Segment,
        body: &'a [u8],
    ) -> Result<Received<'a>, Broken> {
        let (stream, unreliable) = body.split_at_checked(segment.stream_len).ok_or(Broken)?;
        let is_forgotten = segment.wants_resend && segment.stream_ack < self.stream.acked;
        if is_forgotten
            || segment.stream_ack > self.stream.queued
            || segment.datagram_ack > self.datagrams.sent
        {
            return Err(Broken);
        }
        self.is_unconfirmed = false;
        self.take_acks(segment);
        // A gap is reported once a tick, since all that follows it is on its way again.
        let seen = self.received.0.checked_sub(segment.offset);
        let found_gap = seen.is_none() && !std::mem::replace(&mut self.reported_gap, true);
        let new = seen
            .and_then(|seen| stream.get(seen as usize..))
            .unwrap_or_default();
        let is_new = segment.datagrams > self.received.1;
        self.received.0 += new.len() as u64;
        self.received.1 = self.received.1.max(segment.datagrams);
        let owed =
            (self.received.0 - self.acknowledged.0).max(self.received.1 - self.acknowledged.1);
        self.wants_resend |= found_gap;
        self.must_send |= found_gap || segment.wants_ack || owed >= ACK_EVERY;
        let reliable = self.complete(new)?;
        if segment.is_whole
            && seen.is_some_and(|it| it <= stream.len() as u64)
            && !self.partial.is_empty()
        {
            return Err(Broken);
        }
        Ok(Received {
            reliable,
            unreliable: if is_new { unreliable } else { &[] },
            found_gap,
        })
    }

    fn take_acks(&mut self, segment: Segment) {
        let stream = &mut self.stream;
        let acked = segment.stream_ack.saturating_sub(stream.acked);
        self.unacked.drain(..acked as usize);
        stream.acked += acked;
        if segment.wants_resend || stream.sent < stream.acked {
            stream.sent = stream.acked;
        }
        self.datagrams.acked = self.datagrams.acked.max(segment.datagram_ack);
    }

    /// Returns the messages that `new` completes, and keeps the rest.
    fn complete<'a>(&mut self, new: &'a [u8]) -> Result<Cow<'a, [u8]>, Broken> {
        if self.partial.is_empty() {
            let (whole, rest) = new.split_at(whole_len(new, usize::MAX));
            self.partial.extend_from_slice(rest);
            return Ok(whole.into());
        }
        self.partial.extend_from_slice(new);
        match whole_len(&self.partial, usize::MAX) {
            0 if self.partial.len() > MAX_MESSAGE_LEN => Err(Broken),
            0 => Ok(Cow::default()),
            len => {
                let rest = self.partial.split_off(len);
                Ok(std::mem::replace(&mut self.partial, rest).into())
            }
        }
    }
}

/// The whole messages at the start of `bytes`.
pub(super) fn messages(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let message;
        (message, bytes) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(message)
    })
}

/// The length of the whole messages that start within `limit`.
fn whole_len(bytes: &[u8], limit: usize) -> usize {
    let mut len = 0;
    for message in messages(bytes) {
        if len >= limit {
            break;
        }
        len += size_of::<u32>() + message.len();
    }
    len
}
