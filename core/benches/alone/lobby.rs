//! Lists and quick matches among many public rooms of one game, from the request's text to the
//! answer's.

use std::hint::black_box;
use std::time::Duration;

use lanternfish_core::{Action, Closure, Config, ConnId, Frame, Route, Upgrade};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use serde_json::{Value, json};

use crate::{Figures, Rig, address};

const REQUESTS: usize = 400;
const AUTHENTICATE: &str =
    r#"{"type":"Authenticate","data":{"app_id":"bench","requested_capabilities":["crossplay"]}}"#;

/// A filter for a random number from 0 to 999, and whether rooms fit it.
type Case = ([&'static str; 2], fn(u32) -> Value, bool);

macro_rules! case {
    ($name:literal, $filter:expr, $fits:literal) => {
        (
            [
                concat!("Page: ", $name, ", ns"),
                concat!("Match: ", $name, ", ns"),
            ],
            $filter,
            $fits,
        )
    };
}

/// Where nothing fits, each key alone still fits many rooms, so no single lookup settles it.
const CASES: [Case; 6] = [
    case!(
        "equality",
        |n| json!({"mode": mode(n % 4), "region": n % 5}),
        true
    ),
    case!(
        "equality, nothing fits",
        |n| json!({"mode": mode(n % 2), "ranked": true}),
        false
    ),
    case!("set", |n| json!({"map": maps(n), "region": n % 5}), true),
    case!(
        "set, nothing fits",
        |n| json!({"map": maps(n), "mode": mode(3)}),
        false
    ),
    case!(
        "range",
        |n| json!({"skill": {"min": n, "max": n + 500}, "region": n % 5}),
        true
    ),
    case!(
        "range, nothing fits",
        |n| json!({"skill": {"min": n, "max": n + 900}, "ranked": true}),
        false
    ),
];

fn mode(number: u32) -> String {
    format!("mode-{number}")
}

fn maps(n: u32) -> Value {
    (n..n + 3).map(|map| format!("map-0-{}", map % 5)).collect()
}

/// Each mode has its own maps. Modes 2 and 3 are ranked, and have the skills from 2,000.
fn properties(random: &mut ChaCha8Rng, index: usize) -> Value {
    let [kind, map, region, skill] = [4, 5, 5, 2000].map(|count| random.next_u32() % count);
    json!({
        "mode": mode(kind), "map": format!("map-{kind}-{map}"), "region": region,
        "ranked": kind >= 2, "skill": skill + kind / 2 * 2000, "name": format!("Room {index}"),
    })
}

pub fn run(rooms: usize) -> Figures {
    let mut config = Config::default();
    (config.server.max_rooms, config.security.max_connections) = (2 * rooms, 4 * rooms);
    let (mut rig, mut random) = (Rig::new(config), ChaCha8Rng::seed_from_u64(1));
    for index in 0..rooms {
        let options = json!({"public": true, "properties": properties(&mut random, index)});
        ask(&mut rig, index, &join(options, Some(2 + index % 7)));
    }
    let (mut figures, mut index) = (Vec::new(), rooms);
    for ([page, matched], filter, fits) in CASES {
        for name in [page, matched] {
            let mut times: Vec<_> = (0..REQUESTS)
                .map(|_| {
                    let filter = filter(random.next_u32() % 1000);
                    index += 1;
                    match name == page {
                        true => time_page(&mut rig, index, filter, fits),
                        false => time_match(&mut rig, index, filter, fits),
                    }
                })
                .collect();
            times.sort_unstable();
            figures.push((name, times[REQUESTS / 2].as_nanos() as f64));
        }
    }
    figures
}

fn time_page(rig: &mut Rig, index: usize, filter: Value, fits: bool) -> Duration {
    let data = json!({"game_name": "bench", "match": filter});
    let (took, answer) = ask(rig, index, &json!({"type": "ListRooms", "data": data}));
    assert_eq!(
        answer["rooms"].as_array().unwrap().len(),
        if fits { 50 } else { 0 }
    );
    took
}

/// The player leaves again, so that a room that it created is no longer listed.
fn time_match(rig: &mut Rig, index: usize, filter: Value, fits: bool) -> Duration {
    let (took, answer) = ask(rig, index, &join(json!({ "match": filter }), None));
    assert_eq!(
        answer["current_players"].as_array().unwrap().len() > 1,
        fits
    );
    if !fits {
        (rig.server).handle_close(rig.now, ConnId(index as u64), Closure::Clean, &mut |_| ());
    }
    took
}

fn join(options: Value, seats: Option<usize>) -> Value {
    let data = json!({"game_name": "bench", "player_name": "P", "max_players": seats, "member_options": options});
    json!({"type": "JoinRoom", "data": data})
}

/// Sends a request on a new connection. Returns its time, and the `data` of the first answer.
fn ask(rig: &mut Rig, index: usize, request: &Value) -> (Duration, Value) {
    let conn = ConnId(index as u64);
    let upgrade = Upgrade {
        route: Route::RoomsV3,
        remote: address(index).into(),
        host: "localhost",
        encrypted: false,
    };
    rig.server.handle_open(rig.now, conn, upgrade, &mut |_| ());
    (rig.server).handle_frame(rig.now, conn, Frame::Text(AUTHENTICATE), &mut |_| ());
    // Clients write the type first, and `Value` would write it last.
    let request = format!(
        r#"{{"type":{},"data":{}}}"#,
        request["type"], request["data"]
    );
    let mut answer = String::with_capacity(16 << 10);
    rig.spent = Duration::ZERO;
    rig.timed(|server, now| {
        server.handle_frame(now, conn, Frame::Text(&request), &mut |action| {
            if let Action::Frame {
                to,
                frame: Frame::Text(text),
            } = black_box(action)
                && answer.is_empty()
                && to == [conn]
            {
                answer.push_str(text);
            }
        });
    });
    (rig.spent, answer.parse::<Value>().unwrap()["data"].take())
}
