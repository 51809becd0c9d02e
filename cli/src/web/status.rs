//! What the status page shows, as JSON.

use std::time::Duration;

use lanternfish_core::neon::{SeatStatus, SessionStatus};
use lanternfish_core::rooms::{PlayerStatus, RoomStatus};
use lanternfish_core::{Label, Server};
use lanternfish_runtime::http::{Request, Response, StatusCode, response};
use lanternfish_runtime::server::Handle;
use serde_json::{Value, json};

use super::{RecentWarnings, metrics};

/// All traffic waits while the lists are copied, so each stops after this many lines: one for a room
/// or session, and one for each member.
const LINES: usize = 200;
/// How many sessions to look at for those that belong to no room.
const SESSIONS_SEARCHED: usize = 200;

type Listing = (Vec<(RoomStatus, Option<SessionStatus>)>, Vec<SessionStatus>);

/// `?find=` narrows the lists to one `GAME/CODE`, or to one session's number.
pub fn report(request: &Request, server: &Handle, warnings: &RecentWarnings) -> Response {
    let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let wanted = query.find(|(key, _)| key == "find").unwrap_or_default().1;
    let (rooms, sessions) = server.inspect(|server| match wanted.trim() {
        "" => list(server),
        wanted => find(server, wanted),
    });
    let report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "metrics": metrics::read(server),
        "rooms": Value::from_iter(rooms.iter().map(|(it, seats)| room(it, seats.as_ref()))),
        "sessions": Value::from_iter(sessions.iter().map(session)),
        "warnings": *warnings.lines(),
    });
    let body = report.to_string().into_bytes();
    response(StatusCode::OK, "application/json", body)
}

fn list(server: &Server) -> Listing {
    let rooms = first_lines(server.rooms(), |room| room.players.len());
    let sessions = server.sessions().take(SESSIONS_SEARCHED);
    let sessions = first_lines(sessions.filter(|it| it.id > 0), |it| it.seats.len());
    let rooms = rooms.map(|room| with_session(server, room));
    (rooms.collect(), sessions.collect())
}

fn first_lines<T>(
    items: impl Iterator<Item = T>,
    members: fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut lines = 0;
    items.take_while(move |item| {
        let has_space = lines < LINES;
        lines += 1 + members(item);
        has_space
    })
}

fn find(server: &Server, wanted: &str) -> Listing {
    let room = wanted.rsplit_once('/');
    let room = room.and_then(|(game, code)| server.room(game.trim(), code.trim()));
    let session = wanted.parse().ok().and_then(|id| server.session(id));
    let room = room.map(|room| with_session(server, room));
    (Vec::from_iter(room), Vec::from_iter(session))
}

fn with_session(server: &Server, room: RoomStatus) -> (RoomStatus, Option<SessionStatus>) {
    let session = room.session.and_then(|id| server.session(id));
    (room, session)
}

fn room(room: &RoomStatus, session: Option<&SessionStatus>) -> Value {
    let player = |player: &PlayerStatus| {
        let mut seats = session.iter().flat_map(|session| &session.seats);
        let connection = player.connection.map(|it| {
            json!({
                "address": it.remote,
                "round_trip": milliseconds(it.round_trip),
                "drops": it.dropped,
                "is_behind": it.is_behind,
                "links_work": it.links_work,
            })
        });
        json!({
            "name": player.name,
            "is_authority": player.is_authority,
            "has_ticket": player.client_id.is_some(),
            "connection": connection,
            "seat": seats.find(|seat| Some(seat.id) == player.client_id).map(seat),
        })
    };
    json!({
        "game": room.game,
        "code": room.code,
        "max_players": room.max_players,
        "rung": room.plan.map(Label::name),
        "spectators": room.spectators,
        "players": Value::from_iter(room.players.iter().map(player)),
    })
}

fn session(session: &SessionStatus) -> Value {
    let seats = Value::from_iter(session.seats.iter().map(seat));
    json!({ "id": session.id, "waiting": session.waiting, "seats": seats })
}

fn seat(seat: &SeatStatus) -> Value {
    json!({
        "id": seat.id,
        "address": seat.peer.remote().ip(),
        "transport": seat.peer.transport().name(),
        "round_trip": milliseconds(seat.round_trip),
        "drops": seat.drops,
    })
}

fn milliseconds(time: Option<Duration>) -> Option<f64> {
    time.map(|time| time.as_secs_f64() * 1e3)
}
