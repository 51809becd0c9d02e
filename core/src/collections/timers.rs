use std::collections::BTreeSet;

use crate::Time;

/// Deadlines in order. The owner of a timer remembers when it is set for, in order to move it.
pub(crate) struct Timers<T>(BTreeSet<(Time, T)>);

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<T: Ord + Copy> Timers<T> {
    /// Moves `timer` from the time in `set_for` to `at`, and records that in `set_for`.
    pub fn set(&mut self, timer: T, set_for: &mut Option<Time>, at: Option<Time>) {
        if let Some(old) = std::mem::replace(set_for, at) {
            self.0.remove(&(old, timer));
        }
        self.0.extend(at.map(|at| (at, timer)));
    }

    pub fn next(&self) -> Option<Time> {
        self.0.first().map(|&(at, _)| at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.next().filter(|&at| at <= now)?;
        self.pop_first()
    }

    pub fn pop_first(&mut self) -> Option<T> {
        self.0.pop_first().map(|(_, timer)| timer)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
