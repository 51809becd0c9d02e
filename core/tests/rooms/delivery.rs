//! What happens while a recipient is blocked.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::round_trip::seeded;
use crate::world::{Player, Sent, World, seat, v2, v3};

fn small_queues() -> World {
    World::new(json!({"websocket": {"max_queue_bytes": 8192}}))
}

fn latest(key: u32) -> Value {
    json!({"data": 0, "class": "latest", "key": key})
}

fn volatile() -> Value {
    json!({"data": 0, "class": "volatile"})
}

fn send_many(world: &mut World, from: &Player, count: usize, data: &Value) {
    (0..count).for_each(|_| world.send(from.conn, "GameData", data.clone()));
}

/// Game data as its number, and each gap as a range with its reason.
fn stream(inbox: &[Sent]) -> Vec<String> {
    let describe = |sent: &Sent| match (sent.kind().as_str(), sent.json()["data"].take()) {
        ("GameData", data) => vec![data["seq"].to_string()],
        ("DeliveryReport", data) => {
            let range = |gap: &Value| {
                format!(
                    "{}-{} {}",
                    gap["from_seq"],
                    gap["to_seq"],
                    gap["reason"].as_str().unwrap()
                )
            };
            data["gaps"].as_array().unwrap().iter().map(range).collect()
        }
        (kind, _) => vec![kind.into()],
    };
    inbox.iter().flat_map(describe).collect()
}

#[test]
fn a_burst_of_thousands_arrives_in_steps_and_ahead_of_its_senders_departure() {
    let mut world = World::new(json!({}));
    let [_, a, blocked, healthy] = world.room([v3(), v3(), v3(), v3()]);
    world.block(blocked.conn);
    send_many(&mut world, &a, 5000, &json!({"data": 0}));
    world.send(a.conn, "LeaveRoom", Value::Null);
    let expected = world.take(healthy.conn);
    assert_eq!((expected.len(), world.take(blocked.conn).len()), (5001, 0));
    world.call(|server, now, actions| server.handle_writable(now, blocked.conn, actions));
    let mut received = world.take(blocked.conn);
    assert!((1..500).contains(&received.len()));
    world.wait(0);
    received.extend(world.take(blocked.conn));
    assert_eq!(received, expected);
}

#[test]
fn latest_replaces_its_own_key_but_not_for_v2() {
    let mut world = World::new(json!({}));
    let [a, b, old] = world.room([v3(), v3(), v2()]);
    world.block(b.conn);
    world.block(old.conn);
    for data in [
        latest(1),
        latest(2),
        latest(3),
        json!({"data": 0}),
        latest(2),
        latest(1),
    ] {
        world.send(a.conn, "GameData", data);
    }
    world.unblock(b.conn);
    world.unblock(old.conn);
    assert_eq!(
        stream(&world.take(b.conn)),
        ["1-2 latest_superseded", "3", "4", "5", "6"]
    );
    assert_eq!(world.kinds(old.conn), ["GameData"; 6]);
}

#[test]
fn a_full_queue_drops_the_oldest_volatile_and_then_new_latest() {
    let mut world = small_queues();
    let [a, b] = world.room([v3(), v3()]);
    world.block(b.conn);
    send_many(&mut world, &a, 100, &volatile());
    (0..100).for_each(|key| world.send(a.conn, "GameData", latest(key)));
    world.send(a.conn, "GameData", json!({"data": 0}));
    world.unblock(b.conn);
    let stream = stream(&world.take(b.conn));
    assert_eq!(stream[..2], ["1-100 volatile_dropped", "101"]);
    assert!(
        stream[stream.len() - 2].ends_with("-200 latest_dropped_full"),
        "{stream:?}"
    );
    assert_eq!(stream.last().unwrap(), "201");
}

#[test]
fn reliable_data_that_does_not_fit_closes_the_reader_and_delays_nobody() {
    let mut world = small_queues();
    let [a, stalled, healthy] = world.room([v3(), v3(), v3()]);
    world.block(stalled.conn);
    send_many(&mut world, &a, 100, &json!({"data": 0}));
    assert_eq!(
        world.kinds(stalled.conn),
        ["Error SLOW_CONSUMER", "close 4002"]
    );
    assert_eq!(world.kinds(healthy.conn).len(), 101);
    world.reconnect(v3(), &stalled);
}

#[test]
fn the_servers_total_holds_and_costs_the_longest_queue_first() {
    let mut world = World::new(
        json!({"websocket": {"max_queue_bytes": 50_000, "max_total_queue_bytes": 100_000}}),
    );
    let [a, long] = world.room([v3(), v3()]);
    let [b, short] = ["B", "S"].map(|name| world.join(v3(), "ROOM02", name));
    world.clear();
    world.block(long.conn);
    world.block(short.conn);
    let kilobyte = json!({"data": "x".repeat(770)});
    send_many(&mut world, &a, 45, &kilobyte);
    send_many(&mut world, &b, 20, &kilobyte);
    assert!((60_000..70_000).contains(&world.server.counters().rooms.queued_bytes));
    send_many(&mut world, &a, 1, &kilobyte);
    assert_eq!(
        world.kinds(long.conn),
        ["Error SLOW_CONSUMER", "close 4002"]
    );
    world.unblock(short.conn);
    assert_eq!(world.take(short.conn).len(), 20);
}

#[test]
fn a_socket_blocked_for_fifteen_seconds_is_closed() {
    let mut world = World::new(json!({}));
    let [a] = world.room([v3()]);
    world.sockets[0].ignores_pings = true;
    world.wait(9);
    world.block(a.conn);
    world.wait(14);
    assert_eq!(world.take(a.conn), []);
    world.wait(1);
    assert_eq!(world.kinds(a.conn), ["Error SLOW_CONSUMER", "close 4002"]);
}

#[test]
fn gaps_do_not_merge_across_a_new_snapshot() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([v3(), v3()]);
    world.block(b.conn);
    send_many(&mut world, &a, 2, &latest(1));
    world.send(b.conn, "LeaveRoom", Value::Null);
    world.send(b.conn, "JoinRoom", seat("ROOM01", "B"));
    send_many(&mut world, &a, 2, &latest(1));
    world.unblock(b.conn);
    assert_eq!(
        stream(&world.take(b.conn)),
        [
            "1-1 latest_superseded",
            "2",
            "RoomLeft",
            "RoomJoined",
            "3-3 latest_superseded",
            "4"
        ]
    );
}

#[test]
fn what_is_queued_is_sent_before_a_kick() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([v3(), v3()]);
    world.block(b.conn);
    world.send(a.conn, "GameData", json!({"data": 0}));
    world.operate(a.conn, "KickPlayer", json!({"player_id": b.id()}));
    assert_eq!(
        world.kinds(b.conn),
        ["GameData", "Error KICKED", "close 4007"]
    );
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_number_is_delivered_or_reported_once_and_in_order(steps in prop::collection::vec((0..2_usize, 0..40_u32), 0..300)) {
        let mut world = World::new(json!({"websocket": {"max_queue_bytes": 16_384}}));
        let [a, b, reader] = world.room([v3(), v3(), v3()]);
        let (senders, mut sent, mut reliable) = ([a, b], [0, 0], Vec::new());
        world.block(reader.conn);
        for (index, &(sender, choice)) in steps.iter().enumerate() {
            sent[sender] += 1;
            reliable.extend((choice < 4).then_some((sender, sent[sender])));
            let data = match choice { 0..4 => json!({"data": 0}), 4..20 => volatile(), key => latest(key) };
            world.send(senders[sender].conn, "GameData", data);
            if index % 80 == 79 {
                world.unblock(reader.conn);
                world.block(reader.conn);
            }
        }
        world.unblock(reader.conn);
        let (mut seen, mut reported) = ([0, 0], 0);
        let sender_of = |data: &Value| usize::from(data["from_player"] == *senders[1].id());
        for mut message in world.take(reader.conn).iter().map(Sent::json) {
            let data = message["data"].take();
            let Some(gaps) = data["gaps"].as_array() else {
                let sender = sender_of(&data);
                seen[sender] += 1;
                prop_assert_eq!(&data["seq"], seen[sender]);
                reliable.retain(|&waiting| waiting != (sender, seen[sender]));
                continue;
            };
            for gap in gaps {
                let (sender, last) = (sender_of(gap), gap["to_seq"].as_u64().unwrap());
                prop_assert_eq!(&gap["from_seq"], seen[sender] + 1);
                reported += last - std::mem::replace(&mut seen[sender], last);
            }
            let counts = ["/latest/superseded", "/latest/dropped_full", "/volatile/dropped"];
            prop_assert_eq!(counts.map(|path| data["per_class"].pointer(path).unwrap().as_u64().unwrap()).iter().sum::<u64>(), reported);
        }
        prop_assert_eq!((seen, reliable), (sent, Vec::new()));
        prop_assert_eq!(world.server.counters().rooms.drops.total(), reported);
    }
}
