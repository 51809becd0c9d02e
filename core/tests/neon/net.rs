//! A server with default settings, and peers, on a virtual clock.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{
    Client, ClientConfig, DropReason, Endpoint, Event, Host, HostConfig, Transmit,
};
use lanternfish_core::{Action, Config, Peer, Server, Time};

pub const SESSION: i32 = 7;
pub const GAME: u8 = 0x10;
pub const RELIABLE: u8 = 0x11;

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A peer at the `ip`th address.
pub fn at(ip: u32, port: u16) -> Peer {
    Peer::udp(SocketAddr::from(((10 << 24 | ip).to_be_bytes(), port)))
}

pub fn game(sender: u8, destination: u8, payload: &[u8]) -> Packet<'_> {
    Packet::new(
        sender,
        destination,
        Body::Game {
            packet_type: GAME,
            payload,
        },
    )
}

pub fn register(session: i32, token: u64) -> Packet<'static> {
    Packet::new(1, 0, Body::HostRegister { session, token })
}

pub fn join(name: &str) -> Packet<'_> {
    Packet::new(
        0,
        1,
        Body::ConnectRequest {
            version: 1,
            name,
            session: SESSION,
            game: 0,
        },
    )
}

pub fn reconnect(client: u8, token: u64) -> Packet<'static> {
    Packet::new(
        client,
        1,
        Body::ReconnectRequest {
            token,
            session: SESSION,
            client,
        },
    )
}

/// A packet on its way between the server and `peer`.
pub struct Hop {
    pub peer: Peer,
    pub inbound: bool,
    pub bytes: Vec<u8>,
}

impl Hop {
    pub fn body(&self) -> Option<Body<'_>> {
        Packet::parse(&self.bytes).ok().map(|packet| packet.body)
    }
}

/// Says after what delays a packet arrives: none is a loss, two a duplicate.
type Weather = Box<dyn FnMut(&mut Hop) -> Vec<Duration>>;

pub struct Node {
    pub peer: Peer,
    pub endpoint: Box<dyn Endpoint>,
    pub events: Vec<Event>,
    pub frozen: bool,
}

pub struct Net {
    pub now: Time,
    pub server: Server,
    pub nodes: Vec<Node>,
    /// Hides from our host and the relay that the other is not stock.
    pub untagged: bool,
    weather: Weather,
    in_flight: BTreeMap<(Time, usize), Hop>,
    sent: usize,
    /// All that has reached a peer.
    delivered: Vec<(Peer, Vec<u8>)>,
}

pub fn server(config: Config) -> Server {
    Server::new(config, [1; 32], Time::ZERO, secs(1_800_000_000)).unwrap()
}

impl Net {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    pub fn with(config: Config) -> Self {
        Self {
            now: Time::ZERO,
            server: server(config),
            nodes: Vec::new(),
            untagged: false,
            weather: Box::new(|_| vec![ms(1)]),
            in_flight: BTreeMap::new(),
            sent: 0,
            delivered: Vec::new(),
        }
    }

    /// Node 0 hosts, and node `n` is the client with id `n + 1`.
    pub fn playing(clients: usize) -> Self {
        let mut net = Self::new();
        net.host(at(1, 1), host_config());
        for n in 1..=clients {
            net.client(&format!("player{n}"));
            net.run(ms(20));
        }
        net.nodes.iter_mut().for_each(|node| node.events.clear());
        net.delivered.clear();
        net
    }

    pub fn weather(&mut self, weather: impl FnMut(&mut Hop) -> Vec<Duration> + 'static) {
        self.weather = Box::new(weather);
    }

    /// Loses the packets that `lost` picks, and delays the rest by 1 ms.
    pub fn lose(&mut self, mut lost: impl FnMut(&Hop) -> bool + 'static) {
        self.weather(move |hop| if lost(hop) { vec![] } else { vec![ms(1)] });
    }

    pub fn lose_first(&mut self, mut lost: impl FnMut(&Hop) -> bool + 'static) {
        let mut done = false;
        self.lose(move |hop| !done && lost(hop) && !std::mem::replace(&mut done, true));
    }

    pub fn seed(&self) -> [u8; 32] {
        let mut seed = [2; 32];
        seed[..8].copy_from_slice(&(self.nodes.len() as u64).to_le_bytes());
        seed
    }

    pub fn add(&mut self, peer: Peer, endpoint: impl Endpoint + 'static) -> usize {
        self.nodes.push(Node {
            peer,
            endpoint: Box::new(endpoint),
            events: Vec::new(),
            frozen: false,
        });
        self.nodes.len() - 1
    }

    pub fn host(&mut self, peer: Peer, config: HostConfig) -> usize {
        let node = self.add(peer, Host::new(config, self.seed(), self.now).unwrap());
        self.run(ms(10));
        node
    }

    pub fn client(&mut self, name: &str) -> usize {
        let mut config = ClientConfig::new(SESSION, name);
        config.reliable_types = vec![RELIABLE];
        let client = Client::new(config, self.seed(), self.now).unwrap();
        self.add(at(1 + self.nodes.len() as u32, 1), client)
    }

    /// Sends from any address, without waiting.
    pub fn post(&mut self, from: Peer, packet: Packet<'_>) {
        self.launch(from, true, packet.to_vec());
    }

    /// Sends from any address, and lets what follows at once happen.
    pub fn send(&mut self, from: Peer, packet: Packet<'_>) {
        self.post(from, packet);
        self.run(ms(10));
    }

    pub fn say(&mut self, node: usize, to: u8, packet_type: u8, payload: &[u8]) {
        self.nodes[node]
            .endpoint
            .send(self.now, to, packet_type, payload)
            .unwrap();
    }

    pub fn close(&mut self, node: usize) {
        self.nodes[node].endpoint.close(self.now);
        self.run(ms(10));
    }

    pub fn received(&self, peer: Peer) -> Vec<Packet<'_>> {
        let theirs = self.delivered.iter().filter(|(to, _)| *to == peer);
        theirs
            .map(|(_, bytes)| Packet::parse(bytes).unwrap())
            .collect()
    }

    /// The id and token of each accept that `peer` has had.
    pub fn accepts(&self, peer: Peer) -> Vec<(u8, u64)> {
        let accept = |packet: Packet<'_>| match packet.body {
            Body::ConnectAccept { client, token, .. } => Some((client, token)),
            _ => None,
        };
        self.received(peer).into_iter().filter_map(accept).collect()
    }

    pub fn denials(&self, peer: Peer) -> Vec<&str> {
        let packets = self.received(peer).into_iter();
        packets
            .filter_map(|packet| {
                if let Body::ConnectDeny { reason, .. } = packet.body {
                    Some(reason)
                } else {
                    None
                }
            })
            .collect()
    }

    /// Answers the relay's last ping to `peer`, which holds `id`.
    pub fn prove(&mut self, peer: Peer, id: u8) {
        let pings = self
            .received(peer)
            .into_iter()
            .rev()
            .filter(|packet| packet.sender == 0);
        let timestamp = pings
            .filter_map(|packet| {
                if let Body::Ping(timestamp) = packet.body {
                    Some(timestamp)
                } else {
                    None
                }
            })
            .next();
        self.send(
            peer,
            Packet::new(id, 0, Body::Pong(timestamp.expect("no ping to answer"))),
        );
    }

    /// Seats a bare socket, and returns its id and token.
    pub fn seat(&mut self, peer: Peer, name: &str) -> (u8, u64) {
        self.send(peer, join(name));
        let accept = *self.accepts(peer).last().expect("no accept");
        self.prove(peer, accept.0);
        accept
    }

    /// The sender and payload of each game packet that a node has been given.
    pub fn heard(&self, node: usize) -> Vec<(u8, &[u8])> {
        let events = self.nodes[node].events.iter();
        events
            .filter_map(|event| {
                if let Event::Packet { from, payload, .. } = event {
                    Some((*from, &payload[..]))
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn seated_peer(&self, id: u8) -> Option<Peer> {
        Some(
            self.server
                .session(SESSION)?
                .seats
                .iter()
                .find(|seat| seat.id == id)?
                .peer,
        )
    }

    pub fn drops(&self, reason: DropReason) -> u64 {
        self.server.counters().neon.drops.get(reason)
    }

    /// Runs for a while, sleeping exactly to each deadline.
    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        for _ in 0..5_000_000 {
            self.flush();
            let arrival = self.in_flight.keys().next().map(|&(at, _)| at);
            let nodes = self
                .nodes
                .iter()
                .filter(|node| !node.frozen)
                .map(|node| node.endpoint.poll_timeout());
            let Some(next) = Time::earliest(nodes.chain([arrival, self.server.poll_timeout()]))
                .filter(|&at| at <= end)
            else {
                self.now = end;
                return;
            };
            self.now = self.now.max(next);
            let hop = (arrival == Some(next)).then(|| self.in_flight.pop_first().unwrap().1);
            self.step(hop);
        }
        panic!("a deadline never moves on");
    }

    fn step(&mut self, hop: Option<Hop>) {
        let (now, mut out) = (self.now, Vec::new());
        let mut actions = |action: Action<'_>| {
            if let Action::Datagram { to, bytes } = action {
                out.extend(to.iter().map(|&peer| (peer, bytes.to_vec())));
            }
        };
        let awake = self.nodes.iter_mut().filter(|node| !node.frozen);
        match hop {
            Some(hop) if hop.inbound => {
                self.server
                    .handle_datagram(now, hop.peer, &hop.bytes, &mut actions);
            }
            Some(hop) => {
                awake
                    .filter(|node| node.peer == hop.peer)
                    .for_each(|node| node.endpoint.handle_packet(now, &hop.bytes));
                self.delivered.push((hop.peer, hop.bytes));
            }
            None => {
                self.server.handle_timeout(now, &mut actions);
                awake
                    .filter(|node| node.endpoint.poll_timeout() <= Some(now))
                    .for_each(|node| node.endpoint.handle_timeout(now));
            }
        }
        out.into_iter()
            .for_each(|(peer, bytes)| self.launch(peer, false, bytes));
    }

    fn flush(&mut self) {
        let mut out = Vec::new();
        for node in self.nodes.iter_mut().filter(|node| !node.frozen) {
            while let Some(transmit) = node.endpoint.poll_transmit() {
                match transmit {
                    Transmit::Packet(bytes) => out.push((node.peer, bytes.to_vec())),
                    Transmit::NewPath => {
                        node.peer = Peer::udp(
                            (node.peer.remote().ip(), node.peer.remote().port() + 1).into(),
                        )
                    }
                }
            }
            node.events
                .extend(std::iter::from_fn(|| node.endpoint.poll_event()));
        }
        out.into_iter()
            .for_each(|(peer, bytes)| self.launch(peer, true, bytes));
    }

    fn launch(&mut self, peer: Peer, inbound: bool, bytes: Vec<u8>) {
        let mut hop = Hop {
            peer,
            inbound,
            bytes,
        };
        // With no sequence on a request, our host has no tag to return.
        if self.untagged
            && !inbound
            && matches!(
                hop.body(),
                Some(Body::ConnectRequest { .. } | Body::ReconnectRequest { .. })
            )
        {
            hop.bytes[4..6].fill(0);
        }
        for delay in (self.weather)(&mut hop) {
            self.sent += 1;
            self.in_flight.insert(
                (self.now + delay, self.sent),
                Hop {
                    bytes: hop.bytes.clone(),
                    ..hop
                },
            );
        }
    }
}

pub fn host_config() -> HostConfig {
    let mut config = HostConfig::new(SESSION);
    config.reliable_types = vec![RELIABLE];
    config
}

/// Weather that loses and doubles `percent` of packets, and delays each by up to `jitter_ms`.
pub fn storm(seed: u64, percent: u64, jitter_ms: u64) -> impl FnMut(&mut Hop) -> Vec<Duration> {
    let mut state = seed;
    let mut below = move |bound: u64| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % bound
    };
    move |_| {
        let copies = if below(100) < percent {
            0
        } else {
            1 + u64::from(below(100) < percent)
        };
        (0..copies).map(|_| ms(1 + below(jitter_ms + 1))).collect()
    }
}
