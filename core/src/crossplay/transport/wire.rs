//! Packet format 2: what members put in Neon game packets. `docs/transport.md` is the reference.

use std::ops::Range;

use smallvec::SmallVec;

use super::staging::IdSet;
use crate::neon::wire::{Body, EVERYONE, HEADER_LEN, Packet};

/// The longest datagram before encryption. With DTLS it is just under 1,200 bytes.
pub const MAX_DATAGRAM_LEN: usize = 1160;
/// The Neon packet type.
pub const PACKET_TYPE: u8 = 0x13;
/// The most recipients of one section.
pub const MAX_ENTRIES: usize = 32;
/// The most runs of received packets in one ack.
pub const MAX_ACK_RUNS: usize = 8;
/// The most fragments of one unreliable message.
pub const MAX_FRAGMENTS: usize = 32;

const HAS_ACK: u8 = 4;
const HAS_GENERATION: u8 = 8;

/// A member's packet, and its sections.
pub fn parse(bytes: &[u8]) -> Option<(Packet<'_>, Reader<'_>)> {
    let packet = Packet::parse(bytes).ok()?;
    match packet.body {
        Body::Game {
            packet_type: PACKET_TYPE,
            payload,
        } => Some((packet, Reader(payload))),
        _ => None,
    }
}

/// The client id of a packet's author. The relay puts it where the destination was.
pub fn author(packet: &Packet<'_>) -> u8 {
    match packet.sender {
        EVERYONE => packet.destination,
        sender => sender,
    }
}

/// The relay's part: calls `send` with a packet for each recipient, which has only that recipient's
/// entry and body. Returns false on reaching anything malformed, or a recipient's second entry.
///
/// These packets name the relay as their sender. No peer can, so none can forge one that is joined
/// to another, and [`is_joinable`] needs nothing but the bytes.
pub fn split(packet: Packet<'_>, buffer: &mut Vec<u8>, mut send: impl FnMut(u8, &[u8])) -> bool {
    let Body::Game {
        payload: sections, ..
    } = packet.body
    else {
        return false;
    };
    if HEADER_LEN + sections.len() > MAX_DATAGRAM_LEN {
        return false;
    }
    buffer.clear();
    write_header(buffer, packet.sequence, EVERYONE, packet.sender);
    let (mut sections, mut served) = (Reader(sections), IdSet::default());
    while let Some(section) = sections.section() {
        for entry @ (recipient, _) in section.entries() {
            if served.contains(recipient) {
                return false;
            }
            served.insert(recipient);
            buffer.truncate(HEADER_LEN);
            Section::write(buffer, [entry].into_iter(), section.body);
            send(recipient, buffer);
        }
    }
    sections.0.is_empty()
}

/// Whether the server sent this packet to a member, who can read several such in one datagram of up
/// to [`MAX_DATAGRAM_LEN`] bytes. A driver that has several for one member may join them end to end.
#[inline]
pub fn is_joinable(packet: &[u8]) -> bool {
    matches!(packet, [_, _, _, PACKET_TYPE, _, _, EVERYONE, ..])
}

pub fn write_header(out: &mut Vec<u8>, tag: u16, sender: u8, destination: u8) {
    let body = Body::Game {
        packet_type: PACKET_TYPE,
        payload: &[],
    };
    Packet {
        sequence: tag,
        sender,
        destination,
        body,
    }
    .write(out);
}

/// Reads fields from the front of some bytes.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn bytes(&mut self, len: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(len).ok()?)
    }

    /// At most seven bytes, so that sums cannot overflow and JavaScript reads them exactly.
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..49).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 127) << shift;
            if byte < 128 {
                return Some(value);
            }
        }
        None
    }

    fn prefixed(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?;
        self.bytes(len)
    }

    /// The next section of a packet's payload. If there is none, nothing is consumed.
    pub fn section(&mut self) -> Option<Section<'a>> {
        let mut rest = *self;
        let count = rest.u8().filter(|&it| usize::from(it) <= MAX_ENTRIES)?;
        let start = rest.0;
        for _ in 0..count {
            rest.entry()?;
        }
        let entries = Reader(&start[..start.len() - rest.0.len()]);
        let body = rest.prefixed().filter(|it| it.len() <= MAX_DATAGRAM_LEN)?;
        *self = rest;
        Some(Section { entries, body })
    }

    fn entry(&mut self) -> Option<(u8, &'a [u8])> {
        let [recipient, len] = [self.u8()?, self.u8()?];
        Some((recipient, self.bytes(len.into())?))
    }
}

pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 128 {
        out.push(value as u8 | 128);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A body, and an entry for each member that it is for.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    entries: Reader<'a>,
    pub body: &'a [u8],
}

impl<'a> Section<'a> {
    /// Each recipient's client id and entry.
    pub fn entries(mut self) -> impl Iterator<Item = (u8, &'a [u8])> {
        std::iter::from_fn(move || self.entries.entry())
    }

    pub fn write<'e>(
        out: &mut Vec<u8>,
        entries: impl Iterator<Item = (u8, &'e [u8])>,
        body: &[u8],
    ) {
        let count_at = out.len();
        out.push(0);
        for (recipient, entry) in entries {
            out[count_at] += 1;
            out.extend([recipient, entry.len() as u8]);
            out.extend_from_slice(entry);
        }
        put_varint(out, body.len() as u64);
        out.extend_from_slice(body);
    }

    /// What a section adds to its entries and body, at most.
    pub const OVERHEAD: usize = 3;
}

/// The longest body that leaves room for the usual entries of this many recipients.
pub fn body_limit(recipients: usize) -> usize {
    let entries = 24 + 16 * recipients.clamp(1, MAX_ENTRIES);
    MAX_DATAGRAM_LEN - HEADER_LEN - Section::OVERHEAD - entries
}

/// How soon the sender wants a packet acknowledged.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Urgency {
    Lazy = 1,
    Soon = 2,
    Now = 3,
}

/// Which packets have arrived.
#[derive(Debug, PartialEq)]
pub struct Ack {
    /// How long ago the newest arrived, in units of 100 µs.
    pub delay: u64,
    /// Newest first, and never empty.
    pub runs: SmallVec<[Range<u64>; MAX_ACK_RUNS]>,
}

impl Ack {
    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (delay, count) = (reader.varint()?, usize::from(reader.u8()?));
        if !(1..=MAX_ACK_RUNS).contains(&count) {
            return None;
        }
        let mut runs = SmallVec::<[Range<u64>; MAX_ACK_RUNS]>::new();
        for _ in 0..count {
            let end = match runs.last() {
                None => reader.varint()?,
                Some(newer) => newer.start.checked_sub(reader.varint()?)?,
            };
            runs.push(end.checked_sub(reader.varint()?)?..end);
        }
        Some(Self { delay, runs })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_varint(out, self.delay);
        out.push(self.runs.len() as u8);
        let mut newer_start = None;
        for run in &self.runs {
            put_varint(out, newer_start.map_or(run.end, |start| start - run.end));
            put_varint(out, run.end - run.start);
            newer_start = Some(run.start);
        }
    }
}

/// The part of a packet that is for one recipient. The offsets of the body's segments follow it.
#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Names the recipient's process.
    pub tag: u16,
    /// Rises each time the sender gives up on reliable messages.
    pub generation: u64,
    pub ack: Option<Ack>,
    /// A packet without a number is not acknowledged, and its body is ignored.
    pub number: Option<(u64, Urgency)>,
}

impl Entry {
    pub fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let flags = reader.u8()?;
        Some(Self {
            tag: u16::from_le_bytes([reader.u8()?, reader.u8()?]),
            generation: match flags & HAS_GENERATION {
                0 => 0,
                _ => reader.varint()?,
            },
            ack: match flags & HAS_ACK {
                0 => None,
                _ => Some(Ack::read(reader)?),
            },
            number: match flags & 3 {
                0 => None,
                1 => Some((reader.varint()?, Urgency::Lazy)),
                2 => Some((reader.varint()?, Urgency::Soon)),
                _ => Some((reader.varint()?, Urgency::Now)),
            },
        })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let flags = self.number.map_or(0, |(_, urgency)| urgency as u8)
            + u8::from(self.ack.is_some()) * HAS_ACK
            + u8::from(self.generation > 0) * HAS_GENERATION;
        out.push(flags);
        out.extend(self.tag.to_le_bytes());
        if self.generation > 0 {
            put_varint(out, self.generation);
        }
        if let Some(ack) = &self.ack {
            ack.write(out);
        }
        if let Some((number, _)) = self.number {
            put_varint(out, number);
        }
    }
}

/// One item of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame<'a> {
    pub channel: u8,
    pub kind: Kind,
    pub data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Bytes of the channel's reliable stream. The entry has their offset.
    Segment,
    /// A whole unreliable message.
    Unreliable,
    Fragment(Fragment),
}

/// A part of an unreliable message that is long or `latest`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fragment {
    pub latest: bool,
    /// Rises with each such message from the sender.
    pub message: u64,
    pub index: u8,
    pub count: u8,
}

impl<'a> Frame<'a> {
    /// What a frame adds to its data, at most.
    pub const OVERHEAD: usize = 12;

    pub fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let first = reader.u8()?;
        let kind = match first >> 4 {
            0 => Kind::Segment,
            1 => Kind::Unreliable,
            kind @ (2 | 3) => {
                let (message, index, count) = (reader.varint()?, reader.u8()?, reader.u8()?);
                if index >= count || usize::from(count) > MAX_FRAGMENTS {
                    return None;
                }
                Kind::Fragment(Fragment {
                    latest: kind == 3,
                    message,
                    index,
                    count,
                })
            }
            _ => return None,
        };
        Some(Self {
            channel: first & 15,
            kind,
            data: reader.prefixed()?,
        })
    }

    /// Writes all of a frame but its `len` bytes of data.
    pub fn write_head(out: &mut Vec<u8>, channel: u8, kind: Kind, len: usize) {
        match kind {
            Kind::Segment => out.push(channel),
            Kind::Unreliable => out.push(0x10 | channel),
            Kind::Fragment(fragment) => {
                out.push(if fragment.latest { 0x30 } else { 0x20 } | channel);
                put_varint(out, fragment.message);
                out.extend([fragment.index, fragment.count]);
            }
        }
        put_varint(out, len as u64);
    }
}
