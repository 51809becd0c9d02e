//! The store of a lone server.

use std::collections::BTreeMap;

use super::network::{Arrival, Network, ToServer};
use super::random::Rng;
use crate::{GameId, Time};

pub(super) struct Disk {
    pub games: BTreeMap<GameId, Vec<u8>>,
    /// Until then each write fails or takes very long.
    pub failing_until: Time,
    /// The writes under way, by number. `None` deletes a game.
    writes: BTreeMap<u64, (GameId, Option<Vec<u8>>)>,
    started: u64,
    rng: Rng,
}

impl Disk {
    pub fn new(rng: Rng) -> Self {
        Self {
            games: BTreeMap::new(),
            failing_until: Time::ZERO,
            writes: BTreeMap::new(),
            started: 0,
            rng,
        }
    }

    pub fn start_write(&mut self, net: &mut Network, id: GameId, game: Option<&[u8]>) {
        net.trace.note(net.now, || {
            format!(
                "disk: writes {id:?} {}",
                String::from_utf8_lossy(game.unwrap_or_default())
            )
        });
        self.started += 1;
        self.writes.insert(self.started, (id, game.map(Vec::from)));
        let longest = match net.now < self.failing_until {
            true => self.rng.pick(&[1, 3000]),
            false => self.rng.pick(&[2, 2, 300]),
        };
        let at = net.now + self.rng.millis(1..=longest);
        net.schedule(at, Arrival::Node(0, ToServer::Written(self.started)));
    }

    /// Returns the game, and whether it was written. A write of an earlier process has no outcome.
    pub fn finish_write(&mut self, now: Time, number: u64) -> Option<(GameId, bool)> {
        let (id, game) = self.writes.remove(&number)?;
        let succeeds = self.failing_until <= now;
        // A write that reports a failure may have been done all the same.
        if succeeds || self.rng.one_in(4) {
            self.apply(id, game);
        }
        Some((id, succeeds))
    }

    /// Some of the writes under way are done, and the rest are lost.
    pub fn crash(&mut self) {
        for (id, game) in std::mem::take(&mut self.writes).into_values() {
            if self.rng.one_in(2) {
                self.apply(id, game);
            }
        }
    }

    fn apply(&mut self, id: GameId, game: Option<Vec<u8>>) {
        match game {
            Some(bytes) => self.games.insert(id, bytes),
            None => self.games.remove(&id),
        };
    }
}
