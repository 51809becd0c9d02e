//! Every v3 message is delivered once and in order, or was reported missing beforehand.

use std::collections::BTreeMap;

use super::membership::Membership;
use super::{Verdict, broken, ensure};
use crate::rooms::wire::{DeliveryCounts, Gap, GapReason, Player, Stamp};

const MOST_GAPS_IN_A_REPORT: usize = 256;
const MOST_GAPS_AHEAD: usize = 1024;

/// One sender's messages, as one recipient gets them.
pub(super) struct Stream {
    /// Absent under v2.
    epoch: Option<u32>,
    last: u64,
    /// The first and last number of each range that no data has passed yet.
    gaps: BTreeMap<u64, u64>,
}

impl Stream {
    pub fn new(player: &Player) -> Self {
        Self {
            epoch: player.epoch,
            last: player.seq.unwrap_or(0),
            gaps: BTreeMap::new(),
        }
    }

    pub fn deliver(&mut self, stamp: Option<Stamp>) -> Verdict {
        let Some(Stamp { epoch, seq }) = stamp else {
            return Ok(());
        };
        self.pass_gaps();
        let is_next = self.epoch == Some(epoch) && seq == self.last + 1;
        ensure!(
            is_next,
            Delivery,
            "message {seq} of epoch {epoch} follows {} of {:?}",
            self.last,
            self.epoch
        );
        self.last = seq;
        Ok(())
    }

    /// Clients discard data that comes after its sender has left, so none may be outstanding.
    pub fn check_end(&mut self, epoch: Option<u32>, final_seq: Option<u64>) -> Verdict {
        self.pass_gaps();
        let is_complete = epoch == self.epoch
            && final_seq.is_none_or(|end| end == self.last)
            && self.gaps.is_empty();
        ensure!(
            is_complete,
            Delivery,
            "a player left at {final_seq:?}, and {} is accounted for",
            self.last
        );
        Ok(())
    }

    fn pass_gaps(&mut self) {
        while let Some(end) = self.gaps.remove(&(self.last + 1)) {
            self.last = end;
        }
    }

    fn report(&mut self, gap: &Gap) -> Verdict {
        let before = self
            .gaps
            .range(..=gap.to_seq)
            .next_back()
            .map_or(self.last, |(_, &end)| end);
        let is_new =
            self.epoch == Some(gap.epoch) && before < gap.from_seq && gap.from_seq <= gap.to_seq;
        ensure!(
            is_new,
            OfficialClient,
            "{gap:?} covers what is delivered or reported"
        );
        self.gaps.insert(gap.from_seq, gap.to_seq);
        Ok(())
    }
}

/// The reports that one connection has had.
#[derive(Default)]
pub(super) struct Reports {
    counts: DeliveryCounts,
    may_warn: bool,
}

impl Reports {
    pub fn check(
        &mut self,
        counts: &DeliveryCounts,
        gaps: &[Gap],
        membership: Option<&mut Membership>,
    ) -> Verdict {
        ensure!(
            gaps.len() <= MOST_GAPS_IN_A_REPORT,
            OfficialClient,
            "a report has {} gaps",
            gaps.len()
        );
        for (reason, count) in missing(&self.counts)
            .into_iter()
            .zip(missing(counts))
            .map(|(old, new)| (new.0, new.1.checked_sub(old.1)))
        {
            let listed = gaps.iter().filter(|gap| gap.reason == reason);
            let listed: u64 = listed
                .map(|gap| (gap.to_seq + 1).saturating_sub(gap.from_seq))
                .sum();
            ensure!(
                count == Some(listed),
                OfficialClient,
                "{reason} rose by {count:?}, with {listed} listed"
            );
            self.may_warn |= reason == GapReason::UnsupportedFormat && listed > 0;
        }
        let none_fell = delivered(&self.counts)
            .iter()
            .zip(delivered(counts))
            .all(|(&old, new)| old <= new);
        ensure!(none_fell, OfficialClient, "a counter fell in {counts:?}");
        self.counts = *counts;

        let membership =
            membership.ok_or_else(|| broken!(OfficialClient, "a report outside a room"))?;
        gaps.iter()
            .try_for_each(|gap| membership.stream(gap.from_player)?.report(gap))?;
        let ahead: usize = membership
            .players
            .values()
            .map(|stream| stream.gaps.len())
            .sum();
        ensure!(
            ahead <= MOST_GAPS_AHEAD,
            OfficialClient,
            "{ahead} gaps wait for later data"
        );
        Ok(())
    }

    /// Each warning of unreadable data must follow a new report of some.
    pub fn check_warning(&mut self) -> Verdict {
        ensure!(
            std::mem::take(&mut self.may_warn),
            OfficialClient,
            "a warning of unreadable data has no report"
        );
        Ok(())
    }
}

fn missing(
    DeliveryCounts {
        reliable,
        latest,
        volatile,
    }: &DeliveryCounts,
) -> [(GapReason, u64); 4] {
    let unreadable =
        reliable.unsupported_format + latest.unsupported_format + volatile.unsupported_format;
    [
        (GapReason::LatestSuperseded, latest.superseded),
        (GapReason::LatestDroppedFull, latest.dropped_full),
        (GapReason::VolatileDropped, volatile.dropped),
        (GapReason::UnsupportedFormat, unreadable),
    ]
}

fn delivered(counts: &DeliveryCounts) -> [u64; 3] {
    [
        counts.reliable.delivered,
        counts.latest.delivered,
        counts.volatile.delivered,
    ]
}
