use std::any::Any;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use super::check::{Violation, ensure};
use super::faults::{Conditions, Fault, NodeFault};
use super::network::{Arrival, Network, Segment, ToMachine};
use super::program::{Context, Input, Player, Program, RoomsPeer};
use super::random::Rng;
use super::service::{Deployment, Service};
use crate::{Closure, Config, ConfigError, Frame, Server, Time, crossplay, neon, rooms};

/// So many steps with the clock standing still are a loop.
const MOST_STEPS_AT_ONCE: u32 = 1_000_000;
const NEVER: Time = Time::from_nanos(u64::MAX);

/// Names a peer of one [`Simulation`]: index that with it.
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

/// A server and its peers, on a virtual clock and network.
///
/// The server and each peer are woken only by what arrives, and exactly when they ask to be.
pub struct Simulation {
    pub(super) net: Network,
    pub(super) service: Service,
    /// Whether a failing store may set a game back to its former host.
    pub(super) may_have_two_hosts: bool,
    seed: u64,
    rng: Rng,
    programs: Vec<Installed>,
    steps_at_once: u32,
}

struct Installed {
    program: Box<dyn Program>,
    /// The earliest wake-up that is scheduled.
    alarm: Option<Time>,
    /// Whether the game has had hold of it since it last ran.
    touched: bool,
    /// What arrived while its machine was frozen.
    waiting: Vec<ToMachine>,
}

impl Simulation {
    /// A server with default settings and no peers. The seed decides all that is left to chance.
    pub fn new(seed: u64) -> Self {
        Self::with_config(seed, Config::default()).expect("the default settings are valid")
    }

    /// The same, with these settings for the server.
    pub fn with_config(seed: u64, config: Config) -> Result<Self, ConfigError> {
        Self::start(
            seed,
            &config,
            Deployment {
                dtls: false,
                nodes: 1,
                has_disk: false,
            },
        )
    }

    pub(super) fn start(
        seed: u64,
        config: &Config,
        deployment: Deployment,
    ) -> Result<Self, ConfigError> {
        let (mut rng, mut net) = (Rng::new(seed, 1), Network::new());
        Ok(Self {
            service: Service::new(&mut net, config, deployment, Rng::new(rng.u64(), 0))?,
            net,
            may_have_two_hosts: false,
            seed,
            rng,
            programs: Vec::new(),
            steps_at_once: 0,
        })
    }

    /// Adds a Neon host, which registers over UDP.
    pub fn add_host(
        &mut self,
        config: neon::HostConfig,
    ) -> Result<Handle<neon::Host>, ConfigError> {
        let name = format!("host of {}", config.session);
        let host = neon::Host::new(config, self.rng.seed(), self.now())?;
        Ok(self.add(name, self.programs.len(), host))
    }

    /// Adds a Neon client, which joins over UDP. Its host must have registered.
    pub fn add_client(
        &mut self,
        config: neon::ClientConfig,
    ) -> Result<Handle<neon::Client>, ConfigError> {
        let name = config.name.clone();
        let client = neon::Client::new(config, self.rng.seed(), self.now())?;
        Ok(self.add(name, self.programs.len(), client))
    }

    /// Adds a rooms client, which dials the server.
    pub fn add_rooms_client(&mut self, config: rooms::ClientConfig) -> Handle<RoomsPeer> {
        let (peer, number) = (RoomsPeer::new(config, &mut self.rng), self.programs.len());
        self.add(format!("peer {number}"), number, peer)
    }

    /// Adds a cross-play client, which creates or joins its room.
    pub fn add_player(
        &mut self,
        config: crossplay::ClientConfig,
    ) -> Result<Handle<Player>, rooms::ClientError> {
        let name = config.join.player_name.clone();
        let player = Player::new(config, &mut self.rng, self.net.now)?;
        Ok(self.add(name, self.programs.len(), player))
    }

    /// Changes the network for everyone, from now on.
    pub fn set_conditions(&mut self, conditions: Conditions) {
        self.net
            .trace
            .note(self.net.now, || format!("the network has {conditions:?}"));
        self.net.conditions = conditions;
    }

    /// Makes something go wrong for one peer, now.
    pub fn inject<T>(&mut self, peer: Handle<T>, fault: Fault) {
        self.net.inject(peer.0, fault);
        if matches!(fault, Fault::Crash | Fault::Kill) {
            self.net.machines[peer.0].frozen_until = NEVER;
        }
    }

    /// Replaces the server with a new one that knows nobody. Every WebSocket is reset.
    pub fn restart_server(&mut self) {
        let killed = self
            .service
            .inject(&mut self.net, 0, NodeFault::Kill(Duration::ZERO));
        let started = killed.and_then(|()| self.service.wake(&mut self.net, 0));
        started.expect("neither sends anything");
    }

    /// Replaces the server with a new one that has taken every game from it, as in a deploy. Every
    /// WebSocket is reset.
    pub fn move_games(&mut self) -> Result<(), Violation> {
        self.service.inject(&mut self.net, 0, NodeFault::Move)
    }

    /// Lets time pass, and stops early if a rule is broken.
    pub fn run_for(&mut self, duration: Duration) -> Result<(), Violation> {
        let end = self.now() + duration;
        let outcome = self.run_until(end);
        outcome.map_err(|violation| Violation {
            at: self.now(),
            ..violation
        })
    }

    /// The virtual clock, which starts at zero.
    pub fn now(&self) -> Time {
        self.net.now
    }

    /// The server, for its counters and sessions.
    pub fn server(&self) -> &Server {
        &self.service.nodes[0].server
    }

    /// Starts to write down every packet, frame and fault.
    pub fn start_trace(&mut self) {
        self.net.trace.0.get_or_insert_default();
    }

    /// What has been written down since [`Simulation::start_trace`].
    pub fn trace(&self) -> &str {
        self.net.trace.0.as_deref().unwrap_or_default()
    }

    /// What the network does to a peer depends on the seed and its `number` alone.
    pub(super) fn add<T: Program>(&mut self, name: String, number: usize, program: T) -> Handle<T> {
        self.programs.push(Installed {
            program: Box::new(program),
            alarm: None,
            touched: true,
            waiting: Vec::new(),
        });
        let rng = Rng::new(self.seed, number as u64 + 2);
        Handle(self.net.add_machine(name, rng), PhantomData)
    }

    fn run_until(&mut self, end: Time) -> Result<(), Violation> {
        for machine in 0..self.programs.len() {
            if std::mem::take(&mut self.programs[machine].touched) {
                self.deliver(machine, ToMachine::Poke)?;
            }
        }
        loop {
            let wake = self.service.next_wake();
            let next = Time::earliest([wake.map(|(at, _)| at), self.net.next_arrival()]);
            let Some(next) = next.filter(|&next| next <= end) else {
                self.net.now = end;
                return Ok(());
            };
            self.steps_at_once = if next > self.now() {
                0
            } else {
                self.steps_at_once + 1
            };
            ensure!(
                self.steps_at_once < MOST_STEPS_AT_ONCE,
                Progress,
                "a deadline never passes"
            );
            self.net.now = self.now().max(next);
            if let Some((_, node)) = wake.filter(|&(at, _)| at == next) {
                self.service.wake(&mut self.net, node)?;
                continue;
            }
            match self.net.take_arrival() {
                Some(Arrival::Node(node, arrival)) => {
                    self.service.deliver(&mut self.net, node, arrival)?
                }
                Some(Arrival::Broker(message)) => {
                    self.service.broker.handle(&mut self.net, message)
                }
                Some(Arrival::Machine(machine, arrival)) => self.deliver(machine, arrival)?,
                None => {}
            }
        }
    }

    fn deliver(&mut self, machine: usize, arrival: ToMachine) -> Result<(), Violation> {
        let (now, program) = (self.net.now, &mut self.programs[machine]);
        if matches!(arrival, ToMachine::Datagram(to, _) if !self.net.machines[machine].receives(now, to))
        {
            return Ok(());
        }
        program.alarm.take_if(|alarm| *alarm <= now);
        match self.net.machines[machine].frozen_until {
            NEVER => {}
            thaw if now < thaw => {
                program.waiting.push(arrival);
                self.set_alarm(machine, Some(thaw));
            }
            _ => {
                for arrival in std::mem::take(&mut program.waiting)
                    .into_iter()
                    .chain([arrival])
                {
                    self.run(machine, &arrival)?;
                }
                self.set_alarm(machine, self.programs[machine].program.poll_timeout());
                self.check_one_host(machine)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, machine: usize, arrival: &ToMachine) -> Result<(), Violation> {
        let (net, program) = (&mut self.net, &mut self.programs[machine].program);
        let input = match *arrival {
            ToMachine::Datagram(_, ref bytes) => Input::Datagram(bytes),
            ToMachine::Poke => Input::Poke,
            ToMachine::Wake if program.poll_timeout().is_some_and(|at| at <= net.now) => {
                Input::Timeout
            }
            ToMachine::Wake => return Ok(()),
            ToMachine::Segment(conn, _) | ToMachine::DialTimeout(conn)
                if !net.machines[machine].sockets.contains(&conn) =>
            {
                return Ok(());
            }
            ToMachine::DialTimeout(conn) if net.socket(conn).open_at_machine => return Ok(()),
            ToMachine::DialTimeout(conn) | ToMachine::Segment(conn, Segment::End(_)) => {
                net.hang_up(conn, Closure::Lost);
                Input::Closed(conn)
            }
            ToMachine::Segment(conn, Segment::Close(code, reason)) => {
                net.hang_up(conn, Closure::Clean);
                Input::CloseFrame(conn, code, reason)
            }
            ToMachine::Segment(conn, ref segment) => match segment.frame() {
                Some(frame) => Input::Frame(conn, frame),
                None => Input::Opened(conn),
            },
        };
        match input {
            Input::Opened(conn) => net.socket(conn).open_at_machine = true,
            Input::Frame(conn, Frame::Ping(bytes)) => {
                net.segment_up(conn, Segment::Pong(bytes.into()))
            }
            _ => {}
        }
        program.handle(
            &mut Context {
                now: net.now,
                machine,
                net,
                checks: &mut self.service.checks,
            },
            input,
        )
    }

    /// A member becomes the host only when it runs, so only then can there be a second.
    fn check_one_host(&self, machine: usize) -> Result<(), Violation> {
        let machines = &self.net.machines;
        let hosted = |index: usize| {
            let room = self.programs[index].program.hosted_room(self.now());
            room.filter(|_| machines[index].frozen_until != NEVER)
        };
        let Some(room) = hosted(machine).filter(|_| !self.may_have_two_hosts) else {
            return Ok(());
        };
        for other in (0..machines.len()).filter(|&other| other != machine) {
            let (one, another) = (&machines[machine].name, &machines[other].name);
            ensure!(
                hosted(other) != Some(room),
                OneHost,
                "{one} and {another} both act as the host"
            );
        }
        Ok(())
    }

    fn set_alarm(&mut self, machine: usize, at: Option<Time>) {
        let alarm = &mut self.programs[machine].alarm;
        if let Some(at) = at.filter(|&at| alarm.is_none_or(|alarm| at < alarm)) {
            *alarm = Some(at);
            self.net.schedule(
                at.max(self.net.now),
                Arrival::Machine(machine, ToMachine::Wake),
            );
        }
    }
}

impl<T> Handle<T> {
    pub(super) fn machine(self) -> usize {
        self.0
    }
}

const FOREIGN_HANDLE: &str = "the handle belongs to another simulation";

impl<T: Any> Index<Handle<T>> for Simulation {
    type Output = T;

    fn index(&self, peer: Handle<T>) -> &T {
        let program: &dyn Any = &*self.programs[peer.0].program;
        program.downcast_ref().expect(FOREIGN_HANDLE)
    }
}

/// What the peer is asked to send leaves with the next [`Simulation::run_for`].
impl<T: Any> IndexMut<Handle<T>> for Simulation {
    fn index_mut(&mut self, peer: Handle<T>) -> &mut T {
        let program = &mut self.programs[peer.0];
        program.touched = true;
        let program: &mut dyn Any = &mut *program.program;
        program.downcast_mut().expect(FOREIGN_HANDLE)
    }
}
