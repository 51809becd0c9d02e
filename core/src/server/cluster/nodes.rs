//! The other nodes: which are alive, and the channel to each.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::channel::{Broken, Channel, Received};
use super::lease::{self, Lease, LeaseRecord, REVOKE_AFTER};
use super::store::{Purpose, StoreClient};
use super::wire::{self, Header, Heartbeat, Message, NodeState};
use crate::cluster::{ClusterCounters, ClusterEvent, DropReason, NodeId, StoreResponse};
use crate::server::edge::far_behind;
use crate::{Config, Time};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// A node that has been silent for longer may be dead, so its lease is read.
const SUSPECT_AFTER: Duration = Duration::from_millis(1200);
/// A node is given up after this much silence, whatever its lease says.
const UNREACHABLE_AFTER: Duration = Duration::from_secs(15);
/// How long the epoch of a node that is gone is kept, in case it was only cut off.
const FORGET_AFTER: Duration = Duration::from_secs(120);
const MAX_NODES: usize = 1024;

/// One epoch of the channel to one node. No two are ever equal.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct ChannelId {
    pub node: NodeId,
    serial: u64,
}

struct Node {
    heard: Time,
    state: NodeState,
    address: Option<SocketAddr>,
    serial: u64,
    channel: Channel,
    /// Whether it is in `Nodes::to_transmit`.
    is_listed: bool,
    /// Its lease's revision, and since when that has been known and the node silent.
    lease: Option<(u64, Time)>,
    is_checking_lease: bool,
}

pub(super) struct Nodes {
    me: NodeId,
    /// All that is under way to a node may arrive at once, and be for one reader's queue.
    max_burst: u64,
    nodes: BTreeMap<NodeId, Node>,
    serials: u64,
    to_transmit: Vec<NodeId>,
    /// Heartbeats to echo.
    echoes: Vec<(NodeId, Time)>,
    next_heartbeat: Time,
    buffer: Vec<u8>,
    /// Channels that have ended, with what they carried still to be cleared up.
    pub closed: VecDeque<ChannelId>,
    /// Rises when a node's state changes, or its channel ends.
    pub changes: u64,
    pub events: Vec<ClusterEvent>,
    pub counters: ClusterCounters,
}

impl Nodes {
    pub fn new(me: NodeId, config: &Config) -> Self {
        Self {
            me,
            max_burst: far_behind(config) as u64,
            nodes: BTreeMap::new(),
            serials: 0,
            to_transmit: Vec::new(),
            echoes: Vec::new(),
            next_heartbeat: Time::ZERO,
            buffer: Vec::new(),
            closed: VecDeque::new(),
            changes: 0,
            events: Vec::new(),
            counters: ClusterCounters::default(),
        }
    }

    /// The channels to the nodes that are not known to be gone.
    pub fn living(&self) -> impl Iterator<Item = ChannelId> {
        let living = self
            .nodes
            .iter()
            .filter(|(_, it)| it.state != NodeState::Gone);
        living.map(|(&node, it)| ChannelId {
            node,
            serial: it.serial,
        })
    }

    #[inline]
    pub fn living_channel(&self, node: NodeId) -> Option<ChannelId> {
        let living = self
            .nodes
            .get(&node)
            .filter(|it| it.state != NodeState::Gone);
        living.map(|it| ChannelId {
            node,
            serial: it.serial,
        })
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.nodes.contains_key(&node)
    }

    /// Where each known node takes probes, if it has said so.
    pub fn addresses(&self) -> impl Iterator<Item = (NodeId, SocketAddr)> {
        (self.nodes.iter()).filter_map(|(&node, it)| Some((node, it.address?)))
    }

    pub fn queued_bytes(&self) -> usize {
        self.nodes
            .values()
            .map(|it| it.channel.queued_bytes())
            .sum()
    }

    pub fn is_open(&self, id: ChannelId) -> bool {
        (self.nodes.get(&id.node)).is_some_and(|it| it.serial == id.serial)
    }

    /// Whether a node was heard so recently that it must be alive.
    pub fn is_heard(&self, now: Time, node: NodeId) -> bool {
        let is_up = |it: &Node| matches!(it.state, NodeState::Ready | NodeState::NotReady);
        (self.nodes.get(&node)).is_some_and(|it| is_up(it) && now < it.heard + SUSPECT_AFTER)
    }

    /// The node that should watch this one: the next by id, so that each has one to watch.
    pub fn watcher(&self, now: Time, present: Option<NodeId>) -> Option<NodeId> {
        let ring = self
            .nodes
            .range(self.me..)
            .chain(self.nodes.range(..self.me));
        let mut candidates = present.into_iter().chain(ring.map(|(&node, _)| node));
        candidates.find(|&node| self.is_heard(now, node))
    }

    /// The ready node that a subject falls to. Nodes that know the same nodes agree on it, and few
    /// subjects change hands when one comes or goes.
    pub fn choose(&self, subject: &[u8], with_me: bool) -> Option<NodeId> {
        let ready = self
            .nodes
            .iter()
            .filter(|(_, it)| it.state == NodeState::Ready);
        let candidates = ready
            .map(|(&node, _)| node)
            .chain(with_me.then_some(self.me));
        candidates.max_by_key(|node| {
            Sha256::new_with_prefix(subject)
                .chain_update(node.0.to_be_bytes())
                .finalize()
        })
    }

    /// The channel to a node that is said to be alive. One that was not known is watched from now.
    pub fn channel_to(&mut self, now: Time, node: NodeId) -> Option<ChannelId> {
        let known = self.find_or_add(now, node)?;
        if known.state == NodeState::Gone {
            // The word may be older than its death, so its lease is read at the next tick.
            (known.state, known.heard) = (NodeState::Unknown, now.before(SUSPECT_AFTER));
        }
        Some(ChannelId {
            node,
            serial: known.serial,
        })
    }

    /// Sends a reliable message that no client is charged for, unless the channel has ended.
    pub fn send(&mut self, to: ChannelId, message: &Message<'_>) {
        self.send_for(0, to, message, &[]);
    }

    /// Returns whether `sender` is within its share of the channel.
    pub fn send_for(
        &mut self,
        sender: u64,
        to: ChannelId,
        message: &Message<'_>,
        body: &[u8],
    ) -> bool {
        let max_burst = self.max_burst;
        let Some((channel, head)) = self.prepare(to, message) else {
            return true;
        };
        let is_fair = channel.send(sender, max_burst, head, body);
        if channel.is_overrun() {
            self.reset(to.node);
        }
        is_fair
    }

    pub fn send_unreliable(&mut self, sender: u64, to: NodeId, message: &Message<'_>, body: &[u8]) {
        let queued = self
            .living_channel(to)
            .and_then(|id| self.prepare(id, message));
        match queued.map(|(channel, head)| channel.send_unreliable(sender, head, body)) {
            Some(true) => {}
            Some(false) => self.counters.drops.add(DropReason::Congested, 1),
            None => self.counters.drops.add(DropReason::Stale, 1),
        }
    }

    /// Whether [`Nodes::transmit`] has anything to do.
    #[inline]
    pub fn has_output(&self) -> bool {
        !self.to_transmit.is_empty() || !self.echoes.is_empty()
    }

    /// Publishes what has been queued, in as few broker messages as hold it.
    pub fn transmit(&mut self, mut publish: impl FnMut(NodeId, &[u8])) {
        let mut send = |to, header: &Header, body: &[&[u8]]| {
            wire::write_header(&mut self.buffer, self.me, header);
            body.iter()
                .for_each(|part| self.buffer.extend_from_slice(part));
            self.counters.messages_out += u64::from(!body.is_empty());
            publish(to, &self.buffer);
        };
        for (to, sent) in self.echoes.drain(..) {
            send(to, &Header::Echo(sent.as_nanos()), &[]);
        }
        for to in self.to_transmit.drain(..) {
            if let Some(node) = self.nodes.get_mut(&to) {
                node.is_listed = false;
                (node.channel).transmit(|segment, body| send(to, &Header::Segment(segment), &body));
            }
        }
    }

    /// Makes the next heartbeat due at once, since this node has news or a newcomer should meet it.
    pub fn hasten_heartbeat(&mut self) {
        self.next_heartbeat = Time::ZERO;
    }

    pub fn next_heartbeat(&self) -> Time {
        self.next_heartbeat
    }

    /// The message that tells every node of this one.
    pub fn heartbeat(
        &mut self,
        now: Time,
        lease: &Lease,
        state: NodeState,
        address: Option<SocketAddr>,
    ) -> &[u8] {
        self.next_heartbeat = now + HEARTBEAT_INTERVAL;
        let heartbeat = Heartbeat {
            state,
            sent: lease.clock(now).as_nanos(),
            watcher: lease.watcher(),
            reads: wire::VERSION,
            revision: lease.revision(),
            address,
        };
        wire::write_header(&mut self.buffer, self.me, &Header::Heartbeat(heartbeat));
        &self.buffer
    }

    /// Takes a broker message, and returns the messages of a channel that it completes.
    pub fn receive<'a>(
        &mut self,
        now: Time,
        lease: &mut Lease,
        bytes: &'a [u8],
    ) -> Result<Option<(ChannelId, Received<'a>)>, DropReason> {
        let (from, header, body) = wire::read_header(bytes)?;
        if from == self.me {
            return Ok(None);
        }
        let node = self
            .find_or_add(now, from)
            .ok_or(DropReason::TooManyNodes)?;
        node.heard = now;
        node.lease = node.lease.map(|(revision, _)| (revision, now));
        let segment = match header {
            Header::Segment(segment) => segment,
            Header::Echo(sent) => {
                lease.handle_echo(now, from, Time::from_nanos(sent));
                return Ok(None);
            }
            Header::Heartbeat(heartbeat) => {
                node.address = heartbeat.address;
                node.lease = heartbeat.revision.map(|revision| (revision, now));
                self.set_state(from, heartbeat.state);
                let echo = (from, Time::from_nanos(heartbeat.sent));
                self.echoes
                    .extend((heartbeat.watcher == Some(self.me)).then_some(echo));
                return Ok(None);
            }
        };
        if node.state == NodeState::Gone {
            node.state = NodeState::Unknown;
        }
        let epoch = node.channel.epoch;
        if segment.epoch != epoch {
            // For an older epoch this only tells the other side of the present one.
            self.start_epoch(from, epoch.max(segment.epoch));
        }
        let node = self.list(from).filter(|_| segment.epoch >= epoch);
        let node = node.ok_or(DropReason::Stale)?;
        let id = ChannelId {
            node: from,
            serial: node.serial,
        };
        let received = node.channel.receive(segment, body).map_err(|Broken| {
            self.reset(from);
            DropReason::Malformed
        })?;
        self.counters.messages_in += 1;
        self.counters.gaps += u64::from(received.found_gap);
        Ok(Some((id, received)))
    }

    /// Gives up the channel to a node, and starts another.
    pub fn reset(&mut self, node: NodeId) {
        self.events.push(ClusterEvent::ChannelReset { node });
        self.close_channel(node);
    }

    pub fn tick(&mut self, now: Time, store: &mut StoreClient) {
        (self.nodes).retain(|_, it| it.state != NodeState::Gone || now < it.heard + FORGET_AFTER);
        for ChannelId { node: id, .. } in self.living().collect::<Vec<_>>() {
            let Some(node) = self.list(id) else { continue };
            node.channel.tick();
            let silence = now.since(node.heard);
            if silence >= UNREACHABLE_AFTER {
                self.set_state(id, NodeState::Gone);
            } else if silence >= SUSPECT_AFTER
                && !std::mem::replace(&mut node.is_checking_lease, true)
            {
                store.read(now, Purpose::Watch(id), lease::key(id));
            }
        }
    }

    /// Takes the store's response about the lease of a node that was silent.
    pub fn handle_response(
        &mut self,
        now: Time,
        (store, lease): (&mut StoreClient, &Lease),
        id: NodeId,
        response: StoreResponse,
    ) {
        let Some(node) = self.nodes.get_mut(&id) else {
            return;
        };
        node.is_checking_lease = false;
        let silence = now.since(node.heard);
        match response {
            StoreResponse::Written { .. } => self.set_state(id, NodeState::Gone),
            StoreResponse::Value { .. }
                if silence < SUSPECT_AFTER || !lease.may_judge_others(now) => {}
            StoreResponse::Value { value, .. } if value.is_empty() => {
                self.set_state(id, NodeState::Gone)
            }
            StoreResponse::Value { value, revision } => {
                node.lease.take_if(|(seen, _)| *seen != revision);
                let (_, since) = *node.lease.get_or_insert((revision, now));
                let record = wire::decode::<LeaseRecord>(&value);
                let may_revoke = record.is_some_and(|it| it.watcher.is_none_or(|it| it == self.me));
                if may_revoke && since + REVOKE_AFTER <= now {
                    node.is_checking_lease = true;
                    store.write(
                        now,
                        Purpose::Watch(id),
                        lease::key(id),
                        Vec::new(),
                        revision,
                    );
                }
            }
            StoreResponse::Conflict | StoreResponse::Failed => {}
        }
    }

    fn set_state(&mut self, id: NodeId, state: NodeState) {
        let Some(node) = self.nodes.get_mut(&id).filter(|it| it.state != state) else {
            return;
        };
        let old = std::mem::replace(&mut node.state, state);
        self.changes += 1;
        if state == NodeState::Gone {
            self.events.push(ClusterEvent::NodeLost { node: id });
            self.close_channel(id);
        } else if matches!(old, NodeState::Unknown | NodeState::Gone) {
            self.hasten_heartbeat();
        }
    }

    fn close_channel(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get(&id) {
            self.start_epoch(id, node.channel.epoch.saturating_add(1));
        }
    }

    fn start_epoch(&mut self, id: NodeId, epoch: u64) {
        self.serials += 1;
        let serial = self.serials;
        let Some(node) = self.list(id) else { return };
        if node.channel.epoch == epoch {
            return node.channel.announce();
        }
        node.channel = Channel::new(epoch);
        let serial = std::mem::replace(&mut node.serial, serial);
        self.changes += 1;
        self.closed.push_back(ChannelId { node: id, serial });
    }

    fn find_or_add(&mut self, now: Time, id: NodeId) -> Option<&mut Node> {
        if self.nodes.len() >= MAX_NODES {
            return self.nodes.get_mut(&id);
        }
        self.serials += 1;
        Some(self.nodes.entry(id).or_insert_with(|| Node {
            heard: now,
            state: NodeState::Unknown,
            address: None,
            serial: self.serials,
            channel: Channel::new(0),
            is_listed: false,
            lease: None,
            is_checking_lease: false,
        }))
    }

    /// Returns a node, whose channel will transmit at the end of the turn.
    #[inline]
    fn list(&mut self, id: NodeId) -> Option<&mut Node> {
        let node = self.nodes.get_mut(&id)?;
        if !std::mem::replace(&mut node.is_listed, true) {
            self.to_transmit.push(id);
        }
        Some(node)
    }

    #[inline]
    fn prepare(&mut self, to: ChannelId, message: &Message<'_>) -> Option<(&mut Channel, &[u8])> {
        self.list(to.node)?;
        let node = self
            .nodes
            .get_mut(&to.node)
            .filter(|it| it.serial == to.serial)?;
        message.write(&mut self.buffer);
        Some((&mut node.channel, &self.buffer))
    }
}
