//! Which nodes of a cluster have each game.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Verdict, ensure};
use crate::{GameId, Server, Time};

const INTERVAL: Duration = Duration::from_millis(100);
/// Time for the store to tell a node that a game which it has just created, or had before it lost
/// its lease, is another's. A write that was lost in the outage must time out first.
const STORE_ROUND_TRIPS: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(in crate::sim) struct Owners {
    /// Since when each game has been on more than one node.
    doubled: BTreeMap<GameId, Time>,
    next_at: Time,
}

impl Owners {
    /// Takes the nodes that are running.
    pub fn check<'a>(&mut self, now: Time, nodes: impl Iterator<Item = &'a Server>) -> Verdict {
        if now < self.next_at {
            return Ok(());
        }
        self.next_at = now + INTERVAL;
        let mut games: Vec<_> = nodes.flat_map(Server::game_ids).collect();
        games.sort_unstable();
        let doubled = games.windows(2).filter(|pair| pair[0] == pair[1]);
        let since = |game| self.doubled.get(&game).copied().unwrap_or(now);
        self.doubled = doubled.map(|pair| (pair[0], since(pair[0]))).collect();
        for (game, &since) in &self.doubled {
            ensure!(
                now.since(since) <= STORE_ROUND_TRIPS,
                OneOwner,
                "{game:?} is on two nodes"
            );
        }
        Ok(())
    }
}
