//! Puts the packets for several peers in few datagrams. Equal bodies are written once.

use std::collections::VecDeque;
use std::ops::Range;

use super::Route;
use super::staging::IdSet;
use super::wire::{Entry, MAX_DATAGRAM_LEN, MAX_ENTRIES, Section, write_header};
use crate::neon::wire::{EVERYONE, HEADER_LEN};

/// A packet for one peer. The ranges are in [`Packer::scratch`].
struct Part {
    route: Route,
    recipient: u8,
    entry: Range<usize>,
    body: Range<usize>,
}

#[derive(Default)]
pub struct Packer {
    /// This player's client id and tag.
    pub sender: (u8, u16),
    offsets: Vec<u8>,
    body: Vec<u8>,
    scratch: Vec<u8>,
    parts: Vec<Part>,
    /// Who has an entry in the last datagram, while more may be added to it.
    open: Option<IdSet>,
    output: Vec<u8>,
    datagrams: VecDeque<(Route, Range<usize>)>,
    /// The datagrams for the relay, and their bytes, since they were last counted.
    pub relayed: (usize, usize),
}

impl Packer {
    /// Empty buffers for the offsets and the body of the next packet.
    pub fn start(&mut self) -> (&mut Vec<u8>, &mut Vec<u8>) {
        self.offsets.clear();
        self.body.clear();
        (&mut self.offsets, &mut self.body)
    }

    /// Finishes that packet. Returns whether it has an ack, which is left out if it does not fit.
    pub fn add(&mut self, route: Route, recipient: u8, mut entry: Entry) -> bool {
        let is_same = |part: &&Part| self.scratch[part.body.clone()] == self.body;
        let body = match self.parts.iter().rev().find(is_same) {
            Some(part) => part.body.clone(),
            None => {
                self.scratch.extend_from_slice(&self.body);
                self.scratch.len() - self.body.len()..self.scratch.len()
            }
        };
        let start = self.scratch.len();
        let room = MAX_DATAGRAM_LEN - HEADER_LEN - Section::OVERHEAD - 2 - body.len();
        entry.write(&mut self.scratch);
        if self.scratch.len() - start + self.offsets.len() > room.min(255) {
            entry.ack = None;
            self.scratch.truncate(start);
            entry.write(&mut self.scratch);
        }
        self.scratch.extend_from_slice(&self.offsets);
        self.parts.push(Part {
            route,
            recipient,
            entry: start..self.scratch.len(),
            body,
        });
        entry.ack.is_some()
    }

    /// Writes the packets added since the last call, at most one for each peer.
    pub fn pack(&mut self) {
        let mut parts = std::mem::take(&mut self.parts);
        parts.sort_by_key(|part| (part.route != Route::Relay, part.body.start));
        for mut group in parts.chunk_by(|a, b| a.route == b.route && a.body == b.body) {
            while let Some(first) = group.first() {
                let (mut len, mut count) = (Section::OVERHEAD + first.body.len(), 0);
                for part in group.iter().take(MAX_ENTRIES) {
                    if count > 0 && HEADER_LEN + len + 2 + part.entry.len() > MAX_DATAGRAM_LEN {
                        break;
                    }
                    (len, count) = (len + 2 + part.entry.len(), count + 1);
                }
                self.write_section(&group[..count], len);
                group = &group[count..];
            }
        }
        parts.clear();
        self.parts = parts;
        self.scratch.clear();
    }

    fn write_section(&mut self, parts: &[Part], len: usize) {
        let first = &parts[0];
        let is_new = |open: &IdSet| !parts.iter().any(|part| open.contains(part.recipient));
        let last = self.datagrams.back();
        let fits = last.is_some_and(|(route, bytes)| {
            *route == first.route && bytes.len() + len <= MAX_DATAGRAM_LEN
        });
        let open = self.open.filter(|open| fits && is_new(open));
        let is_for_one = open.is_none() && parts.len() == 1;
        if self.datagrams.is_empty() {
            self.output.clear();
        }
        let before = self.output.len();
        if open.is_none() {
            let (id, tag) = self.sender;
            write_header(&mut self.output, tag, id, first.recipient);
            self.datagrams.push_back((first.route, before..before));
        }
        let entries = (parts.iter()).map(|it| (it.recipient, &self.scratch[it.entry.clone()]));
        Section::write(&mut self.output, entries, &self.scratch[first.body.clone()]);
        if let Some((_, bytes)) = self.datagrams.back_mut() {
            bytes.end = self.output.len();
            if !is_for_one {
                self.output[bytes.start + HEADER_LEN - 1] = EVERYONE;
            }
        }
        if first.route == Route::Relay {
            self.relayed.0 += usize::from(open.is_none());
            self.relayed.1 += self.output.len() - before;
        }
        let recipients = self.open.insert(open.unwrap_or_default());
        (parts.iter()).for_each(|part| recipients.insert(part.recipient));
    }

    /// Whether a datagram has been written that a few more entries could ride in.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn discard_relayed(&mut self) {
        self.datagrams.retain(|(route, _)| *route != Route::Relay);
    }

    pub fn pop(&mut self, is_wanted: impl Fn(Route) -> bool) -> Option<(Route, &[u8])> {
        let at = self.datagrams.iter().position(|it| is_wanted(it.0))?;
        let (route, bytes) = self.datagrams.remove(at)?;
        Some((route, &self.output[bytes]))
    }
}
