//! The datagram that one node sends straight to another's UDP port.

use crate::Time;
use crate::cluster::NodeId;

/// An answer repeats its question's fields.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub kind: ProbeKind,
    pub to: NodeId,
    pub secret: u64,
    /// On the clock of the node that asks.
    pub sent: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProbeKind {
    Question,
    Answer {
        /// Whether it is from the node that the question named.
        is_named: bool,
        promises: bool,
    },
}

impl Probe {
    /// No Neon, DTLS or STUN packet starts so.
    const MAGIC: [u8; 7] = *b"LFprobe";

    pub fn to_bytes(self) -> Vec<u8> {
        let kind = match self.kind {
            ProbeKind::Question => 0,
            ProbeKind::Answer { is_named, promises } => {
                1 | u8::from(is_named) << 1 | u8::from(promises) << 2
            }
        };
        let words = [self.to.0, self.secret, self.sent.as_nanos()].map(u64::to_le_bytes);
        [&Self::MAGIC[..], &[kind], words.as_flattened()].concat()
    }

    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&kind, words) = bytes.strip_prefix(&Self::MAGIC)?.split_first()?;
        let (&[to, secret, sent], _) = words.as_chunks() else {
            return None;
        };
        Some(Self {
            kind: match kind {
                0 => ProbeKind::Question,
                _ => ProbeKind::Answer {
                    is_named: kind & 2 != 0,
                    promises: kind & 4 != 0,
                },
            },
            to: NodeId(u64::from_le_bytes(to)),
            secret: u64::from_le_bytes(secret),
            sent: Time::from_nanos(u64::from_le_bytes(sent)),
        })
    }
}
