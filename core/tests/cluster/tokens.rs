//! A connect token works once in the whole cluster.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::{Signer, SigningKey};
use lanternfish_core::Route;
use serde_json::{Value, json};

use crate::players::{credentials, seat};
use crate::world::{Socket, World};

fn key() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

fn world() -> World {
    let public_key = BASE64_STANDARD.encode(key().verifying_key());
    World::new(json!({"security": {"connect_token": {"public_key": public_key}}}))
}

fn hello(nonce: &str) -> Value {
    let claims = json!({"app_id": "app", "exp": 300, "nonce": nonce});
    let signed = format!("sfct_v1.{}", BASE64.encode(claims.to_string()));
    let signature = BASE64.encode(key().sign(signed.as_bytes()).to_bytes());
    json!({"app_id": "app", "connect_token": format!("{signed}.{signature}")})
}

fn dial(world: &mut World, at: usize, nonce: &str) -> Socket {
    let socket = world.open(at, Route::RoomsV3);
    world.send(socket, "Authenticate", hello(nonce));
    socket
}

#[test]
fn of_three_uses_at_once_one_is_let_in() {
    let mut world = world();
    world.is_paused = true;
    let sockets = [0, 1, 2].map(|at| dial(&mut world, at, "once"));
    world.send(sockets[0], "JoinRoom", seat(sockets[0], "ROOM01"));
    world.resume();
    assert_eq!(
        world.kinds(sockets[0])[..3],
        ["Authenticated", "ProtocolInfo", "RoomJoined"]
    );
    let at = world.add_node();
    for socket in [sockets[1], sockets[2], dial(&mut world, at, "once")] {
        assert_eq!(
            world.kinds(socket),
            ["AuthenticationError CONNECT_TOKEN_INVALID"]
        );
    }
}

#[test]
fn a_token_that_cannot_be_checked_only_lets_a_player_return() {
    let mut world = world();
    let first = dial(&mut world, 0, "first");
    world.send(first, "JoinRoom", seat(first, "ROOM01"));
    let snapshot = world.latest(first, "RoomJoined");
    world.is_store_down = true;
    let (back, replayed) = (dial(&mut world, 0, "second"), dial(&mut world, 1, "first"));
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&snapshot)),
        "Reconnected"
    );
    world.is_store_down = false;
    let refusal = world.ask(replayed, "JoinRoom", seat(replayed, "ROOM01"));
    assert_eq!(refusal, "Error SERVICE_UNAVAILABLE");
}

fn dial_to_resume(world: &mut World, at: usize) -> Socket {
    let socket = world.open(at, Route::RoomsV3);
    let hello = json!({"app_id": "app", "requested_capabilities": ["crossplay"], "resuming": true});
    world.send(socket, "Authenticate", hello);
    assert_eq!(world.kinds(socket), ["Authenticated", "ProtocolInfo"]);
    socket
}

#[test]
fn a_member_resumes_on_any_node_with_no_connect_token() {
    let mut world = world();
    let (first, mut hello) = (world.open(0, Route::RoomsV3), hello("first"));
    hello["requested_capabilities"] = json!(["crossplay"]);
    world.send(first, "Authenticate", hello);
    world.send(first, "JoinRoom", seat(first, "ROOM01"));
    let snapshot = world.latest(first, "RoomJoined");
    for at in [0, 1] {
        let back = dial_to_resume(&mut world, at);
        world.send(back, "Resume", credentials(&snapshot));
        world.wait(30);
        let kinds = world.kinds(back);
        assert_eq!(kinds[0], "Reconnected");
        assert!(!kinds.iter().any(|it| it.starts_with("close")), "{kinds:?}");
    }
}

#[test]
fn a_socket_for_resuming_gets_nothing_else() {
    let mut world = world();
    let entry = json!({"game_name": "demo", "room_code": "ROOM01", "player_name": "A", "spectator_name": "A"});
    for kind in ["JoinRoom", "JoinAsSpectator", "ListRooms"] {
        let socket = dial_to_resume(&mut world, 0);
        world.send(socket, kind, entry.clone());
        assert_eq!(world.kinds(socket), crate::outages::CUT_OFF);
    }
    let idle = dial_to_resume(&mut world, 0);
    world.wait(11);
    assert!(world.kinds(idle).last().unwrap().starts_with("close"));

    let no_member = world.open(0, Route::RoomsV3);
    let hello = json!({"app_id": "app", "resuming": true});
    let refusal = world.ask(no_member, "Authenticate", hello);
    assert_eq!(refusal, "AuthenticationError CONNECT_TOKEN_REQUIRED");
}
