//! Every type of packet and message, with true and false values mixed.

use serde_json::{Value, json};

use super::Rogue;
use crate::crossplay::transport::wire::PACKET_TYPE;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet, SessionConfig};
use crate::rooms::wire::Uuid;
use crate::sim::actors::GAME;
use crate::sim::actors::rooms::pick_moderation;
use crate::sim::random::Rng;

impl Rogue {
    pub(super) fn pick_session(&self, rng: &mut Rng) -> i32 {
        rng.pick(&[
            self.seat.0,
            self.seat.0,
            self.process.session(),
            1,
            2,
            0,
            99,
        ])
    }

    pub(super) fn pick_packet(&self, rng: &mut Rng) -> Vec<u8> {
        let (_, me, own_token) = self.seat;
        let ids = [EVERYONE, HOST, 2, 3, 4, me, me, u8::MAX];
        let (sender, destination, client) = (rng.pick(&ids), rng.pick(&ids), rng.pick(&ids));
        let (session, guess, tag) = (self.pick_session(rng), rng.u64(), None);
        let (token, name) = (rng.pick(&[own_token, guess]), self.process.name());
        // Small numbers make a member's packet that gets far into the parser.
        let noise: Vec<u8> = (0..rng.within(4..=24))
            .map(|_| rng.pick(&[0, 0, 1, 1, 2, 3, 4, 0xFF]))
            .collect();
        let body = match rng.below(16) {
            14 | 15 => Body::Game {
                packet_type: PACKET_TYPE,
                payload: &noise,
            },
            0 => Body::ConnectAccept {
                client,
                session,
                token: guess,
                tag,
            },
            1 => Body::ConnectDeny {
                reason: "Forged",
                tag,
            },
            2 => Body::SessionConfig(SessionConfig::default()),
            3 => Body::HostRegister {
                session,
                token: guess,
            },
            4..=6 => Body::ReconnectRequest {
                token,
                session,
                client,
            },
            7 => Body::DisconnectNotice,
            8 => Body::Pong(guess),
            9 => Body::Ping(guess),
            10 => Body::Ack(&[[0xFF; 2]]),
            11 => Body::ConnectRequest {
                version: 1,
                name: &name,
                session,
                game: 0,
            },
            _ => Body::Game {
                packet_type: rng.pick(&[0x10, 0x11, 0x20]),
                payload: b"rogue",
            },
        };
        let mut bytes = Packet::new(sender, destination, body).to_vec();
        if rng.one_in(10) {
            bytes.truncate(rng.below(bytes.len()));
        }
        bytes
    }

    pub(super) fn pick_message(&self, rng: &mut Rng) -> Value {
        let (player, id) = (rng.pick(&self.players), Uuid::from_u64_pair(rng.u64(), 0));
        let group = self.process.group;
        let code = format!("ROOM{:02}", rng.pick(&[group, group, 0, 1, 50, 51, 52]));
        let (name, text) = (self.process.name(), "x".repeat(rng.pick(&[1, 1500])));
        let (kind, data) = match rng.below(24) {
            0 | 1 => (
                rng.pick(&["LeaveRoom", "LeaveRoom", "LeaveSpectator"]),
                Value::Null,
            ),
            2 | 3 => (
                rng.pick(&["PlayerReady", "PlayerReady", "StartGame", "Ping"]),
                Value::Null,
            ),
            4 | 5 => (
                "JoinRoom",
                json!({"game_name": GAME, "room_code": code, "player_name": name, "max_players": 100}),
            ),
            6 => (
                "JoinAsSpectator",
                json!({"game_name": GAME, "room_code": code, "spectator_name": name}),
            ),
            7 => (
                rng.pick(&["Reconnect", "Resume"]),
                json!({"player_id": player, "room_id": self.room, "auth_token": id}),
            ),
            8 | 9 => (
                "Signal",
                json!({"to": player, "generation": self.generation, "signal": text}),
            ),
            10 => (
                "AuthorityRequest",
                json!({"become_authority": rng.one_in(2)}),
            ),
            11 => ("SetRoomState", json!({"state": text})),
            12 => (
                "RoomOperation",
                json!({"operation_id": id, "operation": pick_moderation(rng, player)}),
            ),
            13 => ("Authenticate", json!({"app_id": GAME})),
            14 => (
                "ProvideConnectionInfo",
                json!({"connection_info": {"type": "direct", "host": "rogue.test", "port": 1}}),
            ),
            15 => (
                "TransportStatus",
                json!({"transport": "webrtc", "connected": rng.one_in(2)}),
            ),
            16 => (
                "Heartbeat",
                json!({"id": 1, "activity": rng.pick(&["active", "paused", "frozen"])}),
            ),
            17 => (
                "ListRooms",
                json!({"game_name": GAME, "all": rng.one_in(2)}),
            ),
            18..=20 => (
                "Request",
                json!({"request": pick_request(rng, player, &text)}),
            ),
            21 => (
                "GameData",
                json!({"data": text, "class": rng.pick(&["latest", "volatile"])}),
            ),
            _ => (
                "GameData",
                json!({"data": text, "from_player": player, "seq": 1, "epoch": 1}),
            ),
        };
        json!({"type": kind, "data": data})
    }
}

/// A host may keep everyone out with a lock, a password or a ban by address, so it uses none.
fn pick_request(rng: &mut Rng, player: Uuid, text: &str) -> Value {
    let (yes, write) = (rng.one_in(2), json!({"changes": {"rogue": text}}));
    match rng.below(11) {
        0 => json!({"SetReady": yes}),
        1 => json!({"SetAuthority": yes}),
        2 => json!({"SetPlayerProperties": write}),
        3 => json!({"SetProperties": write}),
        4 => json!({"SetOptions": {"late_joins": yes, "locked": false}}),
        5 => json!({"Start": {"force": yes}}),
        6 => json!({"SaveCheckpoint": text}),
        7 => json!({"SetPassword": null}),
        8 => json!(rng.pick(&["End", "RegenerateCode"])),
        _ => json!({rng.pick(&["Kick", "Ban", "Unban", "TransferHost"]): {"player_id": player}}),
    }
}
