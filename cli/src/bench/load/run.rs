use std::time::Duration;

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use lanternfish_core::Time;
use lanternfish_mio::MioReactor;
use lanternfish_runtime::reactor::Ready;

use crate::{Context, Outcome, Pace, Payload, Plan, Player, Shape};

const JOINING_AT_ONCE: usize = 128;
/// How long seating may make no progress.
const SEATING_PATIENCE: Duration = Duration::from_secs(15);
/// After this long with no arrival, what is still under way counts as lost.
const LOSS_TIMEOUT: Duration = Duration::from_millis(500);
/// Each player's timers are looked at this often, a few players in each turn.
const SWEEP: Duration = Duration::from_millis(200);
/// The system's sleeps are about this coarse, so the last stretch before a send is polled.
const SLEEP_GRAIN: Duration = Duration::from_millis(2);
/// A load that is behind its schedule still reads between this many sends.
const SENDS_IN_A_TURN: usize = 64;

/// A plan's players, seated on one server.
pub struct Load<P: Player> {
    plan: Plan,
    cx: Context,
    players: Vec<P>,
    rooms: Vec<Room>,
    ready: Vec<Ready>,
    payload: Payload,
    /// The next player whose timers are looked at, and when.
    sweep: (usize, Time),
    results: Results,
}

struct Room {
    turn: usize,
    /// Copies that are under way.
    awaited: u64,
    active_at: Time,
}

struct Results {
    start: Time,
    sent: u64,
    delays: Histogram<u64>,
    heard_at: Time,
}

impl Results {
    fn new(start: Time) -> Result<Self> {
        Ok(Self {
            start,
            sent: 0,
            delays: Histogram::new_with_max(3_600_000_000_000, 3)?,
            heard_at: start,
        })
    }
}

impl<P: Player> Load<P> {
    /// Seats everyone, and tells `progress` how many have been.
    pub fn seat(plan: Plan, server: &P::Server, progress: impl FnMut(usize)) -> Result<Self> {
        let room = |turn| Room {
            turn,
            awaited: 0,
            active_at: Time::ZERO,
        };
        let mut load = Self {
            plan,
            cx: Context::new(MioReactor::new()?)?,
            players: Vec::with_capacity(plan.members()),
            rooms: (0..plan.rooms).map(room).collect(),
            ready: Vec::new(),
            payload: Payload::new(plan.size),
            sweep: (0, Time::ZERO),
            results: Results::new(Time::ZERO)?,
        };
        load.admit(0..plan.members(), progress, |load, index| {
            let seat = plan.seat(index);
            let player = P::connect(&mut load.cx, server, seat, load.players.get(seat.room))?;
            load.players.push(player);
            Ok(())
        })?;
        if plan.shape == Shape::Star {
            load.introduce()?;
        }
        Ok(load)
    }

    /// Has every player but the hosts take its seat back on a new socket. Returns how many did.
    pub fn reconnect(&mut self, progress: impl FnMut(usize)) -> Result<usize> {
        let clients = self.plan.rooms..self.plan.rooms * self.plan.players;
        self.admit(clients.clone(), progress, |load, index| {
            load.players[index].reconnect(&mut load.cx);
            Ok(())
        })?;
        Ok(clients.len())
    }

    /// Reads what seating has left under way, until the server is quiet.
    pub fn wait_until_quiet(&mut self) -> Result<()> {
        let give_up_at = self.cx.tick() + SEATING_PATIENCE;
        while self.turn(Duration::from_millis(20), |_, _| Ok(()))? && self.cx.now() < give_up_at {}
        Ok(())
    }

    /// Sends for `length`, and waits for what is then under way. Tells `progress` the time so far.
    pub fn run(&mut self, length: Duration, mut progress: impl FnMut(Duration)) -> Result<Outcome> {
        self.results = Results::new(self.cx.tick())?;
        self.rooms.iter_mut().for_each(|room| room.awaited = 0);
        let (start, end) = (self.results.start, self.results.start + length);
        let mut report_at = start;
        loop {
            let sleep = match self.plan.pace {
                Pace::Rate(rate) => self.send_due(rate, end)?,
                Pace::Window(_) => (self.cx.now() < end).then_some(Duration::ZERO),
            };
            if report_at <= self.cx.now() {
                report_at = self.cx.now() + LOSS_TIMEOUT / 5;
                progress(self.cx.now().since(start));
                self.restart_stalled_rooms()?;
            }
            let Some(sleep) = sleep else { break };
            self.turn(sleep, Self::fill_window)?;
        }
        let (expected, stopped_at) = (self.results.sent * self.plan.copies(), self.cx.now());
        while self.results.delays.len() < expected
            && self.cx.now() < self.results.heard_at.max(stopped_at) + LOSS_TIMEOUT
        {
            self.turn(Duration::ZERO, |_, _| Ok(()))?;
        }
        let Results { sent, delays, .. } = &self.results;
        let took = self.results.heard_at.since(start).max(length);
        Ok(Outcome::new(*sent, self.plan.copies(), delays, took))
    }

    /// Lets `start` put each of these players on its way to a seat, a few at a time.
    fn admit(
        &mut self,
        indices: std::ops::Range<usize>,
        mut progress: impl FnMut(usize),
        mut start: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let (total, mut waiting) = (indices.len(), indices.peekable());
        let (mut joining, mut seated, mut moved_at) = (Vec::new(), 0, self.cx.tick());
        while seated < total {
            while joining.len() < JOINING_AT_ONCE
                && let Some(index) =
                    waiting.next_if(|at| !joining.contains(&(at % self.plan.rooms)))
            {
                start(self, index)?;
                joining.push(index);
            }
            self.turn(SLEEP_GRAIN, |_, _| Ok(()))?;
            for _ in joining.extract_if(.., |index| self.players[*index].id().is_some()) {
                (seated, moved_at) = (seated + 1, self.cx.now());
            }
            progress(seated);
            let is_moving = self.cx.now() < moved_at + SEATING_PATIENCE;
            ensure!(is_moving, "only {seated} of {total} players got a seat");
        }
        Ok(())
    }

    fn introduce(&mut self) -> Result<()> {
        for room in 0..self.plan.rooms {
            for (from, to) in (0..self.plan.round()).map(|turn| self.plan.route(room, turn)) {
                if let Some(id) = to.and_then(|to| self.players[to].id()) {
                    self.players[from].meet(id)?;
                }
            }
        }
        Ok(())
    }

    /// Sends what the schedule calls for. Returns how long to sleep, or `None` once all is sent.
    fn send_due(&mut self, rate: f64, end: Time) -> Result<Option<Duration>> {
        let per_second = rate * (self.plan.rooms * self.plan.round()) as f64;
        for _ in 0..SENDS_IN_A_TURN {
            let Results { start, sent, .. } = self.results;
            let (due, now) = (
                start + Duration::from_secs_f64(sent as f64 / per_second),
                self.cx.now(),
            );
            // A schedule that this machine cannot keep must not make the run endless.
            if due >= end || now > end + LOSS_TIMEOUT {
                return Ok(None);
            } else if due > now {
                return Ok(Some(due.since(now).saturating_sub(SLEEP_GRAIN)));
            }
            self.send(sent as usize % self.plan.rooms, due)?;
        }
        Ok(Some(Duration::ZERO))
    }

    fn fill_window(&mut self, room: usize) -> Result<()> {
        if let Pace::Window(window) = self.plan.pace {
            while self.rooms[room].awaited <= u64::from(window - 1) * self.plan.copies() {
                self.send(room, self.cx.now())?;
            }
        }
        Ok(())
    }

    /// Starts each room's window, and starts it afresh if losses have closed it.
    fn restart_stalled_rooms(&mut self) -> Result<()> {
        for index in 0..self.plan.rooms {
            let room = &mut self.rooms[index];
            if room.active_at + LOSS_TIMEOUT < self.cx.now() {
                room.awaited = 0;
            }
            self.fill_window(index)?;
        }
        Ok(())
    }

    fn send(&mut self, index: usize, due: Time) -> Result<()> {
        let room = &mut self.rooms[index];
        let (from, to) = self.plan.route(index, room.turn);
        (room.turn, room.active_at) = (room.turn + 1, self.cx.now());
        room.awaited += self.plan.copies();
        self.results.sent += 1;
        self.payload.stamp(due);
        match to.map(|to| self.players[to].id()) {
            Some(None) => Ok(()),
            to => self.players[from].send(&mut self.cx, to.flatten(), &self.payload),
        }
    }

    /// Waits once, and calls `after_read` with the room of each socket that was read. Returns
    /// whether any was.
    fn turn(
        &mut self,
        sleep: Duration,
        after_read: fn(&mut Self, usize) -> Result<()>,
    ) -> Result<bool> {
        (self.cx.reactor).wait(Some(sleep.min(SWEEP)), &mut self.ready)?;
        for position in 0..self.ready.len() {
            let (ready, now) = (self.ready[position], self.cx.tick());
            let index = ready.token.0 % self.plan.rooms;
            let (room, results) = (&mut self.rooms[index], &mut self.results);
            self.players[ready.token.0].handle_ready(&mut self.cx, ready, |payload| {
                if let Some(due) = Payload::stamp_of(payload).filter(|&due| due >= results.start) {
                    (results.delays).saturating_record(now.since(due).as_nanos() as u64);
                    (results.heard_at, room.active_at) = (now, now);
                    room.awaited = room.awaited.saturating_sub(1);
                }
            })?;
            after_read(self, index)?;
        }
        self.sweep_timers()?;
        Ok(!self.ready.is_empty())
    }

    fn sweep_timers(&mut self) -> Result<()> {
        let (now, count) = (self.cx.tick(), self.players.len());
        let (next, at) = &mut self.sweep;
        for _ in 0..count {
            if *at > now {
                return Ok(());
            }
            (*next, *at) = ((*next + 1) % count, *at + SWEEP / count as u32);
            self.players[*next].handle_timeout(&mut self.cx)?;
        }
        *at = now;
        Ok(())
    }
}

impl<P: Player> Drop for Load<P> {
    /// Hosts go last, as their leaving ends the room.
    fn drop(&mut self) {
        while let Some(mut player) = self.players.pop() {
            player.leave(&mut self.cx);
        }
    }
}
