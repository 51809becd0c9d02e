//! Recordings of Signal Fish Server, replayed. Every difference is an edit to a recording, named
//! beside its test; anything else, down to the order of fields, must match.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lanternfish_core::{Closure, ConnId, Frame, Route};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::world::{Sent, World};

/// A change to a recording, by the number of the line after its header.
enum Edit {
    Remove(&'static [usize]),
    Replace(usize, &'static str, &'static str),
    /// The connection gets this message in place of the recorded line.
    Becomes(usize, &'static str),
    /// A connection gets what it was sent on another line, or this message, after the line.
    Repeat(usize, &'static str, usize),
    Add(usize, &'static str, &'static str),
}
use Edit::*;

macro_rules! recordings {
    ($($name:ident: $edits:expr,)+) => {$(
        #[test]
        fn $name() {
            replay(include_str!(concat!("recordings/", stringify!($name), ".jsonl")), &$edits);
        }
    )+};
}

const INVALID_INPUT: &str =
    r#"{"type":"Error","data":{"message":"","error_code":"INVALID_INPUT"}}"#;
const OVER_BUDGET: &str =
    r#"{"type":"RoomJoinFailed","data":{"reason":"","error_code":"RATE_LIMIT_EXCEEDED"}}"#;

recordings! {
    authority: [],
    delivery_classes: [],
    host_failover: [],
    late_join: [],
    mixed_encodings: [],
    mixed_versions_relay: [],
    moderation: [],
    spectators: [],
    v2_msgpack: [],
    v3_host: [],
    v3_host_direct: [],
    v3_mesh: [],
    // A payload is passed on as its sender wrote it.
    v2_two_player_relay: [Replace(34, r#"{"a":[100.0,null,"é"],"z":1.5}"#, r#"{"z":1.50,"a":[1e2,null,"\\u00e9"]}"#)],
    // A refused handshake closes with 1008.
    auth_allowlist: [Replace(3, "1000", "1008"), Replace(6, "1000", "1008"), Replace(27, "1000", "1008")],
    // A signal needs no generation, and has the nil one before any plan.
    errors_join_and_signal: [
        Remove(&[61]),
        Add(60, "b", concat!(
            r#"{"type":"Signal","data":{"from":"@a","generation":"00000000-0000-0000-0000-000000000000","#,
            r#""signal":"no generation"}}"#,
        )),
    ],
    errors_malformed: [
        // A message over twice the limit closes with 1009.
        Replace(44, "1000", "1009"), Replace(44, "unregistered", "message_too_large"),
        // An unknown transport is ignored.
        Remove(&[46]), Repeat(45, "b", 2), Repeat(45, "b", 3),
    ],
    negotiation: [
        // Version 1 becomes 2.
        Remove(&[16, 17]), Repeat(15, "e", 2), Repeat(15, "e", 3),
        // There are no SDK minimums or platform tables, so the first try succeeds.
        Replace(24, r#""minimum_version":"1.10.0","recommended_version":"1.12.0","#, ""),
        Replace(24, r#","relay-matchbox","relay-mirror","relay-fishnet"],"notes":"<text>""#, "]"),
        Remove(&[26, 28]), Replace(29, "other", "godot"), Repeat(25, "h", 28), Repeat(25, "h", 29),
        Becomes(29, INVALID_INPUT),
    ],
    // Naming an unused code is charged as a creation too.
    rate_limits: [Becomes(27, OVER_BUDGET), Becomes(32, OVER_BUDGET), Remove(&[28, 30, 33, 35])],
    // A v2 player leaves no record. As in the next, `PlayerJoined` precedes `PlayerReconnected`.
    reconnect_v2: [Replace(27, "RECONNECTION_TOKEN_INVALID", "RECONNECTION_FAILED")],
    // The first attempt would succeed, since a valid token replaces a socket that is still open.
    reconnect_v3: [Remove(&[29, 30])],
    // In a drain, a departure is answered and announced.
    timeouts_and_drain: [
        Add(41, "d", r#"{"type":"RoomLeft"}"#),
        Add(41, "a", r#"{"type":"PlayerLeft","data":{"player_id":"@d","epoch":1,"final_seq":0}}"#),
        Add(41, "b", r#"{"type":"PlayerLeft","data":{"player_id":"@d"}}"#),
        // So is an arrival.
        Add(37, "a", r#"{"type":"PlayerJoined","data":{"player":{"id":"@d","name":"D","is_authority":false,"is_ready":false,"epoch":1,"seq":0}}}"#),
        Add(37, "b", r#"{"type":"PlayerJoined","data":{"player":{"id":"@d","name":"D","is_authority":false,"is_ready":false,"connected_at":""}}}"#),
    ],
}

fn edited(lines: Vec<Value>, edits: &[Edit]) -> Vec<Value> {
    let mut originals = lines.clone();
    let mut slots: Vec<Vec<Value>> = lines.into_iter().map(|line| vec![line]).collect();
    let received = |conn: &str, text: &Value| json!({"conn": conn, "dir": "recv", "text": text});
    for edit in edits {
        match *edit {
            Remove(numbers) => numbers.iter().for_each(|&number| slots[number].clear()),
            Replace(number, old, new) => {
                let [old, new] = [old, new].map(|text| text.replace('"', "\\\""));
                let line = originals[number].to_string();
                assert!(line.contains(&old), "line {number} lacks {old}");
                originals[number] = line.replace(&old, &new).parse().unwrap();
                slots[number][0] = originals[number].clone();
            }
            Becomes(number, text) => slots[number][0]["text"] = text.into(),
            Repeat(after, conn, number) => {
                slots[after].push(received(conn, &originals[number]["text"]))
            }
            Add(after, conn, text) => slots[after].push(received(conn, &text.into())),
        }
    }
    let with_player_joined = |line: Value| {
        let text = line["text"]
            .as_str()
            .filter(|text| text.starts_with(r#"{"type":"PlayerReconnected""#));
        let player = text.map(|text| &text[text.find(r#""player":"#).unwrap()..]);
        let joined = player.map(|player| format!(r#"{{"type":"PlayerJoined","data":{{{player}"#));
        let joined = joined.map(|text| received(line["conn"].as_str().unwrap(), &text.into()));
        joined.into_iter().chain([line])
    };
    slots
        .into_iter()
        .skip(1)
        .flatten()
        .flat_map(with_player_joined)
        .collect()
}

struct Replay {
    world: World,
    /// For each connection, what the recording says that it got.
    expected: BTreeMap<String, (ConnId, Vec<Sent>)>,
}

fn replay(recording: &str, edits: &[Edit]) {
    let lines: Vec<Value> = recording
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let header = lines[0].clone();
    let mut settings = header["config"].clone();
    settings["server"]["seat_hold_secs"] = 0.into();
    let mut replay = Replay {
        world: World::new(settings),
        expected: BTreeMap::new(),
    };
    // Two timeouts run side by side from the start.
    if header["scenario"] == "timeouts_and_drain" {
        replay.conn(&header, "x");
    }
    for line in edited(lines, edits) {
        replay.step(&header, &line);
    }
    for (name, (conn, expected)) in &replay.expected {
        let actual = &replay.world.sockets[conn.0 as usize].inbox;
        let expected: Vec<_> = expected
            .iter()
            .map(|sent| comparable(&replay.translate(&as_text(sent))))
            .collect();
        for (expected, actual) in expected.iter().zip(actual) {
            assert_eq!(&comparable(&as_text(actual)), expected, "connection {name}");
        }
        assert_eq!(
            actual.len(),
            expected.len(),
            "connection {name}: {actual:#?}"
        );
    }
}

impl Replay {
    fn conn(&mut self, header: &Value, name: &str) -> ConnId {
        let is_v3 = header["connections"][name]["path"] == "/v3/ws";
        let open = || {
            (
                self.world.open(if is_v3 {
                    Route::RoomsV3
                } else {
                    Route::RoomsV2
                }),
                Vec::new(),
            )
        };
        self.expected.entry(name.into()).or_insert_with(open).0
    }

    fn step(&mut self, header: &Value, line: &Value) {
        let name = line["conn"].as_str().unwrap();
        if name == "server" {
            return self
                .world
                .call(|server, now, actions| server.drain(now, actions));
        }
        let conn = self.conn(header, name);
        let bytes = |hex: &str| {
            (0..hex.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
                .collect()
        };
        let sent = match (
            line["text"].as_str(),
            line["binary_hex"].as_str(),
            line["code"].as_u64(),
        ) {
            (Some(text), ..) => Sent::Text(text.into()),
            (_, Some(hex), _) => Sent::Binary(bytes(hex)),
            (.., code) => Sent::Close(
                code.map(|code| code as u16).filter(|&code| code != 1005),
                line["reason"].as_str().unwrap().into(),
            ),
        };
        match (line["dir"] == "send" || line["by"] == "client", sent) {
            (true, Sent::Text(text)) => self.world.frame(conn, Frame::Text(&self.translate(&text))),
            (true, Sent::Binary(bytes)) => self.world.frame(conn, Frame::Binary(&bytes)),
            (true, Sent::Close(Some(1006), _)) => self.world.close(conn, Closure::Lost),
            (true, Sent::Close(..)) => self.world.close(conn, Closure::Clean),
            (false, sent) => {
                let expected = &mut self.expected.get_mut(name).unwrap().1;
                expected.push(sent);
                for _ in 0..100 {
                    if self.world.sockets[conn.0 as usize].inbox.len() < expected.len() {
                        self.world.advance(Duration::from_millis(100));
                    }
                }
            }
        }
    }

    /// Replaces the recording's random values, and `@conn`, with those of this run.
    fn translate(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, (conn, expected)) in &self.expected {
            for (recorded, ours) in expected
                .iter()
                .zip(&self.world.sockets[conn.0 as usize].inbox)
            {
                for ((field, recorded), (_, ours)) in
                    random_values(recorded).iter().zip(random_values(ours))
                {
                    text = text
                        .replace(recorded, &ours)
                        .replace(&recorded.to_lowercase(), &ours.to_lowercase())
                        .replace(&recorded.replace('-', ""), &ours.replace('-', ""));
                    if *field == "player_id" {
                        text = text.replace(&format!("@{name}\""), &format!("{ours}\""));
                    }
                }
            }
        }
        text
    }
}

fn random_values(sent: &Sent) -> Vec<(&'static str, String)> {
    let fields: &[&str] = match sent.kind().as_str() {
        "RoomJoined" | "Reconnected" => {
            &["player_id", "room_id", "room_code", "reconnection_token"]
        }
        "SpectatorJoined" => &["spectator_id"],
        "RoomCodeRegenerated" => &["room_code"],
        "SessionPlan" => &["generation"],
        _ => return Vec::new(),
    };
    let json = sent.json();
    let data = &json["data"].get("result").unwrap_or(&json)["data"];
    fields
        .iter()
        .filter_map(|&field| Some((field, data[field].as_str()?.into())))
        .collect()
}

fn as_text(sent: &Sent) -> String {
    match sent {
        Sent::Text(text) => text.clone(),
        Sent::Binary(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        close => format!("{close:?}"),
    }
}

fn comparable(text: &str) -> String {
    match text.starts_with('{') {
        true => normalise("", text, text.contains(r#""topology":"mesh""#)),
        false => text.into(),
    }
}

/// Masks what differs from run to run and sorts what has no order, but keeps the order of fields.
/// In a mesh the offerer depends on the ids; the test of the invariants checks that.
fn normalise(key: &str, json: &str, is_mesh: bool) -> String {
    const MASKED: &str =
        "message error reason connected_at implementation_version delivered deadline_ms credential";
    const UNORDERED: &str =
        "current_players current_spectators ready_players peers peer_connections sender_watermarks";
    let is_free_text = key != "reason" || json.contains([' ', '<']) || json == "\"\"";
    if MASKED.split(' ').any(|masked| masked == key) && is_free_text || key == "initiate" && is_mesh
    {
        return "_".into();
    }
    match json.as_bytes()[0] {
        b'{' => {
            let members = serde_json::Deserializer::from_str(json)
                .deserialize_map(InOrder)
                .unwrap();
            let members = members
                .iter()
                .map(|(key, value)| format!("{key}:{}", normalise(key, value.get(), is_mesh)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap();
            let mut items: Vec<_> = items
                .iter()
                .map(|item| normalise("", item.get(), is_mesh))
                .collect();
            if UNORDERED.split(' ').any(|unordered| unordered == key) {
                items.sort();
            }
            format!("[{}]", items.join(","))
        }
        _ if key == "username" => json
            .split_once(':')
            .map_or(json, |(_expiry, player)| player)
            .into(),
        _ => json.into(),
    }
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
