//! Measures an open link with pings, and says whether it is a better path than the relay.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

const IDLE_PING_INTERVAL: Duration = Duration::from_millis(500);
const BUSY_PING_INTERVAL: Duration = Duration::from_millis(100);
/// While an answer is late. Several pings must be lost before messages take the relay.
const REPEAT_INTERVAL: Duration = Duration::from_millis(40);
/// With no answer for this long beyond a round trip, messages take the relay until one comes.
const OVERDUE_AFTER: Duration = Duration::from_millis(200);
/// With none for this long, the game is told too. A peer's slow frame is shorter.
const BROKEN_AFTER: Duration = Duration::from_millis(1500);
const ROUND_TRIP_MEMORY: Duration = Duration::from_secs(3);
/// To be chosen and to stay so: by how many seconds a link may be worse, since it costs the server
/// nothing, and by what its loss is multiplied, since that is a noisy figure.
const MARGINS: [(f32, f32); 2] = [(0.005, 1.5), (0.015, 1.0)];
/// How long a link in use may measure worse. A delay on a player's own line slows both paths, but
/// the two figures do not show it at the same moment.
const WORSE_FOR: Duration = Duration::from_secs(2);
const LOSS_WEIGHT: f32 = 1.0 / 32.0;
/// A run of lost pings counts as at most this many.
const MAX_LOSS_RUN: usize = 3;
/// A longer run is an outage, which says nothing about the link once it is over.
const OUTAGE_RUN: usize = 8;
const MAX_UNANSWERED: usize = 64;

/// The samples of the last few seconds.
#[derive(Default)]
pub struct RoundTrips(VecDeque<(Time, Duration)>);

impl RoundTrips {
    pub fn add(&mut self, now: Time, sent: Time) {
        // A longer one measures a process that was stopped.
        if now.since(sent) < BROKEN_AFTER {
            self.0.retain(|&(at, _)| now.since(at) < ROUND_TRIP_MEMORY);
            self.0.push_back((now, now.since(sent)));
        }
    }

    /// The least leaves out the time that either game took to poll.
    pub fn least(&self) -> Option<Duration> {
        self.0.iter().map(|it| it.1).min()
    }

    fn latest(&self) -> Duration {
        self.0.back().map_or(Duration::ZERO, |it| it.1)
    }
}

/// What a path costs a game, in seconds: 10% of round trips lost counts as 10 ms, and 50% as 250.
fn cost(round_trip: Duration, loss: f32) -> f32 {
    round_trip.as_secs_f32() + loss * loss
}

#[derive(Default)]
pub struct Monitor {
    /// When each ping was sent, since the newest that was answered.
    unanswered: VecDeque<Time>,
    pinged_at: Option<Time>,
    round_trips: RoundTrips,
    /// The share of pings that got no answer.
    loss: f32,
    /// Whether the link has carried a packet from this end since the last ping.
    pub is_busy: bool,
    /// Whether the link is the pair's path, as the game is told.
    pub is_chosen: bool,
    is_overdue: bool,
    /// When the link last measured better than the relay.
    better_at: Time,
}

impl Monitor {
    /// Whether messages take the link now.
    pub fn carries(&self) -> bool {
        self.is_chosen && !self.is_overdue
    }

    /// When the oldest ping without an answer is late by this much.
    fn late_at(&self, by: Duration) -> Option<Time> {
        Some(*self.unanswered.front()? + self.round_trips.latest() + by)
    }

    fn ping_at(&self) -> Time {
        let Some(pinged_at) = self.pinged_at else {
            return Time::ZERO;
        };
        let interval = match self.is_busy {
            true => BUSY_PING_INTERVAL,
            false => IDLE_PING_INTERVAL,
        };
        let repeat_at = self.late_at(REPEAT_INTERVAL).filter(|_| self.is_chosen);
        repeat_at.map_or(pinged_at + interval, |at| {
            at.clamp(pinged_at + REPEAT_INTERVAL, pinged_at + interval)
        })
    }

    pub fn poll_timeout(&self) -> Time {
        let overdue_at = self.late_at(OVERDUE_AFTER).filter(|_| self.carries());
        overdue_at.map_or(self.ping_at(), |at| at.min(self.ping_at()))
    }

    /// Returns whether to send a ping.
    pub fn handle_timeout(&mut self, now: Time) -> bool {
        self.is_overdue = self.late_at(OVERDUE_AFTER).is_some_and(|at| at <= now);
        if (self.unanswered.front()).is_some_and(|&at| now.since(at) >= BROKEN_AFTER) {
            self.is_chosen = false;
        }
        let is_due = self.ping_at() <= now;
        if is_due {
            if self.unanswered.len() == MAX_UNANSWERED {
                self.unanswered.pop_front();
            }
            self.unanswered.push_back(now);
            (self.pinged_at, self.is_busy) = (Some(now), false);
        }
        is_due
    }

    /// Takes an answer, with the round trip and the loss of the way through the relay if there is
    /// one. Returns whether a ping waited for it.
    pub fn handle_pong(&mut self, now: Time, sent: Time, relay: Option<(Duration, f32)>) -> bool {
        let Some(lost) = self.unanswered.iter().position(|&at| at == sent) else {
            return false;
        };
        self.unanswered.drain(..=lost);
        let counted = if lost > OUTAGE_RUN {
            0
        } else {
            lost.min(MAX_LOSS_RUN)
        };
        for _ in 0..counted {
            self.loss += (1.0 - self.loss) * LOSS_WEIGHT;
        }
        self.loss -= self.loss * LOSS_WEIGHT;
        self.round_trips.add(now, sent);
        let (margin, caution) = MARGINS[usize::from(self.is_chosen)];
        let loss = self.loss * caution;
        let own = cost(self.round_trips.least().unwrap_or(BROKEN_AFTER), loss);
        if relay.is_none_or(|(time, loss)| own <= cost(time, loss) + margin) {
            (self.is_chosen, self.better_at) = (true, now);
        }
        self.is_chosen &= now.since(self.better_at) < WORSE_FOR;
        self.is_overdue = false;
        true
    }
}
