//! Getting a path to the relay, noticing when it dies, and getting it back.

use std::time::Duration;

use super::Timing;
use crate::Time;
use crate::random::Random;
use crate::redial::{DialTimeout, Outage};

const REQUEST_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for a DTLS handshake under loss.
const DIAL_TIMEOUT: DialTimeout = DialTimeout {
    usual: Duration::from_secs(4),
};
const MAX_BACKOFF: Duration = Duration::from_secs(1);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) enum Path {
    Asking {
        repeat_at: Time,
        new_path_at: Time,
        give_up_at: Time,
        outage: Outage,
    },
    Up {
        ping_at: Time,
        unanswered_since: Option<Time>,
    },
    Closed,
}

pub(super) enum Due {
    Request,
    NewPath,
    /// `overdue` if the ping before it has had no answer.
    Ping {
        overdue: bool,
    },
    Dead,
    GiveUp,
}

impl Path {
    pub fn connecting(now: Time, timing: &Timing) -> Self {
        // The first path is kept: an accept sent to an abandoned socket would use up the name.
        let give_up_at = now + timing.connect_timeout;
        Self::Asking {
            repeat_at: now,
            new_path_at: give_up_at,
            give_up_at,
            outage: Outage::new(now),
        }
    }

    pub fn lose(&mut self, now: Time, timing: &Timing, random: &mut Random) {
        match self {
            Self::Up { .. } => {
                let give_up_at = now + timing.restore_timeout;
                *self = Self::Asking {
                    repeat_at: now,
                    new_path_at: now,
                    give_up_at,
                    outage: Outage::new(now),
                };
            }
            // Not at once: a path that fails as it opens must not be tried in a tight loop.
            Self::Asking {
                new_path_at,
                outage,
                ..
            } => *new_path_at = (*new_path_at).min(now + outage.next_wait(MAX_BACKOFF, random)),
            Self::Closed => {}
        }
    }

    pub fn up(now: Time) -> Self {
        Self::Up {
            ping_at: now,
            unanswered_since: None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self, Self::Up { .. })
    }

    pub fn is_asking(&self) -> bool {
        matches!(self, Self::Asking { .. })
    }

    /// Only an answer shows that both directions work: after a NAT rebinds, packets may still arrive.
    pub fn answered(&mut self, now: Time, timing: &Timing) {
        if let Self::Up {
            unanswered_since: Some(_),
            ..
        } = self
        {
            *self = Self::Up {
                ping_at: now + timing.ping_interval,
                unanswered_since: None,
            };
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        match *self {
            Self::Asking {
                repeat_at,
                new_path_at,
                give_up_at,
                ..
            } => Some(repeat_at.min(new_path_at).min(give_up_at)),
            Self::Up { ping_at, .. } => Some(ping_at),
            Self::Closed => None,
        }
    }

    pub fn take_due(&mut self, now: Time, timing: &Timing) -> Option<Due> {
        self.deadline().filter(|&at| at <= now)?;
        match self {
            Self::Asking { give_up_at, .. } if *give_up_at <= now => Some(Due::GiveUp),
            Self::Asking {
                new_path_at,
                repeat_at,
                outage,
                ..
            } if *new_path_at <= now => {
                *new_path_at = now + DIAL_TIMEOUT.after(now.since(outage.since));
                *repeat_at = now;
                Some(Due::NewPath)
            }
            Self::Asking { repeat_at, .. } => {
                *repeat_at = now + REQUEST_INTERVAL;
                Some(Due::Request)
            }
            Self::Up {
                unanswered_since: Some(since),
                ..
            } if *since + timing.path_timeout <= now => Some(Due::Dead),
            Self::Up {
                ping_at,
                unanswered_since,
            } => {
                let overdue = unanswered_since.is_some();
                unanswered_since.get_or_insert(now);
                *ping_at = now + PROBE_INTERVAL;
                Some(Due::Ping { overdue })
            }
            Self::Closed => None,
        }
    }
}
