//! The choice between a direct link and the relay, which is 80 ms there and back.

use std::time::Duration;

use lanternfish_core::crossplay::PeerPath::{self, Direct as Linked, Relay};
use lanternfish_core::crossplay::{ClientConfig, Direct, Event, Signal, To};

use crate::world::{Faults, World, secs};

const FRAME: Duration = Duration::from_millis(16);

fn pair_with(host: ClientConfig, guest: Direct) -> World {
    let mut world = World::new();
    world.direct.delay = secs(0.005);
    world.seat_with(host, Faults::default());
    let config = ClientConfig::join("game", &world.code(), "Bo").direct(guest);
    world.seat_with(config, Faults::default());
    world.run(secs(1.0));
    world
}

fn pair() -> World {
    let host = ClientConfig::create("game", "Ada").direct(Direct::InPrivateRooms);
    pair_with(host, Direct::InPrivateRooms)
}

fn paths(world: &World, player: usize) -> Vec<PeerPath> {
    let path = |event: &Event| match event {
        Event::PeerPathChanged { path, .. } => Some(*path),
        _ => None,
    };
    Vec::from_iter(world.players[player].events.iter().filter_map(path))
}

/// Both send a numbered message each frame. Returns the longest that one took, to the next frame.
fn play(world: &mut World, seconds: f64) -> Duration {
    let first = [0, 1].map(|player| world.messages(player, true).len());
    let frames = secs(seconds).div_duration_f64(FRAME) as usize;
    let (mut most_behind, mut frame) = (0, 0);
    loop {
        for player in (0..2).filter(|_| frame < frames) {
            world.send_reliable(player, To::Everyone, &frame.to_le_bytes());
        }
        world.run(FRAME);
        frame += 1;
        let heard = [0, 1].map(|player| world.messages(player, true).len() - first[player]);
        let heard = heard[0].min(heard[1]);
        most_behind = most_behind.max(frame - heard);
        if heard == frames {
            break;
        }
        assert!(frame < frames + 500, "messages were lost");
    }
    let expected = Vec::from_iter((0..frames).map(usize::to_le_bytes));
    for (player, first) in first.into_iter().enumerate() {
        assert_eq!(world.messages(player, true)[first..], expected);
    }
    FRAME * (most_behind as u32 + 1)
}

#[test]
fn a_pair_links_in_the_lobby_with_one_offer() {
    let mut world = pair();
    assert_eq!([paths(&world, 0), paths(&world, 1)], [[Linked]; 2]);
    assert_eq!(play(&mut world, 15.0), FRAME);
    let peer = world.client(0).peers().next().unwrap();
    assert!(peer.path == Linked && peer.round_trip < Some(secs(0.011)));
    assert_eq!(world.direct.offers_made, 1);
}

#[test]
fn nothing_is_offered_unless_both_agree_to_that_kind_of_room() {
    use Direct::*;
    for (is_public, guest, offers) in [
        (false, Never, 0),
        (true, InPrivateRooms, 0),
        (true, Always, 1),
    ] {
        let host = ClientConfig::create("game", "Ada").direct(Always);
        let world = pair_with(if is_public { host.public() } else { host }, guest);
        assert_eq!(world.direct.offers_made, offers);
    }
    let mut world = pair();
    world.client(0).set_public(true).unwrap();
    assert!(play(&mut world, 1.0) > FRAME);
    assert_eq!([paths(&world, 0), paths(&world, 1)], [[Linked, Relay]; 2]);
}

#[test]
fn a_link_that_dies_costs_under_half_a_second_and_is_used_again() {
    for muted in [&[0][..], &[1], &[0, 1]] {
        for (idle, outage) in [(0.0, 0.5), (0.03, 3.0), (0.07, 45.0), (2.2, 3.0)] {
            let mut world = pair();
            play(&mut world, 1.0);
            world.run(secs(idle));
            world.direct.muted = muted.into();
            let worst = play(&mut world, outage);
            assert!(worst < secs(0.4), "{worst:?}");
            world.direct.muted.clear();
            play(&mut world, 3.0);
            assert_eq!(play(&mut world, 1.0), FRAME);
            // The game does not hear of a short one.
            let told = &[Linked, Relay, Linked][..if outage < 1.0 { 1 } else { 3 }];
            assert_eq!(paths(&world, 0), told);
        }
    }
}

#[test]
fn the_pair_follows_the_better_path_back_and_forth() {
    let mut world = pair();
    let mut told = vec![Linked];
    for (delay, loss, best) in [
        (0.060, 0, Relay),
        (0.030, 0, Linked),
        (0.044, 0, Linked),
        (0.005, 100, Relay),
        (0.005, 5, Linked),
    ] {
        (world.direct.delay, world.direct.loss) = (secs(delay), loss);
        play(&mut world, 12.0);
        world.run(secs(20.0));
        told.push(best);
        told.dedup();
        assert_eq!([paths(&world, 0), paths(&world, 1)], [&told[..]; 2]);
    }
}

#[test]
fn a_link_that_measures_worse_for_a_moment_is_kept() {
    let mut world = pair();
    for delay in [0.060, 0.005] {
        world.direct.delay = secs(delay);
        play(&mut world, 4.0);
    }
    assert_eq!(paths(&world, 0), [Linked]);
}

#[test]
fn a_link_carries_the_game_while_the_server_is_out_of_reach() {
    let mut world = pair();
    (world.players.iter_mut()).for_each(|player| player.faults.cut = true);
    // When its lease runs out, a host's events wait for a second.
    play(&mut world, 5.0);
    assert_eq!(play(&mut world, 5.0), FRAME);
    (world.players.iter_mut()).for_each(|player| player.faults.cut = false);
    assert_eq!(play(&mut world, 10.0), FRAME);
    assert_eq!(
        (paths(&world, 0), world.direct.offers_made),
        (vec![Linked], 1)
    );
}

#[test]
fn a_new_process_gets_a_new_link() {
    let mut world = pair();
    let credentials = world.client(1).credentials().unwrap();
    world.kill_process(1);
    let config = ClientConfig::resume(credentials).direct(Direct::InPrivateRooms);
    let again = world.seat_with(config, Faults::default());
    world.run(secs(1.0));
    assert_eq!(paths(&world, 0), [Linked, Relay, Linked]);
    assert_eq!(paths(&world, again), [Linked]);
}

#[test]
fn few_of_a_peers_offers_are_taken_and_none_from_the_end_that_answers() {
    let mut world = pair();
    for player in [0, 1].repeat(100) {
        let peer = world.id(1 - player);
        (world.client(player)).send_link_signal(peer, &Signal::Offer("".into()));
    }
    world.run(secs(1.0));
    assert_eq!(world.direct.offers_taken, 3);
}
