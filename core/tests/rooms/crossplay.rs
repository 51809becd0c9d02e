use lanternfish_core::{Closure, Peer, UdpEndpoint};
use serde_json::{Value, json};

use crate::world::{Player, World, seat, v2, v3, webrtc, with};

pub fn member(hello: Value) -> Value {
    with(
        hello,
        json!({"requested_capabilities": ["crossplay", "room_operation_ids"]}),
    )
}

fn world_with_udp() -> World {
    let mut world = World::new(json!({}));
    world.server.set_udp_endpoint(UdpEndpoint {
        port: 7777,
        ..UdpEndpoint::default()
    });
    world
}

/// Sends a Neon packet, and returns the type and recipient of each datagram that results.
pub fn packet(
    world: &mut World,
    from: Peer,
    [kind, sender, destination]: [u8; 3],
    payload: &[u8],
) -> Vec<(u8, Peer)> {
    let bytes = [&[0x45, 0x4e, 1, kind, 0, 0, sender, destination], payload].concat();
    world.datagrams.clear();
    world.call(|server, now, actions| _ = server.handle_datagram(now, from, &bytes, actions));
    world
        .datagrams
        .iter()
        .map(|(to, bytes)| (bytes[3], *to))
        .collect()
}

/// Whether the ticket was accepted.
pub fn redeem(world: &mut World, from: Peer, ticket: &Value) -> bool {
    let token: u64 = ticket["token"].as_str().unwrap().parse().unwrap();
    let (session, client) = (
        ticket["session_id"].as_i64().unwrap() as i32,
        ticket["client_id"].as_u64().unwrap() as u8,
    );
    let request = [&token.to_le_bytes()[..], &session.to_le_bytes(), &[client]].concat();
    packet(world, from, [0x0f, client, 1], &request).contains(&(0x02, from))
}

pub fn peer(port: u16) -> Peer {
    Peer::udp(([192, 0, 2, 1], port).into())
}

#[test]
fn only_members_get_tickets_and_rosters() {
    let mut world = World::new(json!({}));
    let a = world.join(member(v3()), "ROOM01", "A");
    let ticket = world.latest(a.conn, "RelayTicket");
    assert!(ticket["session_id"].as_i64().unwrap() < 0 && ticket.get("udp_port").is_none());
    assert_eq!(
        world.kinds(a.conn),
        [
            "RoomJoined",
            "LobbyStateChanged",
            "RelayTicket",
            "Lobby",
            "RelayRoster"
        ]
    );
    let plain = world.join(v3(), "ROOM01", "B");
    let old = world.join(member(v2()), "ROOM01", "C");
    assert_eq!(world.kinds(a.conn), ["PlayerJoined"; 2]);

    let endpoint = UdpEndpoint {
        host: Some("udp.example".into()),
        port: 9,
        dtls: true,
        certificate_sha256: Some([0x0a; 32]),
    };
    world.server.set_udp_endpoint(endpoint);
    let d = world.join(member(v3()), "ROOM01", "D");
    let second = world.latest(d.conn, "RelayTicket");
    let expected = json!({"client_id": 3, "udp_host": "udp.example", "udp_port": 9, "dtls": true, "certificate_sha256": "0a".repeat(32)});
    assert_eq!(
        second,
        with(ticket, with(expected, json!({"token": second["token"]})))
    );
    let peers = json!([{"player_id": a.id(), "client_id": 2, "epoch": 1}, {"player_id": d.id(), "client_id": 3, "epoch": 1}]);
    assert_eq!(
        world.latest(a.conn, "RelayRoster"),
        json!({"host": 2, "room_code": "ROOM01", "peers": peers})
    );
    assert_eq!(
        world.kinds(plain.conn),
        ["RoomJoined", "PlayerJoined", "PlayerJoined"]
    );
    assert_eq!(world.kinds(old.conn), ["RoomJoined", "PlayerJoined"]);
}

#[test]
fn an_encrypted_player_gets_only_encrypted_paths() {
    let mut world = world_with_udp();
    let ticket_of = |world: &mut World, encrypted, name| {
        world.encrypted = encrypted;
        let player = world.join(member(v3()), "ROOM01", name);
        world.latest(player.conn, "RelayTicket")
    };
    let without_dtls = ticket_of(&mut world, true, "A");
    assert!(without_dtls.get("udp_port").is_none());
    assert!(!redeem(&mut world, peer(1), &without_dtls));

    world.server.set_udp_endpoint(UdpEndpoint {
        port: 7777,
        certificate_sha256: Some([0x0a; 32]),
        ..UdpEndpoint::default()
    });
    let ticket = ticket_of(&mut world, true, "B");
    assert_eq!(
        (&ticket["udp_port"], &ticket["dtls"]),
        (&json!(7777), &json!(true))
    );
    assert_eq!(ticket["certificate_sha256"], "0a".repeat(32));
    assert!(!redeem(&mut world, peer(2), &ticket));
    assert!(redeem(&mut world, peer(2).with_dtls(1), &ticket));
    assert!(!redeem(&mut world, peer(2), &ticket));

    // A plain player may choose DTLS, and still fall back.
    let plain = ticket_of(&mut world, false, "C");
    assert_eq!(plain["dtls"], false);
    assert!(redeem(&mut world, peer(3).with_dtls(2), &plain));
    assert!(redeem(&mut world, peer(3), &plain));
}

#[test]
fn the_session_follows_its_host_and_voids_the_departed() {
    let mut world = world_with_udp();
    let players = ["A", "B", "C"].map(|name| world.join(member(v3()), "ROOM01", name));
    let tickets = players
        .each_ref()
        .map(|player| world.latest(player.conn, "RelayTicket"));
    assert!((0..3).all(|index| redeem(&mut world, peer(index + 1), &tickets[usize::from(index)])));
    assert_eq!(
        packet(&mut world, peer(3), [0x10, 4, 1], b"move"),
        [(0x10, peer(1))]
    );

    world.datagrams.clear();
    world.close(players[0].conn, Closure::Clean);
    assert_eq!(
        world
            .datagrams
            .iter()
            .filter(|(_, bytes)| bytes[3] == 0x0d)
            .count(),
        2
    );
    assert_eq!(
        packet(&mut world, peer(3), [0x10, 4, 1], b"move"),
        [(0x10, peer(2))]
    );
    assert!(!redeem(&mut world, peer(4), &tickets[0]));

    world.join(member(v3()), "ROOM01", "D");
    let back = world.reconnect(member(v3()), &players[0]);
    let ticket = world.latest(back.conn, "RelayTicket");
    assert_eq!(ticket["client_id"], 2);
    assert!(redeem(&mut world, peer(5), &ticket));
}

#[test]
fn the_heir_gets_the_checkpoint_then_authority_then_the_plan() {
    let mut world = world_with_udp();
    let star = || member(webrtc("host"));
    let [a, plain, heir, other] = world.room([star(), webrtc("host"), star(), star()]);
    world.start(&[&a, &plain, &heir, &other]);
    for (player, turn) in [(&a, 1), (&a, 2), (&heir, 3), (&plain, 4)] {
        let refused = world.ask(
            player.conn,
            "SetRoomState",
            json!({"state": {"turn": turn}}),
        ) == ["Error NOT_ROOM_AUTHORITY"];
        assert_eq!(refused, turn > 2);
    }
    world.clear();
    world.close(a.conn, Closure::Clean);
    assert_eq!(
        world.latest(heir.conn, "RoomState"),
        json!({"state": {"turn": 2}})
    );
    assert_eq!(world.latest(other.conn, "RelayRoster")["host"], 3);
    assert_eq!(world.latest(plain.conn, "SessionPlan")["host"], *heir.id());
    assert_eq!(
        world.kinds(heir.conn),
        [
            "PlayerLeft",
            "RoomState",
            "AuthorityChanged",
            "RelayRoster",
            "SessionPlan"
        ]
    );
    assert_eq!(
        world.kinds(plain.conn),
        ["PlayerLeft", "AuthorityChanged", "SessionPlan"]
    );
}

#[test]
fn any_way_of_gaining_authority_brings_a_member_the_checkpoint() {
    let mut world = world_with_udp();
    let [a, b, plain] = world.room([member(v3()), member(v3()), v3()]);
    world.send(a.conn, "SetRoomState", json!({"state": null}));
    let transfer = |world: &mut World, from: &Player, to: &Player| {
        world.clear();
        world.operate(
            from.conn,
            "TransferAuthority",
            json!({"player_id": to.id()}),
        );
        world.kinds(to.conn)
    };
    assert_eq!(
        transfer(&mut world, &a, &b),
        ["RoomState", "AuthorityChanged", "RelayRoster"]
    );
    assert_eq!(transfer(&mut world, &b, &plain), ["AuthorityChanged"]);
    world.send(plain.conn, "LeaveRoom", Value::Null);
    assert_eq!(
        world.latest(a.conn, "AuthorityChanged")["authority_player"],
        Value::Null
    );
    let claimed = world.ask(
        a.conn,
        "AuthorityRequest",
        json!({"become_authority": true}),
    );
    assert_eq!(
        claimed,
        ["AuthorityResponse", "RoomState", "AuthorityChanged"]
    );
}

#[test]
fn among_members_a_late_joiner_needs_no_webrtc() {
    for (second, answer) in [
        (member(webrtc("mesh")), "RoomJoined"),
        (webrtc("mesh"), "RoomJoinFailed ROOM_SESSION_INCOMPATIBLE"),
    ] {
        let mut world = world_with_udp();
        let [a, b] = world.room([member(webrtc("mesh")), second]);
        world.start(&[&a, &b]);
        let native = world.connect(member(v3()));
        assert_eq!(
            world.ask(native, "JoinRoom", seat("ROOM01", "N"))[0],
            answer
        );
        assert_eq!(
            world.latest(a.conn, "SessionPlan")["peers"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn client_ids_outlast_more_absent_players_than_there_are_ids() {
    let mut world = world_with_udp();
    world.room([member(v3())]);
    for _ in 0..300 {
        let visitor = world.join(member(v3()), "ROOM01", "V");
        let id = world.latest(visitor.conn, "RelayTicket")["client_id"]
            .as_u64()
            .unwrap();
        assert!((3..=254).contains(&id));
        world.close(visitor.conn, Closure::Clean);
    }
}

#[test]
fn a_late_answer_to_an_earlier_ping_does_not_spend_a_new_ticket() {
    let mut world = world_with_udp();
    let a = world.join(member(v3()), "ROOM01", "A");
    let first = world.latest(a.conn, "RelayTicket");
    assert!(redeem(&mut world, peer(1), &first));
    let (_, ping) = world.datagrams.pop().unwrap();
    assert_eq!(ping[3], 0x0b);
    world.wait(1);
    let back = crate::members::resume(&mut world, &a);
    let second = world.latest(back.conn, "RelayTicket");
    assert!(redeem(&mut world, peer(1), &second));
    packet(&mut world, peer(1), [0x0c, 2, 0], &ping[8..]);
    assert!(redeem(&mut world, peer(1), &second));
}

#[test]
fn a_neon_host_takes_no_members_path_on_a_server_that_stays_full() {
    let mut world = World::new(json!({"neon": {"max_peers": 2}}));
    for (port, name) in [(1, "A"), (2, "B"), (3, "C")] {
        let player = world.join(member(v3()), "ROOM01", name);
        let ticket = world.latest(player.conn, "RelayTicket");
        assert!(redeem(&mut world, peer(port), &ticket));
    }
    let register = [&7_i32.to_le_bytes()[..], &[1; 8]].concat();
    let answer = packet(&mut world, peer(9), [0x06, 1, 0], &register);
    assert_eq!(answer, [(0x03, peer(9))]);
}
