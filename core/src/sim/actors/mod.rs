//! The peers of a scenario: ours, ones that behave like stock ones, and rule breakers.

mod messages;
mod neon;
mod player;
mod rogue;
mod rooms;
mod stock;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

pub(super) use messages::{MessageLog, Via};
pub(super) use player::Entry;
pub(super) use rooms::Abilities;

use super::Fault;
use super::check::Verdict;
use super::program::{Context, Input, Program};
use crate::crossplay::Credentials;
use crate::rooms::RoomView;
use crate::rooms::wire::Uuid;
use crate::{Closure, Time, Transport};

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
    Rooms(Abilities),
    Player { udp: bool, entry: Entry },
    Rogue,
}

/// What an actor's player does. A role that has no such thing does nothing, and a rogue breaks a rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Command {
    /// Sends this many messages of all kinds, one at each interval.
    Chat(usize, Duration),
    /// For a rogue: sends the same thing this many times at once.
    Repeat(usize),
    /// Sends one message that the whole group should get.
    Probe,
    /// Quits, and starts again later.
    Quit,
    /// Quits for good.
    Retire,
    /// Its process ends, and another starts after this long.
    Exit(Exit, Duration),
    /// Its game is busy for this long, while its client goes on.
    Block(Duration),
    /// Its browser says that it is freezing the page, and does so for this long.
    FreezePage(Duration),
    /// Leaves the room and joins again, on the same socket.
    ChangeRoom,
    Ready,
    Start,
    ToggleAuthority,
    Moderate,
    Signal,
    SaveCheckpoint,
    SetProperty,
    End,
    /// For a rogue: lists the public rooms.
    List,
}

/// How a process ends without a goodbye.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Exit {
    /// Its machine vanishes.
    PowerCut,
    /// Its kernel resets its sockets.
    Killed,
    /// Its browser closes them with 1001.
    Reload,
}

/// One run of an actor's game.
#[derive(Clone)]
struct Process {
    actor: usize,
    number: u32,
    group: usize,
    log: Rc<RefCell<MessageLog>>,
    /// What its earlier processes saved in order to resume, oldest first.
    saved: Rc<RefCell<Vec<Credentials>>>,
}

impl Process {
    fn log(&self) -> RefMut<'_, MessageLog> {
        self.log.borrow_mut()
    }

    fn id(&self) -> (usize, u32) {
        (self.actor, self.number)
    }

    /// A stock host keeps a name for minutes, so each process has its own.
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

/// A role, for one process.
trait Game: Program {
    /// Does one thing. What it sends leaves with the next call to `handle`.
    fn perform(&mut self, cx: &mut Context<'_>, command: Command);
    fn is_playing(&self) -> bool;
    fn is_over(&self) -> bool;
    /// What it knows of its room, if it is a member.
    fn member_view(&self) -> Option<&RoomView> {
        None
    }
    /// Whether it listens and cannot speak.
    fn is_silent(&self) -> bool {
        false
    }
}

/// Runs a role, and starts it again whenever it ends.
pub(super) struct Actor {
    pub commands: Vec<Command>,
    role: Role,
    /// Whether nothing in the scenario may cost it a seat that it once has.
    keeps_seat: bool,
    process: Process,
    game: Option<Box<dyn Game>>,
    start_at: Option<Time>,
    retired: bool,
    /// When the next message is due, how many are left, and their interval.
    next_chat: Option<(Time, usize, Duration)>,
}

impl Actor {
    pub fn new(
        (actor, group): (usize, usize),
        role: Role,
        start_at: Time,
        keeps_seat: bool,
        log: &Rc<RefCell<MessageLog>>,
    ) -> Self {
        Self {
            commands: Vec::new(),
            role,
            keeps_seat,
            process: Process {
                actor,
                number: 0,
                group,
                log: Rc::clone(log),
                saved: Rc::default(),
            },
            game: None,
            start_at: Some(start_at),
            retired: false,
            next_chat: None,
        }
    }

    pub fn is_playing(&self) -> bool {
        self.game.as_ref().is_some_and(|game| game.is_playing())
    }

    pub fn member_view(&self) -> Option<&RoomView> {
        self.game.as_ref()?.member_view()
    }

    pub fn is_silent(&self) -> bool {
        self.game.as_ref().is_some_and(|game| game.is_silent())
    }

    fn start(&mut self, cx: &mut Context<'_>) -> Box<dyn Game> {
        // A stock program often comes back on the port that it had.
        match cx.rng().one_in(3) {
            true => cx.net.start_dtls(cx.machine),
            false => cx.net.new_udp_socket(cx.machine),
        }
        self.process.number += 1;
        let process = self.process.clone();
        cx.note(|| format!("starts as {}", process.name()));
        match self.role {
            Role::Rooms(abilities) => Box::new(rooms::RoomsGame::new(cx, process, abilities)),
            Role::Player { udp, entry } => Box::new(player::PlayerGame::new(
                cx,
                process,
                (udp, entry),
                self.keeps_seat,
            )),
            Role::Rogue => Box::new(rogue::Rogue::new(cx, process)),
            role => Box::new(neon::NeonPeer::new(cx, process, role, self.keeps_seat)),
        }
    }

    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        cx.note(|| format!("{command:?}"));
        match command {
            Command::Chat(count, interval) => self.next_chat = Some((cx.now, count, interval)),
            Command::Exit(exit, time) => {
                match exit {
                    Exit::PowerCut => cx.net.inject(cx.machine, Fault::Crash),
                    Exit::Killed => cx.net.hang_up_all(cx.machine, Closure::Lost),
                    Exit::Reload => cx.net.hang_up_all(cx.machine, Closure::GoingAway),
                }
                self.end_process(cx.now + time);
            }
            Command::Retire => {
                (self.retired, self.start_at) = (true, None);
                self.perform(cx, Command::Quit);
            }
            _ => self
                .game
                .iter_mut()
                .for_each(|game| game.perform(cx, command)),
        }
    }

    fn chat(&mut self, cx: &mut Context<'_>) {
        while let Some((_, left, interval)) = self.next_chat.take_if(|(at, ..)| *at <= cx.now) {
            self.next_chat = Some((cx.now + interval, left - 1, interval)).filter(|_| left > 1);
            if let Some(game) = &mut self.game {
                game.perform(cx, Command::Chat(1, interval));
            }
        }
    }

    fn end_process(&mut self, next: Time) {
        self.process.log().on_process_ended(&self.process);
        (self.game, self.next_chat) = (None, None);
        self.start_at = Some(next).filter(|_| !self.retired);
    }
}

impl Program for Actor {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        if self.start_at.take_if(|at| *at <= cx.now).is_some() {
            self.game = Some(self.start(cx));
        }
        for command in std::mem::take(&mut self.commands) {
            self.perform(cx, command);
        }
        self.chat(cx);
        let Some(game) = &mut self.game else {
            return Ok(());
        };
        let is_due = game.poll_timeout().is_some_and(|at| at <= cx.now);
        game.handle(
            cx,
            if matches!(input, Input::Timeout) && !is_due {
                Input::Poke
            } else {
                input
            },
        )?;
        if game.is_over() {
            self.end_process(cx.now + RESTART_DELAY);
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        let game = self.game.as_ref().and_then(|game| game.poll_timeout());
        Time::earliest([game, self.start_at, self.next_chat.map(|(at, ..)| at)])
    }

    fn hosted_room(&self, now: Time) -> Option<Uuid> {
        self.game.as_ref()?.hosted_room(now)
    }
}
