//! Rooms, sessions and bans as the API shows them.

use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use lanternfish_core::Label;
use lanternfish_core::backend::{Ban, BanTarget, Page};
use lanternfish_core::neon::{SeatStatus, SessionStatus};
use lanternfish_core::rooms::wire::{Json, Uuid};
use lanternfish_core::rooms::{PlayerStatus, RoomStatus};
use lanternfish_runtime::http::{Response, StatusCode, response};
use serde::Serialize;
use serde_json::{Value, json};

// Rooms are written straight to text. Making a `Value` of a page of them takes milliseconds.

#[derive(Serialize)]
pub struct RoomPage<'a> {
    next: Option<String>,
    rooms: Vec<Room<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Room<'a> {
    id: Uuid,
    app: Option<&'a str>,
    game: &'a str,
    code: &'a str,
    version: Option<&'a str>,
    max_players: u8,
    public: bool,
    locked: bool,
    late_joins: bool,
    listed: &'a [String],
    has_password: bool,
    started: bool,
    matches: u32,
    properties: &'a Json,
    users: &'a [String],
    session: Option<i32>,
    spectators: usize,
    players: Vec<Player<'a>>,
}

#[derive(Serialize)]
struct Player<'a> {
    id: Uuid,
    name: &'a str,
    user: &'a str,
    address: IpAddr,
    host: bool,
    ready: bool,
    away: bool,
    properties: Option<&'a Json>,
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    let body = serde_json::to_vec(body).expect("every key is text");
    response(status, "application/json", body)
}

pub fn rooms(page: &Page) -> RoomPage<'_> {
    RoomPage {
        next: page.next.map(|it| it.to_string()),
        rooms: page.rooms.iter().map(room).collect(),
    }
}

pub fn room(room: &RoomStatus) -> Room<'_> {
    Room {
        id: room.id,
        app: room.app.as_deref(),
        game: &room.game,
        code: &room.code,
        version: room.version.as_deref(),
        max_players: room.max_players,
        public: room.info.public,
        locked: room.info.locked,
        late_joins: room.info.late_joins,
        listed: &room.info.listed,
        has_password: room.has_password,
        started: room.plan.is_some(),
        matches: room.info.matches,
        properties: &room.properties,
        users: &room.users,
        session: room.session,
        spectators: room.spectators,
        players: room.players.iter().map(player).collect(),
    }
}

fn player(player: &PlayerStatus) -> Player<'_> {
    Player {
        id: player.id,
        name: &player.name,
        user: &player.user,
        address: player.address,
        host: is_host(player),
        ready: player.is_ready,
        away: player.is_away,
        properties: player.properties.as_ref(),
    }
}

/// Among players that are not members, the authority is the nearest thing to a host.
pub fn is_host(player: &PlayerStatus) -> bool {
    player.is_host || player.is_authority && player.client_id.is_none()
}

pub fn session(session: &SessionStatus) -> Value {
    let seats = Value::from_iter(session.seats.iter().map(seat));
    json!({"id": session.id, "waiting": session.waiting, "seats": seats})
}

fn seat(seat: &SeatStatus) -> Value {
    json!({
        "id": seat.id,
        "address": seat.peer.remote().ip(),
        "transport": seat.peer.transport().name(),
    })
}

pub fn ban(ban: &Ban) -> Value {
    let (kind, whom) = match &ban.target {
        BanTarget::User(user) => ("user", user.clone()),
        BanTarget::Address(address) => ("address", address.to_string()),
    };
    let expires = ban.expires.map(|at| timestamp(Duration::from_secs(at)));
    json!({kind: whom, "reason": ban.reason, "expires": expires})
}

pub fn timestamp(unix_time: Duration) -> String {
    let nanos = unix_time.as_nanos().try_into().unwrap_or(i64::MAX);
    DateTime::from_timestamp_nanos(nanos).to_rfc3339_opts(SecondsFormat::Millis, true)
}
