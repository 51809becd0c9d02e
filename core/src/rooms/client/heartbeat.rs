//! A member's heartbeats, and the lease that their answers give.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;
use crate::rooms::wire::{Activity, ClientMessage, HEARTBEAT_INTERVAL, HOST_LEASE};

/// While pings on the path keep the lease up, heartbeats only check the socket and set the clock.
const SLOW_INTERVAL: Duration = Duration::from_secs(2);
/// How old the latest answered ping may be for the path to count as answering.
const PATH_SILENCE: Duration = Duration::from_secs(1);
const MAX_UNANSWERED: usize = 16;

#[derive(Default)]
pub(super) struct Heartbeats {
    pub activity: Activity,
    last_id: u32,
    /// `None` makes one due at once.
    last_sent: Option<Time>,
    unanswered: VecDeque<Sent>,
    /// When the latest ping that extended the lease was sent.
    ping_sent: Option<Time>,
    /// When the request for the seat was sent, until the roster that answers it.
    seat_requested: Option<Time>,
    lease_end: Time,
}

struct Sent {
    id: u32,
    at: Time,
    gives_lease: bool,
}

impl Heartbeats {
    pub fn lease_end(&self) -> Time {
        self.lease_end
    }

    /// Ends the lease, and makes the answers to all that was sent so far give none.
    pub fn give_up_lease(&mut self) {
        (self.lease_end, self.last_sent) = (Time::ZERO, None);
        (self.ping_sent, self.seat_requested) = (None, None);
        (self.unanswered.iter_mut()).for_each(|sent| sent.gives_lease = false);
    }

    pub fn on_seat_requested(&mut self, now: Time) {
        self.seat_requested = (self.activity == Activity::Active).then_some(now);
        self.last_sent = None;
    }

    /// When the request for the seat was sent, until the roster.
    pub fn seat_requested_at(&self) -> Option<Time> {
        self.seat_requested
    }

    pub fn on_roster(&mut self) {
        if let Some(sent) = self.seat_requested.take() {
            self.extend_lease(sent);
        }
    }

    /// A ping cannot renew a lease that has run out: the roster may have changed meanwhile.
    pub fn on_ping_answered(&mut self, now: Time, sent: Time) {
        if sent <= now && now < self.lease_end {
            self.ping_sent = self.ping_sent.max(Some(sent));
            self.extend_lease(sent);
        }
    }

    /// Returns when that heartbeat was sent.
    pub fn on_ack(&mut self, id: u32) -> Option<Time> {
        let index = self.unanswered.iter().position(|sent| sent.id == id)?;
        let sent = self.unanswered.drain(..=index).next_back()?;
        if sent.gives_lease {
            self.extend_lease(sent.at);
        }
        Some(sent.at)
    }

    pub fn due_at(&self) -> Time {
        let Some(last) = self.last_sent else {
            return Time::ZERO;
        };
        let path_silent_at = (self.ping_sent).map_or(Time::ZERO, |sent| sent + PATH_SILENCE);
        path_silent_at.clamp(last + HEARTBEAT_INTERVAL, last + SLOW_INTERVAL)
    }

    pub fn next(&mut self, now: Time) -> ClientMessage {
        let (id, activity) = (self.last_id.wrapping_add(1), self.activity);
        (self.last_id, self.last_sent) = (id, Some(now));
        if self.unanswered.len() == MAX_UNANSWERED {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(Sent {
            id,
            at: now,
            gives_lease: activity == Activity::Active,
        });
        ClientMessage::Heartbeat { id, activity }
    }

    fn extend_lease(&mut self, sent: Time) {
        self.lease_end = self.lease_end.max(sent + HOST_LEASE);
    }
}
