//! The simulator as a game's own tests use it.

use lanternfish_core::crossplay::{self, Path, To};
use lanternfish_core::neon::Endpoint;
use lanternfish_core::rooms::ClientConfig;
use lanternfish_core::rooms::wire::{Delivery, JoinRoom};
use lanternfish_core::sim::{Fault, Simulation};

use crate::{SECOND, room, session};

#[test]
fn a_crashed_client_is_evicted_and_a_frozen_one_is_not() {
    let (mut sim, host, [ada, bob]) = session(["Ada", "Bob"]);
    sim.inject(ada, Fault::Crash);
    sim.inject(bob, Fault::Freeze(10 * SECOND));
    sim.run_for(20 * SECOND).unwrap();
    assert_eq!(sim[host].clients().collect::<Vec<_>>(), [(3, "Bob")]);
}

#[test]
fn a_session_outlives_its_relay() {
    let (mut sim, _, [ada]) = session(["Ada"]);
    sim.restart_server();
    assert_eq!(sim.server().counters().neon.peers, 0);
    sim.run_for(10 * SECOND).unwrap();
    assert_eq!(
        (sim.server().counters().neon.peers, sim[ada].id()),
        (2, Some(2))
    );
}

#[test]
fn a_blocked_reader_gets_only_the_latest_value() {
    let mut sim = Simulation::new(1);
    let [ada, bob] = ["Ada", "Bob"].map(|name| {
        let peer = sim.add_rooms_client(ClientConfig::new("app"));
        let join = JoinRoom {
            room_code: Some("ROOM00".into()),
            ..JoinRoom::create("game", name)
        };
        sim[peer].client.join(join).unwrap();
        peer
    });
    sim.run_for(SECOND).unwrap();
    sim.inject(bob, Fault::BlockSockets(SECOND));
    for value in ["1", "2", "3"] {
        sim[ada]
            .client
            .send_json(value, Delivery::Latest(0))
            .unwrap();
    }
    sim.run_for(2 * SECOND).unwrap();
    let inbox = sim[bob].inbox.iter().map(|data| data.payload.as_bytes());
    assert_eq!(inbox.collect::<Vec<_>>(), [b"3"]);
}

#[test]
fn a_player_falls_back_to_websocket_and_the_trace_shows_why() {
    let mut sim = Simulation::new(1);
    let ada = sim
        .add_player(crossplay::ClientConfig::create("game", "Ada"))
        .unwrap();
    sim.run_for(SECOND).unwrap();
    let code = &sim[ada].client.room().unwrap().code;
    let bob = sim
        .add_player(crossplay::ClientConfig::join("game", code, "Bob"))
        .unwrap();
    sim.start_trace();
    sim.inject(bob, Fault::BlockUdp(60 * SECOND));
    sim.run_for(SECOND).unwrap();
    let now = sim.now();
    sim[bob]
        .client
        .send_reliable(now, To::Host, b"hello")
        .unwrap();
    sim.run_for(SECOND).unwrap();

    assert_eq!(sim[bob].client.path(), Some(Path::WebSocket));
    let mut events = std::iter::from_fn(|| sim[ada].client.poll_event());
    assert!(
        events.any(
            |it| matches!(it, crossplay::Event::Message { payload, .. } if payload == b"hello")
        )
    );
    assert!(
        sim.trace()
            .starts_with("   1.0000s  Bob suffers BlockUdp(60s)\n")
    );
}

#[test]
fn the_role_moves_sooner_from_a_killed_host_than_from_a_vanished_one() {
    let moved_after = [Fault::Kill, Fault::Crash].map(|fault| {
        let (mut sim, [ada, bob]) = room(["Ada", "Bob"]);
        sim.inject(ada, fault);
        (1..10).find(|_| {
            sim.run_for(SECOND).unwrap();
            while sim[bob].client.poll_event().is_some() {}
            sim[bob].client.is_host()
        })
    });
    assert_eq!(moved_after, [Some(3), Some(5)]);
}
