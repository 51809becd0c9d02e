//! A peer that gets into its group's session and room, and then breaks the rules of both.

mod messages;

use serde_json::{Value, json};

use super::player::{PUBLIC_KEY, SECRET_KEY};
use super::rooms::join_request;
use super::{Command, GAME, Game, Process};
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::rooms::wire::{ClientMessage, ListedRoom, PACKET_FORMAT, ServerMessage, Uuid};
use crate::sim::check::{Verdict, ensure};
use crate::sim::program::{Context, Input, Program};
use crate::{ConnId, Frame, Route, Time};

/// More than a client may send at once.
const FLOOD: usize = 1100;

pub(super) struct Rogue {
    process: Process,
    conn: ConnId,
    /// The latest seat that it was given, and its token, whether or not they still hold.
    seat: (i32, u8, u64),
    room: Uuid,
    generation: Uuid,
    players: Vec<Uuid>,
    requests: u32,
    has_quit: bool,
}

impl Rogue {
    pub fn new(cx: &mut Context<'_>, process: Process) -> Self {
        let (name, session) = (process.name(), process.session());
        ask_to_join(cx, session, &name);
        Self {
            conn: enter_room(cx, &process),
            process,
            seat: (session, 2, 0),
            room: Uuid::nil(),
            generation: Uuid::nil(),
            players: vec![Uuid::nil()],
            requests: 0,
            has_quit: false,
        }
    }

    fn handle_packet(&mut self, cx: &mut Context<'_>, packet: Packet<'_>) {
        match packet.body {
            // A session that was free is fairly won, and would keep its real host out for ever.
            Body::ConnectAccept { client: HOST, .. } => {
                send(cx, HOST, EVERYONE, Body::DisconnectNotice);
                cx.net.new_udp_socket(cx.machine);
            }
            Body::ConnectAccept {
                client,
                session,
                token,
                ..
            } => self.seat = (session, client, token),
            Body::Ping(timestamp) if !cx.rng().one_in(3) => {
                send(cx, self.seat.1, packet.sender, Body::Pong(timestamp));
            }
            _ => {}
        }
    }

    fn handle_message(&mut self, cx: &mut Context<'_>, message: ServerMessage) {
        match message {
            ServerMessage::RoomJoined(snapshot) => {
                self.room = snapshot.room_id;
                self.players
                    .extend(snapshot.current_players.iter().map(|player| player.id));
            }
            ServerMessage::PlayerJoined { player } => self.players.push(player.id),
            ServerMessage::SessionPlan(plan) => self.generation = plan.generation,
            ServerMessage::RelayTicket(ticket) if cx.rng().one_in(2) => {
                self.seat = (ticket.session_id, ticket.client_id, ticket.token);
                let (session, client, token) = self.seat;
                send(
                    cx,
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

    fn break_neon(&mut self, cx: &mut Context<'_>) {
        match cx.rng().below(96) {
            0..8 => {
                let session = self.pick_session(cx.rng());
                self.swarm(cx, session);
            }
            8 => {
                let game = Body::Game {
                    packet_type: 0x10,
                    payload: b"rogue",
                };
                (0..FLOOD).for_each(|_| send(cx, self.seat.1, u8::MAX, game));
            }
            _ => {
                let packet = self.pick_packet(cx.rng());
                cx.net.datagram_up(cx.machine, false, &packet);
            }
        }
    }

    /// Asks for many things, each from a socket that it then abandons.
    fn swarm(&mut self, cx: &mut Context<'_>, session: i32) {
        for index in 0..cx.rng().within(1..=8) {
            let token = cx.rng().u64();
            let name = format!("{token:x}");
            cx.net.new_udp_socket(cx.machine);
            ask_to_join(cx, session, &name);
            cx.net.new_udp_socket(cx.machine);
            send(
                cx,
                HOST,
                EVERYONE,
                Body::HostRegister {
                    session: 100 + index as i32,
                    token,
                },
            );
            cx.net.dial(cx.machine, Route::Neon);
        }
    }

    fn break_rooms(&mut self, cx: &mut Context<'_>) {
        match cx.rng().below(16) {
            0 => self.conn = enter_room(cx, &self.process),
            1 => cx.send_frame(self.conn, Frame::Binary(b"\xa5rogue")),
            2 => cx.send_frame(
                self.conn,
                Frame::Text(r#"{"type":"GameData","data":{"data":["#),
            ),
            _ => {
                let mut message = self.pick_message(cx.rng());
                self.send_message(cx, &mut message);
            }
        }
    }

    /// Repeats one or two messages, such as a join and a leave, as fast as it can.
    fn repeat(&mut self, cx: &mut Context<'_>, count: usize) {
        if cx.rng().one_in(4) {
            let packet = self.pick_packet(cx.rng());
            return (0..count).for_each(|_| cx.net.datagram_up(cx.machine, false, &packet));
        }
        let kinds = cx.rng().within(1..=2);
        let mut messages: Vec<_> = (0..kinds).map(|_| self.pick_message(cx.rng())).collect();
        for index in 0..count {
            self.send_message(cx, &mut messages[index % kinds]);
        }
    }

    /// A request is carried out only if its id is new.
    fn send_message(&mut self, cx: &mut Context<'_>, message: &mut Value) {
        if message["type"] == "Request" {
            self.requests += 1;
            message["data"]["id"] = self.requests.into();
        }
        cx.send_frame(self.conn, Frame::Text(&message.to_string()));
    }
}

fn send(cx: &mut Context<'_>, sender: u8, destination: u8, body: Body<'_>) {
    cx.net.datagram_up(
        cx.machine,
        false,
        &Packet::new(sender, destination, body).to_vec(),
    );
}

fn ask_to_join(cx: &mut Context<'_>, session: i32, name: &str) {
    let request = Body::ConnectRequest {
        version: 1,
        name,
        session,
        game: 0,
    };
    send(cx, EVERYONE, HOST, request);
}

fn check_listed(room: &ListedRoom) -> Verdict {
    let shown = room.properties.as_str();
    ensure!(
        shown.contains(PUBLIC_KEY) && !shown.contains(SECRET_KEY),
        Privacy,
        "a list shows {room:?}"
    );
    Ok(())
}

/// Dials and asks for a seat, without waiting for any answer.
fn enter_room(cx: &mut Context<'_>, process: &Process) -> ConnId {
    let route = cx
        .rng()
        .pick(&[Route::RoomsV2, Route::RoomsV3, Route::RoomsV3]);
    let conn = cx.net.dial(cx.machine, route);
    let offer = json!({"type": "Authenticate", "data": {
        "app_id": GAME,
        "packet_format": PACKET_FORMAT,
        "game_data_format": cx.rng().pick(&["json", "message_pack"]),
        "supported_transports": ["webrtc", "direct"],
        "supported_topologies": ["mesh", "host"],
        "requested_capabilities": ["room_operation_ids", cx.rng().pick(&["crossplay", "flight"])],
    }});
    cx.send_frame(conn, Frame::Text(&offer.to_string()));
    cx.send_frame(
        conn,
        Frame::Text(&ClientMessage::JoinRoom(join_request(process)).to_text()),
    );
    conn
}

impl Program for Rogue {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        match input {
            Input::Datagram(bytes) => Packet::parse(bytes)
                .into_iter()
                .for_each(|it| self.handle_packet(cx, it)),
            Input::Frame(_, Frame::Text(text)) => match text.parse() {
                Ok(ServerMessage::RoomList { rooms, .. }) => {
                    rooms.iter().try_for_each(check_listed)?
                }
                Ok(message) => self.handle_message(cx, message),
                Err(_) => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        None
    }
}

impl Game for Rogue {
    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        match command {
            _ if self.has_quit => {}
            Command::Quit => {
                cx.net.inject(cx.machine, crate::sim::Fault::Crash);
                self.has_quit = true;
            }
            Command::Ready => cx.send_frame(
                self.conn,
                Frame::Text(&ClientMessage::PlayerReady.to_text()),
            ),
            Command::Start => {
                cx.send_frame(self.conn, Frame::Text(&ClientMessage::StartGame.to_text()))
            }
            Command::List => {
                let conn = cx.net.dial(cx.machine, Route::RoomsV3);
                let offer = json!({"type": "Authenticate", "data": {"app_id": GAME, "requested_capabilities": ["crossplay"]}});
                let list = json!({"type": "ListRooms", "data": {"game_name": GAME, "all": cx.rng().one_in(2)}});
                for message in [offer, list] {
                    cx.send_frame(conn, Frame::Text(&message.to_string()));
                }
            }
            Command::Repeat(count) => self.repeat(cx, count),
            _ if cx.rng().one_in(2) => self.break_neon(cx),
            _ => self.break_rooms(cx),
        }
    }

    fn is_playing(&self) -> bool {
        false
    }

    fn is_over(&self) -> bool {
        self.has_quit
    }
}
