//! The examples that the browser client is tested with too.

use serde_json::{Value, json};

use super::receiver::Receiver;
use super::sender::Sender;
use super::wire::Piece;
use crate::Time;
use crate::neon::RoundTrip;
use crate::neon::wire::Packet;

fn cases(name: &str) -> Vec<Value> {
    let text = include_str!("../../tests/crossplay/vectors.json");
    let cases = list(&text.parse::<Value>().unwrap()[name]);
    assert!(!cases.is_empty());
    cases
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap() as u32
}

fn bytes(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn packet(from: u8, to: u8, piece: Piece<'_>) -> Vec<u8> {
    Packet::new(from, to, piece.body(&mut Vec::new())).to_vec()
}

#[test]
fn unreliable() {
    for case in cases("unreliable") {
        let (to, message) = (number(&case["destination"]) as u8, bytes(&case["message"]));
        assert_eq!(
            packet(2, to, Piece::Unreliable(&message)),
            bytes(&case["packet"])
        );
    }
}

#[test]
fn sending() {
    for case in cases("sending") {
        let mut sender = Sender::new(number(&case["stream"]));
        for length in list(&case["lengths"]) {
            let message = (0..number(&length)).map(|i| (i % 251) as u8);
            sender.push(Time::ZERO, &message.collect());
        }
        let mut sent = Vec::new();
        sender.transmit(Time::ZERO, RoundTrip::default(), |fragment| {
            sent.push(packet(2, 3, Piece::Fragment(fragment)));
        });
        assert_eq!(
            sent,
            Vec::from_iter(list(&case["packets"]).iter().map(bytes))
        );
    }
}

#[test]
fn receiving() {
    for case in cases("receiving") {
        let mut receiver = Receiver::default();
        for step in list(&case["steps"]) {
            let input = bytes(&step["packet"]);
            let gap = match Piece::parse(Packet::parse(&input).unwrap().body) {
                Some(Piece::Fragment(fragment)) => receiver.handle(fragment),
                _ => false,
            };
            assert_eq!(json!(gap), step["gap"], "{step}");
            let delivered = Vec::from_iter(std::iter::from_fn(|| receiver.poll_message()));
            assert_eq!(
                delivered,
                Vec::from_iter(list(&step["delivered"]).iter().map(bytes))
            );
            let receipt = (receiver.poll_receipt()).map(|it| packet(3, 2, Piece::Receipt(it)));
            let expected = step["receipt"].is_string().then(|| bytes(&step["receipt"]));
            assert_eq!(receipt, expected, "{step}");
        }
    }
}
