//! A server and cross-play clients in memory, on a network with a delay that each test can spoil.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::crossplay::{Client, ClientConfig, Event, Path, Transmit};
use lanternfish_core::rooms::wire::Uuid;
use lanternfish_core::{
    Action, Closure, Config, ConnId, Frame, Peer, Route, Server, Time, UdpEndpoint, Upgrade, rooms,
};

pub const DELAY: Duration = Duration::from_millis(20);

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// Nothing passes, and a WebSocket that tried to use the network never recovers.
    pub cut: bool,
    pub udp_out_blocked: bool,
    pub udp_in_blocked: bool,
    /// The chance, of 256, that a datagram is lost; and as likely, that it also comes late.
    pub loss: u8,
}

pub struct Player {
    pub client: Client,
    pub faults: Faults,
    pub events: Vec<Event>,
    /// The numbers of its sockets, by `Socket`.
    sockets: [Option<u64>; 3],
}

#[derive(Clone, Copy, PartialEq)]
enum Socket {
    Room,
    Neon,
    Datagram,
}

#[derive(Clone)]
enum Cargo {
    Open,
    Text(String),
    Binary(Vec<u8>),
    End(Closure),
}

struct Wire {
    player: usize,
    socket: Socket,
    broken: bool,
}

pub struct World {
    pub now: Time,
    pub server: Server,
    pub players: Vec<Player>,
    pub longest_datagram: usize,
    dtls: bool,
    wires: Vec<Wire>,
    /// By arrival and order of sending: the wire, and whether it is bound for the server.
    flying: BTreeMap<(Time, u64), (u64, bool, Cargo)>,
    sent: u64,
    dice: u64,
}

impl World {
    pub fn new() -> Self {
        Self::with(Config::default(), false, 1)
    }

    pub fn with(config: Config, dtls: bool, dice: u64) -> Self {
        let unix_time = Duration::from_secs(1_800_000_000);
        let mut server = Server::new(config, [1; 32], Time::ZERO, unix_time).unwrap();
        server.set_udp_endpoint(UdpEndpoint {
            port: 7777,
            dtls,
            ..UdpEndpoint::default()
        });
        Self {
            now: Time::ZERO,
            server,
            players: Vec::new(),
            longest_datagram: 0,
            dtls,
            wires: Vec::new(),
            flying: BTreeMap::new(),
            sent: 0,
            dice,
        }
    }

    pub fn add(&mut self, config: ClientConfig, faults: Faults) -> usize {
        let seed = [self.players.len() as u8; 32];
        self.players.push(Player {
            client: Client::new(config, seed, self.now).unwrap(),
            faults,
            events: Vec::new(),
            sockets: [None; 3],
        });
        self.players.len() - 1
    }

    /// Adds a player to the first one's room, and waits until it has a path.
    pub fn seat(&mut self, faults: Faults) -> usize {
        let name = format!("player {}", self.players.len());
        let config = match self.players.first() {
            Some(first) => ClientConfig::join("game", &first.client.room().unwrap().code, &name),
            None => ClientConfig::create("game", &name),
        };
        let player = self.add(config, faults);
        self.until(secs(10.0), |world| {
            world.players[player].client.path().is_some()
        });
        player
    }

    pub fn room_of(players: usize) -> Self {
        let mut world = Self::new();
        for _ in 0..players {
            world.seat(Faults::default());
        }
        world
    }

    pub fn client(&mut self, player: usize) -> &mut Client {
        &mut self.players[player].client
    }

    pub fn id(&self, player: usize) -> Uuid {
        self.players[player].client.me().unwrap()
    }

    /// The reliable or the unreliable messages that a player has had.
    pub fn messages(&self, player: usize, reliably: bool) -> Vec<&[u8]> {
        let events = self.players[player].events.iter();
        let messages = events.filter_map(|event| match event {
            Event::Message {
                reliable, payload, ..
            } if *reliable == reliably => Some(&payload[..]),
            _ => None,
        });
        messages.collect()
    }

    pub fn paths(&self, player: usize) -> Vec<Option<Path>> {
        let events = self.players[player].events.iter();
        let paths = events.filter_map(|event| match event {
            Event::PathChanged(path) => Some(*path),
            _ => None,
        });
        paths.collect()
    }

    /// Resets the room's socket at both ends.
    pub fn reset_room_socket(&mut self, player: usize) {
        let wire = self.players[player].sockets[Socket::Room as usize].unwrap();
        self.launch(wire, true, Cargo::End(Closure::Lost));
        self.launch(wire, false, Cargo::End(Closure::Lost));
    }

    #[track_caller]
    pub fn until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = self.now + limit;
        while !done(self) {
            assert!(self.now < end, "not within {limit:?}");
            self.run(Duration::from_millis(10));
        }
    }

    pub fn run(&mut self, time: Duration) {
        let end = self.now + time;
        for _ in 0..1_000_000 {
            (0..self.players.len()).for_each(|player| self.drain(player));
            let timers = self
                .players
                .iter()
                .map(|player| player.client.poll_timeout());
            let arrival = self.flying.keys().next().map(|&(at, _)| at);
            let next = Time::earliest(timers.chain([arrival, self.server.poll_timeout()]));
            let Some(next) = next.filter(|&next| next <= end) else {
                self.now = end;
                return;
            };
            self.now = self.now.max(next);
            if arrival == Some(next) {
                let (_, (wire, inbound, cargo)) = self.flying.pop_first().unwrap();
                match inbound {
                    true => self.reach_server(wire, cargo),
                    false => self.reach_player(wire, cargo),
                }
            } else {
                self.serve(|server, now, actions| server.handle_timeout(now, actions));
                for player in &mut self.players {
                    player.client.handle_timeout(self.now);
                }
            }
        }
        panic!("a timer spins");
    }

    fn drain(&mut self, player: usize) {
        let Player { client, events, .. } = &mut self.players[player];
        let mut orders = Vec::new();
        let socket = |path| {
            if path == Path::WebSocket {
                Socket::Neon
            } else {
                Socket::Datagram
            }
        };
        while let Some(transmit) = client.poll_transmit() {
            orders.push(match transmit {
                Transmit::Dial(path) => (socket(path), Cargo::Open),
                Transmit::Packet(path, bytes) => (socket(path), Cargo::Binary(bytes.into())),
                Transmit::Abort(path) => (socket(path), Cargo::End(Closure::Lost)),
            });
        }
        while let Some(transmit) = client.poll_room_transmit() {
            let cargo = match transmit {
                rooms::Transmit::Dial => Cargo::Open,
                rooms::Transmit::Frame(Frame::Text(text)) => Cargo::Text(text.into()),
                rooms::Transmit::Frame(frame) => Cargo::Binary(frame.payload().into()),
                rooms::Transmit::Close => Cargo::End(Closure::Clean),
                rooms::Transmit::Abort => Cargo::End(Closure::Lost),
            };
            orders.push((Socket::Room, cargo));
        }
        events.extend(std::iter::from_fn(|| client.poll_event()));
        for (socket, cargo) in orders {
            self.obey(player, socket, cargo);
        }
    }

    fn obey(&mut self, player: usize, socket: Socket, cargo: Cargo) {
        if let Cargo::Open = cargo {
            self.obey(player, socket, Cargo::End(Closure::Lost));
            self.players[player].sockets[socket as usize] = Some(self.wires.len() as u64);
            self.wires.push(Wire {
                player,
                socket,
                broken: false,
            });
        }
        let slot = &mut self.players[player].sockets[socket as usize];
        let wire = if let Cargo::End(_) = cargo {
            slot.take()
        } else {
            *slot
        };
        if let Some(wire) = wire {
            self.launch(wire, true, cargo);
        }
    }

    fn roll(&mut self) -> u8 {
        self.dice = self
            .dice
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.dice >> 56) as u8
    }

    fn launch(&mut self, number: u64, inbound: bool, cargo: Cargo) {
        let wire = &mut self.wires[number as usize];
        let faults = self.players[wire.player].faults;
        let mut delays = Vec::new();
        if wire.socket != Socket::Datagram {
            wire.broken |= faults.cut;
            delays.extend((!wire.broken).then_some(DELAY));
        } else if let Cargo::Binary(bytes) = &cargo {
            self.longest_datagram = self.longest_datagram.max(bytes.len());
            let blocked = if inbound {
                faults.udp_out_blocked
            } else {
                faults.udp_in_blocked
            };
            if !faults.cut && !blocked {
                delays.extend((self.roll() >= faults.loss).then_some(DELAY));
                let late = DELAY + Duration::from_millis(self.roll().into());
                delays.extend((self.roll() < faults.loss).then_some(late));
            }
        }
        for delay in delays {
            self.sent += 1;
            self.flying.insert(
                (self.now + delay, self.sent),
                (number, inbound, cargo.clone()),
            );
        }
    }

    fn reach_server(&mut self, wire: u64, cargo: Cargo) {
        let (conn, socket, dtls) = (ConnId(wire), self.wires[wire as usize].socket, self.dtls);
        let address = SocketAddr::from((
            [10, 0, 0, self.wires[wire as usize].player as u8],
            wire as u16,
        ));
        if let Cargo::Open = cargo {
            self.launch(wire, false, Cargo::Open);
        }
        self.serve(|server, now, actions| match cargo {
            Cargo::Open => {
                let route = if socket == Socket::Room {
                    Route::RoomsV3
                } else {
                    Route::Neon
                };
                let upgrade = Upgrade {
                    route,
                    remote: address.ip(),
                    host: "server",
                    encrypted: dtls && !server.config().neon.allow_plaintext,
                };
                server.handle_open(now, conn, upgrade, actions);
            }
            Cargo::Binary(bytes) if socket == Socket::Datagram => {
                let peer = if dtls {
                    Peer::udp(address).with_dtls(wire)
                } else {
                    address.into()
                };
                server.handle_datagram(now, peer, &bytes, actions);
            }
            Cargo::Binary(bytes) => server.handle_frame(now, conn, Frame::Binary(&bytes), actions),
            Cargo::Text(text) => server.handle_frame(now, conn, Frame::Text(&text), actions),
            Cargo::End(closure) => server.handle_close(now, conn, closure, actions),
        });
    }

    fn serve(&mut self, call: impl FnOnce(&mut Server, Time, &mut dyn FnMut(Action<'_>))) {
        let mut out = Vec::new();
        call(&mut self.server, self.now, &mut |action| match action {
            Action::Datagram { to, bytes } => {
                let wires = to.iter().map(|peer| u64::from(peer.remote().port()));
                out.extend(wires.map(|wire| (wire, Cargo::Binary(bytes.into()))));
            }
            Action::Frame {
                to,
                frame: Frame::Text(text),
            } => {
                out.extend(to.iter().map(|conn| (conn.0, Cargo::Text(text.into()))));
            }
            Action::Frame {
                to,
                frame: Frame::Binary(bytes),
            } => {
                out.extend(to.iter().map(|conn| (conn.0, Cargo::Binary(bytes.into()))));
            }
            Action::Close { conn, .. } => out.push((conn.0, Cargo::End(Closure::Clean))),
            _ => {}
        });
        for (wire, cargo) in out {
            self.launch(wire, false, cargo);
        }
    }

    fn reach_player(&mut self, wire: u64, cargo: Cargo) {
        let Wire { player, socket, .. } = self.wires[wire as usize];
        let (
            now,
            Player {
                client, sockets, ..
            },
        ) = (self.now, &mut self.players[player]);
        if sockets[socket as usize] != Some(wire) {
            return;
        }
        sockets[socket as usize].take_if(|_| matches!(cargo, Cargo::End(_)));
        let path = match socket {
            Socket::Datagram if self.dtls => Path::Dtls,
            Socket::Datagram => Path::Udp,
            _ => Path::WebSocket,
        };
        match (socket, cargo) {
            (Socket::Room, Cargo::Open) => client.handle_room_open(now),
            (Socket::Room, Cargo::End(_)) => client.handle_room_close(now),
            (_, Cargo::Text(text)) => client.handle_room_frame(now, Frame::Text(&text)),
            (_, Cargo::Open) => client.handle_path_open(now, path),
            (_, Cargo::Binary(bytes)) => client.handle_packet(now, path, &bytes),
            (_, Cargo::End(_)) => client.handle_path_lost(now, path),
        }
    }
}
