//! Tells the game's backend what happens in rooms, as the Standard Webhooks specification says.

mod endpoint;
mod message;
mod queue;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail};
use lanternfish_core::config::Secret;
use lanternfish_core::metrics::Metric;
use lanternfish_runtime::server::Events;
use serde::{Deserialize, Serialize};
use tokio::runtime::Builder;
use tokio::task::LocalSet;

use endpoint::Endpoint;

/// The `webhooks` section.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    url: Option<String>,
    secret: Option<Secret>,
}

/// Webhooks that are ready to start.
pub struct Webhooks {
    endpoint: Endpoint,
    pub counters: Arc<Counters>,
}

/// What has become of the events.
#[derive(Default)]
pub struct Counters {
    waiting: AtomicU64,
    delivered: AtomicU64,
    failed_attempts: AtomicU64,
    overflowed: AtomicU64,
    expired: AtomicU64,
}

impl Webhooks {
    /// Checks the settings. Returns nothing if they ask for no webhooks.
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let endpoint = match (&settings.url, &settings.secret) {
            (None, None) => return Ok(None),
            (Some(url), Some(secret)) => Endpoint::new(url, secret)?,
            _ => bail!("webhooks.url and webhooks.secret must be set together"),
        };
        let counters = Arc::default();
        Ok(Some(Self { endpoint, counters }))
    }

    /// Sends events on a thread, which ends soon after they do.
    pub fn start(self, events: Events) -> Result<JoinHandle<()>> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let send = move || {
            LocalSet::new().block_on(&runtime, queue::run(self, events));
            // A name lookup that hangs must not keep the process from ending.
            runtime.shutdown_background();
        };
        Ok(thread::Builder::new().name("webhooks".into()).spawn(send)?)
    }
}

impl Counters {
    pub fn metrics(&self) -> [Metric; 4] {
        let count = |counter: &AtomicU64| ("", counter.load(Relaxed));
        [
            Metric::gauge("webhooks_waiting", "Webhooks that are not delivered yet")
                .with(&[], count(&self.waiting)),
            Metric::counter("webhooks_delivered", "Webhooks that the receiver took")
                .with(&[], count(&self.delivered)),
            Metric::counter("webhook_failures", "Attempts that failed")
                .with(&[], count(&self.failed_attempts)),
            Metric::counter("webhooks_dropped", "Webhooks that were given up")
                .with(&[("reason", "queue_full")], count(&self.overflowed))
                .with(&[("reason", "expired")], count(&self.expired)),
        ]
    }
}
