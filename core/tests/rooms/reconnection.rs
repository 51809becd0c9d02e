use lanternfish_core::{Closure, Frame};
use serde_json::{Value, json};

use crate::world::{Player, World, seat, v2, v3, with};

const SPENT: &str = "ReconnectionFailed RECONNECTION_TOKEN_INVALID";

fn two_seats() -> World {
    World::new(json!({"server": {"default_max_players": 2}}))
}

fn try_join(world: &mut World, name: &str) -> String {
    let conn = world.connect(v3());
    world.ask(conn, "JoinRoom", seat("ROOM01", name)).remove(0)
}

fn try_reconnect(world: &mut World, hello: Value, player: &Player, changes: Value) -> String {
    let conn = world.connect(hello);
    world
        .ask(conn, "Reconnect", with(player.credentials(), changes))
        .remove(0)
}

#[test]
fn a_lost_socket_holds_its_seat_and_name_for_thirty_seconds() {
    let mut world = two_seats();
    let [a, b] = world.room([v3(), v3()]);
    world.close(b.conn, Closure::Lost);
    assert_eq!(world.kinds(a.conn), ["PlayerLeft"]);
    world.wait(29);
    assert_eq!(
        try_join(&mut world, "p1"),
        "RoomJoinFailed ROOM_CREATION_FAILED"
    );
    assert_eq!(try_join(&mut world, "C"), "RoomJoinFailed ROOM_FULL");
    let b = world.reconnect(v3(), &b);
    world.close(b.conn, Closure::Lost);
    world.wait(30);
    assert_eq!(try_join(&mut world, "C"), "RoomJoined");
    assert_eq!(
        try_reconnect(&mut world, v3(), &b, json!({})),
        "ReconnectionFailed ROOM_FULL"
    );
}

#[test]
fn a_clean_close_or_a_v2_player_holds_nothing() {
    for (hello, closure) in [(v3(), Closure::Clean), (v2(), Closure::Lost)] {
        let mut world = two_seats();
        let [_, b] = world.room([v3(), hello]);
        world.close(b.conn, closure);
        assert_eq!(try_join(&mut world, "P1"), "RoomJoined");
    }
}

#[test]
fn a_valid_token_replaces_an_open_socket_even_in_a_full_room() {
    let mut world = two_seats();
    let [a, b] = world.room([v3(), v3()]);
    let wrong = json!({"auth_token": b.snapshot["reconnection_token"]});
    assert_eq!(
        try_reconnect(&mut world, v3(), &a, wrong),
        "ReconnectionFailed RECONNECTION_TOKEN_INVALID"
    );
    let other_app = with(v3(), json!({"app_id": "other"}));
    assert_eq!(
        try_reconnect(&mut world, other_app, &a, json!({})),
        "ReconnectionFailed ROOM_NOT_FOUND"
    );
    assert_eq!((world.take(a.conn), world.take(b.conn)), (vec![], vec![]));

    let back = world.reconnect(v3(), &a);
    assert_eq!(
        (back.id(), &back.snapshot["is_authority"]),
        (a.id(), &json!(true))
    );
    assert_eq!(world.kinds(a.conn), ["close 1000"]);
    assert_eq!(
        world.kinds(b.conn),
        [
            "PlayerLeft",
            "AuthorityChanged",
            "PlayerJoined",
            "PlayerReconnected",
            "AuthorityChanged"
        ]
    );
    world.close(a.conn, Closure::Lost);
    assert_eq!(world.take(b.conn), []);
}

#[test]
fn a_token_works_again_while_the_answers_to_it_are_lost() {
    let mut world = two_seats();
    let [_, b] = world.room([v3(), v3()]);
    let unread = world.reconnect(v3(), &b);
    assert_eq!(unread.snapshot["replay"], "complete");
    for closure in [None, Some(Closure::Lost)] {
        let unread = world.reconnect(v3(), &b);
        assert_eq!(unread.snapshot["replay"], "truncated");
        closure.inspect(|&closure| world.close(unread.conn, closure));
    }
    assert_eq!(try_reconnect(&mut world, v3(), &unread, json!({})), SPENT);
    assert_eq!(world.reconnect(v3(), &b).id(), b.id());
}

#[test]
fn any_sign_of_the_player_spends_its_former_token() {
    let signs: [fn(&mut World, &Player); 6] = [
        |world, back| world.send(back.conn, "Ping", Value::Null),
        |world, back| world.send(back.conn, "PlayerReady", Value::Null),
        |world, back| world.send(back.conn, "GameData", json!({"data": 1})),
        |world, back| world.frame(back.conn, Frame::Pong(b"")),
        |world, back| world.close(back.conn, Closure::Clean),
        |world, back| _ = world.reconnect(v3(), back),
    ];
    for sign in signs {
        let mut world = two_seats();
        let [_, b] = world.room([v3(), v3()]);
        let back = world.reconnect(v3(), &b);
        sign(&mut world, &back);
        assert_eq!(try_reconnect(&mut world, v3(), &b, json!({})), SPENT);
    }
}

#[test]
fn a_kick_is_revealed_only_to_the_tokens_holder_and_frees_the_seat() {
    let mut world = two_seats();
    let [a, b] = world.room([v3(), v3()]);
    world.close(b.conn, Closure::Lost);
    world.operate(a.conn, "KickPlayer", json!({"player_id": b.id()}));
    let guess = json!({"auth_token": "guess"});
    assert_eq!(
        try_reconnect(&mut world, v3(), &b, guess),
        "ReconnectionFailed RECONNECTION_TOKEN_INVALID"
    );
    assert_eq!(
        try_reconnect(&mut world, v3(), &b, json!({})),
        "ReconnectionFailed KICKED"
    );
    assert_eq!(try_join(&mut world, "C"), "RoomJoined");
}

#[test]
fn the_window_keeps_the_room_and_then_expires() {
    let mut world = World::new(json!({"server": {"empty_room_timeout": 10}}));
    let [a, b] = world.room([v3(), v3()]);
    world.close(a.conn, Closure::Lost);
    world.close(b.conn, Closure::Lost);
    world.wait(299);
    world.reconnect(v3(), &a);
    world.wait(1);
    assert_eq!(
        try_reconnect(&mut world, v3(), &b, json!({})),
        "ReconnectionFailed RECONNECTION_EXPIRED"
    );
    world.wait(60);
    assert_eq!(
        try_reconnect(&mut world, v3(), &b, json!({})),
        "ReconnectionFailed RECONNECTION_FAILED"
    );
}

#[test]
fn replay_says_when_events_are_missing() {
    let tight = json!({"security": {"max_message_size": 2000, "max_outbound_message_size": 2000}});
    for (settings, replay, events) in [
        (json!({}), "complete", 50..=50),
        (
            json!({"server": {"event_buffer_size": 5}}),
            "truncated",
            5..=5,
        ),
        (
            json!({"server": {"event_buffer_size": 0}}),
            "unavailable",
            0..=0,
        ),
        (tight, "truncated", 1..=20),
    ] {
        let mut world = World::new(settings);
        let [a, b] = world.room([v3(), v3()]);
        world.close(b.conn, Closure::Lost);
        (0..50).for_each(|_| world.send(a.conn, "PlayerReady", Value::Null));
        let snapshot = world.reconnect(v3(), &b).snapshot;
        assert_eq!(snapshot["replay"], replay);
        assert!(events.contains(&snapshot["missed_events"].as_array().unwrap().len()));
    }
}

#[test]
fn readiness_returns_unless_the_lobby_moved_on() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([v3(), v3()]);
    world.send(b.conn, "PlayerReady", Value::Null);
    let b = world.reconnect(v3(), &b);
    assert_eq!(b.snapshot["ready_players"], json!([b.id()]));
    world.close(b.conn, Closure::Lost);
    world.send(a.conn, "PlayerReady", Value::Null);
    assert_eq!(
        world.reconnect(v3(), &b).snapshot["ready_players"],
        json!([a.id()])
    );
}
