//! The log: text or JSON on standard error, with repeated warnings held back.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use lanternfish_core::Network;
use serde::{Deserialize, Serialize};
use tracing::callsite::Identifier;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::filter::{FilterExt, LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Filter, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::stderr::Stderr;
use crate::status::{Problems, REPORTED, client_of};

/// In this long, each warning is logged at most so many times.
pub const PERIOD: Duration = Duration::from_secs(60);
const FOR_EACH_CLIENT: u64 = 10;
const FOR_ALL_CLIENTS: u64 = 100;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Logging {
    level: Option<String>,
    format: Format,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Json,
}

/// Every warning also goes to `problems`, whatever the level.
pub fn start(logging: &Logging, problems: Problems) -> Result<Log> {
    let level = logging.level.as_deref().unwrap_or("info").to_lowercase();
    let level: LevelFilter = (level.replace("warning", "warn").parse().ok())
        .context("logging.level: must be off, error, warn, info, debug or trace")?;
    let stderr = Stderr::spawn()?;
    let writer = stderr.clone();
    let output = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
    let output = output.with_target(false).log_internal_errors(false);
    let output = match logging.format {
        Format::Text => output.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => output.json().flatten_event(true).boxed(),
    };
    let warnings = Warnings::default();
    // Libraries may log what outsiders send them, so only our own crates are heard.
    let ours = Targets::new().with_target("lanternfish", level.max(LevelFilter::WARN));
    let output = output.with_filter(level.and(warnings.clone()));
    let log = tracing_subscriber::registry().with(output).with(problems);
    log.with(ours).try_init()?;
    Ok(Log {
        warnings,
        stderr,
        events_missed: 0,
    })
}

/// The running log. Dropping it waits a moment for its last lines to be written.
pub struct Log {
    warnings: Warnings,
    stderr: Stderr,
    events_missed: u64,
}

impl Log {
    /// Starts the next period, and says what the last one left out. `events_missed` is the server's
    /// total of events that never reached the log.
    pub fn end_period(&mut self, events_missed: u64) {
        let counts = std::mem::take(&mut *self.warnings.counts());
        let missed = events_missed - std::mem::replace(&mut self.events_missed, events_missed);
        if let dropped @ 1.. = self.stderr.take_dropped() + missed {
            tracing::warn!(dropped, "the log fell behind, and lines were dropped");
        }
        if let left_out @ 1.. = counts.left_out {
            tracing::warn!(target: REPORTED, left_out, "repeated warnings were not logged");
        }
    }

    pub fn flush(&mut self) {
        let _ = self.stderr.flush();
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.flush();
    }
}

/// The warnings of this period.
#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    logged: HashMap<Identifier, u64>,
    logged_by_client: HashMap<(Identifier, Option<Network>), u64>,
    left_out: u64,
}

impl Warnings {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Counts {
    fn admit(&mut self, warning: Identifier, client: Option<IpAddr>) -> bool {
        let logged = self.logged.entry(warning.clone()).or_default();
        if *logged < FOR_ALL_CLIENTS {
            let client = client.map(Network::from);
            let by_client = self.logged_by_client.entry((warning, client)).or_default();
            if *by_client < FOR_EACH_CLIENT {
                (*logged, *by_client) = (*logged + 1, *by_client + 1);
                return true;
            }
        }
        self.left_out += 1;
        false
    }
}

impl<S> Filter<S> for Warnings {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }

    fn event_enabled(&self, event: &Event<'_>, _: &Context<'_, S>) -> bool {
        *event.metadata().level() != Level::WARN || {
            let client = client_of(event);
            self.counts().admit(event.metadata().callsite(), client)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_client_cannot_use_up_a_warning_and_many_cannot_flood_the_log() {
        let callsite = tracing::callsite! {
            name: "a warning", kind: tracing::metadata::Kind::EVENT, fields:
        };
        let mut counts = Counts::default();
        let mut logged = |client: u8| {
            let (warning, client) = (Identifier(callsite), Some([10, 0, 0, client].into()));
            (0..1000)
                .filter(|_| counts.admit(warning.clone(), client))
                .count()
        };
        assert_eq!([logged(0), logged(1)], [10, 10]);
        assert_eq!((2..=255).map(logged).sum::<usize>(), 80);
    }
}
