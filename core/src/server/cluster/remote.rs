//! Other nodes' clients in this node's games, and the output for them.
//!
//! A game knows such a connection by a marked key, which finds no connection of the edge, and such a
//! peer by a [`Peer`] that names its node and route.

use std::collections::{BTreeMap, VecDeque};

use super::nodes::{ChannelId, Nodes};
use super::wire::{Message, RoomMessage};
use crate::backend::Outcome;
use crate::cluster::NodeId;
use crate::collections::{Key, Slab};
use crate::random::Random;
use crate::server::delivery::RemoteOutput;
use crate::server::edge::{CONTROL_WEIGHT, Cost};
use crate::server::messages::{Body, ConnKey, Notice, Request, RoomRef};
use crate::{GameId, Peer};

/// The weight of a connection's input that may be on its way to the owner. This bounds what the
/// connection can cause there before it is charged.
pub(super) const CREDIT_LIMIT: u32 = 64 << 10;
/// More than this is not kept from one body to the next.
const BODY_CAPACITY: usize = 128 << 10;

/// 128 small messages of game data may be on their way, or 8 others, which can cause more output.
#[inline]
pub(super) fn weight(request: &Request<'_>, len: usize) -> u32 {
    let least = match request.body {
        Body::Data { .. } => CREDIT_LIMIT / 128,
        _ => CREDIT_LIMIT / 8,
    };
    least.saturating_add(len as u32)
}

pub(super) struct RemoteConn {
    pub channel: ChannelId,
    pub route: Key,
    pub room: Option<RoomRef>,
    /// Of the input since it was last credited.
    pub weight: u32,
    pub cost: Cost,
}

/// Sends games' output once to each node that has a recipient.
pub(crate) struct Forwarder {
    pub(super) nodes: Nodes,
    conns: Slab<RemoteConn>,
    keys: BTreeMap<(ChannelId, Key), ConnKey>,
    /// Those that have lost their seats, and may still be told why.
    pub(super) unseated: Vec<ConnKey>,
    /// Whose input is being handled, as a hash.
    sender: u64,
    pub(super) sending_conn: Option<ConnKey>,
    hasher: ahash::RandomState,
    /// A channel on which that sender has had its share.
    pub(super) crowded: Option<ChannelId>,
    /// Games for the store, with no record for those that have ended.
    pub(super) saves: VecDeque<(GameId, Option<Vec<u8>>)>,
    pub(super) body: Vec<u8>,
    pending: Vec<(ChannelId, Key)>,
    routes: Vec<Key>,
    peers: Vec<Peer>,
}

impl Forwarder {
    pub(super) fn new(nodes: Nodes, random: &mut Random) -> Self {
        Self {
            nodes,
            conns: Slab::default(),
            keys: BTreeMap::new(),
            unseated: Vec::new(),
            sender: 0,
            sending_conn: None,
            hasher: random.hasher(),
            crowded: None,
            saves: VecDeque::new(),
            body: Vec::new(),
            pending: Vec::new(),
            routes: Vec::new(),
            peers: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.conns.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.conns.len() + self.keys.len() + self.unseated.len()
    }

    /// Counts the output that follows against this sender's share of each channel.
    #[inline]
    pub(super) fn start_input(&mut self, sender: impl std::hash::Hash) {
        (self.sender, self.crowded) = (self.hasher.hash_one(sender), None);
    }

    #[inline]
    pub(super) fn get(&mut self, conn: ConnKey) -> Option<&mut RemoteConn> {
        self.conns.get_mut(conn.0.toggled())
    }

    pub(super) fn has(&self, conn: ConnKey) -> bool {
        self.conns.get(conn.0.toggled()).is_some()
    }

    #[inline]
    pub(super) fn find(&self, channel: ChannelId, route: Key) -> Option<ConnKey> {
        self.keys.get(&(channel, route)).copied()
    }

    pub(super) fn find_or_add(&mut self, channel: ChannelId, route: Key) -> ConnKey {
        let conn = RemoteConn {
            channel,
            route,
            room: None,
            weight: 0,
            cost: Cost::default(),
        };
        let new = || ConnKey(self.conns.insert(conn).toggled());
        *self.keys.entry((channel, route)).or_insert_with(new)
    }

    pub(super) fn first_on(&self, channel: ChannelId) -> Option<Key> {
        let (&(found, route), _) = self.keys.range((channel, Key::MIN)..).next()?;
        (found == channel).then_some(route)
    }

    pub(super) fn remove(&mut self, conn: ConnKey) -> Option<RemoteConn> {
        let conn = self.conns.remove(conn.0.toggled())?;
        self.keys.remove(&(conn.channel, conn.route));
        Some(conn)
    }
}

impl RemoteOutput for Forwarder {
    fn answer_call(&mut self, to: NodeId, id: u64, outcome: Option<&Outcome>) {
        if let Some(channel) = self.nodes.living_channel(to) {
            (self.nodes).send_for(
                0,
                channel,
                &Message::Answer(id),
                &super::calls::to_json(&outcome),
            );
        }
    }

    fn save(&mut self, id: GameId, game: Option<&[u8]>) {
        self.saves.push_back((id, game.map(Vec::from)));
    }

    #[inline]
    fn notify(&mut self, to: &[ConnKey], notice: &Notice<'_>) -> Cost {
        if self.conns.len() == 0 {
            return Cost::default();
        }
        for &key in to {
            let Some(conn) = self.conns.get_mut(key.0.toggled()) else {
                continue;
            };
            self.pending.push((conn.channel, conn.route));
            match notice {
                Notice::Entered { seat, .. } => conn.room = Some(seat.room),
                Notice::Left | Notice::Expel(..) => {
                    conn.room = None;
                    self.unseated.push(key);
                }
                _ => {}
            }
        }
        if self.pending.is_empty() {
            return Cost::default();
        }
        notice.write(&mut self.body);
        let weight = notice.payload().map_or(CONTROL_WEIGHT, |_| 1);
        let cost = Cost::of_output(self.pending.len(), self.body.len(), weight);
        while let Some(&(channel, _)) = self.pending.first() {
            self.routes.clear();
            let on_channel = self.pending.extract_if(.., |entry| entry.0 == channel);
            self.routes.extend(on_channel.map(|(_, route)| route));
            let output = Message::Output(self.routes.as_slice().into(), self.sending_conn);
            if !self
                .nodes
                .send_for(self.sender, channel, &output, &self.body)
            {
                self.crowded = Some(channel);
            }
        }
        self.body.clear();
        self.body.shrink_to(BODY_CAPACITY);
        cost
    }

    #[inline]
    fn send<'p>(&'p mut self, to: &'p [Peer], packet: &[u8]) -> &'p [Peer] {
        if to.iter().all(|peer| peer.proxy().is_none()) {
            return to;
        }
        self.peers.clear();
        self.peers.extend(to);
        while let Some((node, _)) = self.peers.iter().find_map(Peer::proxy) {
            self.routes.clear();
            self.peers.retain(|peer| {
                let route = peer.proxy().filter(|proxy| proxy.0 == node);
                self.routes.extend(route.map(|(_, key)| key));
                route.is_none()
            });
            let output = Message::Output(self.routes.as_slice().into(), None);
            self.nodes
                .send_unreliable(self.sender, NodeId(node), &output, packet);
        }
        &self.peers
    }
}
