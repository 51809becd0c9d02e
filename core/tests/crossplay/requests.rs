//! Every request takes effect once, or says why not.

use lanternfish_core::crossplay::{ClientConfig, ClientError, Event, RequestError};
use lanternfish_core::rooms::wire::ErrorCode;

use crate::world::{Faults, World, refusal, secs};

#[test]
fn the_lobby_is_run_by_ordinary_calls_and_told_in_typed_events() {
    let mut world = World::room_of(2).settled();
    let player = world.id(1);
    let ready = world.client(1).set_ready(true).unwrap();
    assert_eq!(world.response(1, ready), Ok(()));
    let early = world.client(0).start_game().unwrap();
    assert_eq!(
        refusal(world.response(0, early)),
        ErrorCode::GameStartNotReady
    );
    let forbidden = world.client(1).start_game_now().unwrap();
    assert!(world.response(1, forbidden).is_err());
    let start = world.client(0).start_game_now().unwrap();
    assert_eq!(world.response(0, start), Ok(()));

    let mut events = world.take_events(1);
    events.retain(|event| !matches!(event, Event::Response { .. }));
    let ready = true;
    assert_eq!(
        events,
        [Event::ReadyChanged { player, ready }, Event::Started]
    );
}

#[test]
fn a_request_takes_effect_once_whenever_the_socket_is_lost() {
    for millis in (0..60).step_by(10) {
        let mut world = World::room_of(2).settled();
        let request = world.client(0).regenerate_code().unwrap();
        world.run(secs(0.001) * millis);
        world.players[0].faults.tcp_cut = true;
        world.run(secs(10.0));
        let later = world.client(0).set_ready(true).unwrap();
        world.players[0].faults.tcp_cut = false;
        assert_eq!(world.response(0, request), Ok(()));
        assert_eq!(world.response(0, later), Ok(()));
        let code = world.code();
        for player in 0..2 {
            let mut events = world.take_events(player);
            events.retain(|event| matches!(event, Event::CodeChanged(_)));
            assert_eq!(events, [Event::CodeChanged(code.clone())]);
            assert_eq!(world.client(player).room().unwrap().code, code);
        }
    }
}

#[test]
fn a_host_that_asks_as_fast_as_it_may_gets_every_answer_and_keeps_its_role() {
    let mut world = World::room_of(2).settled();
    let mut asked = 0;
    for _ in 0..30 {
        while world
            .client(0)
            .set_properties(format!("{{\"n\": {asked}}}"))
            .is_ok()
        {
            asked += 1;
        }
        world.run(secs(0.1));
        assert!(world.client(0).is_host());
    }
    world.run(secs(10.0));
    let events = world.take_events(0);
    let answers = events
        .iter()
        .filter(|it| matches!(it, Event::Response { .. }));
    assert_eq!(answers.count(), asked);
}

#[test]
fn a_game_that_writes_a_property_and_a_large_checkpoint_each_frame_keeps_its_socket() {
    let mut world = World::room_of(2).settled();
    for frame in 0..1800 {
        let host = world.client(0);
        host.set_properties(format!("{{\"frame\": {frame}}}"))
            .unwrap();
        host.save_checkpoint(&format!("\"{frame:2000}\"")).unwrap();
        world.run(secs(1.0 / 60.0));
    }
    world.run(secs(1.0));
    let is_failure = |it: &Event| {
        matches!(
            it,
            Event::Interrupted | Event::Response { result: Err(_), .. }
        )
    };
    assert_eq!(world.take_events(0).into_iter().find(is_failure), None);
    assert_eq!(world.client(1).room().unwrap().properties["frame"], 1799);
}

#[test]
fn a_join_whose_answer_is_lost_makes_one_room_with_one_seat() {
    let mut world = World::new();
    world.add(ClientConfig::create("game", "Ada"), Faults::default());
    world.run(secs(0.09));
    world.players[0].faults.cut = true;
    world.run(secs(1.0));
    assert_eq!(
        (world.server.rooms().count(), world.client(0).me()),
        (1, None)
    );
    world.players[0].faults.cut = false;
    world.until(secs(10.0), |world| world.players[0].client.is_host());
    assert_eq!(world.server.rooms().count(), 1);
    assert_eq!(world.client(0).room().unwrap().players.len(), 1);
}

#[test]
fn requests_that_were_never_answered_say_so_before_the_end() {
    let mut world = World::room_of(1).settled();
    world.players[0].faults.cut = true;
    let requests = Vec::from_iter((0..64).map(|_| world.client(0).set_ready(true).unwrap()));
    assert_eq!(world.client(0).set_ready(true), Err(ClientError::Backlog));
    world.ending(0);
    for request in requests {
        assert_eq!(world.response(0, request), Err(RequestError::Unanswered));
    }
    assert_eq!(world.client(0).set_ready(true), Err(ClientError::Closed));
}

#[test]
fn a_large_checkpoint_is_inherited_and_one_that_is_too_large_or_deep_fails_at_the_call() {
    let mut world = World::room_of(2).settled();
    let text = |len: usize| format!("\"{}\"", "x".repeat(len - 2));
    let (len, limit) = ((256 << 10) + 1, 256 << 10);
    let too_large = ClientError::RequestTooLarge { len, limit };
    assert_eq!(world.client(0).save_checkpoint(&text(len)), Err(too_large));
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let too_deep = world.client(0).save_checkpoint(&nested(101));
    assert!(matches!(too_deep, Err(ClientError::Json(_))));
    for json in [nested(100), text(limit)] {
        let request = world.client(0).save_checkpoint(&json).unwrap();
        assert_eq!(world.response(0, request), Ok(()));
    }
    assert!(!world.has_seen(0, &Event::Interrupted));
    world.close(0);
    world.time_until(1, &Event::Checkpoint(text(limit).parse().unwrap()));
}

#[test]
fn a_checkpoint_each_frame_is_never_refused_in_an_outage_and_the_last_one_counts() {
    let mut world = World::room_of(2).settled();
    for frame in 0..1200 {
        world.players[0].faults.tcp_cut = (300..900).contains(&frame);
        world.client(0).save_checkpoint(&frame.to_string()).unwrap();
        world.run(secs(0.016));
    }
    world.close(0);
    world.time_until(1, &Event::Checkpoint("1199".parse().unwrap()));
    let is_refusal = |it: &Event| matches!(it, Event::Response { result: Err(_), .. });
    assert_eq!(world.take_events(0).into_iter().find(is_refusal), None);
}

#[test]
fn the_host_stops_acting_when_it_offers_the_role_and_goes_on_if_that_is_refused() {
    let mut world = World::room_of(3).settled();
    let [_, heir, away] = [0, 1, 2].map(|player| world.id(player));
    world.kill_process(2);
    world.time_until(0, &Event::PeerAway(away));
    let refused = world.client(0).transfer_host(away).unwrap();
    assert!(!world.client(0).is_host());
    assert!(world.response(0, refused).is_err());
    assert!(world.client(0).is_host());

    let request = world.client(0).transfer_host(heir).unwrap();
    assert_eq!(world.response(0, request), Ok(()));
    assert!(world.client(1).is_host());
    assert_eq!(world.client(0).host(), Some(heir));
}

#[test]
fn a_password_keeps_newcomers_out_until_it_is_removed() {
    let mut world = World::room_of(1);
    let join = ClientConfig::join("game", &world.code(), "Bo");
    let set = world.client(0).set_password(Some("sesame")).unwrap();
    assert_eq!(world.response(0, set), Ok(()));
    assert_eq!(
        world.refusal_of(join.clone()).0,
        ErrorCode::PasswordRequired
    );
    world.seat_with(join.clone().password("sesame"), Faults::default());
    let removed = world.client(0).set_password(None).unwrap();
    assert_eq!(world.response(0, removed), Ok(()));
    world.seat_with(join, Faults::default());
}
