//! Leaving, being removed, and servers that go away.

use lanternfish_core::crossplay::{ClientConfig, CloseReason, Event, To};
use lanternfish_core::rooms::ClientCloseReason;
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::{Config, Server};

use crate::world::{Faults, World, secs};

const LEFT: CloseReason = CloseReason::Connection(ClientCloseReason::Local);
static LAST_WORDS: [u8; 200_000] = [7; 200_000];

fn lossy_room() -> World {
    let mut world = World::room_of(2).settled();
    world.players.iter_mut().for_each(|it| it.faults.loss = 12);
    world
}

/// Whether the player had all of `LAST_WORDS` before the event.
fn heard_before(world: &World, player: usize, wanted: &Event) -> bool {
    let events = world.players[player].events.iter();
    let mut before = events.take_while(|&event| event != wanted);
    before.any(|event| matches!(event, Event::Message { payload, .. } if *payload == LAST_WORDS))
}

#[test]
fn reliable_messages_arrive_before_the_goodbye_and_the_role_moves_at_once() {
    let mut world = lossy_room();
    let (leaver, heir) = (world.id(0), world.id(1));
    world.send_reliable(0, To::Everyone, &LAST_WORDS);
    world.close(0);
    assert_eq!(world.ending(0), LEFT);
    assert!(world.has_seen(1, &Event::HostChanged(heir)));
    assert!(world.has_seen(1, &Event::PeerLeft(leaver)));
    assert!(heard_before(&world, 1, &Event::PeerLeft(leaver)));
    assert_eq!(world.client(0).poll_timeout(), None);
}

#[test]
fn a_peer_that_acknowledges_nothing_holds_a_goodbye_up_for_two_seconds_at_most() {
    let mut world = World::room_of(2).settled();
    world.stop_process(1);
    world.send_reliable(0, To::Everyone, b"x");
    world.close(0);
    assert!(world.time_until(0, &Event::Closed(LEFT)) <= secs(2.1));
}

#[test]
fn a_peer_that_is_gone_holds_a_goodbye_up_for_half_a_second() {
    let mut world = World::room_of(2).settled();
    world.kill_process(1);
    world.time_until(0, &Event::PeerAway(world.id(1)));
    world.send_reliable(0, To::Everyone, b"x");
    world.close(0);
    assert!(world.time_until(0, &Event::Closed(LEFT)) <= secs(0.6));
}

#[test]
fn a_player_that_leaves_during_a_short_outage_still_says_goodbye() {
    let mut world = World::room_of(2).settled();
    let leaver = world.id(1);
    world.reset_room_socket(1);
    world.time_until(1, &Event::Interrupted);
    world.close(1);
    assert!(world.time_until(0, &Event::PeerLeft(leaver)) < secs(1.0));
}

#[test]
fn a_full_room_is_left_and_rejoined_at_once_under_the_same_name() {
    let mut world = World::new();
    let config = ClientConfig::create("game", "Ada").max_players(2);
    world.seat_with(config, Faults::default());
    let join = ClientConfig::join("game", &world.code(), "Bo");
    for _ in 0..3 {
        let player = world.seat_with(join.clone(), Faults::default());
        world.close(player);
    }
}

#[test]
fn the_next_to_enter_an_emptied_room_is_a_host_with_its_checkpoint_and_every_power() {
    let mut world = World::room_of(1);
    let join = ClientConfig::join("game", &world.code(), "Bo");
    world.client(0).save_checkpoint("[1]").unwrap();
    world.close(0);
    world.ending(0);
    world.seat_with(join, Faults::default());
    assert!(world.has_seen(1, &Event::Checkpoint("[1]".parse().unwrap())));
    assert!(world.client(1).is_host());
    let saved = world.client(1).save_checkpoint("[2]").unwrap();
    assert_eq!(world.response(1, saved), Ok(()));
}

#[test]
fn a_kicked_player_has_the_hosts_messages_and_then_its_reason() {
    let mut world = lossy_room();
    let target = world.id(1);
    world.send_reliable(0, To::Player(target), &LAST_WORDS);
    let kick = world.client(0).kick(target, "idle\n").unwrap();
    // A host that keeps sending must not put the kick off.
    while !world.client(1).is_closed() {
        assert!(world.now < secs(10.0).into());
        world.send_reliable(0, To::Everyone, b"tick");
        world.run(secs(0.02));
    }
    let reason = world.ending(1);
    assert!(matches!(&reason, CloseReason::Kicked { reason } if reason.trim() == "idle"));
    assert!(!reason.to_string().contains('\n'));
    assert!(heard_before(&world, 1, &Event::Closed(reason)));
    assert_eq!(world.response(0, kick), Ok(()));
    assert!(world.has_seen(0, &Event::PeerLeft(target)));
}

#[test]
fn a_player_that_was_kicked_while_away_cannot_come_back() {
    let mut world = World::room_of(2).settled();
    let target = world.id(1);
    world.players[1].faults.cut = true;
    world.run(secs(10.0));
    world.client(0).kick(target, "").unwrap();
    world.run(secs(1.0));
    world.players[1].faults.cut = false;
    let reason = world.ending(1);
    assert!(matches!(
        reason,
        CloseReason::Kicked { .. } | CloseReason::NoSeat { .. }
    ));
}

#[test]
fn a_drain_is_announced_and_a_shutdown_ends_the_player_at_once() {
    let mut world = World::room_of(1).settled();
    world.serve(|server, now, actions| server.drain(now, actions));
    world.run(secs(0.1));
    assert!(matches!(
        world.take_events(0)[..],
        [Event::ServerDraining { .. }]
    ));
    let refused = world.add(ClientConfig::create("game", "Bo"), Faults::default());
    let reason = world.ending(refused);
    let is_draining = matches!(
        reason,
        CloseReason::NoSeat {
            code: ErrorCode::ServerDraining,
            ..
        }
    );
    assert!(is_draining, "{reason:?}");

    world.serve(|server, now, actions| server.shut_down(now, actions));
    let shut_down = CloseReason::Connection(ClientCloseReason::ShutDown);
    assert!(world.time_until(0, &Event::Closed(shut_down)) < secs(0.1));
    assert_eq!(world.client(0).close_code(), Some(4000));
}

#[test]
fn a_restart_is_told_apart_and_dialled_again_at_once() {
    let mut world = World::room_of(2).settled();
    let (me, code) = (world.id(0), world.code());
    let joined = Event::Joined { me, code };
    world.close_room_socket(0, 1012);
    // The close frame, and a round trip each to dial, to shake hands and to resume.
    assert!(world.time_until(0, &joined) <= secs(0.15));
    let events = [Event::ServerRestarting, Event::Interrupted, joined];
    assert_eq!(world.take_events(0), events);
    assert_eq!(world.take_events(1), []);
}

#[test]
fn a_proxy_that_closes_the_socket_politely_does_not_end_the_player() {
    for code in [1000, 1001, 1011] {
        let mut world = World::room_of(1).settled();
        world.close_room_socket(0, code);
        world.run(secs(1.0));
        assert!(world.client(0).is_connected());
        assert_eq!(world.client(0).close_code(), Some(code));
    }
}

#[test]
fn a_server_that_lost_its_games_is_told_apart_from_one_that_is_unreachable() {
    let mut world = World::room_of(2).settled();
    world.server = Server::new(Config::default(), [2; 32], world.now, secs(1.9e9)).unwrap();
    world.reset_room_socket(0);
    let reason = world.ending(0);
    let has_restarted = matches!(
        reason,
        CloseReason::NoSeat {
            code: ErrorCode::ServerRestarted,
            ..
        }
    );
    assert!(has_restarted, "{reason:?}");

    world.players[1].faults.cut = true;
    let unreachable = CloseReason::Connection(ClientCloseReason::Unreachable);
    assert_eq!(world.ending(1), unreachable);
}
