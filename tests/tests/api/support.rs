use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use lanternfish_core::crossplay::{ClientConfig, CloseReason, Event};
use lanternfish_mio::Player;
use lanternfish_tests::{PATIENCE, Reply, Serving};
use serde_json::Value;

use crate::cluster::{Nats, metric, wait_until_ready};

pub const TOKEN: &str = "0123456789abcdef";
pub const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

/// The binary that was built beside these tests, with its API on.
pub fn lanternfish() -> Command {
    let tests = env::current_exe().unwrap();
    let mut command = Command::new(tests.parent().unwrap().with_file_name("lanternfish"));
    command.args(["--workers", "2"]);
    command.env("LANTERNFISH__SECURITY__API_TOKEN", TOKEN);
    command.env("LANTERNFISH__SECURITY__REQUIRE_METRICS_AUTH", "false");
    command
}

pub fn python() -> Command {
    let mut command = Command::new(env::var("NEON_PYTHON").expect("use tests/run"));
    command.env("no_proxy", "*");
    command
}

pub fn file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs `test` with the server that takes its calls and the one that its players dial: a lone server
/// on each driver, and two nodes of a cluster. `start` makes the command, and what lasts as long.
pub fn everywhere_with<T>(
    start: impl Fn() -> (T, Vec<(&'static str, String)>) + Sync,
    test: impl Fn(&Serving, &Serving, T) + Sync,
) {
    thread::scope(|scope| {
        for name in ["mio", "tokio", "cluster"] {
            let (start, test) = (&start, &test);
            let run = move || {
                let (extra, variables) = start();
                let serve = |flags: &[&str]| {
                    Serving::start(lanternfish().envs(variables.clone()).args(flags))
                };
                if name != "cluster" {
                    let server = serve(&["--runtime", name]);
                    return test(&server, &server, extra);
                }
                let nats = Nats::start("");
                let nodes =
                    ["mio", "tokio"].map(|it| serve(&["--runtime", it, "--nats", &nats.url()]));
                wait_until_ready(&nodes);
                lanternfish_tests::wait_until("the nodes have met", || {
                    nodes.iter().all(|it| metric(it, "cluster_neighbours") == 1)
                });
                test(&nodes[0], &nodes[1], extra);
            };
            let thread = thread::Builder::new().name(name.into());
            thread.spawn_scoped(scope, run).unwrap();
        }
    });
}

pub fn everywhere(test: impl Fn(&Serving, &Serving) + Sync) {
    everywhere_with(|| ((), Vec::new()), |api, edge, ()| test(api, edge));
}

/// `line` is the method and the path.
pub fn request(line: &str, token: &str, body: &str) -> String {
    let headers = format!(
        "Authorization: Bearer {token}\r\nContent-Length: {}",
        body.len()
    );
    format!("{line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}")
}

pub fn send(address: &str, request: &str) -> Reply {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    Reply::read(&mut stream)
}

/// Makes a call that must get this status, and returns its JSON.
#[track_caller]
pub fn api(server: &Serving, line: &str, body: Value, status: u16) -> Value {
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let reply = send(&server.http, &request(line, TOKEN, &body));
    assert_eq!(reply.status, status, "{line}: {}", reply.body);
    serde_json::from_str(&reply.body).unwrap_or_default()
}

#[track_caller]
pub fn get(server: &Serving, path: &str) -> Value {
    api(server, &format!("GET /api/{path}"), Value::Null, 200)
}

pub fn dial(server: &Serving, config: ClientConfig) -> Player {
    Player::connect(&format!("ws://{}", server.http).parse().unwrap(), config).unwrap()
}

/// The player's name is also the secret of its user.
pub fn config(code: &str, name: &str) -> ClientConfig {
    ClientConfig::join_or_create("coop", code, name).identity(name)
}

#[track_caller]
pub fn join(server: &Serving, code: &str, name: &str) -> Player {
    let mut player = dial(server, config(code, name));
    until(&mut player, |it| matches!(it, Event::Joined { .. }));
    player
}

#[track_caller]
pub fn until(player: &mut Player, is_it: impl Fn(&Event) -> bool) -> Event {
    loop {
        let event = player.recv_timeout(PATIENCE).unwrap().expect("an event");
        if is_it(&event) {
            return event;
        }
        assert!(!matches!(event, Event::Closed(_)), "{event:?}");
    }
}

#[track_caller]
pub fn closed(mut player: Player) -> CloseReason {
    match until(&mut player, |it| matches!(it, Event::Closed(_))) {
        Event::Closed(reason) => reason,
        _ => unreachable!(),
    }
}
