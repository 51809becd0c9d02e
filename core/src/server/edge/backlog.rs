//! What waits for a connection that is not keeping up.
//!
//! It is one queue, so nothing overtakes anything. A dropped message leaves a gap in its place, and
//! so is reported after all that came before it and before all that follows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::rooms::wire::{Delivery, Gap, GapReason, Stamp, Uuid};
use crate::{Frame, Time};

/// What an entry is taken to cost beyond its frame.
const OVERHEAD: usize = 128;
/// Clients take no more ranges than this in a report.
const MAX_GAPS_IN_REPORT: usize = 256;

/// A frame that any number of backlogs can hold.
#[derive(Clone)]
pub(crate) enum Shared {
    Text(Arc<str>),
    Binary(Arc<[u8]>),
}

impl Shared {
    pub fn new(frame: Frame<'_>) -> Self {
        match frame {
            Frame::Text(text) => Self::Text(text.into()),
            other => Self::Binary(other.payload().into()),
        }
    }

    pub fn frame(&self) -> Frame<'_> {
        match self {
            Self::Text(text) => Frame::Text(text),
            Self::Binary(bytes) => Frame::Binary(bytes),
        }
    }

    /// What queueing it takes for good. One that can be dropped leaves only a gap.
    pub fn lasting_cost(&self, origin: Option<Origin>) -> usize {
        match origin.map_or(Delivery::Reliable, |origin| origin.delivery) {
            Delivery::Reliable => self.cost(),
            _ => OVERHEAD,
        }
    }

    fn cost(&self) -> usize {
        self.frame().payload().len() + OVERHEAD
    }
}

/// Where game data for a v3 recipient came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub from: Uuid,
    pub stamp: Stamp,
    pub delivery: Delivery,
}

/// One sender's epoch, as seen during one of the recipient's visits to a room.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct Stream {
    visit: u32,
    from: Uuid,
    epoch: u32,
}

enum Entry {
    Frame(Shared, Option<(Stream, Origin)>),
    Gap(Stream, Gap),
}

pub(crate) enum Released {
    Frame(Shared, Option<Origin>),
    Gaps(Vec<Gap>),
}

/// The connection is too far behind to go on.
pub(crate) struct Overrun;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flow {
    BlockedSince(Time),
    ReleaseAt(Time),
}

pub(crate) struct Backlog {
    pub flow: Flow,
    /// By position. The three indexes below hold positions.
    entries: BTreeMap<u64, Entry>,
    latest: BTreeMap<(Stream, u32), u64>,
    volatile: BTreeSet<u64>,
    /// By the first sequence number of each.
    gaps: BTreeMap<(Stream, u64), u64>,
    next_position: u64,
    /// When each frame that must not be dropped was queued.
    reliable_since: VecDeque<Time>,

    bytes: usize,
    visit: u32,
}

impl Backlog {
    pub fn new(flow: Flow) -> Self {
        Self {
            flow,
            entries: BTreeMap::new(),
            latest: BTreeMap::new(),
            volatile: BTreeSet::new(),
            gaps: BTreeMap::new(),
            next_position: 0,
            reliable_since: VecDeque::new(),

            bytes: 0,
            visit: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Since when the socket has been blocked, or a reliable frame has waited.
    pub fn stalled_since(&self) -> Option<Time> {
        let blocked = match self.flow {
            Flow::BlockedSince(since) => Some(since),
            Flow::ReleaseAt(_) => None,
        };
        Time::earliest([blocked, self.reliable_since.front().copied()])
    }

    /// Keeps what follows apart from what came before: a new snapshot starts every stream afresh.
    pub fn begin_visit(&mut self) {
        self.visit = self.visit.wrapping_add(1);
    }

    /// Queues a frame within `limit` bytes, and tells `dropped` of each message that it drops.
    pub fn push(
        &mut self,
        now: Time,
        frame: Shared,
        origin: Option<Origin>,
        limit: usize,
        mut dropped: impl FnMut(GapReason),
    ) -> Result<(), Overrun> {
        let source = origin.map(|origin| (self.stream(origin), origin));
        let delivery = origin.map_or(Delivery::Reliable, |origin| origin.delivery);
        if let Some((
            stream,
            Origin {
                delivery: Delivery::Latest(key),
                ..
            },
        )) = source
            && let Some(&stale) = self.latest.get(&(stream, key))
        {
            self.drop_at(stale, GapReason::LatestSuperseded, &mut dropped);
        }
        // Half is kept for what cannot be dropped, and for reporting what was.
        let share = if delivery == Delivery::Reliable {
            limit
        } else {
            limit / 2
        };
        while self.bytes + frame.cost() > share
            && let Some(&oldest) = self.volatile.first()
        {
            self.drop_at(oldest, GapReason::VolatileDropped, &mut dropped);
        }
        let position = self.insert(now, frame, source);
        match delivery {
            _ if self.bytes <= share => {}
            Delivery::Reliable => {}
            Delivery::Latest(_) => {
                self.drop_at(position, GapReason::LatestDroppedFull, &mut dropped)
            }
            Delivery::Volatile => self.drop_at(position, GapReason::VolatileDropped, &mut dropped),
        }
        self.check(limit)
    }

    /// Records a message that the recipient cannot read. One that an `Error` will follow must be
    /// `apart` from earlier ones, since clients expect a new report before each.
    pub fn push_unreadable(
        &mut self,
        origin: Origin,
        apart: bool,
        limit: usize,
    ) -> Result<(), Overrun> {
        let position = self.take_position();
        self.insert_gap(
            position,
            self.stream(origin),
            origin.stamp.seq,
            GapReason::UnsupportedFormat,
            !apart,
        );
        self.check(limit)
    }

    pub fn pop(&mut self) -> Option<Released> {
        let mut gaps = Vec::new();
        while gaps.len() < MAX_GAPS_IN_REPORT
            && let Some((&position, &Entry::Gap(_, gap))) = self.entries.first_key_value()
        {
            self.remove(position);

            gaps.push(gap);
        }
        if !gaps.is_empty() {
            return Some(Released::Gaps(gaps));
        }
        let Entry::Frame(frame, source) = self.remove(*self.entries.keys().next()?)? else {
            return None;
        };

        Some(Released::Frame(frame, source.map(|(_, origin)| origin)))
    }

    fn check(&self, limit: usize) -> Result<(), Overrun> {
        (self.bytes <= limit).then_some(()).ok_or(Overrun)
    }

    fn stream(&self, origin: Origin) -> Stream {
        Stream {
            visit: self.visit,
            from: origin.from,
            epoch: origin.stamp.epoch,
        }
    }

    fn take_position(&mut self) -> u64 {
        self.next_position += 1;
        self.next_position
    }

    fn insert(&mut self, now: Time, frame: Shared, source: Option<(Stream, Origin)>) -> u64 {
        let position = self.take_position();
        match source.map(|(stream, origin)| (stream, origin.delivery)) {
            Some((stream, Delivery::Latest(key))) => {
                _ = self.latest.insert((stream, key), position)
            }
            Some((_, Delivery::Volatile)) => _ = self.volatile.insert(position),
            _ => self.reliable_since.push_back(now),
        }
        self.bytes += frame.cost();
        self.entries.insert(position, Entry::Frame(frame, source));
        position
    }

    /// A reliable frame is only ever removed from the front.
    fn remove(&mut self, position: u64) -> Option<Entry> {
        let entry = self.entries.remove(&position)?;
        match &entry {
            Entry::Gap(stream, gap) => {
                self.bytes -= OVERHEAD;
                self.gaps.remove(&(*stream, gap.from_seq));
            }
            Entry::Frame(frame, source) => {
                self.bytes -= frame.cost();
                match source.map(|(stream, origin)| (stream, origin.delivery)) {
                    Some((stream, Delivery::Latest(key))) => _ = self.latest.remove(&(stream, key)),
                    Some((_, Delivery::Volatile)) => _ = self.volatile.remove(&position),
                    _ => _ = self.reliable_since.pop_front(),
                }
            }
        }
        Some(entry)
    }

    fn drop_at(&mut self, position: u64, reason: GapReason, dropped: &mut impl FnMut(GapReason)) {
        if let Some(Entry::Frame(_, Some((stream, origin)))) = self.remove(position) {
            self.insert_gap(position, stream, origin.stamp.seq, reason, true);
            dropped(reason);
        }
    }

    /// With `merge`, ranges on either side that have the same reason become one with it, in the
    /// place of the earliest.
    fn insert_gap(
        &mut self,
        mut position: u64,
        stream: Stream,
        seq: u64,
        reason: GapReason,
        merge: bool,
    ) {
        let mut gap = Gap {
            from_player: stream.from,
            epoch: stream.epoch,
            from_seq: seq,
            to_seq: seq,
            reason,
        };
        let before = self
            .gaps
            .range((stream, 0)..(stream, seq))
            .next_back()
            .map(|(_, &at)| at);
        let after = self.gaps.get(&(stream, seq + 1)).copied();
        for at in [before, after].into_iter().flatten().filter(|_| merge) {
            if let Some(&Entry::Gap(_, other)) = self.entries.get(&at)
                && other.reason == reason
                && other.to_seq + 1 >= seq
            {
                self.remove(at);
                position = position.min(at);
                gap.from_seq = gap.from_seq.min(other.from_seq);
                gap.to_seq = gap.to_seq.max(other.to_seq);
            }
        }
        self.bytes += OVERHEAD;
        self.gaps.insert((stream, gap.from_seq), position);
        self.entries.insert(position, Entry::Gap(stream, gap));
    }
}
