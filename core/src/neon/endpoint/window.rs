//! Finds duplicates among one sender's reliable packets.

use std::time::Duration;

use crate::Time;
use crate::neon::wire::precedes;

/// Half of the sequence space: everything that counts as older than the newest.
const SPAN: usize = 1 << 15;
/// Longer than any sender repeats, and shorter than a host waits to give an id to someone else.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Window {
    /// One bit for each sequence; empty before the first packet.
    seen: Vec<u64>,
    newest: u16,
    last_packet_at: Time,
}

impl Window {
    /// Records a sequence, and returns whether it is new.
    pub fn insert(&mut self, now: Time, sequence: u16) -> bool {
        if self.seen.is_empty() || now.since(self.last_packet_at) > MEMORY {
            self.seen = vec![0; SPAN / 64];
            self.newest = sequence;
        }
        self.last_packet_at = now;
        while precedes(self.newest, sequence) {
            self.newest = self.newest.wrapping_add(1);
            let (word, bit) = locate(self.newest);
            self.seen[word] &= !bit;
        }
        let (word, bit) = locate(sequence);
        let new = self.seen[word] & bit == 0;
        self.seen[word] |= bit;
        new
    }
}

fn locate(sequence: u16) -> (usize, u64) {
    (usize::from(sequence) % SPAN / 64, 1 << (sequence % 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_packets_are_new_once_on_every_lap_of_the_sequence() {
        let mut window = Window::default();
        for pair in (0..200_000_u32).step_by(2) {
            let (early, late) = ((pair + 1) as u16, pair as u16);
            let fresh = [early, late, late, early].map(|s| window.insert(Time::ZERO, s));
            assert_eq!(fresh, [true, true, false, false], "at {pair}");
        }
    }
}
