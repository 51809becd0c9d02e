//! A member outlives its sockets: who is away, and who is the host.

use std::time::Duration;

use lanternfish_core::Closure;
use serde_json::{Value, json};

use crate::crossplay::{member, packet, peer, redeem};
use crate::world::{Player, World, seat, v3, with};

fn three() -> (World, [Player; 3]) {
    let mut world = World::new(json!({}));
    let players = world.room([member(v3()), member(v3()), member(v3())]);
    (world, players)
}

/// Lets time pass while these members' games run.
pub fn play(world: &mut World, millis: u64, running: &[&Player]) {
    for _ in 0..millis / 100 {
        world.advance(Duration::from_millis(100));
        for player in running {
            world.send(player.conn, "Heartbeat", json!({"id": 0}));
        }
    }
}

/// What a player has been told, without heartbeats. A roster is its host and who is away.
pub fn news(world: &mut World, player: &Player) -> Vec<String> {
    let describe = |sent: &crate::world::Sent| match sent.kind().as_str() {
        "RelayRoster" => {
            let roster = sent.json()["data"].take();
            let peers = roster["peers"].as_array().unwrap().iter();
            let away: Vec<_> = peers
                .filter(|it| it["away"] == true)
                .map(|it| it["client_id"].as_u64().unwrap())
                .collect();
            format!("host {} away {away:?}", roster["host"])
        }
        kind => kind.into(),
    };
    let all = world.take(player.conn);
    let is_news = |kind: &String| {
        !["Heartbeat", "Lobby", "MemberInfo"]
            .iter()
            .any(|it| kind.starts_with(it))
    };
    all.iter().map(describe).filter(is_news).collect()
}

pub fn resume(world: &mut World, player: &Player) -> Player {
    let conn = world.connect(member(v3()));
    world.send(conn, "Resume", player.credentials());
    Player {
        conn,
        snapshot: world.latest(conn, "Reconnected"),
    }
}

pub fn request(world: &mut World, player: &Player, id: u32, request: Value) -> String {
    let answers = world.ask(
        player.conn,
        "Request",
        json!({"id": id, "request": request}),
    );
    answers.last().unwrap().clone()
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_host_that_is_back_within_two_seconds_is_not_missed() {
    let (mut world, [a, b, c]) = three();
    world.close(a.conn, Closure::Lost);
    play(&mut world, 2000, &[&b, &c]);
    let back = resume(&mut world, &a);
    assert_eq!(back.credentials(), a.credentials());
    assert_eq!(
        news(&mut world, &back),
        ["Reconnected", "RelayTicket", "host 2 away []"]
    );
    play(&mut world, 10_000, &[&back, &b, &c]);
    assert_eq!(news(&mut world, &b), NOTHING);
}

#[test]
fn a_host_without_its_socket_stays_while_its_path_is_heard() {
    let mut world = World::new(json!({}));
    let a = world.join(member(v3()), "ROOM01", "A");
    let ticket = world.latest(a.conn, "RelayTicket");
    let [b] = world.room([member(v3())]);
    assert!(redeem(&mut world, peer(1), &ticket));
    world.close(a.conn, Closure::Lost);
    let ping = |world: &mut World| packet(world, peer(1), [0x0b, 2, 2], &[0; 8]);
    for _ in 0..40 {
        play(&mut world, 500, &[&b]);
        assert_eq!(ping(&mut world), [(0x0b, peer(1))]);
    }
    assert_eq!(news(&mut world, &b), NOTHING);
    play(&mut world, 2600, &[&b]);
    assert_eq!(
        news(&mut world, &b),
        ["AuthorityChanged", "host 3 away [2]"]
    );
    ping(&mut world);
    world.wait(0);
    assert_eq!(news(&mut world, &b), ["host 3 away []"]);
}

#[test]
fn a_blocked_host_is_away_within_three_seconds_and_keeps_the_role_for_its_timeout() {
    for announced in [false, true] {
        let (mut world, [a, b, c]) = three();
        if announced {
            world.sockets[a.conn.0 as usize].ignores_pings = true;
            world.send(a.conn, "Heartbeat", json!({"id": 1, "activity": "paused"}));
        }
        play(&mut world, 3000, &[&b, &c]);
        assert_eq!(news(&mut world, &b), ["host 2 away [2]"]);
        play(&mut world, 16_000, &[&b, &c]);
        play(&mut world, 100, &[&a, &b, &c]);
        assert_eq!(news(&mut world, &b), ["host 2 away []"]);
    }
}

#[test]
fn the_heir_of_a_blocked_host_is_one_that_responds_and_the_host_hears_so_first() {
    let (mut world, [a, b, c]) = three();
    assert_eq!(
        request(&mut world, &a, 1, json!({"SaveCheckpoint": [1]})),
        "Response"
    );
    play(&mut world, 29_900, &[&c]);
    assert_eq!(news(&mut world, &c), ["host 2 away [2, 3]"]);
    play(&mut world, 100, &[&c]);
    assert_eq!(
        news(&mut world, &c),
        ["RoomState", "AuthorityChanged", "host 4 away [2, 3]"]
    );
    world.send(a.conn, "Heartbeat", json!({"id": 1}));
    assert_eq!(world.latest(a.conn, "RelayRoster")["host"], 4);
    assert_eq!(world.kinds(a.conn).last().unwrap(), "HeartbeatAck");
    assert_eq!(
        request(&mut world, &a, 2, json!({"Kick": {"player_id": b.id()}})),
        "Response NOT_ROOM_AUTHORITY"
    );
}

#[test]
fn each_failure_moves_the_role_in_its_own_time() {
    type Failure = fn(&mut World, &Player);
    let failures: [(Failure, u64); 4] = [
        (
            |world, a| world.send(a.conn, "Heartbeat", json!({"id": 1, "activity": "frozen"})),
            0,
        ),
        (|world, a| world.close(a.conn, Closure::GoingAway), 0),
        (|world, a| world.close(a.conn, Closure::Lost), 2500),
        (
            |world, a| world.sockets[a.conn.0 as usize].ignores_pings = true,
            5000,
        ),
    ];
    for (fail, millis) in failures {
        let (mut world, [a, b, c]) = three();
        fail(&mut world, &a);
        if millis > 0 {
            play(&mut world, millis - 100, &[&b, &c]);
            assert!(!news(&mut world, &b).contains(&"AuthorityChanged".into()));
            play(&mut world, 100, &[&b, &c]);
        }
        assert_eq!(
            news(&mut world, &b),
            ["AuthorityChanged", "host 3 away [2]"]
        );
    }
}

#[test]
fn a_reloaded_page_has_ten_seconds_and_any_other_away_member_two_minutes() {
    for (closure, millis) in [(Closure::GoingAway, 10_000), (Closure::Lost, 122_500)] {
        let (mut world, [a, b, c]) = three();
        world.close(c.conn, closure);
        play(&mut world, millis - 100, &[&a, &b]);
        assert_eq!(news(&mut world, &b), ["host 2 away [4]"]);
        play(&mut world, 100, &[&a, &b]);
        assert_eq!(news(&mut world, &b), ["PlayerLeft", "host 2 away []"]);
        let back = resume(&mut world, &c);
        assert_ne!(back.credentials(), c.credentials());
        assert_eq!(world.latest(b.conn, "RelayRoster")["peers"][2]["epoch"], 2);
    }
}

#[test]
fn a_new_process_takes_the_seat_but_nobody_is_host_while_the_old_one_may_think_so() {
    let mut world = World::new(json!({}));
    let [a, b, plain] = world.room([member(v3()), member(v3()), v3()]);
    let back = world.reconnect(member(v3()), &a);
    assert_eq!(news(&mut world, &a), ["close 1000"]);
    assert_eq!(
        news(&mut world, &b),
        ["AuthorityChanged", "PlayerReconnected", "host 0 away []"]
    );
    assert_eq!(
        news(&mut world, &plain),
        [
            "PlayerLeft",
            "AuthorityChanged",
            "PlayerJoined",
            "PlayerReconnected"
        ]
    );
    play(&mut world, 2500, &[&back, &b]);
    assert_eq!(news(&mut world, &b), ["AuthorityChanged", "host 3 away []"]);
}

#[test]
fn the_next_member_of_an_emptied_room_has_its_checkpoint_and_every_power() {
    let mut world = World::new(json!({}));
    let [a] = world.room([member(v3())]);
    let state = "x".repeat(200_000);
    assert_eq!(
        request(&mut world, &a, 1, json!({"SaveCheckpoint": state})),
        "Response"
    );
    assert_eq!(
        request(
            &mut world,
            &a,
            2,
            json!({"SaveCheckpoint": "x".repeat(300_000)})
        ),
        "Response MESSAGE_TOO_LARGE"
    );
    world.send(a.conn, "LeaveRoom", Value::Null);
    let b = world.join(member(v3()), "ROOM01", "P0");
    assert_eq!(world.latest(b.conn, "RoomState")["state"], state);
    assert_eq!(
        news(&mut world, &b),
        [
            "RoomJoined",
            "RelayTicket",
            "RoomState",
            "AuthorityChanged",
            "host 3 away []"
        ]
    );
    assert_eq!(
        request(&mut world, &b, 1, json!({"Start": {"force": true}})),
        "Response"
    );
}

#[test]
fn a_request_that_is_repeated_after_an_outage_takes_effect_once() {
    let (mut world, [a, b, c]) = three();
    let requests = [
        (json!("RegenerateCode"), "Response"),
        (json!({"Start": {}}), "Response GAME_START_NOT_READY"),
        (
            json!({"Ban": {"player_id": c.id(), "reason": "no cheating"}}),
            "Response",
        ),
    ];
    let mut host = a;
    for _ in 0..2 {
        world.clear();
        for (id, (asked, answer)) in (1..).zip(&requests) {
            assert_eq!(request(&mut world, &host, id, asked.clone()), *answer);
        }
        world.close(host.conn, Closure::Lost);
        host = resume(&mut world, &host);
    }
    assert_eq!(news(&mut world, &b), NOTHING);
    assert_ne!(
        world.latest(host.conn, "RelayRoster")["room_code"],
        "ROOM01"
    );
    let conn = world.connect(member(v3()));
    world.send(conn, "Resume", c.credentials());
    assert_eq!(
        world.latest(conn, "ReconnectionFailed BANNED")["reason"],
        "no cheating"
    );
}

#[test]
fn a_repeated_join_finds_its_room_and_seat() {
    let mut world = World::new(json!({}));
    let key = json!({"key": "00000000-0000-4000-8000-00000000000a"});
    let join = json!({"game_name": "demo", "player_name": "A", "member_options": key});
    let snapshots = [(); 2].map(|()| {
        let conn = world.connect(member(v3()));
        world.send(conn, "JoinRoom", join.clone());
        world.latest(conn, "RoomJoined")
    });
    assert_eq!(snapshots[0]["player_id"], snapshots[1]["player_id"]);
    assert_eq!(
        world
            .server
            .rooms()
            .map(|it| it.players.len())
            .collect::<Vec<_>>(),
        [1]
    );
}

#[test]
fn a_name_is_any_printable_text_unless_the_operator_has_a_rule() {
    let answer = |settings: Value, name: &str| {
        let mut world = World::new(settings);
        world.join(member(v3()), "ROOM01", "Player");
        let conn = world.connect(member(v3()));
        world.ask(conn, "JoinRoom", seat("ROOM01", name)).remove(0)
    };
    let family = "👩‍👩‍👧‍👦".repeat(32);
    for name in [
        "O'Brien",
        "Ada#1234",
        "Александр Иванович",
        "山田　太郎",
        &family,
        "Player",
        " Ada ",
    ] {
        assert_eq!(answer(json!({}), name), "RoomJoined", "{name}");
    }
    for name in ["", " \u{200b}", "a\nb", "a\u{202e}b", &"é".repeat(33)] {
        assert_eq!(
            answer(json!({}), name),
            "RoomJoinFailed INVALID_PLAYER_NAME",
            "{name:?}"
        );
    }
    let rule = json!({"protocol": {"max_player_name_length": 8}});
    assert_eq!(
        answer(rule, "Ada Lovelace"),
        "RoomJoinFailed INVALID_PLAYER_NAME"
    );
}

#[test]
fn a_client_with_another_packet_format_is_told_to_update() {
    let mut world = World::new(json!({}));
    world.room([member(with(v3(), json!({"packet_format": 2})))]);
    let conn = world.connect(member(v3()));
    world.send(conn, "JoinRoom", seat("ROOM01", "Old"));
    let reason = world.latest(conn, "RoomJoinFailed CLIENT_INCOMPATIBLE")["reason"].take();
    assert!(reason.as_str().unwrap().ends_with("update your game"));
}

#[test]
fn a_member_may_resume_in_a_drain_and_learns_of_a_restart() {
    let (mut world, [a, b, _]) = three();
    world.call(|server, now, actions| server.drain(now, actions));
    world.close(a.conn, Closure::Lost);
    let conn = world.open(lanternfish_core::Route::RoomsV3);
    world.send(conn, "Authenticate", member(v3()));
    assert!(
        world
            .ask(conn, "Resume", a.credentials())
            .contains(&"Reconnected".into())
    );
    assert!(!news(&mut world, &b).contains(&"PlayerLeft".into()));

    let mut world = World::seeded(json!({}), 2);
    let conn = world.connect(member(v3()));
    assert_eq!(
        world.ask(conn, "Resume", a.credentials()),
        ["ReconnectionFailed SERVER_RESTARTED"]
    );
}
