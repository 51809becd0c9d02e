//! The units in which outsiders are limited.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use crate::Time;

/// What counts as one address: an IPv4 address, or the IPv6 /64 that one subscriber holds.
#[derive(
    Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, serde::Deserialize, serde::Serialize,
)]
pub struct Network(pub(crate) IpAddr);

impl From<IpAddr> for Network {
    fn from(ip: IpAddr) -> Self {
        Self(match ip.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ipv4 => ipv4,
        })
    }
}

/// How fast a [`Bucket`] fills, and how much it holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    /// In 1/65,536 ns, so that rates of gigabytes a second stay exact enough.
    unit_cost: u64,
    burst_nanos: u64,
}

impl Rate {
    /// `amount` in each `period`, all of which may be used at once.
    pub fn new(amount: u64, period: Duration) -> Self {
        let burst_nanos = Time::from(period).as_nanos();
        Self {
            unit_cost: burst_nanos.saturating_mul(1 << 16) / amount.max(1),
            burst_nanos,
        }
    }

    /// The same rate, of which only `burst`'s worth may be used at once.
    pub fn with_burst(self, burst: Duration) -> Self {
        let burst_nanos = Time::from(burst).as_nanos();
        Self {
            burst_nanos,
            ..self
        }
    }

    pub fn time_for(self, amount: u64) -> Duration {
        Duration::from_nanos(self.nanos_for(amount))
    }

    #[inline]
    fn nanos_for(self, amount: u64) -> u64 {
        amount.saturating_mul(self.unit_cost) >> 16
    }
}

/// What one source has used of its packets and its bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    packets: Bucket,
    bytes: Bucket,
}

impl Traffic {
    /// Charges for one packet, and returns whether it is within both rates.
    #[inline]
    pub fn charge(&mut self, now: Time, [packets, bytes]: [Rate; 2], len: usize) -> bool {
        self.packets.take(now, packets, 1) && self.bytes.take(now, bytes, len as u64)
    }
}

/// A token bucket, kept as the time at which it is full again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bucket {
    full_at: u64,
}

impl Bucket {
    /// Takes `amount` if there is that much.
    #[inline]
    pub fn take(&mut self, now: Time, rate: Rate, amount: u64) -> bool {
        let now = now.as_nanos();
        let full_at = self.full_at.max(now).saturating_add(rate.nanos_for(amount));
        let enough = full_at - now <= rate.burst_nanos;
        if enough {
            self.full_at = full_at;
        }
        enough
    }

    /// Takes `amount`, and goes into debt if there is not that much.
    #[inline]
    pub fn charge(&mut self, now: Time, rate: Rate, amount: u64) {
        self.full_at = (self.full_at.max(now.as_nanos())).saturating_add(rate.nanos_for(amount));
    }

    /// When it is out of debt.
    #[inline]
    pub fn ready_at(self, rate: Rate) -> Time {
        Time::from_nanos(self.full_at.saturating_sub(rate.burst_nanos))
    }

    /// How much it lacks to be full.
    pub fn used(self, now: Time, rate: Rate) -> u64 {
        let nanos = self.full_at.saturating_sub(now.as_nanos());
        nanos.saturating_mul(1 << 16) / rate.unit_cost.max(1)
    }

    pub fn refund(&mut self, rate: Rate, amount: u64) {
        self.full_at = self.full_at.saturating_sub(rate.nanos_for(amount));
    }

    /// When the bucket is as good as a new one, and so may be forgotten.
    pub fn full_at(self) -> Time {
        Time::from_nanos(self.full_at)
    }
}
