//! A peer that gets into its group's session and room, and then breaks the rules of both.

use serde_json::{Value, json};

use super::rooms::{join_request, pick_moderation};
use super::{Command, GAME, Game, Process};
use crate::neon::wire::{Body, EVERYONE, HOST, Packet, SessionConfig};
use crate::rooms::wire::{ClientMessage, ServerMessage, Uuid};
use crate::sim::check::Verdict;
use crate::sim::program::{Context, Input, Program};
use crate::sim::random::Rng;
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
    has_quit: bool,
}

impl Rogue {
    pub fn new(cx: &mut Context<'_>, process: Process) -> Self {
        let (name, session) = (process.name(), process.session());
        send(
            cx,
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
            conn: enter_room(cx, &process),
            process,
            seat: (session, 2, 0),
            room: Uuid::nil(),
            generation: Uuid::nil(),
            players: vec![Uuid::nil()],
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
        let (own_session, me, own_token) = self.seat;
        let rng = cx.rng();
        let ids = [EVERYONE, HOST, 2, 3, 4, me, me, u8::MAX];
        let (sender, destination, client) = (rng.pick(&ids), rng.pick(&ids), rng.pick(&ids));
        let session = rng.pick(&[
            own_session,
            own_session,
            self.process.session(),
            1,
            2,
            0,
            99,
        ]);
        let (guess, tag) = (rng.u64(), None);
        let token = rng.pick(&[own_token, guess]);
        let game = Body::Game {
            packet_type: rng.pick(&[0x10, 0x11, 0x20]),
            payload: b"rogue",
        };
        let body = match rng.below(12) {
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
            9 => return self.swarm(cx, session),
            10 if rng.one_in(8) => return (0..FLOOD).for_each(|_| send(cx, me, u8::MAX, game)),
            _ => game,
        };
        let mut bytes = Packet::new(sender, destination, body).to_vec();
        if rng.one_in(10) {
            bytes.truncate(rng.below(bytes.len()));
        }
        cx.net.datagram_up(cx.machine, false, &bytes);
    }

    /// Asks for many things, each from a socket that it then abandons.
    fn swarm(&mut self, cx: &mut Context<'_>, session: i32) {
        for index in 0..cx.rng().within(1..=8) {
            let token = cx.rng().u64();
            let name = format!("{token:x}");
            cx.net.new_udp_socket(cx.machine);
            send(
                cx,
                EVERYONE,
                HOST,
                Body::ConnectRequest {
                    version: 1,
                    name: &name,
                    session,
                    game: 0,
                },
            );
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
                let message = self.pick_message(cx.rng());
                cx.send_frame(self.conn, Frame::Text(&message.to_string()));
            }
        }
    }

    fn pick_message(&self, rng: &mut Rng) -> Value {
        let (player, id) = (rng.pick(&self.players), Uuid::from_u64_pair(rng.u64(), 0));
        let code = format!(
            "ROOM{:02}",
            rng.pick(&[self.process.group, self.process.group, 0, 1, 50, 51, 52])
        );
        let name = self.process.name();
        let (kind, data) = match rng.below(13) {
            0 => (rng.pick(&["LeaveRoom", "LeaveSpectator"]), Value::Null),
            1 => (rng.pick(&["PlayerReady", "StartGame", "Ping"]), Value::Null),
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
                json!({"become_authority": rng.one_in(2)}),
            ),
            9 => ("SetRoomState", json!({"state": "rogue"})),
            10 => (
                "RoomOperation",
                json!({"operation_id": id, "operation": pick_moderation(rng, player)}),
            ),
            11 => (
                "GameData",
                json!({"data": 1, "class": rng.pick(&["latest", "volatile"])}),
            ),
            _ => (
                "GameData",
                json!({"data": 1, "from_player": player, "seq": 1, "epoch": 1}),
            ),
        };
        json!({"type": kind, "data": data})
    }
}

fn send(cx: &mut Context<'_>, sender: u8, destination: u8, body: Body<'_>) {
    cx.net.datagram_up(
        cx.machine,
        false,
        &Packet::new(sender, destination, body).to_vec(),
    );
}

/// Dials and asks for a seat, without waiting for any answer.
fn enter_room(cx: &mut Context<'_>, process: &Process) -> ConnId {
    let route = cx
        .rng()
        .pick(&[Route::RoomsV2, Route::RoomsV3, Route::RoomsV3]);
    let conn = cx.net.dial(cx.machine, route);
    let offer = json!({"type": "Authenticate", "data": {
        "app_id": GAME,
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
            Input::Frame(_, Frame::Text(text)) => text
                .parse()
                .into_iter()
                .for_each(|it| self.handle_message(cx, it)),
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
