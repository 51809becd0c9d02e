//! What a player needs its driver for: a thread, a goodbye, close codes, and lists.

use std::io::{BufRead, BufReader, ErrorKind};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use lanternfish_core::Transport;
use lanternfish_core::crossplay::{ClientConfig, CloseReason, Event, RequestError, RoomQuery, To};
use lanternfish_core::rooms::ClientCloseReason;
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_mio::Address;
use lanternfish_tests::{Driver, PATIENCE, Setup, TestServer, on_every_driver};
use serde_json::{Value, json};

use crate::players::{Player, is_message, list_rooms, on};
use crate::support::{address_of, server_for};

fn create() -> ClientConfig {
    ClientConfig::create("game", "Host")
}

/// A host and a guest that know each other.
fn room(
    setup: Setup,
    transport: Transport,
    config: ClientConfig,
) -> (TestServer, Address, [Player; 2]) {
    let server = server_for(setup, transport);
    let address = address_of(&server, transport);
    let mut host = Player::seated(setup.driver, &address, config);
    let guest = Player::seated(setup.driver, &address, host.invitation());
    host.expect(&Event::PeerJoined(guest.id()));
    (server, address, [host, guest])
}

#[test]
fn a_host_that_blocks_is_away_and_wakes_up_as_the_host_with_its_messages() {
    on_every_driver(|setup| {
        let (_server, _, [mut host, mut guest]) = room(setup, Transport::Wss, create());
        guest.expect(&Event::PeerAway(host.id()));
        assert!(!on!(&host, it => it.is_host()));
        on!(&mut guest, it => it.send_reliable(To::Host, b"loaded")).unwrap();
        let events = host.until(|event| is_message(event, b"loaded"));
        assert!(events.contains(&Event::HostSuspended) && !events.contains(&Event::Interrupted));
        guest.expect(&Event::PeerBack(host.id()));
        if !events.contains(&Event::HostResumed) {
            host.expect(&Event::HostResumed);
        }
        assert_eq!(on!(&guest, it => it.host()), Some(host.id()));
    });
}

#[test]
fn a_runtime_that_is_blocked_while_recv_is_pending_keeps_its_player() {
    let server = Setup::new(Driver::Mio, 1).start();
    let address = address_of(&server, Transport::Ws);
    let host = Player::seated(Driver::Tokio, &address, create());
    let mut guest = Player::seated(Driver::Mio, &address, host.invitation());
    let (id, Player::Tokio(mut host, runtime)) = (host.id(), host) else {
        unreachable!()
    };
    runtime.block_on(async {
        let receive = async { while !is_message(&host.recv().await.unwrap(), b"loaded") {} };
        let block = async {
            tokio::task::yield_now().await;
            guest.expect(&Event::PeerAway(id));
            on!(&mut guest, it => it.send_reliable(To::Host, b"loaded")).unwrap();
        };
        let both = async { tokio::join!(receive, block) };
        tokio::time::timeout(PATIENCE, both).await.unwrap();
    });
    guest.expect(&Event::PeerBack(id));
}

#[test]
fn what_was_sent_arrives_although_the_game_never_calls_again() {
    on_every_driver(|setup| {
        let (_server, _, [mut host, mut guest]) = room(setup, Transport::Ws, create());
        on!(&mut host, it => it.send_unreliable(To::Everyone, b"small")).unwrap();
        guest.until(|event| is_message(event, b"small"));
        on!(&mut host, it => it.send_reliable(To::Everyone, &[7; 250_000])).unwrap();
        guest.until(|event| is_message(event, &[7; 250_000]));
    });
}

#[test]
fn a_dropped_player_delivers_its_messages_and_says_goodbye() {
    on_every_driver(|setup| {
        let (_server, _, [mut host, mut guest]) = room(setup, Transport::Ws, create());
        let id = host.id();
        on!(&mut host, it => it.send_reliable(To::Everyone, &[7; 250_000])).unwrap();
        on!(&mut host, it => it.save_checkpoint("[3]")).unwrap();
        drop(host);
        let events = guest.expect(&Event::PeerLeft(id));
        assert!(events.iter().any(|event| is_message(event, &[7; 250_000])));
        guest.expect(&Event::Checkpoint("[3]".parse().unwrap()));
    });
}

#[test]
fn a_full_room_is_left_and_rejoined_at_once() {
    on_every_driver(|setup| {
        let (_server, address, [host, mut guest]) =
            room(setup, Transport::Ws, create().max_players(2));
        for round in 0..6 {
            match round % 2 {
                0 => drop(guest),
                _ => guest.close(),
            }
            guest = Player::seated(setup.driver, &address, host.invitation());
        }
    });
}

#[test]
fn a_process_that_was_killed_is_resumed_by_another() {
    on_every_driver(|setup| {
        let server = setup.start();
        let address = address_of(&server, Transport::Ws);
        let mut host = Player::seated(setup.driver, &address, create());
        let code = on!(&host, it => it.room().unwrap().code.clone());
        let mut process = Command::new(env!("CARGO_BIN_EXE_player"))
            .args([
                &server.http_addr().to_string(),
                "game",
                "Bo",
                "--code",
                &code,
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let joined: Value = lines.next().unwrap().unwrap().parse().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();

        let saved = serde_json::from_value(joined["credentials"].clone()).unwrap();
        let mut again = Player::seated(setup.driver, &address, ClientConfig::resume(saved));
        assert_eq!(json!(again.id()), joined["me"]);
        on!(&mut again, it => it.send_reliable(To::Host, b"back")).unwrap();
        let events = host.until(|event| is_message(event, b"back"));
        assert!(!events.contains(&Event::PeerLeft(again.id())));
    });
}

#[test]
fn a_kick_a_drain_and_a_shutdown_each_have_their_reason_and_close_code() {
    on_every_driver(|setup| {
        let (server, address, [mut host, mut guest]) = room(setup, Transport::Ws, create());
        let request = on!(&mut host, it => it.kick(guest.id(), "idle")).unwrap();
        host.expect(&Event::Response {
            request,
            result: Ok(()),
        });
        let reason = "idle".into();
        guest.expect(&Event::Closed(CloseReason::Kicked { reason }));
        assert_eq!(
            guest.next(PATIENCE).unwrap_err().kind(),
            ErrorKind::NotConnected
        );

        server.drain();
        host.until(|event| matches!(event, Event::ServerDraining { .. }));
        Player::connect(setup.driver, &address, create()).until(|event| {
            matches!(event, Event::Closed(CloseReason::NoSeat { code, .. }) if *code == ErrorCode::ServerDraining)
        });
        server.shut_down();
        host.expect(&Event::Closed(CloseReason::Connection(
            ClientCloseReason::ShutDown,
        )));
        assert_eq!(on!(&host, it => it.close_code()), Some(4000));
    });
}

#[test]
fn a_server_that_cannot_be_reached_is_named_in_the_error() {
    on_every_driver(|setup| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let at = listener.local_addr().unwrap().to_string();
        let mut player = Player::connect(setup.driver, &at.parse().unwrap(), create());
        drop(listener.accept().unwrap());
        assert!(player.next(PATIENCE).unwrap_err().to_string().contains(&at));
        let unreachable = CloseReason::Connection(ClientCloseReason::Unreachable);
        assert_eq!(on!(&player, it => it.close_reason()), Some(unreachable));
    });
}

#[test]
fn public_rooms_are_listed_page_by_page_and_joined() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (address, driver) = (address_of(&server, Transport::Ws), setup.driver);
        let public = |mode| {
            create()
                .version("2")
                .public()
                .properties(json!({"mode": mode}))
        };
        let configs = [
            public("horde"),
            public("horde"),
            public("duel"),
            create().version("2"),
        ];
        let _hosts = configs.map(|config| Player::seated(driver, &address, config));

        let query = RoomQuery::new("game")
            .version("2")
            .filter(json!({"mode": "horde"}))
            .limit(1);
        let first = list_rooms(driver, &address, &query).unwrap();
        let second = list_rooms(driver, &address, &query.after(&first.next.unwrap())).unwrap();
        assert_ne!(first.rooms[0].code, second.rooms[0].code);
        let all = list_rooms(driver, &address, &RoomQuery::new("game").version("2")).unwrap();
        assert_eq!((all.rooms.len(), all.next), (3, None));

        let join = ClientConfig::join("game", &second.rooms[0].code, "Bo").version("2");
        let guest = Player::seated(driver, &address, join);
        assert_eq!(
            on!(&guest, it => &it.room().unwrap().properties["mode"]),
            "horde"
        );

        let unreadable = RoomQuery::new("game").filter(json!({"level": {"above": 1}}));
        let error = list_rooms(driver, &address, &unreadable).unwrap_err();
        let Ok(RequestError::Refused { code, .. }) = error.downcast() else {
            panic!("the refusal has no type")
        };
        assert_eq!(code, ErrorCode::InvalidFilter);
    });
}
