//! What waits to be sent to one peer, and the choice of what goes in each packet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::staging::Audience;
use super::stream::{Chunk, Outgoing, PIECE_COST, SMALL_LEN};
use super::wire::{Frame, Kind, body_limit, put_varint};
use super::{CHANNELS, Mark, Progress};
use crate::Time;

const MAX_UNRELIABLE_BYTES: usize = 256 << 10;
/// How far into the queue a packet looks for more messages with the same recipients.
const LOOKAHEAD: usize = 64;

/// A stretch of a channel's stream.
#[derive(Clone)]
pub struct Span {
    pub channel: u8,
    pub range: Range<u64>,
    pub audience: Audience,
    pub serial: u64,
}

impl Span {
    pub fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

/// Encoded frames that fit in one packet.
#[derive(Clone)]
pub struct Unreliable {
    pub frames: Arc<[u8]>,
    pub audience: Audience,
    pub serial: u64,
    pub latest: bool,
    pub sent_at: Time,
}

enum Item {
    Reliable(Span),
    Unreliable(Unreliable),
}

impl Item {
    fn origin(&self) -> (u64, Audience) {
        match self {
            Self::Reliable(it) => (it.serial, it.audience),
            Self::Unreliable(it) => (it.serial, it.audience),
        }
    }
}

/// The content of one packet.
#[derive(Default)]
pub struct Content {
    pub audience: Audience,
    room: usize,
    items: SmallVec<[Item; 4]>,
    has_segment: bool,
}

impl Content {
    pub fn new(audience: Audience) -> Self {
        Self {
            audience,
            room: body_limit(audience.size.into()),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.items.iter().filter_map(|item| match item {
            Item::Reliable(span) => Some(span),
            Item::Unreliable(_) => None,
        })
    }

    /// Adds as much of a span as fits, and returns where that ends.
    pub fn add(&mut self, mut new: Span) -> u64 {
        for item in &mut self.items {
            let Item::Reliable(span) = item else { continue };
            let (old, range) = (&mut span.range, &new.range);
            if span.channel != new.channel || old.start > range.end || range.start > old.end {
                continue;
            }
            let before = old.start.saturating_sub(range.start);
            let Some(room) = (self.room as u64).checked_sub(before) else {
                return range.start;
            };
            let after = range.end.saturating_sub(old.end).min(room);
            *old = old.start - before..old.end + after;
            self.room = (room - after) as usize;
            return old.end.min(range.end);
        }
        // The body's limit allows for one offset in each entry.
        let offsets = usize::from(self.has_segment) * (3 + 4 * usize::from(self.audience.size));
        let Some(room @ 1..) = self.room.checked_sub(3 + offsets) else {
            return new.range.start;
        };
        new.range.end = new.range.end.min(new.range.start + room as u64);
        (self.room, self.has_segment) = (room - new.len(), true);
        let end = new.range.end;
        self.items.push(Item::Reliable(new));
        end
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// An entry's length is one byte, which bounds its offsets.
    pub fn is_full(&self) -> bool {
        self.room == 0 || self.spans().count() >= 24
    }
}

#[derive(Default)]
struct Channel {
    stream: Outgoing,
    /// Its bytes in [`Queue::small`].
    small_bytes: usize,
    bulk: VecDeque<Span>,
}

#[derive(Default)]
pub struct Queue {
    /// By number, as far as any was used.
    channels: Vec<Channel>,
    /// What goes as soon as it can, oldest first.
    small: VecDeque<Item>,
    unreliable_bytes: usize,
    /// Lost parts of large messages.
    repairs: VecDeque<Span>,
    /// The memory that reliable messages hold.
    pub cost: usize,
}

impl Queue {
    pub fn push_reliable(&mut self, number: u8, chunk: Chunk, audience: Audience) {
        self.cost += chunk.bytes.len() + PIECE_COST;
        let channel = super::channel_mut(&mut self.channels, number);
        let span = Span {
            channel: number,
            serial: chunk.serial,
            range: channel.stream.push(chunk),
            audience,
        };
        match channel.bulk.back_mut() {
            None if channel.small_bytes + span.len() <= SMALL_LEN => {
                channel.small_bytes += span.len();
                self.small.push_back(Item::Reliable(span));
            }
            Some(last) if last.audience == audience => {
                (last.range.end, last.serial) = (span.range.end, span.serial);
            }
            _ => channel.bulk.push_back(span),
        }
    }

    pub fn push_unreliable(&mut self, item: Unreliable) {
        if self.unreliable_bytes < MAX_UNRELIABLE_BYTES {
            self.unreliable_bytes += item.frames.len();
            self.small.push_back(Item::Unreliable(item));
        }
    }

    /// Drops the unreliable messages that were sent before `cutoff` and are still here.
    pub fn expire(&mut self, cutoff: Time) {
        let mut at = 0;
        while self.unreliable_bytes > 0 && at < self.small.len().min(LOOKAHEAD) {
            match &self.small[at] {
                Item::Reliable(_) => at += 1,
                Item::Unreliable(it) if it.sent_at >= cutoff => return,
                Item::Unreliable(it) => {
                    self.unreliable_bytes -= it.frames.len();
                    self.small.remove(at);
                }
            }
        }
    }

    /// Queues a span again, ahead of what is new, unless it has been acknowledged.
    pub fn resend(&mut self, mut span: Span, bulk: bool) {
        if self.first_unacked(&span).is_none() {
            return;
        }
        if bulk {
            span.audience = Audience::ONE;
            return self.repairs.push_back(span);
        }
        self.channels[usize::from(span.channel)].small_bytes += span.len();
        let older = |item: &&Item| item.origin().0 <= span.serial;
        let at = self.small.iter().take(LOOKAHEAD).take_while(older).count();
        self.small.insert(at, Item::Reliable(span));
    }

    pub fn acknowledge(&mut self, span: &Span) {
        let stream = &mut self.channels[usize::from(span.channel)].stream;
        self.cost -= stream.acknowledge(span.range.clone());
    }

    pub fn first_unacked(&self, span: &Span) -> Option<Span> {
        let stream = &self.channels[usize::from(span.channel)].stream;
        let range = stream.first_unacked(span.range.clone())?;
        Some(Span { range, ..*span })
    }

    /// Moves the unacknowledged bytes of `span` into `content` as far as they fit.
    fn take_span(&self, span: &mut Span, content: &mut Content) {
        while !content.is_full() {
            let Some(part) = self.first_unacked(span) else {
                span.range.start = span.range.end;
                return;
            };
            let end = part.range.end;
            span.range.start = content.add(part);
            if span.range.start < end {
                return;
            }
        }
    }

    /// The serial and recipients of the next small message.
    pub fn next_small(&self) -> Option<(u64, Audience)> {
        self.small.front().map(Item::origin)
    }

    /// Takes the small messages that have the same recipients as `content`, as far as they fit.
    pub fn take_small(&mut self, content: &mut Content) {
        let (mut at, mut passed_latest) = (0, false);
        while at < self.small.len().min(LOOKAHEAD) {
            match &self.small[at] {
                other if other.origin().1 != content.audience => {
                    passed_latest |= matches!(other, Item::Unreliable(it) if it.latest);
                    at += 1;
                    continue;
                }
                // Overtaking an older `latest` message would make the receiver drop that one.
                Item::Unreliable(it) if it.latest && passed_latest => return,
                Item::Unreliable(it) if it.frames.len() > content.room => return,
                Item::Unreliable(it) => {
                    content.room -= it.frames.len();
                    self.unreliable_bytes -= it.frames.len();
                    content.items.extend(self.small.remove(at));
                }
                Item::Reliable(span) => {
                    let mut rest = span.clone();
                    self.take_span(&mut rest, content);
                    self.channels[usize::from(span.channel)].small_bytes -= span.len() - rest.len();
                    if rest.len() > 0 {
                        return self.small[at] = Item::Reliable(rest);
                    }
                    self.small.remove(at);
                }
            }
        }
    }

    /// The spans that wait in one of the paced queues: a channel's, or after those the repairs.
    fn bulk_mut(&mut self, queue: usize) -> &mut VecDeque<Span> {
        match queue {
            CHANNELS => &mut self.repairs,
            channel => &mut self.channels[channel].bulk,
        }
    }

    pub fn next_bulk(&self, queue: usize) -> Option<&Span> {
        match queue {
            CHANNELS => self.repairs.front(),
            channel => self.channels.get(channel)?.bulk.front(),
        }
    }

    pub fn has_bulk(&self) -> bool {
        !self.repairs.is_empty() || self.channels.iter().any(|it| !it.bulk.is_empty())
    }

    pub fn take_bulk(&mut self, queue: usize) -> Content {
        let audience = self.next_bulk(queue).map(|span| span.audience);
        let mut content = Content::new(audience.unwrap_or_default());
        let matches = |span: &mut Span| Some(span.audience) == audience;
        while let Some(mut span) = self.bulk_mut(queue).pop_front_if(matches) {
            self.take_span(&mut span, &mut content);
            if span.len() > 0 {
                self.bulk_mut(queue).push_front(span);
                break;
            }
        }
        content
    }

    pub fn write(&self, content: &Content, offsets: &mut Vec<u8>, body: &mut Vec<u8>) {
        for item in &content.items {
            match item {
                Item::Unreliable(it) => body.extend_from_slice(&it.frames),
                Item::Reliable(span) => {
                    put_varint(offsets, span.range.start);
                    Frame::write_head(body, span.channel, Kind::Segment, span.len());
                    let stream = &self.channels[usize::from(span.channel)].stream;
                    stream.read(span.range.clone(), body);
                }
            }
        }
    }

    fn streams(&self) -> impl Iterator<Item = &Outgoing> {
        self.channels.iter().map(|channel| &channel.stream)
    }

    /// The same reliable messages in new streams, for a peer that has started afresh.
    pub fn restarted(&self) -> Self {
        let mut queue = Self::default();
        for (channel, stream) in (0..).zip(self.streams()) {
            for chunk in stream.chunks() {
                queue.push_reliable(channel, chunk.clone(), Audience::ONE);
            }
        }
        queue
    }

    pub fn backlog(&self, mark: Mark) -> usize {
        self.streams()
            .map(|it| it.unacknowledged_before(mark.0))
            .sum()
    }

    pub fn unacknowledged(&self) -> usize {
        self.backlog(Mark(u64::MAX))
    }

    pub fn progress(&self) -> Option<Progress> {
        self.streams().find_map(Outgoing::progress)
    }
}
