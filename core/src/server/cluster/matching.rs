//! Lists and quick matches across the nodes.
//!
//! Public rooms run on any node, but each pool's index is on one, to which their owners send their
//! listings. That node answers a quick match with a code, and holds the seat until the room's owner
//! reports the join. If no room fits it lists a new code, and the first to come creates that room.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::calls::{from_json, to_json};
use super::nodes::ChannelId;
use super::wire::Message;
use super::{Node, NodeState};
use crate::Time;
use crate::collections::Table;
use crate::random::Random;
use crate::rooms::wire::Uuid;
use crate::server::directory::JoinKey;
use crate::server::directory::public::{
    Listing, MAX_MATCH_ATTEMPTS, Match, PartyId, Pool, PublicRooms,
};
use crate::server::messages::{Checked, Refusal};

/// Longer than a join can take.
const HOLD_TIME: Duration = Duration::from_secs(10);
/// How long a match that is repeated gets the same room.
const REPEAT_TIME: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize)]
pub(super) struct MatchRequest {
    pub wanted: Match,
    /// Names the hold.
    pub player: Uuid,
    pub key: Option<JoinKey>,
    /// The room that the player would create, with no code yet, unless it may create none.
    pub new_room: Checked<Listing>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Assignment {
    /// What the index knows the room by.
    pub id: Uuid,
    pub code: String,
    /// Whether the room may not exist yet.
    pub is_new: bool,
}

/// From a room's owner to its pool's node.
#[derive(Deserialize, Serialize)]
pub(super) enum ListingChange {
    Put(Box<Listing>),
    Remove(Uuid),
    /// The player's join has been refused, or is in the listing that came before.
    Settled(Uuid),
}

struct Hold {
    player: Uuid,
    seats: u8,
    party: Option<PartyId>,
}

/// A room in a pool that has fallen to this node.
struct Indexed {
    listing: Listing,
    source: Source,
    holds: Vec<Hold>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// Nobody has reported the room yet. It is listed while it has holds.
    Expected,
    /// By the channel from its owner, or `None` for this node.
    Owner(Option<ChannelId>),
}

pub(super) struct Pools {
    indexed: BTreeMap<Uuid, Indexed>,
    expected: Table<(Pool, String), Uuid>,
    /// The room of each hold, and when it ends.
    holds: Table<Uuid, (Uuid, Time)>,
    hold_ends: VecDeque<(Time, Uuid)>,
    repeats: Table<JoinKey, (Pool, Assignment)>,
    repeat_ends: VecDeque<(Time, JoinKey)>,
    /// This node's public rooms, each with the channel that it was last sent on.
    own: BTreeMap<Uuid, (Listing, Option<ChannelId>)>,
    /// While both are being checked against a change among the nodes: the last id that was.
    review: Option<Option<Uuid>>,
    /// What that change was.
    reviewed_for: (u64, bool),
}

impl Pools {
    pub fn new(random: &mut Random) -> Self {
        Self {
            indexed: BTreeMap::new(),
            expected: Table::new(random),
            holds: Table::new(random),
            hold_ends: VecDeque::new(),
            repeats: Table::new(random),
            repeat_ends: VecDeque::new(),
            own: BTreeMap::new(),
            review: None,
            reviewed_for: (0, false),
        }
    }

    pub fn entries(&self) -> usize {
        let rooms = self.indexed.len() + self.expected.len() + self.own.len();
        rooms
            + self.holds.len()
            + self.hold_ends.len()
            + self.repeats.len()
            + self.repeat_ends.len()
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let ends = [
            self.hold_ends.front().map(|it| it.0),
            self.repeat_ends.front().map(|it| it.0),
        ];
        self.review.and(Some(Time::ZERO)).or(Time::earliest(ends))
    }

    fn apply(&mut self, index: &mut PublicRooms, from: Option<ChannelId>, change: ListingChange) {
        let source = Source::Owner(from);
        match change {
            ListingChange::Put(listing) => {
                let (id, name) = (
                    listing.id,
                    (listing.pool.clone(), listing.room.code.clone()),
                );
                let old_id = self.expected.remove(&name).unwrap_or(id);
                let holds = self
                    .indexed
                    .remove(&old_id)
                    .map_or(Vec::new(), |it| it.holds);
                if old_id != id {
                    index.remove(old_id);
                    for hold in &holds {
                        self.holds
                            .get_mut(&hold.player)
                            .into_iter()
                            .for_each(|it| it.0 = id);
                    }
                }
                self.indexed.insert(
                    id,
                    Indexed {
                        listing: *listing,
                        source,
                        holds,
                    },
                );
                self.update(index, id);
            }
            // After a move, the last owner's word may come behind the next one's.
            ListingChange::Remove(id)
                if self.indexed.get(&id).is_some_and(|it| it.source == source) =>
            {
                self.indexed.remove(&id);
                index.remove(id);
            }
            ListingChange::Remove(_) => {}
            ListingChange::Settled(player) => self.release(index, player),
        }
    }

    fn release(&mut self, index: &mut PublicRooms, player: Uuid) {
        if let Some((id, _)) = self.holds.remove(&player)
            && let Some(room) = self.indexed.get_mut(&id)
        {
            room.holds.retain(|hold| hold.player != player);
            self.update(index, id);
        }
    }

    /// Gives the index a room's listing, with its holds counted.
    fn update(&mut self, index: &mut PublicRooms, id: Uuid) {
        let Some(room) = self.indexed.get(&id) else {
            return;
        };
        let mut listing = room.listing.clone();
        if room.source == Source::Expected && room.holds.is_empty() {
            self.expected.remove(&(listing.pool, listing.room.code));
            self.indexed.remove(&id);
            return index.remove(id);
        }
        for hold in &room.holds {
            // The first of a party takes the seats of all.
            if hold
                .party
                .is_none_or(|party| !listing.parties.contains(&party))
            {
                listing.parties.extend(hold.party);
                listing.room.players = listing.room.players.saturating_add(hold.seats);
            }
        }
        listing.room.players = listing.room.players.min(listing.room.max_players);
        index.put(listing);
    }
}

impl Node<'_, '_, '_> {
    /// The channel to the node that has a pool's index, or `None` if this one has it.
    pub(super) fn pool_node(&self, pool: &Pool) -> Option<ChannelId> {
        let (nodes, is_ready) = (
            &self.cluster.forwarder.nodes,
            self.cluster.state() == NodeState::Ready,
        );
        nodes.living_channel(nodes.choose(&to_json(pool), is_ready)?)
    }

    /// Answers a quick match, on the pool's node.
    pub(super) fn assign(&mut self, request: MatchRequest) -> Result<Assignment, Refusal> {
        let MatchRequest {
            wanted,
            player,
            key,
            new_room,
        } = request;
        let (now, pools, directory) = (
            self.cx.now,
            &mut self.cluster.pools,
            &mut self.games.directory,
        );
        pools.release(&mut directory.public, player);
        if let Some((pool, earlier)) = key.and_then(|key| pools.repeats.get(&key))
            && *pool == wanted.pool
            && !wanted.skip.contains(&earlier.id)
        {
            return Ok(earlier.clone());
        }
        let best = directory
            .public
            .best(&wanted)
            .filter(|_| wanted.skip.len() < MAX_MATCH_ATTEMPTS);
        let id = match best {
            Some(listing) => listing.id,
            None => {
                let (mut listing, random) = (new_room?, &mut self.cluster.random);
                listing.id = random.uuid();
                listing.room.code =
                    directory.unused_code(self.cx.config, random, &wanted.pool.game)?;
                let (id, source, holds) = (listing.id, Source::Expected, Vec::new());
                pools
                    .expected
                    .insert((listing.pool.clone(), listing.room.code.clone()), id);
                pools.indexed.insert(
                    id,
                    Indexed {
                        listing,
                        source,
                        holds,
                    },
                );
                id
            }
        };
        let room = pools
            .indexed
            .get_mut(&id)
            .ok_or_else(Refusal::unavailable)?;
        let assignment = Assignment {
            id,
            code: room.listing.room.code.clone(),
            is_new: room.source == Source::Expected,
        };
        room.holds.push(Hold {
            player,
            seats: wanted.seats,
            party: wanted.party,
        });
        pools.holds.insert(player, (id, now + HOLD_TIME));
        pools.hold_ends.push_back((now + HOLD_TIME, player));
        pools.update(&mut directory.public, id);
        if let Some(key) = key
            && pools
                .repeats
                .insert(key, (wanted.pool, assignment.clone()))
                .is_none()
        {
            pools.repeat_ends.push_back((now + REPEAT_TIME, key));
        }
        Ok(assignment)
    }

    /// Tells a pool's node that a player's seat need not be held any longer.
    pub(super) fn settle_match(&mut self, pool: &Pool, player: Uuid) {
        self.send_listings();
        self.send_change(self.pool_node(pool), ListingChange::Settled(player));
    }

    pub(super) fn take_listing(&mut self, from: ChannelId, body: &[u8]) {
        if let Some(change) = from_json(body) {
            self.cluster
                .pools
                .apply(&mut self.games.directory.public, Some(from), change);
        }
    }

    /// Passes on what the rooms here have published.
    #[inline]
    pub(super) fn send_listings(&mut self) {
        while let Some((id, listing)) = self.games.directory.poll_listing() {
            match listing {
                Some(listing) => self.send_listing(listing, true),
                None => {
                    if let Some((_, to)) = self.cluster.pools.own.remove(&id) {
                        self.send_change(to, ListingChange::Remove(id));
                    }
                }
            }
        }
    }

    fn send_listing(&mut self, listing: Listing, is_changed: bool) {
        let (id, to) = (listing.id, self.pool_node(&listing.pool));
        let old = self.cluster.pools.own.insert(id, (listing.clone(), to));
        let old = old.map(|(_, old)| old).filter(|&old| old != to);
        if let Some(old) = old {
            self.send_change(old, ListingChange::Remove(id));
        }
        if is_changed || old.is_some() {
            self.send_change(to, ListingChange::Put(Box::new(listing)));
        }
    }

    fn send_change(&mut self, to: Option<ChannelId>, change: ListingChange) {
        match to {
            Some(to) => {
                _ = self.cluster.forwarder.nodes.send_for(
                    0,
                    to,
                    &Message::Listing,
                    &to_json(&change),
                )
            }
            None => self
                .cluster
                .pools
                .apply(&mut self.games.directory.public, None, change),
        }
    }

    /// Starts a review if pools may have changed hands.
    #[inline]
    pub(super) fn check_pools(&mut self) {
        let state = (
            self.cluster.forwarder.nodes.changes,
            self.cluster.state() == NodeState::Ready,
        );
        if std::mem::replace(&mut self.cluster.pools.reviewed_for, state) != state {
            self.cluster.pools.review = Some(None);
        }
    }

    /// Does one piece of the work that is due. Returns whether there was any.
    pub(super) fn step_pools(&mut self) -> bool {
        use std::ops::Bound::{Excluded, Unbounded};
        let (now, pools, index) = (
            self.cx.now,
            &mut self.cluster.pools,
            &mut self.games.directory.public,
        );
        if let Some((end, player)) = pools.hold_ends.pop_front_if(|it| it.0 <= now) {
            if pools.holds.get(&player).is_some_and(|hold| hold.1 == end) {
                pools.release(index, player);
            }
        } else if let Some((_, key)) = pools.repeat_ends.pop_front_if(|it| it.0 <= now) {
            pools.repeats.remove(&key);
        } else if let Some(cursor) = pools.review {
            let rest = (cursor.map_or(Unbounded, Excluded), Unbounded);
            let next = [
                pools.own.range(rest).next().map(|it| *it.0),
                pools.indexed.range(rest).next().map(|it| *it.0),
            ];
            pools.review = next.into_iter().flatten().min().map(Some);
            let id = pools.review.flatten().unwrap_or_default();
            if let Some(Source::Owner(Some(from))) = pools.indexed.get(&id).map(|it| it.source)
                && !self.cluster.forwarder.nodes.is_open(from)
            {
                pools.apply(index, Some(from), ListingChange::Remove(id));
            }
            if let Some((listing, _)) = pools.own.get(&id).cloned() {
                self.send_listing(listing, false);
            }
        } else {
            return false;
        }
        true
    }
}
