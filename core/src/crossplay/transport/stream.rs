//! The reliable messages of one channel between two players: a stream of bytes, in which each
//! message follows its length.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::ranges::Ranges;
use super::wire::Reader;
use super::{MAX_RELIABLE_LEN, Progress};

/// What is larger than this is paced, behind what is smaller.
pub const SMALL_LEN: usize = 16 << 10;
/// What keeping a piece of a stream costs beyond its bytes, so that tiny pieces are bounded too.
pub const PIECE_COST: usize = 64;

/// Whole messages, shared by all their recipients. A large message has one to itself.
#[derive(Clone)]
pub struct Chunk {
    /// Its place in the order of all that this player has sent.
    pub serial: u64,
    pub bytes: Arc<[u8]>,
}

#[derive(Default)]
pub struct Outgoing {
    /// Those that are not wholly acknowledged, each with its offset.
    chunks: VecDeque<(u64, Chunk)>,
    end: u64,
    acked: Ranges,
}

impl Outgoing {
    pub fn push(&mut self, chunk: Chunk) -> Range<u64> {
        let start = self.end;
        self.end += chunk.bytes.len() as u64;
        self.chunks.push_back((start, chunk));
        start..self.end
    }

    /// Returns the cost of the chunks that this frees.
    pub fn acknowledge(&mut self, range: Range<u64>) -> usize {
        self.acked.insert(range);
        let (done, mut freed) = (self.acked.prefix_end(), 0);
        let is_done = |(start, chunk): &mut (u64, Chunk)| *start + chunk.bytes.len() as u64 <= done;
        while let Some((_, chunk)) = self.chunks.pop_front_if(is_done) {
            freed += chunk.bytes.len() + PIECE_COST;
        }
        freed
    }

    pub fn first_unacked(&self, range: Range<u64>) -> Option<Range<u64>> {
        self.acked.first_missing(range)
    }

    /// Appends the bytes of a range whose start is not acknowledged.
    pub fn read(&self, range: Range<u64>, out: &mut Vec<u8>) {
        let after = (self.chunks).partition_point(|(start, _)| *start <= range.start);
        let chunks = self.chunks.range(after.saturating_sub(1)..);
        for (start, chunk) in chunks.take_while(|(start, _)| *start < range.end) {
            let from = range.start.saturating_sub(*start) as usize;
            let to = chunk.bytes.len().min((range.end - start) as usize);
            out.extend_from_slice(&chunk.bytes[from..to]);
        }
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.chunks.iter().map(|(_, chunk)| chunk)
    }

    pub fn unacknowledged_before(&self, serial: u64) -> usize {
        let later = (self.chunks).partition_point(|(_, chunk)| chunk.serial < serial);
        let end = self.chunks.get(later).map_or(self.end, |(start, _)| *start);
        end.saturating_sub(self.acked.prefix_end()) as usize
    }

    pub fn progress(&self) -> Option<Progress> {
        let (start, chunk) = self.chunks.front()?;
        let total = Reader(&chunk.bytes).varint()? as usize;
        let acked = (self.acked.prefix_end() - start) as usize;
        (total > SMALL_LEN).then(|| Progress {
            done: acked.saturating_sub(chunk.bytes.len() - total),
            total,
        })
    }
}

#[derive(Default)]
pub struct Incoming {
    /// The offset of the first byte that has not come.
    next: u64,
    /// Segments that came ahead of it, and their cost.
    early: BTreeMap<u64, Vec<u8>>,
    early_cost: usize,
    /// The length of the message being read, and how many of that length's bytes have come.
    length: usize,
    length_bytes: u8,
    /// The message so far, once its length is whole.
    message: Option<Vec<u8>>,
}

impl Incoming {
    pub fn is_early(&self, offset: u64) -> bool {
        offset > self.next
    }

    /// The memory held for early segments, and for the message being read.
    pub fn held(&self) -> (usize, usize) {
        (self.early_cost, self.message.as_ref().map_or(0, Vec::len))
    }

    pub fn progress(&self) -> Option<Progress> {
        let (done, total) = (self.message.as_ref()?.len(), self.length);
        (total > SMALL_LEN).then_some(Progress { done, total })
    }

    pub fn insert(&mut self, offset: u64, data: &[u8], deliver: &mut impl FnMut(Vec<u8>)) {
        if self.is_early(offset) {
            let kept = self.early.entry(offset).or_insert_with(|| {
                self.early_cost += PIECE_COST;
                Vec::new()
            });
            let more = data.get(kept.len()..).unwrap_or_default();
            self.early_cost += more.len();
            return kept.extend_from_slice(more);
        }
        self.read(offset, data, deliver);
        while let Some(first) = self.early.first_entry().filter(|it| *it.key() <= self.next) {
            let (offset, data) = first.remove_entry();
            self.early_cost -= data.len() + PIECE_COST;
            self.read(offset, &data, deliver);
        }
    }

    fn read(&mut self, offset: u64, data: &[u8], deliver: &mut impl FnMut(Vec<u8>)) {
        let known = (self.next - offset).min(data.len() as u64);
        let mut data = &data[known as usize..];
        self.next += data.len() as u64;
        loop {
            if let Some(message) = &mut self.message {
                let (part, rest) = data.split_at(data.len().min(self.length - message.len()));
                message.extend_from_slice(part);
                if message.len() < self.length {
                    return;
                }
                deliver(std::mem::take(message));
                (data, self.message, self.length, self.length_bytes) = (rest, None, 0, 0);
            }
            let Some(&byte) = data.split_off_first() else {
                return;
            };
            self.length |= usize::from(byte & 127) << (7 * self.length_bytes);
            self.length_bytes += 1;
            if byte < 128 || self.length_bytes == 4 {
                // Only a faulty sender passes the limit, and it garbles only its own messages.
                self.length = self.length.min(MAX_RELIABLE_LEN);
                self.message = Some(Vec::new());
            }
        }
    }
}
