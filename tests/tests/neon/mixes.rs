//! One whole game, with each of relay, host and client either ours or stock.

use std::net::SocketAddr;
use std::thread;

use lanternfish_tests::on_every_driver;

use lanternfish_tests::Program;

use crate::peer;
use crate::peer::Make::{self, Ours, Stock};

fn play(relay: SocketAddr, host: Make, client: Make) {
    let host = peer::host(host, relay);
    let [ada, bob] = [
        ("ada", 2, client),
        ("bob", 3, if client == Ours { Stock } else { Ours }),
    ]
    .map(|(name, id, make)| {
        let client = peer::client(make, relay, name);
        client.expect(&format!("connected {id}"));
        client.expect("config 60 1200");
        client.expect("registry 16:move:position");
        host.expect(&format!("joined {id} {name}"));
        client
    });

    ada.command("send 1 16 a1");
    host.expect("packet 2 16 a1");
    host.command("send 2 17 b2");
    ada.expect("packet 1 17 b2");
    ada.command("send 3 18 c3");
    bob.expect("packet 2 18 c3");
    ada.command("send 0 255 d4");
    for peer in [&host, &bob] {
        peer.expect("packet 2 255 d4");
    }
    ada.expect("pong");

    ada.command("leave");
    for peer in [&host, &bob] {
        peer.expect("left 2");
    }
    ada.command("reconnect");
    ada.expect("connected 2");
    host.expect("joined 2 ada");
    host.command("send 0 16 e5");
    for peer in [&ada, &bob] {
        peer.expect("packet 1 16 e5");
    }

    host.command("leave");
    for peer in [&ada, &bob] {
        peer.expect("left 1");
    }
    for peer in [&host, &ada, &bob] {
        peer.expect_no("packet");
    }
}

fn in_every_mix(test: impl Fn(Make, Make) + Sync) {
    thread::scope(|scope| {
        for (host, client) in [(Ours, Ours), (Ours, Stock), (Stock, Ours), (Stock, Stock)] {
            let (thread, test) = (
                thread::Builder::new().name(format!("{host:?} host, {client:?} client")),
                &test,
            );
            thread
                .spawn_scoped(scope, move || test(host, client))
                .unwrap();
        }
    });
}

#[test]
fn every_mix_plays_through_our_relay() {
    on_every_driver(|setup| {
        in_every_mix(|host, client| play(setup.start().udp_addr(), host, client))
    });
}

#[test]
fn every_mix_plays_through_the_stock_relay() {
    in_every_mix(|host, client| {
        let relay = Program::stock("relay");
        play(relay.expect("listening").parse().unwrap(), host, client);
    });
}
