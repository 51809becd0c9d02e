use lanternfish_core::crossplay::{ClientConfig, CloseReason, Event, SendError, To};
use lanternfish_core::rooms::ClientCloseReason;
use lanternfish_core::rooms::wire::{Delivery, ErrorCode, Moderation};

use crate::world::{Faults, World, secs};

fn ending(world: &World, player: usize) -> &CloseReason {
    match world.players[player].events.last() {
        Some(Event::Closed(reason)) => reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn joining_is_the_first_event() {
    let world = World::room_of(2);
    for player in &world.players {
        assert!(matches!(player.events[0], Event::Joined { .. }));
    }
}

#[test]
fn a_mistyped_code_is_an_error() {
    let mut world = World::new();
    world.add(
        ClientConfig::join("game", "AAAAAA", "Ada"),
        Faults::default(),
    );
    assert_eq!(
        world.client(0).send_unreliable(To::Everyone, b""),
        Err(SendError::NotInRoom)
    );
    world.run(secs(1.0));
    assert!(matches!(
        ending(&world, 0),
        CloseReason::NoSeat {
            code: ErrorCode::RoomNotFound,
            ..
        }
    ));
}

#[test]
fn a_server_without_crossplay_is_named_as_the_cause() {
    let mut world = World::new();
    let mut config = ClientConfig::create("game", "Ada");
    config.rooms.protocol_version = 2;
    world.add(config, Faults::default());
    world.run(secs(1.0));
    assert_eq!(ending(&world, 0), &CloseReason::Unsupported);
}

#[test]
fn the_heir_has_the_checkpoint_before_it_is_host_and_play_goes_on() {
    let mut world = World::room_of(3);
    world.client(0).save_checkpoint(r#"{"round":3}"#).unwrap();
    world.run(secs(0.1));
    world.reset_room_socket(0);
    world.players[0].faults.cut = true;
    world.run(secs(0.5));
    let news = world.players[1].events.iter();
    let news = Vec::from_iter(
        news.filter(|event| !matches!(event, Event::Room(_)))
            .cloned(),
    );
    let checkpoint = Event::Checkpoint(r#"{"round":3}"#.parse().unwrap());
    assert!(news.ends_with(&[
        checkpoint,
        Event::PeerLeft(world.id(0)),
        Event::HostChanged(world.id(1))
    ]));
    assert!(world.client(1).is_host());
    world.client(2).send_unreliable(To::Host, b"input").unwrap();
    world.run(secs(0.1));
    assert_eq!(world.messages(1, false), [b"input"]);
}

#[test]
fn last_words_arrive_before_the_goodbye() {
    let mut world = World::room_of(2);
    let (now, leaver) = (world.now, world.id(1));
    world
        .client(1)
        .send_reliable(now, To::Everyone, &[7; 100_000])
        .unwrap();
    world.client(1).close(now);
    world.run(secs(0.5));
    assert_eq!(world.messages(0, true), [[7; 100_000]]);
    assert_eq!(
        world.players[0].events.last(),
        Some(&Event::PeerLeft(leaver))
    );
    assert_eq!(
        ending(&world, 1),
        &CloseReason::Connection(ClientCloseReason::Local)
    );
    assert_eq!(world.client(1).poll_timeout(), None);
}

#[test]
fn a_kicked_player_stays_out() {
    let mut world = World::room_of(2);
    let player_id = world.id(1);
    world
        .client(0)
        .moderate(Moderation::KickPlayer { player_id })
        .unwrap();
    world.run(secs(1.0));
    let kicked = ClientCloseReason::Refused(ErrorCode::Kicked);
    assert_eq!(ending(&world, 1), &CloseReason::Connection(kicked));
}

#[test]
fn game_data_goes_through_the_room() {
    let mut world = World::room_of(2);
    world
        .client(0)
        .send_data("[1]", Delivery::Reliable)
        .unwrap();
    world.run(secs(0.1));
    let last = world.players[1].events.last();
    assert!(matches!(last, Some(Event::Data(data)) if data.payload.as_bytes() == b"[1]"));
}
