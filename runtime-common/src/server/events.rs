//! Subscriptions to the server's events.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flume::TrySendError;
use lanternfish_core::Event;

const BACKLOG: usize = 16_384;

/// A server's events, in order. As an iterator it blocks, and ends when the server does.
///
/// The server never waits for a subscriber: one that is 16,384 events behind misses the next.
#[derive(Debug)]
pub struct Events {
    queue: flume::Receiver<Event>,
    missed: Arc<AtomicU64>,
}

/// The server's end of an [`Events`].
pub(super) struct Subscriber {
    wants: fn(&Event) -> bool,
    queue: flume::Sender<Event>,
    missed: Arc<AtomicU64>,
}

pub(super) fn subscription(wants: fn(&Event) -> bool) -> (Subscriber, Events) {
    let ((sender, queue), missed) = (flume::bounded(BACKLOG), Arc::<AtomicU64>::default());
    let subscriber = Subscriber {
        wants,
        queue: sender,
        missed: missed.clone(),
    };
    (subscriber, Events { queue, missed })
}

impl Subscriber {
    /// Counts the event in `all_missed` if there is no room for it. Returns whether the subscriber
    /// is still there.
    pub fn offer(&self, event: &Event, all_missed: &mut u64) -> bool {
        if (self.wants)(event)
            && let Err(TrySendError::Full(_)) = self.queue.try_send(event.clone())
        {
            self.missed.fetch_add(1, Relaxed);
            *all_missed += 1;
        }
        !self.queue.is_disconnected()
    }
}

impl Events {
    /// The next event, or `None` once the server has ended. It is safe to cancel.
    pub async fn recv(&mut self) -> Option<Event> {
        self.queue.recv_async().await.ok()
    }

    /// The next event, if there is one within `timeout`, which may be zero.
    pub fn poll(&mut self, timeout: Duration) -> Option<Event> {
        self.queue.recv_timeout(timeout).ok()
    }

    /// How many events this subscriber has missed by being too far behind.
    pub fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.queue.recv().ok()
    }
}
