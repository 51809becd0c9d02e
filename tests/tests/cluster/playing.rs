//! Games across the nodes, while all is well.

use std::net::UdpSocket;
use std::sync::Barrier;
use std::thread;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_tests::official::{Player, all_hear_each_other, start, v2, v3};
use lanternfish_tests::{PATIENCE, Program, wait_for};
use serde_json::json;
use signal_fish_client::{GameDataDelivery, JoinRoomParams, SignalFishEvent as Event};

use crate::cluster::{client, exchange, host, on_both_drivers, room};

#[test]
fn stock_peers_and_official_clients_play_across_the_nodes() {
    on_both_drivers(|_nats, [first, second, third]| {
        let host = host(&first, 7);
        let (ada, bob) = (client(&second, 7, "ada"), client(&third, 7, "bob"));
        exchange(&host, &ada);
        ada.0.command(&format!("send 0 18 {}", "c3".repeat(1000)));
        for peer in [&host, &bob.0] {
            peer.expect(&format!("packet 2 18 {}", "c3".repeat(1000)));
        }
        bob.0.command("leave");
        ada.0.expect("left 3");
        bob.0.command("reconnect");
        bob.0.expect("connected 3");
        exchange(&host, &bob);
        let crowd = Program::stock(&format!("crowd {} 7 30", second.udp));
        (0..30).for_each(|_| _ = crowd.expect("seated"));

        let [mut a, b, mut c] = room([&first, &second, &third]);
        let mut old = Player::join(&second, v2(), "Old");
        let mut watcher = Player::connect(&third, v3());
        let (game, code) = ("demo".into(), a.seat.code.clone());
        (watcher.client.join_as_spectator(game, code, "W".into())).unwrap();
        wait_for!(watcher, Event::SpectatorJoined { .. });
        let mut b = Player::reconnect(&third, v3(), &b.vanish());
        start(&mut [&mut a, &mut b, &mut c, &mut old]);
        all_hear_each_other(&mut [&mut a, &mut b, &mut c, &mut old]);
        (0..200).for_each(|count| b.send(json!(count), GameDataDelivery::Reliable));
        for player in [&mut a, &mut c, &mut old, &mut watcher] {
            for count in 0..200 {
                let data =
                    wait_for!(player, Event::GameData { data, .. } if data.is_number() => data);
                assert_eq!(data, count);
            }
        }

        // The same socket goes on to a room of its own node, with a generated code.
        c.client.leave_room().unwrap();
        wait_for!(c, Event::RoomLeft);
        c.client
            .join_room(JoinRoomParams::new("demo", "C"))
            .unwrap();
        let code = wait_for!(c, Event::RoomJoined { room_code, .. } => room_code);
        let mut d = Player::connect(&first, v3());
        let request = JoinRoomParams::new("demo", "D").with_room_code(code);
        d.client.join_room(request).unwrap();
        wait_for!(c, Event::PlayerJoined { .. });
    });
}

#[test]
fn a_name_that_all_nodes_create_at_once_has_one_owner() {
    on_both_drivers(|_nats, nodes| {
        let together = &Barrier::new(nodes.len());
        let create_rooms = |mut player: Player, name: &str| {
            let rooms = (0..4).map(|round| {
                let code = format!("ROOM0{round}");
                together.wait();
                let request = JoinRoomParams::new("demo", name).with_room_code(code);
                player.client.join_room(request).unwrap();
                let room = wait_for!(player, Event::RoomJoined { room_id, .. } => room_id);
                player.client.leave_room().unwrap();
                wait_for!(player, Event::RoomLeft);
                room
            });
            rooms.collect::<Vec<_>>()
        };
        let rooms = thread::scope(|scope| {
            let threads = [(0, "A"), (1, "B"), (2, "C")];
            let spawn = |(at, name)| {
                let player = Player::connect(&nodes[at], v3());
                scope.spawn(move || create_rooms(player, name))
            };
            threads.map(spawn).map(|thread| thread.join().unwrap())
        });
        assert!(rooms.iter().all(|it| *it == rooms[0]), "{rooms:?}");

        // Hosts at different addresses, so that none is taken for another's restart.
        let sockets = [1, 2, 3].map(|host| UdpSocket::bind(format!("127.0.0.{host}:0")).unwrap());
        for (token, (socket, node)) in (1..).zip(sockets.iter().zip(&nodes)) {
            let register = Packet::new(1, 0, Body::HostRegister { session: 7, token });
            socket.send_to(&register.to_vec(), &node.udp).unwrap();
        }
        let is_accepted = |socket: &&UdpSocket| {
            let mut buffer = [0; 256];
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            let len = socket.recv(&mut buffer).unwrap();
            matches!(
                Packet::parse(&buffer[..len]).unwrap().body,
                Body::ConnectAccept { .. }
            )
        };
        assert_eq!(sockets.iter().filter(is_accepted).count(), 1);
    });
}
