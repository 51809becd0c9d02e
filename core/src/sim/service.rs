//! All that players dial: one server, or the nodes of a cluster and their broker.

use std::hash::DefaultHasher;
use std::net::SocketAddr;
use std::time::Duration;

use super::broker::Broker;
use super::check::{Checks, Owners, Verdict, broken};
use super::disk::Disk;
use super::faults::{NodeFault, Outage};
use super::network::{Network, Segment, ToServer};
use super::random::Rng;
use crate::{Clock, Closure, Config, ConfigError, ConnId, Game, Server, Time, UdpEndpoint};

/// The wall clock when a simulation starts.
const UNIX_TIME: Duration = Duration::from_secs(1_800_000_000);

/// How the service is deployed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Deployment {
    pub dtls: bool,
    /// With more than one, they form a cluster.
    pub nodes: usize,
    /// Whether a lone server keeps its games on a disk.
    pub has_disk: bool,
}

impl Deployment {
    pub fn has_store(self) -> bool {
        self.has_disk || self.nodes > 1
    }
}

pub(super) struct Service {
    pub nodes: Vec<Node>,
    pub broker: Broker,
    pub disk: Disk,
    pub checks: Checks,
    /// Of all that players have been sent, and when.
    pub digest: DefaultHasher,
    pub sent: u64,
    pub owners: Owners,
    pub deployment: Deployment,
    rng: Rng,
}

pub(super) struct Node {
    pub name: String,
    pub server: Server,
    pub state: NodeState,
    /// When its driver wakes next.
    pub wake_at: Option<Time>,
    /// The server's time, which starts with its process and leaves out pauses.
    pub clock: Clock,
    pub started_at: Time,
    /// How long it stays down once it has shut down.
    restart_delay: Option<Duration>,
    /// What arrived while it was paused.
    waiting: Vec<ToServer>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeState {
    Running,
    PausedUntil(Time),
    DownUntil(Time),
}

impl Service {
    pub fn new(
        net: &mut Network,
        config: &Config,
        deployment: Deployment,
        mut rng: Rng,
    ) -> Result<Self, ConfigError> {
        let mut service = Self {
            nodes: Vec::new(),
            broker: Broker::new(deployment.nodes, Rng::new(rng.u64(), 0)),
            disk: Disk::new(Rng::new(rng.u64(), 0)),
            checks: Checks::new(config, deployment),
            digest: DefaultHasher::new(),
            sent: 0,
            owners: Owners::default(),
            deployment,
            rng,
        };
        for index in 0..deployment.nodes {
            let node = service.start(net, index, config.clone())?;
            service.nodes.push(node);
        }
        Ok(service)
    }

    /// The earliest time at which a node must run, and that node.
    pub fn next_wake(&self) -> Option<(Time, usize)> {
        let wake = |(index, node): (usize, &Node)| match node.state {
            NodeState::Running => Some((node.wake_at?, index)),
            NodeState::PausedUntil(at) | NodeState::DownUntil(at) => Some((at, index)),
        };
        self.nodes.iter().enumerate().filter_map(wake).min()
    }

    pub fn wake(&mut self, net: &mut Network, index: usize) -> Verdict {
        let node = &mut self.nodes[index];
        match std::mem::replace(&mut node.state, NodeState::Running) {
            NodeState::Running => self.call(net, index, Server::handle_timeout)?,
            NodeState::PausedUntil(_) => {
                net.trace
                    .note(net.now, || format!("{} runs again", node.name));
                let waiting = std::mem::take(&mut node.waiting);
                // A driver may look at its sockets or at its timer first.
                if self.rng.one_in(2) {
                    self.call(net, index, Server::handle_timeout)?;
                }
                for arrival in waiting {
                    self.handle(net, index, arrival)?;
                }
            }
            NodeState::DownUntil(_) => {
                net.trace.note(net.now, || format!("{} starts", node.name));
                let config = node.server.config().clone();
                let started = self.start(net, index, config);
                self.nodes[index] = started.expect("the settings were valid before");
                for bytes in self.disk.games.clone().into_values() {
                    self.import(net, index, &bytes)?;
                }
            }
        }
        self.exit_if_finished(net, index);
        self.check_owners(net.now)
    }

    pub fn deliver(&mut self, net: &mut Network, index: usize, arrival: ToServer) -> Verdict {
        match (self.nodes[index].state, arrival) {
            (NodeState::Running, arrival) => {
                self.handle(net, index, arrival)?;
                self.exit_if_finished(net, index);
            }
            (NodeState::PausedUntil(_), arrival) => self.nodes[index].waiting.push(arrival),
            (NodeState::DownUntil(_), ToServer::Segment(conn, Segment::Open)) => {
                net.segment_down(conn, Segment::End(Closure::Lost));
            }
            (NodeState::DownUntil(_), _) => {}
        }
        Ok(())
    }

    pub fn inject(&mut self, net: &mut Network, index: usize, fault: NodeFault) -> Verdict {
        let (now, node) = (net.now, &mut self.nodes[index]);
        net.trace
            .note(now, || format!("{} suffers {fault:?}", node.name));
        match (fault, node.state) {
            (NodeFault::LoseStore(time, outage), _) => {
                for (at, link) in self.broker.links.iter_mut().enumerate() {
                    if at == index || outage == Outage::Everywhere {
                        link.down_until = link.down_until.max(now + time);
                    }
                    if at == index && outage == Outage::Isolated {
                        link.isolated_until = link.down_until;
                    }
                }
                self.disk.failing_until = self.broker.links[index].down_until;
            }
            (NodeFault::Kill(time), NodeState::Running | NodeState::PausedUntil(_)) => {
                self.exit(net, index, time);
                self.forget_games();
            }
            (NodeFault::Move, NodeState::Running) if node.restart_delay.is_none() => {
                self.move_games(net, index)?
            }
            (NodeFault::Stop(time), NodeState::Running) => {
                node.restart_delay = Some(time);
                self.checks.node_shuts_down();
                self.call(net, index, Server::shut_down)?;
                self.exit_if_finished(net, index);
            }
            (NodeFault::Pause(time), NodeState::Running) => {
                node.state = NodeState::PausedUntil(now + time);
            }
            _ => {}
        }
        Ok(())
    }

    fn start(
        &mut self,
        net: &mut Network,
        index: usize,
        config: Config,
    ) -> Result<Node, ConfigError> {
        let mut server = Server::new(config, self.rng.seed(), Time::ZERO, unix_time(net.now))?;
        server.set_udp_endpoint(UdpEndpoint {
            port: 7777,
            dtls: self.deployment.dtls,
            ..UdpEndpoint::default()
        });
        if self.deployment.has_disk {
            server.keep_games();
        }
        let mut name = "server".into();
        if self.deployment.nodes > 1 {
            self.broker.links[index].id = Some(server.join_cluster(self.rng.seed(), Time::ZERO)?);
            server.set_node_address(node_address(index));
            name = format!("node{index}");
        }
        net.running.push(index);
        Ok(Node {
            name,
            wake_at: Some(net.now),
            clock: Clock::default(),
            started_at: net.now,
            server,
            state: NodeState::Running,
            restart_delay: None,
            waiting: Vec::new(),
        })
    }

    fn move_games(&mut self, net: &mut Network, index: usize) -> Verdict {
        let now = self.nodes[index].read_clock(net.now);
        let server = &self.nodes[index].server;
        let games = server
            .game_ids()
            .filter_map(|id| server.export_game(now, id));
        let games: Vec<_> = games.map(|game| game.to_bytes()).collect();
        self.exit(net, index, Duration::ZERO);
        self.checks.games_moved(net.now);
        self.wake(net, index)?;
        games
            .iter()
            .try_for_each(|bytes| self.import(net, index, bytes))
    }

    fn import(&mut self, net: &mut Network, index: usize, bytes: &[u8]) -> Verdict {
        net.trace.note(net.now, || {
            format!("server: takes {}", String::from_utf8_lossy(bytes))
        });
        let mut outcome = Ok(());
        self.call(net, index, |server, now, out| {
            outcome = Game::from_bytes(bytes).and_then(|game| server.import_game(now, game, out));
        })?;
        outcome.map_err(|error| broken!(Durability, "{error}"))
    }

    fn forget_games(&mut self) {
        if !self.deployment.has_store() {
            self.checks.games_lost();
        }
    }

    fn check_owners(&mut self, now: Time) -> Verdict {
        if self.nodes.len() == 1 {
            return Ok(());
        }
        let running = self
            .nodes
            .iter()
            .filter(|it| it.state == NodeState::Running);
        self.owners.check(now, running.map(|node| &node.server))
    }

    fn exit_if_finished(&mut self, net: &mut Network, index: usize) {
        let node = &self.nodes[index];
        if let Some(delay) = node.restart_delay.filter(|_| node.server.is_finished()) {
            self.exit(net, index, delay);
            self.forget_games();
        }
    }

    /// Ends a node's process, which resets its WebSockets.
    fn exit(&mut self, net: &mut Network, index: usize, restart_delay: Duration) {
        let node = &mut self.nodes[index];
        (node.state, node.restart_delay) = (NodeState::DownUntil(net.now + restart_delay), None);
        self.broker.links[index].id = None;
        net.running.retain(|&it| it != index);
        net.ready.retain(|&it| it != index);
        for conn in (0..net.sockets.len() as u64).map(ConnId) {
            let socket = net.socket(conn);
            if socket.node == index && std::mem::take(&mut socket.open_at_server) {
                net.segment_down(conn, Segment::End(Closure::Lost));
                self.checks.closed(Time::ZERO, conn, Closure::Lost);
            }
        }
        self.disk.crash();
        net.end_dtls(index);
    }
}

/// The nodes share an address that no player has.
pub(super) fn node_address(index: usize) -> SocketAddr {
    ([192, 0, 0, 8], index as u16).into()
}

pub(super) fn node_at(address: SocketAddr) -> Option<usize> {
    (address.ip() == node_address(0).ip()).then_some(address.port().into())
}

pub(super) fn unix_time(now: Time) -> Duration {
    UNIX_TIME + now.since(Time::ZERO)
}

impl Node {
    pub fn read_clock(&mut self, now: Time) -> Time {
        self.clock.read(now.since(self.started_at))
    }

    /// The same for the checks, whose time does not start again with each process.
    pub fn check_time(&mut self, now: Time) -> Time {
        self.started_at + self.read_clock(now).since(Time::ZERO)
    }
}
