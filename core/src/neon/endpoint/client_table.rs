//! A host's record of its clients, present and lately gone.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::time::Duration;

use crate::Time;
use crate::neon::wire::{Body, CLIENT_IDS};
use crate::token::RotatingToken;

/// More accepts than a client can miss before it gives up.
const MAX_FORMER_TOKENS: usize = 64;

pub(super) struct ClientRecord {
    pub name: String,
    /// The client may have missed any number of accepts.
    pub token: Box<RotatingToken<8, MAX_FORMER_TOKENS>>,
    /// What the last accept answered, until the client shows that it arrived.
    pub unconfirmed: Option<Unconfirmed>,
    pub heard_at: Time,
    pub left_at: Option<Time>,
    /// The config's sequence and when to repeat it, until it is acknowledged.
    pub welcome: Option<(u16, Time)>,
    pub welcomes_left: u8,
}

#[derive(Clone, Copy)]
pub(super) enum Unconfirmed {
    Join { tag: Option<NonZeroU16> },
    Reconnect { at: Time },
}

impl ClientRecord {
    pub fn welcome_due(&self) -> Option<(u16, Time)> {
        self.welcome
            .filter(|_| self.left_at.is_none() && self.welcomes_left > 0)
    }

    pub fn hear(&mut self, now: Time, body: Body<'_>) {
        self.heard_at = now;
        let is_proof = match self.unconfirmed {
            // Anything but the answer to a later ping may be a straggler from the old path.
            Some(Unconfirmed::Reconnect { at }) => {
                matches!(body, Body::Pong(sent) if sent >= at.as_nanos())
            }
            _ => true,
        };
        if is_proof {
            self.unconfirmed = None;
            self.token.confirm();
        }
    }

    pub fn replace_token(&mut self, now: Time, token: u64) {
        self.token.rotate(token.to_le_bytes());
        self.unconfirmed = Some(Unconfirmed::Reconnect { at: now });
    }

    pub fn token(&self) -> u64 {
        u64::from_le_bytes(self.token.current.bytes)
    }
}

pub(super) struct ClientTable {
    pub by_id: BTreeMap<u8, ClientRecord>,
    window: Duration,
}

impl ClientTable {
    pub fn new(reconnect_window: Duration) -> Self {
        Self {
            by_id: BTreeMap::new(),
            window: reconnect_window,
        }
    }

    pub fn present(&self) -> impl Iterator<Item = (u8, &ClientRecord)> {
        self.by_id
            .iter()
            .filter(|(_, record)| record.left_at.is_none())
            .map(|(&id, record)| (id, record))
    }

    /// A client that is here, or may still come back.
    pub fn returnable(&mut self, now: Time, id: u8) -> Option<&mut ClientRecord> {
        let record = self.by_id.get_mut(&id)?;
        record
            .left_at
            .is_none_or(|left_at| now < left_at + self.window)
            .then_some(record)
    }

    /// The next id never used, or else the one longest past its reconnect window.
    pub fn free_id(&self, now: Time) -> Option<u8> {
        let next = self
            .by_id
            .keys()
            .next_back()
            .map_or(*CLIENT_IDS.start(), |last| last + 1);
        if CLIENT_IDS.contains(&next) {
            return Some(next);
        }
        let gone = self
            .by_id
            .iter()
            .filter_map(|(&id, record)| Some((record.left_at?, id)));
        gone.min()
            .filter(|&(left_at, _)| left_at + self.window <= now)
            .map(|(_, id)| id)
    }
}
