use std::time::Duration;

const FIRST_REPEAT_AFTER: Duration = Duration::from_millis(300);
/// A peer polled at 60 Hz acknowledges a frame late.
const REPEAT_MARGIN: Duration = Duration::from_millis(25);
const MAX_BACKOFF: Duration = Duration::from_secs(1);
const MAX_SAMPLE: Duration = Duration::from_secs(20);

/// The smoothed round trip to one peer, and its mean deviation, as in RFC 6298.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RoundTrip(Option<(Duration, Duration)>);

impl RoundTrip {
    pub fn measure(&mut self, sample: Duration) {
        let sample = sample.min(MAX_SAMPLE);
        self.0 = Some(match self.0 {
            None => (sample, sample / 2),
            Some((smoothed, deviation)) => (
                (smoothed * 7 + sample) / 8,
                (deviation * 3 + smoothed.abs_diff(sample)) / 4,
            ),
        });
    }

    pub fn smoothed(self) -> Option<Duration> {
        self.0.map(|(smoothed, _)| smoothed)
    }

    /// How long to wait for the acknowledgement of a packet that was sent `earlier` times before.
    pub fn repeat_after(self, earlier: u32) -> Duration {
        let timeout = self.0.map_or(FIRST_REPEAT_AFTER, |(smoothed, deviation)| {
            smoothed + (deviation * 4).max(REPEAT_MARGIN)
        });
        let backed_off = (timeout * (1 << earlier.min(6))).min(MAX_BACKOFF);
        backed_off.max(timeout)
    }
}
