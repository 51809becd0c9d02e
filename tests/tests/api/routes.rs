//! Each route, with real players.

use std::collections::BTreeSet;

use lanternfish_core::crossplay::{CloseReason, Event};
use lanternfish_tests::{Program, Serving, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{Nats, client, host, wait_until_ready};
use crate::support::*;

const NONE: Value = Value::Null;

#[test]
fn a_room_is_created_changed_and_closed() {
    everywhere(|server, edge| {
        let new = json!({"game": "coop", "code": "final-1", "maxPlayers": 3.0, "users": [42], "properties": {"round": 1}});
        let room = api(edge, "POST /api/rooms", new.clone(), 201);
        assert_eq!(
            (&room["code"], &room["users"]),
            (&json!("FINAL1"), &json!(["42"]))
        );
        assert_eq!(api(server, "POST /api/rooms", new, 409)["field"], "code");

        let mut ann = join(edge, "FINAL1", "Ann");
        let shown = get(server, "rooms/coop/final-1");
        let player = &shown["players"][0];
        assert_eq!(shown["id"], room["id"]);
        assert_eq!(
            (&player["id"], &player["host"]),
            (&json!(ann.me()), &json!(true))
        );
        assert_eq!(
            (&player["name"], &player["address"]),
            (&json!("Ann"), &json!("127.0.0.1"))
        );

        let patch = json!({"properties": {"round": 2}, "expected": {"round": 1}, "locked": true});
        let patched = api(server, "PATCH /api/rooms/coop/FINAL1", patch.clone(), 200);
        assert_eq!(
            (&patched["locked"], &patched["properties"]["round"]),
            (&json!(true), &json!(2))
        );
        until(
            &mut ann,
            |it| matches!(it, Event::PropertiesChanged(it) if it["round"] == 2),
        );
        assert_eq!(
            api(server, "PATCH /api/rooms/coop/FINAL1", patch, 409)["field"],
            "expected"
        );
        assert!(
            closed(dial(server, config("FINAL1", "Bob")))
                .to_string()
                .contains("lock")
        );

        api(
            server,
            "DELETE /api/rooms/coop/FINAL1?reason=Time+is+up",
            NONE,
            204,
        );
        assert_eq!(
            closed(ann),
            CloseReason::RoomClosed {
                reason: "Time is up".into()
            }
        );
        api(server, "GET /api/rooms/coop/FINAL1", NONE, 404);
    });
}

#[test]
fn a_player_is_kicked_banned_and_let_in_again() {
    everywhere(|server, edge| {
        let _ann = join(edge, "ROOM01", "Ann");
        let act = |action: &str, body, status| {
            api(
                server,
                &format!("POST /api/rooms/coop/ROOM01/{action}"),
                body,
                status,
            )
        };
        let bob = join(server, "ROOM01", "Bob");
        let kick = json!({"player": bob.me(), "reason": "Idle"});
        act("kick", kick.clone(), 204);
        assert_eq!(
            closed(bob),
            CloseReason::Kicked {
                reason: "Idle".into()
            }
        );
        assert_eq!(act("kick", kick, 404)["field"], "player");

        let bob = join(edge, "ROOM01", "Bob");
        let id = bob.me();
        act("ban", json!({"player": id, "reason": "Rude"}), 204);
        assert_eq!(
            closed(bob),
            CloseReason::Banned {
                reason: "Rude".into()
            }
        );
        assert!(
            closed(dial(edge, config("ROOM01", "Bob")))
                .to_string()
                .contains("Rude")
        );
        act("unban", json!({"player": id}), 204);
        join(edge, "ROOM01", "Bob");
    });
}

#[test]
fn rooms_are_paged_filtered_and_found() {
    everywhere(|server, edge| {
        let create = |round: usize| {
            let new = json!({"game": "My game", "properties": {"round": round}});
            api([server, edge][round % 2], "POST /api/rooms", new, 201)["code"].to_string()
        };
        let codes = BTreeSet::from_iter((0..25).map(create));
        let _ann = join(edge, "ROOM01", "Åsa");
        let (mut seen, mut cursor) = (BTreeSet::new(), String::new());
        loop {
            let page = get(server, &format!("rooms?game=My%20game&limit=10{cursor}"));
            let rooms = page["rooms"].as_array().unwrap();
            assert!(rooms.iter().all(|it| seen.insert(it["code"].to_string())));
            let Some(next) = page["next"].as_str() else {
                break;
            };
            assert_eq!(rooms.len(), 10);
            cursor = format!("&cursor={next}");
        }
        assert_eq!(seen, codes);
        for (query, count) in [
            ("search=%C3%A5s", 1),
            ("search=https://play.example/%23room01", 1),
            ("search=nobody", 0),
            ("occupied=true&app=default", 1),
            ("started=true", 0),
            ("match=%7B%22round%22:[3,4]%7D", 2),
        ] {
            let page = get(server, &format!("rooms?{query}"));
            assert_eq!(page["rooms"].as_array().unwrap().len(), count, "{query}");
        }
        get(
            server,
            &format!(
                "rooms/My%20game/{}",
                codes.first().unwrap().trim_matches('"')
            ),
        );
    });
}

#[test]
fn a_neon_session_is_shown_and_ended() {
    everywhere(|server, edge| {
        let _host = host(edge, 7);
        let (guest, _) = client(edge, 7, "guest");
        let session = get(server, "sessions/7");
        assert_eq!(
            session["seats"][1],
            json!({"id": 2, "address": "127.0.0.1", "transport": "udp"})
        );
        assert_eq!(
            get(server, "sessions?search=127.0.0.1")["sessions"],
            json!([session])
        );
        api(server, "DELETE /api/sessions/7", NONE, 204);
        guest.expect("left");
        api(server, "DELETE /api/sessions/7", NONE, 404);
    });
}

#[test]
fn a_user_or_an_address_is_banned_from_the_server() {
    everywhere(|server, edge| {
        let (ann, eve) = (join(edge, "ROOM01", "Ann"), join(edge, "ROOM02", "Eve"));
        let room = get(server, "rooms/coop/ROOM02");
        let user = room["players"][0]["user"].as_str().unwrap();
        api(
            server,
            &format!("PUT /api/bans/users/{user}"),
            json!({"reason": "Cheating"}),
            204,
        );
        assert_eq!(
            closed(eve),
            CloseReason::Banned {
                reason: "Cheating".into()
            }
        );
        assert!(
            closed(dial(edge, config("ROOM03", "Eve")))
                .to_string()
                .contains("Cheating")
        );
        let bans = json!([{"user": user, "reason": "Cheating", "expires": null}]);
        assert_eq!(get(edge, "bans")["bans"], bans);
        api(edge, &format!("DELETE /api/bans/users/{user}"), NONE, 204);
        join(server, "ROOM03", "Eve");

        let _host = host(edge, 7);
        api(
            server,
            "PUT /api/bans/addresses/127.0.0.1",
            json!({"seconds": 600}),
            204,
        );
        assert!(matches!(closed(ann), CloseReason::Banned { .. }));
        wait_until("the session ends", || {
            get(server, "sessions")["sessions"] == json!([])
        });
        Program::stock(&format!("host {} 8", edge.udp)).expect("failed");
        api(server, "DELETE /api/bans/addresses/127.0.0.1", NONE, 204);
        host(edge, 9);
    });
}

#[test]
fn the_description_needs_no_token_and_the_status_searches_every_node() {
    everywhere(|server, edge| {
        let read = |path: &str| {
            let reply = send(&server.http, &request(&format!("GET {path}"), "", ""));
            serde_json::from_str::<Value>(&reply.body).unwrap()
        };
        assert!(read("/api/openapi.json")["paths"]["/api/rooms"].is_object());
        let _ann = join(edge, "ROOM01", "Ann");
        wait_until("its round trip is shown", || {
            read("/status/data?find=ann")["rooms"][0]["players"][0]["seat"]["round_trip"].is_f64()
        });
    });
}

#[test]
fn what_was_answered_outlasts_a_crash() {
    let (folder, nats) = (TempDir::new().unwrap(), Nats::start(""));
    for flags in [
        ["--state", folder.path().to_str().unwrap()],
        ["--nats", &nats.url()],
    ] {
        let start = || {
            let server = [Serving::start(lanternfish().args(flags))];
            wait_until_ready(&server);
            server
        };
        let [server] = start();
        api(&server, "PUT /api/bans/users/eve", NONE, 204);
        api(
            &server,
            "POST /api/rooms",
            json!({"game": "coop", "code": "A"}),
            201,
        );
        let room = api(
            &server,
            "PATCH /api/rooms/coop/A",
            json!({"locked": true}),
            200,
        );
        drop(server);
        let [server] = start();
        let read = || send(&server.http, &request("GET /api/rooms/coop/A", TOKEN, ""));
        wait_until("the room is back", || read().status == 200);
        assert_eq!(get(&server, "rooms/coop/A"), room);
        assert_eq!(get(&server, "bans")["bans"][0]["user"], "eve");
    }
}
