//! v2 is frozen: every one of its messages, in JSON and in MessagePack.
//!
//! Each file has a message's JSON on one line and its MessagePack, in hex, on the next. They must
//! never change.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::str::FromStr;

use lanternfish_core::rooms::wire::{ClientMessage, ServerMessage};
use serde::Serialize;
use serde_json::Value;

fn check<T: FromStr<Err: Debug> + Serialize>(golden: &str, kinds: &str) {
    let lines: Vec<_> = golden.lines().collect();
    let mut seen = BTreeSet::new();
    for pair in lines.chunks(2) {
        let message: T = pair[0].parse().unwrap();
        assert_eq!(serde_json::to_string(&message).unwrap(), pair[0]);
        let bytes = rmp_serde::to_vec_named(&message).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, pair[1], "{}", pair[0]);
        seen.insert(
            pair[0].parse::<Value>().unwrap()["type"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    assert_eq!(seen, kinds.split_whitespace().map(String::from).collect());
}

#[test]
fn client_messages() {
    check::<ClientMessage>(
        include_str!("golden/v2_client.txt"),
        "Authenticate JoinRoom LeaveRoom PlayerReady StartGame Ping GameData AuthorityRequest
         ProvideConnectionInfo Reconnect JoinAsSpectator LeaveSpectator",
    );
}

#[test]
fn server_messages() {
    check::<ServerMessage>(
        include_str!("golden/v2_server.txt"),
        "Authenticated ProtocolInfo AuthenticationError RoomJoined RoomJoinFailed Reconnected
         ReconnectionFailed RoomLeft Pong PlayerJoined PlayerLeft PlayerReconnected GameData
         AuthorityChanged AuthorityResponse LobbyStateChanged GameStarting Error SpectatorJoined
         SpectatorJoinFailed SpectatorLeft NewSpectatorJoined SpectatorDisconnected",
    );
}
