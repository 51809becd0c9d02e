//! What an operator sees of players, and of those who could not get in.

use std::time::Duration;

use lanternfish_core::backend::{Call, Query};
use lanternfish_core::neon::DropReason;
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::rooms::{PlayerStatus, ServerEvent};
use lanternfish_core::{Event, Frame, Route};
use serde_json::json;

use crate::crossplay::{member, packet, peer, redeem};
use crate::world::{World, seat, v3, with};

const PING: u8 = 0x0b;
const PONG: u8 = 0x0c;
const GAME: u8 = 0x10;

fn ping(world: &mut World) {
    let mut query = Query::default();
    query.ping = true;
    world.datagrams.clear();
    world.call(|server, now, actions| server.call(now, 1, Call::List(query), actions));
}

fn players(world: &World) -> Vec<PlayerStatus> {
    world.server.rooms().next().unwrap().players
}

/// Answers the latest ping on UDP after `delay`, as client 2.
fn answer(world: &mut World, delay: Duration) {
    let is_ping = |(_, bytes): &&(_, Vec<u8>)| bytes[3] == PING;
    let timestamp = world.datagrams.iter().rfind(is_ping).unwrap().1[8..].to_vec();
    world.advance(delay);
    packet(world, peer(1), [PONG, 2, 0], &timestamp);
}

/// A member on UDP, as client 2, and one that has no path, as client 3.
fn two_members() -> World {
    let mut world = World::new(json!({}));
    let [ann, _] = ["Ann", "Bo"].map(|name| world.join(member(v3()), "ROOM01", name));
    let ticket = world.latest(ann.conn, "RelayTicket");
    assert!(redeem(&mut world, peer(1), &ticket));
    answer(&mut world, Duration::from_millis(3));
    world
}

#[test]
fn a_list_that_pings_measures_the_game_path_anew() {
    let mut world = two_members();
    world.wait(1);
    ping(&mut world);
    answer(&mut world, Duration::from_millis(400));
    let seat = players(&world)[0].seat.unwrap();
    assert_eq!(seat.round_trip.unwrap().as_millis(), 400);
    ping(&mut world);
    assert_eq!(world.datagrams, [], "it was pinged a moment ago");
    world.wait(2);
    ping(&mut world);
    let seat = players(&world)[0].seat.unwrap();
    assert_eq!(seat.silent_for, Duration::from_secs(2));
}

#[test]
fn a_ping_of_a_websocket_measures_it_and_starts_no_timeout() {
    let mut world = World::new(json!({}));
    let [ann] = world.room([v3()]);
    world.sockets[0].ignores_pings = true;
    ping(&mut world);
    let payload = world.sockets[0].ping.take().unwrap();
    world.wait(8);
    world.frame(ann.conn, Frame::Pong(&payload));
    let connection = players(&world)[0].connection.unwrap();
    assert_eq!(connection.round_trip, Some(Duration::from_secs(8)));
}

#[test]
fn packets_for_a_member_with_no_path_count_against_it_and_not_their_sender() {
    let mut world = two_members();
    for _ in 0..5 {
        packet(&mut world, peer(1), [GAME, 2, 3], b"x");
    }
    let [ann, bo] = &players(&world)[..] else {
        panic!("not two players")
    };
    assert_eq!((ann.seat.unwrap().drops, ann.missed, bo.missed), (0, 0, 5));
    packet(&mut world, peer(1), [GAME, 3, 2], b"x");
    let seat = players(&world)[0].seat.unwrap();
    assert_eq!(
        (seat.drops, seat.last_drop),
        (1, Some(DropReason::ForgedSender))
    );
}

#[test]
fn a_refusal_names_what_was_asked_for_but_never_prints_the_code() {
    let mut world = World::new(json!({}));
    let conn = world.connect(v3());
    let request = with(seat("NOSUCH", "Ann"), json!({"join_only": true}));
    world.send(conn, "JoinRoom", request);
    let Some(Event::Rooms(event)) = world.events.pop() else {
        panic!("no event")
    };
    assert!(!format!("{event} {event:?}").contains("NOSUCH"));
    let ServerEvent::Refused {
        code: ErrorCode::RoomNotFound,
        join: Some(join),
        ..
    } = event
    else {
        panic!("{event:?}")
    };
    assert_eq!((join.code.as_deref(), &*join.name), (Some("NOSUCH"), "Ann"));

    world.call(|server, now, actions| server.drain(now, actions));
    world.open(Route::RoomsV2);
    assert!(world.events.iter().any(|event| matches!(
        event,
        Event::Rooms(ServerEvent::Refused {
            code: ErrorCode::ServerDraining,
            ..
        })
    )));
}
