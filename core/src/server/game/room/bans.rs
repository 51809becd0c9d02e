//! Whom a room keeps out.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RoomContext;
use super::state::{PlayerRecord, Room};
use crate::collections::Empty;
use crate::limits::Network;
use crate::rooms::wire::{ErrorCode, Uuid};
use crate::server::messages::{Checked, Joiner, Refusal};

/// The oldest ban lapses after this many.
const MAX_BANS: usize = 1024;

/// The latest comes first.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Bans(VecDeque<Ban>);

#[derive(Clone, Deserialize, Serialize)]
struct Ban {
    player: Uuid,
    user: Option<SmolStr>,
    address: Option<Network>,
    reason: Option<String>,
}

impl Empty for Bans {
    const EMPTY: &Self = &Self(VecDeque::new());

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Bans {
    pub fn check(&self, joiner: &Joiner) -> Checked {
        let applies = |ban: &&Ban| {
            ban.player == joiner.player
                || ban
                    .user
                    .as_ref()
                    .is_some_and(|user| joiner.identity.is_user(user))
                || ban.address == Some(joiner.identity.address)
        };
        let Some(ban) = self.0.iter().find(applies) else {
            return Ok(());
        };
        let text = ban
            .reason
            .clone()
            .unwrap_or_else(|| "this player is banned from the room".into());
        Err(Refusal::new(ErrorCode::Banned, text))
    }

    pub fn lift(&mut self, player: Uuid) {
        self.0.retain(|ban| ban.player != player);
    }
}

impl Room {
    pub(super) fn records(&self) -> impl Iterator<Item = &PlayerRecord> {
        let seated = self.players.iter().map(|seated| &seated.record);
        seated.chain(self.absences.records())
    }

    /// Removes every seat of the target's user, except that of whoever bans it.
    pub(super) fn ban(
        &mut self,
        cx: &mut RoomContext<'_>,
        by: Option<usize>,
        target: Uuid,
        reason: Option<String>,
        address: bool,
    ) -> Checked {
        let record = self.records().find(|record| record.id == target);
        let not_found = || {
            Refusal::new(
                ErrorCode::KickTargetNotFound,
                "that player is not in the room",
            )
        };
        let identity = record.ok_or_else(not_found)?.identity.clone();
        let by = by.map(|seat| self.players[seat].record.id);
        let is_banned = |it: &&PlayerRecord| {
            it.id == target || identity.user.is_some() && it.identity.user == identity.user
        };
        let banned: Vec<_> = self.records().filter(is_banned).map(|it| it.id).collect();
        for player in banned.into_iter().filter(|&player| Some(player) != by) {
            // It fails only for one that could not have returned anyway.
            _ = self.kick(cx, player, ErrorCode::Banned, reason.clone());
        }
        self.reservations
            .users
            .retain(|user| !identity.is_user(user));
        self.bans.0.truncate(MAX_BANS - 1);
        self.bans.0.push_front(Ban {
            player: target,
            user: identity.user,
            address: address.then_some(identity.address),
            reason,
        });
        Ok(())
    }
}
