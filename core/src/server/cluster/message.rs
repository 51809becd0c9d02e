//! What nodes send each other: a MessagePack header, and then a body that is not looked into.

use std::borrow::Cow;
use std::fmt;
use std::net::SocketAddr;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::collections::Key;
use crate::random::Random;
use crate::{Action, Actions, Transport};

/// No message between nodes is longer.
pub const MAX_MESSAGE_LEN: usize = 128 << 10;
/// Nodes of different versions ignore each other.
const VERSION: u8 = 1;

/// Names one run of one node, in twelve hex digits. The ids of its rooms end with them.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct NodeId(pub(crate) u64);

impl NodeId {
    pub(crate) fn draw(random: &mut Random) -> Self {
        Self::of(Uuid::from_bytes(random.bytes()))
    }

    /// The owner of a room.
    #[inline]
    pub(crate) fn of(room: Uuid) -> Self {
        Self(room.as_u64_pair().1 % (1 << 48))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

impl FromStr for NodeId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// A Neon peer of another node. Answers name only its route, so they can go to no other address.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Stranger {
    pub route: Key,
    pub remote: SocketAddr,
    pub transport: Transport,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Header<'a> {
    /// The body is a Neon packet for the session's owner.
    From(Stranger),
    /// The body is a Neon packet for these routes.
    To(Cow<'a, [Key]>),
    /// The peer has closed its socket, or has a seat elsewhere.
    Gone(Stranger),
    /// The body is reliable. With none, this only says how many have been sent.
    Line {
        epoch: u64,
        sequence: u64,
        continues: bool,
    },
    /// The sender is stopping.
    Bye,
}

/// Writes messages, into a buffer that it keeps.
pub(crate) struct Postbox {
    node: NodeId,
    buffer: Vec<u8>,
    pub sent: u64,
}

impl Postbox {
    pub fn new(node: NodeId) -> Self {
        Self {
            node,
            buffer: Vec::new(),
            sent: 0,
        }
    }

    pub fn send(&mut self, to: NodeId, header: Header<'_>, body: &[u8], actions: &mut Actions<'_>) {
        self.buffer.clear();
        if rmp_serde::encode::write(&mut self.buffer, &(VERSION, self.node, header)).is_ok() {
            self.buffer.extend_from_slice(body);
            self.sent += 1;
            let message = &self.buffer;
            actions(Action::Publish { to, message });
        }
    }
}

/// Returns the sender, the header and the body.
pub(crate) fn open(mut message: &[u8]) -> Option<(NodeId, Header<'static>, &[u8])> {
    (message.len() <= MAX_MESSAGE_LEN).then_some(())?;
    let (version, from, header): (u8, _, _) = rmp_serde::from_read(&mut message).ok()?;
    (version == VERSION).then_some((from, header, message))
}
