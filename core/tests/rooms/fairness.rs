//! A sender pays for what it causes, and is slowed or closed before anyone else.

use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lanternfish_core::{Action, Actions, Closure, ConnId, Frame, Route, Time};
use serde_json::{Value, json};

use crate::world::{Player, World, seat, v3, webrtc};

const MILLISECOND: Duration = Duration::from_millis(1);
const READY: &str = r#"{"type":"PlayerReady"}"#;
const TINY: &str = r#"{"type":"GameData","data":{"data":1}}"#;

fn room(size: usize) -> (World, Vec<Player>) {
    let mut world = World::new(json!({"server": {"default_max_players": 100}}));
    let join = |index| world.join(webrtc("mesh"), "ROOM01", &format!("P{index}"));
    let players = (0..size).map(join).collect();
    world.wait(1);
    world.clear();
    (world, players)
}

fn data(len: usize) -> String {
    json!({"type": "GameData", "data": {"data": "x".repeat(len)}}).to_string()
}

/// One turn of a driver whose client writes without end: a read, unless the socket is paused.
fn flood(world: &mut World, conn: ConnId, text: &str) {
    if !world.sockets[conn.0 as usize].is_paused {
        let frames = ((64 << 10) / text.len()).clamp(1, 256);
        (0..frames).for_each(|_| world.offer(conn, Frame::Text(text)));
    }
}

fn bytes_out(world: &World) -> u64 {
    world.server.counters().rooms.bytes_out
}

fn closes(world: &World) -> u64 {
    world.server.counters().rooms.closes.total()
}

#[test]
fn a_thousand_messages_a_second_from_each_of_32_is_never_slowed() {
    // Evenly and large; and in frames of 16 ms, beside a reader that is far behind or has stopped.
    for (len, at_once, is_one_blocked) in [(1100, 1, false), (100, 16, true)] {
        let (mut world, players) = room(32);
        let text = data(len);
        if is_one_blocked {
            world.block(players[31].conn);
        }
        for _ in 0..1008 / at_once {
            for player in players.iter().cycle().take(32 * at_once) {
                let actions: &mut Actions<'_> = &mut |action| {
                    assert!(!matches!(action, Action::PauseReading { .. }));
                };
                (world.server).handle_frame(world.now, player.conn, Frame::Text(&text), actions);
            }
            world.advance(MILLISECOND * at_once as u32);
        }
        assert!(world.server.counters().rooms.messages_in > 31_000);
    }
}

#[test]
fn a_flood_gets_a_share_of_a_turn_and_of_a_second_and_the_rest_play_on() {
    for (size, text) in [(100, READY), (8, TINY), (100, &*data(60_000))] {
        let (mut world, players) = room(size);
        players
            .iter()
            .for_each(|it| world.frame(it.conn, Frame::Text(READY)));
        world.wait(1);
        let before = bytes_out(&world);
        flood(&mut world, players[0].conn, text);
        let one_message = (size * text.len().max(5000)) as u64;
        assert!(bytes_out(&world) - before < (256 << 10) + 2 * one_message);
        for _ in 0..100 {
            flood(&mut world, players[0].conn, text);
            world.advance(MILLISECOND);
            world.clear();
        }
        // A quarter of a second may be saved up.
        let allowed = (64 << 20) * 35 / 100 + 2 * one_message;
        assert!(bytes_out(&world) - before < allowed);
        assert!(world.server.counters().rooms.queued_bytes > 0);
        world.offer(players[1].conn, Frame::Text(TINY));
        assert_eq!(world.kinds(players[2].conn), ["GameData"]);
        assert_eq!(closes(&world), 0);
    }
}

#[test]
fn a_sender_is_slowed_before_a_reader_that_keeps_reading_is_closed() {
    for text in [TINY, &data(60_000)] {
        let (mut world, players) = room(2);
        let (sender, reader) = (players[0].conn, players[1].conn);
        world.block(reader);
        // About 5 Mbit/s, for longer than a message may stay queued.
        for tick in 0..4000 {
            flood(&mut world, sender, text);
            if tick % 10 == 0 {
                world.call(|server, now, actions| server.handle_writable(now, reader, actions));
                world.block(reader);
            }
            world.advance(5 * MILLISECOND);
            world.clear();
        }
        assert_eq!(closes(&world), 0);
        assert!(bytes_out(&world) > 4 << 20);
    }
}

#[test]
fn a_reader_that_has_stopped_slows_nobody() {
    let (mut world, players) = room(3);
    world.block(players[1].conn);
    world.wait(3);
    for _ in 0..100 {
        world.offer(players[0].conn, Frame::Text(&data(30_000)));
        world.advance(10 * MILLISECOND);
    }
    assert_eq!(world.sockets[0].pauses, 0);
    assert_eq!(world.kinds(players[2].conn).len(), 100);
}

#[test]
fn held_messages_keep_their_order_and_outlast_their_socket() {
    let (mut world, players) = room(32);
    let sender = players[0].conn;
    for number in 0..2000 {
        let text = json!({"type": "GameData", "data": {"data": number}}).to_string();
        world.offer(sender, Frame::Text(&text));
    }
    world.close(sender, Closure::Clean);
    world.offer(players[2].conn, Frame::Text(READY));
    world.wait(1);
    let mut heard = world.take(players[1].conn);
    heard.retain(|it| it.kind() != "LobbyStateChanged");
    let numbers = heard
        .iter()
        .map_while(|it| it.json()["data"]["data"].as_u64());
    assert!(numbers.eq(0..2000));
    assert_eq!(heard[2000].kind(), "PlayerLeft");
    assert_eq!(world.take(sender), []);
    assert_eq!(world.server.counters().rooms.queued_bytes, 0);
}

#[test]
fn a_sender_whose_driver_reads_on_regardless_is_closed() {
    let (mut world, players) = room(8);
    (0..20_000).for_each(|_| world.offer(players[0].conn, Frame::Text(TINY)));
    assert_eq!(
        world.kinds(players[0].conn),
        ["Error RATE_LIMIT_EXCEEDED", "close 4006"]
    );
    assert_eq!(
        (closes(&world), world.server.counters().rooms.queued_bytes),
        (1, 0)
    );
}

#[test]
fn new_sockets_do_not_escape_the_cost_of_joining_and_leaving() {
    let (mut world, players) = room(98);
    world.start(&Vec::from_iter(&players));
    world.wait(1);
    let before = bytes_out(&world);
    let join = json!({"type": "JoinRoom", "data": seat("room01", "visitor")}).to_string();
    for _ in 0..200 {
        let conn = world.connect(webrtc("mesh"));
        world.offer(conn, Frame::Text(&join));
        world.close(conn, Closure::Clean);
        world.advance(5 * MILLISECOND);
        world.clear();
    }
    let caused = bytes_out(&world) - before;
    assert!((4 << 20..16 << 20).contains(&caused), "{caused}");

    // Nobody else waits: neither that network at another room, nor another network at this one.
    let now = world.now;
    world.join(v3(), "ROOM02", "neighbour");
    world.remote = [198, 51, 100, 1].into();
    world.join(webrtc("mesh"), "ROOM01", "newcomer");
    assert_eq!(world.now, now);
}

#[test]
fn signatures_are_checked_at_a_set_pace_and_a_wrong_one_costs_its_sender() {
    let key = BASE64_STANDARD.encode([&[0x58][..], &[0x66; 31]].concat());
    let mut world = World::new(json!({"security": {"connect_token": {"public_key": key}}}));
    // It fails before the arithmetic, which is slow in a debug build.
    let token = format!("sfct_v1.e30.{}", BASE64_URL_SAFE_NO_PAD.encode([0xff; 64]));
    let hello: Value = json!({"app_id": "app", "connect_token": token});
    let attempt = json!({"type": "Authenticate", "data": hello}).to_string();
    let checked = |world: &World| world.server.counters().rooms.refusals.total();
    let sockets = Vec::from_iter((0..200).map(|_| world.open(Route::RoomsV3)));
    for &conn in &sockets {
        flood(&mut world, conn, &attempt);
    }
    assert!((1..=33).contains(&checked(&world)));
    world.advance(10 * MILLISECOND);
    assert!((40..=73).contains(&checked(&world)));
    world.advance(Time::from(Duration::from_secs(2)).since(world.now));
    for &conn in &sockets {
        assert!((10..=13).contains(&world.take(conn).len()));
    }
    world.wait(400);
    assert_eq!(world.server.entries(), 0);
}
