//! What nodes send each other, and what they keep in a game's key.
//!
//! This version and the next must be able to share a cluster. So a later version may add fields,
//! with defaults, to anything that is written with names, and may add kinds of message, which an
//! earlier one skips. For any other change it raises [`VERSION`], still reads this one, and writes
//! this one to a node whose heartbeats say that it reads no other. `wire/samples.txt` holds
//! what this version writes, and is only ever added to.

use std::borrow::Cow;
use std::net::SocketAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::channel::Segment;
use crate::GameId;
use crate::cluster::{DropReason, MAX_MESSAGE_LEN, NodeId};
use crate::collections::Key;
use crate::rooms::wire::{MAX_PAYLOAD_DEPTH, Payload, Uuid, validate_json};
use crate::server::edge::Cost;
use crate::server::messages::{Body, ConnKey, Notice, Request};
use crate::{Peer, Transport};

#[cfg(test)]
mod tests;

pub(super) const VERSION: u8 = 2;

/// A broker message is the version, the sender, this, and a body.
#[derive(Deserialize, Serialize)]
pub(super) enum Header {
    /// To every node.
    Heartbeat(Heartbeat),
    /// From a watcher: the `sent` of a heartbeat.
    Echo(u64),
    /// Written without names. The body is a part of the channel.
    Segment(Segment),
}

#[derive(Deserialize, Serialize)]
pub(super) struct Heartbeat {
    pub state: NodeState,
    /// On the sender's clock, in nanoseconds.
    pub sent: u64,
    pub watcher: Option<NodeId>,
    /// The latest version that the sender reads.
    pub reads: u8,
    /// Of its lease's key. If that has not changed since, neither has the time of its last renewal.
    #[serde(default)]
    pub revision: Option<u64>,
    /// Where the sender takes probes.
    #[serde(default)]
    pub address: Option<SocketAddr>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(super) enum NodeState {
    Ready,
    /// It is draining, or has no lease.
    NotReady,
    Gone,
    #[serde(other)]
    Unknown,
}

/// A client of the sender, as the owner of its game needs to know it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) enum Origin {
    /// A rooms connection, by its route.
    Conn(Key),
    /// A Neon peer. Output names only its route, so it can go to no other address.
    Peer(Key, SocketAddr, Transport),
}

/// A message on a channel. Some are followed by a body. The first two carry games' traffic, and
/// are written without names.
#[derive(Deserialize, Serialize)]
pub(super) enum Message<'a> {
    /// To an owner. The body is a request or a Neon packet.
    Input(GameId, Origin),
    /// From an owner, for these routes, and which connection caused it. The body is a notice or a Neon packet.
    Output(Cow<'a, [Key]>, Option<ConnKey>),
    /// To an owner: output that its connection caused has had to wait for readers that are behind.
    Behind {
        sender: ConnKey,
        bytes: u64,
    },
    /// To an owner: the client is no longer on this route.
    Gone(Origin),
    /// To an owner: this peer had a seat, on a path that has ended.
    Rebind(GameId, Origin),
    /// From an owner: the peer has no seat in the game, or the game is not here.
    NoSeat {
        route: Key,
        has_game: bool,
    },
    /// From an owner: a request that the connection waits for has been dealt with. If the game is
    /// not here, it was not carried out.
    Done {
        route: Key,
        has_game: bool,
        cost: Cost,
    },
    /// From an owner: it has handled this much of a connection's input, at this cost.
    Credit {
        route: Key,
        weight: u32,
        cost: Cost,
    },
    /// From an owner: the game is about to move, so hold these connections' input.
    Pause(Vec<Key>),
    /// From an owner: these routes now lead to another node.
    Moved {
        routes: Vec<Key>,
        to: NodeId,
    },
    /// To the next owner: the store has a game for it.
    Adopt(GameId),
    /// From the next owner: it has dealt with one `Adopt`.
    Adopted,
    /// From the next owner: it has seated these routes' clients.
    Resume(Vec<Key>),
    /// The body is a `Call`, as JSON.
    Call(u64),
    Answer(u64),
    /// To a pool's node. The body is a `ListingChange`, as JSON.
    Listing,
}

impl Origin {
    pub fn of_peer(route: Key, peer: &Peer) -> Self {
        Self::Peer(route, peer.remote(), peer.transport())
    }

    pub fn route(self) -> Key {
        match self {
            Self::Conn(route) | Self::Peer(route, ..) => route,
        }
    }
}

impl Message<'_> {
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        out.clear();
        // Writing to memory fails for none of these types.
        let _ = match self {
            Self::Input(..) | Self::Output(..) => rmp_serde::encode::write(out, self),
            _ => rmp_serde::encode::write_named(out, self),
        };
    }

    /// Returns the message and its body.
    #[inline]
    pub fn read(mut bytes: &[u8]) -> Option<(Message<'static>, &[u8])> {
        Some((rmp_serde::from_read(&mut bytes).ok()?, bytes))
    }
}

pub(super) fn write_header(out: &mut Vec<u8>, from: NodeId, header: &Header) {
    out.clear();
    out.push(VERSION);
    let _ = match header {
        Header::Segment(_) => rmp_serde::encode::write(out, &(from, header)),
        _ => rmp_serde::encode::write_named(out, &(from, header)),
    };
}

/// Returns the sender, the header and the body.
pub(super) fn read_header(bytes: &[u8]) -> Result<(NodeId, Header, &[u8]), DropReason> {
    let Some(mut rest) = bytes.strip_prefix(&[VERSION]) else {
        return Err(DropReason::OtherVersion);
    };
    match rmp_serde::from_read(&mut rest) {
        Ok((from, header)) if bytes.len() <= MAX_MESSAGE_LEN => Ok((from, header, rest)),
        _ => Err(DropReason::Malformed),
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap_or_default()
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    rmp_serde::from_slice(bytes).ok()
}

/// The start of a game's key. The game's record follows.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct GameHeader {
    /// With none, any node may take the game.
    pub owner: Option<NodeId>,
    /// Rises each time that the game is taken.
    pub generation: u64,
    /// In a planned move, the clients that wait for the next owner.
    pub clients: Vec<MovedClient>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct MovedClient {
    pub seat: SeatId,
    /// The node that it dialled.
    pub node: NodeId,
    pub origin: Origin,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) enum SeatId {
    Player(Uuid),
    Neon(u8),
}

impl GameHeader {
    pub fn owned_by(owner: NodeId, generation: u64) -> Self {
        Self {
            owner: Some(owner),
            generation,
            clients: Vec::new(),
        }
    }

    pub fn write(&self, record: &[u8]) -> Vec<u8> {
        [&encode(self), record].concat()
    }

    pub fn read(mut value: &[u8]) -> Option<(Self, &[u8])> {
        Some((rmp_serde::from_read(&mut value).ok()?, value))
    }
}

/// A request or a notice, as a body.
pub(super) trait RoomMessage<'a>: Serialize + Deserialize<'a> {
    fn payload(&self) -> Option<&Payload<'a>>;

    /// Game data is MessagePack without names, which carries it unescaped. The rest may hold raw
    /// JSON, and so is JSON.
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.clear();
        match self.payload() {
            Some(_) => _ = rmp_serde::encode::write(out, self),
            None => _ = serde_json::to_writer(out, self),
        }
    }

    /// JSON in a body goes to players as it is, so it gets the checks that a player's does.
    #[inline]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let message: Self = if bytes.first()?.is_ascii() {
            let text = str::from_utf8(bytes).ok()?;
            validate_json(text, u8::MAX).ok()?;
            serde_json::from_str(text).ok()?
        } else {
            rmp_serde::from_slice(bytes).ok()?
        };
        if let Some(Payload::Json(text)) = message.payload() {
            validate_json(text, MAX_PAYLOAD_DEPTH).ok()?;
        }
        Some(message)
    }
}

impl<'a> RoomMessage<'a> for Request<'a> {
    fn payload(&self) -> Option<&Payload<'a>> {
        match &self.body {
            Body::Data { payload, .. } => Some(payload),
            _ => None,
        }
    }
}

impl<'a> RoomMessage<'a> for Notice<'a> {
    fn payload(&self) -> Option<&Payload<'a>> {
        match self {
            Self::Data(data) => Some(&data.payload),
            _ => None,
        }
    }
}
