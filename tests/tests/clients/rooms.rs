use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpListener};
use std::thread;

use lanternfish_core::Transport;
use lanternfish_core::rooms::wire::{Delivery, JoinRoom, ServerMessage};
use lanternfish_core::rooms::{ClientConfig, ClientEvent};
use lanternfish_mio::{Address, RoomsEvent};
use lanternfish_tests::{Driver, on_every_driver};

use crate::links::closed_tcp_port;
use crate::support::{Rooms, address_at, address_of, server_for};

fn until_message(player: &mut Rooms, wanted: impl Fn(&ServerMessage) -> bool) {
    player.until(|event| match event {
        RoomsEvent::Control(ClientEvent::Message(message)) => wanted(&message).then_some(()),
        _ => None,
    });
}

/// Two players in one room.
fn meet(driver: Driver, addresses: [&Address; 2]) -> [Rooms; 2] {
    let mut request = JoinRoom::create("chess", "Ada");
    addresses.map(|address| {
        let mut player = Rooms::connect(driver, address, ClientConfig::new("app"));
        player.request(|rooms| rooms.join(request.clone())).unwrap();
        until_message(&mut player, |it| matches!(it, ServerMessage::RoomJoined(_)));
        let code = player.request(|rooms| rooms.room().unwrap().code.clone());
        request = JoinRoom::with_code("chess", &code, "Bob");
        player
    })
}

fn say(player: &mut Rooms, json: &str) {
    (player.request(|rooms| rooms.send_json(json, Delivery::Reliable))).unwrap();
}

fn hear(player: &mut Rooms) -> String {
    player.until(|event| match event {
        RoomsEvent::GameData(data) => String::from_utf8(data.payload.as_bytes().to_vec()).ok(),
        RoomsEvent::Control(_) => None,
    })
}

#[test]
fn players_meet_and_all_that_one_sent_before_closing_arrives() {
    on_every_driver(|setup| {
        for transport in [Transport::Ws, Transport::Wss] {
            let server = server_for(setup, transport);
            let [mut ada, mut bob] = meet(setup.driver, [&address_of(&server, transport); 2]);
            let message = |n: usize| format!("[{n},\"{}\"]", "x".repeat(n * 1000));
            (0..20).for_each(|n| say(&mut bob, &message(n)));
            bob.close();
            (0..20).for_each(|n| assert!(hear(&mut ada) == message(n)));
            until_message(&mut ada, |it| {
                matches!(it, ServerMessage::PlayerLeft { .. })
            });
        }
    });
}

#[test]
fn a_player_whose_socket_is_cut_resumes_by_itself() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Wss);
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let through = address_at(&server, Transport::Wss, proxy.local_addr().unwrap());
        let forward_one = || {
            let ends = [proxy.accept().unwrap().0, server.tcp_stream()];
            for (from, to) in [(0, 1), (1, 0)] {
                let [mut from, mut to] = [from, to].map(|end| ends[end].try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
            ends
        };
        thread::scope(|scope| {
            let first = scope.spawn(forward_one);
            let direct = address_of(&server, Transport::Wss);
            let [mut ada, mut bob] = meet(setup.driver, [&direct, &through]);
            for end in first.join().unwrap() {
                let _ = end.shutdown(Shutdown::Both);
            }
            scope.spawn(forward_one);
            until_message(&mut bob, |it| matches!(it, ServerMessage::Reconnected(_)));
            say(&mut bob, "1");
            assert_eq!(hear(&mut ada), "1");
        });
    });
}

#[test]
fn a_server_that_is_not_there_is_named() {
    let (_socket, port) = closed_tcp_port();
    for driver in [Driver::Mio, Driver::Tokio] {
        let error = Rooms::connect(driver, &port.into(), ClientConfig::new("app")).failure();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        assert!(error.to_string().contains(&port.to_string()), "{error}");
    }
}
