//! The names that lead to games, and how many rooms each game name and app has.

pub(crate) mod public;

use public::{Listing, PublicRooms};
use serde::{Deserialize, Serialize};

use crate::Config;
use crate::collections::{Key, Table};
use crate::random::Random;
use crate::rooms::wire::{ErrorCode, Uuid};
use crate::server::messages::{Checked, Refusal, ensure};

/// Without 0, O, 1 and I, which are mistaken for each other.
const CODE_ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
const RUN_MASK: u64 = (1 << 48) - 1;
const CODE_ATTEMPTS: usize = 64;

/// Names a game. It is the id of its Neon session: the host's choice, which is positive, or for a
/// room a random negative number.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct GameId(pub i32);

impl GameId {
    /// A random id for a room's game.
    pub(crate) fn draw(random: &mut Random) -> Self {
        Self(random.u64() as i32 | i32::MIN)
    }

    #[inline]
    pub(crate) fn is_room(self) -> bool {
        self.0 < 0
    }

    /// The game of the room with this id, which starts with it.
    pub fn of(room: Uuid) -> Self {
        Self(room.as_fields().0 as i32)
    }
}

/// A digest of the secret that a member repeats its join with.
#[derive(Clone, Copy, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct JoinKey(Uuid);

impl JoinKey {
    pub fn new(key: Uuid) -> Self {
        Self(Uuid::from_bytes(super::digest(&[key.as_bytes()])))
    }
}

/// `None` is the anonymous app.
pub(crate) type AppId = Option<Box<str>>;

pub(crate) struct Directory {
    codes: Table<Box<str>, Key>,
    pub public: PublicRooms,
    /// Every game, by its id.
    pub sessions: Table<i32, Key>,
    /// The member that each join seated, and its room.
    pub join_keys: Table<JoinKey, (Uuid, Key)>,
    pub room_count: usize,
    /// The room of every player who is seated or may reconnect. Rooms are stored one by one, so
    /// after a crash a player can be in two. This then has one of them, or neither.
    pub players: Table<Uuid, Key>,
    per_game: Table<Box<str>, usize>,
    per_app: Table<AppId, usize>,
    /// In a cluster, the code that was claimed for the request in hand.
    pub reserved: Option<Box<str>>,
    /// The last 48 bits of the id of each room made here. They name this run of the server.
    pub run: u64,
    /// In a cluster, the id that was claimed for the request in hand.
    pub reserved_id: Option<GameId>,
    /// Set where a room's index may be on another server: what waits to be sent there.
    pub listings: Option<std::collections::VecDeque<(Uuid, Option<Listing>)>>,
}

fn name(game: &str, code: &str) -> Box<str> {
    [code, game].join("/").into()
}

impl Directory {
    pub fn new(random: &mut Random) -> Self {
        Self {
            codes: Table::new(random),
            public: PublicRooms::new(random),
            join_keys: Table::new(random),
            room_count: 0,
            reserved_id: None,
            listings: None,
            sessions: Table::new(random),
            players: Table::new(random),
            per_game: Table::new(random),
            per_app: Table::new(random),
            reserved: None,
            run: random.u64() >> 16,
        }
    }

    pub fn len(&self) -> usize {
        let names =
            self.public.entries() + self.codes.len() + self.join_keys.len() + self.sessions.len();
        names + self.players.len() + self.per_game.len() + self.per_app.len()
    }

    /// Takes a change to what lists and matches know of a room. `None` removes it from them.
    pub fn publish(&mut self, room: Uuid, listing: Option<Listing>) {
        match (&mut self.listings, listing) {
            (Some(listings), listing) => listings.push_back((room, listing)),
            (None, Some(listing)) => self.public.put(listing),
            (None, None) => self.public.remove(room),
        }
    }

    #[inline]
    pub fn poll_listing(&mut self) -> Option<(Uuid, Option<Listing>)> {
        self.listings.as_mut()?.pop_front()
    }

    pub fn find(&self, game: &str, code: &str) -> Option<Key> {
        self.codes.get(&name(game, code)).copied()
    }

    pub fn forget_player(&mut self, player: Uuid, room: Key) {
        if self.players.get(&player) == Some(&room) {
            self.players.remove(&player);
        }
    }

    pub fn check_capacity(&self, config: &Config, app: &AppId, game: &str) -> Checked {
        let listed = app.as_deref().and_then(|id| config.security.app(id));
        let limits = [
            (
                "this app",
                self.per_app.get(app).copied(),
                listed.and_then(|app| app.max_rooms),
            ),
            (
                "this game",
                self.per_game.get(game).copied(),
                config.server.max_rooms_per_game,
            ),
            (
                "the server",
                Some(self.room_count),
                Some(config.server.max_rooms),
            ),
        ];
        for (whose, rooms, limit) in limits {
            let has_space = limit.is_none_or(|limit| rooms.unwrap_or(0) < limit);
            ensure!(
                has_space,
                MaxRoomsPerGameExceeded,
                "{whose} has as many rooms as it may"
            );
        }
        Ok(())
    }

    pub fn unused_code(&self, config: &Config, random: &mut Random, game: &str) -> Checked<String> {
        if let Some(code) = &self.reserved {
            return Ok(code.as_ref().into());
        }
        let prefix = config
            .server
            .room_code_prefix
            .as_deref()
            .unwrap_or_default();
        let mut draw = || {
            let letter = || {
                char::from(CODE_ALPHABET[usize::from(random.bytes::<1>()[0]) % CODE_ALPHABET.len()])
            };
            let letters = prefix
                .chars()
                .map(|c| c.to_ascii_uppercase())
                .chain(std::iter::repeat_with(letter));
            letters
                .take(config.protocol.room_code_length)
                .collect::<String>()
        };
        let code = (0..CODE_ATTEMPTS)
            .map(|_| draw())
            .find(|code| self.find(game, code).is_none());
        code.ok_or_else(|| {
            Refusal::new(
                ErrorCode::RoomCreationFailed,
                "this game has run out of room codes",
            )
        })
    }

    pub fn room_id(&self, GameId(game): GameId, random: &mut Random) -> Uuid {
        let (high, low) = random.uuid().as_u64_pair();
        let high = u64::from(game as u32) << 32 | high & u64::from(u32::MAX);
        Uuid::from_u64_pair(high, low & !RUN_MASK | self.run)
    }

    /// Whether this run of the server made the room.
    pub fn made(&self, room: Uuid) -> bool {
        room.as_u64_pair().1 & RUN_MASK == self.run
    }

    pub fn add_room(&mut self, key: Key, room: RoomNames<'_>) {
        self.point_code(room.game, room.code, key);
        self.sessions.insert(GameId::of(room.id).0, key);
        self.room_count += 1;
        *self.per_game.get_or_insert_with(room.game.into(), || 0) += 1;
        *self.per_app.get_or_insert_with(room.app.clone(), || 0) += 1;
    }

    /// Makes a code lead to this room, in place of any other.
    pub fn point_code(&mut self, game: &str, code: &str, room: Key) {
        self.codes.insert(name(game, code), room);
    }

    /// Leaves a room to finish, with only its id leading to it.
    pub fn forget_code(&mut self, game: &str, code: &str) {
        self.codes.remove(&name(game, code));
    }

    pub fn remove_room(&mut self, room: RoomNames<'_>) {
        self.publish(room.id, None);
        self.room_count -= 1;
        if self.sessions.remove(&GameId::of(room.id).0) == self.find(room.game, room.code) {
            self.forget_code(room.game, room.code);
        }
        self.per_game.count_down(&room.game.into());
        self.per_app.count_down(room.app);
    }
}

/// What a room is found and counted by.
#[derive(Clone, Copy)]
pub(crate) struct RoomNames<'a> {
    pub id: Uuid,
    pub app: &'a AppId,
    pub game: &'a str,
    pub code: &'a str,
}
