//! The one core, under the one lock.

use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use lanternfish_core::backend::{Call, Outcome};
use lanternfish_core::{Actions, Clock, Config, Event, Seed, Server, Time};
use parking_lot::{Mutex, MutexGuard};

use super::Error;
use super::broker::{self, Queues};
use super::events::{self, Events};
use super::inbox::Inbox;
use super::mailbox::{Mailbox, Mailboxes};
use super::store::WriteQueue;

/// The core's wall clock is corrected once it has moved this far, which an absence always moves it.
const WALL_CLOCK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Hub {
    state: Mutex<State>,
    started: Instant,
    clock: Mutex<Clock>,
    wakers: Vec<Waker>,
    pub broker: Option<Queues>,
}

struct State {
    server: Server,
    mailboxes: Mailboxes,
    wall_clock_set: Duration,
    /// One bit for each worker that has been woken and has not yet collected its mail.
    woken: u64,
    end: Option<End>,
}

#[derive(Clone, Copy)]
enum End {
    Finished,
    Aborted,
}

/// How many shares of the core's due work a turn does during a shutdown. With one, a busy server
/// takes seconds to close its connections, while those closed first already dial again.
const SHUTDOWN_SHARES: usize = 1024;

/// What a worker learns from the core.
pub(super) struct Status {
    pub deadline: Option<Time>,
    pub has_ended: bool,
}

impl Hub {
    pub fn new(config: Config, cluster: bool, wakers: Vec<Waker>) -> Result<Self, Error> {
        let (mut server, mut mailboxes) = (
            Server::new(config, seed()?, Time::ZERO, unix_time())?,
            Mailboxes::new(wakers.len()),
        );
        let mut broker = None;
        if cluster {
            let (outbox, queues) = broker::queues(server.join_cluster(seed()?, Time::ZERO)?);
            (mailboxes.broker, broker) = (Some(outbox), Some(queues));
        }
        let state = State {
            server,
            mailboxes,
            wall_clock_set: Duration::ZERO,
            woken: 0,
            end: None,
        };
        Ok(Self {
            state: Mutex::new(state),
            started: Instant::now(),
            clock: Mutex::default(),
            wakers,
            broker,
        })
    }

    pub fn now(&self) -> Time {
        self.clock.lock().read(self.started.elapsed())
    }

    pub fn instant(&self, time: Time) -> Option<Instant> {
        self.started.checked_add(self.clock.lock().elapsed_at(time))
    }

    /// For calls that yield no action.
    pub fn with_server<T>(&self, call: impl FnOnce(&mut Server) -> T) -> T {
        call(&mut self.state.lock().server)
    }

    /// Feeds the core a worker's batch, and swaps the worker's empty mailbox for its full one.
    pub fn exchange(&self, worker: usize, inbox: &mut Inbox, mailbox: &mut Mailbox) -> Status {
        let mut state = self.state.lock();
        // Read under the lock, the time never runs backwards from one worker's batch to another's.
        let now = self.now();
        state.correct_wall_clock(now);
        let State {
            server, mailboxes, ..
        } = &mut *state;
        inbox.feed(now, server, mailboxes, worker);
        let mut deadline = server.poll_timeout();
        let shares = match server.is_shutting_down() {
            true => SHUTDOWN_SHARES,
            false => 1,
        };
        for _ in 0..shares {
            if deadline.is_none_or(|deadline| now < deadline) {
                break;
            }
            server.handle_timeout(now, &mut |action| mailboxes.take(worker, action));
            deadline = server.poll_timeout();
        }
        let deadline = self.clock.lock().plan_wake_up(deadline);
        if server.is_finished() {
            state.end(End::Finished);
        }
        state.mailboxes.collect(worker, mailbox);
        state.woken &= !(1 << worker);
        let has_ended = state.end.is_some();
        self.unlock(state);
        inbox.clear();
        Status {
            deadline,
            has_ended,
        }
    }

    /// Calls the core from outside the workers. The first of them carries on from there.
    pub fn command(&self, call: impl FnOnce(&mut Server, Time, &mut Actions<'_>)) {
        let mut state = self.state.lock();
        let now = self.now();
        state.correct_wall_clock(now);
        let State {
            server, mailboxes, ..
        } = &mut *state;
        call(server, now, &mut |action| mailboxes.take(0, action));
        mailboxes.mailbox(0);
        self.unlock(state);
    }

    /// Makes a call of the game's backend. The receiver disconnects if the server stops first.
    pub fn call(&self, call: Call) -> flume::Receiver<Outcome> {
        let (sender, receiver) = flume::bounded(1);
        let is_list = matches!(call, Call::List(_));
        let mut state = self.state.lock();
        if state.end.is_none() {
            let now = self.now();
            state.correct_wall_clock(now);
            let State {
                server, mailboxes, ..
            } = &mut *state;
            let id = mailboxes.callers.insert(sender) as u64;
            server.call(now, id, call, &mut |action| mailboxes.take(0, action));
            // A list that was answered at once leaves the workers nothing to do.
            if !is_list || receiver.is_empty() {
                mailboxes.mailbox(0);
            }
        }
        // A search locks again at once, and must not get ahead of a worker that is waiting.
        self.unlock_with(state, MutexGuard::unlock_fair);
        receiver
    }

    /// Adds to a worker's mailbox, and wakes the worker.
    pub fn add_mail(&self, worker: usize, add: impl FnOnce(&mut Mailbox)) {
        let mut state = self.state.lock();
        add(state.mailboxes.mailbox(worker));
        self.unlock(state);
    }

    pub fn set_write_queue(&self, queue: WriteQueue) {
        self.state.lock().mailboxes.store = Some(queue);
    }

    pub fn subscribe(&self, wants: fn(&Event) -> bool) -> Events {
        let (sender, receiver) = events::subscription(wants);
        let mut state = self.state.lock();
        if state.end.is_none() {
            state.mailboxes.subscribers.push(sender);
        }
        receiver
    }

    pub fn events_missed(&self) -> u64 {
        self.state.lock().mailboxes.events_missed
    }

    /// Takes word that a worker is gone. If that is early, the rest must not go on without it.
    pub fn leave(&self, worker: usize) {
        let mut state = self.state.lock();
        state.end(End::Aborted);
        state.mailboxes.collect(worker, &mut Mailbox::default());
        self.unlock(state);
    }

    pub fn outcome(&self) -> Result<(), Error> {
        match self.state.lock().end {
            Some(End::Aborted) => Err(Error::Aborted),
            _ => Ok(()),
        }
    }

    /// Releases the lock, and then wakes the workers that have new mail.
    fn unlock(&self, state: MutexGuard<'_, State>) {
        self.unlock_with(state, drop);
    }

    fn unlock_with<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        release: impl FnOnce(MutexGuard<'a, State>),
    ) {
        let mut asleep = mem::take(&mut state.mailboxes.filled) & !state.woken;
        state.woken |= asleep;
        release(state);
        while asleep != 0 {
            self.wakers[asleep.trailing_zeros() as usize].wake_by_ref();
            asleep &= asleep - 1;
        }
    }
}

impl State {
    /// This is also how a node of a cluster learns that its lease ran on while it was absent.
    fn correct_wall_clock(&mut self, now: Time) {
        let unix_time = unix_time();
        if unix_time.abs_diff(self.wall_clock_set) > WALL_CLOCK_INTERVAL {
            self.server.set_wall_clock(now, unix_time);
            self.wall_clock_set = unix_time;
        }
    }

    fn end(&mut self, end: End) {
        if self.end.is_none() {
            self.end = Some(end);
            self.mailboxes.close();
        }
    }
}

fn seed() -> io::Result<Seed> {
    let mut seed = Seed::default();
    getrandom::fill(&mut seed).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(seed)
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
