//! The nodes, the broker between them, and what each player has been sent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use lanternfish_core::cluster::{
    Bucket, ClusterCounters, MAX_MESSAGE_LEN, MemoryStore, NodeId, StoreRequest, StoreResponse,
};
use lanternfish_core::{Action, Actions, ConnId, Frame, Peer, Server, Time};
use serde_json::{Value, json};

pub struct Node {
    pub server: Server,
    pub id: NodeId,
    pub is_alive: bool,
    pub reaches_broker: bool,
    pub reaches_nodes: bool,
    /// While it is frozen: what the broker holds for it, and since when.
    unread: Option<(Vec<Vec<u8>>, Time)>,
    absence: Duration,
}

pub enum Errand {
    Message(NodeId, Vec<u8>),
    Request(usize, StoreRequest),
}

/// A WebSocket, and the node that it dialled.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Socket(pub usize, pub ConnId);

#[derive(Default)]
pub struct World {
    pub nodes: Vec<Node>,
    pub now: Time,
    pub store: MemoryStore,
    /// As in an election: messages pass, and the store answers nobody.
    pub is_store_down: bool,
    settings: Value,
    pub errands: VecDeque<Errand>,
    /// While this is set, errands pile up.
    pub is_paused: bool,
    /// Everything that has gone through the broker.
    pub published: Vec<(NodeId, Vec<u8>)>,
    pub requests: usize,
    pub answers: BTreeMap<u64, lanternfish_core::backend::Outcome>,
    pub inboxes: BTreeMap<ConnId, Vec<Value>>,
    pub datagrams: Vec<(usize, Peer, Vec<u8>)>,
    /// The node that each Neon peer last sent to.
    pub dialled: BTreeMap<std::net::SocketAddr, usize>,
    pub packets_on_sockets: Vec<(ConnId, Vec<u8>)>,
    /// Those that the server has asked not to be read.
    pub unread_sockets: BTreeSet<ConnId>,
    /// What clients answer by themselves: a pong, or with no payload a heartbeat.
    pings: Vec<(Socket, Option<Vec<u8>>)>,
    /// Datagrams from one node to another.
    probes: Vec<(usize, usize, Vec<u8>)>,
}

pub fn node_address(at: usize) -> std::net::SocketAddr {
    ([192, 0, 0, 8], at as u16).into()
}

impl World {
    /// Three nodes that have had their leases for a while.
    pub fn new(settings: Value) -> Self {
        let mut world = Self {
            settings,
            ..Self::default()
        };
        (0..3).for_each(|_| _ = world.add_node());
        world.wait(3);
        assert!(world.nodes.iter().all(|node| node.server.is_ready()));
        world
    }

    pub fn call(&mut self, at: usize, call: impl FnOnce(&mut Server, Time, &mut Actions<'_>)) {
        self.step(at, call);
        self.settle();
    }

    fn step(&mut self, at: usize, call: impl FnOnce(&mut Server, Time, &mut Actions<'_>)) {
        let node = &mut self.nodes[at];
        if !node.is_alive {
            return;
        }
        let now = node.clock(self.now);
        call(&mut node.server, now, &mut |action| match action {
            Action::Frame { to, frame } => {
                for &conn in to {
                    let inbox = self.inboxes.get_mut(&conn).unwrap();
                    match frame {
                        Frame::Text(text) if text.contains("HeartbeatRequest") => {
                            self.pings.push((Socket(at, conn), None))
                        }
                        Frame::Text(text) if text.contains(r#""HeartbeatAck","data":{"id":0,"#) => {
                        }
                        Frame::Text(text) => inbox.push(serde_json::from_str(text).unwrap()),
                        Frame::Binary(bytes) => self.packets_on_sockets.push((conn, bytes.into())),
                        _ => self
                            .pings
                            .push((Socket(at, conn), Some(frame.payload().into()))),
                    }
                }
            }
            Action::Close { conn, code, .. } => {
                let close = json!({"type": format!("close {}", code.unwrap_or(1005))});
                self.inboxes.get_mut(&conn).unwrap().push(close);
            }
            Action::Datagram { to: [to], bytes } if to.remote().ip() == node_address(0).ip() => {
                (self.probes).push((at, to.remote().port().into(), bytes.into()));
            }
            Action::Datagram { to, bytes } => {
                (self.datagrams).extend(to.iter().map(|&peer| (at, peer, bytes.into())));
            }
            Action::Publish { to, message } if node.reaches_broker => {
                assert!(message.len() <= MAX_MESSAGE_LEN);
                self.errands.push_back(Errand::Message(to, message.into()));
            }
            Action::Answer { id, outcome } => assert!(self.answers.insert(id, *outcome).is_none()),
            Action::Ask(request) => self.errands.push_back(Errand::Request(at, request.clone())),
            Action::PauseReading { conn } => _ = self.unread_sockets.insert(conn),
            Action::ResumeReading { conn } => _ = self.unread_sockets.remove(&conn),
            _ => {}
        });
    }

    /// Runs the broker, and whatever is due, until nothing is left.
    pub fn settle(&mut self) {
        loop {
            let is_due = |node: &Node| node.deadline().is_some_and(|at| at <= self.now);
            if let Some(at) = self.nodes.iter().position(is_due) {
                self.step(at, Server::handle_timeout);
            } else if let Some((Socket(at, conn), ping)) = self.pings.pop() {
                let heartbeat = Frame::Text(r#"{"type":"Heartbeat","data":{"id":0}}"#);
                let answer = ping.as_deref().map_or(heartbeat, Frame::Pong);
                self.step(at, |it, now, out| it.handle_frame(now, conn, answer, out));
            } else if let Some((from, to, bytes)) = self.probes.pop() {
                if self.nodes[from].reaches_nodes && self.nodes[to].reaches_nodes {
                    let from = node_address(from).into();
                    self.step(to, |it, now, out| {
                        _ = it.handle_datagram(now, from, &bytes, out)
                    });
                }
            } else if let Some(errand) = self.errands.pop_front_if(|_| !self.is_paused) {
                self.run(errand);
            } else if let Some(due) = Time::earliest(self.nodes.iter().map(Node::deadline))
                && due < self.now + Duration::from_millis(1)
            {
                // A game's next write waits a few microseconds for each kilobyte of its last.
                self.now = due;
            } else {
                return;
            }
        }
    }

    fn run(&mut self, errand: Errand) {
        match errand {
            Errand::Message(to, message) => {
                for at in 0..self.nodes.len() {
                    let node = &mut self.nodes[at];
                    match &mut node.unread {
                        _ if !node.reaches_broker || to != node.id && to != NodeId::ALL => {}
                        Some((unread, _)) => unread.push(message.clone()),
                        None => self.step(at, |it, now, out| it.handle_message(now, &message, out)),
                    }
                }
                self.published.push((to, message));
            }
            Errand::Request(at, request) => {
                self.requests += usize::from(request.bucket != Bucket::Leases);
                let response = match self.nodes[at].reaches_broker && !self.is_store_down {
                    true => self.store.respond(self.now, &request),
                    false => StoreResponse::Failed,
                };
                self.step(at, |it, now, out| {
                    it.handle_store_response(now, request.id, response, out)
                });
            }
        }
    }

    pub fn add_node(&mut self) -> usize {
        let (at, now) = (self.nodes.len(), self.now);
        let config = serde_json::from_value(self.settings.clone()).unwrap();
        let mut server = Server::new(config, [at as u8; 32], now, now.since(Time::ZERO)).unwrap();
        self.nodes.push(Node {
            id: server.join_cluster([at as u8 + 100; 32], now).unwrap(),
            server,
            is_alive: true,
            reaches_broker: true,
            reaches_nodes: true,
            unread: None,
            absence: Duration::ZERO,
        });
        self.nodes[at].server.set_node_address(node_address(at));
        self.settle();
        at
    }

    /// Stops a node's process, as SIGSTOP does.
    pub fn freeze(&mut self, at: usize) {
        (self.nodes[at].is_alive, self.nodes[at].unread) = (false, Some((Vec::new(), self.now)));
    }

    /// Lets it go on, with a clock that has skipped its absence. It does not run until `settle`.
    pub fn thaw(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        let (unread, since) = node.unread.take().unwrap();
        (node.is_alive, node.absence) = (true, node.absence + self.now.since(since));
        node.server
            .set_wall_clock(node.clock(self.now), self.now.since(Time::ZERO));
        (self.errands).extend(unread.into_iter().map(|it| Errand::Message(node.id, it)));
    }

    /// The nodes that run a room with this code.
    pub fn owners(&self, code: &str) -> Vec<usize> {
        let runs = |at: &usize| {
            self.nodes[*at].is_alive && self.nodes[*at].server.room("demo", code).is_some()
        };
        (0..self.nodes.len()).filter(runs).collect()
    }

    /// How many broker messages have carried traffic.
    pub fn forwarded(&self) -> u64 {
        (0..self.nodes.len())
            .map(|at| self.counters(at).messages_out)
            .sum()
    }

    pub fn run_one(&mut self) {
        if let Some(errand) = self.errands.pop_front() {
            self.run(errand);
        }
        self.settle();
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
        self.settle();
    }

    /// Loses all that `act` hands to the broker.
    pub fn losing(&mut self, act: impl FnOnce(&mut Self)) {
        self.is_paused = true;
        act(self);
        assert!(!std::mem::take(&mut self.errands).is_empty());
        self.resume();
    }

    pub fn set_broker(&mut self, is_up: bool) {
        (self.nodes.iter_mut()).for_each(|node| node.reaches_broker = is_up);
    }

    pub fn wait(&mut self, secs: u64) {
        self.wait_millis(secs * 1000);
    }

    pub fn wait_millis(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(due) = Time::earliest(self.nodes.iter().map(Node::deadline))
            && due <= end
        {
            self.now = self.now.max(due);
            self.settle();
            self.answer_neon_pings();
        }
        self.now = self.now.max(end);
    }

    pub fn counters(&self, at: usize) -> ClusterCounters {
        self.nodes[at].server.counters().cluster.unwrap()
    }

    /// Lets every window pass, and checks that nothing is left of anyone.
    pub fn assert_forgets_all(&mut self) {
        self.wait(400);
        for node in self
            .nodes
            .iter()
            .filter(|node| node.is_alive && !node.server.is_finished())
        {
            assert_eq!(node.server.entries(), 0);
        }
        let is_whole = self
            .nodes
            .iter()
            .all(|node| node.is_alive && !node.server.is_draining());
        assert!(!is_whole || self.store.values(self.now, Bucket::Games).count() == 0);
    }
}

impl Node {
    fn deadline(&self) -> Option<Time> {
        Some(self.server.poll_timeout().filter(|_| self.is_alive)? + self.absence)
    }

    fn clock(&self, now: Time) -> Time {
        (now.since(Time::ZERO) - self.absence).into()
    }
}
