//! What one connection sends costs the others a bounded amount.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Verdict, ensure};
use crate::{Action, Config, ConnId, Time};

/// What a delivery costs besides its bytes.
const DELIVERY_OVERHEAD: usize = 256;
/// How far a connection may be ahead of its rate when its next message is acted on. The server
/// allows half of this, and the rest is for timers that fire in the same call.
const BURST: Duration = Duration::from_millis(500);

pub(super) struct Fairness {
    bytes_per_second: f64,
    /// Whether a few connections can fill the limit on all queues together.
    is_short_of_memory: bool,
    /// When each connection will have paid for the output that it has caused.
    paid_at: BTreeMap<ConnId, Time>,
    /// The connections that have stopped reading at some time.
    stalled: BTreeSet<ConnId>,
    /// Whose input the present call is about, and the output of that call.
    source: Option<ConnId>,
    cost: usize,
}

impl Fairness {
    pub fn new(config: &Config) -> Self {
        Self {
            bytes_per_second: config.rate_limit.max_work_bytes_per_second as f64,
            is_short_of_memory: config.websocket.max_total_queue_bytes < 1 << 20,
            paid_at: BTreeMap::new(),
            stalled: BTreeSet::new(),
            source: None,
            cost: 0,
        }
    }

    pub fn frame_in(&mut self, conn: ConnId) {
        self.source = Some(conn);
    }

    pub fn stalled(&mut self, conn: ConnId) {
        self.stalled.insert(conn);
    }

    pub fn action(&mut self, action: &Action<'_>) -> Verdict {
        match *action {
            Action::Frame { to, frame } => {
                self.cost += to.len() * (frame.payload().len() + DELIVERY_OVERHEAD)
            }
            // The frames that were held have just been acted on.
            Action::ResumeReading { conn } => self.source = Some(conn),
            Action::Close { conn, reason, .. } => {
                let is_fair = reason != "slow_consumer"
                    || self.stalled.contains(&conn)
                    || self.is_short_of_memory;
                ensure!(
                    is_fair,
                    Fairness,
                    "{conn:?} never stopped reading, and was closed as slow"
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub fn call_ended(&mut self, now: Time) -> Verdict {
        let cost = std::mem::take(&mut self.cost);
        if let Some(conn) = self.source.take().filter(|_| cost > 0) {
            let paid_at = self.paid_at.entry(conn).or_default();
            let debt = paid_at.since(now);
            ensure!(
                debt <= BURST,
                Fairness,
                "{conn:?} is {debt:?} ahead of its rate, and was served"
            );
            *paid_at = now + debt + Duration::from_secs_f64(cost as f64 / self.bytes_per_second);
        }
        Ok(())
    }
}
