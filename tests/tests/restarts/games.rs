//! Clients that others wrote play on. tests/browser/restarts.test.js has our own players.

use std::process::Command;

use lanternfish_tests::official::{Player, all_hear_each_other, start, v2, v3};
use lanternfish_tests::{Certificate, Program, find, wait_for};
use signal_fish_client::SignalFishEvent as Event;

use crate::kept::{Kept, lanternfish, on_both_drivers, signal};

const SIGNALS: [&str; 2] = ["TERM", "KILL"];

#[test]
fn stock_neon_peers_notice_nothing() {
    on_both_drivers(|driver| {
        let mut kept = Kept::start(&[driver]);
        let relay = kept.server.udp.clone();
        let host = Program::stock(&format!("host {relay} 7"));
        host.expect("connected 1");
        let mut clients = Vec::new();
        for (signal, id) in SIGNALS.into_iter().zip(2..) {
            let client = Program::stock(&format!("client {relay} 7 player{id}"));
            client.expect(&format!("connected {id}"));
            client.expect("config 60 1200");
            clients.push(client);
            kept.restart(signal);
            for (client, id) in clients.iter().zip(2..) {
                client.command("send 1 16 a1");
                host.expect(&format!("packet {id} 16 a1"));
                host.command(&format!("send {id} 17 b2"));
                client.expect("packet 1 17 b2");
            }
        }
        clients
            .iter()
            .chain([&host])
            .for_each(|it| it.expect_no("left"));
    });
}

#[test]
fn official_v3_clients_reconnect_to_their_running_game_and_v2_clients_join_again() {
    on_both_drivers(|driver| {
        let mut kept = Kept::start(&[driver]);
        let mut players = ["A", "B", "C"].map(|name| Player::join(&kept.server, v3(), name));
        start(&mut players.each_mut());
        for signal in SIGNALS {
            kept.restart(signal);
            players = players.map(|it| Player::reconnect(&kept.server, v3(), &it.seat));
            all_hear_each_other(&mut players.each_mut());
        }
        let mut kept = Kept::start(&[driver]);
        let room = Player::join(&kept.server, v2(), "Old").seat.room;
        kept.restart("KILL");
        assert_eq!(Player::join(&kept.server, v2(), "Old").seat.room, room);
    });
}

#[test]
fn our_neon_peers_on_dtls_make_new_associations() {
    on_both_drivers(|driver| {
        let certificate = Certificate::generate();
        let [chain, key] = [certificate.chain_path(), certificate.key_path()];
        let [chain, key] = [&chain, &key].map(|it| it.to_str().unwrap());
        let mut kept = Kept::start(&[driver, "--cert", chain, "--key", key]);
        let pin = certificate.identity().fingerprint().to_string();
        let peer = |role: &str| {
            let mut command = Command::new(lanternfish(&kept.folder).get_program());
            Program::start(command.args([role, &kept.server.udp, "--pin", &pin]))
        };
        let host = peer("host");
        find(&kept.server.log, "host");
        let client = peer("join");
        for signal in ["", "TERM", "KILL"] {
            if !signal.is_empty() {
                kept.restart(signal);
            }
            host.command(&format!("ping{signal}"));
            client.expect(&format!("ping{signal}"));
            client.command(&format!("pong{signal}"));
            host.expect(&format!("pong{signal}"));
        }
    });
}

#[test]
fn sigusr1_drains_instead() {
    let mut kept = Kept::start(&[]);
    let mut player = Player::join(&kept.server, v3(), "A");
    signal(&kept.server, "USR1");
    wait_for!(player, Event::GoingAway { .. });
    player.catch_up();
    kept.stop("TERM");
}
