//! What paging through 100,000 rooms, or searching them, costs running games. See docs/performance.md.
//!
//! `backend [ROOMS]` runs the `lanternfish` that is beside it, on loopback.

#[expect(dead_code)]
#[path = "restarts/server.rs"]
mod server;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use lanternfish_load::{Content, Load, Pace, Plan, RoomsPlayer, RoomsServer, Shape};
use lanternfish_mio::Address;

use server::Server;

const TOKEN: &str = "for-the-benchmark";
const RUNS: usize = 5;
const RUN: Duration = Duration::from_secs(3);
const GAMES: Plan = Plan {
    rooms: 25,
    players: 4,
    spectators: 0,
    size: 100,
    shape: Shape::Broadcast,
    pace: Pace::Rate(30.0),
};
/// Each is asked again as soon as it is answered. No room fits the last two, so they look at all.
const CASES: [(&str, Option<&str>); 4] = [
    ("nothing", None),
    ("paging", Some("limit=200")),
    ("searching", Some("search=nobody")),
    ("filtering", Some("match=%7B%22round%22:-1%7D")),
];

fn main() -> Result<()> {
    let rooms: usize = env::args().nth(1).map_or(Ok(100_000), |it| it.parse())?;
    let server = Server::start_at(
        None,
        "127.0.0.1:0",
        "127.0.0.1:0",
        &[
            ("SECURITY__API_TOKEN", TOKEN),
            ("SERVER__MAX_ROOMS", "1000000"),
        ],
    )?;
    let started = Instant::now();
    for room in 0..rooms {
        let users = [0, 1, 2, 3].map(|seat| format!("user{room}-{seat}"));
        let properties = serde_json::json!({"map": "reef", "mode": "horde", "round": room});
        let new = serde_json::json!({"game": "idle", "users": users, "properties": properties, "emptyTimeout": 3600});
        call(&server.http, "POST /api/rooms", &new.to_string())?;
    }
    let rate = rooms as f64 / started.elapsed().as_secs_f64();
    println!("created {rooms} rooms, one at a time, at {rate:.0} a second");

    let remote = RoomsServer {
        remote: server.http.parse::<Address>()?.resolve_rooms()?,
        app: "bench".into(),
        content: Content::Json,
    };
    let mut load = Load::<RoomsPlayer>::seat(GAMES, &remote, |_| ())?;
    let mut figures = CASES.map(|_| Vec::new());
    for _ in 0..RUNS {
        for ((_, query), figures) in CASES.iter().zip(&mut figures) {
            figures.push(measure(&server.http, *query, &mut load)?);
        }
    }
    println!("| Meanwhile | p50, µs | p99, µs | p99.9, µs | One request, ms |");
    for ((name, _), runs) in CASES.iter().zip(figures) {
        let [p50, p99, p999, request] = [0, 1, 2, 3].map(|column| {
            let mut values = Vec::from_iter(runs.iter().map(|run| run[column]));
            values.sort_by(f64::total_cmp);
            values[RUNS / 2]
        });
        println!("| {name} | {p50:.0} | {p99:.0} | {p999:.0} | {request:.1} |");
    }
    Ok(())
}

/// The games' delays while `query` is asked, and the mean time of a request.
fn measure(http: &str, query: Option<&str>, load: &mut Load<RoomsPlayer>) -> Result<[f64; 4]> {
    let is_over = AtomicBool::new(false);
    let ask = || -> Result<f64> {
        let Some(query) = query else { return Ok(0.0) };
        let (started, mut requests, mut cursor) = (Instant::now(), 0.0, String::new());
        while !is_over.load(Relaxed) {
            let page = call(http, &format!("GET /api/rooms?{query}{cursor}"), "")?;
            // Parsing the page would take a processor from the players.
            let next = page
                .split_once(r#""next":""#)
                .and_then(|it| it.1.split_once('"'));
            cursor = next.map_or(String::new(), |(next, _)| format!("&cursor={next}"));
            requests += 1.0;
        }
        Ok(started.elapsed().as_secs_f64() * 1e3 / requests)
    };
    thread::scope(|scope| {
        let asking = scope.spawn(ask);
        let outcome = load.run(RUN, |_| ());
        is_over.store(true, Relaxed);
        let request = asking.join().map_err(|_| anyhow!("a thread failed"))??;
        let outcome = outcome?;
        ensure!(outcome.lost == 0, "messages were lost");
        let delay = outcome.delay_us;
        Ok([delay.p50, delay.p99, delay.p999, request])
    })
}

fn call(http: &str, line: &str, body: &str) -> Result<String> {
    let mut stream = TcpStream::connect(http)?;
    let headers = format!(
        "Authorization: Bearer {TOKEN}\r\nContent-Length: {}",
        body.len()
    );
    let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}");
    stream.write_all(request.as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let status = response.lines().next().context("no response")?;
    ensure!(status.starts_with("HTTP/1.1 20"), "{line}: {response}");
    Ok(response)
}
