//! Plays a scenario: the script, then the recovery, then everyone's leaving.

use std::cell::RefCell;
use std::hash::Hasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use super::{ActorSpec, Limits, Scenario, StepKind};
use crate::Time;
use crate::sim::actors::{Actor, Command, Entry, MessageLog, Role, Via};
use crate::sim::check::{Verdict, broken, ensure};
use crate::sim::service::Node;
use crate::sim::{Conditions, Fault, Handle, Simulation, Violation};

/// Time for the longest outage, then for an abandoned room to expire or a path to be tried again.
const RECOVERY: Duration = Duration::from_secs(120);
const PROBE_TIME: Duration = Duration::from_millis(500);
/// Longer than every window and budget that the server keeps.
const CLEANUP_TIME: Duration = Duration::from_secs(3600);
const CLEANUP_STEP: Duration = Duration::from_secs(20);
/// 200 kB a second.
const SLOW_BYTE_TIME: Duration = Duration::from_micros(5);
const SHARED_NAT: [u8; 4] = [192, 0, 2, 1];

/// What came of a run.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The first rule broken, if any was.
    pub violation: Option<Violation>,
    /// The virtual time for which there were peers.
    pub simulated: Duration,
    /// The packets and frames that the server sent, counting each recipient.
    pub sent: u64,
    /// A hash of their bytes and times.
    pub digest: u64,
    /// Empty unless it was asked for.
    pub trace: String,
}

struct Run<'a> {
    scenario: &'a Scenario,
    sim: Simulation,
    actors: Vec<(ActorSpec, Handle<Actor>)>,
    log: Rc<RefCell<MessageLog>>,
    left_at: Option<Time>,
}

impl Scenario {
    /// Runs it to its end, or to the first violation.
    pub fn run(&self) -> Report {
        Run::new(self).report()
    }

    /// The same run, with a trace of every packet, frame and fault.
    pub fn run_traced(&self) -> Report {
        let mut run = Run::new(self);
        run.sim.start_trace();
        run.report()
    }
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let sim = Simulation::start(
            scenario.seed,
            &scenario.config(),
            scenario.server.deployment,
        );
        let (mut sim, log) = (sim.expect("valid settings"), Rc::default());
        if scenario.server.limits == Limits::Slow {
            sim.net.byte_time = SLOW_BYTE_TIME;
        }
        sim.may_have_two_hosts = scenario.server.deployment.has_store() && !scenario.keeps_games();
        if !scenario.keeps_games() {
            sim.service.checks.allow_lost_writes();
        }
        let actors = scenario.actors.iter().map(|spec| {
            let keeps_seat = scenario.keeps_seat(spec);
            let actor = Actor::new(
                (spec.actor, spec.group),
                spec.role,
                spec.starts_at,
                keeps_seat,
                &log,
            );
            let handle = sim.add(format!("p{}", spec.actor), spec.actor, actor);
            if spec.behind_nat {
                sim.net.machines[handle.machine()].ip = SHARED_NAT.into();
            }
            (*spec, handle)
        });
        let actors = actors.collect();
        Self {
            scenario,
            sim,
            actors,
            log,
            left_at: None,
        }
    }

    fn report(mut self) -> Report {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.follow_script()?;
            self.recover()?;
            self.leave()
        }));
        let verdict = outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(broken!(
                NoPanic,
                "{}",
                text.or(panic.downcast_ref().copied()).unwrap_or_default()
            ))
        });
        let at = self.sim.now();
        Report {
            violation: verdict.err().map(|violation| Violation { at, ..violation }),
            simulated: self.left_at.unwrap_or(at).since(Time::ZERO),
            sent: self.sim.service.sent,
            digest: self.sim.service.digest.finish(),
            trace: self.sim.trace().into(),
        }
    }

    fn follow_script(&mut self) -> Verdict {
        for step in &self.scenario.script {
            if step.at > self.sim.now() {
                self.sim.run_for(step.at.since(self.sim.now()))?;
            }
            let actor = self
                .actors
                .iter()
                .find(|(spec, _)| Some(spec.actor) == step.kind.actor());
            match (step.kind, actor) {
                (StepKind::Network(conditions), _) => self.sim.set_conditions(conditions),
                (StepKind::Node(node, fault), _) => {
                    self.sim.service.inject(&mut self.sim.net, node, fault)?
                }
                (StepKind::Fault(_, fault), Some(&(_, handle))) => self.sim.inject(handle, fault),
                (StepKind::Command(_, command), Some(&(_, handle))) => {
                    self.sim[handle].commands.push(command)
                }
                (_, None) => {}
            }
        }
        self.sim.run_for(Duration::from_secs(1))
    }

    fn recover(&mut self) -> Verdict {
        let latency = self.sim.net.conditions.latency;
        self.sim.set_conditions(Conditions {
            latency,
            ..Conditions::default()
        });
        let deadline = self.sim.now() + RECOVERY;
        loop {
            self.retire_rogues_and_refused();
            let outcome = self.probe()?;
            if outcome.is_ok() || self.sim.now() >= deadline {
                return outcome;
            }
        }
    }

    fn retire_rogues_and_refused(&mut self) {
        let refused = &self.log.borrow().refused;
        let is_out = |spec: &ActorSpec| spec.role == Role::Rogue || refused.contains(&spec.actor);
        for (_, actor) in self.actors.extract_if(.., |(spec, _)| is_out(spec)) {
            self.sim[actor].commands.push(Command::Retire);
        }
    }

    /// Fails if a rule is broken meanwhile. Otherwise it says whether everyone is playing.
    fn probe(&mut self) -> Result<Verdict, Violation> {
        let ready = self
            .check_seats()
            .and_then(|()| self.log.borrow().check_nothing_is_owed());
        if ready.is_ok() {
            self.log.borrow_mut().start_probe();
            self.command_all(Command::Probe);
        }
        self.sim.run_for(PROBE_TIME)?;
        let heard = ready
            .and_then(|()| self.check_seats())
            .and_then(|()| self.check_heard())
            .and_then(|()| self.check_properties())
            .and_then(|()| self.sim.service.checks.audit_rooms());
        if heard.is_err() {
            self.sim.run_for(PROBE_TIME)?;
        }
        Ok(heard)
    }

    fn check_seats(&self) -> Verdict {
        for &(spec, handle) in &self.actors {
            ensure!(
                self.sim[handle].is_playing(),
                Progress,
                "p{} is not playing",
                spec.actor
            );
        }
        Ok(())
    }

    /// Each pair that should be in one game.
    fn pairs(&self) -> impl Iterator<Item = [(ActorSpec, &Actor); 2]> {
        let actors = || {
            self.actors
                .iter()
                .map(|&(spec, handle)| (spec, &self.sim[handle]))
        };
        let room = |actor: &Actor| actor.member_view().map(|view| view.id);
        let pairs = actors().flat_map(move |one| actors().map(move |other| [one, other]));
        pairs.filter(move |&[(spec, one), (other_spec, other)]| {
            let is_matched = matches!(
                spec.role,
                Role::Player {
                    entry: Entry::QuickMatch { .. },
                    ..
                }
            );
            spec.group == other_spec.group
                && spec != other_spec
                && (!is_matched || room(one) == room(other))
        })
    }

    fn check_heard(&self) -> Verdict {
        for [(sender, _), (recipient, _)] in self.pairs().filter(|[(_, it), _]| !it.is_silent()) {
            let by_room = [sender, recipient]
                .iter()
                .any(|spec| matches!(spec.role, Role::Rooms(_)));
            let via = if by_room { Via::Room } else { Via::Session };
            let (recipient, sender) = (recipient.actor, sender.actor);
            ensure!(
                self.log.borrow().has_heard(recipient, sender, via),
                Progress,
                "p{recipient} does not hear p{sender}"
            );
        }
        Ok(())
    }

    fn check_properties(&self) -> Verdict {
        let mut views = self
            .actors
            .iter()
            .filter_map(|&(_, it)| self.sim[it].member_view());
        if self.scenario.keeps_games() {
            views.try_for_each(|view| self.log.borrow().check_confirmed(view))?;
        }
        for pair in self.pairs() {
            if let [Some(one), Some(other)] = pair.map(|(_, actor)| actor.member_view()) {
                let agree = (&one.properties, &one.members, &one.info)
                    == (&other.properties, &other.members, &other.info);
                ensure!(
                    agree,
                    Properties,
                    "{} and {} differ on the properties",
                    one.me,
                    other.me
                );
            }
        }
        Ok(())
    }

    /// Every other peer says goodbye. The rest just vanish.
    fn leave(&mut self) -> Verdict {
        self.left_at = Some(self.sim.now());
        self.command_all(Command::Retire);
        for &(spec, handle) in &self.actors {
            if (spec.actor as u64 + self.scenario.seed % 2).is_multiple_of(2) {
                self.sim.inject(handle, Fault::Crash);
            }
        }
        let deadline = self.sim.now() + CLEANUP_TIME;
        loop {
            self.sim.run_for(CLEANUP_STEP)?;
            let outcome = self.check_empty();
            if outcome.is_ok() || self.sim.now() >= deadline {
                return outcome;
            }
        }
    }

    fn check_empty(&self) -> Verdict {
        let stored = self.sim.service.disk.games.len();
        ensure!(stored == 0, NoLeak, "the disk has {stored} games");
        // A node of a cluster renews its lease for ever.
        let is_alone = self.scenario.server.deployment.nodes == 1;
        for Node { name, server, .. } in &self.sim.service.nodes {
            let (entries, timer) = (server.entries(), server.poll_timeout().filter(|_| is_alone));
            ensure!(
                entries == 0 && timer.is_none(),
                NoLeak,
                "{name} has {entries} entries, and the timer {timer:?}"
            );
        }
        Ok(())
    }

    fn command_all(&mut self, command: Command) {
        for &(_, handle) in &self.actors {
            self.sim[handle].commands.push(command);
        }
    }
}
