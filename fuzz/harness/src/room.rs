//! A room with one player of each kind, for the two targets that send it messages.

use lanternfish_core::rooms::wire::{GameData, ServerMessage};
use lanternfish_core::{Action, ConnId, Frame, Route, Server, Time, Upgrade};
use serde_json::Value;

/// The authority: v3, with MessagePack and every capability.
pub const SENDER: ConnId = ConnId(0);
/// v2, with JSON.
pub const OLD: ConnId = ConnId(1);
/// v3, with JSON.
pub const NEW: ConnId = ConnId(2);
/// Has sent nothing yet.
pub const STRANGER: ConnId = ConnId(3);

const AUTHENTICATE: &str = r#"{"type":"Authenticate","data":{"app_id":"a",
    "game_data_format":"message_pack","supported_transports":["webrtc","direct"],
    "requested_capabilities":["room_operation_ids","crossplay"]}}"#;

pub struct Room(pub Server);

impl Room {
    pub fn new() -> Self {
        let mut room = Self(crate::server());
        for conn in [SENDER, OLD, NEW, STRANGER] {
            let upgrade = Upgrade {
                route: if conn == OLD {
                    Route::RoomsV2
                } else {
                    Route::RoomsV3
                },
                remote: [192, 0, 2, 1].into(),
                host: "relay.test",
                encrypted: true,
            };
            room.0.handle_open(Time::ZERO, conn, upgrade, &mut |_| ());
        }
        let mut prepare = |conn, text: &str| {
            (room.0).handle_frame(Time::ZERO, conn, Frame::Text(text), &mut |_| ());
        };
        prepare(SENDER, AUTHENTICATE);
        for conn @ ConnId(name) in [SENDER, OLD, NEW] {
            if conn != SENDER {
                prepare(conn, r#"{"type":"Authenticate","data":{"app_id":"a"}}"#);
            }
            let data =
                format!(r#"{{"game_name":"g","room_code":"AAAAAA","player_name":"{name}"}}"#);
            prepare(conn, &format!(r#"{{"type":"JoinRoom","data":{data}}}"#));
        }
        room
    }

    /// Checks that every frame that comes out can be read, and returns the game data for [`OLD`].
    pub fn send(&mut self, from: ConnId, frame: Frame<'_>) -> Option<Value> {
        let mut relayed = None;
        let read = &mut |action: Action<'_>| match action {
            Action::Frame {
                to,
                frame: Frame::Text(text),
            } => {
                text.parse::<ServerMessage>().expect(text);
                let mut message: Value = serde_json::from_str(text).expect(text);
                if to.contains(&OLD) && message["type"] == "GameData" {
                    relayed = Some(message["data"]["data"].take());
                }
            }
            Action::Frame {
                frame: Frame::Binary(bytes),
                ..
            } => {
                GameData::from_binary(bytes).expect("a readable envelope");
            }
            _ => {}
        };
        self.0.handle_frame(Time::ZERO, from, frame, read);
        relayed
    }
}
