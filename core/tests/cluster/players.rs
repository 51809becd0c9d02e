//! Rooms players.

use lanternfish_core::{Closure, ConnId, Frame, Route, Upgrade};
use serde_json::{Value, json};

use crate::world::{Socket, World};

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
        self.connect_with(at, &["room_operation_ids"])
    }

    pub fn connect_member(&mut self, at: usize) -> Socket {
        self.connect_with(at, &["crossplay"])
    }

    fn connect_with(&mut self, at: usize, capabilities: &[&str]) -> Socket {
        let socket = self.open(at, Route::RoomsV3);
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
    #[track_caller]
    pub fn ask(&mut self, socket: Socket, kind: &str, data: Value) -> String {
        self.kinds(socket);
        self.send(socket, kind, data);
        if self.inboxes[&socket.1].is_empty() {
            self.wait_millis(100);
        }
        self.inboxes[&socket.1].first().map(kind_of).unwrap()
    }

    /// Empties an inbox, and returns each message's type and any error code.
    pub fn kinds(&mut self, socket: Socket) -> Vec<String> {
        let inbox = std::mem::take(self.inboxes.get_mut(&socket.1).unwrap());
        inbox.iter().map(kind_of).collect()
    }

    /// Empties an inbox, and returns the payloads of its game data.
    pub fn game_data(&mut self, socket: Socket) -> Vec<Value> {
        let inbox = std::mem::take(self.inboxes.get_mut(&socket.1).unwrap());
        let other = inbox.iter().find(|it| it["type"] != "GameData");
        assert_eq!(other, None);
        inbox.iter().map(|it| it["data"]["data"].clone()).collect()
    }

    /// The `data` of the latest message of this kind.
    #[track_caller]
    pub fn latest(&self, socket: Socket, kind: &str) -> Value {
        let inbox = &self.inboxes[&socket.1];
        let found = inbox.iter().rfind(|message| kind_of(message) == kind);
        unwrapped(found.unwrap_or_else(|| panic!("no {kind} in {inbox:?}")))["data"].clone()
    }

    /// Returns a new socket with a seat, and its snapshot.
    #[track_caller]
    pub fn join(&mut self, at: usize, code: &str) -> (Socket, Value) {
        let socket = self.connect(at);
        self.enter(socket, code)
    }

    pub fn join_member(&mut self, at: usize, code: &str) -> (Socket, Value) {
        let socket = self.connect_member(at);
        self.enter(socket, code)
    }

    /// Takes a member's seat back on a new socket.
    #[track_caller]
    pub fn come_back(&mut self, at: usize, snapshot: &Value) -> Socket {
        let socket = self.connect_member(at);
        assert_eq!(
            self.ask(socket, "Resume", credentials(snapshot)),
            "Reconnected"
        );
        socket
    }

    #[track_caller]
    fn enter(&mut self, socket: Socket, code: &str) -> (Socket, Value) {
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
            let data = json!([sender.1.0, self.forwarded()]);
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
