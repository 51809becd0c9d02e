//! The index of public rooms, which answers lists and matches. It never looks into a game: each
//! game hands it a [`Listing`] whenever that changes.

mod column;
mod pool;
#[cfg(test)]
mod tests;

use ahash::RandomState;
use column::Slot;
use pool::PoolIndex;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::collections::Table;
use crate::random::Random;
use crate::rooms::wire::{ErrorCode, Filter, JoinRoom, ListRooms, ListedRoom, ServerMessage, Uuid};

use crate::server::messages::{Checked, Joiner, Refusal, ensure};

/// A quick match creates a room once this many have refused it.
pub(crate) const MAX_MATCH_ATTEMPTS: usize = 16;
const DEFAULT_PAGE_ROOMS: u32 = 50;
const MAX_PAGE_ROOMS: u32 = 100;
/// A page ends early once its rooms' properties take this much.
const MAX_PAGE_BYTES: usize = 32 << 10;

/// The rooms that one player could meet.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct Pool {
    /// `None` is the anonymous app.
    pub app: Option<SmolStr>,
    pub game: SmolStr,
    pub version: SmolStr,
}

impl Pool {
    pub fn of(joiner: &Joiner, join: &JoinRoom) -> Self {
        let version = join
            .member_options
            .as_ref()
            .and_then(|it| it.version.as_deref());
        Self::new(joiner.app.as_deref(), &join.game_name, version)
    }

    pub fn new(app: Option<&str>, game: &str, version: Option<&str>) -> Self {
        Self {
            app: app.map(Into::into),
            game: game.into(),
            version: version.unwrap_or_default().into(),
        }
    }

    pub fn party(&self, secret: &str) -> PartyId {
        let text = format!("{:?}", (&self.app, &self.game, &self.version, secret));
        Uuid::from_bytes(crate::server::digest(&[text.as_bytes()]))
    }
}

/// A hash of a party's secret id and its pool.
pub(crate) type PartyId = Uuid;

/// All that the index knows of a public room.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Listing {
    pub id: Uuid,
    pub pool: Pool,
    pub room: ListedRoom,
    pub late_joins: bool,
    /// Those with seats reserved in it.
    pub parties: Vec<PartyId>,
}

/// What a quick match looks for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Match {
    pub pool: Pool,
    pub filter: Filter,
    pub max_players: Option<u8>,
    /// One, or the party's size.
    pub seats: u8,
    pub party: Option<PartyId>,
    /// Rooms that have refused this player. Only a game knows its bans and who has just left it.
    pub skip: Vec<Uuid>,
}

impl Match {
    /// What a join looks for, if it is a quick match that has no room yet.
    pub fn of(joiner: &Joiner, join: &JoinRoom) -> Option<Self> {
        let options = join
            .member_options
            .as_ref()
            .filter(|_| join.room_code.is_none())?;
        Some(Self {
            filter: options.quick_match.clone()?,
            pool: Pool::of(joiner, join),
            max_players: join.max_players,
            seats: joiner.party.map_or(1, |(_, size)| size),
            party: joiner.party.map(|(id, _)| id),
            skip: Vec::new(),
        })
    }
}

pub(crate) struct PublicRooms {
    hasher: RandomState,
    pools: Table<Pool, Box<PoolIndex>>,
    slots: Table<Uuid, (Pool, Slot)>,
    parties: Table<PartyId, Uuid>,
}

impl PublicRooms {
    pub fn new(random: &mut Random) -> Self {
        Self {
            hasher: random.hasher(),
            pools: Table::new(random),
            slots: Table::new(random),
            parties: Table::new(random),
        }
    }

    pub fn entries(&self) -> usize {
        self.pools.len() + self.slots.len() + self.parties.len()
    }

    pub fn get(&self, id: Uuid) -> Option<&Listing> {
        let (pool, slot) = self.slots.get(&id)?;
        self.pools.get(pool)?.get(*slot)
    }

    /// Adds a room, or replaces what is known of it. A room stays in its first pool.
    pub fn put(&mut self, listing: Listing) {
        let (id, parties) = (listing.id, listing.parties.clone());
        let pool = self.slots.get(&id).map_or(&listing.pool, |(pool, _)| pool);
        let index = self.pools.get_or_insert_with(pool.clone(), Box::default);
        let place = || (listing.pool.clone(), index.take_slot());
        let slot = self.slots.get_or_insert_with(id, place).1;
        let old = index.replace(&self.hasher, slot, Some(listing));
        self.forget_parties(old);
        for party in parties {
            self.parties.insert(party, id);
        }
    }

    pub fn remove(&mut self, id: Uuid) {
        let Some((pool, slot)) = self.slots.remove(&id) else {
            return;
        };
        let Some(index) = self.pools.get_mut(&pool) else {
            return;
        };
        let old = index.replace(&self.hasher, slot, None);
        if index.is_empty() {
            self.pools.remove(&pool);
        }
        self.forget_parties(old);
    }

    fn forget_parties(&mut self, old: Option<Listing>) {
        let Some(old) = old else { return };
        for party in &old.parties {
            if self.parties.get(party) == Some(&old.id) {
                self.parties.remove(party);
            }
        }
    }

    /// The room where the party has seats, or else the fullest that fits.
    pub fn best(&self, wanted: &Match) -> Option<&Listing> {
        let reserved = wanted.party.and_then(|party| self.parties.get(&party));
        if let Some(&id) = reserved.filter(|id| !wanted.skip.contains(id)) {
            return self.get(id);
        }
        let skip = wanted.skip.iter().filter_map(|id| self.slots.get(id));
        let skip = skip.filter_map(|(pool, slot)| (*pool == wanted.pool).then_some(*slot));
        let seats = (wanted.max_players, wanted.seats);
        (self.pools.get(&wanted.pool)?).fullest(&self.hasher, &wanted.filter, seats, skip)
    }

    /// Answers a request for a list, whose filter has been checked.
    /// A room that stays listed is on exactly one of its pages.
    pub fn page(&self, pool: &Pool, request: &ListRooms) -> Checked<ServerMessage> {
        let limit = request.limit.unwrap_or(DEFAULT_PAGE_ROOMS);
        ensure!(
            (1..=MAX_PAGE_ROOMS).contains(&limit),
            InvalidInput,
            "a page's limit is from 1 to {MAX_PAGE_ROOMS} rooms"
        );
        let first = request.cursor.as_deref().map_or(Ok(0), str::parse);
        let first = first.map_err(|_| {
            Refusal::new(
                ErrorCode::InvalidInput,
                "the cursor is not the next of a page",
            )
        })?;
        let (mut rooms, mut bytes, mut next) = (Vec::new(), 0, None);
        if let Some(index) = self.pools.get(pool) {
            let slots = index.listed(&self.hasher, &request.filter, request.all);
            for slot in slots.iter().flat_map(|slots| slots.iter_from(first)) {
                if rooms.len() == limit as usize || bytes >= MAX_PAGE_BYTES {
                    next = Some(slot.to_string());
                    break;
                }
                if let Some(listing) = index.get(slot) {
                    bytes += listing.room.properties.as_str().len();
                    rooms.push(listing.room.clone());
                }
            }
        }
        let id = request.id;
        Ok(ServerMessage::RoomList { id, rooms, next })
    }
}
