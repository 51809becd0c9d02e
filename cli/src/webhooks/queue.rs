//! Holds each room's messages in order until the receiver has taken them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lanternfish_core::Event;
use lanternfish_core::rooms::wire::Uuid;
use lanternfish_runtime::server::Events;
use tokio::sync::Semaphore;
use tokio::task::{consume_budget, spawn_local};
use tokio::time::{Instant, sleep};

use super::Webhooks;
use super::message::Message;

const MAX_BYTES: usize = 64 << 20;
/// What a message takes beside its body, with a share of its room's task.
const OVERHEAD: usize = 400;
const MAX_REQUESTS: usize = 64;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const MAX_AGE: Duration = Duration::from_secs(3600);
/// A failed attempt keeps its turn for this long, so that a receiver which is down gets few.
const FAILURE_PAUSE: Duration = Duration::from_millis(250);
/// How long a stopping server waits for what is left.
const LAST_CHANCE: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

struct Queue {
    webhooks: Webhooks,
    /// Each room that is here has a task.
    rooms: RefCell<HashMap<Uuid, VecDeque<Message>>>,
    bytes: Cell<usize>,
    turns: Semaphore,
    failure_warning: Warning,
    drop_warning: Warning,
}

/// When a warning was last logged.
#[derive(Default)]
struct Warning(Cell<Option<Instant>>);

impl Warning {
    fn is_due(&self) -> bool {
        let is_due = (self.0.get()).is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.0.set(Some(Instant::now()));
        }
        is_due
    }
}

pub async fn run(webhooks: Webhooks, mut events: Events) {
    let queue = Queue::new(webhooks);
    let mut missed = 0;
    while let Some(Event::Room(event)) = events.recv().await {
        queue.push(event.room, Message::from(&*event));
        let before = std::mem::replace(&mut missed, events.missed());
        queue.count_overflow(missed - before);
        consume_budget().await;
    }
    let deadline = Instant::now() + LAST_CHANCE;
    while queue.bytes.get() > 0 && Instant::now() < deadline {
        sleep(Duration::from_millis(10)).await;
    }
    let lost = queue.webhooks.counters.waiting.load(Relaxed);
    if lost > 0 {
        tracing::warn!(lost, "stopping with webhooks that were not delivered");
    }
}

impl Queue {
    fn new(webhooks: Webhooks) -> Rc<Self> {
        Rc::new(Self {
            webhooks,
            rooms: RefCell::default(),
            bytes: Cell::new(0),
            turns: Semaphore::new(MAX_REQUESTS),
            failure_warning: Warning::default(),
            drop_warning: Warning::default(),
        })
    }

    fn push(self: &Rc<Self>, room: Uuid, message: Message) {
        let bytes = self.bytes.get() + message.body.len() + OVERHEAD;
        if bytes > MAX_BYTES {
            return self.count_overflow(1);
        }
        self.bytes.set(bytes);
        self.webhooks.counters.waiting.fetch_add(1, Relaxed);
        let mut rooms = self.rooms.borrow_mut();
        let messages = rooms.entry(room).or_insert_with(|| {
            spawn_local(self.clone().send_all(room));
            VecDeque::with_capacity(1)
        });
        messages.push_back(message);
    }

    fn count_overflow(&self, count: u64) {
        self.webhooks.counters.overflowed.fetch_add(count, Relaxed);
        if count > 0 && self.drop_warning.is_due() {
            tracing::warn!("dropping webhooks: the receiver is too far behind");
        }
    }

    fn pop(&self, room: Uuid) -> Option<Message> {
        let mut rooms = self.rooms.borrow_mut();
        let message = rooms.get_mut(&room)?.pop_front();
        if message.is_none() {
            rooms.remove(&room);
        }
        message
    }

    async fn send_all(self: Rc<Self>, room: Uuid) {
        let counters = &self.webhooks.counters;
        while let Some(message) = self.pop(room) {
            match self.deliver(&message).await {
                true => counters.delivered.fetch_add(1, Relaxed),
                false => counters.expired.fetch_add(1, Relaxed),
            };
            counters.waiting.fetch_sub(1, Relaxed);
            self.bytes.update(|it| it - message.body.len() - OVERHEAD);
        }
    }

    /// Returns whether the receiver took the message before it was too old.
    async fn deliver(&self, message: &Message) -> bool {
        let mut delay = FIRST_RETRY;
        while message.queued_at.elapsed() < MAX_AGE {
            let turn = self.turns.acquire().await;
            // Boxed, so that the many tasks which only wait stay small.
            let Err(error) = Box::pin(self.webhooks.endpoint.send(message)).await else {
                return true;
            };
            self.webhooks.counters.failed_attempts.fetch_add(1, Relaxed);
            if self.failure_warning.is_due() {
                let error = format!("{error:#}");
                tracing::warn!(error, "cannot deliver a webhook; trying again");
            }
            sleep(FAILURE_PAUSE).await;
            drop(turn);
            // Rooms that failed together should not all return together.
            let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            sleep(delay.mul_f64(0.5 + jitter / 2.0)).await;
            delay = LONGEST_RETRY.min(delay * 2);
        }
        if self.drop_warning.is_due() {
            tracing::warn!("dropping webhooks that the receiver has not taken in an hour");
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhooks::Settings;

    #[test]
    fn what_is_past_the_bound_is_dropped_and_counted() {
        let settings = Settings {
            url: Some("http://127.0.0.1/".into()),
            secret: Some("A".repeat(32).into()),
        };
        let queue = Queue::new(Webhooks::new(&settings).unwrap().unwrap());
        let message = Message {
            id: String::new(),
            body: vec![0; (1 << 20) - OVERHEAD].into(),
            queued_at: Instant::now(),
        };
        // Its tasks never run, so nothing is sent.
        let tasks = tokio::task::LocalSet::new();
        let _inside = tasks.enter();
        (0..70).for_each(|room| queue.push(Uuid::from_u128(room % 3), message.clone()));
        let counters = &queue.webhooks.counters;
        assert_eq!(counters.waiting.load(Relaxed), 64);
        assert_eq!(counters.overflowed.load(Relaxed), 6);
    }
}
