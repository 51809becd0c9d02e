//! What players put in Neon's game packets.

use crate::neon::wire::Body;

/// The longest unreliable message. With DTLS its datagram is just under 1,200 bytes.
pub const MAX_UNRELIABLE_LEN: usize = 1152;
/// The longest reliable message.
pub const MAX_RELIABLE_LEN: usize = 256 << 10;
pub(super) const MAX_FRAGMENT_LEN: usize = MAX_UNRELIABLE_LEN - 10;
/// Fragments in flight to one player: as many as a receipt has bits.
pub(super) const WINDOW: usize = 64;

const UNRELIABLE: u8 = 0x10;
const FRAGMENT: u8 = 0x11;
const RECEIPT: u8 = 0x12;
const FIRST: u8 = 1;
const LAST: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Unreliable(&'a [u8]),
    Fragment(Fragment<'a>),
    Receipt(Receipt),
}

#[derive(Clone, Copy)]
pub(super) struct Fragment<'a> {
    pub stream: u32,
    pub sequence: u32,
    /// How many fragments before this one the sender still has.
    pub behind: u8,
    pub first: bool,
    pub last: bool,
    pub data: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub stream: u32,
    pub next: u32,
    /// Bit `i` stands for fragment `next + i`.
    pub held: u64,
}

impl<'a> Piece<'a> {
    pub fn parse(body: Body<'a>) -> Option<Self> {
        let Body::Game {
            packet_type,
            payload,
        } = body
        else {
            return None;
        };
        if packet_type == UNRELIABLE {
            return Some(Self::Unreliable(payload));
        }
        let (stream, rest) = payload.split_first_chunk()?;
        let (sequence, rest) = rest.split_first_chunk()?;
        let (stream, sequence) = (u32::from_le_bytes(*stream), u32::from_le_bytes(*sequence));
        match (packet_type, rest) {
            (FRAGMENT, &[behind, flags, ref data @ ..])
                if usize::from(behind) < WINDOW && data.len() <= MAX_FRAGMENT_LEN =>
            {
                Some(Self::Fragment(Fragment {
                    stream,
                    sequence,
                    behind,
                    first: flags & FIRST != 0,
                    last: flags & LAST != 0,
                    data,
                }))
            }
            (RECEIPT, _) => Some(Self::Receipt(Receipt {
                stream,
                next: sequence,
                held: u64::from_le_bytes(*rest.first_chunk()?),
            })),
            _ => None,
        }
    }

    pub fn body(self, buffer: &'a mut Vec<u8>) -> Body<'a> {
        let mut join = |stream: u32, sequence: u32, rest: [&[u8]; 2]| {
            buffer.clear();
            for part in [
                &stream.to_le_bytes(),
                &sequence.to_le_bytes(),
                rest[0],
                rest[1],
            ] {
                buffer.extend_from_slice(part);
            }
        };
        let (packet_type, payload) = match self {
            Self::Unreliable(message) => (UNRELIABLE, message),
            Self::Fragment(it) => {
                let flags = u8::from(it.first) * FIRST + u8::from(it.last) * LAST;
                join(it.stream, it.sequence, [&[it.behind, flags], it.data]);
                (FRAGMENT, buffer.as_slice())
            }
            Self::Receipt(it) => {
                join(it.stream, it.next, [&it.held.to_le_bytes(), &[]]);
                (RECEIPT, buffer.as_slice())
            }
        };
        Body::Game {
            packet_type,
            payload,
        }
    }
}
