//! The room's clock, as a member estimates it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;

/// With a heartbeat every 2 s, two crystals drift apart by under 2 ms over this many.
const SAMPLES: usize = 8;

#[derive(Default)]
pub(super) struct RoomClock {
    /// With their round trips. The shortest was delayed least by queues.
    samples: VecDeque<(Duration, Reading)>,
    best: Option<Reading>,
    /// What the clock showed when `best` last changed.
    shown: Option<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Time,
    value: Duration,
}

impl RoomClock {
    /// It never runs backwards: when it is found to be ahead, it runs at half speed for a while.
    pub fn read(&self, now: Time) -> Option<Duration> {
        let best = self.best?;
        let floor = (self.shown).map(|shown| shown.value + now.since(shown.at) / 2);
        Some(best.value + now.since(best.at)).max(floor)
    }

    /// Takes the server's reading, from the answer to a message that was sent at `sent`.
    pub fn measure(&mut self, now: Time, sent: Time, micros: u64) {
        self.shown = self.read(now).map(|value| Reading { at: now, value });
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        let round_trip = now.since(sent);
        let (at, value) = (sent + round_trip / 2, Duration::from_micros(micros));
        self.samples.push_back((round_trip, Reading { at, value }));
        let best = self.samples.iter().rev().min_by_key(|sample| sample.0);
        self.best = best.map(|sample| sample.1);
    }

    /// The next socket may lead to another server, or take another route.
    pub fn forget_samples(&mut self) {
        self.samples.clear();
    }
}
