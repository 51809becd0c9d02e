//! A server and cross-play clients in memory, on a network with a delay that each test can spoil.

mod links;
mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lanternfish_core::crossplay::{
    Activity, Client, ClientConfig, CloseReason, Event, Path, RequestError, RequestId, To,
};
use lanternfish_core::rooms::wire::{ErrorCode, Uuid};
use lanternfish_core::{Closure, Config, Server, Time, UdpEndpoint};
pub use links::DirectNetwork;

pub const DELAY: Duration = Duration::from_millis(20);

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[track_caller]
pub fn refusal(result: Result<(), RequestError>) -> ErrorCode {
    match result {
        Err(RequestError::Refused { code, .. }) => code,
        other => panic!("{other:?}"),
    }
}

#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// Nothing passes, and a WebSocket that tried to use the network never recovers.
    pub cut: bool,
    /// As `cut`, for WebSockets alone.
    pub tcp_cut: bool,
    pub udp_out_blocked: bool,
    pub udp_in_blocked: bool,
    /// The chance, of 256, that a datagram is lost; and as likely, that it also comes late.
    pub loss: u8,
}

pub struct Player {
    pub client: Client,
    pub faults: Faults,
    pub events: Vec<Event>,
    /// Whether the game takes its events. If not, a thread still serves its sockets.
    pub is_polling: bool,
    /// While the whole process is stopped: what has arrived for it.
    stopped: Option<Vec<(u64, Payload)>>,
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
enum Payload {
    Open,
    Text(String),
    Binary(Vec<u8>),
    Ping(Vec<u8>),
    Pong(Vec<u8>),
    End(Closure),
    CloseFrame(Option<u16>, String),
}

struct Link {
    player: usize,
    socket: Socket,
    broken: bool,
}

pub struct World {
    pub now: Time,
    pub server: Server,
    pub players: Vec<Player>,
    pub longest_datagram: usize,
    /// How many binary payloads from the server, and to it, have held `secret`.
    pub secrets: [usize; 2],
    pub direct: DirectNetwork,
    dtls: bool,
    links: Vec<Link>,
    /// By arrival and order of sending: the link, and whether it is bound for the server.
    in_flight: BTreeMap<(Time, u64), (u64, bool, Payload)>,
    sent: u64,
    random: u64,
}

impl World {
    /// How many WebSockets to the relay have been dialled.
    pub fn neon_dials(&self) -> usize {
        self.links
            .iter()
            .filter(|it| it.socket == Socket::Neon)
            .count()
    }

    pub fn new() -> Self {
        Self::with(Config::default(), false, 1)
    }

    pub fn with(config: Config, dtls: bool, random: u64) -> Self {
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
            secrets: [0; 2],
            direct: DirectNetwork::default(),
            dtls,
            links: Vec::new(),
            in_flight: BTreeMap::new(),
            sent: 0,
            random,
        }
    }

    pub fn add(&mut self, config: ClientConfig, faults: Faults) -> usize {
        let seed = [self.players.len() as u8; 32];
        self.players.push(Player {
            client: Client::new(config, seed, self.now).unwrap(),
            faults,
            events: Vec::new(),
            is_polling: true,
            stopped: None,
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
        self.seat_with(config, faults)
    }

    pub fn seat_with(&mut self, config: ClientConfig, faults: Faults) -> usize {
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

    pub fn code(&self) -> String {
        self.players[0].client.room().unwrap().code.clone()
    }

    pub fn has_seen(&self, player: usize, event: &Event) -> bool {
        self.players[player].events.contains(event)
    }

    /// Runs until the player has had the event, and returns how long that took.
    #[track_caller]
    pub fn time_until(&mut self, player: usize, event: &Event) -> Duration {
        let start = self.now;
        self.until(secs(400.0), |world| world.has_seen(player, event));
        self.now.since(start)
    }

    /// Takes a player's events, less the raw messages.
    pub fn take_events(&mut self, player: usize) -> Vec<Event> {
        let events = self.players[player].events.drain(..);
        events.filter(|it| !matches!(it, Event::Room(_))).collect()
    }

    /// Lets all that is under way arrive, and forgets the events so far.
    pub fn settled(mut self) -> Self {
        self.run(secs(1.0));
        self.players.iter_mut().for_each(|it| it.events.clear());
        self
    }

    /// Runs until the request has its one response.
    #[track_caller]
    pub fn response(&mut self, player: usize, id: RequestId) -> Result<(), RequestError> {
        let results = |world: &Self| -> Vec<_> {
            let events = world.players[player].events.iter();
            let results = events.filter_map(|event| match event {
                Event::Response { request, result } if *request == id => Some(result.clone()),
                _ => None,
            });
            results.collect()
        };
        self.until(secs(400.0), |world| !results(world).is_empty());
        self.run(secs(0.1));
        let [result] = results(self).try_into().unwrap();
        result
    }

    /// Runs until the player's last event, and returns the reason in it.
    #[track_caller]
    pub fn ending(&mut self, player: usize) -> CloseReason {
        self.until(secs(400.0), |world| {
            world.players[player].client.is_closed()
        });
        self.run(secs(0.1));
        match self.players[player].events.last() {
            Some(Event::Closed(reason)) => reason.clone(),
            other => panic!("{other:?}"),
        }
    }

    /// Adds a player that must be refused, and returns the code and the words.
    #[track_caller]
    pub fn refusal_of(&mut self, config: ClientConfig) -> (ErrorCode, String) {
        let player = self.add(config, Faults::default());
        match self.ending(player) {
            CloseReason::NoSeat { code, reason } => (code, reason),
            other => panic!("{other:?}"),
        }
    }

    pub fn send_reliable(&mut self, from: usize, to: To, message: &[u8]) {
        let now = self.now;
        self.client(from).send_reliable(now, to, message).unwrap();
    }

    pub fn set_activity(&mut self, player: usize, activity: Activity) {
        let now = self.now;
        self.client(player).set_activity(now, activity);
        self.drain(player);
    }

    pub fn close(&mut self, player: usize) {
        let now = self.now;
        self.client(player).close(now);
    }

    /// Makes no further call on the client. Its sockets stay open, and keep what arrives.
    pub fn stop_process(&mut self, player: usize) {
        self.drain(player);
        self.players[player].stopped = Some(Vec::new());
    }

    pub fn continue_process(&mut self, player: usize) {
        for (link, payload) in self.players[player].stopped.take().unwrap() {
            self.reach_player(link, payload);
        }
    }

    /// Ends the process, whose system resets its sockets.
    pub fn kill_process(&mut self, player: usize) {
        self.stop_process(player);
        for socket in [Socket::Room, Socket::Neon, Socket::Datagram] {
            self.transmit(player, socket, Payload::End(Closure::Lost));
        }
    }

    /// Closes the room's socket from the server's side, as a proxy or a restart does.
    pub fn close_room_socket(&mut self, player: usize, code: u16) {
        let link = self.players[player].sockets[Socket::Room as usize].unwrap();
        self.send(link, true, Payload::End(Closure::Lost));
        self.send(link, false, Payload::CloseFrame(Some(code), String::new()));
    }

    /// Resets the room's socket at both ends.
    pub fn reset_room_socket(&mut self, player: usize) {
        let link = self.players[player].sockets[Socket::Room as usize].unwrap();
        self.send(link, true, Payload::End(Closure::Lost));
        self.send(link, false, Payload::End(Closure::Lost));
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
            self.carry_links();
            (0..self.players.len()).for_each(|player| self.drain(player));
            self.check_hosts();
            let running = self.players.iter().filter(|it| it.stopped.is_none());
            let timers = running.map(|player| player.client.poll_timeout());
            let arrival = self.in_flight.keys().next().map(|&(at, _)| at);
            let next = Time::earliest(timers.chain([
                arrival,
                self.server.poll_timeout(),
                self.direct.next_arrival(),
            ]));
            let Some(next) = next.filter(|&next| next <= end) else {
                self.now = end;
                return;
            };
            self.now = self.now.max(next);
            if arrival == Some(next) {
                let (_, (link, inbound, payload)) = self.in_flight.pop_first().unwrap();
                match inbound {
                    true => self.reach_server(link, payload),
                    false => self.reach_player(link, payload),
                }
            } else {
                self.serve(|server, now, actions| server.handle_timeout(now, actions));
                for player in self.players.iter_mut().filter(|it| it.stopped.is_none()) {
                    player.client.handle_timeout(self.now);
                }
            }
        }
        panic!("a timer spins");
    }

    fn check_hosts(&self) {
        let clients = self.players.iter().map(|player| &player.client);
        let hosts = clients.filter(|client| client.is_host_at(self.now));
        let mut rooms = BTreeSet::new();
        for host in hosts {
            assert!(rooms.insert(host.room().unwrap().id), "two hosts at once");
        }
    }
}
