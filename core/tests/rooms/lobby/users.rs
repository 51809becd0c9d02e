use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lanternfish_core::{Closure, Route};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::*;
use crate::world::{UNIX_START, v2, v3};

fn key() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap()
}

pub fn world_with_tokens() -> World {
    let key = BASE64_STANDARD.encode(key().public_key());
    World::new(json!({"security": {"connect_token": {"public_key": key}}}))
}

fn with_token(world: &World, hello: Value, claims: Value) -> Value {
    let nonce = world.sockets.len().to_string();
    let claims = with(
        json!({"app_id": "app", "exp": UNIX_START + 300, "nonce": nonce}),
        claims,
    );
    let signed = format!(
        "sfct_v1.{}",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    );
    let signature = BASE64_URL_SAFE_NO_PAD.encode(key().sign(signed.as_bytes()));
    with(
        hello,
        json!({"connect_token": format!("{signed}.{signature}")}),
    )
}

pub fn sign_in(
    world: &mut World,
    hello: Value,
    claims: Value,
    code: &str,
) -> Result<Player, Refused> {
    let name = format!("P{}", world.sockets.len());
    let join = json!({"game_name": "coop", "room_code": code, "player_name": name});
    world.enter_as(with_token(world, hello, claims), join)
}

fn user_of(world: &World, player: &Player) -> Value {
    let lobby = world.latest(player.conn, "Lobby");
    let mut members = lobby["members"].as_array().unwrap().iter();
    members.find(|it| it["player_id"] == *player.id()).unwrap()["user"].clone()
}

fn named(identity: &str) -> Value {
    by_code("ROOM01", json!({ "identity": identity }))
}

fn ban(player: &Player, address: bool) -> Value {
    json!({"Ban": {"player_id": player.id(), "reason": "Be kind", "address": address}})
}

#[test]
fn an_identity_gives_one_user_and_is_shown_to_nobody() {
    let mut world = World::new(json!({}));
    let [a, tab, b] = ["secret-a", "secret-a", "secret-b"].map(|it| world.enter(named(it)));
    let [c, d] = [(); 2].map(|()| world.enter(by_code("ROOM01", json!({}))));
    assert_eq!(user_of(&world, &a), user_of(&world, &tab));
    assert_ne!(user_of(&world, &a), user_of(&world, &b));
    assert_ne!(user_of(&world, &c), user_of(&world, &d));
    assert_eq!(d.snapshot["current_players"].as_array().unwrap().len(), 5);
    assert_eq!(
        world.all(a.conn, "MemberInfo")[1]["user"],
        user_of(&world, &b)
    );
    assert!(
        world
            .sockets
            .iter()
            .all(|it| !format!("{:?}", it.inbox).contains("secret"))
    );
    for identity in [String::new(), "x".repeat(257)] {
        assert_refused(
            world.try_enter(named(&identity)),
            "INVALID_INPUT",
            "identity",
        );
    }
}

#[test]
fn a_tokens_user_has_one_seat_which_its_next_join_takes_even_in_a_full_room() {
    let mut world = world_with_tokens();
    let hello = with_token(&world, member(), json!({"sub": 42}));
    let join = json!({"game_name": "coop", "room_code": "ROOM01", "max_players": 2});
    let host = world.enter_as(hello, with(named("ignored"), join)).unwrap();
    assert_eq!(user_of(&world, &host), "42");
    let [first, second] =
        [(); 2].map(|()| sign_in(&mut world, member(), json!({"sub": "ann"}), "ROOM01").unwrap());
    assert_eq!(user_of(&world, &second), "ann");
    assert_eq!(
        second.snapshot["current_players"].as_array().unwrap().len(),
        2
    );
    assert!(world.kinds(first.conn).last().unwrap().starts_with("close"));
    let conn = world.connect(with_token(&world, member(), json!({"sub": "ann"})));
    assert!(world.ask(conn, "Resume", first.credentials())[0].starts_with("ReconnectionFailed"));
}

#[test]
fn a_token_that_names_a_room_is_good_for_no_other() {
    let mut world = world_with_tokens();
    for hello in [member(), v2()] {
        for room in ["room01", "coop/ROOM01"] {
            sign_in(&mut world, hello.clone(), json!({ "room": room }), "ROOM01").unwrap();
        }
        for room in ["ROOM02", "other/ROOM01"] {
            let outcome = sign_in(&mut world, hello.clone(), json!({ "room": room }), "ROOM01");
            assert_refused(outcome, "CONNECT_TOKEN_INVALID", "another room");
        }
    }
    let conn = world.connect(with_token(&world, member(), json!({"room": "ROOM02"})));
    for join in [create(json!({})), create(json!({"match": {}}))] {
        assert_eq!(
            world.ask(conn, "JoinRoom", join),
            ["RoomJoinFailed CONNECT_TOKEN_INVALID"]
        );
    }
    let watch = json!({"game_name": "coop", "room_code": "ROOM01", "spectator_name": "S"});
    assert_eq!(
        world.ask(conn, "JoinAsSpectator", watch),
        ["SpectatorJoinFailed CONNECT_TOKEN_INVALID"]
    );
    let conn = world.open(Route::RoomsV3);
    let hello = with_token(&world, member(), json!({"sub": ""}));
    assert_eq!(
        world.ask(conn, "Authenticate", hello),
        ["AuthenticationError CONNECT_TOKEN_INVALID"]
    );
}

#[test]
fn a_ban_removes_every_seat_of_the_user_and_bars_it_with_the_reason_until_lifted() {
    let mut world = World::new(json!({}));
    let [host, pest, tab] = ["host", "pest", "pest"].map(|it| world.enter(named(it)));
    world.request_of(&host, ban(&pest, false)).unwrap();
    for seat in [&pest, &tab] {
        assert_eq!(
            world.latest(seat.conn, "Error BANNED")["message"],
            "Be kind"
        );
    }
    assert_refused(world.try_enter(named("pest")), "BANNED", "Be kind");
    world.enter(named("neighbour"));
    world
        .request_of(&host, json!({"Unban": {"player_id": pest.id()}}))
        .unwrap();
    world.enter(named("pest"));
}

#[test]
fn a_kick_shows_its_reason_and_bars_nobody() {
    let mut world = World::new(json!({}));
    let [host, idle] = ["host", "idle"].map(|it| world.enter(named(it)));
    world
        .request_of(
            &host,
            json!({"Kick": {"player_id": idle.id(), "reason": "Idle"}}),
        )
        .unwrap();
    assert_eq!(world.latest(idle.conn, "Error KICKED")["message"], "Idle");
    world.enter(named("idle"));
}

#[test]
fn a_ban_of_an_address_holds_for_a_new_identity_and_for_an_away_member() {
    let mut world = World::new(json!({}));
    let host = world.enter(named("host"));
    world.remote = "2001:db8::1".parse().unwrap();
    let pest = world.enter(named("pest"));
    world.close(pest.conn, Closure::Lost);
    world.play(5, &[&host]);
    world.request_of(&host, ban(&pest, true)).unwrap();
    world.remote = "2001:db8::2".parse().unwrap();
    assert_refused(world.try_enter(named("disguise")), "BANNED", "Be kind");
    world.remote = "2001:db8:1::1".parse().unwrap();
    world.enter(named("stranger"));
}

#[test]
fn a_ban_by_token_holds_for_clients_without_crossplay() {
    for hello in [v2(), v3()] {
        let mut world = world_with_tokens();
        let host = sign_in(&mut world, v3(), json!({"sub": "host"}), "ROOM01").unwrap();
        let pest = sign_in(&mut world, hello.clone(), json!({"sub": "pest"}), "ROOM01").unwrap();
        world.operate(host.conn, "BanPlayer", json!({"player_id": pest.id()}));
        for again in [hello.clone(), member()] {
            assert_refused(
                sign_in(&mut world, again, json!({"sub": "pest"}), "ROOM01"),
                "BANNED",
                "",
            );
        }
        let conn = world.connect(with_token(&world, hello.clone(), json!({"sub": "pest"})));
        let watch = json!({"game_name": "coop", "room_code": "ROOM01", "spectator_name": "S"});
        assert_eq!(
            world.ask(conn, "JoinAsSpectator", watch),
            ["SpectatorJoinFailed BANNED"]
        );
        sign_in(&mut world, hello, json!({"sub": "other"}), "ROOM01").unwrap();
    }
}
