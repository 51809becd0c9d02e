//! Standard error, written by a thread of its own so that a reader that stalls holds up nothing.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const QUEUED_LINES: usize = 4096;
/// How long an exit waits for the log's reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

enum Job {
    Write(Box<[u8]>),
    Confirm(flume::Sender<()>),
}

/// Takes one line in each write, and drops it if the queue is full.
#[derive(Clone)]
pub struct Stderr {
    jobs: flume::Sender<Job>,
    dropped: Arc<AtomicU64>,
}

impl Stderr {
    pub fn spawn() -> io::Result<Self> {
        let (jobs, queue) = flume::bounded(QUEUED_LINES);
        thread::Builder::new().name("log".into()).spawn(move || {
            for job in queue {
                match job {
                    Job::Write(line) => _ = io::stderr().write_all(&line),
                    Job::Confirm(written) => _ = written.send(()),
                }
            }
        })?;
        let dropped = Arc::default();
        Ok(Self { jobs, dropped })
    }

    /// The lines dropped since the last call, or 0 while there is no room for a line to say so.
    pub fn take_dropped(&self) -> u64 {
        match self.jobs.is_full() {
            true => 0,
            false => self.dropped.swap(0, Relaxed),
        }
    }
}

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.jobs.try_send(Job::Write(line.into())).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (deadline, (confirm, written)) = (Instant::now() + FLUSH_TIMEOUT, flume::bounded(1));
        let _ = self.jobs.send_deadline(Job::Confirm(confirm), deadline);
        written.recv_deadline(deadline).map_err(io::Error::other)
    }
}
