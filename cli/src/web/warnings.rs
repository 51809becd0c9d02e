//! The log's latest warnings, kept for the status page.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const KEPT: usize = 20;

/// A log writer that keeps its latest writes, each of which is one line.
#[derive(Clone, Default)]
pub struct RecentWarnings(Arc<Mutex<VecDeque<String>>>);

impl RecentWarnings {
    /// The newest first.
    pub(super) fn lines(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl io::Write for RecentWarnings {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = self.lines();
        lines.truncate(KEPT - 1);
        lines.push_front(String::from_utf8_lossy(line).trim().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
