//! Reliable messages from one player.

use std::collections::VecDeque;

use super::wire::{Fragment, MAX_RELIABLE_LEN, Receipt, WINDOW};

#[derive(Default)]
pub(super) struct Receiver {
    stream: Option<u32>,
    next: u32,
    /// The fragments from `next` on, as far as any has come.
    window: VecDeque<Option<Held>>,
    partial: Option<Vec<u8>>,
    owes_receipt: bool,
}

struct Held {
    first: bool,
    last: bool,
    data: Vec<u8>,
}

impl Receiver {
    /// Takes a fragment, and returns whether there is a gap before the messages that follow.
    pub fn handle(&mut self, fragment: Fragment<'_>) -> bool {
        let stream = Some(fragment.stream);
        if stream < self.stream {
            return false;
        }
        let start = fragment.sequence.wrapping_sub(fragment.behind.into());
        let restarts = stream > self.stream || start.wrapping_sub(self.next).cast_signed() > 0;
        let gap = restarts && (self.stream.is_some() || start != 0);
        if restarts {
            *self = Self {
                stream,
                next: start,
                ..Self::default()
            };
        }
        let index = fragment.sequence.wrapping_sub(self.next) as usize;
        if index < WINDOW {
            let len = self.window.len().max(index + 1);
            self.window.resize_with(len, || None);
            self.window[index].get_or_insert_with(|| Held {
                first: fragment.first,
                last: fragment.last,
                data: fragment.data.into(),
            });
        }
        self.owes_receipt = true;
        gap
    }

    pub fn poll_message(&mut self) -> Option<Vec<u8>> {
        loop {
            let Held { first, last, data } = self.window.pop_front_if(|it| it.is_some())??;
            self.next = self.next.wrapping_add(1);
            match &mut self.partial {
                _ if first => self.partial = Some(data),
                Some(partial) if partial.len() + data.len() <= MAX_RELIABLE_LEN => {
                    partial.extend(data);
                }
                _ => self.partial = None,
            }
            if let Some(message) = self.partial.take_if(|_| last) {
                return Some(message);
            }
        }
    }

    pub fn poll_receipt(&mut self) -> Option<Receipt> {
        let stream = self.stream.filter(|_| self.owes_receipt)?;
        self.owes_receipt = false;
        let bits = self.window.iter().rev().map(Option::is_some);
        Some(Receipt {
            stream,
            next: self.next,
            held: bits.fold(0, |held, bit| held << 1 | u64::from(bit)),
        })
    }
}
