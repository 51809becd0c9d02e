//! Reads what `route` will, a step at a time for a run of packets.

use std::hint::black_box;

use super::SeatRef;
use super::seat::Seat;
use crate::Peer;
use crate::collections::PREFETCH;
use crate::neon::wire::{EVERYONE, HEADER_LEN};
use crate::server::game::Games;

/// In a larger session, a broadcast overlaps its own waits for memory.
const SEATS_PREFETCHED: usize = 8;

impl Games {
    pub fn prefetch_packets<'a>(&mut self, packets: impl Iterator<Item = (&'a Peer, &'a [u8])>) {
        let mut destinations = [EVERYONE; PREFETCH];
        self.relay.expected.clear();
        for (to, (from, bytes)) in destinations.iter_mut().zip(packets) {
            *to = bytes.get(HEADER_LEN - 1).copied().unwrap_or(EVERYONE);
            self.relay.expected.push(self.likely_seat_of(from));
        }
        let sessions = self
            .relay
            .expected
            .iter()
            .zip(destinations)
            .filter_map(|(&at, to)| Some((self.table.session(at?.session)?, at?.id, to)));
        for (session, ..) in sessions.clone() {
            black_box((session.clients(), session.seats().len(), session.id));
        }
        for (session, from, to) in sessions {
            if to == EVERYONE {
                session
                    .seats()
                    .iter()
                    .take(SEATS_PREFETCHED)
                    .for_each(Seat::prefetch);
            } else {
                [from, to]
                    .into_iter()
                    .filter_map(|id| session.seat(id))
                    .for_each(Seat::prefetch);
            }
        }
        self.relay.expected.reverse();
    }

    /// The same as `seat_of`, but quicker where the guess is right.
    #[inline(always)]
    pub(crate) fn seat_of_sender(&self, peer: &Peer, expected: Option<SeatRef>) -> Option<SeatRef> {
        let guess = expected.or_else(|| self.likely_seat_of(peer))?;
        match self.sits_at(peer, guess) {
            true => Some(guess),
            false => self.seat_of(peer),
        }
    }

    /// Where `peer` sits, unless another has the same digest. This reads no seat.
    #[inline(always)]
    fn likely_seat_of(&self, peer: &Peer) -> Option<SeatRef> {
        self.relay.seats.find(peer, |_| true)
    }
}
