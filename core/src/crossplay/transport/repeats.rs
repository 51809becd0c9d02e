//! Copies of small reliable messages in the packets that follow them, so that a loss costs a frame
//! and not a round trip.

use std::collections::VecDeque;

use super::queue::{Content, Queue, Span};
use crate::Time;

const MAX_SPAN_LEN: usize = 1000;
const MAX_SPANS: usize = 64;
const MAX_CREDIT: usize = 16 << 10;
/// What each packet earns beyond its body: about the headers of a datagram and of its ack.
const CREDIT_PER_PACKET: usize = 100;

/// What a packet costs that has only copies.
const COST_PER_PACKET: usize = 50;

struct Repeat {
    span: Span,
    sent_at: Time,
    copies_sent: u8,
}

#[derive(Default)]
pub struct Repeats {
    /// Oldest first.
    recent: VecDeque<Repeat>,
    /// The bytes that may be spent on copies. New packets earn it, which at most doubles the traffic.
    credit: usize,
}

impl Repeats {
    /// Adds copies to a packet, and notes the spans that were already in it.
    ///
    /// Each span gets `copies`. If one from before `overdue` is still not acknowledged, a burst of
    /// loss may be going on, and all are repeated.
    pub fn fill(
        &mut self,
        now: Time,
        queue: &Queue,
        content: &mut Content,
        copies: u8,
        overdue: Time,
    ) {
        let is_acked = |it: &mut Repeat| queue.first_unacked(&it.span).is_none();
        while self.recent.pop_front_if(is_acked).is_some() {}
        let older = self.recent.len();
        let mut overhead = COST_PER_PACKET;
        if !content.is_empty() {
            overhead = 0;
            let used = Content::new(content.audience).room() - content.room();
            self.credit = (self.credit + used + CREDIT_PER_PACKET).min(MAX_CREDIT);
        }
        let small = content.spans().filter(|span| span.len() <= MAX_SPAN_LEN);
        self.recent.extend(small.map(|span| Repeat {
            span: span.clone(),
            sent_at: now,
            copies_sent: 0,
        }));

        let is_overdue = self.recent.front().is_some_and(|it| it.sent_at < overdue);
        let repeats_all = is_overdue && self.credit > MAX_CREDIT / 8;
        for repeat in self.recent.range_mut(..older).rev() {
            let is_wanted = repeats_all || repeat.copies_sent < copies;
            let is_wanted = is_wanted && repeat.span.audience == content.audience;
            if let Some(span) = is_wanted
                .then(|| queue.first_unacked(&repeat.span))
                .flatten()
                && span.len() <= self.credit.saturating_sub(overhead).min(content.room())
                && !content.is_full()
            {
                self.credit -= span.len() + std::mem::take(&mut overhead);
                content.add(span);
            }
            repeat.copies_sent = repeat.copies_sent.saturating_add(is_wanted.into());
        }
        self.recent
            .drain(..self.recent.len().saturating_sub(MAX_SPANS));
    }

    /// The newest span, if it is still owed a copy.
    pub fn owed(&self, copies: u8) -> Option<&Span> {
        let newest = self.recent.back().filter(|it| it.copies_sent < copies)?;
        Some(&newest.span)
    }
}
