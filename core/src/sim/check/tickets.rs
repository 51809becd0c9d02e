//! What the rooms side knows of the rooms' Neon sessions.

use std::collections::BTreeMap;

use super::neon::Seat;
use crate::ConnId;

#[derive(Default)]
pub(super) struct Tickets {
    /// Each seat's connection, and the tokens that may still work.
    pub held: BTreeMap<Seat, (ConnId, Vec<u64>)>,
    pub hosts: BTreeMap<i32, u8>,
    /// False while news of a change may be waiting in a queue.
    pub is_current: bool,
}

impl Tickets {
    pub fn admits(&self, seat: Seat, token: u64) -> bool {
        self.held
            .get(&seat)
            .is_some_and(|(_, tokens)| tokens.contains(&token))
    }

    /// Takes a new token, which voids all but the one that was `shown` for it.
    pub fn renew(&mut self, seat: Seat, shown: Option<u64>, token: u64) {
        if let Some((_, tokens)) = self.held.get_mut(&seat) {
            tokens.retain(|&old| shown.is_none_or(|shown| shown == old));
            tokens.push(token);
        }
    }

    pub fn may_hold(&self, seat: Seat) -> bool {
        !self.is_current || self.held.contains_key(&seat)
    }

    pub fn may_be_host(&self, (session, id): Seat) -> bool {
        !self.is_current || self.hosts.get(&session) == Some(&id)
    }
}
