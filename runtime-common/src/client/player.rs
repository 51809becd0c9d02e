//! A player that the game and a thread serve in turn.
//!
//! The game does the I/O whenever it polls, so no message waits for another thread. The thread does
//! it only for what falls due between two polls, and all of it while the game is blocked.

use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use lanternfish_core::Time;
use lanternfish_core::crossplay::{Activity, Client, ClientConfig, Event, RoomView};
use parking_lot::{Condvar, Mutex};

use super::connection::LINGER;
use super::{Connection, PlayerConnection, Remote, Standalone};
use crate::reactor::{Reactor, Ready};

/// How often the thread reads the sockets of a game that is not polling.
const READ_INTERVAL: Duration = Duration::from_millis(25);
/// A game that has not polled for this long is reported as paused.
const PAUSE_AFTER: Duration = Duration::from_millis(1500);
/// After this long with no I/O, the whole process was stopped, so its events may be stale.
const STALE_AFTER: Duration = Duration::from_secs(1);
/// How long a dropped player waits for the server to take its goodbye.
const DROP_LINGER: Duration = Duration::from_millis(250);
const MAX_READS_IN_A_TURN: usize = 16;

/// Takes the reactor's reports without waiting.
pub type TakeReports<R> = fn(&mut R, &mut Vec<Ready>);

/// What a driver's `Player` holds. The driver adds only the waiting.
pub struct PlayerHandle<R: Reactor> {
    shared: Arc<Shared<R>>,
    /// `None` once the player is leaving.
    thread: Option<JoinHandle<()>>,
    /// As of the game's latest call, so that the game can borrow it.
    room: Option<Arc<RoomView>>,
}

struct Shared<R: Reactor> {
    state: Mutex<State<R>>,
    wake_thread: Condvar,
}

struct State<R: Reactor> {
    player: Standalone<PlayerConnection<R>>,
    take_reports: TakeReports<R>,
    polled_at: Instant,
    served_at: Instant,
    /// When the game's task will run again, if it is waiting and its runtime is not blocked.
    task_wakes_at: Option<Instant>,
    thread_wakes_at: Instant,
    /// Whether the pause is the thread's doing, so that the next poll ends it.
    is_paused_by_thread: bool,
    is_leaving: bool,
    /// Both clocks, as read at one moment.
    clocks: (Instant, SystemTime),
}

impl<R: Reactor + Send + 'static> PlayerHandle<R> {
    /// Starts to connect, and starts the thread.
    pub fn open(
        reactor: R,
        remote: Remote,
        config: ClientConfig,
        take_reports: TakeReports<R>,
    ) -> io::Result<Self> {
        let now = Instant::now();
        let state = Mutex::new(State {
            player: Standalone::open(reactor, remote, config)?,
            take_reports,
            polled_at: now,
            served_at: now,
            task_wakes_at: None,
            thread_wakes_at: now,
            is_paused_by_thread: false,
            is_leaving: false,
            clocks: (now, SystemTime::now()),
        });
        let wake_thread = Condvar::new();
        let shared = Arc::new(Shared { state, wake_thread });
        let for_thread = Arc::clone(&shared);
        let thread = thread::Builder::new().name("lanternfish".into());
        Ok(Self {
            thread: Some(thread.spawn(move || for_thread.run())?),
            shared,
            room: None,
        })
    }
}

impl<R: Reactor> PlayerHandle<R> {
    /// The room as of the game's latest call.
    pub fn room(&self) -> Option<&RoomView> {
        self.room.as_deref()
    }

    /// Reads the client's state.
    pub fn read<T>(&self, read: impl FnOnce(&Client, Time) -> T) -> T {
        let mut state = self.shared.state.lock();
        state.notice_system_sleep(Instant::now());
        let now = state.player.cx.tick();
        read(&state.player, now)
    }

    /// Makes a request, and sends what it calls for.
    pub fn request<T>(&mut self, request: impl FnOnce(&mut Client, Time) -> T) -> T {
        let mut state = self.shared.state.lock();
        state.task_wakes_at = None;
        let answer = state.player.request_at(request);
        self.shared.end_call(&mut state, &mut self.room);
        answer
    }

    /// Says how the game is doing. It holds until the next such call.
    pub fn set_activity(&mut self, activity: Activity) {
        let mut state = self.shared.state.lock();
        (state.is_paused_by_thread, state.polled_at) = (false, Instant::now());
        (state.player).request_at(|client, now| client.set_activity(now, activity));
        self.shared.end_call(&mut state, &mut self.room);
    }

    /// Ends a wait early.
    pub fn waker(&self) -> Waker {
        self.shared.state.lock().player.waker()
    }

    /// Takes an event, after one call of `wait` if there is none yet. `wait` is given the reactor,
    /// the place for its reports and a deadline. It may block, or be pending.
    pub fn poll_event(
        &mut self,
        limit: Option<Instant>,
        wait: impl FnOnce(&mut R, &mut Vec<Ready>, Option<Instant>) -> Poll<io::Result<()>>,
    ) -> Poll<io::Result<Option<Event>>> {
        let mut state = self.shared.state.lock();
        let event = state.poll_event(limit, wait);
        self.shared.end_call(&mut state, &mut self.room);
        event
    }

    /// Starts to leave. Dropping what it returns blocks until that is done.
    pub fn leave(&mut self, waits_for_server: bool) -> Option<Goodbye<R>> {
        let thread = self.thread.take()?;
        let mut state = self.shared.state.lock();
        state.is_leaving = true;
        state.player.say_goodbye();
        self.shared.wake_thread.notify_one();
        Some(Goodbye {
            shared: Arc::clone(&self.shared),
            thread: Some(thread),
            linger: if waits_for_server {
                LINGER
            } else {
                DROP_LINGER
            },
        })
    }
}

impl<R: Reactor> Drop for PlayerHandle<R> {
    fn drop(&mut self) {
        drop(self.leave(false));
    }
}

/// A player that is leaving. Dropping it blocks until its messages and its goodbye are delivered.
pub struct Goodbye<R: Reactor> {
    shared: Arc<Shared<R>>,
    thread: Option<JoinHandle<()>>,
    linger: Duration,
}

impl<R: Reactor> Drop for Goodbye<R> {
    fn drop(&mut self) {
        // No thread may be left behind: the library that has its code may be unloaded next.
        drop(self.thread.take().map(JoinHandle::join));
        let mut state = self.shared.state.lock();
        let mut limit = None;
        loop {
            state.serve();
            if state.player.is_closed() {
                let limit = *limit.get_or_insert_with(|| Instant::now() + self.linger);
                if !state.player.lingers(limit) {
                    return;
                }
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl<R: Reactor> Shared<R> {
    fn run(&self) {
        let mut state = self.state.lock();
        while !state.is_leaving
            && (state.player.connection.has_socket() || !state.player.is_closed())
        {
            let now = Instant::now();
            if state.thread_due_at() <= now {
                state.serve_for_game(now);
            }
            let due = state.thread_due_at();
            state.thread_wakes_at = due;
            self.wake_thread.wait_until(&mut state, due);
        }
    }

    fn end_call(&self, state: &mut State<R>, room: &mut Option<Arc<RoomView>>) {
        let current = state.player.shared_room();
        if room.as_ref().map(Arc::as_ptr) != current.map(Arc::as_ptr) {
            *room = current.cloned();
        }
        let due = state.thread_due_at();
        if due < state.thread_wakes_at {
            state.thread_wakes_at = due;
            self.wake_thread.notify_one();
        }
    }
}

impl<R: Reactor> State<R> {
    fn poll_event(
        &mut self,
        limit: Option<Instant>,
        wait: impl FnOnce(&mut R, &mut Vec<Ready>, Option<Instant>) -> Poll<io::Result<()>>,
    ) -> Poll<io::Result<Option<Event>>> {
        let now = Instant::now();
        (self.polled_at, self.task_wakes_at) = (now, None);
        self.notice_system_sleep(now);
        if now - self.served_at > STALE_AFTER {
            self.serve();
        }
        if std::mem::take(&mut self.is_paused_by_thread) {
            (self.player).request_at(|client, now| client.set_activity(now, Activity::Active));
        }
        if let Some(event) = self.player.take_event()? {
            return Poll::Ready(Ok(Some(event)));
        }
        self.player.request_at(Client::flush);
        let (reactor, ready, deadline) = self.player.wait_for(limit);
        if wait(reactor, ready, deadline)?.is_pending() {
            self.task_wakes_at = Some(deadline.unwrap_or(now + PAUSE_AFTER));
            return Poll::Pending;
        }
        let now = Instant::now();
        (self.polled_at, self.served_at) = (now, now);
        self.notice_system_sleep(now);
        self.player.turn();
        Poll::Ready(self.player.take_event())
    }

    fn thread_due_at(&self) -> Instant {
        if let Some(task_wakes_at) = self.task_wakes_at {
            return task_wakes_at + READ_INTERVAL;
        }
        let read_at = self.served_at + READ_INTERVAL;
        self.player.deadline().map_or(read_at, |at| at.min(read_at))
    }

    fn serve_for_game(&mut self, now: Instant) {
        self.notice_system_sleep(now);
        if now - self.polled_at >= PAUSE_AFTER && self.player.activity() == Activity::Active {
            self.is_paused_by_thread = true;
            (self.player).request_at(|client, now| client.set_activity(now, Activity::Paused));
        }
        self.serve();
        // The task's sockets have just been read for it.
        if self.task_wakes_at.take().is_some() {
            self.player.waker().wake();
        }
    }

    /// Reads every socket, reported or not: a runtime that is blocked reports nothing.
    fn serve(&mut self) {
        let (reactor, ready, _) = self.player.wait_for(None);
        (self.take_reports)(reactor, ready);
        for _ in 0..MAX_READS_IN_A_TURN {
            let Standalone { connection, cx, .. } = &mut self.player;
            cx.tick();
            if !connection.read_all(cx) {
                break;
            }
        }
        self.player.turn();
        self.served_at = Instant::now();
    }

    /// The monotonic clock stands still while the system sleeps, so a lease would outlast its time.
    fn notice_system_sleep(&mut self, now: Instant) {
        let wall = SystemTime::now();
        let (before, wall_before) = std::mem::replace(&mut self.clocks, (now, wall));
        let wall_passed = wall.duration_since(wall_before).unwrap_or_default();
        if wall_passed > now - before + Duration::from_millis(500) {
            self.player.request_at(Client::handle_system_wake);
        }
    }
}
