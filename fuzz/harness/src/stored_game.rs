//! A game from a store that may be damaged.

use lanternfish_core::{Game, Time};

/// A game that is read must be imported, be written in a form that is read again, and expire.
pub fn run(input: &[u8]) {
    let Ok(game) = Game::from_bytes(input) else {
        return;
    };
    let (mut server, id) = (crate::server(), game.id());
    (server.import_game(Time::ZERO, game, &mut |_| ())).expect("an empty server takes any game");
    let again = server.export_game(Time::ZERO, id);
    Game::from_bytes(&again.expect("it is there").to_bytes()).expect("its own form");
    crate::assert_forgets(&mut server, Time::ZERO);
}
