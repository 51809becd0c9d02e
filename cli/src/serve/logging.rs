//! The log: text or JSON on standard error, with repeated warnings held back.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::stderr::Stderr;
use crate::web::RecentWarnings;

/// Each warning is logged at most [`WARNINGS_IN_A_PERIOD`] times in this long.
pub const PERIOD: Duration = Duration::from_secs(60);
const WARNINGS_IN_A_PERIOD: u64 = 10;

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

/// Warnings also go to `recent`.
pub fn start(logging: &Logging, recent: RecentWarnings) -> Result<Log> {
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
    let ours = Targets::new().with_target("lanternfish", level);
    let kept = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(false);
    let kept = kept.with_writer((move || recent.clone()).with_max_level(Level::WARN));
    let log = tracing_subscriber::registry().with(output).with(kept);
    log.with(warnings.clone()).with(ours).try_init()?;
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
        let counts = std::mem::take(&mut *self.warnings.counts()).into_values();
        let missed = events_missed - std::mem::replace(&mut self.events_missed, events_missed);
        if let dropped @ 1.. = self.stderr.take_dropped() + missed {
            tracing::warn!(dropped, "the log fell behind, and lines were dropped");
        }
        let excess = counts.map(|count| count.saturating_sub(WARNINGS_IN_A_PERIOD));
        if let left_out @ 1.. = excess.sum::<u64>() {
            tracing::warn!(left_out, "repeated warnings were not logged");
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

/// How often each warning has come up in this period.
#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<HashMap<Identifier, u64>>>);

impl Warnings {
    fn counts(&self) -> MutexGuard<'_, HashMap<Identifier, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Subscriber> Layer<S> for Warnings {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if *event.metadata().level() != Level::WARN {
            return true;
        }
        let mut counts = self.counts();
        let count = counts.entry(event.metadata().callsite()).or_default();
        *count += 1;
        *count <= WARNINGS_IN_A_PERIOD
    }
}
