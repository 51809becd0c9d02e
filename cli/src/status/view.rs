//! Rooms and sessions as the status page shows them. Times are in milliseconds.

use std::time::Duration;

use lanternfish_core::Label;
use lanternfish_core::neon::{SeatStatus, SessionStatus};
use lanternfish_core::rooms::{PlayerStatus, RoomStatus};
use serde_json::{Value, json};

pub fn room(room: &RoomStatus) -> Value {
    json!({
        "id": room.id,
        "game": room.game,
        "code": room.code,
        "max_players": room.max_players,
        "plan": room.plan.map(Label::name),
        "is_locked": room.info.locked,
        "has_password": room.has_password,
        "spectators": room.spectators,
        "players": Value::from_iter(room.players.iter().map(player)),
    })
}

fn player(player: &PlayerStatus) -> Value {
    let connection = player.connection.map(|it| {
        json!({
            "round_trip": it.round_trip.map(milliseconds),
            "silent_for": milliseconds(it.silent_for),
            "drops": it.dropped,
            "is_behind": it.is_behind,
            "links_work": it.links_work,
        })
    });
    json!({
        "id": player.id,
        "name": player.name,
        "user": player.user,
        "address": player.address,
        "is_host": crate::api::view::is_host(player),
        "is_away": player.is_away,
        "is_member": player.client_id.is_some(),
        "missed": player.missed,
        "connection": connection,
        "seat": player.seat.as_ref().map(seat),
    })
}

pub fn session(session: &SessionStatus) -> Value {
    let seats = Value::from_iter(session.seats.iter().map(seat));
    json!({ "id": session.id, "waiting": session.waiting, "seats": seats })
}

fn seat(seat: &SeatStatus) -> Value {
    json!({
        "id": seat.id,
        "address": seat.peer.remote().ip(),
        "transport": seat.peer.transport().name(),
        "round_trip": seat.round_trip.map(milliseconds),
        "silent_for": milliseconds(seat.silent_for),
        "drops": seat.drops,
        "last_drop": seat.last_drop.map(Label::name),
    })
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}
