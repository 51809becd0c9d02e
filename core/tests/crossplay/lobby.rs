//! Users, properties, matches and the clock.

use lanternfish_core::Time;
use lanternfish_core::crossplay::{Client, ClientConfig, ClientError, CloseReason, Event, To};
use lanternfish_core::rooms::wire::ErrorCode;
use serde_json::{Value, json};

use crate::world::{Faults, World, refusal, secs};

fn changed(changes: Value) -> Event {
    Event::PropertiesChanged(serde_json::from_value(changes).unwrap())
}

fn room_id(world: &World, player: usize) -> lanternfish_core::rooms::wire::Uuid {
    world.players[player].client.room().unwrap().id
}

#[test]
fn a_joiner_has_every_property_and_the_time_before_it_is_told_that_it_has_joined() {
    let mut world = World::new();
    let create = ClientConfig::create("coop-1.2.0", "Ada")
        .properties(json!({"map": "reef"}))
        .player_properties(r#"{"team": "red"}"#);
    world.seat_with(create, Faults::default());
    let join = ClientConfig::join("coop-1.2.0", &world.code(), "Bo");
    world.add(join, Faults::default());
    world.until(secs(1.0), |world| !world.players[1].events.is_empty());
    let (host, joiner) = (world.id(0), &world.players[1].client);
    let room = joiner.room().unwrap();
    assert_eq!(room.properties["map"], "reef");
    assert_eq!(room.member(host).unwrap().properties["team"], "red");
    assert!(joiner.time(world.now).is_some());
}

#[test]
fn all_see_the_same_writes_in_the_same_order() {
    let mut world = World::room_of(3).settled();
    let player = world.id(1);
    let writes = [json!({"map": "reef", "round": 1}), json!({"map": null})];
    for write in &writes {
        world.client(0).set_properties(write).unwrap();
    }
    world
        .client(1)
        .set_player_properties(json!({"team": "red"}))
        .unwrap();
    world.run(secs(1.0));
    let changes = serde_json::from_value(json!({"team": "red"})).unwrap();
    let mut expected = Vec::from(writes.map(changed));
    expected.push(Event::PlayerPropertiesChanged { player, changes });
    for player in 0..3 {
        let mut events = world.take_events(player);
        events.retain(|event| !matches!(event, Event::Response { .. }));
        assert_eq!(events, expected);
        assert_eq!(
            json!(*world.client(player).room().unwrap().properties),
            json!({"round": 1})
        );
    }
}

#[test]
fn a_write_is_refused_by_name_and_changes_nothing() {
    let mut world = World::room_of(2).settled();
    let stale = world
        .client(0)
        .set_properties_if(r#"{"turn": 2}"#, r#"{"turn": 1}"#)
        .unwrap();
    assert_eq!(
        refusal(world.response(0, stale)),
        ErrorCode::PropertyConflict
    );
    let not_host = world.client(1).set_properties(json!({"turn": 2})).unwrap();
    assert_eq!(
        refusal(world.response(1, not_host)),
        ErrorCode::NotRoomAuthority
    );
    let large = world
        .client(1)
        .set_player_properties(json!({"bio": "x".repeat(3000)}))
        .unwrap();
    assert_eq!(
        refusal(world.response(1, large)),
        ErrorCode::InvalidProperties
    );
    let array = world.client(0).set_properties("[1]");
    assert!(matches!(array, Err(ClientError::NotAnObject(_))));
    assert!(world.client(1).room().unwrap().properties.is_empty());

    let first = world
        .client(0)
        .set_properties_if(r#"{"turn": 1}"#, r#"{"turn": null}"#)
        .unwrap();
    assert_eq!(world.response(0, first), Ok(()));
    let mistyped = ClientConfig::quick_match("game", "Ada").filter("{mode: horde}");
    assert!(Client::new(mistyped, [0; 32], Time::ZERO).is_err());
}

#[test]
fn a_match_ends_after_the_hosts_messages_and_another_starts_with_the_same_room() {
    let mut world = World::room_of(2).settled();
    let code = world.code();
    world.client(0).start_game_now().unwrap();
    world.time_until(1, &Event::Started);
    world.players[1].faults.loss = 12;
    world.send_reliable(0, To::Everyone, &[7; 100_000]);
    world.client(0).end_game().unwrap();
    world.client(0).start_game_now().unwrap();
    world.run(secs(5.0));
    assert!(matches!(
        world.take_events(1)[..],
        [
            Event::Started,
            Event::Message { .. },
            Event::Ended,
            Event::Started
        ]
    ));
    let room = world.client(1).room().unwrap();
    assert_eq!(
        (&room.code, room.started, room.info.matches),
        (&code, true, 2)
    );
}

#[test]
fn what_changed_during_an_outage_comes_as_the_same_events() {
    let mut world = World::room_of(2);
    world
        .client(0)
        .set_properties(json!({"map": "reef", "old": 1}))
        .unwrap();
    world.client(0).start_game_now().unwrap();
    let mut world = world.settled();
    world.players[1].faults.tcp_cut = true;
    let host = world.client(0);
    host.end_game().unwrap();
    host.set_properties(json!({"map": "trench", "old": null}))
        .unwrap();
    host.set_locked(true).unwrap();
    host.start_game_now().unwrap();
    world.run(secs(10.0));
    world.players[1].faults.tcp_cut = false;
    world.time_until(1, &Event::Started);
    let properties = changed(json!({"map": "trench", "old": null}));
    let missed = [
        properties,
        Event::OptionsChanged,
        Event::Ended,
        Event::Started,
    ];
    assert_eq!(world.take_events(1)[2..], missed);
}

#[test]
fn strangers_meet_only_with_the_same_version_and_a_filter_that_fits() {
    let mut world = World::new();
    let mut enter = |version, filter: Value| {
        let config = ClientConfig::quick_match("game", "Player").version(version);
        let player = world.seat_with(config.filter(filter), Faults::default());
        room_id(&world, player)
    };
    let first = enter("1", json!({"mode": "horde"}));
    assert_eq!(enter("1", json!({"mode": ["horde", "duel"]})), first);
    assert_ne!(enter("1", json!({"mode": "duel"})), first);
    assert_ne!(enter("2", json!({"mode": "horde"})), first);

    let by_code = ClientConfig::join("game", &world.code(), "Bo").version("7.1");
    let (code, reason) = world.refusal_of(by_code);
    assert!(code == ErrorCode::VersionMismatch && reason.contains("7.1"));
}

#[test]
fn only_the_same_version_resumes_a_seat() {
    let mut world = World::new();
    world.seat_with(
        ClientConfig::create("game", "Ada").version("1.2"),
        Faults::default(),
    );
    let saved = world.client(0).credentials().unwrap().to_string();
    world.kill_process(0);
    let resume = ClientConfig::resume(saved.parse().unwrap());
    let (code, reason) = world.refusal_of(resume.clone().version("1.3"));
    assert!(code == ErrorCode::VersionMismatch && reason.contains("1.2") && reason.contains("1.3"));
    let again = world.seat_with(resume.version("1.2"), Faults::default());
    assert_eq!(world.client(again).credentials().unwrap().version(), "1.2");
}

#[test]
fn a_party_keeps_its_seats_from_strangers() {
    let mut world = World::new();
    let stranger = ClientConfig::quick_match("game", "Player").max_players(2);
    let friend = stranger.clone().party("ours", 2);
    for config in [friend.clone(), stranger, friend] {
        world.seat_with(config, Faults::default());
    }
    assert_ne!(room_id(&world, 0), room_id(&world, 1));
    assert_eq!(room_id(&world, 0), room_id(&world, 2));
}

#[test]
fn a_chosen_code_leads_to_one_room_until_it_is_locked() {
    let mut world = World::new();
    let config = ClientConfig::join_or_create("game", " friday-night ", "Player");
    (0..2).for_each(|_| _ = world.seat_with(config.clone(), Faults::default()));
    assert_eq!(room_id(&world, 0), room_id(&world, 1));
    world.client(0).set_locked(true).unwrap();
    world.time_until(1, &Event::OptionsChanged);
    assert!(world.client(1).room().unwrap().info.locked);
    assert_eq!(world.refusal_of(config).0, ErrorCode::RoomLocked);
}

#[test]
fn a_ban_shows_its_reason_and_bars_the_user_until_it_is_lifted() {
    let mut world = World::room_of(1);
    let join = ClientConfig::join("game", &world.code(), "Bo").identity("a secret that Bo keeps");
    (0..2).for_each(|_| _ = world.seat_with(join.clone(), Faults::default()));
    let [first, second] = [1, 2].map(|player| world.id(player));
    let members = &world.client(0).room().unwrap().members;
    assert_eq!(members[&first].user, members[&second].user);
    assert!(!members[&first].user.contains("secret"));

    world.client(0).ban(first, "cheating").unwrap();
    let reason = "cheating".into();
    assert_eq!(world.ending(1), CloseReason::Banned { reason });
    assert_eq!(world.refusal_of(join.clone()).0, ErrorCode::Banned);
    let lifted = world.client(0).unban(first).unwrap();
    assert_eq!(world.response(0, lifted), Ok(()));
    world.seat_with(join, Faults::default());
}

#[test]
fn the_clock_is_shared_and_runs_on_through_an_outage_and_a_change_of_host() {
    let mut world = World::room_of(3);
    let mut before = None;
    for step in 0..2000 {
        world.players[0].faults.cut = (500..1500).contains(&step);
        world.run(secs(0.01));
        let times = [0, 1, 2].map(|player| world.players[player].client.time(world.now).unwrap());
        assert!(
            times
                .iter()
                .all(|time| time.abs_diff(times[0]) < secs(0.001))
        );
        assert!(before.replace(times[0]) < before);
    }
    assert!(world.client(1).is_host());
}
