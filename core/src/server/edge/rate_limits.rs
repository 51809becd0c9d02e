//! Rate limits: a connection's own, and those that outlive it.

use std::num::NonZeroU32;
use std::time::Duration;

use super::cost::CostLimits;
use crate::Time;
use crate::collections::{Table, Timers};
use crate::config::RateLimitConfig;
use crate::limits::{Bucket, Network, Rate};
use crate::random::Random;

/// How long the server's allowance of token checks may be saved up for.
const TOKEN_CHECK_BURST: Duration = Duration::from_millis(8);

pub(super) struct Rates {
    pub cost: CostLimits,
    pub token_checks: Rate,
    pub window: Duration,
    pub joins: Rate,
    pub creations: Rate,
    pub network_joins: Rate,
    pub network_lists: Rate,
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
            cost: CostLimits::new(config),
            token_checks: Rate::new(config.max_token_checks_per_second, Duration::from_secs(1))
                .with_burst(TOKEN_CHECK_BURST),
            window,
            joins: rate(config.max_join_attempts),
            creations: rate(config.max_room_creations),
            network_joins: rate(config.max_join_attempts_per_ip),
            network_lists: rate(config.max_lists_per_ip),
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

/// Whose bucket it is. Text is named by its SHA-256.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Account {
    Joins(Network),
    Creations(Network),
    Lists(Network),
    /// The work of entering and leaving one room, which is named by a hash.
    Visits(Network, NonZeroU32),
    /// An app's, from one address or from all.
    Handshakes([u8; 32], Option<Network>),
    /// A connect token's nonce: it may be used once.
    Nonce([u8; 32]),
}

/// Limits that a new socket does not renew. Each is forgotten once it has refilled.
pub(crate) struct RateLimiter {
    buckets: Table<Account, Bucket>,
    timers: Timers<Account>,
}

impl RateLimiter {
    pub fn new(random: &mut Random) -> Self {
        Self {
            buckets: Table::new(random),
            timers: Timers::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.buckets.len() + self.timers.len()
    }

    pub fn bucket(&self, account: Account) -> Bucket {
        self.buckets.get(&account).copied().unwrap_or_default()
    }

    pub fn has_one(&self, now: Time, account: Account, rate: Rate) -> bool {
        has_one(self.bucket(account), now, rate)
    }

    pub fn take_one(&mut self, now: Time, account: Account, rate: Rate) -> bool {
        self.update(account, |bucket| bucket.take(now, rate, 1))
    }

    pub fn charge(&mut self, now: Time, account: Account, rate: Rate, amount: u64) {
        self.update(account, |bucket| bucket.charge(now, rate, amount));
    }

    fn update<T>(&mut self, account: Account, change: impl FnOnce(&mut Bucket) -> T) -> T {
        let is_new = self.buckets.get(&account).is_none();
        let bucket = self.buckets.get_or_insert_with(account, Bucket::default);
        let outcome = change(bucket);
        if is_new {
            self.timers.set(account, &mut None, Some(bucket.full_at()));
        }
        outcome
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
