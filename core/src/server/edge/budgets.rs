//! Budgets: a connection's own, and those that outlive it.

use std::time::Duration;

use crate::Time;
use crate::collections::{Table, Timers};
use crate::config::RateLimitConfig;
use crate::limits::{Bucket, Network, Rate};
use crate::random::Random;

pub(crate) struct Rates {
    pub window: Duration,
    pub joins: Rate,
    pub creations: Rate,
    pub network_joins: Rate,
    pub network_creations: Rate,
    pub signals: Rate,
    pub signal_errors: Rate,
    pub relay_bytes: Rate,
    pub replies: Rate,
}

impl Rates {
    pub fn new(config: &RateLimitConfig) -> Self {
        let window = Duration::from_secs(config.time_window);
        let rate = |amount| Rate::new(amount, window);
        Self {
            window,
            joins: rate(config.max_join_attempts),
            creations: rate(config.max_room_creations),
            network_joins: rate(config.max_join_attempts_per_ip),
            network_creations: rate(config.max_room_creations_per_ip),
            signals: rate(config.max_signals),
            signal_errors: rate(config.max_signal_errors),
            relay_bytes: rate(config.max_relay_bytes),
            replies: rate(config.max_inbound_error_replies),
        }
    }
}

#[derive(Default)]
pub(crate) struct Buckets {
    pub relay_bytes: Bucket,
    pub joins: Bucket,
    pub creations: Bucket,
    pub signals: Bucket,
    pub signal_errors: Bucket,
    pub replies: Bucket,
}

/// Whether one more could be taken.
pub(crate) fn has_one(mut bucket: Bucket, now: Time, rate: Rate) -> bool {
    bucket.take(now, rate, 1)
}

/// Whose budget it is. Text is named by its SHA-256.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Account {
    Joins(Network),
    Creations(Network),
    /// An app's, from one address or from all.
    Handshakes([u8; 32], Option<Network>),
    /// A connect token's nonce: a budget of one.
    Nonce([u8; 32]),
}

/// Budgets that a new socket does not renew. Each is forgotten once it has refilled.
pub(crate) struct Ledger {
    buckets: Table<Account, Bucket>,
    timers: Timers<Account>,
}

impl Ledger {
    pub fn new(random: &mut Random) -> Self {
        Self {
            buckets: Table::new(random),
            timers: Timers::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.buckets.len() + self.timers.len()
    }

    pub fn has_one(&self, now: Time, account: Account, rate: Rate) -> bool {
        has_one(
            self.buckets.get(&account).copied().unwrap_or_default(),
            now,
            rate,
        )
    }

    pub fn take_one(&mut self, now: Time, account: Account, rate: Rate) -> bool {
        let is_new = self.buckets.get(&account).is_none();
        let bucket = self.buckets.get_or_insert_with(account, Bucket::default);
        let taken = bucket.take(now, rate, 1);
        if is_new {
            self.timers.set(account, &mut None, Some(bucket.full_at()));
        }
        taken
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.timers.next()
    }

    /// Fires one timer, if one is due.
    pub fn step(&mut self, now: Time) -> bool {
        let Some(account) = self.timers.pop_due(now) else {
            return false;
        };
        match self.buckets.get(&account).map(|bucket| bucket.full_at()) {
            Some(full_at) if full_at > now => self.timers.set(account, &mut None, Some(full_at)),
            _ => _ = self.buckets.remove(&account),
        }
        true
    }
}
