//! Plays a scenario: the script, then the recovery, then everyone's leaving.

use std::cell::RefCell;
use std::hash::Hasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use super::{Happening, Part, Scenario};
use crate::sim::cast::{Act, Actor, Medium, Post, Role};
use crate::sim::check::{Verdict, broken, ensure};
use crate::sim::{Conditions, Fault, Handle, Simulation, Violation};
use crate::{Config, Time};

/// Time for the longest outage, then for an abandoned room to expire or a path to be tried again.
const RECOVERY: Duration = Duration::from_secs(120);
const ROLL_CALL: Duration = Duration::from_millis(500);
/// Longer than every window and budget that the server keeps.
const AFTERMATH: Duration = Duration::from_secs(3600);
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
    cast: Vec<(Part, Handle<Actor>)>,
    post: Rc<RefCell<Post>>,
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

    fn config(&self) -> Config {
        let mut config = Config::default();
        config.neon.allow_plaintext = true;
        if self.server.tight {
            let groups = self.cast.last().map_or(0, |part| part.group + 1);
            config.neon.max_clients_per_session = self.cast.len().max(1) as u8;
            config.neon.max_sessions = groups as u32 + 1;
            config.neon.max_peers = self.cast.len() as u32 + 3;
            config.security.max_connections = self.cast.len() + 3;
            config.server.max_rooms = groups + 2;
            (
                config.server.empty_room_timeout,
                config.server.reconnection_window,
            ) = (10, 40);
            config.server.event_buffer_size = 4;
            config.websocket.max_queue_bytes = 8 << 10;
            config.websocket.max_total_queue_bytes = 16 << 10;
        }
        config
    }

    /// Our Neon peers must win their seats back, whatever the network does, while their host is the
    /// one that gave them. A stock host can lock a client out if a packet is lost.
    fn keeps_seat(&self, part: &Part) -> bool {
        let Some(host) = self
            .cast
            .iter()
            .find(|it| it.group == part.group && it.hosts())
        else {
            return false;
        };
        let is_stock = host.role == Role::StockHost;
        let upsets = |happening| match happening {
            Happening::Act(actor, Act::Quit | Act::PowerCut(_)) => actor == host.actor,
            Happening::Act(..) => false,
            Happening::Fault(actor, _) => is_stock && actor == host.actor,
            Happening::Weather(conditions) => is_stock && conditions.loss > 0.0,
            Happening::ServerRestart => is_stock,
        };
        matches!(part.role, Role::Host(_) | Role::Client(_))
            && !self.script.iter().any(|step| upsets(step.happening))
    }
}

impl<'a> Run<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let sim = Simulation::start(scenario.seed, scenario.config(), scenario.server.dtls);
        let (mut sim, post) = (sim.expect("valid settings"), Rc::default());
        let cast = scenario.cast.iter().map(|part| {
            let keeps_seat = scenario.keeps_seat(part);
            let actor = Actor::new(
                (part.actor, part.group),
                part.role,
                part.starts_at,
                keeps_seat,
                &post,
            );
            let handle = sim.add(format!("p{}", part.actor), part.actor, actor);
            if part.behind_nat {
                sim.net.machines[handle.machine()].ip = SHARED_NAT.into();
            }
            (*part, handle)
        });
        let cast = cast.collect();
        Self {
            scenario,
            sim,
            cast,
            post,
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
            sent: self.sim.driver.sent,
            digest: self.sim.driver.digest.finish(),
            trace: self.sim.trace().into(),
        }
    }

    fn follow_script(&mut self) -> Verdict {
        for step in &self.scenario.script {
            if step.at > self.sim.now() {
                self.sim.run_for(step.at.since(self.sim.now()))?;
            }
            let actor = self
                .cast
                .iter()
                .find(|(part, _)| Some(part.actor) == step.happening.actor());
            match (step.happening, actor) {
                (Happening::Weather(conditions), _) => self.sim.set_conditions(conditions),
                (Happening::ServerRestart, _) => self.sim.restart_server(),
                (Happening::Fault(_, fault), Some(&(_, handle))) => self.sim.inject(handle, fault),
                (Happening::Act(_, act), Some(&(_, handle))) => self.sim[handle].orders.push(act),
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
            self.retire_those_not_owed_a_seat();
            let outcome = self.call_roll()?;
            if outcome.is_ok() || self.sim.now() >= deadline {
                return outcome;
            }
        }
    }

    fn retire_those_not_owed_a_seat(&mut self) {
        let barred = &self.post.borrow().barred;
        let is_out = |part: &Part| part.role == Role::Rogue || barred.contains(&part.actor);
        for (_, actor) in self.cast.extract_if(.., |(part, _)| is_out(part)) {
            self.sim[actor].orders.push(Act::Retire);
        }
    }

    /// Fails if a rule is broken meanwhile. Otherwise it says whether everyone is playing.
    fn call_roll(&mut self) -> Result<Verdict, Violation> {
        let ready = self
            .check_seats()
            .and_then(|()| self.post.borrow().check_nothing_is_owed());
        if ready.is_ok() {
            self.post.borrow_mut().start_roll_call();
            self.order_all(Act::CallRoll);
        }
        self.sim.run_for(ROLL_CALL)?;
        let heard = ready
            .and_then(|()| self.check_seats())
            .and_then(|()| self.check_heard());
        if heard.is_err() {
            self.sim.run_for(ROLL_CALL)?;
        }
        Ok(heard)
    }

    fn check_seats(&self) -> Verdict {
        for &(part, handle) in &self.cast {
            ensure!(
                self.sim[handle].is_playing(),
                Progress,
                "p{} is not playing",
                part.actor
            );
        }
        Ok(())
    }

    fn check_heard(&self) -> Verdict {
        let post = self.post.borrow();
        for (author, _) in self
            .cast
            .iter()
            .filter(|&&(_, handle)| !self.sim[handle].is_silent())
        {
            for (reader, _) in self
                .cast
                .iter()
                .filter(|(it, _)| it.group == author.group && it != author)
            {
                let by_room = [author, reader]
                    .iter()
                    .any(|part| matches!(part.role, Role::Member(_)));
                let medium = if by_room {
                    Medium::Room
                } else {
                    Medium::Session
                };
                let (reader, author) = (reader.actor, author.actor);
                ensure!(
                    post.has_heard(reader, author, medium),
                    Progress,
                    "p{reader} does not hear p{author}"
                );
            }
        }
        Ok(())
    }

    /// Every other peer says goodbye. The rest just vanish.
    fn leave(&mut self) -> Verdict {
        self.left_at = Some(self.sim.now());
        self.order_all(Act::Retire);
        for &(part, handle) in &self.cast {
            if (part.actor as u64 + self.scenario.seed % 2).is_multiple_of(2) {
                self.sim.inject(handle, Fault::Crash);
            }
        }
        self.sim.run_for(AFTERMATH)?;
        let (entries, timer) = (
            self.sim.server().entries(),
            self.sim.server().poll_timeout(),
        );
        ensure!(
            entries == 0 && timer.is_none(),
            NoLeak,
            "the server has {entries} entries, and the timer {timer:?}"
        );
        Ok(())
    }

    fn order_all(&mut self, act: Act) {
        for &(_, handle) in &self.cast {
            self.sim[handle].orders.push(act);
        }
    }
}
