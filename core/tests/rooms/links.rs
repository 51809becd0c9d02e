//! Which members the server pairs for direct links, and whose signals it passes on.

use lanternfish_core::UdpEndpoint;
use serde_json::{Value, json};

use crate::crossplay::member;
use crate::members::{request, resume};
use crate::world::{Player, World, v2, v3, webrtc, with};

fn agreeing(topology: &str, public_rooms: bool) -> Value {
    let links = json!({"topology": topology, "public_rooms": public_rooms});
    with(member(v3()), json!({"links": links}))
}

fn join<const N: usize>(world: &mut World, hellos: [Value; N]) -> [Player; N] {
    let mut names = (0..).map(|number| format!("P{number}"));
    hellos.map(|hello| world.join(hello, "ROOM01", &names.next().unwrap()))
}

/// The peers in a player's latest plan, and whether it offers to each.
fn peers(world: &World, player: &Player) -> Vec<(Value, bool)> {
    let plan = world.latest(player.conn, "LinkPlan");
    let peer = |it: &Value| (it["player_id"].clone(), it["initiate"] == true);
    plan["peers"].as_array().unwrap().iter().map(peer).collect()
}

fn is_signalled(world: &mut World, from: &Player, to: &Player) -> bool {
    world.take(to.conn);
    let signal = json!({"to": to.id(), "signal": {"IceCandidate": "192.0.2.1"}});
    world.send(from.conn, "Signal", signal);
    world.kinds(to.conn) == ["Signal"]
}

#[test]
fn members_that_agree_are_paired_in_the_lobby_and_under_a_relay_plan() {
    let turn =
        json!({"enabled": true, "static_auth_secret": "s".repeat(32), "urls": ["turns:t.test"]});
    let mut world = World::new(json!({"turn": turn}));
    world.server.set_udp_endpoint(UdpEndpoint {
        host: Some("192.0.2.1".into()),
        port: 7777,
        ..UdpEndpoint::default()
    });
    let mesh = || agreeing("mesh", false);
    let hellos = [mesh(), mesh(), member(webrtc("mesh")), webrtc("mesh"), v2()];
    let [a, b, unwilling, stock, old] = join(&mut world, hellos);
    let a_offers = a.id().as_str() < b.id().as_str();
    assert_eq!(peers(&world, &a), [(b.id().clone(), a_offers)]);
    assert_eq!(peers(&world, &b), [(a.id().clone(), !a_offers)]);
    let servers = &world.latest(a.conn, "LinkPlan")["ice_servers"];
    assert_eq!(servers[0]["urls"][0], "stun:192.0.2.1:7777");
    assert!(servers[1]["credential"].is_string());
    assert!(is_signalled(&mut world, &a, &b));

    world.start(&[&a, &b, &unwilling, &stock, &old]);
    assert_eq!(world.latest(stock.conn, "SessionPlan")["topology"], "relay");
    for other in [&unwilling, &stock, &old] {
        assert!(!world.kinds(other.conn).contains(&"LinkPlan".into()));
        assert!(!is_signalled(&mut world, &a, other) && !is_signalled(&mut world, other, &a));
    }
    assert!(is_signalled(&mut world, &b, &a));
    // Its new socket agrees to nothing.
    let b = resume(&mut world, &b);
    assert!(!is_signalled(&mut world, &a, &b));
}

#[test]
fn a_room_that_was_ever_public_pairs_only_those_who_asked() {
    let mut world = World::new(json!({}));
    let [host, asked, wary] = join(
        &mut world,
        [true, true, false].map(|it| agreeing("mesh", it)),
    );
    assert_eq!(peers(&world, &wary).len(), 2);
    request(
        &mut world,
        &host,
        1,
        json!({"SetOptions": {"public": true}}),
    );
    assert_eq!(peers(&world, &wary), []);
    assert_eq!(peers(&world, &asked).len(), 1);

    request(
        &mut world,
        &host,
        2,
        json!({"SetOptions": {"public": false}}),
    );
    let late = world.join(agreeing("mesh", false), "ROOM01", "Late");
    assert_eq!(world.latest(late.conn, "LinkPlan"), json!({"peers": []}));
    assert!(!is_signalled(&mut world, &wary, &host) && !is_signalled(&mut world, &host, &wary));
}

#[test]
fn the_operator_or_a_member_can_ask_for_a_star_or_for_nothing() {
    for (session, topology, links) in [
        (json!({"default_topology": "host"}), "mesh", 1),
        (json!({}), "host", 1),
        (json!({"default_topology": "relay"}), "mesh", 0),
        (json!({"enable_webrtc": false}), "mesh", 0),
    ] {
        let mut world = World::new(json!({"session": session}));
        let hellos = ["mesh", topology, "mesh"].map(|it| agreeing(it, false));
        let [host, client, other] = join(&mut world, hellos);
        assert_eq!(
            peers(&world, &client),
            vec![(host.id().clone(), true); links]
        );
        assert!(!is_signalled(&mut world, &client, &other));
    }
}

#[test]
fn sixteen_members_get_links_and_the_next_takes_a_place_that_is_freed() {
    let mut world = World::new(json!({}));
    let conn = world.connect(agreeing("mesh", false));
    let seat = with(
        crate::world::seat("ROOM01", "Host"),
        json!({"max_players": 20}),
    );
    world.send(conn, "JoinRoom", seat);
    let others = join(&mut world, [(); 16].map(|()| agreeing("mesh", false)));
    assert_eq!(peers(&world, &others[14]).len(), 15);
    assert_eq!(peers(&world, &others[15]), []);
    world.send(others[0].conn, "LeaveRoom", Value::Null);
    assert_eq!(peers(&world, &others[15]).len(), 15);
}
