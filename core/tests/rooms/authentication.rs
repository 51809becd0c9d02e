use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lanternfish_core::Route;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::world::{UNIX_START, World, seat, v3, with};

fn negotiated(settings: Value, route: Route, hello: Value) -> Value {
    let mut world = World::new(settings);
    let conn = world.open(route);
    world.send(conn, "Authenticate", with(json!({"app_id": "app"}), hello));
    world.latest(conn, "ProtocolInfo")
}

#[test]
fn the_version_is_clamped_and_defaults_to_the_paths() {
    let version = |settings, route, asked: Value| {
        negotiated(settings, route, json!({"protocol_version": asked}))["protocol_version"]
            .as_u64()
            .unwrap_or(2)
    };
    assert_eq!(version(json!({}), Route::RoomsV3, json!(1)), 2);
    assert_eq!(version(json!({}), Route::RoomsV2, json!(9)), 3);
    assert_eq!(version(json!({}), Route::RoomsV2, Value::Null), 2);
    assert_eq!(version(json!({}), Route::RoomsV3, Value::Null), 3);
    assert_eq!(
        version(
            json!({"protocol": {"min_protocol_version": 3}}),
            Route::RoomsV2,
            Value::Null
        ),
        3
    );
    assert_eq!(
        version(
            json!({"protocol": {"max_protocol_version": 2}}),
            Route::RoomsV3,
            json!(3)
        ),
        2
    );
}

#[test]
fn a_v2_client_is_not_raised_to_v3() {
    let mut world = World::new(json!({"protocol": {"min_protocol_version": 3}}));
    let conn = world.open(Route::RoomsV2);
    let answer = world.ask(
        conn,
        "Authenticate",
        json!({"app_id": "app", "protocol_version": 2}),
    );
    assert_eq!(
        answer,
        [
            "AuthenticationError UNSUPPORTED_PROTOCOL_VERSION",
            "close 1008"
        ]
    );
}

#[test]
fn formats_that_clients_reject_are_never_listed() {
    let settings = json!({"protocol": {"enable_rkyv_game_data": true}, "security": {"max_game_data_bytes": {"json": 9, "rkyv": 9}}});
    let info = negotiated(settings, Route::RoomsV3, json!({}));
    assert_eq!(info["game_data_formats"], json!(["json", "message_pack"]));
    assert_eq!(
        info["game_data_limits"],
        json!([{"encoding": "json", "max_bytes": 9}])
    );
}

#[test]
fn skipping_the_handshake_is_an_app_of_its_own() {
    let mut world = World::new(json!({}));
    let [first, second] = [(); 2].map(|()| world.open(Route::RoomsV2));
    assert_eq!(
        world.ask(first, "JoinRoom", seat("ROOM01", "A"))[0],
        "RoomJoined"
    );
    assert_eq!(
        world.ask(second, "JoinRoom", seat("ROOM01", "B")),
        ["RoomJoined"]
    );
    let named = world.connect(v3());
    assert_eq!(
        world.ask(named, "JoinRoom", seat("ROOM01", "C")),
        ["RoomJoinFailed ROOM_NOT_FOUND"]
    );
}

#[test]
fn listing_an_app_closes_the_server_to_others() {
    let mut world = World::new(json!({"security": {"allowed_apps": [{"app_id": "app"}]}}));
    let [skips, strange] = [(); 2].map(|()| world.open(Route::RoomsV3));
    assert_eq!(
        world.ask(skips, "JoinRoom", seat("ROOM01", "A")),
        ["Error MISSING_APP_ID", "close 1008"]
    );
    let answer = world.ask(strange, "Authenticate", json!({"app_id": "other"}));
    assert_eq!(answer, ["AuthenticationError INVALID_APP_ID", "close 1008"]);
    world.connect(v3());
}

#[test]
fn a_key_makes_tokens_required_and_each_works_once() {
    let key = |seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap();
    let hello = |seed, nonce: &str| {
        let claims = json!({"app_id": "app", "exp": UNIX_START + 360, "nonce": nonce});
        let signed = format!(
            "sfct_v1.{}",
            BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
        );
        let signature = BASE64_URL_SAFE_NO_PAD.encode(key(seed).sign(signed.as_bytes()));
        with(
            v3(),
            json!({"connect_token": format!("{signed}.{signature}")}),
        )
    };
    let mut world = World::new(
        json!({"security": {"connect_token": {"public_key": BASE64_STANDARD.encode(key(1).public_key())}}}),
    );
    world.connect(hello(1, "first"));
    world.wait(359);
    let conn = world.open(Route::RoomsV3);
    assert_eq!(
        world.ask(conn, "Authenticate", v3()),
        ["AuthenticationError CONNECT_TOKEN_REQUIRED"]
    );
    for refused in [hello(1, "first"), hello(2, "second"), hello(1, "")] {
        assert_eq!(
            world.ask(conn, "Authenticate", refused),
            ["AuthenticationError CONNECT_TOKEN_INVALID"]
        );
    }
    assert_eq!(
        world.ask(conn, "Authenticate", hello(1, "second"))[0],
        "Authenticated"
    );
}
