//! A limit on the bytes that one worker holds for all of its connections.

use std::collections::BTreeSet;

use lanternfish_core::Time;

/// Bytes held for connections, by slot. Past the limit, whichever has made no progress for longest
/// is closed first, so a connection that stalls cannot crowd out one that moves.
pub(super) struct MemoryBudget {
    limit: usize,
    total: usize,
    by_age: BTreeSet<(Time, usize)>,
}

/// One connection's part of a budget.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    bytes: usize,
    since: Time,
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            total: 0,
            by_age: BTreeSet::new(),
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Records that `slot` now holds `bytes`. Holding fewer than before is progress.
    #[inline]
    pub fn record(&mut self, now: Time, slot: usize, usage: &mut Usage, bytes: usize) {
        if bytes == usage.bytes {
            return;
        }
        if usage.bytes == 0 || bytes < usage.bytes {
            self.by_age.remove(&(usage.since, slot));
            usage.since = now;
            self.by_age.extend((bytes > 0).then_some((now, slot)));
        }
        self.total = self.total - usage.bytes + bytes;
        usage.bytes = bytes;
    }

    /// The slot to close, while the total is over the limit.
    pub fn excess(&self) -> Option<usize> {
        let oldest = self.by_age.first().filter(|_| self.total > self.limit);
        oldest.map(|&(_, slot)| slot)
    }
}
