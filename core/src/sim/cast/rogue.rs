//! A peer that gets into its group's session and room, and then breaks the rules of both.

use serde_json::{Value, json};

use super::member::{join_request, pick_moderation};
use super::{Act, GAME, Life, Program};
use crate::neon::wire::{Body, EVERYONE, HOST, Packet, SessionConfig};
use crate::rooms::wire::{ClientMessage, ServerMessage, Uuid};
use crate::sim::check::Verdict;
use crate::sim::dice::Dice;
use crate::sim::node::{Input, Io, Node};
use crate::{ConnId, Frame, Route, Time};

/// More than a client may send at once.
const FLOOD: usize = 1100;

pub(super) struct Rogue {
    life: Life,
    conn: ConnId,
    /// The latest seat that it was given, and its token, whether or not they still hold.
    seat: (i32, u8, u64),
    room: Uuid,
    generation: Uuid,
    players: Vec<Uuid>,
    has_quit: bool,
}

impl Rogue {
    pub fn new(io: &mut Io<'_>, life: Life) -> Self {
        let (name, session) = (life.name(), life.session());
        send(
            io,
            EVERYONE,
            HOST,
            Body::ConnectRequest {
                version: 1,
                name: &name,
                session,
                game: 0,
            },
        );
        Self {
            conn: enter_room(io, &life),
            life,
            seat: (session, 2, 0),
            room: Uuid::nil(),
            generation: Uuid::nil(),
            players: vec![Uuid::nil()],
            has_quit: false,
        }
    }

    fn handle_packet(&mut self, io: &mut Io<'_>, packet: Packet<'_>) {
        match packet.body {
            // A session that was free is fairly won, and would keep its real host out for ever.
            Body::ConnectAccept { client: HOST, .. } => {
                send(io, HOST, EVERYONE, Body::DisconnectNotice);
                io.net.new_udp_socket(io.machine);
            }
            Body::ConnectAccept {
                client,
                session,
                token,
                ..
            } => self.seat = (session, client, token),
            Body::Ping(timestamp) if !io.dice().one_in(3) => {
                send(io, self.seat.1, packet.sender, Body::Pong(timestamp));
            }
            _ => {}
        }
    }

    fn handle_message(&mut self, io: &mut Io<'_>, message: ServerMessage) {
        match message {
            ServerMessage::RoomJoined(snapshot) => {
                self.room = snapshot.room_id;
                self.players
                    .extend(snapshot.current_players.iter().map(|player| player.id));
            }
            ServerMessage::PlayerJoined { player } => self.players.push(player.id),
            ServerMessage::SessionPlan(plan) => self.generation = plan.generation,
            ServerMessage::RelayTicket(ticket) if io.dice().one_in(2) => {
                self.seat = (ticket.session_id, ticket.client_id, ticket.token);
                let (session, client, token) = self.seat;
                send(
                    io,
                    client,
                    HOST,
                    Body::ReconnectRequest {
                        token,
                        session,
                        client,
                    },
                );
            }
            _ => {}
        }
    }

    fn break_neon(&mut self, io: &mut Io<'_>) {
        let (own_session, me, own_token) = self.seat;
        let dice = io.dice();
        let ids = [EVERYONE, HOST, 2, 3, 4, me, me, u8::MAX];
        let (sender, destination, client) = (dice.pick(&ids), dice.pick(&ids), dice.pick(&ids));
        let session = dice.pick(&[own_session, own_session, self.life.session(), 1, 2, 0, 99]);
        let (guess, tag) = (dice.u64(), None);
        let token = dice.pick(&[own_token, guess]);
        let game = Body::Game {
            packet_type: dice.pick(&[0x10, 0x11, 0x20]),
            payload: b"rogue",
        };
        let body = match dice.below(12) {
            0 => Body::ConnectAccept {
                client,
                session,
                token: guess,
                tag,
            },
            1 => Body::ConnectDeny {
                reason: "Forged",
                tag,
            },
            2 => Body::SessionConfig(SessionConfig::default()),
            3 => Body::HostRegister {
                session,
                token: guess,
            },
            4..=6 => Body::ReconnectRequest {
                token,
                session,
                client,
            },
            7 => Body::DisconnectNotice,
            8 => Body::Pong(guess),
            9 => return self.swarm(io, session),
            10 if dice.one_in(8) => return (0..FLOOD).for_each(|_| send(io, me, u8::MAX, game)),
            _ => game,
        };
        let mut bytes = Packet::new(sender, destination, body).to_vec();
        if dice.one_in(10) {
            bytes.truncate(dice.below(bytes.len()));
        }
        io.net.datagram_up(io.machine, false, &bytes);
    }

    /// Asks for many things, each from a socket that it then abandons.
    fn swarm(&mut self, io: &mut Io<'_>, session: i32) {
        for index in 0..io.dice().within(1..=8) {
            let token = io.dice().u64();
            let name = format!("{token:x}");
            io.net.new_udp_socket(io.machine);
            send(
                io,
                EVERYONE,
                HOST,
                Body::ConnectRequest {
                    version: 1,
                    name: &name,
                    session,
                    game: 0,
                },
            );
            io.net.new_udp_socket(io.machine);
            send(
                io,
                HOST,
                EVERYONE,
                Body::HostRegister {
                    session: 100 + index as i32,
                    token,
                },
            );
            io.net.dial(io.machine, Route::Neon);
        }
    }

    fn break_rooms(&mut self, io: &mut Io<'_>) {
        match io.dice().below(16) {
            0 => self.conn = enter_room(io, &self.life),
            1 => io.send_frame(self.conn, Frame::Binary(b"\xa5rogue")),
            2 => io.send_frame(
                self.conn,
                Frame::Text(r#"{"type":"GameData","data":{"data":["#),
            ),
            _ => {
                let message = self.pick_message(io.dice());
                io.send_frame(self.conn, Frame::Text(&message.to_string()));
            }
        }
    }

    fn pick_message(&self, dice: &mut Dice) -> Value {
        let (player, id) = (dice.pick(&self.players), Uuid::from_u64_pair(dice.u64(), 0));
        let code = format!(
            "ROOM{:02}",
            dice.pick(&[self.life.group, self.life.group, 0, 1, 50, 51, 52])
        );
        let name = self.life.name();
        let (kind, data) = match dice.below(13) {
            0 => (dice.pick(&["LeaveRoom", "LeaveSpectator"]), Value::Null),
            1 => (
                dice.pick(&["PlayerReady", "StartGame", "Ping"]),
                Value::Null,
            ),
            2 | 3 => (
                "JoinRoom",
                json!({"game_name": GAME, "room_code": code, "player_name": name, "max_players": 100}),
            ),
            4 => (
                "JoinAsSpectator",
                json!({"game_name": GAME, "room_code": code, "spectator_name": name}),
            ),
            5 => (
                "Reconnect",
                json!({"player_id": player, "room_id": self.room, "auth_token": id}),
            ),
            6 | 7 => (
                "Signal",
                json!({"to": player, "generation": self.generation, "signal": 1}),
            ),
            8 => (
                "AuthorityRequest",
                json!({"become_authority": dice.one_in(2)}),
            ),
            9 => ("SetRoomState", json!({"state": "rogue"})),
            10 => (
                "RoomOperation",
                json!({"operation_id": id, "operation": pick_moderation(dice, player)}),
            ),
            11 => (
                "GameData",
                json!({"data": 1, "class": dice.pick(&["latest", "volatile"])}),
            ),
            _ => (
                "GameData",
                json!({"data": 1, "from_player": player, "seq": 1, "epoch": 1}),
            ),
        };
        json!({"type": kind, "data": data})
    }
}

fn send(io: &mut Io<'_>, sender: u8, destination: u8, body: Body<'_>) {
    io.net.datagram_up(
        io.machine,
        false,
        &Packet::new(sender, destination, body).to_vec(),
    );
}

/// Dials and asks for a seat, without waiting for any answer.
fn enter_room(io: &mut Io<'_>, life: &Life) -> ConnId {
    let route = io
        .dice()
        .pick(&[Route::RoomsV2, Route::RoomsV3, Route::RoomsV3]);
    let conn = io.net.dial(io.machine, route);
    let offer = json!({"type": "Authenticate", "data": {
        "app_id": GAME,
        "game_data_format": io.dice().pick(&["json", "message_pack"]),
        "supported_transports": ["webrtc", "direct"],
        "supported_topologies": ["mesh", "host"],
        "requested_capabilities": ["room_operation_ids", io.dice().pick(&["crossplay", "flight"])],
    }});
    io.send_frame(conn, Frame::Text(&offer.to_string()));
    io.send_frame(
        conn,
        Frame::Text(&ClientMessage::JoinRoom(join_request(life)).to_text()),
    );
    conn
}

impl Node for Rogue {
    fn handle(&mut self, io: &mut Io<'_>, input: Input<'_>) -> Verdict {
        match input {
            Input::Datagram(bytes) => Packet::parse(bytes)
                .into_iter()
                .for_each(|it| self.handle_packet(io, it)),
            Input::Frame(_, Frame::Text(text)) => text
                .parse()
                .into_iter()
                .for_each(|it| self.handle_message(io, it)),
            _ => {}
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }
}

impl Program for Rogue {
    fn act(&mut self, io: &mut Io<'_>, act: Act) {
        match act {
            _ if self.has_quit => {}
            Act::Quit => {
                io.net.inject(io.machine, crate::sim::Fault::Crash);
                self.has_quit = true;
            }
            Act::Ready => io.send_frame(
                self.conn,
                Frame::Text(&ClientMessage::PlayerReady.to_text()),
            ),
            Act::Start => {
                io.send_frame(self.conn, Frame::Text(&ClientMessage::StartGame.to_text()))
            }
            _ if io.dice().one_in(2) => self.break_neon(io),
            _ => self.break_rooms(io),
        }
    }

    fn is_playing(&self) -> bool {
        false
    }

    fn is_over(&self) -> bool {
        self.has_quit
    }
}
