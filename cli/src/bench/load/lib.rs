//! The load behind `lanternfish bench`: many players on one thread, sending stamped messages.
//!
//! It is a library only so that the comparison in `tests/bench` can put the same load on other
//! servers, through their own [`Player`]s.

mod neon;
mod payload;
mod plan;
mod rooms;
mod run;

use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;
use lanternfish_mio::MioReactor;
use lanternfish_runtime::reactor::Ready;
pub use neon::{NeonPlayer, NeonServer};
pub use payload::Payload;
pub use plan::{Pace, Plan, Seat, Shape};
pub use rooms::{Content, RoomsPlayer, RoomsServer};
pub use run::Load;
use serde::{Deserialize, Serialize};

/// The reactor, clock and buffers that all players share.
pub type Context = lanternfish_runtime::client::Context<MioReactor>;

/// One member of a room, on a socket of its own. Any error ends the load.
pub trait Player: Sized {
    /// Where and how to connect.
    type Server;
    /// What others need in order to send to it.
    type Id: Copy;

    /// Starts to take `seat`. The room's host, unless this is it, is seated already.
    fn connect(
        cx: &mut Context,
        server: &Self::Server,
        seat: Seat,
        host: Option<&Self>,
    ) -> Result<Self>;

    /// Its id, while it is seated.
    fn id(&self) -> Option<Self::Id>;

    /// Prepares to talk to `other`, once both are seated. Called only for the pairs of a star.
    fn meet(&mut self, _other: Self::Id) -> Result<()> {
        Ok(())
    }

    /// Sends to one player, or to the rest of the room. What cannot be sent now is lost.
    fn send(&mut self, cx: &mut Context, to: Option<Self::Id>, payload: &Payload) -> Result<()>;

    /// Acts on a report of its socket, and passes on each payload that arrived.
    fn handle_ready(
        &mut self,
        cx: &mut Context,
        ready: Ready,
        deliver: impl FnMut(&[u8]),
    ) -> Result<()>;

    /// Does what is due, if anything.
    fn handle_timeout(&mut self, _cx: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Abandons its socket, and starts to take its seat back on another.
    fn reconnect(&mut self, _cx: &mut Context) {}

    /// Says goodbye.
    fn leave(&mut self, _cx: &mut Context) {}
}

/// What one run measured.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Outcome {
    /// Messages sent.
    pub sent: u64,
    /// Copies that arrived.
    pub delivered: u64,
    /// Copies that did not.
    pub lost: u64,
    /// Over the time from the first send to the last arrival, or the run's length if that is more.
    pub deliveries_per_second: f64,
    /// From when a message was due to be sent until it was read.
    pub delay_us: Percentiles,
}

/// Microseconds.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// Nine in ten took no longer.
    pub p90: f64,
    /// 99 in 100 took no longer.
    pub p99: f64,
    /// 999 in 1,000 took no longer.
    pub p999: f64,
    /// The longest.
    pub max: f64,
}

impl Outcome {
    fn new(sent: u64, copies: u64, nanos: &Histogram<u64>, took: Duration) -> Self {
        let at = |quantile| nanos.value_at_quantile(quantile) as f64 / 1e3;
        Self {
            sent,
            delivered: nanos.len(),
            lost: (sent * copies).saturating_sub(nanos.len()),
            deliveries_per_second: nanos.len() as f64 / took.as_secs_f64(),
            delay_us: Percentiles {
                p50: at(0.5),
                p90: at(0.9),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            },
        }
    }

    /// The share of copies that did not arrive, from 0 to 1.
    pub fn loss(&self) -> f64 {
        self.lost as f64 / (self.lost + self.delivered).max(1) as f64
    }
}
