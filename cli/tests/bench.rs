//! `lanternfish bench` against a real server.

use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lanternfish_core::neon::wire::Body;
use lanternfish_tests::{Certificate, Driver, Setup};
use serde_json::Value;

/// Two rooms of four, for a moment.
fn bench(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_lanternfish"))
        .args("bench --rooms 2 --players 4 --seconds 0.2".split(' '))
        .args(arguments.split_whitespace())
        .output()
        .unwrap()
}

fn report(arguments: &str) -> Value {
    let output = bench(&format!("{arguments} --json"));
    assert!(output.status.success(), "{arguments}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_copy_is_counted_on_every_protocol_and_transport() {
    let certificate = Certificate::generate();
    let server = Setup::new(Driver::Mio, 1).start_with(|settings| {
        certificate.install(settings);
        settings.allow_plaintext = true;
    });
    let (udp, http) = (server.udp_addr(), server.http_addr());
    let pin = format!("--pin {}", server.fingerprint().unwrap());
    let relayed = Arc::new(AtomicU64::new(0));
    let counter = relayed.clone();
    server.set_packet_filter(move |it| {
        counter.fetch_add(matches!(it.packet.body, Body::Game { .. }).into(), Relaxed);
        true
    });
    for (arguments, copies) in [
        (format!("{udp} --reconnect"), 3),
        (format!("{udp} --window 2 --size 1100"), 3),
        (format!("dtls://{udp} {pin} --shape star"), 1),
        (format!("ws://{http} --size 16"), 3),
        (format!("{http} --protocol rooms --reconnect"), 3),
        (format!("{http} --protocol rooms --shape star"), 1),
        (
            format!("{http} --protocol rooms --encoding mixed --spectators 4"),
            7,
        ),
        (
            format!("wss://{http} {pin} --protocol rooms --encoding message-pack"),
            3,
        ),
    ] {
        let report = report(&arguments);
        let count = |name: &str| report[name].as_u64().unwrap();
        assert!(count("delivered") > 0, "{arguments}: {report}");
        // Rooms lose nothing. Neon may, over its rate limit, so there the server does the counting.
        let relayed = match relayed.swap(0, Relaxed) {
            _ if arguments.contains("rooms") => count("sent"),
            packets => packets,
        };
        assert_eq!(
            [count("delivered"), count("lost")],
            [relayed * copies, (count("sent") - relayed) * copies],
            "{arguments}"
        );
        let reconnected = report["reconnects_per_second"].is_number();
        assert_eq!(reconnected, arguments.contains("--reconnect"));
    }
}

#[test]
fn a_paced_load_keeps_its_schedule_and_reports_what_was_dropped() {
    let server = Setup::new(Driver::Mio, 1).start();
    let is_game = |packet: Body<'_>| matches!(packet, Body::Game { .. });
    server.set_packet_filter(move |it| !is_game(it.packet.body));
    let report = report(&format!("{} --rate 50", server.udp_addr()));
    assert_eq!(
        [&report["sent"], &report["delivered"], &report["lost"]],
        [80, 0, 240]
    );
}

#[test]
fn a_refusal_is_one_line_that_names_its_cause() {
    let server = Setup::new(Driver::Mio, 1).start_with(|it| it.config.server.max_rooms = 1);
    let output = bench(&format!("{} --protocol rooms", server.http_addr()));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success());
    assert!(
        message.contains("max_rooms") && message.lines().count() == 1,
        "{message}"
    );
}
