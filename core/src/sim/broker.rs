//! The broker of a cluster: it passes messages between nodes, and keeps a key-value store.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::network::{Arrival, Network, ToServer};
use super::random::Rng;
use crate::Time;
use crate::cluster::{Answer, Bucket, NodeId, Operation, Question};

pub(super) enum ToBroker {
    Publish(NodeId, Rc<[u8]>),
    Request(NodeId, Question),
}

/// Each names the run of a node that it is for.
pub(super) enum FromBroker {
    Message(NodeId, Rc<[u8]>),
    Response(NodeId, u64, Answer),
}

/// A node's connection to the broker. It keeps the order in each direction.
#[derive(Default)]
pub(super) struct BrokerLink {
    pub id: Option<NodeId>,
    /// Until then all that is sent either way is lost.
    pub down_until: Time,
    last_up: Time,
    last_down: Time,
}

pub(super) struct Broker {
    pub links: Vec<BrokerLink>,
    /// A value, its revision, and when it was written.
    store: BTreeMap<(Bucket, String), (Option<NodeId>, u64, Time)>,
    revision: u64,
    rng: Rng,
}

impl Broker {
    pub fn new(nodes: usize, rng: Rng) -> Self {
        Self {
            links: (0..nodes).map(|_| BrokerLink::default()).collect(),
            store: BTreeMap::new(),
            revision: 0,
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

    pub fn handle(&mut self, net: &mut Network, message: ToBroker) {
        match message {
            ToBroker::Publish(to, bytes) => self.deliver(net, to, FromBroker::Message(to, bytes)),
            ToBroker::Request(from, request) => {
                let response = self.execute(net.now, &request);
                net.trace
                    .note(net.now, || format!("store: {request:?}: {response:?}"));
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

    fn execute(&mut self, now: Time, request: &Question) -> Answer {
        let key = (request.bucket, request.key.clone());
        let entry = self.store.get(&key).copied();
        let entry = entry.filter(|&(.., at)| now < at + request.bucket.lifetime());
        let (holder, revision, _) = entry.unwrap_or_default();
        match request.operation {
            Operation::Read => Answer::Value { holder, revision },
            Operation::Write { expected, .. } if expected.is_some_and(|it| it != revision) => {
                Answer::Conflict
            }
            Operation::Write { holder, .. } => {
                self.revision += 1;
                let revision = self.revision;
                self.store.insert(key, (holder, revision, now));
                Answer::Value { holder, revision }
            }
        }
    }

    /// Mostly a millisecond or two, and now and then long enough for players to get ahead of it.
    fn delay(&mut self) -> Duration {
        let longest = if self.rng.one_in(32) { 80 } else { 2 };
        self.rng.millis(1..=longest)
    }
}
