//! Faults with members that scenarios have found, each cut down to its cause.

use std::time::Duration;

use lanternfish_core::crossplay::{ClientConfig, CloseReason};
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::sim::{Conditions, Fault, Handle, Player, Simulation};
use lanternfish_core::{Config, ConnId, Frame, Route, Server, Time, Upgrade};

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

#[test]
fn a_member_that_pauses_and_then_leaves_is_still_timed_out() {
    let mut server = Server::new(Config::default(), [0; 32], Time::ZERO, Duration::ZERO).unwrap();
    let (conn, remote) = (ConnId(1), [192, 0, 2, 1].into());
    let upgrade = Upgrade {
        route: Route::RoomsV3,
        remote,
        host: "relay.test",
        encrypted: true,
    };
    server.handle_open(Time::ZERO, conn, upgrade, &mut |_| ());
    let run_until = |server: &mut Server, end: Time| {
        while let Some(at) = server.poll_timeout().filter(|&at| at <= end) {
            server.handle_timeout(at, &mut |_| ());
        }
    };
    for (seconds, text) in [
        (
            0,
            r#"{"type":"Authenticate","data":{"app_id":"app","requested_capabilities":["crossplay"]}}"#,
        ),
        (
            0,
            r#"{"type":"JoinRoom","data":{"game_name":"game","player_name":"Ada"}}"#,
        ),
        (
            0,
            r#"{"type":"Heartbeat","data":{"id":1,"activity":"paused"}}"#,
        ),
        (60, r#"{"type":"LeaveRoom"}"#),
    ] {
        let now = Time::from(seconds * SECOND);
        run_until(&mut server, now);
        assert_eq!(server.counters().rooms.connections, 1);
        server.handle_frame(now, conn, Frame::Text(text), &mut |_| ());
    }
    run_until(&mut server, Time::from(3600 * SECOND));
    assert_eq!(server.entries(), 0);
}
