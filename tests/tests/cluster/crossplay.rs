//! Cross-play across the nodes: tickets, DTLS and `/neon`.

use std::iter;

use lanternfish_core::crossplay::{ClientConfig, Event, Path, To};
use lanternfish_mio::{Address, Player, Trust};
use lanternfish_tests::{Certificate, Serving, wait_until};

use crate::cluster::{Nats, lanternfish, wait_until_ready};

/// A player, and every event that it has had.
type Seat = (Player, Vec<Event>);

fn serve(seats: &mut [Seat]) -> &[Seat] {
    for (player, events) in seats.iter_mut() {
        events.extend(iter::from_fn(|| player.poll().unwrap()));
    }
    seats
}

/// Serves all the players until `done` holds for each.
#[track_caller]
fn play(seats: &mut [Seat], what: &str, done: impl Fn(&Seat) -> bool) {
    wait_until(what, || serve(seats).iter().all(&done));
}

fn all_hear_each_other(seats: &mut [Seat], payload: &[u8]) {
    let others = seats.len() - 1;
    play(seats, "all have met", |(player, _)| {
        player.peers().count() == others
    });
    for (player, _) in seats.iter_mut() {
        player.send_reliable(To::Everyone, payload).unwrap();
    }
    let is_it =
        |event: &&Event| matches!(event, Event::Message { payload: got, .. } if got == payload);
    play(seats, "all have heard", |(_, events)| {
        events.iter().filter(is_it).count() == others
    });
}

#[test]
fn players_on_dtls_and_websockets_of_three_nodes_outlive_their_host() {
    let (nats, certificate) = (Nats::start(""), Certificate::generate());
    let node = |runtime| {
        let mut command = lanternfish(&nats.url());
        command
            .args(["--runtime", runtime, "--cert"])
            .arg(certificate.chain_path());
        command.arg("--key").arg(certificate.key_path());
        command
    };
    let [owner, second] = ["mio", "tokio"].map(|runtime| Serving::start(&mut node(runtime)));
    // As behind a balancer, its players' datagrams reach another node than their WebSockets do.
    let (_, port) = second.udp.rsplit_once(':').unwrap();
    let third = Serving::start(node("mio").env("LANTERNFISH__LISTEN__PUBLIC_UDP_PORT", port));
    let nodes = [owner, second, third];
    wait_until_ready(&nodes);

    let mut seats = Vec::<Seat>::new();
    for (at, path) in [
        (0, Path::Dtls),
        (1, Path::WebSocket),
        (2, Path::Dtls),
        (2, Path::WebSocket),
    ] {
        let name = format!("player {}", seats.len());
        let mut config = match seats.first() {
            Some((host, _)) => ClientConfig::join("game", &host.room().unwrap().code, &name),
            None => ClientConfig::create("game", &name),
        };
        config.udp = path == Path::Dtls;
        let address: Address = format!("wss://{}", nodes[at].http).parse().unwrap();
        let address = address.trusting(Trust::ca_file(certificate.chain_path()).unwrap());
        seats.push((Player::connect(&address, config).unwrap(), Vec::new()));
        wait_until("it has its path", || {
            serve(&mut seats).last().unwrap().0.path() == Some(path)
        });
    }
    all_hear_each_other(&mut seats, &vec![7; 256 << 10]);

    let (mut host, _) = seats.remove(0);
    host.request(|host| host.save_checkpoint("[3]")).unwrap();
    host.close();
    let heir = Event::HostChanged(seats[0].0.me().unwrap());
    play(&mut seats, "there is an heir", |(_, events)| {
        events.contains(&heir)
    });
    assert!(
        seats[0]
            .1
            .contains(&Event::Checkpoint("[3]".parse().unwrap()))
    );
    all_hear_each_other(&mut seats, b"play on");
}
