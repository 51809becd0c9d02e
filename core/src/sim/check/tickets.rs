//! What the rooms side knows of the rooms' Neon sessions.

use std::collections::BTreeMap;

use super::neon::Seat;
use crate::rooms::wire::{RelayRoster, RelayTicket, Uuid};

#[derive(Default)]
pub(super) struct Tickets {
    /// Each seat's player, and the tokens that may still work.
    held: BTreeMap<Seat, (Uuid, Vec<u64>)>,
    hosts: BTreeMap<i32, u8>,
    /// False while news of a change may be waiting in a queue.
    pub is_current: bool,
}

impl Tickets {
    /// A member that resumes keeps its path, and so the token that it had there.
    pub fn issue(&mut self, player: Uuid, ticket: &RelayTicket) {
        let held = self
            .held
            .entry((ticket.session_id, ticket.client_id))
            .or_default();
        if held.0 != player {
            *held = (player, Vec::new());
        }
        held.1.push(ticket.token);
    }

    pub fn set_roster(&mut self, session: i32, roster: &RelayRoster) {
        let is_listed = |id| roster.peers.iter().any(|it| it.client_id == id);
        self.held
            .retain(|&(of, id), _| of != session || is_listed(id));
        self.hosts.insert(session, roster.host);
    }

    /// Until the next roster: once no member is connected, none shows who the host is.
    pub fn forget_host(&mut self, session: i32) {
        self.hosts.remove(&session);
    }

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
        !self.is_current || self.hosts.get(&session).is_none_or(|&host| host == id)
    }
}
