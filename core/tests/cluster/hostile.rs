//! What comes from the broker is input like any other.

use lanternfish_core::cluster::StoreResponse;
use lanternfish_core::{Frame, Server};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::neon::session;
use crate::peers::game;
use crate::players::seat;
use crate::world::{Errand, World};

/// Changes the next message, or its place among the others.
fn damage(world: &mut World, (how, place, byte): (u8, Index, u8)) {
    let replay = place.get(&world.published).clone();
    let Some(Errand::Message(_, message)) = world.errands.front_mut() else {
        return;
    };
    let at = place.index(message.len().max(1));
    match how {
        0 => message.truncate(at),
        1..=3 => message
            .iter_mut()
            .skip(at)
            .take(1)
            .for_each(|it| *it = byte),
        // A digit for a digit leaves JSON readable, and changes an id, a count or a route.
        4..=7 => (message.iter_mut().skip(at).find(|it| it.is_ascii_digit()))
            .into_iter()
            .for_each(|it| *it = b'0' + byte % 10),
        8 => world
            .errands
            .push_front(Errand::Message(replay.0, replay.1)),
        9 => _ = world.errands.pop_front(),
        _ => {}
    }
}

#[test]
fn json_damaged_at_the_broker_closes_one_connection_and_reaches_no_player() {
    // To the owner, and from it.
    for (from, to) in [(1, 0), (0, 1)] {
        let mut world = World::new(json!({}));
        let sockets = [0, 1].map(|at| world.join(at, "ROOM01").0);
        let bystanders = [0, 1].map(|at| world.join(at, "ROOM02").0);
        world.kinds(sockets[to]);
        world.is_paused = true;
        world.send(sockets[from], "GameData", json!({"data": [123_456]}));
        let Some(Errand::Message(_, message)) = world.errands.back_mut() else {
            panic!("nothing was forwarded");
        };
        let at = message.windows(7).position(|it| it == b"123456]").unwrap();
        message[at + 6] = b'}';
        world.resume();
        assert!(
            world.inboxes[&sockets[to].1]
                .iter()
                .all(|it| it["type"] != "GameData")
        );
        assert_eq!(world.kinds(sockets[1]).last().unwrap(), "close 1012");
        world.all_hear_each_other(&bystanders);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 0, failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_messages_cause_no_panic_and_the_cluster_recovers(
        script in prop::collection::vec((0..10_u8, 0..4_usize, (0..24_u8, any::<Index>(), any::<u8>())), 1..80),
    ) {
        let (mut world, [_, ada, _]) = session();
        let sockets = [0, 1, 2, 1].map(|at| world.join(at, "ROOM01").0);
        world.is_paused = true;
        for (act, who, harm) in script {
            let socket = sockets[who];
            match act {
                0 => world.send(socket, "JoinRoom", seat(socket, "ROOM01")),
                1 => world.send(socket, "LeaveRoom", Value::Null),
                2 => world.send(socket, "PlayerReady", Value::Null),
                3 => world.send(socket, "GameData", json!({"data": 1, "class": "latest", "key": 1})),
                4 => world.frame(socket, Frame::Ping(b"")),
                5 => world.call(socket.0, |it, now, out| it.handle_blocked(now, socket.1, out)),
                6 => world.emit(ada, game(2, 0, b"payload")),
                7 => world.call(socket.0, |it: &mut Server, now, out| {
                    it.handle_store_response(now, harm.2.into(), StoreResponse::Conflict, out);
                }),
                _ => (0..3).for_each(|_| world.run_one()),
            }
            damage(&mut world, harm);
            world.run_one();
        }
        world.resume();
        world.wait(20);
        let fresh = [0, 1, 2].map(|at| world.join(at, "ROOM02").0);
        world.all_hear_each_other(&fresh);
    }
}
