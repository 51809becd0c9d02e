//! Churn on every transport, abandoned handshakes and scrapes must leave the heap as they found it.
//! It has a process to itself, since it counts every allocation. For the long form:
//!
//! ```sh
//! cargo test -p lanternfish --test soak -- --ignored --nocapture
//! ```

#[path = "../src/api/mod.rs"]
mod api;
#[expect(dead_code, unused_imports)]
#[path = "../src/status/mod.rs"]
mod status;
#[path = "../src/web/mod.rs"]
mod web;

use std::alloc::System;
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_core::neon::wire::{Body, EVERYONE, HOST, Packet};
use lanternfish_core::{Server, Time, crossplay, neon};
use lanternfish_mio::{Address, Client, Host, Player, Trust};
use lanternfish_runtime::secure::{DtlsClient, Tls};
use lanternfish_runtime::server::Handle;
use lanternfish_runtime::server::{Count, Counters};
use lanternfish_tests::{Certificate, Driver, Setup, TestServer, wait_until};
use serde_json::json;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

const WARM_UP_ROUNDS: i32 = 24;
const LONGEST_SETTLING: Duration = Duration::from_secs(180);

struct Load {
    /// The time from one round to the next. A round goes to one of the two servers.
    pace: Duration,
    /// Tables and buffers keep the capacity of their fullest moment. So that this comes before the
    /// first measurement, the warm-up plays this many rounds at once.
    rush: i32,
    rounds: i32,
    /// The bytes by which the heap may grow, since a later batch may still be the largest yet.
    slack: usize,
    /// Whether to wait for what a server takes a minute to forget: addresses, and deserted DTLS peers.
    is_patient: bool,
}

#[test]
fn a_short_soak_leaks_nothing() {
    soak(&Load {
        pace: Duration::ZERO,
        rush: 1,
        rounds: 24,
        slack: 16 * 1024,
        is_patient: false,
    });
}

#[test]
#[ignore = "it takes ten minutes, and three more to warm up and settle"]
fn a_ten_minute_soak_leaks_nothing() {
    soak(&Load {
        pace: Duration::from_secs(2),
        rush: 6,
        rounds: 300,
        slack: 4 * 1024,
        is_patient: true,
    });
}

fn soak(load: &Load) {
    let _alone = ONE_AT_A_TIME.lock();
    let certificate = Certificate::generate();
    let servers = [Driver::Mio, Driver::Tokio].map(|driver| start(driver, &certificate, load));
    let cold = live_heap();
    thread::scope(|scope| {
        for first in (1..load.rush).map(|nth| nth * WARM_UP_ROUNDS) {
            let (servers, numbers) = (&servers, first..first + WARM_UP_ROUNDS);
            scope.spawn(move || play(servers, load, numbers, Duration::ZERO));
        }
        // This thread takes part, since the clients' libraries keep some state for each thread.
        play(&servers, load, 0..WARM_UP_ROUNDS, Duration::ZERO);
    });
    let before = settled_heap(&servers, load);
    let (first, rounds) = (load.rush * WARM_UP_ROUNDS, load.rounds);
    play(&servers, load, first..first + rounds, load.pace);
    let after = settled_heap(&servers, load);
    println!(
        "live heap: {cold} bytes at the start, {before} warmed up, {after} after {rounds} rounds"
    );
    assert!(after <= before + load.slack);
}

fn start(driver: Driver, certificate: &Certificate, load: &Load) -> TestServer {
    // Short windows, so that the wait for them to pass is short too.
    // A player who tries DTLS may have to reconnect for a new ticket, on however busy a machine.
    let reconnection_window = if load.is_patient { 30 } else { 1 };
    let config = json!({
        "neon": {"peer_timeout_secs": 3},
        "server": {"empty_room_timeout": 1, "reconnection_window": reconnection_window},
        "rate_limit": {"time_window": 1},
    });
    let (api, handoff) = api::Api::new(&Default::default(), None);
    let server = Setup::new(driver, 2).start_with(|settings| {
        settings.config = serde_json::from_value(config).unwrap();
        settings.allow_plaintext = true;
        settings.routes = Some(web::routes(None, Vec::new));
        settings.handoff = Some(handoff);
        certificate.install(settings);
    });
    let status = status::Status::new(Default::default(), 2, None);
    api.serve(Handle::clone(&server), status.into()).unwrap();
    server
}

fn live_heap() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn play(servers: &[TestServer; 2], load: &Load, numbers: Range<i32>, pace: Duration) {
    for (number, server) in numbers.zip(servers.iter().cycle()) {
        let began = Instant::now();
        round(server, 1 + number * 10, load.is_patient);
        thread::sleep(pace.saturating_sub(began.elapsed()));
    }
}

/// The live heap, once the servers have forgotten everyone.
fn settled_heap(servers: &[TestServer; 2], load: &Load) -> usize {
    let deadline = Instant::now() + LONGEST_SETTLING;
    while let Some(server) = servers
        .iter()
        .find(|server| !is_empty(server, load.is_patient))
    {
        assert!(
            Instant::now() < deadline,
            "left behind: {:?}",
            server.counters()
        );
        thread::sleep(Duration::from_millis(200));
    }
    live_heap()
}

fn is_empty(server: &TestServer, of_addresses_too: bool) -> bool {
    let Counters {
        core, driver, dtls, ..
    } = server.counters();
    let dtls = dtls.unwrap();
    core.rooms.rooms + core.neon.sessions + dtls.associations + dtls.pending_handshakes == 0
        && driver.get(Count::Accepted) == driver.get(Count::Closed)
        && (!of_addresses_too || server.inspect(Server::entries) == 0)
}

/// It may use the ten session ids from `session` on.
fn round(server: &TestServer, session: i32, deserts_dtls: bool) {
    let trust = Trust::pin(server.fingerprint().unwrap());
    let (udp, http) = (Address::from(server.udp_addr()), server.http_addr());
    let [ws, wss] = ["ws", "wss"].map(|it| format!("{it}://{http}").parse::<Address>().unwrap());
    let (dtls, wss) = (
        udp.clone().trusting(trust.clone()),
        wss.trusting(trust.clone()),
    );
    play_session(session, &udp, &wss);
    play_session(session + 1, &dtls, &ws);
    play_room(&format!("game {session}"), &ws, deserts_dtls);
    desert_games(server, session + 2);
    desert_handshakes(server, &trust, deserts_dtls);
    for path in ["/metrics", "/status/data", "/", "/client/room.js"] {
        assert_eq!(server.get(path).status, 200);
    }
}

fn play_session(session: i32, hosts_way: &Address, clients_way: &Address) {
    let mut host = Host::connect(hosts_way, neon::HostConfig::new(session)).unwrap();
    while !matches!(host.recv().unwrap(), neon::Event::Connected { .. }) {}
    let mut client = Client::connect(clients_way, neon::ClientConfig::new(session, "Ann")).unwrap();
    wait_until("the host hears its client", || {
        if let Some(neon::Event::Connected { .. }) = client.poll().unwrap() {
            client.send(HOST, 0x10, b"hello").unwrap();
        }
        matches!(host.poll().unwrap(), Some(neon::Event::Packet { .. }))
    });
}

/// Its players are dropped in mid-game, perhaps in the middle of their move to DTLS.
fn play_room(game: &str, address: &Address, tries_dtls: bool) {
    use crossplay::{ClientConfig, Event, To};
    let connect = |mut config: ClientConfig| {
        config.udp = tries_dtls;
        Player::connect(address, config).unwrap()
    };
    let poll = |player: &mut Player| match player.poll().unwrap() {
        Some(Event::Closed(reason)) => panic!("{reason:?}"),
        event => event,
    };
    let mut host = connect(ClientConfig::create(game, "Ann"));
    while !matches!(host.recv().unwrap(), Event::Joined { .. }) {}
    host.request(|host| host.save_checkpoint("[1, 2, 3]"))
        .unwrap();
    let config = ClientConfig::join(game, &host.room().unwrap().code, "Bo");
    let mut guest = connect(config);
    wait_until("the host hears its guest", || {
        if let Some(Event::PeerJoined(_)) = poll(&mut guest) {
            guest.send_reliable(To::Everyone, b"hello").unwrap();
        }
        matches!(poll(&mut host), Some(Event::Message { .. }))
    });
}

fn desert_games(server: &TestServer, session: i32) {
    let register =
        |session| Packet::new(HOST, EVERYONE, Body::HostRegister { session, token: 1 }).to_vec();
    server.udp_socket().send(&register(session)).unwrap();
    let mut host = server.websocket("/neon");
    host.send(register(session + 1).into()).unwrap();
    host.read().unwrap();
    for route in ["/v2/ws", "/v3/ws"] {
        let data = json!({"game_name": format!("game {session}"), "player_name": "Cy"});
        let mut player = server.websocket(route);
        player
            .send(json!({"type": "JoinRoom", "data": data}).to_string().into())
            .unwrap();
        assert!(
            player
                .read()
                .unwrap()
                .to_text()
                .unwrap()
                .contains("RoomJoined")
        );
    }
}

fn desert_handshakes(server: &TestServer, trust: &Trust, deserts_dtls: bool) {
    let mut hello = Vec::new();
    Tls::client(trust, "localhost")
        .unwrap()
        .send(b"", &mut hello)
        .unwrap();
    for start in [&hello[..], &hello[..40], b"GET /v3/ws HTTP/1.1\r\nHo", b""] {
        server.tcp_stream().write_all(start).unwrap();
    }
    // After the first hello, after the one with the cookie, and once the handshake has ended.
    for flights in 1..=if deserts_dtls { 3 } else { 1 } {
        let (socket, mut datagram) = (server.udp_socket(), [0; 2048]);
        let mut client = DtlsClient::new(Time::ZERO, trust, "localhost").unwrap();
        for _ in 0..flights {
            let mut flight = std::iter::from_fn(|| client.poll_transmit()).collect::<Vec<_>>();
            while flight.is_empty() {
                let len = socket.recv(&mut datagram).unwrap();
                client
                    .open(Time::ZERO, &mut datagram[..len], |_| {})
                    .unwrap();
                flight.extend(std::iter::from_fn(|| client.poll_transmit()));
            }
            flight.iter().for_each(|it| _ = socket.send(it).unwrap());
        }
    }
}
