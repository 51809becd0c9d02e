//! The game messages that did not reach a connection, and its reports of them.

use std::time::Duration;

use super::backlog::Origin;
use super::{Connection, version_filter};
use crate::Time;
use crate::rooms::wire::{Delivery, DeliveryCounts, Gap, GapReason, ServerMessage, Uuid};

/// Clients remember this many ranges that later data has not passed, and then discard all data.
const MAX_GAPS_AHEAD: usize = 1024;
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Losses {
    pub dropped: u64,
    /// The sender of each reported range that no later data has passed.
    pub gaps_ahead: Vec<Uuid>,
    /// As last reported.
    counts: DeliveryCounts,
    /// Senders whose data it was told, in the last second, that it cannot read.
    warned: Vec<(Uuid, Time)>,
}

impl Losses {
    /// Returns whether the connection should be warned about this sender.
    pub fn note_unreadable(&mut self, now: Time, from: Uuid) -> bool {
        self.dropped += 1;
        self.warned
            .retain(|&(_, at)| now.since(at) < WARNING_INTERVAL);
        let warn = self.warned.iter().all(|&(sender, _)| sender != from);
        self.warned.extend(warn.then_some((from, now)));
        warn
    }
}

impl Connection {
    pub(super) fn dropped(&self) -> u64 {
        self.losses.as_ref().map_or(0, |losses| losses.dropped)
    }

    #[inline]
    pub(super) fn count_delivered(&mut self, origin: &Origin) {
        if let Some(losses) = &mut self.losses {
            losses.gaps_ahead.retain(|&sender| sender != origin.from);
        }
        self.delivered[match origin.delivery {
            Delivery::Reliable => 0,
            Delivery::Latest(_) => 1,
            Delivery::Volatile => 2,
        }] += 1;
    }

    pub(super) fn can_take(&self, gaps: &[Gap]) -> bool {
        self.losses.as_ref().map_or(0, |it| it.gaps_ahead.len()) + gaps.len() <= MAX_GAPS_AHEAD
    }

    /// The counts of losses rise only here, so each rise matches the ranges that come with it.
    pub(super) fn report(&mut self, gaps: Vec<Gap>) -> Option<ServerMessage> {
        let Losses {
            counts, gaps_ahead, ..
        } = &mut **self.losses.get_or_insert_default();
        for gap in &gaps {
            gaps_ahead.push(gap.from_player);
            *match gap.reason {
                GapReason::LatestSuperseded => &mut counts.latest.superseded,
                GapReason::LatestDroppedFull => &mut counts.latest.dropped_full,
                GapReason::VolatileDropped => &mut counts.volatile.dropped,
                GapReason::UnsupportedFormat => &mut counts.reliable.unsupported_format,
            } += gap.to_seq - gap.from_seq + 1;
        }
        [
            counts.reliable.delivered,
            counts.latest.delivered,
            counts.volatile.delivered,
        ] = self.delivered;
        let report = ServerMessage::DeliveryReport {
            per_class: Box::new(*counts),
            gaps,
        };
        version_filter::message(report, self.profile.level)
    }
}
