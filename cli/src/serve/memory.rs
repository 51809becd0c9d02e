//! Gives the memory of emptied queues back to the system. By itself, glibc returns only what lies
//! at the top of a heap.

use std::time::Duration;

use lanternfish_runtime::server::Counters;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// Trimming locks the heap, so it is done only when there is this much to gain.
const WORTH_TRIMMING: usize = 8 << 20;

#[derive(Default)]
pub struct HeapTrimmer {
    /// The most that queues have held since the last trim.
    peak: usize,
}

impl HeapTrimmer {
    pub fn sample(&mut self, counters: &Counters) {
        let held = counters.queued_bytes();
        self.peak = self.peak.max(held);
        if held <= self.peak / 2 && self.peak >= WORTH_TRIMMING {
            self.peak = held;
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            #[expect(unsafe_code)]
            // SAFETY: it takes no pointer, and any thread may call it at any time.
            unsafe {
                libc::malloc_trim(0);
            }
        }
    }
}
