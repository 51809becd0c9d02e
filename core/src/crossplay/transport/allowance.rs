//! The relay's limits on each member, which a sender keeps under so that nothing is dropped there.

use std::time::Duration;

use crate::Time;

/// The share of the relay's rate that is used. The rest is for pings, and for clocks that differ.
const SHARE: f64 = 0.95;
/// The relay allows a burst of a second's worth. Half is used, as the network bunches packets up.
const BURST: Duration = Duration::from_millis(500);
/// Large messages leave this much of the burst to small ones.
const RESERVE: Duration = Duration::from_millis(100);

pub struct Allowance {
    packets_per_second: f64,
    bytes_per_second: f64,
    /// When all that was sent would have been sent at the steady rate.
    paid_at: Time,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            packets_per_second: 1000.0,
            bytes_per_second: f64::from(8 << 20),
            paid_at: Time::ZERO,
        }
    }
}

impl Allowance {
    pub fn set_rates(&mut self, packets_per_second: u32, bytes_per_second: u32) {
        self.packets_per_second = packets_per_second.max(1).into();
        self.bytes_per_second = bytes_per_second.max(1).into();
    }

    pub fn charge(&mut self, now: Time, (packets, bytes): (usize, usize)) {
        let seconds = packets as f64 / self.packets_per_second;
        let seconds = seconds.max(bytes as f64 / self.bytes_per_second);
        self.paid_at = self.paid_at.max(now) + Duration::from_secs_f64(seconds / SHARE);
    }

    pub fn next_small_at(&self) -> Time {
        self.paid_at.since(BURST.into()).into()
    }

    pub fn next_bulk_at(&self) -> Time {
        self.paid_at.since((BURST - RESERVE).into()).into()
    }
}
