//! What an input costs its sender. All output that it causes is counted where it leaves the edge, so
//! a new kind of message needs no code here.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rate_limits::Account;
use super::{Connection, Connections};
use crate::Time;
use crate::config::RateLimitConfig;
use crate::limits::{Bucket, Rate};
use crate::server::messages::ConnKey;

/// Counted for each delivery besides its bytes.
const DELIVERY_OVERHEAD: u64 = 256;
/// Reading a message costs this many deliveries of it.
const INPUT_WEIGHT: u64 = 4;
/// Game data is copied, but other messages are built field by field, and cannot be dropped.
pub(crate) const CONTROL_WEIGHT: u64 = 8;
/// Making a password's digest takes about as long as sending this many bytes.
const PASSWORD_WORK: u64 = 1 << 20;
/// How long a connection's work may be saved up for.
const WORK_BURST: Duration = Duration::from_millis(250);
/// One turn may do this fraction of a second's work for a connection.
const SHARES_PER_SECOND: u64 = 256;
/// Entering or leaving a room for less than this is not worth remembering.
const DEBT_WORTH_KEEPING: u64 = 64 << 10;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(crate) struct Cost {
    /// In bytes of game data that could have been sent instead.
    pub work: u64,
    /// Bytes added to the queue of a reader that is far behind.
    pub queued: u64,
}

impl Cost {
    #[inline]
    pub fn of_output(recipients: usize, len: usize, weight: u64) -> Self {
        let work = recipients as u64 * (len as u64 + DELIVERY_OVERHEAD) * weight;
        Self { work, queued: 0 }
    }

    #[inline]
    pub fn of_input(len: usize) -> Self {
        Self::of_output(1, len, INPUT_WEIGHT)
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.work += other.work;
        self.queued += other.queued;
    }
}

#[derive(Clone, Copy)]
pub(super) struct CostLimits {
    pub work: Rate,
    queued: Rate,
    pub share: u64,
}

impl CostLimits {
    pub fn new(config: &RateLimitConfig) -> Self {
        let (work, second) = (config.max_work_bytes_per_second, Duration::from_secs(1));
        Self {
            work: Rate::new(work, second).with_burst(WORK_BURST),
            queued: Rate::new(config.max_queued_bytes_per_second, second),
            share: work / SHARES_PER_SECOND,
        }
    }
}

/// What a connection has spent. Cost is known only afterwards, so the buckets can go into debt.
#[derive(Default)]
pub(super) struct Spending {
    work: Bucket,
    queued: Bucket,
    /// Inputs that are given the same time belong to one turn of the driver.
    turn: Time,
    work_in_turn: u64,
}

impl Spending {
    /// When it is out of debt.
    #[inline]
    pub fn ready_at(&self, limits: &CostLimits) -> Time {
        (self.work.ready_at(limits.work)).max(self.queued.ready_at(limits.queued))
    }

    #[inline]
    pub fn may_go_on(&self, now: Time, limits: &CostLimits) -> bool {
        self.ready_at(limits) <= now && (self.turn != now || self.work_in_turn < limits.share)
    }

    pub fn begin_turn(&mut self, now: Time) {
        (self.turn, self.work_in_turn) = (now, 0);
    }

    /// Takes away `time`'s worth of work.
    pub fn penalise(&mut self, now: Time, time: Duration) {
        self.work.charge(now, Rate::new(1, time), 1);
    }

    #[inline]
    fn charge(&mut self, now: Time, limits: &CostLimits, cost: Cost) {
        if self.turn != now {
            self.begin_turn(now);
        }
        self.work_in_turn += cost.work;
        self.work.charge(now, limits.work, cost.work);
        self.queued.charge(now, limits.queued, cost.queued);
    }
}

impl Connection {
    /// The account that pays for coming and going at its latest room, shared by its whole network.
    pub(super) fn visits_account(&self) -> Option<Account> {
        Some(Account::Visits(self.remote.into(), self.room_name?))
    }

    /// The work that it has used and not yet earned back.
    pub(super) fn unpaid_work(&self, now: Time, limits: &CostLimits) -> u64 {
        self.spending.work.used(now, limits.work)
    }
}

impl Connections {
    /// For a message that the room must make a password's digest for.
    pub(super) fn charge_password(&mut self, has_password: bool) {
        self.cost.work += u64::from(has_password) * PASSWORD_WORK;
    }

    /// Makes a connection pay. Once it is in debt, its input waits.
    #[inline]
    pub fn charge(&mut self, now: Time, key: ConnKey, cost: Cost) {
        if let Some(conn) = self.open.get_mut(key.0) {
            conn.spending.charge(now, &self.rates.cost, cost);
        }
    }

    /// Charges for entering or leaving a room, where that took longer than the input that asked.
    pub fn charge_entry(&mut self, now: Time, key: ConnKey, cost: Cost) {
        let account = self.open.get(key.0).and_then(Connection::visits_account);
        self.charge_visit(now, account, cost.work);
        self.charge(now, key, cost);
    }

    /// Records work that a new socket must not be able to escape.
    pub fn charge_visit(&mut self, now: Time, account: Option<Account>, work: u64) {
        if let Some(account) = account.filter(|_| work >= DEBT_WORTH_KEEPING) {
            self.limiter
                .charge(now, account, self.rates.cost.work, work);
        }
    }
}
