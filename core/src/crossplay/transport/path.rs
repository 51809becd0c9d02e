//! One way to reach one peer: its round trip, its loss, and how much it can carry.
//!
//! The window follows delay, as TCP Vegas and FAST do: it keeps a few packets in the bottleneck's
//! queue, so that the link is full and a game's own messages do not wait there.

use std::time::Duration;

use crate::Time;

const PACKET: f64 = 1200.0;
const INITIAL_WINDOW: f64 = 14.0 * PACKET;
const MIN_WINDOW: f64 = 2.0 * PACKET;
const MAX_WINDOW: f64 = 2_000_000.0;
/// Pacing sets the rate. Acks come in clumps, so more than the window may be in flight.
const HEADROOM: f64 = 1.25;
/// Small messages may pass that by this much, so that a transfer does not hold them up.
const SMALL_ALLOWANCE: f64 = 16.0 * PACKET;
/// The bytes to keep in the bottleneck's queue, for all of this player's transfers together.
const QUEUED_TARGET: f64 = 3.0 * PACKET;
/// With less queueing delay than this, in seconds, the link has room to spare.
const IDLE_QUEUE: f64 = 0.003;
/// After this many such rounds, the window grows by a share of itself each round.
const IDLE_ROUNDS: u32 = 4;
/// That share, for each second of round trip and at its least and most. The queue shows a round
/// late, so fast growth overfills it; but on a long path slow growth takes too many seconds.
const FAST_GROWTH: (f64, f64, f64) = (2.0, 0.18, 0.35);
/// On a path with a longer round trip than this, the first transfer starts by measuring the link.
const LONG_ROUND_TRIP: f64 = 0.1;
/// Up to this share of the measured rate, the window may grow by [`STARTUP_GROWTH`] each round.
const STARTUP_SHARE: f64 = 0.9;
const STARTUP_GROWTH: f64 = 2.0;
/// A queue that stays longer than this is another sender's, which will not yield.
const FOREIGN_QUEUE: f64 = 0.05;
const INITIAL_ROUND_TRIP: f64 = 0.1;
/// How often a busy path lets the queue empty, to see its least round trip again.
const DRAIN_INTERVAL: Duration = Duration::from_secs(4);
const BASE_MEMORY: Duration = Duration::from_secs(5);
/// How long a loss or a reordering is taken as a sign of more.
const MEMORY: Duration = Duration::from_secs(10);
/// A new path is taken to lose packets until it has carried this many.
const TRIAL_PACKETS: f32 = 128.0;
/// The time between packets on a path that loses most, so that a peer cannot use up the relay's
/// limit by reporting losses.
const BROKEN_PATH_INTERVAL: Duration = Duration::from_millis(10);
/// Timers are late by about this much, so pacing may catch up by as much.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// The least of the samples in the current period and the one before.
#[derive(Default)]
struct RecentMin {
    since: Time,
    periods: Option<[f64; 2]>,
}

impl RecentMin {
    fn update(&mut self, now: Time, period: Duration, sample: f64) -> f64 {
        let [mut before, mut current] = self.periods.unwrap_or([sample; 2]);
        let age = now.since(self.since);
        if age >= period {
            before = if age < 2 * period { current } else { sample };
            (current, self.since) = (sample, now);
        }
        current = current.min(sample);
        self.periods = Some([before, current]);
        before.min(current)
    }
}

/// Times are in seconds and sizes in bytes.
#[derive(Default)]
pub struct Path {
    smoothed: Option<f64>,
    deviation: f64,
    /// The round trip now, without jitter.
    latest: f64,
    base: RecentMin,
    current: RecentMin,
    /// How much of the round trip is spent in queues.
    queueing: f64,

    /// Counts of recent packets, which are halved as they grow.
    outcomes: f32,
    losses: f32,
    losses_in_runs: f32,
    /// The number after that of the last packet lost.
    after_loss: Option<u64>,
    lost_at: Option<Time>,
    reordered_at: Option<Time>,

    /// All the bytes that have been acknowledged.
    pub delivered: u64,
    window: f64,
    /// When the burst that measures the link was sent, and its first packet's number.
    measuring_burst: Option<(Time, u64)>,
    /// A window that the link is known to have room for.
    startup_window: f64,
    paced_until: Time,
    /// No packet at all goes before this.
    pub blocked_until: Time,
    /// When the window was last nearly full. One that is not used does not grow.
    filled_at: Option<Time>,
    round_ends: Time,
    round_acked: f64,
    round_lost: f64,
    /// Whether the last round lost little enough to let the window grow fast.
    is_clean: bool,
    /// For how many rounds the link has had room to spare.
    idle_rounds: u32,
    /// For how many rounds the queue has been longer than [`FOREIGN_QUEUE`].
    contested_rounds: u32,
    drained_at: Time,
    is_draining: bool,
}

impl Path {
    pub fn new(now: Time) -> Self {
        Self {
            window: INITIAL_WINDOW,
            latest: INITIAL_ROUND_TRIP,
            is_clean: true,
            idle_rounds: IDLE_ROUNDS,
            drained_at: now,
            ..Self::default()
        }
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.smoothed.map(Duration::from_secs_f64)
    }

    fn seconds(&self) -> f64 {
        self.smoothed.unwrap_or(INITIAL_ROUND_TRIP).max(0.001)
    }

    /// The longest that a prompt ack is expected to take.
    pub fn timeout(&self) -> Duration {
        let margin = (self.smoothed).map_or(INITIAL_ROUND_TRIP, |_| 4.0 * self.deviation);
        Duration::from_secs_f64(self.seconds() + margin.max(0.008))
    }

    pub fn loss(&self) -> f32 {
        self.losses / self.outcomes.max(1.0)
    }

    /// In how many later packets a small message is repeated, so that few wait for a round trip.
    pub fn copies(&self, now: Time) -> u8 {
        if self.lost_at.is_none_or(|at| now.since(at) >= MEMORY) {
            return u8::from(self.outcomes < TRIAL_PACKETS);
        }
        // The longer the round trip, the more messages wait behind one that is lost twice.
        let is_heavy = f64::from(self.loss()).powi(2) * self.seconds() > 0.03 * 0.03 * 0.06;
        1 + u8::from(is_heavy && !self.loses_runs())
    }

    /// Whether most losses follow another, so that a copy in the very next packet is often lost too.
    pub fn loses_runs(&self) -> bool {
        self.losses_in_runs > 0.4 * self.losses.max(4.0)
    }

    pub fn reorders(&self, now: Time) -> bool {
        self.reordered_at.is_some_and(|at| now.since(at) < MEMORY)
    }

    fn bytes_per_second(&self) -> f64 {
        self.window() / self.latest
    }

    fn window(&self) -> f64 {
        match self.is_draining {
            true => (self.window * 0.85 - 2.0 * QUEUED_TARGET).max(MIN_WINDOW),
            false => self.window,
        }
    }

    pub fn allows_small(&self, in_flight: usize) -> bool {
        (in_flight as f64) < self.window * HEADROOM + SMALL_ALLOWANCE
    }

    /// When the next packet of a transfer may go, unless it must wait for an ack.
    pub fn next_bulk_at(&self, in_flight: usize) -> Option<Time> {
        ((in_flight as f64) < self.window() * HEADROOM + 2.0 * PACKET).then_some(self.paced_until)
    }

    pub fn is_filled_by(&self, in_flight: usize) -> bool {
        in_flight as f64 > self.window / 2.0
    }

    /// On a long path, lets one window leave unpaced. The queue that it builds shows the link's rate.
    pub fn start_measuring(&mut self, now: Time, number: u64) {
        if self.measuring_burst.is_none() && self.latest > LONG_ROUND_TRIP {
            self.measuring_burst = Some((now, number));
            self.paced_until = now.before(Duration::from_secs_f64(self.latest));
        }
    }

    pub fn on_sent(&mut self, now: Time, bytes: usize, in_flight: usize) {
        if self.is_filled_by(in_flight) {
            self.filled_at = Some(now);
        }
        if self.outcomes >= 64.0 && self.loss() > 0.5 {
            self.blocked_until = now + BROKEN_PATH_INTERVAL;
        }
        let earliest = match self.measuring_burst {
            Some((at, _)) if at == now => Time::ZERO,
            _ => now.before(TIMER_SLACK),
        };
        let takes = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second());
        self.paced_until = (self.paced_until.max(earliest) + takes).min(now + self.timeout());
    }

    pub fn on_round_trip(&mut self, now: Time, (sent_at, number): (Time, u64), sample: Duration) {
        let sample = sample.as_secs_f64().min(10.0);
        if let Some((_, first)) = self.measuring_burst.filter(|it| it.0 == sent_at) {
            let waited = (sample - self.latest).max(0.001);
            let rate = number.saturating_sub(first) as f64 * PACKET / waited;
            self.startup_window = STARTUP_SHARE * rate * self.latest;
            return;
        }
        let smoothed = self.smoothed.unwrap_or(sample);
        self.deviation = match self.smoothed {
            None => sample / 4.0,
            Some(_) => 0.75 * self.deviation + 0.25 * (sample - smoothed).abs(),
        };
        self.smoothed = Some(0.875 * smoothed + 0.125 * sample);
        // Jitter delays some packets and a queue delays all, so the least of several is taken.
        let share = if self.reorders(now) { 1.0 } else { 0.125 };
        let period = Duration::from_secs_f64(self.seconds() * share);
        let current = self.current.update(now, period, sample);
        self.latest = current.max(0.001);
        self.queueing = (current - self.base.update(now, BASE_MEMORY, sample)).max(0.0);
    }

    /// `transfers` is the number of peers that this player is sending large messages to.
    /// `delivered_before` is what [`Path::delivered`] was when the packet was sent.
    pub fn on_acked(&mut self, now: Time, bytes: usize, delivered_before: u64, transfers: usize) {
        self.delivered += bytes as u64;
        let bytes = bytes as f64;
        self.count_outcome(0.0);
        self.round_acked += bytes;
        if now >= self.round_ends {
            self.end_round(now);
        }
        // Against a sender that fills the queue, claim more each round, and then start over.
        let contest = f64::from((self.contested_rounds % 40).saturating_sub(6)) * PACKET;
        let target = (QUEUED_TARGET / transfers.max(1) as f64).max(PACKET) + contest;
        let mut growth = 0.5 * (target / self.window - self.queueing / self.seconds()).max(-1.0);
        if self.queueing < IDLE_QUEUE && self.is_clean && self.idle_rounds >= IDLE_ROUNDS {
            let (per_second, least, most) = FAST_GROWTH;
            growth = growth.max((per_second * self.latest).clamp(least, most));
            // Jitter that reorders packets has also spoilt the measurement.
            if self.window < self.startup_window && !self.reorders(now) {
                growth = STARTUP_GROWTH;
                // The link is nearly full then, so fast growth must not follow at once.
                if self.window + growth * bytes >= self.startup_window {
                    self.idle_rounds = 0;
                }
            }
        }
        let is_used = (self.filled_at).is_some_and(|at| now.since(at) < 2 * self.timeout());
        if is_used && !self.is_draining {
            self.resize(growth * bytes);
            // A window that grew too far goes straight back to what the link carried.
            let queued_share = (self.queueing / self.latest).min(1.0);
            if self.window * queued_share > 1.5 * target {
                let carried = (self.delivered - delivered_before) as f64 * (1.0 - queued_share);
                self.resize((carried + 1.5 * target - self.window).clamp(-2.0 * bytes, 0.0));
            }
        }
    }

    /// A loss shrinks the window a little if it may be chance, and more if there is a queue.
    pub fn on_lost(&mut self, now: Time, number: u64, bytes: usize) {
        self.count_outcome(1.0);
        self.losses_in_runs += f32::from(self.after_loss.replace(number + 1) == Some(number));
        self.lost_at = Some(now);
        self.round_lost += bytes as f64;
        let weight = if self.queueing < IDLE_QUEUE { 0.5 } else { 2.0 };
        self.resize(-weight * bytes as f64);
    }

    pub fn on_reordered(&mut self, now: Time) {
        self.reordered_at = Some(now);
    }

    /// Several probes went unanswered, so what was learnt may no longer hold.
    pub fn on_silence(&mut self) {
        self.window = self.window.min(INITIAL_WINDOW);
        (self.measuring_burst, self.startup_window) = (None, 0.0);
        self.idle_rounds = IDLE_ROUNDS;
    }

    fn resize(&mut self, by: f64) {
        self.window = (self.window + by).clamp(MIN_WINDOW, MAX_WINDOW);
    }

    fn count_outcome(&mut self, lost: f32) {
        if self.outcomes >= 512.0 {
            (self.outcomes, self.losses) = (self.outcomes / 2.0, self.losses / 2.0);
            self.losses_in_runs /= 2.0;
        }
        (self.outcomes, self.losses) = (self.outcomes + 1.0, self.losses + lost);
    }

    fn end_round(&mut self, now: Time) {
        self.is_clean = self.round_lost <= (0.04 * self.round_acked).max(PACKET);
        if self.idle_rounds == 0 || !self.is_clean {
            self.startup_window = 0.0;
        }
        self.idle_rounds = match self.queueing < 2.0 * IDLE_QUEUE {
            true => self.idle_rounds.saturating_add(1),
            false => 0,
        };
        self.contested_rounds = match self.queueing > FOREIGN_QUEUE {
            true => self.contested_rounds.wrapping_add(1),
            false => 0,
        };
        self.is_draining = now.since(self.drained_at) >= DRAIN_INTERVAL;
        if self.is_draining {
            self.drained_at = now;
        }
        self.round_ends = now + Duration::from_secs_f64(self.seconds());
        (self.round_acked, self.round_lost) = (0.0, 0.0);
    }
}
