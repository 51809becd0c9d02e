//! One property of many rooms, in order, so that any interval of values is quickly a set of rooms.
//!
//! The entries are cut into chunks, and each chunk has the set of all rooms before it. The rooms
//! between two positions are then the difference of two such sets, corrected by part of a chunk.
//! That costs the same however many rooms are in the interval.

use std::ops::RangeInclusive;

/// A larger chunk is split. Larger chunks make lookups slower, and smaller ones take more memory.
const MAX_CHUNK: usize = if cfg!(test) { 8 } else { 2048 };
const MIN_CHUNK: usize = MAX_CHUNK / 4;

/// A room's number in its pool.
pub(super) type Slot = u32;

/// A set of slots, with a bit for each.
#[derive(Clone, Default)]
pub(super) struct SlotSet(Vec<u64>);

impl SlotSet {
    pub fn with_capacity(slots: usize) -> Self {
        Self(vec![0; slots.div_ceil(64)])
    }

    pub fn contains(&self, slot: Slot) -> bool {
        (self.0.get(slot as usize / 64)).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }

    pub fn toggle(&mut self, slot: Slot) {
        let index = slot as usize / 64;
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        self.0[index] ^= 1 << (slot % 64);
    }

    fn toggle_each(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.toggle(slot));
    }

    /// `other` has no slot beyond this set's capacity.
    fn toggle_set(&mut self, other: &Self) {
        (self.0.iter_mut().zip(&other.0)).for_each(|(word, other)| *word ^= other);
    }

    /// Keeps what `other` has too, and empties `other`. Both have the same capacity.
    pub fn intersect_and_clear(&mut self, other: &mut Self) {
        (self.0.iter_mut().zip(&mut other.0))
            .for_each(|(word, other)| *word &= std::mem::take(other));
    }

    fn intersects(&self, other: &Self) -> bool {
        // Blocks with no branch inside compile to vector instructions.
        let mut blocks = self.0.chunks(64).zip(other.0.chunks(64));
        blocks.any(|(a, b)| a.iter().zip(b).fold(0, |any, (a, b)| any | a & b) != 0)
    }

    pub fn is_empty(&self) -> bool {
        !(self.0.chunks(64)).any(|block| block.iter().fold(0, |any, word| any | word) != 0)
    }

    pub fn iter_from(&self, first: Slot) -> impl Iterator<Item = Slot> {
        let words = (0..).zip(&self.0).skip(first as usize / 64);
        let slots = words
            .filter(|(_, word)| **word != 0)
            .flat_map(|(index, &word)| {
                let rests = std::iter::successors(Some(word), |rest| {
                    Some(rest & (rest - 1)).filter(|&it| it != 0)
                });
                rests.map(move |rest| index * 64 + rest.trailing_zeros())
            });
        slots.skip_while(move |&slot| slot < first)
    }
}

/// Sorted by value, and then by slot. A slot is in it at most once.
#[derive(Default)]
pub(super) struct Column {
    /// None is empty.
    chunks: Vec<Chunk>,
}

#[derive(Default)]
struct Chunk {
    /// The slots of all earlier chunks.
    before: SlotSet,
    /// Of its last entry, so that a search among chunks reads no entries.
    last: (u64, Slot),
    values: Vec<u64>,
    slots: Vec<Slot>,
}

/// A chunk's index, and an offset in it.
type Position = (usize, usize);

/// The entries with the values of one interval. It is not empty.
pub(super) struct Span(Position, Position);

impl Chunk {
    fn offset(&self, entry: (u64, Slot)) -> usize {
        let start = self.values.partition_point(|&value| value < entry.0);
        let equal = self.values[start..].partition_point(|&value| value == entry.0);
        start + self.slots[start..start + equal].partition_point(|&slot| slot < entry.1)
    }

    fn update_last(&mut self) {
        if let Some((&value, &slot)) = self.values.last().zip(self.slots.last()) {
            self.last = (value, slot);
        }
    }
}

impl Column {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Where an entry is, or would go. The column is not empty.
    fn position(&self, entry: (u64, Slot)) -> Position {
        let index = self.chunks.partition_point(|chunk| chunk.last < entry);
        let index = index.min(self.chunks.len() - 1);
        (index, self.chunks[index].offset(entry))
    }

    /// Gives a slot its first value, another value, or none.
    pub fn replace(&mut self, slot: Slot, old: Option<u64>, new: Option<u64>) {
        if old == new {
            return;
        }
        if self.chunks.is_empty() {
            self.chunks = vec![Chunk::default()];
        }
        let from = old.map(|value| {
            let (index, offset) = self.position((value, slot));
            let chunk = &mut self.chunks[index];
            chunk.values.remove(offset);
            chunk.slots.remove(offset);
            chunk.update_last();
            index
        });
        let to = new.map(|value| {
            let (index, offset) = self.position((value, slot));
            let chunk = &mut self.chunks[index];
            chunk.values.insert(offset, value);
            chunk.slots.insert(offset, slot);
            chunk.update_last();
            index
        });
        let mut ends = [from, to].map(|index| index.map_or(self.chunks.len(), |it| it + 1));
        ends.sort_unstable();
        for chunk in &mut self.chunks[ends[0]..ends[1]] {
            chunk.before.toggle(slot);
        }
        // The later chunk goes first, since its change moves no earlier one.
        for index in [from.max(to), from.min(to)].into_iter().flatten() {
            self.rebalance(index);
        }
    }

    fn rebalance(&mut self, mut index: usize) {
        let Some(len) = self.chunks.get(index).map(|chunk| chunk.slots.len()) else {
            return;
        };
        if len < MIN_CHUNK && self.chunks.len() > 1 {
            index = index.saturating_sub(1);
            let next = self.chunks.remove(index + 1);
            let chunk = &mut self.chunks[index];
            chunk.values.extend(next.values);
            chunk.slots.extend(next.slots);
            chunk.update_last();
        }
        let chunk = &mut self.chunks[index];
        if chunk.slots.is_empty() {
            self.chunks.clear();
        } else if chunk.slots.len() > MAX_CHUNK {
            let half = chunk.slots.len() / 2;
            let mut next = Chunk {
                before: chunk.before.clone(),
                last: chunk.last,
                values: chunk.values.split_off(half),
                slots: chunk.slots.split_off(half),
            };
            next.before.toggle_each(&chunk.slots);
            chunk.update_last();
            self.chunks.insert(index + 1, next);
        }
    }

    pub fn span(&self, values: RangeInclusive<u64>) -> Option<Span> {
        if self.is_empty() {
            return None;
        }
        let start = self.position((*values.start(), 0));
        let end = self.position((*values.end(), Slot::MAX));
        (start < end).then_some(Span(start, end))
    }

    /// Adds a span's slots to a set that has none of them.
    pub fn add_to(&self, set: &mut SlotSet, &Span(start, end): &Span) {
        if start.0 == end.0 {
            return set.toggle_each(&self.chunks[start.0].slots[start.1..end.1]);
        }
        for (index, offset) in [start, end] {
            let chunk = &self.chunks[index];
            let (head, tail) = chunk.slots.split_at(offset);
            let (whole, part) = match self.chunks.get(index + 1) {
                Some(next) if tail.len() < head.len() => (&next.before, tail),
                _ => (&chunk.before, head),
            };
            set.toggle_set(whole);
            set.toggle_each(part);
        }
    }

    /// The slot of `set` with the lowest value. All of `set` is in `span`.
    pub fn first_of(&self, set: &SlotSet, &Span(start, end): &Span) -> Option<Slot> {
        let find = |slots: &[Slot]| slots.iter().copied().find(|&slot| set.contains(slot));
        find(&self.chunks[start.0].slots[start.1..]).or_else(|| {
            let later = &self.chunks[start.0 + 1..=end.0];
            let index = later.partition_point(|chunk| !chunk.before.intersects(set));
            find(&self.chunks[start.0 + index].slots)
        })
    }
}
