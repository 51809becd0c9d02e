//! Order and completeness, with senders and recipients on different workers.

use std::thread;

use lanternfish_runtime::server::Count;
use lanternfish_tests::{on_every_driver, on_every_udp_path};
use serde_json::json;

use crate::peers::{GAME, Neon, Player};

#[test]
fn datagrams_of_mixed_sizes_keep_each_senders_order() {
    on_every_udp_path(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let mut peers: Vec<_> = (2..6).map(|id| host.admit(server.udp_addr(), id)).collect();
        peers.push(host);
        let payload =
            |sender: u8, index: u8| [sender, index].repeat(1 + usize::from(index) / 3 % 4);
        for index in 0..40 {
            for peer in &mut peers {
                peer.send(GAME, 0, &payload(peer.id, index));
            }
        }
        for peer in &mut peers {
            let mut next = [0; 6];
            for _ in 0..4 * 40 {
                let received = peer.receive();
                let sender = received[0];
                assert_eq!(received, payload(sender, next[usize::from(sender)]));
                next[usize::from(sender)] += 1;
            }
        }
    });
}

#[test]
fn messages_keep_each_senders_order() {
    on_every_driver(|setup| {
        let server = setup.start();
        let players = [0, 1, 2, 3].map(|id| (id, Player::join(&server, &format!("p{id}"))));
        thread::scope(|scope| {
            for (id, mut player) in players {
                scope.spawn(move || {
                    (0..300).for_each(|index| player.play(json!([id, index])));
                    let mut next = [0; 4];
                    for _ in 0..3 * 300 {
                        let data = player.expect("GameData")["data"].take();
                        let sender = data[0].as_u64().unwrap() as usize;
                        assert_eq!(data[1], next[sender]);
                        next[sender] += 1;
                    }
                });
            }
        });
    });
}

#[test]
fn what_was_sent_before_a_socket_closed_comes_before_its_departure() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut stays = Player::join(&server, "stays");
        let mut leaves = Player::join(&server, "leaves");
        stays.expect("PlayerJoined");
        (0..200).for_each(|index| leaves.play(json!(index)));
        leaves
            .0
            .get_ref()
            .shutdown(std::net::Shutdown::Write)
            .unwrap();
        (0..200).for_each(|index| assert_eq!(stays.next()["data"]["data"], index));
        assert_eq!(stays.next()["type"], "PlayerLeft");
    });
}

#[test]
fn a_stalled_reader_delays_nobody_and_then_misses_nothing() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut sender, mut healthy, mut stalled] =
            ["sender", "healthy", "stalled"].map(|name| Player::join(&server, name));
        let filler = "x".repeat(30_000);
        for index in 0..40 {
            sender.play(json!([index, filler]));
            assert_eq!(healthy.expect("GameData")["data"][0], index);
        }
        server.wait_for(Count::Blocked, 1);
        for index in 0..40 {
            assert!(stalled.expect("GameData")["data"] == json!([index, filler]));
        }
    });
}

#[test]
fn a_reader_that_never_catches_up_is_closed_with_nothing_skipped() {
    on_every_driver(|setup| {
        let server = setup.start_with(|it| it.config.websocket.max_queue_bytes = 100_000);
        let [mut sender, mut stalled] = ["sender", "stalled"].map(|it| Player::join(&server, it));
        (0..60).for_each(|index| sender.play(json!([index, "x".repeat(30_000)])));
        sender.expect("PlayerLeft");
        let messages = std::iter::from_fn(|| stalled.0.read().ok());
        let texts =
            messages.filter_map(|message| serde_json::from_slice(&message.into_data()).ok());
        let data = texts.filter(|message: &serde_json::Value| message["type"] == "GameData");
        let indices: Vec<_> = data
            .map(|it| it["data"]["data"][0].as_u64().unwrap())
            .collect();
        assert!((1..60).contains(&indices.len()));
        assert!(indices.iter().copied().eq(0..indices.len() as u64));
    });
}
