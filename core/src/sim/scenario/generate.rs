//! Makes up scenarios. Most are small and short, since most faults need only a few steps to show.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Happening, Part, Scenario, Setup, Step, millis};
use crate::rooms::wire::{self, Encoding, Topology};
use crate::sim::cast::{Abilities, Act, Role};
use crate::sim::dice::Dice;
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
    Crossplay,
}

struct Author {
    dice: Dice,
    scenario: Scenario,
    /// It never changes for a stock host: a sudden drop would reorder packets by as much.
    latency: Duration,
}

impl Scenario {
    /// The scenario that this seed stands for.
    pub fn from_seed(seed: u64) -> Self {
        Author::new(Dice::new(seed, 0), seed).write(None)
    }

    /// The same, but with one room of this many players, from 2 to 32.
    pub fn with_room_of(seed: u64, players: usize) -> Self {
        Author::new(Dice::new(seed, 0), seed).write(Some(players.clamp(2, 32)))
    }

    /// A scenario whose choices are made by these bytes, so that a fuzzer can steer it.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut dice = Dice::from_tape(bytes);
        let seed = dice.below(256) as u64;
        Author::new(dice, seed).write(None)
    }
}

impl Author {
    fn new(mut dice: Dice, seed: u64) -> Self {
        let server = Setup {
            dtls: dice.one_in(4),
            tight: dice.one_in(3),
        };
        Self {
            latency: dice.millis(LATENCY_MS),
            dice,
            scenario: Scenario {
                seed,
                server,
                cast: Vec::new(),
                script: Vec::new(),
            },
        }
    }

    fn write(mut self, room_of: Option<usize>) -> Scenario {
        if let Some(players) = room_of {
            let kind = self.dice.pick(&[Group::Room, Group::Crossplay]);
            self.cast_group(0, kind, players);
        } else {
            for group in 0..self.dice.pick(&[1, 1, 2]) {
                let kind = self.dice.pick(&[
                    Group::Session,
                    Group::Session,
                    Group::Room,
                    Group::Crossplay,
                ]);
                let largest = if self.dice.one_in(64) {
                    self.dice.pick(&[8, 8, 16, 32])
                } else {
                    4
                };
                let size = self.dice.within(2..=largest);
                self.cast_group(group, kind, size);
            }
        }
        let longest = if self.dice.one_in(8) { 40_000 } else { 8_000 };
        let length = self.dice.within(1000..=longest);
        let weather = self.weather();
        self.add(Time::ZERO, weather);
        let planned = self.dice.within(2..=20) + self.scenario.cast.len();
        let mut written = 0;
        while written < planned || self.dice.has_tape() && written < MOST_STEPS {
            written += 1;
            let at = millis(self.dice.below(length));
            self.add_something(at);
        }
        self.scenario.script.sort_by_key(|step| step.at);
        self.scenario
    }

    fn cast_group(&mut self, group: usize, kind: Group, size: usize) {
        let shared = self.abilities();
        // Joins that come all at once are the hard ones.
        let spread = self.dice.pick(&[1, 300, 2000]);
        for index in 0..size + usize::from(self.dice.one_in(3)) {
            let role = if index < size {
                self.role(kind, index == 0, shared)
            } else {
                Role::Rogue
            };
            let starts_at = if index == 0 {
                0
            } else {
                400 + self.dice.below(spread)
            };
            self.scenario.cast.push(Part {
                actor: self.scenario.cast.len(),
                group,
                role,
                starts_at: millis(starts_at),
                behind_nat: role != Role::Rogue && self.dice.one_in(3),
            });
        }
    }

    fn role(&mut self, kind: Group, is_first: bool, shared: Abilities) -> Role {
        let datagrams = if self.scenario.server.dtls {
            Transport::Dtls
        } else {
            Transport::Udp
        };
        let transport = self
            .dice
            .pick(&[Transport::Udp, datagrams, datagrams, Transport::Wss]);
        let is_odd = self.dice.one_in(3);
        match (kind, is_first, is_odd) {
            (Group::Session, true, _) if self.dice.one_in(2) => Role::StockHost,
            (Group::Session, true, _) => Role::Host(transport),
            (Group::Session, false, true) => Role::StockClient,
            (Group::Session, false, false) => Role::Client(transport),
            (Group::Room, false, true) => Role::Member(self.abilities()),
            (Group::Room, ..) => Role::Member(Abilities {
                version: 3,
                spectator: false,
                ..shared
            }),
            // A player without WebRTC could never join a running mesh.
            (Group::Crossplay, false, true) => Role::Member(Abilities {
                topology: Topology::Relay,
                ..self.abilities()
            }),
            (Group::Crossplay, ..) => Role::Player {
                udp: transport != Transport::Wss,
            },
        }
    }

    fn abilities(&mut self) -> Abilities {
        let (webrtc, direct) = (wire::Transport::Webrtc, wire::Transport::Direct);
        Abilities {
            version: self.dice.pick(&[3, 2]),
            encoding: self.dice.pick(&[Encoding::Json, Encoding::MessagePack]),
            topology: self.dice.pick(&[Topology::Mesh, Topology::Host]),
            transport: self.dice.pick(&[webrtc, webrtc, direct]),
            spectator: self.dice.one_in(4),
        }
    }

    fn weather(&mut self) -> Happening {
        let has_stock_host = self
            .scenario
            .cast
            .iter()
            .any(|part| part.role == Role::StockHost);
        let most_jitter = self.dice.pick(&[
            0,
            20,
            STOCK_JITTER_MS,
            if has_stock_host { 50 } else { 400 },
        ]);
        Happening::Weather(Conditions {
            latency: if has_stock_host {
                self.latency
            } else {
                self.dice.millis(LATENCY_MS)
            },
            jitter: self.dice.millis(0..=most_jitter),
            loss: self.dice.pick(&[0.0, 0.0, 0.02, 0.1, 0.3]),
            duplication: self.dice.pick(&[0.0, 0.0, 0.05, 0.3]),
        })
    }

    fn add_something(&mut self, at: Time) {
        let part = self.scenario.cast[self.dice.below(self.scenario.cast.len())];
        let happening = match self.dice.below(32) {
            0..10 => Happening::Act(part.actor, self.chat()),
            10..13 if is_in_room(part) => return self.start_game(at, part.group),
            13 => return self.overwhelm(at, part),
            10..20 => Happening::Act(part.actor, self.act(part.role)),
            20..30 => Happening::Fault(part.actor, self.fault()),
            30 if self.dice.one_in(4) => Happening::ServerRestart,
            _ => self.weather(),
        };
        self.add(at, happening);
    }

    fn chat(&mut self) -> Act {
        let interval = self.dice.pick(&[0, 16, 100, 400]);
        Act::Chat(self.dice.within(1..=12), Duration::from_millis(interval))
    }

    fn act(&mut self, role: Role) -> Act {
        match (self.dice.below(4), role) {
            (_, Role::Rogue) => self.chat(),
            (0, _) => Act::PowerCut(self.outage()),
            (1, _) => Act::Quit,
            (_, Role::Member(_)) => self.dice.pick(&[
                Act::Signal,
                Act::Signal,
                Act::ChangeRoom,
                Act::ToggleAuthority,
                Act::Moderate,
                Act::Ready,
            ]),
            (_, Role::Player { .. }) => self.dice.pick(&[
                Act::SaveCheckpoint,
                Act::SaveCheckpoint,
                Act::ToggleAuthority,
                Act::Moderate,
            ]),
            _ => self.chat(),
        }
    }

    fn fault(&mut self) -> Fault {
        let time = self.outage();
        self.dice.pick(&[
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

    /// A few outlast the server's patience.
    fn outage(&mut self) -> Duration {
        let longest = self.dice.pick(&[300, 3000, 3000, 20_000]);
        self.dice.millis(10..=longest)
    }

    /// A game starts only if everyone is ready, which chance alone would seldom bring about.
    fn start_game(&mut self, at: Time, group: usize) {
        let mut members = self.scenario.cast.clone();
        members.retain(|&part| part.group == group && is_in_room(part));
        for part in members {
            for (delay, act) in [(0, Act::Ready), (400, Act::Start), (900, Act::Signal)] {
                self.add(
                    at + Duration::from_millis(delay),
                    Happening::Act(part.actor, act),
                );
            }
        }
    }

    /// Nor would a queue often fill by chance. It takes a blocked reader while others talk.
    fn overwhelm(&mut self, at: Time, reader: Part) {
        let blocked = Fault::BlockSockets(self.dice.millis(300..=2000));
        self.add(at, Happening::Fault(reader.actor, blocked));
        let mut talkers = self.scenario.cast.clone();
        talkers.retain(|part| part.group == reader.group);
        for part in talkers.into_iter().take(3) {
            let burst = Act::Chat(self.dice.within(5..=40), Duration::from_millis(16));
            self.add(at, Happening::Act(part.actor, burst));
        }
    }

    fn add(&mut self, at: Time, happening: Happening) {
        self.scenario.script.push(Step { at, happening });
    }
}

fn is_in_room(part: Part) -> bool {
    matches!(
        part.role,
        Role::Member(_) | Role::Player { .. } | Role::Rogue
    )
}
