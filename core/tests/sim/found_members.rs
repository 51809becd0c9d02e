//! Faults with members that scenarios have found, each cut down to its cause.

use std::time::Duration;

use lanternfish_core::crossplay::{ClientConfig, CloseReason};
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::sim::{Conditions, Fault, Handle, Player, Simulation};

use crate::{SECOND, room};

/// Adds a player whose first request for a seat arrives after its second.
fn add_with_late_request(
    sim: &mut Simulation,
    config: ClientConfig,
    delay: Duration,
) -> Handle<Player> {
    let player = sim.add_player(config).unwrap();
    sim.run_for(Duration::from_millis(35)).unwrap();
    sim.set_conditions(Conditions {
        latency: delay,
        ..Conditions::default()
    });
    sim.run_for(Duration::from_millis(10)).unwrap();
    sim.set_conditions(Conditions::default());
    sim.inject(player, Fault::CutSockets);
    player
}

#[test]
fn a_late_request_from_a_socket_that_was_given_up_does_not_end_the_player() {
    for is_new_process in [false, true] {
        let mut overtaken = 0;
        for delay in (50..300).step_by(10).map(Duration::from_millis) {
            let (mut sim, [ada]) = room(["Ada"]);
            sim.inject(ada, Fault::Kill);
            let config = match is_new_process {
                true => ClientConfig::resume(sim[ada].client.credentials().unwrap()),
                false => ClientConfig::create("game", "Bob"),
            };
            sim.start_trace();
            let player = add_with_late_request(&mut sim, config, delay);
            sim.run_for(3 * SECOND).unwrap();
            assert!(sim[player].client.is_connected(), "{}", sim.trace());
            overtaken += sim.trace().matches("closes: resumed").count();
        }
        assert!(overtaken > 0);
    }
}

#[test]
fn resuming_with_a_new_token_spends_the_one_before() {
    let (mut sim, [ada]) = room(["Ada"]);
    let first = ClientConfig::resume(sim[ada].client.credentials().unwrap());
    sim.inject(ada, Fault::Kill);
    let second = sim.add_player(first.clone()).unwrap();
    sim.run_for(SECOND).unwrap();
    sim.inject(second, Fault::CutSockets);
    sim.run_for(SECOND).unwrap();

    let third = sim.add_player(first).unwrap();
    sim.run_for(SECOND).unwrap();
    let reason = sim[third].client.close_reason();
    let invalid = ErrorCode::ReconnectionTokenInvalid;
    assert!(matches!(reason, Some(CloseReason::NoSeat { code, .. }) if *code == invalid));
    assert!(sim[second].client.is_connected());
}
