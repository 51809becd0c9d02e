use lanternfish_core::Config;
use lanternfish_tests::{on_every_driver, wait_until};
use serde_json::json;
use signal_fish_client::{
    ErrorCode, GameDataDelivery, GameDataEncoding, SignalFishConfig, SignalFishEvent as Event,
    Topology,
};

use lanternfish_tests::official::{Player, all_hear_each_other, start, v2, v3};
use lanternfish_tests::wait_for;

fn message_pack(mut config: SignalFishConfig) -> SignalFishConfig {
    config.game_data_format = Some(GameDataEncoding::MessagePack);
    config
}

#[test]
fn v2_and_v3_players_share_the_relay() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut a = Player::join(&server, v2(), "A");
        let mut b = Player::join(&server, v2(), "B");
        let mut c = Player::join(&server, v2().enable_mesh(), "C");
        start(&mut [&mut a, &mut b, &mut c]);
        wait_for!(
            c,
            Event::SessionPlan {
                topology: Topology::Relay,
                ..
            }
        );
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
        a.client.leave_room().unwrap();
        wait_for!(a, Event::RoomLeft);
        wait_for!(
            b,
            Event::AuthorityChanged {
                authority_player: None,
                ..
            }
        );
        b.client.request_authority(true).unwrap();
        wait_for!(
            b,
            Event::AuthorityChanged {
                you_are_authority: true,
                ..
            }
        );
        all_hear_each_other(&mut [&mut b, &mut c]);
    });
}

#[test]
fn message_pack_arrives_as_bytes_as_json_or_as_a_gap() {
    on_every_driver(|setup| {
        let server = setup.start();
        let configs = [
            ("A", message_pack(v3())),
            ("B", message_pack(v3())),
            ("C", message_pack(v2())),
            ("D", v3()),
            ("E", v2()),
        ];
        let [mut a, mut b, mut c, mut d, mut e] =
            configs.map(|(name, config)| Player::join(&server, config, name));
        let value = json!({"x": [1, 2.5, "é"]});
        let bytes = rmp_serde::to_vec(&value).unwrap();
        // The client must get through more messages with no JSON form than it can hold ranges for.
        (0..1100).for_each(|_| a.send_binary(&[0xc4, 0]));
        a.send_binary(&bytes);
        for player in [&mut b, &mut c] {
            wait_for!(player, Event::GameDataBinary { payload, .. } if payload == bytes);
        }
        for player in [&mut d, &mut e] {
            wait_for!(
                player,
                Event::Error {
                    error_code: Some(ErrorCode::UnsupportedGameDataFormat),
                    ..
                }
            );
            wait_for!(player, Event::GameData { data, .. } if data == value);
        }
        all_hear_each_other(&mut [&mut a, &mut b, &mut c, &mut d, &mut e]);
    });
}

#[test]
fn a_stalled_reader_accepts_the_reports_of_what_it_missed() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| settings.config = small_queues());
        let mut sender = Player::join(&server, v3(), "A");
        // It stops reading its socket once its events back up.
        let mut reader = Player::join(&server, v3().with_event_channel_capacity(1), "B");
        let mut reliable = 0;
        wait_until("data is dropped", || {
            for key in 0..8 {
                sender.send(json!("v".repeat(8000)), GameDataDelivery::Volatile);
                sender.send(json!("l".repeat(8000)), GameDataDelivery::Latest { key });
            }
            sender.send(json!(reliable), GameDataDelivery::Reliable);
            reliable += 1;
            sender.catch_up();
            server.counters().core.rooms.drops.total() > 50
        });
        for expected in 0..reliable {
            assert_eq!(
                wait_for!(reader, Event::GameData { data, .. } if data.is_number() => data),
                expected
            );
        }
        all_hear_each_other(&mut [&mut sender, &mut reader]);
    });
}

fn small_queues() -> Config {
    serde_json::from_value(json!({"websocket": {"max_queue_bytes": 256 << 10}})).unwrap()
}

#[test]
fn a_drain_warns_and_keeps_relaying() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut a, mut b] = ["A", "B"].map(|name| Player::join(&server, v3(), name));
        server.drain();
        wait_for!(
            a,
            Event::GoingAway {
                retry_after_secs: Some(30),
                ..
            }
        );
        all_hear_each_other(&mut [&mut a, &mut b]);
        server.shut_down();
        wait_for!(b, Event::Disconnected { .. });
    });
}
