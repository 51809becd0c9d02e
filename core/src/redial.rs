//! For every client: when to dial again, and when to give a dial up.

use std::time::Duration;

use crate::Time;
use crate::random::Random;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);

/// How long a dial may take. TCP and DTLS back off for seconds, so once a network is back, a new
/// dial beats an old one.
#[derive(Clone, Copy, Default)]
pub(crate) struct DialTimeout {
    /// What a dial takes on a working network.
    pub usual: Duration,
}

impl DialTimeout {
    /// TCP, TLS and the upgrade take a round trip each.
    pub fn from_round_trip(round_trip: Duration) -> Self {
        let usual = round_trip.saturating_mul(3).min(Duration::from_secs(3));
        Self { usual }
    }

    /// It grows with the outage, in case the network has only become slow.
    pub fn after(self, outage: Duration) -> Duration {
        (Duration::from_secs(1) + self.usual)
            .max(outage / 10)
            .min(Duration::from_secs(10))
    }
}

/// The time between losing a socket and having a working one.
#[derive(Clone, Copy)]
pub(crate) struct Outage {
    pub since: Time,
    backoff: Duration,
}

impl Outage {
    pub fn new(since: Time) -> Self {
        let backoff = FIRST_BACKOFF;
        Self { since, backoff }
    }

    /// The wait before the next dial. It varies, so that a server's clients do not all dial at once.
    pub fn next_wait(&mut self, longest: Duration, random: &mut Random) -> Duration {
        let wait = (self.backoff).mul_f64(0.5 + f64::from(random.bytes::<1>()[0]) / 512.0);
        self.backoff = self.backoff.saturating_mul(2).min(longest);
        wait
    }
}
