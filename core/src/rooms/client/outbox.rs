use std::collections::VecDeque;
use std::ops::Range;

use super::Transmit;
use crate::Frame;

/// What the driver has yet to take. Frames share two buffers, so sending allocates nothing.
#[derive(Default)]
pub(super) struct Outbox {
    queue: VecDeque<Queued>,
    text: String,
    binary: Vec<u8>,
    /// How much of each buffer the driver has taken.
    taken: (usize, usize),
}

enum Queued {
    Text(usize),
    Binary(usize),
    Socket(Transmit<'static>),
}

impl Outbox {
    pub fn bytes(&self) -> usize {
        self.text.len() - self.taken.0 + self.binary.len() - self.taken.1 + self.queue.len()
    }

    pub fn push_text(&mut self, write: impl FnOnce(&mut String)) {
        if self.taken.0 * 2 >= self.text.len() {
            self.text.drain(..std::mem::take(&mut self.taken.0));
        }
        let start = self.text.len();
        write(&mut self.text);
        self.queue.push_back(Queued::Text(self.text.len() - start));
    }

    pub fn push_binary(&mut self, bytes: &[u8]) {
        if self.taken.1 * 2 >= self.binary.len() {
            self.binary.drain(..std::mem::take(&mut self.taken.1));
        }
        self.binary.extend_from_slice(bytes);
        self.queue.push_back(Queued::Binary(bytes.len()));
    }

    pub fn push(&mut self, transmit: Transmit<'static>) {
        self.queue.push_back(Queued::Socket(transmit));
    }

    pub fn pop(&mut self) -> Option<Transmit<'_>> {
        fn take(taken: &mut usize, len: usize) -> Range<usize> {
            *taken += len;
            *taken - len..*taken
        }
        Some(match self.queue.pop_front()? {
            Queued::Text(len) => {
                Transmit::Frame(Frame::Text(&self.text[take(&mut self.taken.0, len)]))
            }
            Queued::Binary(len) => {
                Transmit::Frame(Frame::Binary(&self.binary[take(&mut self.taken.1, len)]))
            }
            Queued::Socket(transmit) => transmit,
        })
    }
}
