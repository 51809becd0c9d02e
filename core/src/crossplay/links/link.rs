//! The link to one peer: when to offer, which signals to take, and which path the pair uses.

use std::time::Duration;

use super::Signal;
use super::monitor::Monitor;
use crate::Time;
use crate::crossplay::PeerPath;
use crate::rooms::wire::Uuid;

/// How long a link may go unanswered before it is offered again. The wait doubles each time.
pub const FIRST_RETRY: Duration = Duration::from_secs(10);
const LAST_RETRY: Duration = Duration::from_secs(120);
/// A peer may make three offers at once, and then one in this time.
const OFFER_INTERVAL: Duration = Duration::from_secs(5);

pub struct Link {
    pub peer: Uuid,
    pub initiates: bool,
    pub retry_after: Duration,
    /// When it was last offered or answered a ping.
    pub progress_at: Option<Time>,
    /// When the peer's offers so far would all have come at the steady rate.
    offers_paid_at: Time,
    /// While the connection is open: whether it is direct or through TURN, and how it is doing.
    pub open: Option<(PeerPath, Monitor)>,
    /// The share of round trips through the relay that were lost, when messages last took it.
    pub relay_loss: f32,
    /// As the transport was last told.
    pub carries: bool,
    /// As the game was last told.
    pub path: PeerPath,
}

impl Link {
    pub fn new(peer: Uuid) -> Self {
        Self {
            peer,
            initiates: false,
            retry_after: FIRST_RETRY,
            progress_at: None,
            offers_paid_at: Time::ZERO,
            open: None,
            relay_loss: 0.0,
            carries: false,
            path: PeerPath::Relay,
        }
    }

    pub fn offer_at(&self) -> Option<Time> {
        let at = self.progress_at.map(|at| at + self.retry_after);
        self.initiates.then(|| at.unwrap_or_default())
    }

    pub fn on_offered(&mut self, now: Time) {
        if self.progress_at.replace(now).is_some() {
            self.retry_after = (self.retry_after * 2).min(LAST_RETRY);
        }
        self.open = None;
    }

    /// Whether to pass a signal on. Only one end offers, so they agree on the current connection.
    pub fn takes(&mut self, now: Time, signal: &Signal) -> bool {
        match signal {
            Signal::Offer(_) => {
                let is_taken = !self.initiates && self.offers_paid_at <= now + 2 * OFFER_INTERVAL;
                if is_taken {
                    self.offers_paid_at = self.offers_paid_at.max(now) + OFFER_INTERVAL;
                    self.open = None;
                }
                is_taken
            }
            Signal::Answer(_) | Signal::IceCandidate(_) => true,
        }
    }

    /// The path to tell the game of, and whether messages take the link.
    pub fn choice(&self) -> (PeerPath, bool) {
        match &self.open {
            Some((path, monitor)) if monitor.is_chosen => (*path, monitor.carries()),
            _ => (PeerPath::Relay, false),
        }
    }
}
