//! The clock that a room's members share.

use std::time::Duration;

use crate::Time;

/// Starts at the wall clock, and then follows the monotonic one.
#[derive(Clone, Copy)]
pub(super) struct RoomClock {
    set_at: Time,
    reading: Duration,
}

impl RoomClock {
    pub fn new(now: Time, reading: Duration) -> Self {
        Self {
            set_at: now,
            reading,
        }
    }

    pub fn read(self, now: Time) -> Duration {
        self.reading.saturating_add(now.since(self.set_at))
    }
}
