//! The games that this node owns, and the writing of their keys.
//!
//! Each write is a compare-and-set on the key that also names the owner. So a node whose game has
//! been taken can store nothing more, and learns of it at its next write.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use super::lookup::Name;
use super::store::{Purpose, StoreClient};
use super::wire::GameHeader;
use crate::GameId;
use crate::Time;
use crate::cluster::{Bucket, NodeId, StoreResponse};
use crate::collections::Timers;

/// How often a game's keys are written again, so that the store does not forget them.
const REFRESH: Duration = Duration::from_secs(Bucket::Games.lifetime().as_secs() / 3);
const MAX_OPEN_WRITES: usize = 128;

#[derive(Default)]
struct Entry {
    /// Of the key, unless it has to be read first.
    revision: Option<u64>,
    generation: u64,
    /// The term of the lease in which the key was last written.
    term: u64,
    /// When the game's aliases are next written.
    refresh_at: Option<Time>,
    /// Those that have been written as its aliases since then.
    addresses: Vec<SocketAddr>,
    /// What the key is to hold.
    value: Option<Vec<u8>>,
    /// Whether that is the last value, since the game has left this node.
    is_leaving: bool,
    /// Whether it is queued, or has a request open.
    is_busy: bool,
    /// The term in which `value` was sent, unless it has changed since.
    sent_in: Option<u64>,
}

/// What a response means for a game.
pub(super) enum Saved {
    Stored,
    /// The game has ended or has been handed over, and the store says so.
    Released,
    /// Another node has taken it.
    Lost,
    Failed,
    NotYet,
}

pub(super) struct Owned {
    me: NodeId,
    games: BTreeMap<GameId, Entry>,
    queue: VecDeque<GameId>,
    /// Last values that are tried again at the next tick.
    failed: Vec<GameId>,
    open_writes: usize,
    /// Games that have left this node, and are not in the store as such yet.
    pub leaving: usize,
    refreshes: Timers<GameId>,
}

impl Owned {
    pub fn new(me: NodeId) -> Self {
        Self {
            me,
            games: BTreeMap::new(),
            queue: VecDeque::new(),
            failed: Vec::new(),
            open_writes: 0,
            leaving: 0,
            refreshes: Default::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.games.len()
    }

    pub fn has(&self, game: GameId) -> bool {
        self.games.contains_key(&game)
    }

    /// Whether the game has left this node, and the store does not say so yet.
    pub fn is_leaving(&self, game: GameId) -> bool {
        self.games.get(&game).is_some_and(|it| it.is_leaving)
    }

    /// Whether no other node can have taken the game, given that the lease is valid in `term`.
    pub fn is_confirmed(&self, game: GameId, term: u64) -> bool {
        self.games.get(&game).is_some_and(|it| it.term == term)
    }

    pub fn after(&self, cursor: Option<GameId>) -> Option<GameId> {
        use std::ops::Bound::{Excluded, Unbounded};
        let mut rest = self
            .games
            .range((cursor.map_or(Unbounded, Excluded), Unbounded));
        rest.next().map(|(&game, _)| game)
    }

    pub fn insert(&mut self, game: GameId, revision: u64, generation: u64, term: u64) {
        let entry = Entry {
            revision: Some(revision),
            generation,
            term,
            ..Entry::default()
        };
        self.games.insert(game, entry);
    }

    pub fn save(&mut self, game: GameId, record: &[u8]) {
        let me = self.me;
        self.set_value(game, false, |generation| {
            GameHeader::owned_by(me, generation).write(record)
        });
    }

    /// Empties the key of a game that has ended.
    pub fn release(&mut self, game: GameId) {
        self.set_value(game, true, |_| Vec::new());
    }

    /// Leaves a game in its key for the owner that `header` names, or for any node.
    pub fn hand_over(&mut self, game: GameId, header: GameHeader, record: &[u8]) {
        self.set_value(game, true, |generation| {
            GameHeader {
                generation,
                ..header
            }
            .write(record)
        });
    }

    fn set_value(&mut self, game: GameId, is_last: bool, value: impl FnOnce(u64) -> Vec<u8>) {
        if let Some(entry) = self.games.get_mut(&game).filter(|it| !it.is_leaving) {
            (entry.value, entry.sent_in) = (Some(value(entry.generation)), None);
            entry.is_leaving = is_last;
            self.leaving += usize::from(is_last);
            if !std::mem::replace(&mut entry.is_busy, true) {
                self.queue.push_back(game);
            }
        }
    }

    /// Takes a game's present addresses, and returns those that are new.
    pub fn new_addresses(&mut self, game: GameId, present: Vec<SocketAddr>) -> Vec<SocketAddr> {
        let Some(entry) = self.games.get_mut(&game) else {
            return Vec::new();
        };
        let old = std::mem::replace(&mut entry.addresses, present);
        entry
            .addresses
            .iter()
            .copied()
            .filter(|it| !old.contains(it))
            .collect()
    }

    pub fn refresh_at(&mut self, game: GameId, at: Option<Time>, now: Time) {
        if let Some(entry) = self.games.get_mut(&game) {
            let at = at.unwrap_or(now + REFRESH);
            self.refreshes.set(game, &mut entry.refresh_at, Some(at));
        }
    }

    /// A game whose key and aliases should be written again.
    pub fn next_refresh(&mut self, now: Time) -> Option<GameId> {
        let game = self.refreshes.pop_due(now)?;
        self.refresh_at(game, None, now);
        self.new_addresses(game, Vec::new());
        Some(game)
    }

    pub fn tick(&mut self) {
        self.queue.extend(self.failed.drain(..));
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.refreshes.next()
    }

    pub fn can_write(&self) -> bool {
        !self.queue.is_empty() && self.open_writes < MAX_OPEN_WRITES
    }

    pub fn send_next(&mut self, now: Time, store: &mut StoreClient, term: u64) {
        let next = self.queue.pop_front();
        let Some((game, entry)) = next.and_then(|it| Some((it, self.games.get_mut(&it)?))) else {
            return;
        };
        self.open_writes += 1;
        let (purpose, key) = (Purpose::Save(game), Name::Game(game).key());
        match entry.revision {
            Some(revision) => {
                entry.sent_in = Some(term);
                store.write(
                    now,
                    purpose,
                    key,
                    entry.value.clone().unwrap_or_default(),
                    revision,
                );
            }
            None => store.read(now, purpose, key),
        }
    }

    pub fn handle_response(&mut self, game: GameId, response: StoreResponse) -> Saved {
        self.open_writes -= 1;
        let Some(entry) = self.games.get_mut(&game) else {
            return Saved::NotYet;
        };
        entry.revision = None;
        let saved = match (entry.sent_in.take(), response) {
            (Some(_), StoreResponse::Written { .. }) if entry.is_leaving => Saved::Released,
            (sent_in, StoreResponse::Written { revision }) => {
                (entry.revision, entry.term) = (Some(revision), sent_in.unwrap_or(entry.term));
                sent_in.map_or(Saved::NotYet, |_| Saved::Stored)
            }
            (_, StoreResponse::Value { value, revision }) => {
                let owner = GameHeader::read(&value).map(|(it, _)| (it.owner, it.generation));
                entry.revision = Some(revision);
                // A key that does not exist has been lost by the store.
                match revision == 0 || owner == Some((Some(self.me), entry.generation)) {
                    true => Saved::NotYet,
                    false if entry.is_leaving => Saved::Released,
                    false => Saved::Lost,
                }
            }
            (_, StoreResponse::Conflict) => Saved::NotYet,
            (_, StoreResponse::Failed) => Saved::Failed,
        };
        match saved {
            Saved::Released | Saved::Lost => {
                self.leaving -= usize::from(entry.is_leaving);
                self.refreshes.set(game, &mut entry.refresh_at, None);
                self.games.remove(&game);
            }
            Saved::NotYet => self.queue.push_back(game),
            Saved::Failed if entry.is_leaving => self.failed.push(game),
            Saved::Stored | Saved::Failed => (entry.value, entry.is_busy) = (None, false),
        }
        saved
    }
}
