//! Reliable messages to one player.

use std::collections::VecDeque;
use std::sync::Arc;

use super::wire::{Fragment, MAX_FRAGMENT_LEN, Receipt, WINDOW};
use crate::Time;
use crate::neon::RoundTrip;

const BACKLOG: usize = 4096;

pub(super) struct Sender {
    stream: u32,
    /// The sequence of the queue's front.
    start: u32,
    queue: VecDeque<Waiting>,
}

struct Waiting {
    /// The whole message, shared by its fragments and its recipients.
    message: Arc<[u8]>,
    offset: usize,
    send_at: Time,
    sends: u32,
    held: bool,
}

impl Sender {
    pub fn new(stream: u32) -> Self {
        Self {
            stream,
            start: 0,
            queue: VecDeque::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn has_room_for(&self, message: &[u8]) -> bool {
        self.queue.len() + offsets(message).len() <= BACKLOG
    }

    pub fn push(&mut self, now: Time, message: &Arc<[u8]>) {
        self.queue.extend(offsets(message).map(|offset| Waiting {
            message: message.clone(),
            offset,
            send_at: now,
            sends: 0,
            held: false,
        }));
    }

    /// Drops the queue. One more sequence is skipped, so the recipient sees a gap even if it had all.
    pub fn abandon(&mut self) {
        let dropped = std::mem::take(&mut self.queue).len() as u32;
        self.start = self.start.wrapping_add(dropped + 1);
    }

    pub fn handle_receipt(&mut self, receipt: Receipt) {
        let arrived = receipt.next.wrapping_sub(self.start) as usize;
        let was_sent = |index| self.queue.get(index).is_some_and(|it| it.sends > 0);
        if receipt.stream != self.stream || !arrived.checked_sub(1).is_none_or(was_sent) {
            return;
        }
        self.queue.drain(..arrived);
        self.start = receipt.next;
        for (index, waiting) in self.in_flight() {
            waiting.held = index > 0 && waiting.sends > 0 && receipt.held >> index & 1 == 1;
        }
    }

    /// Makes all that is in flight due, as after a change of path.
    pub fn hurry(&mut self, now: Time) {
        for (_, waiting) in self.in_flight() {
            (waiting.send_at, waiting.sends) = (now, waiting.sends.min(1));
        }
    }

    /// Passes on what is due, and returns when more will be.
    pub fn transmit(
        &mut self,
        now: Time,
        round_trip: RoundTrip,
        mut send: impl FnMut(Fragment<'_>),
    ) -> Option<Time> {
        let (stream, start) = (self.stream, self.start);
        let missing = self.in_flight().filter(|(_, waiting)| !waiting.held);
        let deadlines = missing.map(|(behind, waiting)| {
            if waiting.send_at <= now {
                let rest = &waiting.message[waiting.offset..];
                send(Fragment {
                    stream,
                    sequence: start.wrapping_add(behind.into()),
                    behind,
                    first: waiting.offset == 0,
                    last: rest.len() <= MAX_FRAGMENT_LEN,
                    data: &rest[..rest.len().min(MAX_FRAGMENT_LEN)],
                });
                waiting.send_at = now + round_trip.repeat_after(waiting.sends);
                waiting.sends = waiting.sends.saturating_add(1);
            }
            waiting.send_at
        });
        deadlines.min()
    }

    fn in_flight(&mut self) -> impl Iterator<Item = (u8, &mut Waiting)> {
        (0..WINDOW as u8).zip(&mut self.queue)
    }
}

/// Where each fragment starts. An empty message has one too.
fn offsets(message: &[u8]) -> impl ExactSizeIterator<Item = usize> + use<> {
    (0..message.len().max(1)).step_by(MAX_FRAGMENT_LEN)
}
