//! The nodes, the broker between them, and what each player has been sent.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use lanternfish_core::cluster::{
    Answer, Bucket, ClusterCounters, MAX_MESSAGE_LEN, NodeId, Operation, Question,
};
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::{
    Action, Actions, Closure, ConnId, Frame, Peer, Route, Server, Time, Upgrade,
};
use serde_json::{Value, json};

pub struct Node {
    pub server: Server,
    pub id: NodeId,
    pub is_alive: bool,
    pub reaches_broker: bool,
}

pub enum Errand {
    Message(NodeId, Vec<u8>),
    Question(usize, Question),
}

/// A WebSocket, and the node that it dialled.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Socket(pub usize, pub ConnId);

#[derive(Default)]
pub struct World {
    pub nodes: Vec<Node>,
    pub now: Time,
    /// A value, its revision, and when it was written.
    pub store: BTreeMap<(Bucket, String), (Option<NodeId>, u64, Time)>,
    revision: u64,
    pub errands: VecDeque<Errand>,
    /// While this is set, errands pile up.
    pub is_paused: bool,
    /// Everything that has gone through the broker.
    pub published: Vec<(NodeId, Vec<u8>)>,
    pub questions: usize,
    inboxes: BTreeMap<ConnId, Vec<Value>>,
    pub datagrams: Vec<(usize, Peer, Vec<u8>)>,
    pub packets_on_sockets: Vec<(ConnId, Vec<u8>)>,
    pings: Vec<(Socket, Vec<u8>)>,
}

impl World {
    /// Three nodes that have had their leases for a while.
    pub fn new(settings: Value) -> Self {
        let mut world = Self::default();
        for seed in 0..3 {
            let config = serde_json::from_value(settings.clone()).unwrap();
            let mut server = Server::new(config, [seed; 32], Time::ZERO, Duration::ZERO).unwrap();
            world.nodes.push(Node {
                id: server.join_cluster([seed + 100; 32], Time::ZERO).unwrap(),
                server,
                is_alive: true,
                reaches_broker: true,
            });
        }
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
        call(&mut node.server, self.now, &mut |action| match action {
            Action::Frame { to, frame } => {
                for &conn in to {
                    let inbox = self.inboxes.get_mut(&conn).unwrap();
                    match frame {
                        Frame::Text(text) => inbox.push(serde_json::from_str(text).unwrap()),
                        Frame::Binary(bytes) => self.packets_on_sockets.push((conn, bytes.into())),
                        _ => self.pings.push((Socket(at, conn), frame.payload().into())),
                    }
                }
            }
            Action::Close { conn, code, .. } => {
                let close = json!({"type": format!("close {}", code.unwrap_or(1005))});
                self.inboxes.get_mut(&conn).unwrap().push(close);
            }
            Action::Datagram { to, bytes } => {
                (self.datagrams).extend(to.iter().map(|&peer| (at, peer, bytes.into())));
            }
            Action::Publish { to, message } if node.reaches_broker => {
                assert!(message.len() <= MAX_MESSAGE_LEN);
                self.errands.push_back(Errand::Message(to, message.into()));
            }
            Action::Ask(question) => self
                .errands
                .push_back(Errand::Question(at, question.clone())),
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
                self.step(at, |it, now, out| {
                    it.handle_frame(now, conn, Frame::Pong(&ping), out)
                });
            } else if let Some(errand) = self.errands.pop_front_if(|_| !self.is_paused) {
                self.run(errand);
            } else {
                return;
            }
        }
    }

    fn run(&mut self, errand: Errand) {
        match errand {
            Errand::Message(to, message) => {
                let reaches = |node: &Node| node.id == to && node.reaches_broker;
                if let Some(at) = self.nodes.iter().position(reaches) {
                    self.step(at, |it, now, out| it.handle_message(now, &message, out));
                }
                self.published.push((to, message));
            }
            Errand::Question(at, question) => {
                let answer = match self.nodes[at].reaches_broker {
                    true => self.answer(&question),
                    false => Answer::Failed,
                };
                self.step(at, |it, now, out| {
                    it.handle_answer(now, question.id, answer, out)
                });
            }
        }
    }

    fn answer(&mut self, question: &Question) -> Answer {
        self.questions += 1;
        (self.store).retain(|(bucket, _), (.., at)| self.now < *at + bucket.lifetime());
        let key = (question.bucket, question.key.clone());
        let (holder, revision, _) = self.store.get(&key).copied().unwrap_or_default();
        match question.operation {
            Operation::Read => Answer::Value { holder, revision },
            Operation::Write { expected, .. } if expected.is_some_and(|it| it != revision) => {
                Answer::Conflict
            }
            Operation::Write { holder, .. } => {
                self.revision += 1;
                let revision = self.revision;
                self.store.insert(key, (holder, revision, self.now));
                Answer::Value { holder, revision }
            }
        }
    }

    pub fn run_one(&mut self) {
        if let Some(errand) = self.errands.pop_front() {
            self.run(errand);
        }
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
        let end = self.now + Duration::from_secs(secs);
        while let Some(due) = Time::earliest(self.nodes.iter().map(Node::deadline))
            && due <= end
        {
            self.now = self.now.max(due);
            self.settle();
            self.answer_neon_pings();
        }
        self.now = end;
    }

    pub fn counters(&self, at: usize) -> ClusterCounters {
        self.nodes[at].server.counters().cluster.unwrap()
    }

    /// Lets every window pass, and checks that nothing is left of anyone.
    pub fn assert_forgets_all(&mut self) {
        self.wait(400);
        for node in self.nodes.iter().filter(|node| node.is_alive) {
            assert_eq!(node.server.entries(), 0);
        }
        let is_game = |key: &str| key.starts_with("room") || key.starts_with("session");
        let is_alive = |id| self.nodes.iter().any(|it| it.is_alive && Some(it.id) == id);
        let mut keys = self.store.iter();
        assert!(!keys.any(|((_, key), (holder, ..))| is_game(key) && is_alive(*holder)));
    }
}

impl Node {
    fn deadline(&self) -> Option<Time> {
        self.server.poll_timeout().filter(|_| self.is_alive)
    }
}

/// Rooms players.
impl World {
    pub fn open(&mut self, at: usize, route: Route) -> Socket {
        let conn = ConnId(self.inboxes.len() as u64);
        self.inboxes.insert(conn, Vec::new());
        let upgrade = Upgrade {
            route,
            remote: [192, 0, 2, 1].into(),
            host: "game.example",
            encrypted: false,
        };
        self.call(at, |it, now, out| it.handle_open(now, conn, upgrade, out));
        Socket(at, conn)
    }

    pub fn connect(&mut self, at: usize) -> Socket {
        let socket = self.open(at, Route::RoomsV3);
        let capabilities = ["room_operation_ids", "crossplay"];
        let hello = json!({"app_id": "app", "requested_capabilities": capabilities});
        self.ask(socket, "Authenticate", hello);
        socket
    }

    pub fn frame(&mut self, Socket(at, conn): Socket, frame: Frame<'_>) {
        self.call(at, |it, now, out| it.handle_frame(now, conn, frame, out));
    }

    pub fn close(&mut self, Socket(at, conn): Socket) {
        self.call(at, |it, now, out| {
            it.handle_close(now, conn, Closure::Clean, out)
        });
    }

    pub fn send(&mut self, socket: Socket, kind: &str, data: Value) {
        let text = json!({"type": kind, "data": data}).to_string();
        self.frame(socket, Frame::Text(&text));
    }

    /// Sends a message, and returns the kind of the first answer.
    pub fn ask(&mut self, socket: Socket, kind: &str, data: Value) -> String {
        self.kinds(socket);
        self.send(socket, kind, data);
        self.inboxes[&socket.1].first().map(kind_of).unwrap()
    }

    /// Empties an inbox, and returns each message's type and any error code.
    pub fn kinds(&mut self, socket: Socket) -> Vec<String> {
        let inbox = std::mem::take(self.inboxes.get_mut(&socket.1).unwrap());
        inbox.iter().map(kind_of).collect()
    }

    /// The `data` of the latest message of this kind.
    #[track_caller]
    pub fn latest(&self, socket: Socket, kind: &str) -> Value {
        let inbox = &self.inboxes[&socket.1];
        let found = inbox.iter().rfind(|message| kind_of(message) == kind);
        unwrapped(found.unwrap_or_else(|| panic!("no {kind} in {inbox:?}")))["data"].clone()
    }

    /// Returns a new socket with a seat, and its snapshot.
    pub fn join(&mut self, at: usize, code: &str) -> (Socket, Value) {
        let socket = self.connect(at);
        assert_eq!(
            self.ask(socket, "JoinRoom", seat(socket, code)),
            "RoomJoined"
        );
        (socket, self.latest(socket, "RoomJoined"))
    }

    /// Checks that each player's data reaches each other one.
    #[track_caller]
    pub fn all_hear_each_other(&mut self, players: &[Socket]) {
        for &sender in players {
            let data = json!([sender.1.0, self.published.len()]);
            self.send(sender, "GameData", json!({"data": data}));
            for &other in players.iter().filter(|&&other| other != sender) {
                assert_eq!(self.latest(other, "GameData")["data"], data);
            }
        }
    }
}

fn unwrapped(message: &Value) -> &Value {
    message["data"].get("result").unwrap_or(message)
}

fn kind_of(message: &Value) -> String {
    let message = unwrapped(message);
    let parts = [&message["type"], &message["data"]["error_code"]];
    let parts: Vec<_> = parts.iter().filter_map(|part| part.as_str()).collect();
    parts.join(" ")
}

pub fn seat(socket: Socket, code: &str) -> Value {
    json!({"game_name": "demo", "room_code": code, "player_name": format!("P{}", socket.1.0)})
}

pub fn credentials(snapshot: &Value) -> Value {
    let (player, room) = (&snapshot["player_id"], &snapshot["room_id"]);
    json!({"player_id": player, "room_id": room, "auth_token": snapshot["reconnection_token"]})
}

/// A UDP socket, and the node that it dials.
#[derive(Clone, Copy)]
pub struct Udp(pub usize, pub Peer);

pub fn udp(at: usize, host: u8) -> Udp {
    Udp(at, Peer::udp(([198, 51, 100, host], 5000).into()))
}

/// Neon peers.
impl World {
    pub fn emit(&mut self, Udp(at, peer): Udp, packet: Packet<'_>) {
        let bytes = packet.to_vec();
        self.call(at, |it, now, out| {
            _ = it.handle_datagram(now, peer, &bytes, out)
        });
        self.answer_neon_pings();
    }

    fn answer_neon_pings(&mut self) {
        let ping = |bytes: &[u8]| match Packet::parse(bytes).unwrap() {
            Packet {
                body: Body::Ping(stamp),
                destination,
                ..
            } => Some((destination, stamp)),
            _ => None,
        };
        while let Some(index) = self.datagrams.iter().position(|it| ping(&it.2).is_some()) {
            let (at, peer, bytes) = self.datagrams.remove(index);
            let (id, stamp) = ping(&bytes).unwrap();
            let pong = Packet::new(id, 0, Body::Pong(stamp)).to_vec();
            self.call(at, |it, now, out| {
                _ = it.handle_datagram(now, peer, &pong, out)
            });
        }
    }

    /// Takes what has reached a socket.
    pub fn received(&mut self, Udp(at, peer): Udp) -> Vec<Vec<u8>> {
        let mine = self
            .datagrams
            .extract_if(.., |it| (it.0, it.1) == (at, peer));
        mine.map(|it| it.2).collect()
    }

    /// The same, in words.
    pub fn heard(&mut self, socket: Udp) -> Vec<String> {
        self.received(socket)
            .iter()
            .map(|it| describe(it))
            .collect()
    }

    pub fn register(&mut self, host: Udp, session: i32, token: u64) -> Vec<String> {
        self.emit(
            host,
            Packet::new(1, 0, Body::HostRegister { session, token }),
        );
        self.heard(host)
    }

    /// Has the host accept the one request that it has been sent, as `client` with that as its token.
    pub fn accept(&mut self, host: Udp, session: i32, client: u8) {
        let packets = self.received(host);
        let request = Packet::parse(packets.last().unwrap()).unwrap();
        let (token, tag) = (client.into(), request.sequence.try_into().ok());
        let accept = Body::ConnectAccept {
            client,
            session,
            token,
            tag,
        };
        self.emit(host, Packet::new(1, 0, accept));
    }

    pub fn seat_client(&mut self, host: Udp, client: Udp, session: i32, id: u8) {
        self.emit(client, connect_request(session));
        self.accept(host, session, id);
        assert_eq!(self.heard(client), [format!("accept {id}")]);
    }
}

pub fn connect_request(session: i32) -> Packet<'static> {
    let (version, name, game) = (1, "ada", 0);
    Packet::new(
        0,
        1,
        Body::ConnectRequest {
            version,
            name,
            session,
            game,
        },
    )
}

pub fn reconnect_request(session: i32, client: u8, token: u64) -> Packet<'static> {
    Packet::new(
        client,
        1,
        Body::ReconnectRequest {
            token,
            session,
            client,
        },
    )
}

pub fn game(sender: u8, destination: u8, payload: &[u8]) -> Packet<'_> {
    let packet_type = 0x10;
    Packet::new(
        sender,
        destination,
        Body::Game {
            packet_type,
            payload,
        },
    )
}

pub fn describe(bytes: &[u8]) -> String {
    let packet = Packet::parse(bytes).unwrap();
    match packet.body {
        Body::ConnectAccept { client, .. } => format!("accept {client}"),
        Body::ConnectDeny { reason, .. } => reason.into(),
        Body::DisconnectNotice => format!("left {}", packet.sender),
        Body::Game { .. } => format!("game {}", packet.sender),
        Body::Ping(_) => "ping".into(),
        other => format!("{other:?}"),
    }
}
