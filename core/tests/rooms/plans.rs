use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lanternfish_core::UdpEndpoint;
use lanternfish_core::rooms::PlanKind;
use ring::hmac;
use serde_json::{Value, json};

use crate::world::{Player, UNIX_START, World, v3, webrtc, with};

fn signal(world: &mut World, from: &Player, to: &Player) -> Vec<String> {
    world.ask(
        from.conn,
        "Signal",
        json!({"to": to.id(), "signal": {"Offer": "sdp"}}),
    )
}

#[test]
fn signals_follow_the_plans_links_and_get_its_generation() {
    let mut world = World::new(json!({}));
    let [host, b, c] = world.room([webrtc("host"), webrtc("host"), webrtc("host")]);
    world.start(&[&host, &b, &c]);
    let generation = world.latest(host.conn, "SessionPlan")["generation"].take();
    assert_eq!(
        signal(&mut world, &b, &c),
        ["Error SIGNAL_TARGET_NOT_FOUND"]
    );
    assert!(signal(&mut world, &b, &host).is_empty());
    assert_eq!(world.latest(host.conn, "Signal")["generation"], generation);
    world.send(
        b.conn,
        "TransportStatus",
        json!({"transport": "webrtc", "connected": false}),
    );
    let counters = world.server.counters().rooms;
    assert_eq!(
        (counters.plans.get(PlanKind::HostWebrtc), counters.fallbacks),
        (1, 1)
    );
}

#[test]
fn a_relay_plan_has_no_links_to_signal_over() {
    let mut world = World::new(json!({"session": {"game_topology_mappings": {"demo": "relay"}}}));
    let [a, b] = world.room([webrtc("mesh"), webrtc("mesh")]);
    world.start(&[&a, &b]);
    assert_eq!(world.latest(a.conn, "SessionPlan")["topology"], "relay");
    assert_eq!(
        signal(&mut world, &a, &b),
        ["Error SIGNAL_TARGET_NOT_FOUND"]
    );
}

#[test]
fn another_apps_players_are_as_unknown_as_nobody() {
    let mut world = World::new(json!({}));
    let [a] = world.room([webrtc("mesh")]);
    let stranger = world.join(
        with(webrtc("mesh"), json!({"app_id": "other"})),
        "ROOM02",
        "S",
    );
    assert_eq!(
        signal(&mut world, &a, &stranger),
        ["Error SIGNAL_TARGET_NOT_FOUND"]
    );
}

#[test]
fn a_player_who_returns_without_the_capabilities_is_left_out_of_links() {
    let mut world = World::new(json!({"turn": {"stun_urls": ["stun:stun.example"]}}));
    let [a, b] = world.room([webrtc("mesh"), webrtc("mesh")]);
    world.start(&[&a, &b]);
    let b = world.reconnect(v3(), &b);
    let [own, other] = [&b, &a].map(|player| world.latest(player.conn, "SessionPlan"));
    assert_eq!(
        (&own["topology"], own.get("ice_servers")),
        (&json!("mesh"), None)
    );
    assert_eq!([&own["peers"], &other["peers"]], [&json!([]); 2]);
}

#[test]
fn by_default_the_only_ice_server_is_this_one() {
    for (host, url) in [
        (None, "stun:game.example:7777"),
        (Some("2001:db8::1"), "stun:[2001:db8::1]:7777"),
    ] {
        let mut world = World::new(json!({}));
        assert_eq!(
            world
                .join(webrtc("mesh"), "ROOM01", "A")
                .snapshot
                .get("ice_servers"),
            None
        );
        world.server.set_udp_endpoint(UdpEndpoint {
            host: host.map(Into::into),
            port: 7777,
            ..UdpEndpoint::default()
        });
        assert_eq!(
            world.join(webrtc("mesh"), "ROOM01", "B").snapshot["ice_servers"],
            json!([{"urls": [url]}])
        );
    }
}

#[test]
fn turn_credentials_are_signed_for_one_player_and_only_for_webrtc() {
    let mut world = World::new(
        json!({"turn": {"enabled": true, "static_auth_secret": "secret", "urls": ["turn:turn.example"]}}),
    );
    let [a, b] = world.room([webrtc("mesh"), v3()]);
    let username = format!("{}:{}", UNIX_START + 3600, a.id().as_str().unwrap());
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, b"secret"),
        username.as_bytes(),
    );
    let server = json!({"urls": ["turn:turn.example"], "username": username, "credential": BASE64_STANDARD.encode(tag)});
    assert_eq!(
        (&a.snapshot["ice_servers"], &b.snapshot["ice_servers"]),
        (&json!([server]), &Value::Null)
    );
    world.start(&[&a, &b]);
    assert_eq!(world.latest(a.conn, "SessionPlan").get("ice_servers"), None);
}

#[test]
fn custom_connection_info_keeps_its_text_and_a_readable_depth() {
    let mut world = World::new(json!({}));
    let [a] = world.room([v3()]);
    let provide = |data: &str| {
        format!(
            r#"{{"data":{{"connection_info":{{"data":{data},"type":"custom"}}}},"type":"ProvideConnectionInfo"}}"#
        )
    };
    world.frame(
        a.conn,
        lanternfish_core::Frame::Text(&provide("0.21291890726713458")),
    );
    world.frame(
        a.conn,
        lanternfish_core::Frame::Text(&provide(&("[".repeat(121) + &"]".repeat(121)))),
    );
    assert_eq!(world.kinds(a.conn), ["Error INVALID_INPUT"]);
    world.start(&[&a]);
    assert!(format!("{:?}", world.take(a.conn)).contains("0.21291890726713458"));
}

#[test]
fn a_signal_after_a_match_does_not_pass_for_one_of_its_plan() {
    let mut world = World::new(json!({}));
    let host = crate::crossplay::member(webrtc("host"));
    let [host, b, c] = world.room([host, webrtc("host"), webrtc("host")]);
    world.start(&[&host, &b, &c]);
    let generation = world.latest(host.conn, "SessionPlan")["generation"].take();
    crate::members::request(&mut world, &host, 1, json!("End"));
    let signal = json!({"to": c.id(), "generation": generation, "signal": {"Offer": "sdp"}});
    world.send(b.conn, "Signal", signal);
    assert_ne!(world.latest(c.conn, "Signal")["generation"], generation);
}
