use std::ops::Add;
use std::time::Duration;

/// A reading of the caller's monotonic clock, counted from any fixed start.
///
/// Arithmetic saturates, so a clock that jumps or runs backwards cannot cause a panic.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Time(u64);

impl Time {
    /// The clock's start.
    pub const ZERO: Self = Self(0);

    /// The time that is `nanos` nanoseconds after the clock's start.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the clock's start.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not after it.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn before(self, earlier: Duration) -> Self {
        Self::from(self.since(Self::ZERO).saturating_sub(earlier))
    }

    /// The earliest of some optional deadlines.
    pub fn earliest(deadlines: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        deadlines.into_iter().flatten().min()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        let nanos = u64::try_from(later.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

impl From<Duration> for Time {
    fn from(since_start: Duration) -> Self {
        Self::ZERO + since_start
    }
}

/// A clock for a [`Server`](crate::Server) that skips the time for which its process did not run,
/// as after SIGSTOP or in a suspended machine, so that no player is timed out for it.
///
/// It has no timer of its own. It takes a reading that comes well after a planned wake-up as an
/// absence. The wall clock does not skip, so call
/// [`Server::set_wall_clock`](crate::Server::set_wall_clock) after each sleep.
///
/// ```
/// use std::time::Duration;
/// use lanternfish_core::{Clock, Time};
///
/// let (mut clock, second) = (Clock::default(), Duration::from_secs(1));
/// let deadline = clock.read(Duration::ZERO) + second; // from `Server::poll_timeout`
/// assert_eq!(clock.plan_wake_up(Some(deadline)), Some(deadline));
/// // The process is stopped for a minute.
/// assert!(clock.read(60 * second) < deadline);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Clock {
    skipped: Duration,
    latest: Time,
    wake_up: Option<Time>,
}

impl Clock {
    /// How late a wake-up may be, and how much of an absence counts, so that the clock of a process
    /// that is always late still runs.
    const TOLERANCE: Duration = Duration::from_millis(500);
    /// A longer sleep ends this much early. An absence is then either noticed, or over in time to
    /// read what arrived during it.
    const EARLY: Duration = Duration::from_secs(1);

    /// The time, given how long a monotonic clock has run.
    pub fn read(&mut self, elapsed: Duration) -> Time {
        let mut now = Time::from(elapsed.saturating_sub(self.skipped)).max(self.latest);
        if (self.wake_up).is_some_and(|at| at.max(self.latest) + Self::TOLERANCE < now) {
            let counted = self.latest + Self::TOLERANCE;
            self.skipped += now.since(counted);
            now = counted;
        }
        self.latest = now;
        now
    }

    /// Takes the server's next deadline, and returns when to read the clock again at the latest.
    pub fn plan_wake_up(&mut self, deadline: Option<Time>) -> Option<Time> {
        self.wake_up = deadline.map(|deadline| match deadline.since(self.latest) {
            sleep if sleep > Self::EARLY => self.latest + (sleep - Self::EARLY),
            _ => deadline,
        });
        self.wake_up
    }

    /// What the monotonic clock will show at `time`.
    pub fn elapsed_at(&self, time: Time) -> Duration {
        time.since(Time::ZERO).saturating_add(self.skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_absence_leaves_a_deadline_passed_with_no_time_to_read() {
        let millis = Duration::from_millis;
        let deadline = Time::from(millis(5000));
        for absence in (0..20_000).step_by(50).map(millis) {
            let mut clock = Clock::default();
            clock.plan_wake_up(Some(deadline));
            let now = clock.read(absence);
            assert!(now + Clock::TOLERANCE <= deadline, "{absence:?}");
            assert_eq!(clock.elapsed_at(now), absence);
        }
    }

    #[test]
    fn a_punctual_process_skips_nothing_and_an_idle_one_is_not_woken() {
        let (mut clock, hour) = (Clock::default(), Duration::from_secs(3600));
        assert_eq!(clock.plan_wake_up(None), None);
        let deadline = clock.read(hour) + hour;
        for _ in 0..2 {
            let wake_up = clock.plan_wake_up(Some(deadline)).unwrap();
            assert_eq!(clock.read(clock.elapsed_at(wake_up)), wake_up);
        }
        assert_eq!(clock.read(2 * hour), deadline);
    }
}
