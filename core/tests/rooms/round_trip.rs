//! Wire types survive being written and read, and the JSON scanner agrees with `serde_json`.

use lanternfish_core::Frame;
use lanternfish_core::rooms::wire::{ClientMessage, Json, ServerMessage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::world::{World, v3, with};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i16>().prop_map(|n| Value::from(f64::from(n) / 8.0)),
        "(?s).{0,20}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,4}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// Messages that only v3 has, or to which it adds. The goldens supply those of v2.
fn v3_messages() -> [Vec<Value>; 2] {
    let id = "00000000-0000-4000-8000-00000000000a";
    let message = |kind: &str, data: Value| json!({"type": kind, "data": data});
    let operation = |operation: Value| {
        message(
            "RoomOperation",
            json!({"operation_id": id, "operation": operation}),
        )
    };
    let mut client = vec![
        message(
            "Authenticate",
            json!({"app_id": "a", "protocol_version": 3, "supported_transports": ["webrtc"], "supported_topologies": ["mesh"]}),
        ),
        message("GameData", json!({"data": 0, "class": "latest", "key": 1})),
        message("Signal", json!({"to": id, "generation": id, "signal": 0})),
        message(
            "TransportStatus",
            json!({"transport": "direct", "connected": true}),
        ),
        message("SetRoomState", json!({"state": 0})),
        operation(message(
            "JoinRoom",
            json!({"game_name": "g", "player_name": "p"}),
        )),
        operation(message("SetRoomAccess", json!({"password": "p"}))),
    ];
    client.extend(["LeaveRoom", "RegenerateRoomCode"].map(|kind| operation(json!({"type": kind}))));
    client.extend(
        [
            "KickPlayer",
            "BanPlayer",
            "UnbanPlayer",
            "TransferAuthority",
        ]
        .map(|kind| operation(message(kind, json!({"player_id": id})))),
    );
    let mut server = vec![
        message("NewPeer", json!({"peer_id": id, "you_initiate": true})),
        message("RoomState", json!({"state": 0})),
        message(
            "RelayRoster",
            json!({"host": 2, "room_code": "ABC234", "peers": [{"player_id": id, "client_id": 2, "epoch": 1}]}),
        ),
        message(
            "RelayTicket",
            json!({"session_id": -1, "client_id": 2, "token": u64::MAX.to_string(), "udp_host": "h", "udp_port": 1, "dtls": true}),
        ),
    ];
    let recordings = [
        include_str!("recordings/v3_mesh.jsonl"),
        include_str!("recordings/v3_host_direct.jsonl"),
        include_str!("recordings/reconnect_v3.jsonl"),
        include_str!("recordings/moderation.jsonl"),
        include_str!("recordings/mixed_encodings.jsonl"),
        include_str!("recordings/timeouts_and_drain.jsonl"),
    ];
    let lines = recordings
        .into_iter()
        .flat_map(str::lines)
        .map(|line| line.parse::<Value>().unwrap());
    server.extend(
        lines
            .filter(|line| line["dir"] == "recv")
            .filter_map(|line| line["text"].as_str()?.parse::<Value>().ok()),
    );
    [client, server]
}

fn shapes(golden: &str, mut more: Vec<Value>) -> impl Strategy<Value = Value> + use<> {
    more.extend(
        golden
            .lines()
            .step_by(2)
            .map(|line| line.parse::<Value>().unwrap()),
    );
    (prop::sample::select(more), any::<(u128, u8, bool)>(), ".{0,12}", any_json()).prop_map(|(mut shape, (id, number, flag), text, payload)| {
        let id = lanternfish_core::rooms::wire::Uuid::from_u128(id).to_string();
        if let Some(data) = shape.get_mut("data") {
            vary(data, &json!({"id": id, "number": number, "flag": flag, "text": text, "payload": payload}));
        }
        shape
    })
}

/// Puts other values of the same types into a message's `data`.
fn vary(value: &mut Value, values: &Value) {
    match value {
        Value::Bool(_) => *value = values["flag"].clone(),
        Value::Number(_) => *value = values["number"].clone(),
        Value::String(text) if text.len() == 36 => *value = values["id"].clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| vary(item, values)),
        Value::Object(members) => {
            let is_envelope = members.get("type").is_some_and(|kind| kind != "custom");
            for (key, member) in members {
                match key.as_str() {
                    "data" | "signal" | "state" if !is_envelope => {
                        *member = values["payload"].clone()
                    }
                    "message" | "password" | "name" | "game_name" | "player_name" | "app_id" => {
                        *member = values["text"].clone()
                    }
                    _ => vary(member, values),
                }
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    /// `Value` sorts its keys, so `data` comes before `type` on the way in.
    #[test]
    fn client_messages(value in shapes(include_str!("golden/v2_client.txt"), v3_messages()[0].clone())) {
        let message: ClientMessage = format!("{value:#}").parse().unwrap();
        prop_assert_eq!(message.to_text().parse::<Value>().unwrap(), value);
        prop_assert_eq!(message.to_text().parse(), Ok(message));
    }

    #[test]
    fn server_messages(value in shapes(include_str!("golden/v2_server.txt"), v3_messages()[1].clone())) {
        let message: ServerMessage = type_first(&value).parse().unwrap();
        prop_assert_eq!(message.to_text().parse::<Value>().unwrap(), value);
        prop_assert_eq!(message.to_text().parse(), Ok(message));
    }

    #[test]
    fn the_scanner_accepts_what_serde_json_does(
        value in any_json(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), r#"[\[\]{}",:\\eE+.0-9 \n\x00-]|\\ud[8c]00|e999|"#, 0..2_usize), 0..3),
    ) {
        let mut chars: Vec<char> = value.to_string().chars().collect();
        for (index, inserted, removed) in damage {
            let at = index.index(chars.len() + 1);
            chars.splice(at..chars.len().min(at + removed), inserted.chars());
        }
        let text: String = chars.into_iter().collect();
        prop_assert_eq!(text.parse::<Json>().is_ok(), text.parse::<Value>().is_ok(), "{}", text);
    }

    #[test]
    fn game_data_arrives_as_the_same_value_in_either_encoding(value in any_json()) {
        let mut world = World::new(json!({}));
        let [a, b] = world.room([with(v3(), json!({"game_data_format": "message_pack"})), v3()]);
        world.frame(a.conn, Frame::Binary(&rmp_serde::to_vec(&value).unwrap()));
        world.send(a.conn, "GameData", json!({"data": value}));
        let received: Vec<_> = world.take(b.conn).iter().map(|sent| sent.json()["data"]["data"].take()).collect();
        prop_assert_eq!(received, [value.clone(), value]);
    }
}

/// Servers write the type of a nested message first.
fn type_first(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(type_first).collect::<Vec<_>>().join(",")
        ),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| *key != "type");
            let members = members
                .iter()
                .map(|(key, value)| format!("{}:{}", json!(key), type_first(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}
