//! Makes up scenarios: the server, the peers and the length of the script.
//! Most are small and short, since most faults need only a few steps to show.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{ActorSpec, Limits, Scenario, Setup, millis};
use crate::rooms::wire::{self, Encoding, Topology};
use crate::sim::actors::{Abilities, Entry, Role};
use crate::sim::random::Rng;
use crate::sim::service::Deployment;
use crate::{Time, Transport};

pub(super) const LATENCY_MS: RangeInclusive<usize> = 1..=120;
/// A cluster costs several times as much to run as a lone server.
const CLUSTER_ODDS: usize = 32;
const MOST_STEPS: usize = 200;

#[derive(Clone, Copy)]
enum Group {
    Session,
    Room,
    Crossplay {
        public: bool,
    },
    /// Its players are spread over small rooms.
    QuickMatch {
        seats: u8,
    },
}

pub(super) struct Generator {
    pub rng: Rng,
    pub scenario: Scenario,
    /// It never changes for a stock host: a sudden drop would reorder packets by as much.
    pub latency: Duration,
}

impl Scenario {
    /// The scenario that this seed stands for.
    pub fn from_seed(seed: u64) -> Self {
        Generator::new(Rng::new(seed, 0), seed).write(None)
    }

    /// The same, but with one room of this many players, from 2 to 32.
    pub fn with_room_of(seed: u64, players: usize) -> Self {
        Generator::new(Rng::new(seed, 0), seed).write(Some(players.clamp(2, 32)))
    }

    /// The same, but on a cluster of this many nodes, from 1 to 8.
    pub fn with_nodes(seed: u64, nodes: usize) -> Self {
        let mut generator = Generator::new(Rng::new(seed, 0), seed);
        let deployment = &mut generator.scenario.server.deployment;
        deployment.nodes = nodes.clamp(1, 8);
        deployment.has_disk &= deployment.nodes == 1;
        generator.write(None)
    }

    /// A scenario whose choices are made by these bytes, so that a fuzzer can steer it.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut rng = Rng::from_fuzz_input(bytes);
        let seed = rng.below(256) as u64;
        Generator::new(rng, seed).write(None)
    }
}

impl Generator {
    fn new(mut rng: Rng, seed: u64) -> Self {
        let nodes = if rng.one_in(CLUSTER_ODDS) {
            rng.within(2..=3)
        } else {
            1
        };
        let server = Setup {
            deployment: Deployment {
                dtls: rng.one_in(4),
                nodes,
                has_disk: rng.one_in(4) && nodes == 1,
            },
            limits: rng.pick(&[
                Limits::Default,
                Limits::Default,
                Limits::Tight,
                Limits::Tight,
                Limits::Slow,
            ]),
        };
        Self {
            latency: rng.millis(LATENCY_MS),
            rng,
            scenario: Scenario {
                seed,
                server,
                actors: Vec::new(),
                script: Vec::new(),
            },
        }
    }

    fn write(mut self, room_of: Option<usize>) -> Scenario {
        if let Some(players) = room_of {
            let kind = self
                .rng
                .pick(&[Group::Room, Group::Crossplay { public: false }]);
            self.add_group(0, kind, players);
        } else {
            for group in 0..self.rng.pick(&[1, 1, 2]) {
                let kind = match self.rng.below(12) {
                    0..5 => Group::Session,
                    5..8 => Group::Room,
                    8..11 => Group::Crossplay {
                        public: self.rng.one_in(2),
                    },
                    _ => Group::QuickMatch {
                        seats: self.rng.pick(&[2, 2, 3]),
                    },
                };
                let largest = if self.rng.one_in(64) {
                    self.rng.pick(&[8, 8, 16, 32])
                } else {
                    4
                };
                let size = self.rng.within(2..=largest);
                self.add_group(group, kind, size);
            }
        }
        let longest = if self.rng.one_in(8) { 40_000 } else { 8_000 };
        let length = self.rng.within(1000..=longest);
        let conditions = self.conditions();
        self.add(Time::ZERO, conditions);
        let planned = self.rng.within(2..=20) + self.scenario.actors.len();
        let mut written = 0;
        while written < planned || self.rng.has_fuzz_input() && written < MOST_STEPS {
            written += 1;
            let at = millis(self.rng.below(length));
            self.add_something(at);
        }
        self.scenario.script.sort_by_key(|step| step.at);
        self.scenario
    }

    fn add_group(&mut self, group: usize, kind: Group, size: usize) {
        let shared = self.abilities();
        // Joins that come all at once are the hard ones.
        let spread = self.rng.pick(&[1, 300, 2000]);
        for index in 0..size + usize::from(self.rng.one_in(3)) {
            let role = if index < size {
                self.role(kind, index == 0, shared)
            } else {
                Role::Rogue
            };
            let starts_at = if index == 0 {
                0
            } else {
                400 + self.rng.below(spread)
            };
            self.scenario.actors.push(ActorSpec {
                actor: self.scenario.actors.len(),
                group,
                role,
                starts_at: millis(starts_at),
                behind_nat: role != Role::Rogue && self.rng.one_in(3),
            });
        }
    }

    fn role(&mut self, kind: Group, is_first: bool, shared: Abilities) -> Role {
        let datagrams = if self.scenario.server.deployment.dtls {
            Transport::Dtls
        } else {
            Transport::Udp
        };
        let transport = self
            .rng
            .pick(&[Transport::Udp, datagrams, datagrams, Transport::Wss]);
        let (is_odd, udp) = (self.rng.one_in(3), transport != Transport::Wss);
        match (kind, is_first, is_odd) {
            (Group::Session, true, _) if self.rng.one_in(2) => Role::StockHost,
            (Group::Session, true, _) => Role::Host(transport),
            (Group::Session, false, true) => Role::StockClient,
            (Group::Session, false, false) => Role::Client(transport),
            (Group::Room, false, true) => Role::Rooms(self.abilities()),
            (Group::Room, ..) => Role::Rooms(Abilities {
                version: 3,
                spectator: false,
                ..shared
            }),
            // A player without WebRTC could never join a running mesh.
            (Group::Crossplay { .. }, false, true) => Role::Rooms(Abilities {
                topology: Topology::Relay,
                ..self.abilities()
            }),
            (Group::Crossplay { public }, ..) => Role::Player {
                udp,
                entry: Entry::Code { public },
            },
            (Group::QuickMatch { seats }, _, in_party) => Role::Player {
                udp,
                entry: Entry::QuickMatch { seats, in_party },
            },
        }
    }

    fn abilities(&mut self) -> Abilities {
        let (webrtc, direct) = (wire::Transport::Webrtc, wire::Transport::Direct);
        Abilities {
            version: self.rng.pick(&[3, 2]),
            encoding: self.rng.pick(&[Encoding::Json, Encoding::MessagePack]),
            topology: self.rng.pick(&[Topology::Mesh, Topology::Host]),
            transport: self.rng.pick(&[webrtc, webrtc, direct]),
            spectator: self.rng.one_in(4),
        }
    }
}
