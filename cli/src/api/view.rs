//! Rooms, sessions and bans as the API shows them.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use lanternfish_core::Label;
use lanternfish_core::backend::{Ban, BanTarget};
use lanternfish_core::neon::{SeatStatus, SessionStatus};
use lanternfish_core::rooms::{PlayerStatus, RoomStatus};
use lanternfish_runtime::http::{Response, StatusCode, response};
use serde_json::{Value, json};

pub fn json(status: StatusCode, body: &Value) -> Response {
    response(status, "application/json", body.to_string().into_bytes())
}

pub fn room(room: &RoomStatus) -> Value {
    json!({
        "id": room.id,
        "app": room.app,
        "game": room.game,
        "code": room.code,
        "version": room.version,
        "maxPlayers": room.max_players,
        "public": room.info.public,
        "locked": room.info.locked,
        "lateJoins": room.info.late_joins,
        "listed": room.info.listed,
        "hasPassword": room.has_password,
        "started": room.plan.is_some(),
        "matches": room.info.matches,
        "properties": room.properties,
        "users": room.users,
        "session": room.session,
        "spectators": room.spectators,
        "players": Value::from_iter(room.players.iter().map(player)),
    })
}

fn player(player: &PlayerStatus) -> Value {
    json!({
        "id": player.id,
        "name": player.name,
        "user": player.user,
        "address": player.address,
        "host": is_host(player),
        "ready": player.is_ready,
        "away": player.is_away,
        "properties": player.properties,
    })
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
