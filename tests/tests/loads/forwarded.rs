//! Loads on the channel between two nodes, which other rooms' players share.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_tests::Serving;
use serde_json::json;

use crate::cluster::{Nats, wait_until_ready};
use crate::harness::{LENGTH, Reader, join, lanternfish, measure, message, peak_mib};
use crate::peers::{GAME, Neon};

fn two_nodes(nats: &Nats) -> [Serving; 2] {
    let nodes = [(); 2].map(|()| Serving::start(lanternfish().args(["--nats", &nats.url()])));
    wait_until_ready(&nodes);
    nodes
}

/// A room of 8 on the first node, with every second player on the other.
fn spread_room(nodes: &[Serving; 2], code: &str) -> Vec<Reader> {
    let join = |index: usize| join(&nodes[index % 2], code, &format!("P{index}"));
    (0..8).map(join).collect()
}

#[test]
fn tiny_game_data_through_another_node() {
    for (index, name) in ["on the owner", "forwarded"].into_iter().enumerate() {
        let nats = Nats::start("");
        let nodes = two_nodes(&nats);
        let mut bystanders = spread_room(&nodes, "ROOM01");
        let sender = bystanders.remove(index);
        bystanders.extend(spread_room(&nodes, "ROOM02"));
        let name = format!("Cluster, `GameData` {name}");
        measure(&name, &nodes.each_ref(), &bystanders, || {
            sender.flood(&message("GameData", json!({"data": 1})));
            assert!(bystanders[1].catch_up() > 0);
        });
    }
}

#[test]
fn a_neon_host_at_half_its_allowance_while_the_other_node_pauses() {
    const CLIENTS: u8 = 32;
    const PAYLOAD: [u8; 8192] = [0; 8192];
    let nats = Nats::start("");
    let nodes = two_nodes(&nats);
    let [near, far] = nodes.each_ref().map(|it| it.udp.parse().unwrap());
    let bystanders = spread_room(&nodes, "ROOM02");
    let mut host = Neon::host(near);
    let clients = Vec::from_iter((2..2 + CLIENTS).map(|id| host.admit(far, id)));
    let process = nodes[1].child.id();
    let signal = |name: &str| {
        let kill = format!("kill -{name} {process}");
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    };
    measure("Cluster, Neon host", &[&nodes[0]], &bystanders, || {
        thread::scope(|scope| {
            scope.spawn(|| {
                signal("STOP");
                thread::sleep(Duration::from_millis(1500));
                signal("CONT");
            });
            let end = Instant::now() + LENGTH;
            while Instant::now() < end {
                (clients.iter()).for_each(|client| host.send(GAME, client.id, &PAYLOAD));
                thread::sleep(Duration::from_millis(2));
            }
        });
    });
    let peak = peak_mib(&nodes[1]);
    assert!(peak < 80, "the paused node took {peak} MiB");
}
