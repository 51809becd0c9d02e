//! MessagePack game data and its conversion to JSON, against `rmp-serde`.

use lanternfish_core::Frame;
use lanternfish_core::rooms::wire::GameData;
use serde_json::Value;

use crate::room::{Room, SENDER, fits_envelope};

/// Sends the input as a binary frame to a player who reads JSON.
pub fn run(input: &[u8]) {
    GameData::from_binary(input);
    let converted = Room::new().send(SENDER, Frame::Binary(input));
    let expected = rmp_serde::from_slice(input).ok().filter(fits_envelope);
    // Both sides pass through text, so that floats are rounded alike.
    let expected = expected.and_then(|value: Value| value.to_string().parse::<Value>().ok());
    // `rmp-serde` takes `bin` for a key, where the protocol wants a string.
    let may_hold_bin = input.iter().any(|byte| (0xC4..=0xC6).contains(byte));
    if converted.is_some() || !may_hold_bin {
        assert_eq!(converted, expected);
    }
}
