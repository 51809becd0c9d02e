//! MessagePack game data and its conversion to JSON, against `rmp-serde`.

use lanternfish_core::Frame;
use lanternfish_core::rooms::wire::GameData;
use serde::Deserialize;
use serde_json::Value;

use crate::room::{Room, SENDER};

const FIRST_DEPTH_REFUSED: usize = 126;

/// Sends the input as a binary frame to a player who reads JSON.
pub fn run(input: &[u8]) {
    GameData::from_binary(input);
    let converted = Room::new().send(SENDER, Frame::Binary(input));
    let mut reader = rmp_serde::Deserializer::from_read_ref(input);
    reader.set_max_depth(FIRST_DEPTH_REFUSED);
    let expected = Value::deserialize(&mut reader).ok();
    // Both sides pass through text, so that floats are rounded alike.
    let expected = expected.and_then(|value| value.to_string().parse::<Value>().ok());
    // `rmp-serde` takes `bin` for a key, where the protocol wants a string.
    let may_hold_bin = input.iter().any(|byte| (0xC4..=0xC6).contains(byte));
    if converted.is_some() || !may_hold_bin {
        assert_eq!(converted, expected);
    }
}
