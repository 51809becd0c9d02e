//! A server on a virtual clock, and what each of its connections has been sent.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use lanternfish_core::{
    Action, Actions, Closure, Config, ConnId, Event, Frame, GameId, Peer, Route, Server, Time,
    Upgrade,
};
use serde_json::{Value, json};

/// The wall clock at the start, which is when the recordings were made.
pub const UNIX_START: u64 = 1_798_872_933;

#[derive(Clone, Debug, PartialEq)]
pub enum Sent {
    Text(String),
    Binary(Vec<u8>),
    Close(Option<u16>, String),
}

impl Sent {
    pub fn json(&self) -> Value {
        match self {
            Self::Text(text) => serde_json::from_str(text).unwrap(),
            other => panic!("not text: {other:?}"),
        }
    }

    /// The message's type and any error code, or the close code.
    pub fn kind(&self) -> String {
        match self {
            Self::Binary(_) => "binary".into(),
            Self::Close(code, _) => format!("close {}", code.unwrap_or(1005)),
            Self::Text(_) => {
                let json = self.json();
                let message = json["data"].get("result").unwrap_or(&json);
                let parts = [&message["type"], &message["data"]["error_code"]];
                parts
                    .iter()
                    .filter_map(|part| part.as_str())
                    .collect::<Vec<_>>()
                    .join(" ")
            }
        }
    }
}

#[derive(Default)]
pub struct Socket {
    pub inbox: Vec<Sent>,
    pub ignores_pings: bool,
    pub ping: Option<Vec<u8>>,
    pub is_paused: bool,
    /// How often it has been paused.
    pub pauses: usize,
}

/// A seated player, and the `data` of its snapshot.
#[derive(Clone)]
pub struct Player {
    pub conn: ConnId,
    pub snapshot: Value,
}

impl Player {
    pub fn id(&self) -> &Value {
        &self.snapshot["player_id"]
    }

    pub fn code(&self) -> &str {
        self.snapshot["room_code"].as_str().unwrap()
    }

    pub fn credentials(&self) -> Value {
        let token = &self.snapshot["reconnection_token"];
        json!({"player_id": self.id(), "room_id": self.snapshot["room_id"], "auth_token": token})
    }
}

pub struct World {
    pub server: Server,
    pub now: Time,
    pub sockets: Vec<Socket>,
    pub datagrams: Vec<(Peer, Vec<u8>)>,
    pub events: Vec<Event>,
    pub answers: Vec<(u64, lanternfish_core::backend::Outcome)>,
    pub store: BTreeMap<GameId, Vec<u8>>,
    /// Those under way.
    pub writes: Vec<(GameId, Option<Vec<u8>>)>,
    pub store_is_slow: bool,
    pub store_fails: bool,
    /// The address of the next connection.
    pub remote: IpAddr,
    pub encrypted: bool,
}

pub fn config(settings: Value) -> Config {
    serde_json::from_value(settings).unwrap()
}

pub fn v2() -> Value {
    json!({"app_id": "app", "protocol_version": 2})
}

pub fn v3() -> Value {
    json!({"app_id": "app", "protocol_version": 3, "requested_capabilities": ["room_operation_ids"]})
}

pub fn webrtc(topology: &str) -> Value {
    with(
        v3(),
        json!({"supported_transports": ["webrtc"], "supported_topologies": [topology]}),
    )
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

impl World {
    pub fn new(settings: Value) -> Self {
        Self::seeded(settings, 1)
    }

    pub fn seeded(settings: Value, seed: u8) -> Self {
        let unix_time = Duration::from_secs(UNIX_START);
        Self {
            server: Server::new(config(settings), [seed; 32], Time::ZERO, unix_time).unwrap(),
            now: Time::ZERO,
            sockets: Vec::new(),
            datagrams: Vec::new(),
            events: Vec::new(),
            answers: Vec::new(),
            store: BTreeMap::new(),
            writes: Vec::new(),
            store_is_slow: false,
            store_fails: false,
            remote: [192, 0, 2, 1].into(),
            encrypted: false,
        }
    }

    pub fn call(&mut self, call: impl FnOnce(&mut Server, Time, &mut Actions<'_>)) {
        call(&mut self.server, self.now, &mut |action| match action {
            Action::Frame { to, frame } => {
                for conn in to {
                    let socket = &mut self.sockets[conn.0 as usize];
                    match frame {
                        Frame::Text(text) => socket.inbox.push(Sent::Text(text.into())),
                        Frame::Binary(bytes) => socket.inbox.push(Sent::Binary(bytes.into())),
                        _ => socket.ping = Some(frame.payload().into()),
                    }
                }
            }
            Action::Close { conn, code, reason } => {
                let socket = &mut self.sockets[conn.0 as usize];
                socket.inbox.push(Sent::Close(code, reason.into()));
                socket.is_paused = false;
            }
            Action::Datagram { to, bytes } => self
                .datagrams
                .extend(to.iter().map(|&peer| (peer, bytes.into()))),
            Action::Event(event) => self.events.push(event),
            Action::PauseReading { conn } => {
                let socket = &mut self.sockets[conn.0 as usize];
                (socket.is_paused, socket.pauses) = (true, socket.pauses + 1);
            }
            Action::ResumeReading { conn } => self.sockets[conn.0 as usize].is_paused = false,
            Action::Answer { id, outcome } => self.answers.push((id, *outcome)),
            Action::Save { id, game } => self.writes.push((id, game.map(Vec::from))),
            other => panic!("unexpected {other:?}"),
        });
    }

    fn finish_writes(&mut self) {
        while !self.store_is_slow
            && let Some((id, game)) = self.writes.pop()
        {
            let succeeds = !self.store_fails;
            match game {
                _ if !succeeds => {}
                Some(game) => _ = self.store.insert(id, game),
                None => _ = self.store.remove(&id),
            }
            self.call(|server, now, actions| server.handle_saved(now, id, succeeds, actions));
        }
    }

    /// Sleeps exactly to each deadline on the way, and answers pings.
    pub fn advance(&mut self, by: Duration) {
        let end = self.now + by;
        self.finish_writes();
        while let Some(due) = self.server.poll_timeout().filter(|&due| due <= end) {
            self.now = self.now.max(due);
            self.call(|server, now, actions| server.handle_timeout(now, actions));
            self.finish_writes();
            for index in 0..self.sockets.len() {
                let socket = &mut self.sockets[index];
                if let Some(ping) = socket.ping.take_if(|_| !socket.ignores_pings) {
                    self.offer(ConnId(index as u64), Frame::Pong(&ping));
                }
            }
        }
        self.now = end;
    }

    pub fn wait(&mut self, secs: u64) {
        self.advance(Duration::from_secs(secs));
    }

    pub fn open(&mut self, route: Route) -> ConnId {
        let conn = ConnId(self.sockets.len() as u64);
        self.sockets.push(Socket::default());
        let upgrade = Upgrade {
            route,
            remote: self.remote,
            host: "game.example",
            encrypted: self.encrypted,
        };
        self.call(|server, now, actions| server.handle_open(now, conn, upgrade, actions));
        conn
    }

    /// Gives the server a frame, and time to act on it if the sender is slowed.
    pub fn frame(&mut self, conn: ConnId, frame: Frame<'_>) {
        self.offer(conn, frame);
        while self.sockets[conn.0 as usize].is_paused {
            self.now = self.now.max(self.server.poll_timeout().unwrap());
            self.call(|server, now, actions| server.handle_timeout(now, actions));
        }
    }

    pub fn offer(&mut self, conn: ConnId, frame: Frame<'_>) {
        self.call(|server, now, actions| server.handle_frame(now, conn, frame, actions));
    }

    pub fn close(&mut self, conn: ConnId, closure: Closure) {
        self.call(|server, now, actions| server.handle_close(now, conn, closure, actions));
    }

    pub fn block(&mut self, conn: ConnId) {
        self.call(|server, now, actions| server.handle_blocked(now, conn, actions));
    }

    /// Lets the whole backlog out.
    pub fn unblock(&mut self, conn: ConnId) {
        self.call(|server, now, actions| server.handle_writable(now, conn, actions));
        self.wait(0);
    }

    pub fn send(&mut self, conn: ConnId, kind: &str, data: Value) {
        self.frame(
            conn,
            Frame::Text(&json!({"type": kind, "data": data}).to_string()),
        );
        if self.server.counters().store.is_some() {
            self.advance(Duration::from_millis(2));
        }
    }

    pub fn operate(&mut self, conn: ConnId, kind: &str, data: Value) {
        let id = "00000000-0000-4000-8000-000000000001";
        self.send(
            conn,
            "RoomOperation",
            json!({"operation_id": id, "operation": {"type": kind, "data": data}}),
        );
    }

    pub fn take(&mut self, conn: ConnId) -> Vec<Sent> {
        std::mem::take(&mut self.sockets[conn.0 as usize].inbox)
    }

    pub fn kinds(&mut self, conn: ConnId) -> Vec<String> {
        self.take(conn).iter().map(Sent::kind).collect()
    }

    /// The `data` of the connection's latest message of this kind. The inbox is left as it is.
    pub fn latest(&self, conn: ConnId, kind: &str) -> Value {
        let inbox = &self.sockets[conn.0 as usize].inbox;
        let found = inbox.iter().rfind(|sent| sent.kind() == kind);
        found
            .unwrap_or_else(|| panic!("no {kind} in {inbox:?}"))
            .json()["data"]
            .take()
    }

    /// Sends a message, and returns the kinds of the answers to it alone.
    pub fn ask(&mut self, conn: ConnId, kind: &str, data: Value) -> Vec<String> {
        self.take(conn);
        self.send(conn, kind, data);
        self.kinds(conn)
    }

    pub fn clear(&mut self) {
        self.sockets
            .iter_mut()
            .for_each(|socket| socket.inbox.clear());
    }

    pub fn connect(&mut self, hello: Value) -> ConnId {
        let conn = self.open(Route::RoomsV2);
        assert_eq!(
            self.ask(conn, "Authenticate", hello),
            ["Authenticated", "ProtocolInfo"]
        );
        conn
    }

    /// Joins or creates the room with this code, on a new connection.
    pub fn join(&mut self, hello: Value, code: &str, name: &str) -> Player {
        let conn = self.connect(hello);
        self.send(conn, "JoinRoom", seat(code, name));
        Player {
            conn,
            snapshot: self.latest(conn, "RoomJoined"),
        }
    }

    /// Seats one player for each hello in room `ROOM01`, and empties every inbox.
    pub fn room<const N: usize>(&mut self, hellos: [Value; N]) -> [Player; N] {
        let players =
            hellos.map(|hello| self.join(hello, "ROOM01", &format!("P{}", self.sockets.len())));
        self.clear();
        players
    }

    pub fn start(&mut self, players: &[&Player]) {
        for player in players {
            self.send(player.conn, "PlayerReady", Value::Null);
        }
        self.send(players[0].conn, "StartGame", Value::Null);
    }

    pub fn reconnect(&mut self, hello: Value, player: &Player) -> Player {
        let conn = self.connect(hello);
        self.send(conn, "Reconnect", player.credentials());
        Player {
            conn,
            snapshot: self.latest(conn, "Reconnected"),
        }
    }
}

pub fn seat(code: &str, name: &str) -> Value {
    json!({"game_name": "demo", "room_code": code, "player_name": name})
}
