//! Rooms messages in JSON, against `serde_json`. Each line of the input is a message.

use lanternfish_core::rooms::wire::{ClientMessage, Json, ServerMessage};
use lanternfish_core::rooms::{Client, ClientConfig};
use lanternfish_core::{Frame, Time};
use serde_json::Value;

use crate::room::{Room, SENDER, STRANGER};

/// Parses each line in every way that we can, and gives it to a server and to a client.
pub fn run(input: &[u8]) {
    let mut room = Room::new();
    let mut client = Client::new(ClientConfig::new("a"), [1; 32]);
    client.handle_open(Time::ZERO);
    for line in String::from_utf8_lossy(input).lines() {
        let value = serde_json::from_str::<Value>(line).ok();
        // A payload must still be readable inside the two levels of an envelope.
        let is_payload = value.is_some() && format!("[[{line}]]").parse::<Value>().is_ok();
        assert_eq!(line.parse::<Json>().is_ok(), is_payload);
        if let Ok(message) = line.parse::<ClientMessage>() {
            assert!(value.is_some());
            assert_eq!(message.to_text().parse(), Ok(message));
        }
        if let Ok(message) = line.parse::<ServerMessage>() {
            assert_eq!(message.to_text().parse(), Ok(message));
        }
        client.handle_frame(Time::ZERO, Frame::Text(line));
        if let Some(relayed) = room.send(SENDER, Frame::Text(line)) {
            let sent = value.expect("only JSON is relayed");
            assert_eq!(relayed, member(member(&sent, "data", 1), "data", 0).clone());
        }
        room.send(STRANGER, Frame::Text(line));
    }
    crate::assert_forgets(&mut room.0, Time::ZERO);
}

/// serde also takes a struct's fields from an array, in their order.
fn member<'a>(value: &'a Value, name: &str, position: usize) -> &'a Value {
    value.get(name).unwrap_or(&value[position])
}
