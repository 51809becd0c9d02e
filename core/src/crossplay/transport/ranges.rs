//! A set of numbers that are mostly consecutive.

use std::collections::VecDeque;
use std::ops::Range;

/// Sorted ranges, no two of which touch.
#[derive(Default)]
pub struct Ranges(VecDeque<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, mut new: Range<u64>) {
        let first = self.0.partition_point(|it| it.end < new.start);
        let after = self.0.partition_point(|it| it.start <= new.end);
        if first == after {
            return self.0.insert(first, new);
        }
        new.start = new.start.min(self.0[first].start);
        new.end = new.end.max(self.0[after - 1].end);
        self.0[first] = new;
        if first + 1 < after {
            self.0.drain(first + 1..after);
        }
    }

    /// The first stretch of `range` that is not in the set.
    pub fn first_missing(&self, mut range: Range<u64>) -> Option<Range<u64>> {
        let first = self.0.partition_point(|it| it.end <= range.start);
        for present in self.0.range(first..).take(2) {
            if present.start > range.start {
                range.end = range.end.min(present.start);
                break;
            }
            range.start = present.end;
        }
        (!range.is_empty()).then_some(range)
    }

    /// The lowest number that is not in the set.
    pub fn prefix_end(&self) -> u64 {
        (self.0.front().filter(|it| it.start == 0)).map_or(0, |it| it.end)
    }

    /// One more than the highest number.
    pub fn end(&self) -> u64 {
        self.0.back().map_or(0, |it| it.end)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.iter().rev()
    }

    /// Drops the lowest range if there are more than `limit`, and returns it.
    pub fn pop_beyond(&mut self, limit: usize) -> Option<Range<u64>> {
        let is_over = self.0.len() > limit;
        self.0.pop_front_if(|_| is_over)
    }
}
