use lanternfish_core::{Game, Server, Time};
use serde_json::json;

use super::*;
use crate::world::{UNIX_START, config};

#[test]
fn a_lobby_goes_on_in_another_server_whose_wall_clock_is_behind() {
    for through_bytes in [false, true] {
        let mut world = World::new(json!({}));
        let named = |identity: &str| json!({"match": {"map": "reef"}, "version": "2", "identity": identity});
        let party = json!({"party": {"id": "us", "size": 2}, "player_properties": {"team": 1}});
        let host = world.enter(sized(3, with(named("host"), party.clone())));
        let pest = world.enter(create(named("pest")));
        world
            .request_of(&host, json!({"Ban": {"player_id": pest.id()}}))
            .unwrap();
        world.play(5, &[&host]);
        let before = world.latest(host.conn, "HeartbeatAck")["time_us"].as_u64();

        let id = world.server.game_ids().next().unwrap();
        let mut game = world.server.export_game(world.now, id).unwrap();
        if through_bytes {
            game = Game::from_bytes(&game.to_bytes()).unwrap();
        }
        let unix_time = Duration::from_secs(UNIX_START - 100);
        world.now = Time::ZERO;
        world.server = Server::new(config(json!({})), [2; 32], world.now, unix_time).unwrap();
        world.call(|server, now, actions| server.import_game(now, game, actions).unwrap());
        let conn = world.connect(member());
        world.send(conn, "Resume", host.credentials());

        let lobby = world.latest(conn, "Lobby");
        assert_eq!(lobby["time_us"].as_u64(), before);
        assert_eq!(lobby["members"][0]["properties"], json!({"team": 1}));
        let page = world
            .page(json!({"version": "2", "match": {"map": "reef"}}))
            .unwrap();
        assert_eq!(page["rooms"][0]["players"], 2);
        let banned = by_code(host.code(), json!({"version": "2", "identity": "pest"}));
        assert_refused(world.try_enter(banned), "BANNED", "");
        for options in [named("stranger"), with(named("friend"), party)] {
            assert_eq!(world.enter(create(options)).code(), host.code());
        }
    }
}
