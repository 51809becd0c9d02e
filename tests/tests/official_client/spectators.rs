use lanternfish_tests::on_every_driver;
use serde_json::json;
use signal_fish_client::SignalFishEvent as Event;

use lanternfish_tests::official::{Player, all_hear_each_other, start, v2, v3};
use lanternfish_tests::wait_for;

#[test]
fn spectators_of_both_versions_follow_a_game_through_a_reconnect() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut a, mut b] = ["A", "B"].map(|name| Player::join(&server, v3(), name));
        let mut spectators = [v2(), v3()].map(|config| {
            let mut spectator = Player::connect(&server, config);
            spectator
                .client
                .join_as_spectator("demo".into(), a.seat.code.clone(), "S".into())
                .unwrap();
            wait_for!(spectator, Event::SpectatorJoined { .. });
            spectator
        });
        start(&mut [&mut a, &mut b]);
        let mut a = Player::reconnect(&server, v3(), &a.vanish());
        a.client.send_game_data(json!("move")).unwrap();
        for spectator in &mut spectators {
            wait_for!(spectator, Event::GameStarting { .. });
            wait_for!(spectator, Event::GameData { data, .. } if data == "move");
            spectator.client.leave_spectator().unwrap();
            wait_for!(spectator, Event::SpectatorLeft { .. });
        }
        wait_for!(
            b,
            Event::SpectatorDisconnected {
                spectator_count: Some(0),
                ..
            }
        );
        all_hear_each_other(&mut [&mut a, &mut b]);
    });
}
