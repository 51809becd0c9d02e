use serde_json::json;

use super::super::calls::{Call, from_json};
use super::super::channel;
use super::super::lease::LeaseRecord;
use super::super::matching::ListingChange;
use super::*;
use crate::Game;
use crate::neon::wire::Packet;

fn is_readable(bytes: &[u8]) -> bool {
    Message::read(bytes).is_some_and(|(message, body)| match message {
        Message::Input(_, Origin::Conn(_)) => Request::read(body).is_some(),
        Message::Input(..) => Packet::parse(body).is_ok(),
        Message::Output(..) => {
            Notice::read(body).is_some() || !body.starts_with(b"{") && Packet::parse(body).is_ok()
        }
        Message::Call(_) => from_json::<Call>(body).is_some(),
        Message::Listing => from_json::<ListingChange>(body).is_some(),
        _ => true,
    })
}

#[test]
fn what_an_earlier_version_wrote_is_read() {
    let samples = include_str!("samples.txt");
    assert!(samples.lines().count() > 30);
    for line in samples.lines() {
        let [kind, name, bytes] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let bytes = hex::decode(bytes).unwrap();
        let is_read = match kind {
            "broker" => {
                read_header(&bytes).is_ok_and(|(.., body)| channel::messages(body).all(is_readable))
            }
            "channel" => is_readable(&bytes),
            "lease" => decode::<LeaseRecord>(&bytes).is_some(),
            _ => GameHeader::read(&bytes).is_some_and(|(header, record)| {
                !header.clients.is_empty() && Game::from_bytes(record).is_ok()
            }),
        };
        assert!(is_read, "{kind} {name}");
    }
}

#[test]
fn what_a_later_version_may_add_is_passed_over() {
    let heartbeat =
        json!({"state": "Resting", "sent": 1, "watcher": null, "reads": 3, "load": 0.5});
    let bytes = [vec![VERSION], encode(&json!([7, {"Heartbeat": heartbeat}]))].concat();
    let Ok((NodeId(7), Header::Heartbeat(heartbeat), _)) = read_header(&bytes) else {
        panic!("not a heartbeat");
    };
    assert!(heartbeat.state == NodeState::Unknown);

    let header = json!({"owner": 7, "generation": 2, "clients": [], "region": "eu"});
    let value = [encode(&header), b"record".into()].concat();
    let (header, record) = GameHeader::read(&value).unwrap();
    assert_eq!((header.owner, record), (Some(NodeId(7)), &b"record"[..]));

    assert!(Message::read(&encode(&json!({"Gossip": 1}))).is_none());
    assert!(matches!(
        read_header(&[VERSION + 1]),
        Err(DropReason::OtherVersion)
    ));
}
