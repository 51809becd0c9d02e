//! Finding the owner of a game, and becoming it.
//!
//! A game's key names its owner, and counts while that node has its lease. Every change is a
//! compare-and-set, so of two nodes that want a game, one gets it and the other finds it taken.
//!
//! A room code or a peer's address is an *alias*: a key that names a game. It is never deleted. One
//! whose game has ended, or no longer goes by it, is free.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};

use super::lease::{self, Lease};
use super::nodes::{ChannelId, Nodes};
use super::store::{Purpose, StoreClient};
use super::wire::{self, GameHeader};
use crate::GameId;
use crate::Time;
use crate::cluster::{Bucket, NodeId, StoreResponse};
use crate::collections::{Key, Slab, Table};
use crate::random::Random;

const MAX_CONFLICTS: u8 = 8;

#[derive(Clone, Eq, Hash, PartialEq)]
pub(super) enum Name {
    Game(GameId),
    Code {
        game: Box<str>,
        code: Box<str>,
    },
    /// Of a seated peer on plain UDP, whose packets do not name its session.
    Address(SocketAddr),
}

impl Name {
    pub fn code(game: &str, code: &str) -> Self {
        let (game, code) = (game.into(), code.into());
        Self::Code { game, code }
    }

    pub fn key(&self) -> (Bucket, String) {
        let alias = match self {
            Self::Game(id) => return (Bucket::Games, format!("{:08x}", id.0)),
            Self::Code { game, code } => format!("code/{code}/{game}"),
            Self::Address(address) => format!("address/{address}"),
        };
        // A code admits to its room, and a game's name may hold anything.
        (Bucket::Names, BASE64.encode(Sha256::digest(alias)))
    }
}

/// What the one who asks wants done with a name that is free. The later of two wishes prevails.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum IfFree {
    Leave,
    /// Take it, for a game that is about to be made.
    Claim,
    /// Make the alias lead to this game, which is here.
    Point(GameId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Found {
    Here(GameId),
    /// This node owns the id, and the name leads to it, but there is no game yet.
    Claimed(GameId),
    Elsewhere(GameId, NodeId),
    Nobody,
    Unavailable,
}

/// A game's key, which this node has just made its own.
pub(super) struct Taken {
    pub revision: u64,
    pub header: GameHeader,
    /// Empty if there was no game.
    pub record: Vec<u8>,
    /// Of the lease, when the key was written.
    pub term: u64,
}

/// What the lookups need the rest of the node to do.
pub(super) enum Progress<W> {
    /// Look up a game, and give the result to [`Lookups::handle_game`].
    NeedsGame { lookup: Key, game: Option<GameId> },
    /// Load the game, and give the result to [`Lookups::finish`].
    Took {
        lookup: Key,
        game: GameId,
        taken: Taken,
    },
    Done {
        name: Name,
        found: Found,
        waiters: Vec<W>,
    },
}

enum Step {
    Reading,
    /// Whether the owner of the game has its lease.
    Checking(NodeId, Taken),
    Taking(Taken),
    /// An alias waits for the game that it names, and then for a new one.
    Following,
    Pointing(Found),
    /// It starts again at the next tick, or goes on when told.
    Waiting,
}

struct Lookup<W> {
    name: Name,
    if_free: IfFree,
    step: Step,
    /// Of an alias's key.
    revision: u64,
    conflicts: u8,
    waiters: Vec<W>,
}

/// What a lookup may use.
pub(super) struct LookupContext<'a> {
    pub now: Time,
    pub me: NodeId,
    pub store: &'a mut StoreClient,
    pub lease: &'a Lease,
    pub nodes: &'a Nodes,
    pub is_draining: bool,
}

impl LookupContext<'_> {
    /// Whether this node is waiting to see a silent node's lease end, and will notice when it does.
    fn is_watching(&self, owner: ChannelId) -> bool {
        self.nodes.is_open(owner)
            && !self.nodes.is_heard(self.now, owner.node)
            && self.lease.may_judge_others(self.now)
    }
}

/// At most one lookup runs for a name, however many wait for it.
pub(super) struct Lookups<W> {
    lookups: Slab<Lookup<W>>,
    keys: Table<Name, Key>,
    to_repeat: Vec<Key>,
    /// Owners that are silent and still have their lease. Their games' players ask again and again,
    /// and the store has nothing new to say.
    silent_owners: BTreeMap<GameId, ChannelId>,
    pub waiters: usize,
    pub progress: VecDeque<Progress<W>>,
}

impl<W> Lookups<W> {
    pub fn new(random: &mut Random) -> Self {
        Self {
            lookups: Slab::default(),
            keys: Table::new(random),
            to_repeat: Vec::new(),
            silent_owners: BTreeMap::new(),
            waiters: 0,
            progress: VecDeque::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.lookups.len() + self.keys.len() + self.progress.len() + self.silent_owners.len()
    }

    pub fn name(&self, key: Key) -> Option<&Name> {
        self.lookups.get(key).map(|it| &it.name)
    }

    /// Adds a waiter. A name that was just drawn at random is claimed without being read first.
    pub fn start(
        &mut self,
        cx: &mut LookupContext<'_>,
        name: Name,
        if_free: IfFree,
        is_drawn: bool,
        waiter: W,
    ) {
        if let Name::Game(game) = name
            && let Some(&owner) = self.silent_owners.get(&game)
            && cx.is_watching(owner)
        {
            let (found, waiters) = (Found::Elsewhere(game, owner.node), vec![waiter]);
            return self.progress.push_back(Progress::Done {
                name,
                found,
                waiters,
            });
        }
        self.waiters += 1;
        if let Some(lookup) = self
            .keys
            .get(&name)
            .and_then(|&key| self.lookups.get_mut(key))
        {
            lookup.if_free = lookup.if_free.max(if_free);
            return lookup.waiters.push(waiter);
        }
        let key = self.lookups.insert(Lookup {
            name: name.clone(),
            if_free,
            step: Step::Reading,
            revision: 0,
            conflicts: 0,
            waiters: vec![waiter],
        });
        match is_drawn {
            true => self.take_value(cx, key, &[], 0),
            false => cx.store.read(cx.now, Purpose::Lookup(key), name.key()),
        }
        self.keys.insert(name, key);
    }

    pub fn tick(&mut self, cx: &mut LookupContext<'_>) {
        self.silent_owners.retain(|_, owner| cx.is_watching(*owner));
        for key in std::mem::take(&mut self.to_repeat) {
            self.read(cx, key);
        }
    }

    pub fn handle_response(
        &mut self,
        cx: &mut LookupContext<'_>,
        key: Key,
        response: StoreResponse,
    ) {
        let Some(lookup) = self.lookups.get_mut(key) else {
            return;
        };
        let game = match lookup.name {
            Name::Game(game) => game,
            _ => GameId(0),
        };
        match (std::mem::replace(&mut lookup.step, Step::Waiting), response) {
            (Step::Reading, StoreResponse::Value { value, revision }) => {
                self.take_value(cx, key, &value, revision);
            }
            (Step::Checking(owner, taken), StoreResponse::Value { value, revision }) => {
                if !value.is_empty() {
                    let channel = cx.nodes.living_channel(owner);
                    self.silent_owners.extend(channel.map(|it| (game, it)));
                    self.finish(key, Found::Elsewhere(game, owner));
                } else if revision != 0 || cx.lease.may_judge_others(cx.now) {
                    // An empty key was given up or revoked. A missing one may be due to an outage.
                    self.take(cx, key, game, taken);
                } else {
                    self.to_repeat.push(key);
                }
            }
            (Step::Taking(taken), StoreResponse::Written { revision }) => {
                let taken = Taken { revision, ..taken };
                self.progress.push_back(Progress::Took {
                    lookup: key,
                    game,
                    taken,
                });
            }
            (Step::Pointing(found), StoreResponse::Written { .. }) => self.finish(key, found),
            (_, response) => {
                lookup.conflicts += 1;
                match response == StoreResponse::Conflict && lookup.conflicts <= MAX_CONFLICTS {
                    true => self.read(cx, key),
                    false => self.finish(key, Found::Unavailable),
                }
            }
        }
    }

    /// Takes the game that an alias was waiting for. `Nobody` means that the alias is free.
    pub fn handle_game(&mut self, cx: &mut LookupContext<'_>, key: Key, found: Found) {
        let Some(lookup) = self.lookups.get_mut(key) else {
            return;
        };
        let (game, found) = match (found, lookup.if_free) {
            (Found::Claimed(game), _) => (game, found),
            (Found::Nobody, IfFree::Point(game)) => (game, Found::Here(game)),
            (Found::Nobody, IfFree::Claim) => {
                lookup.step = Step::Following;
                return (self.progress).push_back(Progress::NeedsGame {
                    lookup: key,
                    game: None,
                });
            }
            _ => return self.finish(key, found),
        };
        lookup.step = Step::Pointing(found);
        let (value, purpose) = (wire::encode(&game), Purpose::Lookup(key));
        (cx.store).write(cx.now, purpose, lookup.name.key(), value, lookup.revision);
    }

    pub fn finish(&mut self, key: Key, found: Found) {
        if let Some(Lookup { name, waiters, .. }) = self.lookups.remove(key) {
            self.keys.remove(&name);
            self.waiters -= waiters.len();
            self.progress.push_back(Progress::Done {
                name,
                found,
                waiters,
            });
        }
    }

    fn read(&mut self, cx: &mut LookupContext<'_>, key: Key) {
        if let Some(lookup) = self.lookups.get_mut(key) {
            lookup.step = Step::Reading;
            cx.store
                .read(cx.now, Purpose::Lookup(key), lookup.name.key());
        }
    }

    fn take_value(&mut self, cx: &mut LookupContext<'_>, key: Key, value: &[u8], revision: u64) {
        let Some(lookup) = self.lookups.get_mut(key) else {
            return;
        };
        let Name::Game(game) = lookup.name else {
            lookup.revision = revision;
            let is_contested = |&game: &GameId| match (lookup.if_free, &lookup.name) {
                // An address belongs to the game that seated it last.
                (IfFree::Point(_), Name::Address(_)) => false,
                (if_free, _) => if_free != IfFree::Point(game),
            };
            let Some(game) = wire::decode(value).filter(is_contested) else {
                return self.handle_game(cx, key, Found::Nobody);
            };
            lookup.step = Step::Following;
            return (self.progress).push_back(Progress::NeedsGame {
                lookup: key,
                game: Some(game),
            });
        };
        let (header, record) = GameHeader::read(value).unwrap_or_default();
        let owner = header.owner.filter(|&owner| owner != cx.me);
        if let Some(owner) = owner.filter(|&owner| cx.nodes.is_heard(cx.now, owner)) {
            return self.finish(key, Found::Elsewhere(game, owner));
        }
        let taken = Taken {
            revision,
            header,
            record: record.to_vec(),
            term: 0,
        };
        match owner {
            // The lease is read after the game's key. An owner that comes back writes that key
            // again, so then either this finds its lease or the write below fails.
            Some(owner) => {
                lookup.step = Step::Checking(owner, taken);
                cx.store
                    .read(cx.now, Purpose::Lookup(key), lease::key(owner));
            }
            None => self.take(cx, key, game, taken),
        }
    }

    /// Takes a key that no other living node has, if there is a game in it or one is wanted.
    fn take(&mut self, cx: &mut LookupContext<'_>, key: Key, game: GameId, mut taken: Taken) {
        let Some(lookup) = self.lookups.get_mut(key) else {
            return;
        };
        let is_mine = taken.header.owner == Some(cx.me);
        if !cx.lease.is_valid(cx.now) {
            return self.finish(key, Found::Unavailable);
        } else if taken.record.is_empty() && lookup.if_free == IfFree::Leave {
            return self.finish(key, Found::Nobody);
        } else if cx.is_draining
            && !is_mine
            && !taken.record.is_empty()
            && let Some(successor) = cx.nodes.choose(&game.0.to_be_bytes(), false)
        {
            return self.finish(key, Found::Elsewhere(game, successor));
        } else if !is_mine {
            taken.header.clients.clear();
        }
        taken.term = cx.lease.term;
        taken.header.generation = taken.header.generation.wrapping_add(1);
        let header = GameHeader::owned_by(cx.me, taken.header.generation);
        let value = header.write(&taken.record);
        (cx.store).write(
            cx.now,
            Purpose::Lookup(key),
            lookup.name.key(),
            value,
            taken.revision,
        );
        lookup.step = Step::Taking(taken);
    }
}
