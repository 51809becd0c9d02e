//! The examples that the browser client is tested with too.

use lanternfish_core::crossplay::transport::{Event, Route, SendOptions, Transport};
use serde_json::{Value, json};

use crate::network::Network;

fn cases(name: &str) -> Vec<Value> {
    let cases = list(&include_str!("vectors.json").parse::<Value>().unwrap()[name]);
    assert!(!cases.is_empty());
    cases
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

fn bytes(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap().replace(' ', "");
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn sent(transport: &mut Transport) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| Some(transport.poll_transmit()?.1.to_vec())).collect()
}

fn describe(event: Event) -> String {
    let Event::Message {
        channel,
        reliable,
        payload,
        ..
    } = event
    else {
        return "gap".into();
    };
    let hex = String::from_iter(payload.iter().map(|byte| format!("{byte:02x}")));
    format!(
        "{}reliable {channel} {hex}",
        if reliable { "" } else { "un" }
    )
}

#[test]
fn sending() {
    for case in cases("sending") {
        let mut net = Network::new(3, 0);
        for message in list(&case["messages"]) {
            let options = match message["kind"].as_str() {
                Some("reliable") => SendOptions::RELIABLE,
                Some("latest") => SendOptions::LATEST,
                _ => SendOptions::UNRELIABLE,
            };
            let options = options.on_channel(message["channel"].as_u64().unwrap() as u8);
            let ids = list(message.get("to").unwrap_or(&json!([3, 4])));
            let to = Vec::from_iter(ids.iter().map(|id| id.as_u64().unwrap() as usize - 2));
            net.send(0, &to, options, &bytes(&message["data"]));
        }
        net.members[0].transport.flush(net.now);
        let expected = Vec::from_iter(list(&case["datagrams"]).iter().map(bytes));
        assert_eq!(sent(&mut net.members[0].transport), expected, "{case}");
    }
}

#[test]
fn receiving() {
    for case in cases("receiving") {
        let mut net = Network::new(3, 0);
        let me = &mut net.members[1].transport;
        me.handle_timeout(net.now);
        sent(me);
        for step in list(&case["steps"]) {
            me.handle_datagram(net.now, Route::Relay, &bytes(&step["datagram"]));
            let events = Vec::from_iter(std::iter::from_fn(|| me.poll_event()).map(describe));
            assert_eq!(json!(events), step["events"], "{step}");
            if let Some(ack) = step.get("ack") {
                me.handle_timeout(net.now);
                assert_eq!(sent(me), [bytes(ack)], "{step}");
            }
        }
    }
}
