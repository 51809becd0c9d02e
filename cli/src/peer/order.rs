//! Keeps each peer's input in order, although Neon's reliable packets may overtake each other.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lanternfish_core::neon::FIRST_GAME_TYPE;

/// A bare chunk, sent when all before it are acknowledged.
const BARE: u8 = FIRST_GAME_TYPE;
/// A chunk behind a `u32`: how many of either type its sender has sent before it.
const NUMBERED: u8 = FIRST_GAME_TYPE + 1;
pub const TYPES: [u8; 2] = [BARE, NUMBERED];

/// How long a missing chunk is waited for: as long as its sender repeats it.
const REPEAT_TIME: Duration = Duration::from_secs(20);
/// The same until a sender's numbering is known, since it may have begun before this peer joined.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const MAX_HELD: usize = 4096;

#[derive(Default)]
pub struct Numbering(u32);

impl Numbering {
    /// The type and payload of the next chunk's packet.
    pub fn next(&mut self, chunk: Vec<u8>, is_alone: bool) -> (u8, Vec<u8>) {
        let number = self.0;
        self.0 = number.wrapping_add(1);
        match is_alone {
            true => (BARE, chunk),
            false => (NUMBERED, [&number.to_le_bytes(), chunk.as_slice()].concat()),
        }
    }
}

/// By sender. Each method returns the bytes that can now be written.
#[derive(Default)]
pub struct Reordering(BTreeMap<u8, Sender>);

#[derive(Default)]
struct Sender {
    next: u32,
    is_numbering_known: bool,
    held: BTreeMap<u32, (Instant, Vec<u8>)>,
}

impl Reordering {
    pub fn insert(&mut self, now: Instant, from: u8, packet_type: u8, payload: &[u8]) -> Vec<u8> {
        let sender = self.0.entry(from).or_default();
        let mut ready = Vec::new();
        if let (NUMBERED, Some((number, chunk))) = (packet_type, payload.split_first_chunk()) {
            (sender.held).insert(u32::from_le_bytes(*number), (now, chunk.into()));
        } else {
            ready.extend(payload);
            sender.next = sender.next.wrapping_add(1);
        }
        sender.release(now, &mut ready);
        ready
    }

    /// Gives up on chunks that will not come.
    pub fn expire(&mut self, now: Instant) -> Vec<u8> {
        let mut ready = Vec::new();
        (self.0.values_mut()).for_each(|sender| sender.release(now, &mut ready));
        ready
    }

    pub fn remove(&mut self, from: u8) -> Vec<u8> {
        let held = self.0.remove(&from).unwrap_or_default().held;
        held.into_values().flat_map(|(_, chunk)| chunk).collect()
    }

    pub fn finish(mut self) -> Vec<u8> {
        (0..=u8::MAX).flat_map(|from| self.remove(from)).collect()
    }
}

impl Sender {
    fn release(&mut self, now: Instant, ready: &mut Vec<u8>) {
        while let Some((&number, (arrived_at, chunk))) = self.held.first_key_value() {
            let wait = if self.is_numbering_known {
                REPEAT_TIME
            } else {
                FIRST_WAIT
            };
            if number > self.next && now < *arrived_at + wait && self.held.len() <= MAX_HELD {
                return;
            }
            ready.extend(chunk);
            (self.next, self.is_numbering_known) = (self.next.max(number.wrapping_add(1)), true);
            self.held.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packets(text: &[u8], alone: &[u8]) -> Vec<(u8, Vec<u8>)> {
        let mut numbering = Numbering::default();
        Vec::from_iter(
            text.iter()
                .map(|it| numbering.next(vec![*it], alone.contains(it))),
        )
    }

    #[test]
    fn chunks_are_written_in_order_as_soon_as_they_can_be() {
        let (now, packets) = (Instant::now(), packets(b"abcde", b"ad"));
        let mut reordering = Reordering::default();
        let written =
            [2, 0, 1, 4, 3].map(|at| reordering.insert(now, 2, packets[at].0, &packets[at].1));
        assert_eq!(written, [&b""[..], b"a", b"bc", b"", b"de"]);
    }

    #[test]
    fn a_late_joiner_starts_from_the_first_chunk_that_it_gets() {
        let (now, packets) = (Instant::now(), packets(b"abcde", b"a"));
        let mut reordering = Reordering::default();
        for (packet_type, payload) in [&packets[3], &packets[2]] {
            assert_eq!(reordering.insert(now, 2, *packet_type, payload), b"");
        }
        assert_eq!(reordering.expire(now + FIRST_WAIT), b"cd");
        assert_eq!(
            reordering.insert(now + FIRST_WAIT, 2, NUMBERED, &packets[4].1),
            b"e"
        );
    }
}
