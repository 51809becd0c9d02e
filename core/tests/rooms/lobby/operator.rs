//! Lists, searches and bans on the whole server.

use std::collections::BTreeSet;

use lanternfish_core::backend::{Answer, Page, Query};
use lanternfish_core::rooms::wire::ErrorCode;
use lanternfish_core::{Game, GameId};
use serde_json::{Value, json};

use super::backend::{call, create_room, user};
use super::users::world_with_tokens;
use super::*;
use crate::world::{UNIX_START, v2};

fn slice(world: &mut World, query: &Query) -> Page {
    match call(world, json!({"List": query})) {
        Ok(Answer::Page(page)) => page,
        other => panic!("{other:?}"),
    }
}

/// The codes of all that fit, and how many slices that took.
fn list(world: &mut World, fill: impl FnOnce(&mut Query)) -> (Vec<String>, usize) {
    let (mut query, mut codes) = (Query::default(), Vec::new());
    fill(&mut query);
    for slices in 1.. {
        let page = slice(world, &query);
        codes.extend(page.rooms.into_iter().map(|it| it.code));
        query.cursor = page.next;
        if query.cursor.is_none() {
            return (codes, slices);
        }
    }
    unreachable!()
}

fn ban(world: &mut World, target: Value, expires: Option<u64>) {
    let ban = json!({"target": target, "reason": "Cheating", "expires": expires});
    assert_eq!(call(world, json!({"Ban": ban})), Ok(Answer::Done));
}

#[test]
fn a_search_finds_a_room_by_whatever_an_operator_knows() {
    let mut world = world_with_tokens();
    for _ in 0..1000 {
        create_room(&mut world, |it| it.game = "other".into()).unwrap();
    }
    world.remote = "2001:db8:1:2::7".parse().unwrap();
    let ann = user(&mut world, "steam:76561", "ROOM_1").unwrap();
    let room = world.server.room("coop", "ROOM_1").unwrap();
    let texts = [
        " room_1 ",
        "ROOM-_1",
        "Coop/room_1",
        "https://play.example/#room_1",
        "play.example/join?room=ROOM_1&lang=en",
        "https://play.example/r/ROOM_1/",
        "steam:76561",
        "2001:db8:1:2::7",
        "[2001:db8:1:2::7]:4000",
        &room.id.to_string(),
        ann.id().as_str().unwrap(),
        &room.session.unwrap().to_string(),
        &room.players[0].name.to_lowercase(),
    ];
    for text in texts {
        let (codes, slices) = list(&mut world, |it| it.search = Some(text.into()));
        assert_eq!(codes, ["ROOM_1"], "{text}");
        assert!(slices > 3);
    }
    for text in [
        "ROOM_2",
        "other/ROOM_1",
        "steam:7656",
        "2001:db8:1:3::7",
        "/",
    ] {
        assert!(
            list(&mut world, |it| it.search = Some(text.into()))
                .0
                .is_empty(),
            "{text}"
        );
    }
}

#[test]
fn a_room_that_stays_is_on_exactly_one_page() {
    let mut world = World::new(json!({}));
    let mut create = |round: u32| {
        create_room(&mut world, |it| {
            _ = it.properties.insert("round".into(), round.into())
        })
        .unwrap()
    };
    let codes: Vec<_> = (0..300).map(&mut create).collect();
    let filter = json!({"round": {"min": 10, "max": 11}});
    let found = list(&mut world, |it| {
        it.filter = filter.as_object().unwrap().clone()
    });
    assert_eq!(found.0, codes[10..12]);

    let (mut query, mut seen) = (Query::default(), BTreeSet::new());
    query.limit = Some(7);
    loop {
        let page = slice(&mut world, &query);
        for room in page.rooms {
            assert!(seen.insert(room.code.clone()));
            let close = json!({"game": "coop", "code": room.code, "command": {"Close": {}}});
            call(&mut world, json!({"Room": close})).unwrap();
        }
        let Some(next) = page.next else { break };
        query.cursor = Some(next.to_string().parse().unwrap());
    }
    assert_eq!(seen, BTreeSet::from_iter(codes));
}

#[test]
fn a_banned_user_leaves_every_room_until_the_ban_lapses() {
    let mut world = world_with_tokens();
    let seats = ["ROOM01", "ROOM02"].map(|code| user(&mut world, "eve", code).unwrap());
    user(&mut world, "ann", "ROOM01").unwrap();
    ban(&mut world, json!({"User": "eve"}), Some(UNIX_START + 5));
    for seat in seats {
        assert_eq!(
            world.latest(seat.conn, "Error BANNED")["message"],
            "Cheating"
        );
    }
    assert_eq!(
        world.server.room("coop", "ROOM01").unwrap().players.len(),
        1
    );
    assert_refused(user(&mut world, "eve", "ROOM03"), "BANNED", "Cheating");
    world.wait(5);
    user(&mut world, "eve", "ROOM03").unwrap();
    assert_eq!(call(&mut world, json!("Bans")), Ok(Answer::Bans(vec![])));
}

#[test]
fn a_banned_address_loses_its_players_and_spectators_also_after_a_restart() {
    let mut world = World::new(json!({}));
    world.server.keep_games();
    world.join(v2(), "ROOM01", "Stays");
    world.remote = "2001:db8::1".parse().unwrap();
    let player = world.join(v2(), "ROOM01", "Goes");
    let game = player.snapshot["game_name"].as_str().unwrap();
    let watcher = world.connect(v2());
    let watch = json!({"game_name": game, "room_code": "ROOM01", "spectator_name": "W"});
    world.send(watcher, "JoinAsSpectator", watch);
    assert_eq!(world.server.room(game, "ROOM01").unwrap().spectators, 1);
    ban(&mut world, json!({"Address": "2001:db8::2"}), None);
    let room = world.server.room(game, "ROOM01").unwrap();
    assert_eq!((room.players.len(), room.spectators), (1, 0));

    let mut next = World::new(json!({}));
    let bans = Game::from_bytes(&world.store[&GameId(0)]).unwrap();
    next.call(|server, now, actions| server.import_game(now, bans.clone(), actions).unwrap());
    next.remote = world.remote;
    let join = json!({"game_name": "coop", "player_name": "Back"});
    assert_refused(next.enter_as(member(), join), "BANNED", "Cheating");

    call(&mut world, json!({"Unban": {"Address": "2001:db8::3"}})).unwrap();
    assert!(!world.store.contains_key(&GameId(0)));
}

#[test]
fn bans_have_a_limit_and_none_is_lost_to_it() {
    let mut world = World::new(json!({}));
    (0..1024).for_each(|n| ban(&mut world, json!({"User": n.to_string()}), None));
    let refused = call(&mut world, json!({"Ban": {"target": {"User": "more"}}}));
    assert_eq!(refused.unwrap_err().code, ErrorCode::InvalidRoomState);
    ban(&mut world, json!({"User": "0"}), None);
}
