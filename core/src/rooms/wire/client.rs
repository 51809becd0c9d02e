//! What clients send.

use serde::de::{DeserializeOwned, Error, IntoDeserializer, value};
use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use super::{
    Activity, Class, ConnectionInfo, Encoding, JoinOptions, Json, ListRooms, RelayProtocol,
    Request, Topology, Transport,
};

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
    /// Relays a value to the rest of the room.
    GameData {
        /// Any JSON, passed on as it was written.
        data: Json,
        /// v3: what may happen to it if a recipient is behind. Absent means reliable.
        #[serde(default, deserialize_with = "not_null")]
        class: Option<Class>,
        /// v3: with `latest` and nothing else, names the value that it replaces.
        #[serde(default, deserialize_with = "not_null")]
        key: Option<u32>,
    },
    /// Claims authority, or releases it.
    AuthorityRequest {
        /// True claims it, and false releases it.
        become_authority: bool,
    },
    /// Says how the sender can be reached.
    ProvideConnectionInfo {
        /// It replaces the last, and is forgotten with the socket.
        connection_info: ConnectionInfo,
    },
    /// Takes a seat back.
    Reconnect(Reconnect),
    /// v3: passes an offer, answer or candidate to one player.
    Signal {
        /// The recipient, a player in the same room.
        to: Uuid,
        /// The plan that it belongs to. Absent means the current one.
        generation: Option<Uuid>,
        /// Any JSON, within `security.max_signal_bytes`.
        signal: Json,
    },
    /// v3: tells the other players whether a transport works.
    TransportStatus {
        /// One that the handshake listed.
        transport: Transport,
        /// False means that the player relies on the relay.
        connected: bool,
    },
    /// Asks to watch.
    JoinAsSpectator(JoinAsSpectator),
    /// Stops watching.
    LeaveSpectator,
    /// With `room_operation_ids`: a request whose one result carries the same id.
    RoomOperation {
        /// The client's choice, which the result repeats.
        #[serde(deserialize_with = "canonical_uuid")]
        operation_id: Uuid,
        /// The request.
        operation: Operation,
    },
    /// With `crossplay`: saves the checkpoint that the next authority inherits.
    SetRoomState {
        /// Any JSON. Only the latest is kept.
        state: Json,
    },
    /// With `crossplay`: takes a seat back for the process that had it. Nobody else notices.
    Resume(Reconnect),
    /// With `crossplay`: says how the game is doing, and asks for a `HeartbeatAck`.
    Heartbeat {
        /// The sender's choice, which the answer repeats.
        id: u32,
        /// It holds until the next heartbeat.
        #[serde(default)]
        activity: Activity,
    },
    /// With `crossplay`: asks for a `Response`. Sent again, it takes effect only once.
    Request {
        /// Counts from 1 after `RoomJoined` or a `Reconnect`, and goes on through a `Resume`.
        id: u32,
        /// What is asked.
        request: Request,
    },
    /// With `crossplay`: asks for a `RoomList`. It needs no seat.
    ListRooms(Box<ListRooms>),
}

/// The handshake.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Authenticate {
    /// The app's public id, of at most 256 bytes. Only players of one app meet.
    pub app_id: String,
    /// Signed by the game's backend, and good once. Needed if the server says so.
    pub connect_token: Option<String>,
    /// Any text, which `ProtocolInfo` repeats.
    pub sdk_version: Option<String>,
    /// Any text, which `ProtocolInfo` repeats.
    pub platform: Option<String>,
    /// Absent, or one that is not served, means JSON.
    pub game_data_format: Option<Encoding>,
    /// The highest that the client speaks. Absent leaves it to the [`Route`](crate::Route).
    pub protocol_version: Option<u16>,
    /// v3: those that it can use besides the relay. Unknown names are skipped.
    #[serde(default, deserialize_with = "known_entries")]
    pub supported_transports: Option<Vec<Transport>>,
    /// v3: those that it can use besides the relay. Unknown names are skipped.
    #[serde(default, deserialize_with = "known_entries")]
    pub supported_topologies: Option<Vec<Topology>>,
    /// v3: such as [`CROSSPLAY`](super::CROSSPLAY). `ProtocolInfo` lists those granted.
    pub requested_capabilities: Option<Vec<String>>,
    /// With `crossplay`: the format of the packets between members. Absent means 1.
    pub packet_format: Option<u16>,
    /// With `crossplay`: the socket is only for taking a seat back, so it needs no connect token.
    pub resuming: Option<bool>,
    /// With `crossplay`: the direct links that it agrees to. Absent means none.
    pub links: Option<super::LinkConsent>,
}

/// A request for a seat.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct JoinRoom {
    /// Codes are unique within one game.
    pub game_name: String,
    /// The room to enter. Without it, a new room gets a random code.
    pub room_code: Option<String>,
    /// Unique in the room, unless the player has `crossplay`.
    pub player_name: String,
    /// The seats of a new room. Absent means `server.default_max_players`.
    pub max_players: Option<u8>,
    /// Whether a new room has an authority. Absent means that it has.
    pub supports_authority: Option<bool>,
    /// Accepted, and has no effect.
    pub relay_transport: Option<RelayProtocol>,
    /// The room's password.
    pub password: Option<String>,
    /// Whether an unknown code is an error, rather than the code of a new room.
    pub join_only: Option<bool>,
    /// With `crossplay`: what only members can ask for.
    pub member_options: Option<Box<JoinOptions>>,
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
    /// The room's game, which is case-sensitive.
    pub game_name: String,
    /// The room's code, in either case.
    pub room_code: String,
    /// It follows the rules for a player's name, but need not be unique.
    pub spectator_name: String,
    /// Given if the room has one, and only then.
    pub password: Option<String>,
}

/// A request for a seat that the player had on an earlier socket.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Reconnect {
    /// The id that the player had.
    pub player_id: Uuid,
    /// The room that it was in.
    pub room_id: Uuid,
    /// The `reconnection_token` of the latest snapshot that it received.
    pub auth_token: String,
}

/// What a [`ClientMessage::RoomOperation`] may hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Operation {
    /// Asks for a seat.
    JoinRoom(JoinRoom),
    /// Gives the seat up.
    LeaveRoom,
    /// Takes a seat back.
    Reconnect(Reconnect),
    /// Asks to watch.
    JoinAsSpectator(JoinAsSpectator),
    /// Stops watching.
    LeaveSpectator,
    /// An act of the room's authority. On the wire it has no wrapper of its own.
    #[serde(untagged)]
    Moderation(Moderation),
}

/// What only a room's authority may do.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "type", content = "data")]
#[non_exhaustive]
pub enum Moderation {
    /// Removes a player, who cannot reconnect.
    KickPlayer {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
    },
    /// Removes a player, and keeps its id out.
    BanPlayer {
        /// A player who is seated, or who could still reconnect.
        player_id: Uuid,
    },
    /// Lifts a ban.
    UnbanPlayer {
        /// The id that was banned.
        player_id: Uuid,
    },
    /// Hands authority to another player.
    TransferAuthority {
        /// A seated player.
        player_id: Uuid,
    },
    /// Replaces the room's code.
    RegenerateRoomCode,
    /// Sets the room's password, or with `None` removes it.
    SetRoomAccess {
        /// From 1 to 256 bytes. Those who are in the room stay.
        password: Option<String>,
    },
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
