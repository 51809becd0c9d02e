//! What a message allocates, and what a connection holds.

use allocation_counter::measure;
use lanternfish_core::{Action, ConnId, Frame, Route, Upgrade};
use serde_json::json;

use crate::world::{World, seat, v2, v3, webrtc, with};

#[test]
fn game_data_is_written_once_for_each_form_and_allocates_nothing() {
    let mut world = World::new(json!({}));
    let binary = |hello| with(hello, json!({"game_data_format": "message_pack"}));
    let [a, ..] = world.room([
        binary(v3()),
        binary(v3()),
        binary(v2()),
        v3(),
        v3(),
        v2(),
        v2(),
    ]);
    let text = Frame::Text(
        r#"{"data": {"data": {"a": [[1.5e3], {"b": "\n"}]}, "class": "latest", "key": 1}, "type": "GameData"}"#,
    );
    let packed = rmp_serde::to_vec(&json!({"a": [[1.5], {"b": "\n"}]})).unwrap();
    for (frame, forms) in [(text, 2), (Frame::Binary(&packed), 4)] {
        let mut send = || {
            let (mut writes, mut recipients) = (0, 0);
            world
                .server
                .handle_frame(world.now, a.conn, frame, &mut |action| {
                    let Action::Frame { to, .. } = action else {
                        panic!("unexpected {action:?}")
                    };
                    (writes, recipients) = (writes + 1, recipients + to.len());
                });
            assert_eq!((writes, recipients), (forms, 6));
        };
        send();
        assert_eq!(measure(|| (0..5).for_each(|_| send())).count_total, 0);
    }
}

#[test]
fn a_seated_connection_holds_under_1700_bytes_even_alone_in_its_room() {
    const CONNECTIONS: u32 = 2000;
    for (room_size, limit) in [(1, 1700), (8, 1000)] {
        let World {
            mut server, now, ..
        } = World::new(json!({}));
        let held = measure(|| {
            for n in 0..CONNECTIONS {
                let conn = ConnId(n.into());
                let upgrade = Upgrade {
                    route: Route::RoomsV3,
                    remote: [192, 0, 2, 1].into(),
                    host: "game.example",
                    encrypted: true,
                };
                server.handle_open(now, conn, upgrade, &mut |_| {});
                let join = seat(&format!("R{:05}", n / room_size), &format!("Player {n}"));
                for (kind, data) in [("Authenticate", webrtc("mesh")), ("JoinRoom", join)] {
                    server.handle_frame(
                        now,
                        conn,
                        Frame::Text(&json!({"type": kind, "data": data}).to_string()),
                        &mut |_| {},
                    );
                }
            }
        });
        assert_eq!(
            server.counters().rooms.rooms as u32,
            CONNECTIONS / room_size
        );
        let each = held.bytes_current / i64::from(CONNECTIONS);
        assert!(each < limit, "{each} bytes in rooms of {room_size}");
    }
}
