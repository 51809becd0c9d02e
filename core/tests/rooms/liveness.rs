use std::time::Duration;

use lanternfish_core::rooms::ServerEvent;
use lanternfish_core::{Closure, Event, Frame, Route};
use serde_json::{Value, json};

use crate::world::{Sent, World, seat, v2, v3};

#[test]
fn pongs_alone_keep_a_player_and_its_room() {
    let mut world = World::new(json!({}));
    let [a] = world.room([v3()]);
    world.wait(2 * 3600);
    assert_eq!(
        world.ask(a.conn, "PlayerReady", Value::Null),
        ["LobbyStateChanged"]
    );
}

#[test]
fn a_missed_pong_closes_unless_anything_else_arrives() {
    let mut world = World::new(json!({}));
    let [talking, silent] = world.room([v3(), v3()]);
    world
        .sockets
        .iter_mut()
        .for_each(|socket| socket.ignores_pings = true);
    world.wait(14);
    world.frame(talking.conn, Frame::Ping(b""));
    world.wait(1);
    assert_eq!(
        world.take(silent.conn),
        [Sent::Close(Some(4003), "activity_timeout".into())]
    );
    assert_eq!(world.kinds(talking.conn), ["PlayerLeft"]);
}

#[test]
fn without_pings_each_timeout_has_its_own_close() {
    for (server, idle, secs, expected) in [
        (json!({}), 300, 30, ["Error ACTIVITY_TIMEOUT", "close 4003"]),
        (
            json!({"ping_timeout": 0}),
            300,
            300,
            ["Error CONNECTION_IDLE_TIMEOUT", "close 4004"],
        ),
        (
            json!({"ping_timeout": 0}),
            0,
            3600,
            ["Error ROOM_NOT_FOUND", "close 4005"],
        ),
    ] {
        let mut world = World::new(
            json!({"server": server, "websocket": {"server_ping_interval_secs": 0, "idle_timeout_secs": idle}}),
        );
        let [a] = world.room([v2()]);
        world.wait(secs - 1);
        assert_eq!(world.take(a.conn), []);
        world.wait(1);
        assert_eq!(world.kinds(a.conn), expected);
    }
}

#[test]
fn a_pong_measures_the_round_trip() {
    let mut world = World::new(json!({}));
    let conn = world.connect(v3());
    world.sockets[0].ignores_pings = true;
    world.advance(Duration::from_millis(10_040));
    let nonce = world.sockets[0].ping.take().unwrap();
    world.frame(conn, Frame::Pong(&nonce));
    world.close(conn, Closure::Clean);
    let Some(Event::Rooms(ServerEvent::ConnectionClosed { round_trip, .. })) = world.events.pop()
    else {
        panic!("no event")
    };
    assert_eq!(round_trip, Some(Duration::from_millis(40)));
}

#[test]
fn a_drain_warns_after_a_late_handshake_and_creates_nothing() {
    let mut world = World::new(json!({}));
    let late = world.open(Route::RoomsV3);
    world.call(|server, now, actions| server.drain(now, actions));
    world.wait(1);
    assert_eq!(world.take(late), []);
    assert_eq!(
        world.ask(late, "Authenticate", v3()),
        ["Authenticated", "ProtocolInfo", "GoingAway"]
    );
    assert_eq!(
        world.ask(late, "JoinRoom", seat("ROOM01", "A")),
        ["RoomJoinFailed SERVER_DRAINING"]
    );
    let [stock, maybe_member] = [Route::RoomsV2, Route::RoomsV3].map(|it| world.open(it));
    assert_eq!(world.kinds(stock), ["close 4000"]);
    assert_eq!(
        world.ask(maybe_member, "JoinRoom", seat("ROOM02", "B")),
        ["RoomJoinFailed SERVER_DRAINING"]
    );
}

#[test]
fn a_shutdown_closes_everyone_in_bounded_steps() {
    let mut world = World::new(json!({}));
    let players: Vec<_> = (0..600)
        .map(|n| world.join(v3(), &format!("R{:05}", n / 8), &format!("P{n}")))
        .collect();
    world.clear();
    world.call(|server, now, actions| server.shut_down(now, actions));
    world.call(|server, now, actions| server.handle_timeout(now, actions));
    assert!((300..600).contains(&world.server.counters().rooms.connections));
    world.wait(0);
    assert!(
        players
            .iter()
            .all(|player| world.kinds(player.conn) == ["close 4000"])
    );
    assert!(world.server.is_finished());
}
