//! Just enough of both protocols to get players seated.

use std::io::Write;
use std::net::{SocketAddr, TcpStream, UdpSocket};

use lanternfish_tests::{PATIENCE, Reply, TestServer, WebSocket, socket_towards};
use serde_json::{Value, json};
use tungstenite::Message;

pub const GAME: u8 = 0x10;
const SESSION: [u8; 4] = 7_i32.to_le_bytes();

pub fn packet(kind: u8, sequence: u16, sender: u8, destination: u8, payload: &[u8]) -> Vec<u8> {
    let [low, high] = sequence.to_le_bytes();
    [
        &[0x45, 0x4e, 1, kind, low, high, sender, destination],
        payload,
    ]
    .concat()
}

/// A Neon host or client on a blocking socket.
pub struct Neon {
    pub socket: UdpSocket,
    pub id: u8,
    sequence: u16,
}

impl Neon {
    fn dial(relay: SocketAddr) -> Self {
        let socket = socket_towards(relay);
        socket.connect(relay).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(1 << 20);
        Self {
            socket,
            id: 0,
            sequence: 0,
        }
    }

    pub fn host(relay: SocketAddr) -> Self {
        let mut host = Self::dial(relay);
        host.id = 1;
        host.send(0x06, 0, &[&SESSION[..], &[9; 8]].concat());
        host.take_seat();
        host
    }

    pub fn admit(&mut self, relay: SocketAddr, id: u8) -> Self {
        let mut client = Self::dial(relay);
        let name = [1, 3, 0, b'p', b'a' + id / 26, b'a' + id % 26];
        client.send(0x01, 1, &[&name[..], &SESSION, &[0; 4]].concat());
        self.expect(0x01);
        self.send(0x02, 0, &[&[id][..], &SESSION, &[id; 8]].concat());
        client.id = id;
        client.take_seat();
        client
    }

    /// Returns once the relay has seen its ping answered, which a packet to oneself shows.
    fn take_seat(&mut self) {
        self.expect(0x02);
        self.expect(0x0b);
        self.send(GAME, self.id, b"seated");
        assert_eq!(self.receive(), b"seated");
    }

    pub fn send(&mut self, kind: u8, destination: u8, payload: &[u8]) {
        let packet = packet(kind, self.sequence, self.id, destination, payload);
        self.sequence = self.sequence.wrapping_add(1);
        self.socket.send(&packet).unwrap();
    }

    /// The next packet of this type. Pings are answered meanwhile.
    pub fn expect(&mut self, kind: u8) -> Vec<u8> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let len = self.socket.recv(&mut buffer).unwrap();
            if buffer[3] == 0x0b {
                self.send(0x0c, 0, &buffer[8..16]);
            }
            if buffer[3] == kind {
                return buffer[..len].to_vec();
            }
        }
    }

    /// The next game packet's payload.
    pub fn receive(&mut self) -> Vec<u8> {
        self.expect(GAME).split_off(8)
    }
}

/// A rooms client.
pub struct Player(pub WebSocket);

impl Player {
    pub fn join(server: &TestServer, name: &str) -> Self {
        let mut player = Self(server.websocket("/v3/ws"));
        let room = json!({"game_name": "test", "room_code": "ABCDEF", "player_name": name});
        player.send("JoinRoom", room);
        player.expect("RoomJoined");
        player
    }

    pub fn send(&mut self, kind: &str, data: Value) {
        let message = json!({"type": kind, "data": data}).to_string();
        self.0.send(Message::text(message)).unwrap();
    }

    pub fn play(&mut self, data: Value) {
        self.send("GameData", json!({"data": data}));
    }

    pub fn next(&mut self) -> Value {
        loop {
            match self.0.read().unwrap() {
                Message::Text(text) => return serde_json::from_str(&text).unwrap(),
                Message::Close(frame) => panic!("closed with {frame:?}"),
                _ => {}
            }
        }
    }

    /// The data of the next message of this type.
    pub fn expect(&mut self, kind: &str) -> Value {
        let mut messages = std::iter::repeat_with(|| self.next());
        messages.find(|message| message["type"] == kind).unwrap()["data"].take()
    }

    /// Reads on to the close frame.
    pub fn close_code(&mut self) -> Option<u16> {
        loop {
            if let Message::Close(frame) = self.0.read().unwrap() {
                return frame.map(|frame| frame.code.into());
            }
        }
    }
}

/// An upgrade request with these further header lines.
pub fn upgrade(path: &str, more: &str) -> String {
    format!(
        "GET {path} HTTP/1.1\r\nHost: game.example\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n{more}\r\n"
    )
}

/// Reads the 101, and lets tungstenite take over.
pub fn upgraded(mut stream: TcpStream) -> Player {
    let reply = Reply::read(&mut stream);
    assert_eq!(reply.status, 101, "{reply:?}");
    let accept = reply.header("sec-websocket-accept");
    assert_eq!(accept, Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    let role = tungstenite::protocol::Role::Client;
    Player(WebSocket::from_raw_socket(stream, role, None))
}

/// A player whose connection starts with exactly these bytes.
pub fn opened_with(server: &TestServer, bytes: impl AsRef<[u8]>) -> Player {
    let mut stream = server.tcp_stream();
    stream.write_all(bytes.as_ref()).unwrap();
    upgraded(stream)
}

/// A short masked frame with this first byte.
pub fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(a, b)| a ^ b);
    let header = [first, 0x80 | u8::try_from(payload.len()).unwrap()];
    header.into_iter().chain(mask).chain(masked).collect()
}
