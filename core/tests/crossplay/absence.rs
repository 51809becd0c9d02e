//! What the others see of a member that stops responding, and who is the host meanwhile. The world
//! checks at every step that no two act as the host.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use lanternfish_core::crossplay::{Activity, ClientConfig, CloseReason, Event, To};
use lanternfish_core::rooms::ClientCloseReason;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use crate::world::{Faults, World, secs};

fn checkpoint(json: &str) -> Event {
    Event::Checkpoint(json.parse().unwrap())
}

/// Three players, of whom the first is the host and has saved `[1]`.
fn game() -> World {
    let mut world = World::room_of(3);
    world.client(0).save_checkpoint("[1]").unwrap();
    world.settled()
}

/// As a driver's thread does for a game that has stopped polling.
fn block(world: &mut World, player: usize) {
    world.players[player].is_polling = false;
    world.run(secs(1.5));
    world.set_activity(player, Activity::Paused);
}

fn unblock(world: &mut World, player: usize) {
    world.players[player].is_polling = true;
    world.set_activity(player, Activity::Active);
}

#[test]
fn an_idle_room_has_no_events_and_keeps_its_host() {
    let mut world = game();
    for _ in 0..600 {
        world.run(secs(0.5));
        assert!(world.client(0).is_host());
    }
    (0..3).for_each(|player| assert_eq!(world.take_events(player), []));
}

#[test]
fn nobody_notices_a_reset_socket_and_the_host_is_not_taken_back_to_its_checkpoint() {
    let mut world = game();
    let (me, code) = (world.id(0), world.code());
    world.reset_room_socket(0);
    for _ in 0..100 {
        world.client(1).send_unreliable(To::Host, b"x").unwrap();
        world.run(secs(0.02));
        assert!(world.client(0).is_host());
    }
    world.run(secs(10.0));
    assert_eq!(world.messages(0, false).len(), 100);
    let mut events = world.take_events(0);
    events.retain(|event| !matches!(event, Event::Message { .. }));
    assert_eq!(events, [Event::Interrupted, Event::Joined { me, code }]);
    assert_eq!(world.take_events(1), []);
}

#[test]
fn nobody_notices_a_cut_of_every_socket_that_ends_within_two_seconds() {
    for hundredths in (0..60).step_by(5) {
        let mut world = game();
        world.run(secs(0.01) * hundredths);
        world.reset_room_socket(0);
        world.players[0].faults.cut = true;
        world.run(secs(1.3));
        world.players[0].faults.cut = false;
        world.run(secs(10.0));
        assert_eq!(world.take_events(1), [], "after {hundredths}");
        assert!(world.client(0).is_host());
    }
}

#[test]
fn a_host_that_is_heard_on_its_path_alone_stays_the_host() {
    let mut world = game();
    world.players[0].faults.tcp_cut = true;
    world.reset_room_socket(0);
    for _ in 0..120 {
        world.run(secs(0.5));
        assert!(world.client(0).is_host());
    }
    assert_eq!(world.take_events(1), []);
}

#[test]
fn a_host_that_loads_a_level_is_away_and_then_gets_its_messages_as_the_host() {
    let mut world = game();
    let (host, sender, start) = (world.id(0), world.id(1), world.now);
    block(&mut world, 0);
    world.time_until(1, &Event::PeerAway(host));
    assert!(world.now.since(start) <= secs(3.0));
    world.send_reliable(1, To::Host, b"loaded");
    world.client(1).send_unreliable(To::Host, b"old").unwrap();
    world.run(secs(20.0));
    unblock(&mut world, 0);
    assert!(!world.client(0).is_host());
    world.run(secs(2.0));
    let events = world.take_events(0);
    assert_eq!(events[..2], [Event::HostSuspended, Event::HostResumed]);
    assert!(matches!(&events[2..], [Event::Message { from, .. }] if *from == sender));
    let seen = [Event::PeerAway(host), Event::PeerBack(host)];
    assert_eq!(world.take_events(2), seen);
    assert!(world.client(0).is_host());
}

#[test]
fn an_engine_that_announces_a_pause_needs_no_call_until_it_ends() {
    let mut world = game();
    let host = world.id(0);
    world.set_activity(0, Activity::Paused);
    world.stop_process(0);
    world.run(secs(25.0));
    world.continue_process(0);
    world.set_activity(0, Activity::Active);
    world.send_reliable(0, To::Everyone, b"loaded");
    world.run(secs(1.0));
    assert!(world.client(0).is_host());
    assert_eq!(world.messages(1, true), [b"loaded"]);
    let events = world.take_events(1);
    assert_eq!(events.len(), 3, "{events:?}");
    assert!(events.contains(&Event::PeerAway(host)) && events.contains(&Event::PeerBack(host)));
}

#[test]
fn a_blocked_host_gives_way_after_the_rooms_timeout_to_one_that_responds() {
    for (timeout, config) in [
        (30.0, ClientConfig::create("game", "Ada")),
        (
            8.0,
            ClientConfig::create("game", "Ada").host_timeout(secs(8.0)),
        ),
    ] {
        let mut world = World::new();
        world.seat_with(config, Faults::default());
        (0..2).for_each(|_| _ = world.seat(Faults::default()));
        let (mut world, start) = (world.settled(), secs(timeout - 3.0));
        let heir = world.id(2);
        block(&mut world, 1);
        block(&mut world, 0);
        let took = world.time_until(2, &Event::HostChanged(heir));
        assert!((start..secs(timeout + 1.0)).contains(&took), "{took:?}");

        unblock(&mut world, 0);
        world.run(secs(1.0));
        let events = world.take_events(0);
        assert_eq!(events[0], Event::HostSuspended);
        assert!(events.contains(&Event::HostChanged(heir)));
        assert!(!events.contains(&Event::HostResumed));
    }
}

#[test]
fn a_game_is_never_told_of_a_role_that_came_and_went_while_it_was_blocked() {
    let mut world = game();
    let last = world.id(2);
    world.players[1].is_polling = false;
    world.close(0);
    block(&mut world, 1);
    world.time_until(2, &Event::HostChanged(last));
    unblock(&mut world, 1);
    world.run(secs(1.0));
    let mut events = world.take_events(1);
    events.retain(|it| matches!(it, Event::HostChanged(_) | Event::Checkpoint(_)));
    assert_eq!(events, [Event::HostChanged(last)]);
}

#[test]
fn a_frozen_host_gives_way_at_once() {
    let mut world = game();
    let (host, heir) = (world.id(0), world.id(1));
    world.set_activity(0, Activity::Frozen);
    assert!(!world.client(0).is_host());
    assert!(world.time_until(1, &Event::HostChanged(heir)) < secs(0.1));
    assert!(world.has_seen(1, &Event::PeerAway(host)));
}

#[test]
fn the_heir_of_a_dead_process_has_the_checkpoint_first_and_play_goes_on() {
    let mut world = game();
    let (host, heir) = (world.id(0), world.id(1));
    world.kill_process(0);
    let took = world.time_until(1, &Event::HostChanged(heir));
    assert!((secs(1.5)..secs(2.7)).contains(&took), "{took:?}");
    let events = world.take_events(1);
    assert!(events.contains(&Event::PeerAway(host)) && !events.contains(&Event::PeerLeft(host)));
    assert!(events.ends_with(&[checkpoint("[1]"), Event::HostChanged(heir)]));
    assert!(world.client(1).is_host());
    world.client(2).send_unreliable(To::Host, b"input").unwrap();
    world.run(secs(0.1));
    assert_eq!(world.messages(1, false), [b"input"]);
}

#[test]
fn a_host_whose_network_vanishes_stops_acting_before_its_heir_starts() {
    let mut world = game();
    let (host, heir) = (world.id(0), world.id(1));
    world.players[0].faults.cut = true;
    let away = world.time_until(1, &Event::PeerAway(host));
    assert!(away <= secs(3.0));
    assert!(away + world.time_until(1, &Event::HostChanged(heir)) <= secs(6.0));
    assert!(world.has_seen(0, &Event::HostSuspended));
    world.players[0].faults.cut = false;
    world.time_until(0, &Event::HostChanged(heir));
    assert!(!world.has_seen(0, &Event::HostResumed));
}

#[test]
fn a_host_whose_process_was_stopped_hears_the_truth_first() {
    let mut world = game();
    let heir = world.id(1);
    world.stop_process(0);
    world.send_reliable(1, To::Host, b"x");
    world.run(secs(20.0));
    assert!(!world.players[0].client.is_host_at(world.now));
    world.continue_process(0);
    world.run(secs(3.0));
    assert_eq!(world.players[0].events[0], Event::HostSuspended);
    assert!(world.has_seen(0, &Event::HostChanged(heir)));
    assert!(!world.has_seen(0, &Event::HostResumed));
}

#[test]
fn a_host_whose_system_slept_asks_before_it_acts() {
    let mut world = game();
    let now = world.now;
    world.client(0).handle_system_wake(now);
    assert!(!world.client(0).is_host());
    assert!(world.time_until(0, &Event::HostResumed) < secs(0.1));
}

#[test]
fn a_host_that_gets_the_role_back_after_an_outage_gets_the_newer_checkpoint() {
    let mut world = World::room_of(2);
    world.client(0).save_checkpoint("[1]").unwrap();
    let mut world = world.settled();
    let [first, second] = [0, 1].map(|player| world.id(player));
    world.players[0].faults.cut = true;
    world.time_until(1, &Event::HostChanged(second));
    world.client(1).save_checkpoint("[2]").unwrap();
    world.close(1);
    world.run(secs(3.0));
    world.players[0].faults.cut = false;
    world.time_until(0, &Event::HostChanged(first));
    let told = [checkpoint("[2]"), Event::HostChanged(first)];
    assert!(world.take_events(0).windows(2).any(|pair| pair == told));
}

#[test]
fn a_member_leaves_after_two_minutes_away_and_can_still_come_back() {
    let mut world = game();
    let member = world.id(2);
    block(&mut world, 2);
    let took = world.time_until(0, &Event::PeerLeft(member));
    assert!((secs(115.0)..secs(124.0)).contains(&took), "{took:?}");
    world.run(secs(60.0));
    assert!(!world.has_seen(0, &Event::PeerJoined(member)));
    unblock(&mut world, 2);
    assert!(world.time_until(0, &Event::PeerJoined(member)) < secs(2.0));
    world.send_reliable(0, To::Everyone, b"welcome back");
    world.send_reliable(2, To::Everyone, b"thanks");
    world.run(secs(3.0));
    assert_eq!(world.messages(2, true), [b"welcome back"]);
    assert_eq!(world.messages(0, true), [b"thanks"]);
}

#[test]
fn a_blocked_member_never_blocks_a_broadcast_and_holds_bounded_memory() {
    let mut world = game();
    let from = world.id(0);
    block(&mut world, 2);
    let blocked = To::Player(world.id(2));
    let megabyte = vec![7; 1 << 20];
    (0..12).for_each(|_| world.send_reliable(0, blocked, &megabyte));
    world.run(secs(40.0));
    while world.players[0]
        .client
        .peers()
        .all(|it| it.unacknowledged <= 30 << 20)
    {
        world.send_reliable(0, blocked, &megabyte);
    }
    world.send_reliable(0, To::Everyone, &vec![7; 2 << 20]);
    world.until(secs(20.0), |world| world.messages(1, true).len() == 1);
    let events = std::iter::from_fn(|| world.client(2).poll_event());
    assert_eq!(
        events
            .filter(|it| matches!(it, Event::Message { .. }))
            .count(),
        8
    );

    unblock(&mut world, 2);
    world.send_reliable(0, To::Everyone, b"last");
    world.until(secs(20.0), |it| {
        it.messages(2, true).contains(&&b"last"[..])
    });
    assert!(world.has_seen(2, &Event::Gap { from }) && !world.has_seen(1, &Event::Gap { from }));
}

#[test]
fn a_blocked_game_can_greet_a_peer_that_has_come_and_gone_and_reads_its_last_words() {
    let mut world = game();
    block(&mut world, 2);
    let visitor = world.seat(Faults::default());
    let id = world.id(visitor);
    world.send_reliable(visitor, To::Player(world.id(2)), &[7; 100_000]);
    world.close(visitor);
    world.run(secs(3.0));
    let (now, client) = (world.now, world.client(2));
    let mut events = Vec::new();
    while let Some(event) = client.poll_event() {
        if event == Event::PeerJoined(id) {
            client.send_reliable(now, To::Player(id), b"hello").unwrap();
        }
        events.push(event);
    }
    let last_words = events
        .iter()
        .position(|it| matches!(it, Event::Message { .. }));
    assert!(
        last_words.unwrap()
            < events
                .iter()
                .position(|it| *it == Event::PeerLeft(id))
                .unwrap()
    );
    assert!(client.send_reliable(now, To::Player(id), b"hello").is_err());
}

#[test]
fn a_new_process_resumes_from_saved_credentials() {
    let mut world = game();
    let (id, saved) = (world.id(2), world.client(2).credentials().unwrap());
    let saved = format!("\u{feff}{saved}\r\n");
    world.kill_process(2);
    world.time_until(0, &Event::PeerAway(id));
    world.send_reliable(0, To::Everyone, b"kept");
    let again = world.seat_with(
        ClientConfig::resume(saved.parse().unwrap()),
        Faults::default(),
    );
    world.send_reliable(again, To::Host, b"back");
    world.run(secs(2.0));
    assert_eq!(world.id(again), id);
    assert_eq!(
        world.client(again).room().unwrap().player(id).unwrap().name,
        "player 2"
    );
    assert!(
        world.has_seen(0, &Event::PeerRestarted(id)) && world.has_seen(0, &Event::PeerBack(id))
    );
    assert!(!world.has_seen(0, &Event::PeerLeft(id)));
    assert_eq!(world.messages(0, true), [b"back"]);
    assert_eq!(world.messages(again, true), [b"kept"]);
}

#[test]
fn a_process_whose_seat_another_has_taken_stops() {
    let mut world = game();
    let saved = world.client(2).credentials().unwrap();
    assert!(!format!("{saved:?}").contains(saved.to_string().rsplit('.').next().unwrap()));
    world.seat_with(ClientConfig::resume(saved), Faults::default());
    let replaced = CloseReason::Connection(ClientCloseReason::Replaced);
    assert_eq!(world.ending(2), replaced);
}

#[test]
fn a_member_resumes_without_another_connect_token() {
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let public_key = BASE64_STANDARD.encode(key.public_key());
    let settings = json!({"security": {"connect_token": {"public_key": public_key}}});
    let mut world = World::with(serde_json::from_value(settings).unwrap(), false, 1);
    let claims = json!({"app_id": "default", "exp": 1_800_000_300, "nonce": "n", "sub": "ada"});
    let signed = format!(
        "sfct_v1.{}",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()));
    let mut config = ClientConfig::create("game", "Ada");
    config.rooms.connect_token = Some(format!("{signed}.{signature}").into());
    world.seat_with(config, Faults::default());
    world.reset_room_socket(0);
    world.run(secs(30.0));
    let interruptions = world.players[0]
        .events
        .iter()
        .filter(|it| **it == Event::Interrupted);
    assert_eq!(interruptions.count(), 1);
    assert!(world.client(0).is_connected() && !world.has_seen(0, &Event::ConnectTokenNeeded));
    let me = world.id(0);
    assert_eq!(
        &*world.client(0).room().unwrap().member(me).unwrap().user,
        "ada"
    );
}
