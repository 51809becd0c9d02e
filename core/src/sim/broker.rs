//! The broker of a cluster: it passes messages between nodes, and keeps a key-value store.

use std::rc::Rc;
use std::time::Duration;

use super::network::{Arrival, Network, ToServer};
use super::random::Rng;
use super::trace::describe_store;
use crate::Time;
use crate::cluster::{MemoryStore, NodeId, StoreRequest, StoreResponse};

pub(super) enum ToBroker {
    Publish(NodeId, Rc<[u8]>),
    Request(NodeId, StoreRequest),
}

/// Each names the run of a node that it is for.
pub(super) enum FromBroker {
    Message(NodeId, Rc<[u8]>),
    Response(NodeId, u64, StoreResponse),
}

/// A node's connection to the broker. It keeps the order in each direction.
#[derive(Default)]
pub(super) struct BrokerLink {
    pub id: Option<NodeId>,
    /// Until then all that is sent either way is lost.
    pub down_until: Time,
    /// Until then the same goes for datagrams to and from other nodes.
    pub isolated_until: Time,
    last_up: Time,
    last_down: Time,
}

pub(super) struct Broker {
    pub links: Vec<BrokerLink>,
    store: MemoryStore,
    rng: Rng,
}

impl Broker {
    pub fn new(nodes: usize, rng: Rng) -> Self {
        Self {
            links: (0..nodes).map(|_| BrokerLink::default()).collect(),
            store: MemoryStore::default(),
            rng,
        }
    }

    /// Takes what a node sends.
    pub fn send(&mut self, net: &mut Network, node: usize, message: ToBroker) {
        let (at, link) = (net.now + self.delay(), &mut self.links[node]);
        if link.down_until <= net.now {
            link.last_up = link.last_up.max(at);
            net.schedule(link.last_up, Arrival::Broker(message));
        }
    }

    /// Carries a datagram that one node sends straight to another.
    pub fn send_probe(&mut self, net: &mut Network, from: usize, to: usize, bytes: &[u8]) {
        if [from, to]
            .iter()
            .all(|&it| self.links[it].isolated_until <= net.now)
            && !self.rng.one_in(16)
        {
            let arrival = Arrival::Node(to, ToServer::Probe(from, bytes.into()));
            net.schedule(net.now + self.delay(), arrival);
        }
    }

    pub fn handle(&mut self, net: &mut Network, message: ToBroker) {
        match message {
            ToBroker::Publish(NodeId::ALL, bytes) => {
                for to in self.links.iter().filter_map(|it| it.id).collect::<Vec<_>>() {
                    self.deliver(net, to, FromBroker::Message(to, bytes.clone()));
                }
            }
            ToBroker::Publish(to, bytes) => self.deliver(net, to, FromBroker::Message(to, bytes)),
            ToBroker::Request(from, request) => {
                let response = self.store.respond(net.now, &request);
                net.trace
                    .note(net.now, || describe_store(&request, &response));
                self.deliver(net, from, FromBroker::Response(from, request.id, response));
            }
        }
    }

    fn deliver(&mut self, net: &mut Network, to: NodeId, message: FromBroker) {
        let reaches = |link: &BrokerLink| link.id == Some(to) && link.down_until <= net.now;
        if let Some(node) = self.links.iter().position(reaches) {
            let (at, link) = (net.now + self.delay(), &mut self.links[node]);
            link.last_down = link.last_down.max(at);
            net.schedule(
                link.last_down,
                Arrival::Node(node, ToServer::Broker(message)),
            );
        }
    }

    /// Mostly a millisecond or two, and now and then long enough for players to get ahead of it.
    fn delay(&mut self) -> Duration {
        let longest = if self.rng.one_in(32) { 80 } else { 2 };
        self.rng.millis(1..=longest)
    }
}
