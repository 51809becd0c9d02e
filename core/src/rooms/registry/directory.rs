//! How rooms are found, and how many each game and app has.

use super::room::Room;
use crate::Config;
use crate::collections::Table;
use crate::random::Random;
use crate::rooms::count_down;
use crate::rooms::link::{Checked, Refusal, ensure};
use crate::rooms::wire::{ErrorCode, Uuid};

/// Without 0, O, 1 and I, which are mistaken for each other.
const CODE_ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
const CODE_ATTEMPTS: usize = 64;

/// `None` is the anonymous app.
pub(super) type AppId = Option<Box<str>>;

pub(super) struct Directory {
    by_name: Table<Box<str>, Uuid>,
    /// The room of every player who is seated or may reconnect.
    pub players: Table<Uuid, Uuid>,
    per_game: Table<Box<str>, usize>,
    per_app: Table<AppId, usize>,
    /// In a cluster, the code that was claimed for the request in hand.
    pub reserved: Option<Box<str>>,
}

fn name(game: &str, code: &str) -> Box<str> {
    [code, game].join("/").into()
}

impl Directory {
    pub fn new(random: &mut Random) -> Self {
        Self {
            by_name: Table::new(random),
            players: Table::new(random),
            per_game: Table::new(random),
            per_app: Table::new(random),
            reserved: None,
        }
    }

    pub fn len(&self) -> usize {
        self.by_name.len() + self.players.len() + self.per_game.len() + self.per_app.len()
    }

    pub fn find(&self, game: &str, code: &str) -> Option<Uuid> {
        self.by_name.get(&name(game, code)).copied()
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
                Some(self.by_name.len()),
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

    pub fn add(&mut self, room: &Room) {
        self.by_name.insert(name(&room.game, &room.code), room.id);
        *self.per_game.get_or_insert_with(room.game.clone(), || 0) += 1;
        *self.per_app.get_or_insert_with(room.app.clone(), || 0) += 1;
    }

    pub fn forget(&mut self, game: &str, code: &str) {
        self.by_name.remove(&name(game, code));
    }

    pub fn remove(&mut self, room: &Room) {
        if self.find(&room.game, &room.code) == Some(room.id) {
            self.forget(&room.game, &room.code);
        }
        count_down(&mut self.per_game, &room.game);
        count_down(&mut self.per_app, &room.app);
    }
}
