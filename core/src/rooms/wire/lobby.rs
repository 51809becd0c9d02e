//! Properties, lists and matches, which only members know of.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Json;

/// JSON values by key. In a change, `null` removes the key.
pub type Properties = serde_json::Map<String, serde_json::Value>;

/// What a room's listed properties must be. Each key has a value, an array of values to choose
/// from, or a range of numbers such as `{"min": 1, "max": 5}`.
pub type Filter = serde_json::Map<String, serde_json::Value>;

/// Friends who take their seats together. Each of them names the same party.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Party {
    /// Any text that only they know, in up to 256 bytes.
    pub id: String,
    /// How many they are. The first to arrive reserves seats for the rest, for 30 s.
    pub size: u8,
}

/// A write to properties. It takes effect whole or not at all.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct PropertyWrite {
    /// The keys to set or remove.
    pub changes: Properties,
    /// The values that keys must have now, with `null` for an absent key. Left out if empty.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub expected: Properties,
}

/// A change to who finds a room and who may enter it. What is absent stays as it is.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RoomOptions {
    /// Whether it is listed and matched.
    pub public: Option<bool>,
    /// Whether newcomers are refused.
    pub locked: Option<bool>,
    /// Whether it is still matched after the start.
    pub late_joins: Option<bool>,
    /// All the property keys that lists show and filters see.
    pub listed: Option<Vec<String>>,
}

/// A room's options and its match, as they are now.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RoomInfo {
    /// Whether it is listed and matched.
    pub public: bool,
    /// Whether newcomers are refused.
    pub locked: bool,
    /// Whether it is still matched after the start.
    pub late_joins: bool,
    /// The property keys that lists show and filters see.
    pub listed: Vec<String>,
    /// How many matches have started in it.
    pub matches: u32,
    /// While a match runs: when it started, on the clock of `HeartbeatAck`.
    pub started_at_us: Option<u64>,
}

/// Who a member is.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct MemberInfo {
    /// Its id in the room.
    pub player_id: Uuid,
    /// Its connect token's `sub`, or a value derived from its `identity`.
    pub user: String,
    /// An object with all of its properties.
    pub properties: Json,
}

/// All that a member needs to know of the lobby when it enters.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LobbySnapshot {
    /// The room's options and its match.
    pub info: RoomInfo,
    /// An object with all of the room's properties.
    pub properties: Json,
    /// Every member, the recipient included.
    pub members: Vec<MemberInfo>,
    /// The room's clock, as in `HeartbeatAck`.
    #[serde(default)]
    pub time_us: u64,
}

/// A request for one page of a game's public rooms.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ListRooms {
    /// The sender's choice, which the answer repeats.
    #[serde(default)]
    pub id: u32,
    /// The game.
    pub game_name: String,
    /// The game's version. Absent is the same as empty.
    pub version: Option<String>,
    /// What the rooms' listed properties must be.
    #[serde(default, rename = "match", skip_serializing_if = "Filter::is_empty")]
    pub filter: Filter,
    /// Whether to list rooms that are full, locked or closed by their start too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// The most rooms on the page, from 1 to 100. Absent means 50.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl super::JoinRoom {
    pub(crate) fn is_quick_match(&self) -> bool {
        self.member_options
            .as_ref()
            .is_some_and(|it| it.quick_match.is_some())
    }
}

/// A public room, as a list shows it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ListedRoom {
    /// What to join it by.
    pub code: String,
    /// The seats that are taken or reserved.
    pub players: u8,
    /// How many seats it has.
    pub max_players: u8,
    /// An object with its listed properties.
    pub properties: Json,
    /// Whether a match is running.
    pub started: bool,
    /// Whether newcomers are refused.
    pub locked: bool,
    /// Whether a join needs a password.
    pub has_password: bool,
}
