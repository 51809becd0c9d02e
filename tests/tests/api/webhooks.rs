//! Webhooks, as the Standard Webhooks library for Python verifies them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use lanternfish_core::crossplay::{Event, To};
use lanternfish_tests::{Certificate, Program, Serving, wait_until};
use serde_json::{Value, json};

use crate::cluster::{metric, terminate};
use crate::support::*;

/// A receiver, and the variables that lead a server to it.
fn receiver(tls_files: &[PathBuf]) -> (Program, Vec<(&'static str, String)>) {
    let script = file("tests/api/receiver.py");
    let receiver = Program::start(python().arg(script).arg(SECRET).args(tls_files));
    let scheme = if tls_files.is_empty() {
        "http"
    } else {
        "https"
    };
    let url = format!("{scheme}://127.0.0.1:{}/hook", receiver.expect("listening"));
    let secret = ("LANTERNFISH__WEBHOOKS__SECRET", SECRET.into());
    (receiver, vec![("LANTERNFISH__WEBHOOKS__URL", url), secret])
}

fn set_mode(receiver: &Program, mode: &str) {
    receiver.command(mode);
    receiver.expect(&format!("now {mode}"));
}

/// The data of the room's next event, which must be this one.
#[track_caller]
fn expect(receiver: &Program, code: &str, sequence: u64, kind: &str) -> Value {
    let mut event: Value = serde_json::from_str(&receiver.expect(code)).unwrap();
    assert_eq!(
        (&event["type"], &event["data"]["sequence"]),
        (&json!(kind), &json!(sequence))
    );
    event["data"].take()
}

#[test]
fn a_rooms_events_come_signed_and_in_order_despite_failures() {
    everywhere_with(
        || receiver(&[]),
        |server, edge, receiver| {
            set_mode(&receiver, "fail");
            let room = api(
                server,
                "POST /api/rooms",
                json!({"game": "coop", "code": "A"}),
                201,
            );
            let mut ann = join(edge, "A", "Ann");
            let id = json!(ann.me());
            ann.start_game_now().unwrap();
            ann.set_properties(json!({"winner": "Ann"})).unwrap();
            ann.end_game().unwrap();
            until(&mut ann, |it| *it == Event::Ended);
            api(edge, "DELETE /api/rooms/coop/A", Value::Null, 204);
            wait_until("an attempt fails", || {
                metric(server, "webhook_failures_total") > 0
            });
            set_mode(&receiver, "work");

            let created = expect(&receiver, "A", 1, "room.created");
            assert_eq!(
                (&created["room"], &created["game"]),
                (&room["id"], &json!("coop"))
            );
            let player = expect(&receiver, "A", 2, "player.joined")["player"].take();
            assert_eq!((&player["id"], &player["name"]), (&id, &json!("Ann")));
            expect(&receiver, "A", 3, "match.started");
            assert_eq!(
                expect(&receiver, "A", 4, "match.ended")["properties"],
                json!({"winner": "Ann"})
            );
            assert_eq!(expect(&receiver, "A", 5, "player.left")["player"], player);
            expect(&receiver, "A", 6, "room.closed");
        },
    );
}

#[test]
fn a_receiver_that_hangs_for_a_minute_holds_up_no_game_and_misses_nothing() {
    everywhere_with(|| receiver(&[]), hang_for_a_minute);
}

fn hang_for_a_minute(server: &Serving, edge: &Serving, receiver: Program) {
    let nodes = BTreeMap::from([server, edge].map(|it| (&it.http, it)));
    let total = |name| nodes.values().map(|it| metric(it, name)).sum::<u64>();
    set_mode(&receiver, "hang");
    let (mut ann, mut bob) = (join(server, "GAME", "Ann"), join(edge, "GAME", "Bob"));
    until(&mut ann, |it| matches!(it, Event::PeerJoined(_)));
    let started = Instant::now();
    for round in 1..=200 {
        let code = format!("R{round}");
        api(
            server,
            "POST /api/rooms",
            json!({"game": "coop", "code": code}),
            201,
        );
        api(
            server,
            &format!("DELETE /api/rooms/coop/{code}"),
            Value::Null,
            204,
        );
        ann.send_reliable(To::Everyone, b"tick").unwrap();
        while ann.poll().unwrap().is_some() {}
        until(&mut bob, |it| matches!(it, Event::Message { .. }));
        std::thread::sleep((Duration::from_millis(300) * round).saturating_sub(started.elapsed()));
    }
    wait_until("all wait", || total("webhooks_waiting") == 403);
    set_mode(&receiver, "work");
    for code in (1..=200).map(|round| format!("R{round}")) {
        expect(&receiver, &code, 1, "room.created");
        expect(&receiver, &code, 2, "room.closed");
    }
    wait_until("all are taken", || total("webhooks_delivered_total") == 403);
}

#[test]
fn https_needs_a_trusted_certificate_and_a_stopping_server_sends_what_is_left() {
    let (ours, other) = (Certificate::generate(), Certificate::generate());
    let (receiver, variables) = receiver(&[ours.chain_path(), ours.key_path()]);
    let create = |trusted: &Certificate, code: &str| {
        let mut command = lanternfish();
        command
            .envs(variables.clone())
            .env("SSL_CERT_FILE", trusted.chain_path());
        let server = Serving::start(&mut command);
        api(
            &server,
            "POST /api/rooms",
            json!({"game": "coop", "code": code}),
            201,
        );
        server
    };
    let distrusting = create(&other, "A");
    wait_until("it fails", || {
        metric(&distrusting, "webhook_failures_total") > 0
    });
    let mut server = create(&ours, "B");
    terminate(&server);
    assert!(server.succeeds());
    expect(&receiver, "B", 1, "room.created");
    receiver.expect_no("A");
}
