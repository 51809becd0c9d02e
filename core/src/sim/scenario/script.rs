//! Makes up the steps of a scenario's script.

use std::time::Duration;

use super::generate::{Generator, LATENCY_MS};
use super::{ActorSpec, Limits, Step, StepKind};
use crate::Time;
use crate::sim::actors::{Command, Exit, Role};
use crate::sim::faults::{NodeFault, Outage};
use crate::sim::{Conditions, Fault};

/// A relay cannot tell a stock host's answers apart if packets 100 ms apart swap places.
const STOCK_JITTER_MS: usize = 90;

impl Generator {
    pub fn conditions(&mut self) -> StepKind {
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

    pub fn add_something(&mut self, at: Time) {
        let spec = self.scenario.actors[self.rng.below(self.scenario.actors.len())];
        let kind = match self.rng.below(32) {
            0..3 if is_member(spec) => {
                let write = self
                    .rng
                    .pick(&[Command::SetProperty, Command::SaveCheckpoint]);
                StepKind::Command(spec.actor, write)
            }
            3 if is_member(spec) => return self.spend_token(at, spec),
            0..2 if spec.role == Role::Rogue => return self.list_rooms(at, spec),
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
            (0 | 1, Role::Rogue) => Command::Repeat(match self.scenario.server.limits {
                Limits::Slow => self.rng.pick(&[20, 300]),
                _ => self.rng.pick(&[4, 20]),
            }),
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
            (3, true) => NodeFault::LoseStore(
                time,
                self.rng
                    .pick(&[Outage::Alone, Outage::Isolated, Outage::Everywhere]),
            ),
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

    /// A token is spent once a new process has shown the next one. A third process may still try it.
    fn spend_token(&mut self, at: Time, member: ActorSpec) {
        let exit = StepKind::Command(
            member.actor,
            Command::Exit(Exit::Killed, Duration::from_millis(100)),
        );
        let cut = StepKind::Fault(member.actor, Fault::CutSockets);
        for (seconds, kind) in [(0, exit), (1, cut), (2, exit)] {
            self.add(at + Duration::from_secs(seconds), kind);
        }
    }

    /// The first player, who is mostly the host, has just written a key that is not listed.
    fn list_rooms(&mut self, at: Time, rogue: ActorSpec) {
        let first = self
            .scenario
            .actors
            .iter()
            .position(|it| it.group == rogue.group);
        self.add(
            at,
            StepKind::Command(first.unwrap_or(0), Command::SetProperty),
        );
        self.add(at, StepKind::Command(rogue.actor, Command::List));
    }

    pub fn add(&mut self, at: Time, kind: StepKind) {
        self.scenario.script.push(Step { at, kind });
    }
}

fn is_in_room(spec: ActorSpec) -> bool {
    matches!(
        spec.role,
        Role::Rooms(_) | Role::Player { .. } | Role::Rogue
    )
}

fn is_member(spec: ActorSpec) -> bool {
    matches!(spec.role, Role::Player { .. })
}
