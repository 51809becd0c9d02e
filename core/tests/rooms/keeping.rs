//! Games that are taken out of one server and put into another, and kept in a store.

use std::time::Duration;

use lanternfish_core::{Closure, Event, Game, GameError, GameId, Route, Server, Time};
use serde_json::{Value, json};

use crate::crossplay::{member, packet, peer, redeem};
use crate::members::{news, play, request, resume};
use crate::world::{Player, UNIX_START, World, config, seat, v2, v3, webrtc, with};

fn keeping() -> World {
    let mut world = World::new(json!({}));
    world.server.keep_games();
    world
}

/// Replaces the server by one that has only what is in the store, a minute later.
fn crash(world: &mut World) {
    let unix_time = Duration::from_secs(UNIX_START + 60) + world.now.since(Time::ZERO);
    let seed = [world.sockets.len() as u8; 32];
    world.now = Time::ZERO;
    world.server = Server::new(config(json!({})), seed, world.now, unix_time).unwrap();
    world.server.keep_games();
    world.writes.clear();
    for bytes in world.store.clone().values() {
        let game = Game::from_bytes(bytes).unwrap();
        world.call(|server, now, actions| server.import_game(now, game, actions).unwrap());
    }
    world.clear();
}

fn clock(world: &mut World, player: &Player) -> u64 {
    world.send(player.conn, "Heartbeat", json!({"id": 1}));
    world.latest(player.conn, "HeartbeatAck")["time_us"]
        .as_u64()
        .unwrap()
}

#[test]
fn members_see_only_a_pause() {
    let mut world = keeping();
    let players = ["A", "B"].map(|name| world.join(member(v3()), "ROOM01", name));
    let tickets = players
        .each_ref()
        .map(|it| world.latest(it.conn, "RelayTicket"));
    assert!(redeem(&mut world, peer(1), &tickets[0]) && redeem(&mut world, peer(2), &tickets[1]));
    let [a, b] = players;
    request(
        &mut world,
        &a,
        1,
        json!({"SetProperties": {"changes": {"map": "reef"}}}),
    );
    request(&mut world, &a, 2, json!({"SaveCheckpoint": null}));
    play(&mut world, 1000, &[&a, &b]);
    let before = clock(&mut world, &a);

    crash(&mut world);
    assert_eq!(
        packet(&mut world, peer(2), [0x10, 3, 1], b"move"),
        [(0x10, peer(1))]
    );
    let b = resume(&mut world, &b);
    assert_eq!(
        world.latest(b.conn, "Lobby")["properties"],
        json!({"map": "reef"})
    );
    play(&mut world, 9000, &[&b]);
    let back = resume(&mut world, &a);
    assert_eq!(back.credentials(), a.credentials());
    assert_eq!(
        news(&mut world, &back),
        ["Reconnected", "RelayTicket", "RoomState", "host 2 away []"]
    );
    assert_eq!(
        news(&mut world, &b),
        ["Reconnected", "RelayTicket", "host 2 away []"]
    );
    let passed = clock(&mut world, &back) - before;
    assert_eq!(passed, 60_000_000 + world.now.as_nanos() / 1000);
}

#[test]
fn a_host_that_does_not_return_is_replaced() {
    let mut world = keeping();
    let [_, b] = world.room([member(v3()), member(v3())]);
    crash(&mut world);
    let b = resume(&mut world, &b);
    world.clear();
    play(&mut world, 10_000, &[&b]);
    assert_eq!(
        news(&mut world, &b),
        ["AuthorityChanged", "host 3 away [2]"]
    );
}

#[test]
fn an_heir_is_not_told_before_the_store_has_it_as_the_host() {
    let mut world = keeping();
    let [a, b] = world.room([member(v3()), member(v3())]);
    world.clear();
    world.store_is_slow = true;
    world.send(a.conn, "Heartbeat", json!({"id": 1, "activity": "frozen"}));
    assert_eq!(news(&mut world, &b), [""; 0]);
    world.store_is_slow = false;
    world.advance(Duration::from_millis(10));
    assert_eq!(
        news(&mut world, &b),
        ["AuthorityChanged", "host 3 away [2]"]
    );
}

#[test]
fn v3_players_reconnect_to_their_plan_and_v2_players_join_again() {
    let mut world = keeping();
    let [a, b] = world.room([webrtc("mesh"), webrtc("mesh")]);
    world.start(&[&a, &b]);
    let old = world.join(v2(), "ROOM02", "Old");
    world.wait(1);
    crash(&mut world);
    let [b, a] = [&b, &a].map(|player| world.reconnect(webrtc("mesh"), player));
    assert_eq!(
        (&a.snapshot["is_authority"], &b.snapshot["replay"]),
        (&json!(true), &json!("truncated"))
    );
    let plan = world.latest(b.conn, "SessionPlan");
    assert_eq!(
        (&plan["topology"], &plan["peers"][0]["player_id"]),
        (&json!("mesh"), a.id())
    );
    assert_eq!(
        world.join(v2(), "ROOM02", "Old").snapshot["room_id"],
        old.snapshot["room_id"]
    );
}

#[test]
fn nothing_is_confirmed_before_it_is_stored_and_game_data_does_not_wait() {
    let mut world = keeping();
    let [a, b] = world.room([member(v3()), v3()]);
    world.store_is_slow = true;
    let newcomer = world.connect(v3());
    assert_eq!(
        world.ask(newcomer, "JoinRoom", seat("ROOM01", "C")),
        [""; 0]
    );
    let ban = json!({"id": 1, "request": {"SetPassword": "open sesame"}});
    assert_eq!(world.ask(a.conn, "Request", ban), [""; 0]);
    world.send(b.conn, "GameData", json!({"data": 1}));
    assert_eq!(world.kinds(a.conn), ["GameData"]);
    world.store_is_slow = false;
    world.advance(Duration::from_millis(10));
    assert_eq!(world.kinds(newcomer), ["RoomJoined", "GameData"]);
    assert_eq!(world.kinds(a.conn), ["Response"]);
}

#[test]
fn the_store_gives_away_no_token_or_password_and_spent_tokens_stay_spent() {
    let mut world = keeping();
    let conn = world.connect(v3());
    world.send(
        conn,
        "JoinRoom",
        with(seat("ROOM01", "A"), json!({"password": "open sesame"})),
    );
    let first = Player {
        conn,
        snapshot: world.latest(conn, "RoomJoined"),
    };
    let second = world.reconnect(v3(), &first);
    world.send(second.conn, "Ping", Value::Null);
    let refused = |world: &mut World| {
        let conn = world.connect(v3());
        world.ask(conn, "Reconnect", first.credentials())
            == ["ReconnectionFailed RECONNECTION_TOKEN_INVALID"]
    };
    assert!(refused(&mut world));
    let stored = String::from_utf8(world.store.values().next().unwrap().clone()).unwrap();
    for player in [&first, &second] {
        let token = player.snapshot["reconnection_token"].as_str().unwrap();
        assert!(!stored.contains(token) && !stored.contains(&token.replace('-', "")));
    }
    assert!(!stored.contains("sesame"));
    crash(&mut world);
    assert!(refused(&mut world));
    assert_eq!(world.reconnect(v3(), &second).id(), first.id());
    let conn = world.connect(v3());
    let join = with(seat("ROOM01", "B"), json!({"password": "open sesame"}));
    assert_eq!(world.ask(conn, "JoinRoom", join), ["RoomJoined"]);
}

#[test]
fn games_go_on_while_the_store_hangs_or_fails_and_are_written_when_it_recovers() {
    for fails in [false, true] {
        let mut world = keeping();
        (world.store_is_slow, world.store_fails) = (!fails, fails);
        let conn = world.connect(v3());
        world.send(conn, "JoinRoom", seat("ROOM01", "A"));
        world.wait(1);
        assert_eq!(world.kinds(conn)[0], "RoomJoined");
        world.join(v3(), "ROOM02", "B");
        assert!(!world.server.counters().store.unwrap().is_healthy);
        (world.store_is_slow, world.store_fails) = (false, false);
        world.wait(2);
        let health = world.events.iter().filter_map(|event| match event {
            Event::Store { is_healthy } => Some(*is_healthy),
            _ => None,
        });
        assert_eq!(
            (health.collect::<Vec<_>>(), world.store.len()),
            (vec![false, true], 2)
        );
    }
}

#[test]
fn a_server_that_keeps_its_games_stops_at_once_and_changes_none() {
    let mut world = keeping();
    let [a, b] = world.room([member(v3()), member(v3())]);
    request(&mut world, &a, 1, json!({"SaveCheckpoint": 7}));
    let neon = world.open(Route::Neon);
    world.clear();
    world.call(|server, now, actions| server.shut_down(now, actions));
    world.wait(0);
    assert!(world.server.is_finished());
    for conn in [a.conn, b.conn, neon] {
        assert_eq!(world.kinds(conn), ["close 1012"]);
    }
    crash(&mut world);
    let a = resume(&mut world, &a);
    assert_eq!(world.latest(a.conn, "RoomState")["state"], 7);
    assert_eq!(
        world.latest(a.conn, "RelayRoster")["peers"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_game_that_nobody_returns_to_leaves_the_store() {
    let mut world = keeping();
    let [_, b] = world.room([member(v3()), v3()]);
    world.close(b.conn, Closure::Lost);
    crash(&mut world);
    world.wait(600);
    assert_eq!((world.store.len(), world.server.entries()), (0, 0));
}

#[test]
fn a_game_that_is_newer_damaged_or_there_already_is_refused() {
    let mut world = keeping();
    world.room([member(v3())]);
    let stored: Value = serde_json::from_slice(world.store.values().next().unwrap()).unwrap();
    let read = |value: Value| Game::from_bytes(value.to_string().as_bytes()).err();
    assert_eq!(
        read(json!({"format": 2, "id": "new"})),
        Some(GameError::Newer(2))
    );
    for change in [
        json!({"id": 7}),
        json!({"room": null}),
        json!({"session": 1}),
    ] {
        assert!(matches!(
            read(with(stored.clone(), change)),
            Some(GameError::Damaged(_))
        ));
    }
    let id = world.server.game_ids().next().unwrap();
    let game = world.server.export_game(world.now, id).unwrap();
    let outcome = world.server.import_game(world.now, game, &mut |_| ());
    assert_eq!(outcome, Err(GameError::InUse));
}

#[test]
fn a_kept_room_that_has_ended_is_not_blamed_on_a_restart() {
    let mut world = keeping();
    let [a] = world.room([member(v3())]);
    crash(&mut world);
    world.wait(600);
    let conn = world.connect(member(v3()));
    assert_eq!(
        world.ask(conn, "Resume", a.credentials()),
        ["ReconnectionFailed RECONNECTION_FAILED"]
    );
}

#[test]
fn the_stored_checkpoint_is_never_a_second_old() {
    let mut world = keeping();
    let [a] = world.room([member(v3())]);
    for tenth in 1..50 {
        request(&mut world, &a, tenth, json!({"SaveCheckpoint": tenth}));
        play(&mut world, 100, &[&a]);
        let game: Value = serde_json::from_slice(world.store.values().next().unwrap()).unwrap();
        let stored = game["room"]["checkpoint"]["state"].as_u64().unwrap_or(0);
        assert!(u64::from(tenth) <= stored + 8, "{stored} at {tenth}");
    }
}

#[test]
fn a_hosts_first_checkpoint_and_one_after_a_pause_outlive_a_crash_that_follows_at_once() {
    for pause in [None, Some(2000)] {
        let mut world = keeping();
        let [a, b] = ["A", "B"].map(|name| world.join(member(v3()), "ROOM01", name));
        request(&mut world, &a, 1, json!({"SaveCheckpoint": "level 1"}));
        let transfer = json!({"TransferHost": {"player_id": b.id()}});
        request(&mut world, &a, 2, transfer);
        if let Some(millis) = pause {
            request(&mut world, &b, 1, json!({"SaveCheckpoint": "level 2"}));
            play(&mut world, millis, &[&a, &b]);
        }
        request(&mut world, &b, 2, json!({"SaveCheckpoint": "level 3"}));
        crash(&mut world);
        let b = resume(&mut world, &b);
        assert_eq!(world.latest(b.conn, "RoomState")["state"], "level 3");
    }
}

/// Crashes with the first room as it was `earlier`. The order of loading must not matter.
fn crash_with_stale_room(world: &mut World, earlier: &(GameId, Vec<u8>), is_loaded_first: bool) {
    world.store.remove(&earlier.0);
    let key = GameId(if is_loaded_first { i32::MIN } else { 0 });
    world.store.insert(key, earlier.1.clone());
    crash(world);
    assert_eq!(world.server.game_ids().count(), 2);
}

#[test]
fn a_player_that_the_store_has_in_two_rooms_resumes_in_its_last() {
    for is_loaded_first in [true, false] {
        let mut world = keeping();
        let first = world.join(member(v3()), "ROOM01", "A");
        let earlier = world.store.clone().pop_first().unwrap();
        world.send(first.conn, "LeaveRoom", Value::Null);
        world.send(first.conn, "JoinRoom", seat("ROOM02", "A"));
        let snapshot = world.latest(first.conn, "RoomJoined");
        let last = Player { snapshot, ..first };
        crash_with_stale_room(&mut world, &earlier, is_loaded_first);
        assert_eq!(resume(&mut world, &last).code(), "ROOM02");
    }
}

#[test]
fn a_code_that_the_store_has_for_two_rooms_leads_to_the_later() {
    for is_loaded_first in [true, false] {
        let mut world = keeping();
        let host = world.join(member(v3()), "ROOM01", "A");
        let earlier = world.store.clone().pop_first().unwrap();
        request(&mut world, &host, 1, json!("RegenerateCode"));
        world.wait(1);
        let later = world.join(member(v3()), "ROOM01", "B");
        crash_with_stale_room(&mut world, &earlier, is_loaded_first);
        let joined = world.join(member(v3()), "ROOM01", "C");
        assert_eq!(joined.snapshot["room_id"], later.snapshot["room_id"]);
    }
}
