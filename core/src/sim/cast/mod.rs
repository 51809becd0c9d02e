//! The peers of a scenario: ours, ones that behave like stock ones, and rule breakers.

mod member;
mod neon;
mod player;
mod post;
mod rogue;
mod stock;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

pub(super) use member::Abilities;
pub(super) use post::{Medium, Post};

use super::check::Verdict;
use super::node::{Input, Io, Node};
use crate::{Time, Transport};

/// How long a player waits before starting its game again. It keeps within the join budgets.
const RESTART_DELAY: Duration = Duration::from_secs(3);
const GAME: &str = "game";

/// What an actor runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Host(Transport),
    Client(Transport),
    StockHost,
    StockClient,
    Member(Abilities),
    Player { udp: bool },
    Rogue,
}

/// What an actor's player does. A role that has no such thing does nothing, and a rogue does mischief.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Act {
    /// Sends this many messages of all kinds, one at each interval.
    Chat(usize, Duration),
    /// Sends one message that the whole group should get.
    CallRoll,
    /// Quits, and starts again later.
    Quit,
    /// Quits for good.
    Retire,
    /// Loses power for this long.
    PowerCut(Duration),
    /// Leaves the room and joins again, on the same socket.
    ChangeRoom,
    Ready,
    Start,
    ToggleAuthority,
    Moderate,
    Signal,
    SaveCheckpoint,
}

/// One run of an actor's program.
#[derive(Clone)]
struct Life {
    actor: usize,
    number: u32,
    group: usize,
    post: Rc<RefCell<Post>>,
}

impl Life {
    fn post(&self) -> RefMut<'_, Post> {
        self.post.borrow_mut()
    }

    fn id(&self) -> (usize, u32) {
        (self.actor, self.number)
    }

    /// A stock host keeps a name for minutes, so each life has its own.
    fn name(&self) -> String {
        format!("p{}-{}", self.actor, self.number)
    }

    fn session(&self) -> i32 {
        self.group as i32 + 1
    }

    fn room_code(&self) -> String {
        format!("ROOM{:02}", self.group)
    }
}

/// A role, for one life.
trait Program: Node {
    /// Does one thing. What it sends leaves with the next call to `handle`.
    fn act(&mut self, io: &mut Io<'_>, act: Act);
    fn is_playing(&self) -> bool;
    fn is_over(&self) -> bool;
    /// Whether it listens and cannot speak.
    fn is_silent(&self) -> bool {
        false
    }
}

/// Runs a role, and starts it again whenever it ends.
pub(super) struct Actor {
    pub orders: Vec<Act>,
    role: Role,
    /// Whether nothing in the scenario may cost it a seat that it once has.
    keeps_seat: bool,
    life: Life,
    program: Option<Box<dyn Program>>,
    start_at: Option<Time>,
    retired: bool,
    /// When the next message is due, how many are left, and their interval.
    chatter: Option<(Time, usize, Duration)>,
}

impl Actor {
    pub fn new(
        (actor, group): (usize, usize),
        role: Role,
        start_at: Time,
        keeps_seat: bool,
        post: &Rc<RefCell<Post>>,
    ) -> Self {
        Self {
            orders: Vec::new(),
            role,
            keeps_seat,
            life: Life {
                actor,
                number: 0,
                group,
                post: Rc::clone(post),
            },
            program: None,
            start_at: Some(start_at),
            retired: false,
            chatter: None,
        }
    }

    pub fn is_playing(&self) -> bool {
        self.program
            .as_ref()
            .is_some_and(|program| program.is_playing())
    }

    pub fn is_silent(&self) -> bool {
        self.program
            .as_ref()
            .is_some_and(|program| program.is_silent())
    }

    fn start(&mut self, io: &mut Io<'_>) -> Box<dyn Program> {
        // A stock program often comes back on the port that it had.
        match io.dice().one_in(3) {
            true => io.net.shake_hands(io.machine),
            false => io.net.new_udp_socket(io.machine),
        }
        self.life.number += 1;
        let life = self.life.clone();
        io.note(|| format!("starts as {}", life.name()));
        match self.role {
            Role::Member(abilities) => Box::new(member::Member::new(io, life, abilities)),
            Role::Player { udp } => Box::new(player::Holder::new(io, life, udp)),
            Role::Rogue => Box::new(rogue::Rogue::new(io, life)),
            role => Box::new(neon::NeonPeer::new(io, life, role, self.keeps_seat)),
        }
    }

    fn obey(&mut self, io: &mut Io<'_>, act: Act) {
        io.note(|| format!("{act:?}"));
        match act {
            Act::Chat(count, interval) => self.chatter = Some((io.now, count, interval)),
            Act::PowerCut(time) => {
                io.net.inject(io.machine, super::Fault::Crash);
                self.end_life(io.now + time);
            }
            Act::Retire => {
                (self.retired, self.start_at) = (true, None);
                self.obey(io, Act::Quit);
            }
            _ => self
                .program
                .iter_mut()
                .for_each(|program| program.act(io, act)),
        }
    }

    fn chat(&mut self, io: &mut Io<'_>) {
        while let Some((_, left, interval)) = self.chatter.take_if(|(at, ..)| *at <= io.now) {
            self.chatter = Some((io.now + interval, left - 1, interval)).filter(|_| left > 1);
            if let Some(program) = &mut self.program {
                program.act(io, Act::Chat(1, interval));
            }
        }
    }

    fn end_life(&mut self, next: Time) {
        self.life.post().bury(&self.life);
        (self.program, self.chatter) = (None, None);
        self.start_at = Some(next).filter(|_| !self.retired);
    }
}

impl Node for Actor {
    fn handle(&mut self, io: &mut Io<'_>, input: Input<'_>) -> Verdict {
        if self.start_at.take_if(|at| *at <= io.now).is_some() {
            self.program = Some(self.start(io));
        }
        for act in std::mem::take(&mut self.orders) {
            self.obey(io, act);
        }
        self.chat(io);
        let Some(program) = &mut self.program else {
            return Ok(());
        };
        let is_due = program.poll_timeout().is_some_and(|at| at <= io.now);
        program.handle(
            io,
            if matches!(input, Input::Timeout) && !is_due {
                Input::Poke
            } else {
                input
            },
        )?;
        if program.is_over() {
            self.end_life(io.now + RESTART_DELAY);
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        let program = self
            .program
            .as_ref()
            .and_then(|program| program.poll_timeout());
        Time::earliest([program, self.start_at, self.chatter.map(|(at, ..)| at)])
    }
}
