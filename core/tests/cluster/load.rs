//! What one client sends costs the clients of other games nothing but a share of the channel.

use lanternfish_core::cluster::DropReason;
use serde_json::json;

use crate::neon::session;
use crate::peers::{game, udp};
use crate::world::World;

#[test]
fn a_flood_towards_a_frozen_node_slows_its_sender_alone() {
    // From the owner's own client, and from one on a third node.
    for at in [0, 2] {
        let mut world = World::new(json!({}));
        let [_, flooder, reader] = [0, at, 1].map(|at| world.join(at, "ROOM01").0);
        let bystanders = [0, 1].map(|at| world.join(at, "ROOM02").0);
        [reader, bystanders[1]]
            .into_iter()
            .for_each(|it| _ = world.kinds(it));
        world.freeze(1);
        let mut sent = 0;
        for tick in 0..150 {
            for _ in 0..1000 {
                if !world.unread_sockets.contains(&flooder.1) {
                    world.send(flooder, "GameData", json!({"data": 1}));
                    sent += 1;
                }
            }
            world.send(bystanders[0], "GameData", json!({"data": tick}));
            assert!(!world.unread_sockets.contains(&bystanders[0].1));
            world.wait_millis(10);
        }
        assert!(world.unread_sockets.contains(&flooder.1));
        assert!(world.counters(0).queued_bytes < 512 << 10);
        world.thaw(1);
        world.resume();
        world.wait(2);
        assert_eq!(world.game_data(reader).len(), sent);
        assert_eq!(world.game_data(bystanders[1]), Vec::from_iter(0..150));
        assert!(world.unread_sockets.is_empty());
    }
}

#[test]
fn what_waited_for_a_frozen_node_fits_its_readers_queues() {
    for limit in [256 << 10, 4 << 20] {
        let mut world = World::new(json!({"websocket": {"max_queue_bytes": limit}}));
        let [flooder, reader] = [0, 1].map(|at| world.join(at, "ROOM01").0);
        world.kinds(reader);
        world.call(1, |it, now, out| it.handle_blocked(now, reader.1, out));
        world.freeze(1);
        let mut sent = 0;
        for _ in 0..1000 {
            while !world.unread_sockets.contains(&flooder.1) {
                world.send(flooder, "GameData", json!({"data": 1}));
                sent += 1;
            }
            world.wait_millis(1);
        }
        world.thaw(1);
        world.resume();
        world.call(1, |it, now, out| it.handle_writable(now, reader.1, out));
        world.wait(2);
        assert_eq!(world.game_data(reader).len(), sent);
    }
}

#[test]
fn a_sender_pays_the_same_wherever_it_and_its_readers_are() {
    let sent = [(0, 0), (0, 1), (1, 0), (1, 2)].map(|(sender, readers)| {
        let limits = json!({"max_work_bytes_per_second": 2 << 20});
        let mut world = World::new(json!({"rate_limit": limits}));
        world.join(0, "ROOM01");
        let (flooder, _) = world.join(sender, "ROOM01");
        (0..6).for_each(|_| _ = world.join(readers, "ROOM01"));
        let mut sent = 0;
        let end = world.now + std::time::Duration::from_secs(1);
        while world.now < end {
            if world.unread_sockets.contains(&flooder.1) {
                world.wait_millis(1);
            } else {
                world.send(flooder, "GameData", json!({"data": 1}));
                sent += 1;
            }
        }
        sent
    });
    assert!(
        sent.iter()
            .all(|&it| it < sent[0] * 5 / 4 && it > sent[0] * 3 / 4),
        "{sent:?}"
    );
}

#[test]
fn a_neon_flood_towards_a_frozen_node_loses_only_its_own_packets() {
    let (mut world, [host, ada, _]) = session();
    let (other_host, other) = (udp(0, 8), udp(1, 9));
    world.register(other_host, 8, 1);
    world.seat_client(other_host, other, 8, 2);
    let [sender, reader] = [0, 1].map(|at| world.join(at, "ROOM01").0);
    world.kinds(reader);
    world.freeze(1);
    for tick in 0..150 {
        (0..15).for_each(|_| world.emit(host, game(1, 2, &[0; 1000])));
        world.emit(other_host, game(1, 2, b"state"));
        world.send(sender, "GameData", json!({"data": tick}));
        world.wait_millis(10);
    }
    assert!(world.counters(0).drops.get(DropReason::Congested) > 0);
    world.thaw(1);
    world.resume();
    assert_eq!(world.heard(other), ["game 1"; 150]);
    assert_eq!(world.game_data(reader), Vec::from_iter(0..150));
    world.wait(1);
    world.received(ada);
    world.emit(host, game(1, 2, b""));
    assert_eq!(world.heard(ada), ["game 1"]);
}
