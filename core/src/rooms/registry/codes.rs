//! In a cluster a code must be claimed before a room may have it.

use super::Registry;
use crate::Config;
use crate::rooms::link::Checked;
use crate::rooms::wire::Uuid;

impl Registry {
    pub fn game_of(&self, room: Uuid) -> &str {
        self.rooms.get(&room).map_or("", |room| &room.game)
    }

    /// A code that no room here has.
    pub fn draw_code(&mut self, config: &Config, game: &str) -> Checked<String> {
        let shared = &mut self.shared;
        (shared.directory).unused_code(config, &mut shared.random, game)
    }

    /// Sets the code that is given out instead of a random one.
    pub fn reserve_code(&mut self, code: Option<Box<str>>) {
        self.shared.directory.reserved = code;
    }

    /// Leaves a room to finish, with only its id leading to it.
    pub fn forget_code(&mut self, game: &str, code: &str) {
        self.shared.directory.forget(game, code);
    }
}
