//! Whom the whole server keeps out, and their removal from the games that they are in.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GameContext, Games};
use crate::GameId;
use crate::backend::{Ban, BanTarget, Call};
use crate::collections::Key;
use crate::limits::Network;
use crate::rooms::wire::ErrorCode;
use crate::server::identity::Identity;
use crate::server::messages::{Checked, Refusal, ensure};

/// A lone server stores its bans as a game with this id, which no other game can have.
pub(crate) const BANS_ID: GameId = GameId(0);
/// They are stored, and sent to other nodes, as one value.
const MAX_BANS: usize = 1024;
const GAMES_PER_STEP: usize = 8;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(from = "Vec<Ban>", into = "Vec<Ban>")]
pub(crate) struct ServerBans(BTreeMap<BanTarget, Ban>);

/// The games that may still hold someone who is banned.
#[derive(Default)]
pub(super) struct Unchecked {
    /// After a change of the bans: all that follow this one.
    after: Option<Option<Key>>,
    arrived: Vec<Key>,
}

impl From<Vec<Ban>> for ServerBans {
    fn from(bans: Vec<Ban>) -> Self {
        Self(bans.into_iter().map(|it| (it.target.clone(), it)).collect())
    }
}

impl From<ServerBans> for Vec<Ban> {
    fn from(bans: ServerBans) -> Self {
        bans.0.into_values().collect()
    }
}

fn holds(ban: &Ban, unix_time: Duration) -> bool {
    ban.expires.is_none_or(|at| unix_time.as_secs() < at)
}

impl ServerBans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn in_force(&self, unix_time: Duration) -> Vec<Ban> {
        let bans = self.0.values().filter(|ban| holds(ban, unix_time));
        bans.cloned().collect()
    }

    /// Takes a [`Call::Ban`] or a [`Call::Unban`].
    pub fn apply(&mut self, unix_time: Duration, call: &Call) -> Checked {
        self.0.retain(|_, ban| holds(ban, unix_time));
        if let Call::Unban(target) = call {
            self.0.remove(target);
        } else if let Call::Ban(ban) = call {
            ensure!(
                self.0.len() < MAX_BANS || self.0.contains_key(&ban.target),
                InvalidRoomState,
                "the server has its {MAX_BANS} bans; lift one first"
            );
            self.0.insert(ban.target.clone(), ban.clone());
        }
        Ok(())
    }

    pub fn check(&self, unix_time: Duration, identity: &Identity) -> Checked {
        if let Some(user) = identity.user.as_ref().filter(|_| !self.is_empty()) {
            self.check_target(unix_time, &BanTarget::User(user.as_str().into()))?;
        }
        self.check_address(unix_time, identity.address)
    }

    pub fn check_address(&self, unix_time: Duration, Network(address): Network) -> Checked {
        self.check_target(unix_time, &BanTarget::Address(address))
    }

    fn check_target(&self, unix_time: Duration, target: &BanTarget) -> Checked {
        let Some(ban) = self.0.get(target).filter(|ban| holds(ban, unix_time)) else {
            return Ok(());
        };
        let text = (ban.reason.clone()).unwrap_or_else(|| "you are banned from this server".into());
        Err(Refusal::new(ErrorCode::Banned, text))
    }
}

impl Games {
    /// Takes a [`Call::Ban`] or a [`Call::Unban`] on a lone server. Returns what it is stored under.
    pub fn change_bans(&mut self, cx: &GameContext<'_>, call: &Call) -> Checked<GameId> {
        self.bans.apply(cx.clock.at(cx.now), call)?;
        self.unchecked.after = Some(None);
        self.note_change(cx.now, BANS_ID);
        Ok(BANS_ID)
    }

    pub fn replace_bans(&mut self, bans: ServerBans) {
        self.unchecked.after = (!bans.is_empty()).then_some(None);
        self.bans = bans;
    }

    /// A game from elsewhere may have missed a ban.
    pub(super) fn check_arrival(&mut self, key: Key) {
        if !self.bans.is_empty() {
            self.unchecked.arrived.push(key);
        }
    }

    pub(super) fn has_unchecked(&self) -> bool {
        let Unchecked { after, arrived } = &self.unchecked;
        (after.is_some() || !arrived.is_empty()) && !self.are_handed_on()
    }

    /// Removes the banned from a few games. Returns how many seats it looked at.
    pub(super) fn step_bans(&mut self, cx: &mut GameContext<'_>) -> usize {
        let mut seats = 0;
        for _ in 0..GAMES_PER_STEP {
            let key = self.unchecked.arrived.pop().or_else(|| {
                let next = self.table.keys_after(self.unchecked.after?).next();
                self.unchecked.after = next.map(Some);
                next
            });
            let Some(key) = key else { break };
            seats += self.remove_banned_players(cx, key) + self.remove_banned_peers(cx, key);
        }
        seats
    }
}
