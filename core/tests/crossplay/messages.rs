use lanternfish_core::Config;
use lanternfish_core::crossplay::{
    Event, MAX_RELIABLE_LEN, MAX_UNRELIABLE_LEN, SendError, SendOptions, To,
};
use lanternfish_core::rooms::wire::Uuid;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::{DELAY, Faults, World, secs};

fn send(world: &mut World, from: usize, to: To, message: &[u8]) -> Result<(), SendError> {
    let now = world.now;
    world.client(from).send_reliable(now, to, message)
}

#[test]
fn each_message_reaches_those_that_it_names() {
    let mut world = World::room_of(3);
    let third = To::Player(world.id(2));
    for (from, to, message) in [
        (1, To::Everyone, b"a"),
        (1, third, b"b"),
        (1, To::Host, b"c"),
        (0, To::Host, b"d"),
    ] {
        send(&mut world, from, to, message).unwrap();
        world.client(from).send_unreliable(to, message).unwrap();
        world.run(secs(0.1));
    }
    for reliable in [true, false] {
        let heard = [0, 1, 2].map(|player| world.messages(player, reliable).concat());
        assert_eq!(heard, [&b"acd"[..], b"", b"ab"]);
    }
    let stranger = To::Player(Uuid::nil());
    assert_eq!(
        send(&mut world, 0, stranger, b""),
        Err(SendError::UnknownPlayer)
    );
}

#[test]
fn round_trips_are_measured_to_each_peer() {
    let mut world = World::room_of(3);
    world.run(secs(2.0));
    let measured = Vec::from_iter(world.client(1).peers().map(|peer| peer.round_trip));
    assert_eq!(measured, [Some(DELAY * 4); 2]);
}

#[test]
fn large_messages_fit_small_datagrams_and_too_large_are_refused() {
    let mut world = World::room_of(2);
    let large = vec![7; MAX_RELIABLE_LEN + 1];
    assert_eq!(
        send(&mut world, 0, To::Host, &large),
        Err(SendError::TooLarge)
    );
    send(&mut world, 0, To::Everyone, &large[..200_000]).unwrap();
    let mut unreliable = |len| world.client(0).send_unreliable(To::Everyone, &large[..len]);
    assert_eq!(unreliable(MAX_UNRELIABLE_LEN + 1), Err(SendError::TooLarge));
    unreliable(MAX_UNRELIABLE_LEN).unwrap();
    world.run(secs(2.0));
    assert!(world.messages(1, true) == [&large[..200_000]]);
    assert!(world.messages(1, false) == [&large[..MAX_UNRELIABLE_LEN]]);
    assert!((1100..=1160).contains(&world.longest_datagram));
}

#[test]
fn a_message_for_a_list_leaves_once_and_the_relay_gives_it_only_to_those_named() {
    let mut world = World::room_of(5);
    world.run(secs(1.0));
    let (now, team) = (world.now, [0, 1, 3].map(|player| world.id(player)));
    let client = world.client(0);
    (client.send_to_players(now, &team, SendOptions::RELIABLE.on_channel(3), b"secret")).unwrap();
    world.run(secs(1.0));
    // On a new path each message is followed by one copy.
    assert_eq!(world.secrets, [2 * 2, 2]);
    let heard = [0, 1, 2, 3, 4].map(|player| world.messages(player, true).len());
    assert_eq!(heard, [1, 1, 0, 1, 0]);
    assert!(matches!(
        world.players[3].events.last(),
        Some(Event::Message { channel: 3, .. })
    ));
}

#[test]
fn senders_keep_to_the_limit_that_the_relay_names() {
    let mut config = Config::default();
    config.neon.packets_per_second = 100;
    let mut world = World::with(config, false, 1);
    (0..3).for_each(|_| _ = world.seat(Faults::default()));
    send(&mut world, 1, To::Everyone, &[7; 300_000]).unwrap();
    for number in 0..2000_u32 {
        send(&mut world, 2, To::Host, &number.to_le_bytes()).unwrap();
        world.run(secs(0.002));
    }
    world.run(secs(1.0));
    assert_eq!(world.messages(0, true).len(), 2001);
    assert!((1..3).all(|player| world.client(player).peers().all(|peer| peer.loss == 0.0)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn reliable_messages_arrive_once_and_in_order_whatever_the_network_does(
        dice: u64,
        steps in prop::collection::vec((0..2usize, 0..7u8, 0..4000usize, 0..2500u32), 1..40),
    ) {
        let mut world = World::with(Config::default(), dice % 2 == 0, dice);
        world.seat(Faults::default());
        world.seat(Faults::default());
        let mut sent = [Vec::new(), Vec::new()];
        for (index, (player, fault, len, millis)) in steps.into_iter().enumerate() {
            let connected = world.client(player).is_connected();
            let faults = &mut world.players[player].faults;
            match fault {
                0 => faults.cut = true,
                1 => faults.udp_in_blocked ^= true,
                2 => faults.udp_out_blocked ^= true,
                3 => faults.loss = 80,
                4 if connected => world.reset_room_socket(player),
                _ => faults.cut = false,
            }
            sent[player].push(vec![index as u8; len]);
            send(&mut world, player, To::Everyone, &vec![index as u8; len]).unwrap();
            world.run(secs(f64::from(millis) / 1000.0));
        }
        world.players.iter_mut().for_each(|player| player.faults = Faults::default());
        world.run(secs(30.0));
        for player in 0..2 {
            let events = &world.players[player].events;
            let ending = events.iter().find(|event| matches!(event, Event::Gap { .. } | Event::Closed(_)));
            prop_assert_eq!(ending, None);
            prop_assert!(world.messages(player, true) == sent[1 - player]);
            prop_assert!(world.client(player).path().is_some());
        }
    }
}
