use lanternfish_core::Frame;
use serde_json::{Value, json};

use crate::world::{Sent, World, v2, v3, with};

fn message_pack() -> Value {
    with(v3(), json!({"game_data_format": "message_pack"}))
}

#[test]
fn payloads_arrive_as_they_were_written_whatever_the_envelope() {
    let payload = r#"{"z": 0.21291890726713458, "a": [1e2, 123456789012345678901234567890, "\u00e9\ud83d\ude00"]}"#;
    let mut world = World::new(json!({}));
    let [a, b] = world.room([v3(), v2()]);
    for envelope in [
        r#"{"type":"GameData","data":{"data":@}}"#,
        " { \"data\" : { \"extra\": [1], \"data\" : @ } ,\r\n \"type\" : \"GameData\" }\n",
        r#"{"data":{"d\u0061ta":@},"type":"Game\u0044ata"}"#,
        r#"{"type":"GameData","data":{"data":@,"seq":"ignored","from_player":7}}"#,
    ] {
        world.frame(a.conn, Frame::Text(&envelope.replace('@', payload)));
        let expected = format!(
            r#"{{"type":"GameData","data":{{"from_player":{},"data":{payload}}}}}"#,
            a.id()
        );
        assert_eq!(world.take(b.conn), [Sent::Text(expected)], "{envelope}");
    }
}

#[test]
fn what_a_recipient_could_not_parse_is_refused_and_takes_no_number() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([v3(), v3()]);
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let frame = |payload: &str| format!(r#"{{"type":"GameData","data":{{"data":{payload}}}}}"#);
    for payload in [
        &nested(126),
        &"[".repeat(60_000),
        r#""\ud800""#,
        "1e999",
        "01",
        "\"\t\"",
        r#"1,"data":2"#,
        "1}}",
    ] {
        world.frame(a.conn, Frame::Text(&frame(payload)));
        assert_eq!(world.kinds(a.conn), ["Error INVALID_INPUT"], "{payload}");
    }
    world.frame(a.conn, Frame::Text(&frame(&nested(125))));
    assert_eq!(world.latest(b.conn, "GameData")["seq"], 1);
}

#[test]
fn message_pack_too_deep_for_json_is_a_gap() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([message_pack(), v3()]);
    let nested = |depth| [vec![0x91; depth], vec![0]].concat();
    world.frame(a.conn, Frame::Binary(&nested(125)));
    world.frame(a.conn, Frame::Binary(&nested(126)));
    assert_eq!(
        world.kinds(b.conn),
        [
            "GameData",
            "DeliveryReport",
            "Error UNSUPPORTED_GAME_DATA_FORMAT"
        ]
    );
}

#[test]
fn a_run_of_unconvertible_messages_is_one_range_reported_within_a_second() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([message_pack(), v3()]);
    for bytes in [
        &[0xc4, 0][..],
        &[],
        &[0xdd, 0xff, 0xff, 0xff, 0xff],
        &[0xa1, 0xff],
        &[0xd4, 0, 0],
        &[0xc1],
    ] {
        world.frame(a.conn, Frame::Binary(bytes));
    }
    assert_eq!(world.take(b.conn).len(), 2);
    world.wait(1);
    let report = world.latest(b.conn, "DeliveryReport");
    assert_eq!(
        report["gaps"],
        json!([{"from_player": a.id(), "epoch": 1, "from_seq": 2, "to_seq": 6, "reason": "unsupported_format"}])
    );
    assert_eq!(report["per_class"]["reliable"]["unsupported_format"], 6);
    assert_eq!(world.take(a.conn), []);
}

#[test]
fn sizes_and_the_rooms_budget_are_enforced() {
    let mut world = World::new(
        json!({"security": {"max_game_data_bytes": {"message_pack": 4}}, "rate_limit": {"max_room_relay_bytes": 10}}),
    );
    let [a, b] = world.room([message_pack(), message_pack()]);
    for (from, len) in [(&a, 5), (&a, 4), (&b, 4), (&a, 4), (&a, 131_073)] {
        world.frame(from.conn, Frame::Binary(&vec![0; len]));
    }
    assert_eq!(
        world.kinds(a.conn),
        [
            "Error MESSAGE_TOO_LARGE",
            "binary",
            "Error RATE_LIMIT_EXCEEDED",
            "close 1009"
        ]
    );
    assert_eq!(world.latest(b.conn, "PlayerLeft")["final_seq"], 1);
}

#[test]
fn a_message_over_the_outbound_limit_closes_its_recipient() {
    let mut world = World::new(
        json!({"security": {"max_message_size": 1000, "max_outbound_message_size": 1000}}),
    );
    let [a, b] = world.room([v3(), v3()]);
    assert_eq!(
        world.ask(a.conn, "GameData", json!({"data": "x".repeat(950)})),
        ["PlayerLeft"]
    );
    assert_eq!(
        world.take(b.conn),
        [Sent::Close(Some(1009), "outbound_message_too_large".into())]
    );
}

#[test]
fn a_refusal_does_not_echo_a_long_input() {
    let mut world = World::new(json!({}));
    let conn = world.connect(v3());
    world.send(conn, &"x".repeat(50_000), Value::Null);
    assert!(world.latest(conn, "Error INVALID_INPUT").to_string().len() < 300);
}

#[test]
fn a_recipient_is_closed_before_it_has_more_ranges_than_clients_remember() {
    let mut world = World::new(json!({}));
    let [a, b] = world.room([message_pack(), v3()]);
    let mut send = |bytes: &[u8], count| {
        for _ in 0..count {
            world.frame(a.conn, Frame::Binary(bytes));
            world.wait(1);
        }
        world.kinds(b.conn).pop().unwrap()
    };
    send(&[0xc1], 1024);
    assert_eq!(send(&[0], 1), "GameData");
    assert_eq!(send(&[0xc1], 1024), "Error UNSUPPORTED_GAME_DATA_FORMAT");
    assert_eq!(send(&[0xc1], 1), "close 4002");
}
