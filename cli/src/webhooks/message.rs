//! An event as the receiver gets it.

use hyper::body::Bytes;
use lanternfish_core::backend::{RoomChange, RoomEvent};
use serde_json::json;
use tokio::time::Instant;

use crate::api::view::timestamp;

#[derive(Clone)]
pub struct Message {
    /// The same in every attempt.
    pub id: String,
    pub body: Bytes,
    pub queued_at: Instant,
}

impl From<&RoomEvent> for Message {
    fn from(event: &RoomEvent) -> Self {
        let mut data = json!({
            "room": event.room,
            "app": event.app,
            "game": event.game,
            "code": event.code,
            "sequence": event.sequence,
        });
        if let Some(properties) = &event.properties {
            data["properties"] = json!(properties);
        }
        if let RoomChange::Joined { player, name, user } | RoomChange::Left { player, name, user } =
            &event.change
        {
            data["player"] = json!({"id": player, "name": name, "user": user});
        }
        let kind = match event.change {
            RoomChange::Created => "room.created",
            RoomChange::Joined { .. } => "player.joined",
            RoomChange::Left { .. } => "player.left",
            RoomChange::MatchStarted => "match.started",
            RoomChange::MatchEnded => "match.ended",
            RoomChange::Closed => "room.closed",
        };
        let body = json!({"type": kind, "timestamp": timestamp(event.time), "data": data});
        // After a crash, a number that was never stored may be used again for another event.
        let (room, time) = (event.room.simple(), event.time.as_micros());
        Self {
            id: format!("msg_{room}_{}_{time:x}", event.sequence),
            body: body.to_string().into_bytes().into_boxed_slice().into(),
            queued_at: Instant::now(),
        }
    }
}
