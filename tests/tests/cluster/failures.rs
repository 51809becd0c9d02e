//! A node is killed or stopped, or the broker is.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use lanternfish_tests::official::{Player, all_hear_each_other, v2, v3};
use lanternfish_tests::{Program, Serving, find, wait_for, wait_until};
use signal_fish_client::{ErrorCode, JoinRoomParams, SignalFishEvent as Event};

use crate::cluster::{
    client, exchange, exchange_again, host, is_ready, lanternfish, metric, on_both_drivers, room,
    terminate, wait_until_ready,
};

fn wait_until_cut_off(player: &mut Player) {
    let code = wait_for!(player, Event::Error { error_code, .. } => error_code);
    assert_eq!(code, Some(ErrorCode::ServiceUnavailable));
    wait_for!(player, Event::Disconnected { .. });
}

fn assert_refuses(node: &Serving) {
    let mut player = Player::connect(node, v3());
    let request = JoinRoomParams::new("demo", "Late").with_room_code("ROOM01");
    player.client.join_room(request).unwrap();
    let code = wait_for!(player, Event::RoomJoinFailed { error_code, .. } => error_code);
    assert_eq!(code, Some(ErrorCode::ServiceUnavailable));
}

#[test]
fn when_the_owner_is_killed_another_node_takes_its_games() {
    on_both_drivers(|nats, [mut owner, second, third]| {
        let (host, ada) = (host(&owner, 7), client(&second, 7, "ada"));
        exchange(&host, &ada);
        let [a, mut b, c] = room([&owner, &second, &third]);
        owner.child.kill().unwrap();
        owner.child.wait().unwrap();
        // A stock peer knows one address, so another node takes that over, as behind a balancer.
        let heir = [Serving::start_on(&mut lanternfish(&nats.url()), &owner.udp)];
        wait_until_ready(&heir);

        wait_until_cut_off(&mut b);
        let back = [(&heir[0], &a), (&second, &b), (&third, &c)];
        let mut back = back.map(|(node, old)| Player::reconnect(node, v3(), &old.seat));
        all_hear_each_other(&mut back.each_mut());
        exchange_again(&host, &ada);
    });
}

#[test]
fn players_who_only_dialled_a_killed_node_resume_through_another() {
    on_both_drivers(|nats, [owner, mut doomed, third]| {
        let (host, ada) = (host(&owner, 7), client(&doomed, 7, "ada"));
        let [mut a, b, mut c] = room([&owner, &doomed, &third]);
        doomed.child.kill().unwrap();
        doomed.child.wait().unwrap();

        let mut b = Player::reconnect(&third, v3(), &b.seat);
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
        // A stock client knows one address, so another node takes that over, as behind a balancer.
        let mut command = lanternfish(&nats.url());
        let heir = [Serving::start_on(&mut command, &doomed.udp)];
        wait_until_ready(&heir);
        ada.0.command("leave");
        ada.0.command("reconnect");
        ada.0.expect("connected 2");
        exchange(&host, &ada);
    });
}

fn wait_until_found(node: &Serving, code: &str) {
    wait_until("the room is found", || {
        let mut watcher = Player::connect(node, v3());
        (watcher
            .client
            .join_as_spectator("demo".into(), code.into(), "W".into()))
        .unwrap();
        matches!(watcher.next("an answer"), Event::SpectatorJoined { .. })
    });
}

#[test]
fn games_on_their_owner_outlast_the_broker_and_the_rest_recovers() {
    on_both_drivers(|mut nats, nodes| {
        let [owner, second, third] = &nodes;
        let (host, near) = (host(owner, 7), client(owner, 7, "near"));
        let [mut a, mut b, mut c] = room([owner, owner, second]);
        nats.kill();

        wait_until("no node is ready", || !nodes.iter().any(is_ready));
        wait_until_cut_off(&mut c);
        nodes.iter().for_each(assert_refuses);
        Program::stock(&format!("client {} 7 late", third.udp)).expect("failed");
        find(&third.log, "(unavailable)");
        all_hear_each_other(&mut [&mut a, &mut b]);
        exchange(&host, &near);

        nats.restart();
        wait_until_ready(&nodes);
        let mut c = Player::reconnect(third, v3(), &c.seat);
        let mut d = Player::join(second, v3(), "D");
        all_hear_each_other(&mut [&mut a, &mut b, &mut c, &mut d]);
        exchange(&host, &client(third, 7, "far"));
    });
}

/// Carries a node's two connections to the broker, and takes no more. Returns their sockets.
fn carry_to_broker(listener: TcpListener, port: u16) -> [TcpStream; 2] {
    [(); 2].map(|()| {
        let (node, _) = listener.accept().unwrap();
        let broker = TcpStream::connect(("127.0.0.1", port)).unwrap();
        for ends in [[&node, &broker], [&broker, &node]] {
            let [mut from, mut to] = ends.map(|it| it.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
        }
        node
    })
}

#[test]
fn a_node_that_alone_loses_the_broker_gives_its_games_up() {
    on_both_drivers(|nats, nodes| {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), nats.port);
        let url = format!("nats://{}", listener.local_addr().unwrap());
        let sockets = thread::spawn(move || carry_to_broker(listener, port));
        let owner = Serving::start(&mut lanternfish(&url));
        wait_until("it has reached the others", || {
            is_ready(&owner) && metric(&owner, "cluster_witnesses") == 3
        });
        let mut players = room([&owner, &owner]);
        for socket in sockets.join().unwrap() {
            socket.shutdown(Shutdown::Both).unwrap();
        }

        players.iter_mut().for_each(wait_until_cut_off);
        let mut back = players.map(|old| Player::reconnect(&nodes[0], v3(), &old.seat));
        all_hear_each_other(&mut back.each_mut());
    });
}

#[test]
fn a_broker_that_comes_back_empty_is_filled_again() {
    on_both_drivers(|mut nats, [owner, second, _]| {
        let (host, ada) = (host(&owner, 7), client(&second, 7, "ada"));
        let creator = Player::join(&owner, v3(), "A");
        nats.kill();
        nats.wipe();
        nats.restart();
        wait_until_found(&second, &creator.seat.code);
        exchange(&host, &ada);
    });
}

#[test]
fn a_node_that_is_stopped_hands_its_games_over_first() {
    on_both_drivers(|_nats, [mut owner, second, third]| {
        let (mut a, mut b) = (
            Player::join(&owner, v3(), "A"),
            Player::join(&second, v2(), "B"),
        );
        let mut c = Player::join(&third, v3(), "C");
        terminate(&owner);
        wait_for!(a, Event::GoingAway { .. });
        wait_until("it has moved", || {
            metric(&owner, "cluster_games_total{direction=\"out\"}") == 1
        });
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);

        terminate(&owner);
        assert!(owner.succeeds());
        let mut a = Player::reconnect(&second, v3(), &a.seat);
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
    });
}
