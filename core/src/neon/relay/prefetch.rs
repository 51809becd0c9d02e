//! Reads what `route` will, a step at a time for a run of packets.

use std::hint::black_box;

use super::Relay;
use crate::Peer;
use crate::collections::Step;
use crate::neon::wire::{EVERYONE, HEADER_LEN};

impl Relay {
    pub fn prefetch<'a>(&self, packets: impl Iterator<Item = (&'a Peer, &'a [u8])>) {
        let (mut senders, mut sessions) = (Step::new(), Step::new());
        for (from, bytes) in packets {
            if let (Some(at), Some(&to)) = (self.seats.get(from), bytes.get(HEADER_LEN - 1)) {
                senders.push((at, to));
            }
        }
        for &(at, to) in &senders {
            if let Some(session) = self.sessions.get(at.session) {
                black_box((session.clients(), session.seats().len(), session.id));
                sessions.push((session, [at.id, to]));
            }
        }
        for &(session, ids) in &sessions {
            for id in ids.into_iter().filter(|&id| id != EVERYONE) {
                black_box(session.seat(id).map(|seat| (seat.peer, seat.seated_at)));
            }
        }
    }
}
