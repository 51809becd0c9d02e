//! Makes up scenarios. Most are small and short, since most faults need only a few steps to show.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{ActorSpec, Limits, Scenario, Setup, Step, StepKind, millis};
use crate::rooms::wire::{self, Encoding, Topology};
use crate::sim::actors::{Abilities, Command, Entry, Exit, Role};
use crate::sim::faults::NodeFault;
use crate::sim::random::Rng;
use crate::sim::service::Deployment;
use crate::sim::{Conditions, Fault};
use crate::{Time, Transport};

/// A relay cannot tell a stock host's answers apart if packets 100 ms apart swap places.
const STOCK_JITTER_MS: usize = 90;
const LATENCY_MS: RangeInclusive<usize> = 1..=120;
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

struct Generator {
    rng: Rng,
    scenario: Scenario,
    /// It never changes for a stock host: a sudden drop would reorder packets by as much.
    latency: Duration,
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
        let server = Setup {
            deployment: Deployment {
                dtls: rng.one_in(4),
                nodes: 1,
                has_disk: rng.one_in(4),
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

    fn conditions(&mut self) -> StepKind {
        let has_stock_host = self
            .scenario
            .actors
            .iter()
            .any(|spec| spec.role == Role::StockHost);
        let most_jitter = self.rng.pick(&[
            0,
            20,
            STOCK_JITTER_MS,
            if has_stock_host { 50 } else { 400 },
        ]);
        StepKind::Network(Conditions {
            latency: if has_stock_host {
                self.latency
            } else {
                self.rng.millis(LATENCY_MS)
            },
            jitter: self.rng.millis(0..=most_jitter),
            loss: self.rng.pick(&[0.0, 0.0, 0.02, 0.1, 0.3]),
            duplication: self.rng.pick(&[0.0, 0.0, 0.05, 0.3]),
        })
    }

    fn add_something(&mut self, at: Time) {
        let spec = self.scenario.actors[self.rng.below(self.scenario.actors.len())];
        let kind = match self.rng.below(32) {
            0..3 if matches!(spec.role, Role::Player { .. }) => {
                StepKind::Command(spec.actor, Command::SetProperty)
            }
            0..10 => StepKind::Command(spec.actor, self.chat()),
            10..13 if is_in_room(spec) => return self.start_game(at, spec.group),
            13 => return self.fill_queue(at, spec),
            10..20 => StepKind::Command(spec.actor, self.command(spec.role)),
            28..31 if self.scenario.server.deployment.has_store() => self.node_fault(),
            30 => self.node_fault(),
            20..30 => StepKind::Fault(spec.actor, self.fault()),
            _ => self.conditions(),
        };
        self.add(at, kind);
    }

    fn chat(&mut self) -> Command {
        let interval = self.rng.pick(&[0, 16, 100, 400]);
        Command::Chat(self.rng.within(1..=12), Duration::from_millis(interval))
    }

    fn command(&mut self, role: Role) -> Command {
        match (self.rng.below(4), role) {
            (0, Role::Rogue) => Command::Repeat(match self.scenario.server.limits {
                Limits::Slow => self.rng.pick(&[20, 20, 400]),
                _ => self.rng.pick(&[4, 20]),
            }),
            (1, Role::Rogue) => Command::List,
            (_, Role::Rogue) => self.chat(),
            (0, _) => Command::Exit(
                self.rng.pick(&[Exit::PowerCut, Exit::Killed, Exit::Reload]),
                self.outage(),
            ),
            (1, Role::Player { .. }) => {
                let time = self.outage();
                self.rng.pick(&[
                    Command::Quit,
                    Command::Block(time),
                    Command::FreezePage(time),
                ])
            }
            (1, _) => Command::Quit,
            (_, Role::Rooms(_)) => self.rng.pick(&[
                Command::Signal,
                Command::Signal,
                Command::ChangeRoom,
                Command::ToggleAuthority,
                Command::Moderate,
                Command::Ready,
            ]),
            (_, Role::Player { .. }) => self.rng.pick(&[
                Command::SaveCheckpoint,
                Command::SetProperty,
                Command::SetProperty,
                Command::End,
                Command::ToggleAuthority,
                Command::Moderate,
            ]),
            _ => self.chat(),
        }
    }

    fn fault(&mut self) -> Fault {
        let time = self.outage();
        self.rng.pick(&[
            Fault::Partition(time),
            Fault::BlockUdp(time),
            Fault::Rebind,
            Fault::Roam,
            Fault::CutSockets,
            Fault::BlockSockets(time),
            Fault::BlockSockets(time),
            Fault::Freeze(time),
        ])
    }

    fn node_fault(&mut self) -> StepKind {
        let (deployment, time) = (self.scenario.server.deployment, self.outage());
        let fault = match (self.rng.below(6), deployment.has_store()) {
            (0, _) => NodeFault::Kill(Duration::ZERO),
            (1, _) => NodeFault::Stop(time),
            (2, _) => NodeFault::Pause(time),
            (3, true) => NodeFault::LoseStore(time),
            (_, true) => NodeFault::Kill(time),
            (_, false) => NodeFault::Move,
        };
        StepKind::Node(self.rng.below(deployment.nodes), fault)
    }

    /// A few outlast the server's timeouts.
    fn outage(&mut self) -> Duration {
        let longest = self.rng.pick(&[300, 3000, 3000, 20_000]);
        self.rng.millis(10..=longest)
    }

    /// A game starts only if everyone is ready, which chance alone would seldom bring about.
    fn start_game(&mut self, at: Time, group: usize) {
        let mut members = self.scenario.actors.clone();
        members.retain(|&spec| spec.group == group && is_in_room(spec));
        for spec in members {
            for (delay, command) in [
                (0, Command::Ready),
                (400, Command::Start),
                (900, Command::Signal),
            ] {
                self.add(
                    at + Duration::from_millis(delay),
                    StepKind::Command(spec.actor, command),
                );
            }
        }
    }

    /// Nor would a queue often fill by chance. It takes a blocked reader while others talk.
    fn fill_queue(&mut self, at: Time, reader: ActorSpec) {
        let blocked = Fault::BlockSockets(self.rng.millis(300..=2000));
        self.add(at, StepKind::Fault(reader.actor, blocked));
        let mut talkers = self.scenario.actors.clone();
        talkers.retain(|spec| spec.group == reader.group);
        for spec in talkers.into_iter().take(3) {
            let burst = Command::Chat(self.rng.within(5..=40), Duration::from_millis(16));
            self.add(at, StepKind::Command(spec.actor, burst));
        }
    }

    fn add(&mut self, at: Time, kind: StepKind) {
        self.scenario.script.push(Step { at, kind });
    }
}

fn is_in_room(spec: ActorSpec) -> bool {
    matches!(
        spec.role,
        Role::Rooms(_) | Role::Player { .. } | Role::Rogue
    )
}
