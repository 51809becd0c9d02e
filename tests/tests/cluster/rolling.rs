//! Three nodes behind HAProxy, with the manual's configuration, are restarted or killed under games.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lanternfish_core::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::Player;
use lanternfish_tests::official::{self, Dial, all_hear_each_other, v3};
use lanternfish_tests::{Program, Serving, wait_until};
use tempfile::NamedTempFile;

use crate::cluster::{
    Nats, client, exchange_again, free_address, host, lanternfish, metric, terminate,
    wait_until_ready,
};

struct Site {
    nats: Nats,
    nodes: [Serving; 3],
    balancer: String,
    haproxy: (Program, NamedTempFile),
}

impl Dial for Site {
    fn url(&self, path: &str) -> String {
        format!("ws://{}{path}", self.balancer)
    }
}

fn node(nats: &Nats, at: usize, udp: &str, http: &str) -> Serving {
    let mut command = lanternfish(&nats.url());
    command.args(["--runtime", ["mio", "tokio"][at % 2]]);
    command.env("LANTERNFISH__SERVER__DRAIN_GRACE_SECS", "2");
    Serving::start_at(&mut command, udp, http)
}

impl Site {
    fn start() -> Self {
        let (nats, balancer) = (Nats::start(""), free_address());
        let nodes = [0, 1, 2].map(|at| node(&nats, at, "0", "0"));
        wait_until_ready(&nodes);
        let servers = [0, 1, 2].map(|at| format!("server node{at} {}", nodes[at].http));
        // The tests also dial the nodes directly, so these take no PROXY header.
        let settings = include_str!("../../../docs/deploy/haproxy.cfg")
            .replace(
                "bind :443",
                &format!("bind {balancer}\nlog stdout format short local0 notice"),
            )
            .replace("server one 10.0.0.1:3536", &servers.join("\n"))
            .replace("send-proxy-v2", "");
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, settings).unwrap();
        let haproxy = Program::start(Command::new("/usr/sbin/haproxy").arg("-f").arg(file.path()));
        wait_until("it listens", || TcpStream::connect(&balancer).is_ok());
        Self {
            nats,
            nodes,
            balancer,
            haproxy: (haproxy, file),
        }
    }

    /// Starts a node where one has ended, and waits until the balancer uses it.
    fn replace(&mut self, at: usize) {
        let old = &self.nodes[at];
        self.haproxy
            .0
            .expect(&format!("<1>Server lanternfish/node{at} is DOWN,"));
        self.nodes[at] = node(&self.nats, at, &old.udp, &old.http);
        self.haproxy
            .0
            .expect(&format!("<5>Server lanternfish/node{at} is UP,"));
    }
}

/// Three native players, each of which sends a rising number reliably, fifty times a second.
struct Members {
    /// For each player, the least of the numbers that it has heard from the others.
    heard: Arc<[AtomicU32; 3]>,
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<Duration>>,
}

impl Members {
    fn start(site: &Site) -> Self {
        let (heard, stop) = (
            Arc::<[AtomicU32; 3]>::default(),
            Arc::<AtomicBool>::default(),
        );
        let (mut code, mut threads) = (None::<String>, Vec::new());
        for index in 0..3 {
            let mut config = match &code {
                Some(code) => ClientConfig::join("game", code, "guest"),
                None => ClientConfig::create("game", "host"),
            };
            config.udp = index < 2;
            let mut player = Player::connect(&site.url("").parse().unwrap(), config).unwrap();
            wait_until("it has joined", || {
                matches!(player.poll().unwrap(), Some(Event::Joined { .. }))
            });
            code = Some(player.room().unwrap().code.clone());
            let (heard, stop) = (heard.clone(), stop.clone());
            threads.push(thread::spawn(move || play(player, &heard[index], &stop)));
        }
        Self {
            heard,
            stop,
            threads,
        }
    }

    #[track_caller]
    fn play_on(&self) {
        let target = self.heard.iter().map(|it| it.load(Relaxed)).max().unwrap() + 25;
        wait_until("all hear each other", || {
            assert!(!self.threads.iter().any(JoinHandle::is_finished));
            self.heard.iter().all(|it| it.load(Relaxed) > target)
        });
    }

    fn finish(self, what: &str) {
        self.play_on();
        self.stop.store(true, Relaxed);
        let pauses = Vec::from_iter(self.threads.into_iter().map(|it| it.join().unwrap()));
        println!("{what}: each player's longest pause was {pauses:?}");
    }
}

/// Returns the longest time in which it heard nobody.
fn play(mut player: Player, heard: &AtomicU32, stop: &AtomicBool) -> Duration {
    let (mut sent, mut latest, mut host) = (0_u32, BTreeMap::new(), None);
    let (mut last_heard, mut longest) = (None::<Instant>, Duration::ZERO);
    while !stop.load(Relaxed) {
        while let Some(event) = player.poll().unwrap().filter(|_| !stop.load(Relaxed)) {
            match event {
                Event::Message { from, payload, .. } => {
                    let number = u32::from_le_bytes(payload.try_into().unwrap());
                    assert_eq!(latest.insert(from, number).unwrap_or(0) + 1, number);
                    let since = last_heard.replace(Instant::now());
                    longest = longest.max(since.map_or(Duration::ZERO, |it| it.elapsed()));
                }
                Event::HostChanged(id) => assert_eq!(*host.get_or_insert(id), id),
                Event::PeerLeft(_)
                | Event::PeerRestarted(_)
                | Event::Gap { .. }
                | Event::Closed(_) => {
                    panic!("{event:?}")
                }
                _ => {}
            }
        }
        if latest.len() == 2 {
            heard.store(*latest.values().min().unwrap(), Relaxed);
        }
        if player.peers().count() == 2
            && player
                .send_reliable(To::Everyone, &(sent + 1).to_le_bytes())
                .is_ok()
        {
            sent += 1;
        }
        thread::sleep(Duration::from_millis(20));
    }
    longest
}

#[test]
fn games_play_through_a_rolling_restart() {
    let mut site = Site::start();
    let members = Members::start(&site);
    let (host, ada) = (host(&site.nodes[0], 7), client(&site.nodes[1], 7, "ada"));
    let mut players =
        [0, 1, 2].map(|at| official::Player::join(&site.nodes[at], v3(), &format!("P{at}")));
    for at in 0..3 {
        members.play_on();
        terminate(&site.nodes[at]);
        assert!(site.nodes[at].succeeds());
        site.replace(at);
        // Those that have come back through the balancer before may have been on this node too.
        for player in &mut players[..=at] {
            *player = official::Player::reconnect(&site, v3(), &player.seat);
        }
        all_hear_each_other(&mut players.each_mut());
        exchange_again(&host, &ada);
    }
    members.finish("a rolling restart");
    [host, ada.0].iter().for_each(|it| it.expect_no("left"));
}

#[test]
fn members_play_through_the_death_of_their_owner() {
    let mut site = Site::start();
    let members = Members::start(&site);
    members.play_on();
    let owner = site
        .nodes
        .iter_mut()
        .find(|it| metric(it, "cluster_names") == 1);
    owner.unwrap().child.kill().unwrap();
    members.play_on();
    members.finish("the death of the owner");
}
