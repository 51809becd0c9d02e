//! What clients send.

use serde::de::{DeserializeOwned, Error, IntoDeserializer, value};
use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use super::{Class, ConnectionInfo, Encoding, Json, RelayProtocol, Topology, Transport};

/// A client's text message. Read one with [`str::parse`], which takes any key order, and write it
/// with `to_text`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum ClientMessage {
    /// The handshake, which comes first.
    Authenticate(Authenticate),
    /// Asks for a seat.
    JoinRoom(JoinRoom),
    /// Gives the seat up.
    LeaveRoom,
    /// Toggles the sender's ready flag.
    PlayerReady,
    /// Starts the game, once everyone is ready.
    StartGame,
    /// Asks for a `Pong`.
    Ping,
    /// Relays a value to the rest of the room. Only the class `latest` has a `key`.
    GameData {
        data: Json,
        #[serde(default, deserialize_with = "not_null")]
        class: Option<Class>,
        #[serde(default, deserialize_with = "not_null")]
        key: Option<u32>,
    },
    /// Claims authority, or releases it.
    AuthorityRequest { become_authority: bool },
    /// Says how the sender can be reached.
    ProvideConnectionInfo { connection_info: ConnectionInfo },
    /// Takes a seat back.
    Reconnect(Reconnect),
    /// Passes an offer, answer or candidate to one player, under the plan of that `generation`.
    Signal {
        to: Uuid,
        generation: Option<Uuid>,
        signal: Json,
    },
    /// Tells the other players whether a transport works.
    TransportStatus {
        transport: Transport,
        connected: bool,
    },
    /// Asks to watch.
    JoinAsSpectator(JoinAsSpectator),
    /// Stops watching.
    LeaveSpectator,
    /// A request whose one result carries the same id.
    RoomOperation {
        #[serde(deserialize_with = "canonical_uuid")]
        operation_id: Uuid,
        operation: Operation,
    },
    /// Saves the checkpoint that the next authority inherits.
    SetRoomState { state: Json },
}

/// The handshake.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Authenticate {
    pub app_id: String,
    pub connect_token: Option<String>,
    pub sdk_version: Option<String>,
    pub platform: Option<String>,
    pub game_data_format: Option<Encoding>,
    pub protocol_version: Option<u16>,
    #[serde(default, deserialize_with = "known_entries")]
    pub supported_transports: Option<Vec<Transport>>,
    #[serde(default, deserialize_with = "known_entries")]
    pub supported_topologies: Option<Vec<Topology>>,
    pub requested_capabilities: Option<Vec<String>>,
}

/// A request for a seat.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct JoinRoom {
    /// Codes are unique within one game.
    pub game_name: String,
    /// The room to enter. Without it, a new room gets a random code.
    pub room_code: Option<String>,
    /// Unique in the room.
    pub player_name: String,
    /// The seats of a new room.
    pub max_players: Option<u8>,
    /// Whether a new room has an authority.
    pub supports_authority: Option<bool>,
    pub relay_transport: Option<RelayProtocol>,
    /// The room's password.
    pub password: Option<String>,
    /// Whether an unknown code is an error, rather than the code of a new room.
    pub join_only: Option<bool>,
}

impl JoinRoom {
    /// Creates a room with a random code.
    pub fn create(game_name: &str, player_name: &str) -> Self {
        Self {
            game_name: game_name.into(),
            player_name: player_name.into(),
            ..Self::default()
        }
    }

    /// Joins a room that exists, so that a mistyped code is an error.
    pub fn with_code(game_name: &str, room_code: &str, player_name: &str) -> Self {
        Self {
            room_code: Some(room_code.into()),
            join_only: Some(true),
            ..Self::create(game_name, player_name)
        }
    }
}

/// A request to watch a room.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct JoinAsSpectator {
    pub game_name: String,
    pub room_code: String,
    pub spectator_name: String,
    pub password: Option<String>,
}

/// A request for a seat that the player had on an earlier socket.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Reconnect {
    pub player_id: Uuid,
    pub room_id: Uuid,
    pub auth_token: String,
}

/// What a [`ClientMessage::RoomOperation`] may hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Operation {
    JoinRoom(JoinRoom),
    LeaveRoom,
    Reconnect(Reconnect),
    JoinAsSpectator(JoinAsSpectator),
    LeaveSpectator,
    #[serde(untagged)]
    Moderation(Moderation),
}

/// What only a room's authority may do.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Moderation {
    /// Removes a player, who cannot reconnect.
    KickPlayer { player_id: Uuid },
    /// Removes a player, and keeps its id out.
    BanPlayer { player_id: Uuid },
    /// Lifts a ban.
    UnbanPlayer { player_id: Uuid },
    /// Hands authority to another player.
    TransferAuthority { player_id: Uuid },
    /// Replaces the room's code.
    RegenerateRoomCode,
    /// Sets the room's password, or with `None` removes it.
    SetRoomAccess { password: Option<String> },
}

fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

/// A newer client may know transports and topologies that this server does not.
fn known_entries<'de, D, T>(from: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let known = |name: String| {
        let entry: Result<T, value::Error> = T::deserialize(name.into_deserializer());
        entry.ok()
    };
    let names = Option::<Vec<String>>::deserialize(from)?;
    Ok(names.map(|names| names.into_iter().filter_map(known).collect()))
}

/// An id that is echoed must be in the one form that it will be written in.
fn canonical_uuid<'de, D: Deserializer<'de>>(from: D) -> Result<Uuid, D::Error> {
    let text = String::deserialize(from)?;
    let id = Uuid::try_parse(&text)
        .ok()
        .filter(|id| id.to_string() == text);
    id.ok_or_else(|| D::Error::custom("operation_id must be a lowercase UUID with hyphens"))
}
