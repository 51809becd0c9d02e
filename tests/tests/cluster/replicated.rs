//! A broker that is itself a cluster of three servers.

use std::sync::Barrier;
use std::thread;

use lanternfish_core::cluster::Bucket;
use lanternfish_tests::official::{Player, all_hear_each_other, v3};
use lanternfish_tests::{Serving, wait_for, wait_until};
use signal_fish_client::{JoinRoomParams, SignalFishEvent as Event};

use crate::cluster::{Nats, free_address, lanternfish, room, wait_until_ready};

fn brokers() -> [Nats; 3] {
    let addresses = [(); 3].map(|()| free_address());
    let routes = addresses
        .each_ref()
        .map(|it| format!("nats://{it}"))
        .join(", ");
    addresses.map(|it| {
        let name = it.replace(['.', ':'], "-");
        Nats::start(&format!(
            "server_name: n{name}\ncluster {{ name: c, listen: \"{it}\", routes: [{routes}] }}"
        ))
    })
}

fn node(brokers: &[Nats; 3], replicas: u8) -> Serving {
    let mut command = lanternfish(&brokers.each_ref().map(Nats::url).join(","));
    Serving::start(command.env("LANTERNFISH__CLUSTER__REPLICAS", replicas.to_string()))
}

/// While a bucket is gaining copies it refuses some requests, and it cannot lose a server yet.
fn wait_until_replicated(brokers: &[Nats; 3]) {
    wait_until("every bucket has three copies", || {
        thread::sleep(std::time::Duration::from_millis(250));
        brokers
            .iter()
            .all(|it| it.replicated_streams() == Bucket::ALL.len())
    });
}

#[test]
fn nodes_that_create_one_code_at_once_all_get_the_room() {
    let brokers = brokers();
    let nodes = [(); 3].map(|()| node(&brokers, 3));
    wait_until_replicated(&brokers);
    wait_until_ready(&nodes);
    let start = &Barrier::new(3);
    let rooms = thread::scope(|scope| {
        let players = [0, 1, 2].map(|at| {
            let mut player = Player::connect(&nodes[at], v3());
            scope.spawn(move || {
                let join = |index| {
                    start.wait();
                    let request = JoinRoomParams::new("demo", format!("P{at}"));
                    player
                        .client
                        .join_room(request.with_room_code(format!("ROOM0{index}")))
                        .unwrap();
                    let room = loop {
                        match player.next("an answer") {
                            Event::RoomJoined { room_id, .. } => break Ok(room_id),
                            Event::RoomJoinFailed { reason, .. } => return Err(reason),
                            _ => {}
                        }
                    };
                    player.client.leave_room().unwrap();
                    wait_for!(player, Event::RoomLeft);
                    room
                };
                Vec::from_iter((0..5).map(join))
            })
        });
        players.map(|it| it.join().unwrap())
    });
    assert!(
        rooms[0].iter().all(Result::is_ok) && rooms.iter().all(|it| *it == rooms[0]),
        "{rooms:?}"
    );
}

#[test]
fn replicas_can_be_raised_and_then_games_outlast_each_server_of_the_broker() {
    let mut brokers = brokers();
    let first = node(&brokers, 1);
    wait_until_ready(std::slice::from_ref(&first));
    let nodes = [first, node(&brokers, 3), node(&brokers, 3)];
    wait_until_replicated(&brokers);
    wait_until_ready(&nodes);
    let mut players = room(nodes.each_ref());
    for index in 0..3 {
        wait_until_replicated(&brokers);
        brokers[index].kill();
        all_hear_each_other(&mut players.each_mut());
        wait_until("a room can be created", || {
            thread::sleep(std::time::Duration::from_millis(250));
            let mut player = Player::connect(&nodes[index], v3());
            player
                .client
                .join_room(JoinRoomParams::new("demo", "new"))
                .unwrap();
            matches!(player.next("an answer"), Event::RoomJoined { .. })
        });
        brokers[index].restart();
    }
    all_hear_each_other(&mut players.each_mut());
    for line in nodes
        .iter()
        .flat_map(|it| it.log.try_iter())
        .filter(|it| it.contains("lease"))
    {
        println!("{line}");
    }
}
