use std::collections::VecDeque;
use std::ops::Range;

use crate::neon::wire::{Body, Packet};

/// Packets waiting for the socket, in one reused buffer.
#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    packets: VecDeque<Range<usize>>,
    sequence: u16,
}

impl Outbox {
    pub fn push(&mut self, packet: Packet<'_>) {
        if self.packets.is_empty() {
            self.bytes.clear();
        }
        let start = self.bytes.len();
        packet.write(&mut self.bytes);
        self.packets.push_back(start..self.bytes.len());
    }

    /// Pushes a packet under the next number of the counter for all that is not reliable.
    pub fn numbered(&mut self, sender: u8, destination: u8, body: Body<'_>) {
        self.sequence = self.sequence.wrapping_add(1);
        self.push(Packet {
            sequence: self.sequence,
            sender,
            destination,
            body,
        });
    }

    pub fn pop(&mut self) -> Option<&[u8]> {
        self.packets.pop_front().map(|range| &self.bytes[range])
    }

    pub fn clear(&mut self) {
        self.packets.clear();
    }
}
