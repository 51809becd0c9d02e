//! Faults with members that scenarios have found, each cut down to its cause.

use std::time::Duration;

use lanternfish_core::crossplay::{ClientConfig, CloseReason};
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::sim::{Conditions, Fault, Simulation};

use crate::{SECOND, room};

#[test]
fn a_late_join_from_a_socket_that_was_given_up_does_not_end_the_player() {
    let mut sim = Simulation::new(1);
    let ada = sim.add_player(ClientConfig::create("game", "Ada")).unwrap();
    // The handshake is under way. What Ada sends next, her join, is slow.
    sim.run_for(Duration::from_millis(35)).unwrap();
    sim.set_conditions(Conditions {
        latency: 3 * SECOND,
        ..Conditions::default()
    });
    sim.run_for(Duration::from_millis(10)).unwrap();
    sim.set_conditions(Conditions::default());
    sim.inject(ada, Fault::CutSockets);
    sim.start_trace();
    sim.run_for(10 * SECOND).unwrap();
    assert!(sim.trace().contains("closes: resumed"), "{}", sim.trace());
    assert!(sim[ada].client.is_connected());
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
