//! The messages of the current burst, encoded once for all their recipients.

use std::ops::Range;

use super::stream::SMALL_LEN;
use super::wire::{Fragment, Frame, Kind, body_limit, put_varint};
use super::{Reliability, SendOptions};

/// A set of client ids.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct IdSet([u64; 4]);

impl IdSet {
    pub fn insert(&mut self, id: u8) {
        self.0[usize::from(id / 64)] |= 1 << (id % 64);
    }

    pub fn contains(&self, id: u8) -> bool {
        self.0[usize::from(id / 64)] >> (id % 64) & 1 == 1
    }

    pub fn audience(&self) -> Audience {
        let mix = |hash: u64, word: &u64| (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        match self.0.iter().map(|word| word.count_ones()).sum::<u32>() {
            0 | 1 => Audience::ONE,
            size => Audience {
                hash: (self.0.iter().fold(0, mix) >> 32) as u32,
                size: size.min(32) as u8,
            },
        }
    }
}

/// Tells which messages have the same recipients, so that they can share a body. Two sets with
/// the same hash only make packets that are not shared.
#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub struct Audience {
    hash: u32,
    /// How many recipients can share a section.
    pub size: u8,
}

impl Audience {
    pub const ONE: Self = Self { hash: 0, size: 1 };
}

/// Consecutive messages with the same recipients and options: a piece of a stream if they are
/// reliable, and otherwise frames that fit in one packet.
pub struct Batch {
    pub recipients: IdSet,
    pub options: SendOptions,
    pub bytes: Range<usize>,
}

#[derive(Default)]
pub struct Staging {
    pub batches: Vec<Batch>,
    pub bytes: Vec<u8>,
    next_message: u64,
}

impl Staging {
    pub fn push(&mut self, recipients: IdSet, options: SendOptions, message: &[u8]) {
        if options.reliability == Reliability::Reliable {
            let start = self.bytes.len();
            put_varint(&mut self.bytes, message.len() as u64);
            self.bytes.extend_from_slice(message);
            return self.add(recipients, options, start, SMALL_LEN);
        }
        let limit = body_limit(recipients.audience().size.into());
        let part_len = limit - Frame::OVERHEAD;
        let count = message.len().div_ceil(part_len).max(1);
        let latest = options.reliability == Reliability::Latest;
        let is_numbered = latest || count > 1;
        for index in 0..count {
            let kind = match is_numbered {
                false => Kind::Unreliable,
                true => Kind::Fragment(Fragment {
                    latest,
                    message: self.next_message,
                    index: index as u8,
                    count: count as u8,
                }),
            };
            let part = &message[index * part_len..message.len().min((index + 1) * part_len)];
            let start = self.bytes.len();
            Frame::write_head(&mut self.bytes, options.channel, kind, part.len());
            self.bytes.extend_from_slice(part);
            // The frames name their channels, so all channels share a batch.
            self.add(recipients, options.on_channel(0), start, limit);
        }
        self.next_message += u64::from(is_numbered);
    }

    /// Puts the bytes from `start` on in the last batch if they belong and fit, or in a new one.
    fn add(&mut self, recipients: IdSet, options: SendOptions, start: usize, limit: usize) {
        let end = self.bytes.len();
        match self.batches.last_mut() {
            Some(last)
                if (last.recipients, last.options) == (recipients, options)
                    && end - last.bytes.start <= limit =>
            {
                last.bytes.end = end;
            }
            _ => self.batches.push(Batch {
                recipients,
                options,
                bytes: start..end,
            }),
        }
    }

    pub fn clear(&mut self) {
        self.batches.clear();
        self.bytes.clear();
        self.bytes.shrink_to(8 * SMALL_LEN);
    }
}
