//! A store that is full of games.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use lanternfish_core::{Config, ConnId, Frame, Route, Server, Time, Upgrade};
use lanternfish_mio::{StateFolder, Store};
use serde_json::json;

const ROOMS_AT_ONCE: usize = 200;

/// Stores at least `games` rooms that members have joined, and returns their bytes.
pub fn fill(folder: &Path, games: usize, members: usize) -> Result<usize> {
    let store = StateFolder::open(folder)?;
    let (mut ids, mut bytes, mut rooms) = (BTreeSet::new(), 0, 0_usize..);
    while ids.len() < games {
        let mut seed = [0; 32];
        seed[..8].copy_from_slice(&(rooms.start as u64).to_le_bytes());
        let unix_time = SystemTime::UNIX_EPOCH.elapsed()?;
        let mut server = Server::new(Config::default(), seed, Time::ZERO, unix_time)?;
        for room in rooms.by_ref().take(ROOMS_AT_ONCE.min(games - ids.len())) {
            (0..members).for_each(|seat| join(&mut server, room, room * members + seat));
        }
        let new = server.game_ids().filter(|&id| ids.insert(id));
        let new = new.filter_map(|id| server.export_game(Time::ZERO, id));
        let changes = new.map(|game| (format!("game/{}", game.id().0), Some(game.to_bytes())));
        let changes = Vec::from_iter(changes);
        bytes += changes
            .iter()
            .flat_map(|it| &it.1)
            .map(Vec::len)
            .sum::<usize>();
        store.write(&changes)?;
    }
    Ok(bytes)
}

fn join(server: &mut Server, room: usize, player: usize) {
    let conn = ConnId(player as u64);
    let upgrade = Upgrade {
        route: Route::RoomsV3,
        remote: (0x0a00_0000 + player as u32).to_be_bytes().into(),
        host: "localhost",
        encrypted: false,
    };
    server.handle_open(Time::ZERO, conn, upgrade, &mut |_| ());
    let hello = json!({"app_id": "bench", "requested_capabilities": ["crossplay"]});
    let join = json!({
        "game_name": "bench",
        "room_code": format!("{room:06}"),
        "player_name": format!("player-{player}"),
        "member_options": {"key": format!("{player:032x}")},
    });
    for (kind, data) in [("Authenticate", hello), ("JoinRoom", join)] {
        let text = json!({"type": kind, "data": data}).to_string();
        server.handle_frame(Time::ZERO, conn, Frame::Text(&text), &mut |_| ());
    }
}
