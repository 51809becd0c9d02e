use lanternfish_core::Config;
use lanternfish_core::crossplay::{ClientConfig, Event, Path, To};
use lanternfish_core::neon::Refusal;

use crate::world::{Faults, World, secs};

const NO_UDP: Faults = Faults {
    cut: false,
    tcp_cut: false,
    udp_out_blocked: true,
    udp_in_blocked: true,
    loss: 0,
};

#[test]
fn a_clean_network_uses_datagrams_and_opens_no_second_websocket() {
    for (dtls, path) in [(false, Path::Udp), (true, Path::Dtls)] {
        let mut world = World::with(Config::default(), dtls, 1);
        world.seat(Faults::default());
        world.run(secs(120.0));
        assert_eq!(world.paths(0), [Some(path)]);
        assert_eq!(world.server.counters().neon_sockets, 0);
        assert!(!world.players[0].events.contains(&Event::Interrupted));
    }
}

#[test]
fn blocked_udp_falls_back_within_a_second_and_returns_without_losing_a_packet() {
    let mut world = World::room_of(1);
    let start = world.now;
    world.seat(NO_UDP);
    assert!(world.now.since(start) < secs(1.0));
    for tick in 0..1000 {
        if tick == 500 {
            world.players[1].faults = Faults::default();
        }
        for player in 0..2 {
            world
                .client(player)
                .send_unreliable(To::Everyone, b"x")
                .unwrap();
        }
        world.run(secs(0.01));
    }
    world.run(secs(1.0));
    assert_eq!(world.paths(1), [Some(Path::WebSocket), Some(Path::Udp)]);
    assert_eq!(
        [0, 1].map(|player| world.messages(player, false).len()),
        [1000; 2]
    );
    assert_eq!(world.server.counters().neon_sockets, 0);
}

#[test]
fn udp_that_works_one_way_never_takes_the_seat_from_the_websocket() {
    let mut world = World::room_of(1);
    world.seat(Faults {
        udp_out_blocked: false,
        ..NO_UDP
    });
    world.run(secs(10.0));
    let refusals = world.server.counters().neon.refusals;
    assert_eq!(refusals.get(Refusal::BadTicket), 0, "a probe is no refusal");
    for _ in 0..300 {
        world.client(0).send_unreliable(To::Everyone, b"x").unwrap();
        world.run(secs(0.1));
    }
    assert_eq!(world.paths(1), [Some(Path::WebSocket)]);
    assert_eq!(world.messages(1, false).len(), 300);
}

#[test]
fn a_lost_dtls_accept_is_asked_for_again_although_a_plain_websocket_is_refused() {
    let mut config = Config::default();
    config.neon.allow_plaintext = true;
    let mut world = World::with(config, true, 1);
    let deaf = Faults {
        udp_out_blocked: false,
        ..NO_UDP
    };
    world.add(ClientConfig::create("game", "Ann"), deaf);
    world.run(secs(5.0));
    world.players[0].faults = Faults::default();
    world.until(secs(10.0), |world| {
        world.paths(0).contains(&Some(Path::Dtls))
    });
}

#[test]
fn an_association_that_a_restart_lost_is_replaced_by_another_at_once() {
    let mut world = World::with(Config::default(), true, 1);
    world.seat(Faults::default());
    let mut world = world.settled();
    world.forget_associations();
    world.reset_room_socket(0);
    world.run(secs(1.0));
    assert_eq!(world.paths(0), [None, Some(Path::Dtls)]);
}

#[test]
fn udp_that_dies_is_replaced_without_leaving_the_room() {
    let mut world = World::room_of(2);
    world.players[1].faults = NO_UDP;
    world.until(secs(4.0), |world| {
        world.players[1].client.path() == Some(Path::WebSocket)
    });
    assert!(
        !world.players[0]
            .events
            .contains(&Event::PeerLeft(world.id(1)))
    );
}

#[test]
fn a_player_on_datagrams_dials_no_websocket_to_the_relay_while_its_room_is_silent_too() {
    let mut world = World::room_of(1);
    world.players[0].faults.cut = true;
    world.run(secs(10.0));
    assert_eq!(world.neon_dials(), 0);
    world.players[0].faults = NO_UDP;
    world.until(secs(2.5), |world| {
        world.players[0].client.path() == Some(Path::WebSocket)
    });
}

#[test]
fn play_resumes_within_two_seconds_of_a_long_cut_ending() {
    for (faults, tenths) in [Faults::default(), NO_UDP]
        .into_iter()
        .flat_map(|faults| (90..120).map(move |t| (faults, t)))
    {
        let mut world = World::room_of(1);
        world.seat(faults);
        world.players[1].faults.cut = true;
        let expected = Vec::from_iter((0..tenths).map(|n: u8| [n]));
        for message in &expected {
            for player in 0..2 {
                let now = world.now;
                world
                    .client(player)
                    .send_reliable(now, To::Everyone, message)
                    .unwrap();
            }
            world.run(secs(0.1));
        }
        world.players[1].faults.cut = false;
        world.until(secs(2.0), |world| {
            let client = &world.players[1].client;
            let caught_up = (0..2).all(|player| world.messages(player, true) == expected);
            client.is_connected() && client.path().is_some() && caught_up
        });
    }
}

#[test]
fn a_second_cut_at_any_moment_of_resuming_loses_neither_the_seat_nor_a_message() {
    for hundredths in 0..40 {
        let mut world = World::room_of(2);
        world.reset_room_socket(1);
        world.run(secs(0.01) * hundredths);
        world.players[1].faults.cut = true;
        for player in 0..2 {
            let (now, client) = (world.now, world.client(player));
            client.send_reliable(now, To::Everyone, b"x").unwrap();
        }
        world.run(secs(12.0));
        world.players[1].faults.cut = false;
        world.until(secs(2.0), |world| {
            let caught_up = (0..2).all(|player| world.messages(player, true) == [b"x"]);
            world.players[1].client.is_connected() && caught_up
        });
    }
}
