//! All that passes between connections and rooms.
//!
//! A request to enter names its room by game and code, or by id, and every later one names it by
//! id, so those are all that must lead to a room's owner. Game data is borrowed, and fits any serde format. The other
//! messages may hold raw JSON, and so need `serde_json`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::directory::public::{PartyId, Pool};
use super::identity::Identity;
use crate::collections::Key;
use crate::rooms::wire::{
    self, Activity, ConnectionInfo, Delivery, Encoding, ErrorCode, GameData, JoinAsSpectator,
    JoinRoom, Json, Moderation, Payload, Reconnect, ServerMessage, Topology, Transport, Uuid,
};
use crate::rooms::{PlanKind, ServerCloseReason};

/// How a room names a connection.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct ConnKey(pub Key);

/// Names a room: by its id anywhere, and by its game's key on the server that has it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct RoomRef {
    pub id: Uuid,
    pub game: Key,
}

impl RoomRef {
    /// For a request whose connection tells the room's server which room is meant.
    pub const UNKNOWN: Self = Self {
        id: Uuid::nil(),
        game: Key::MIN.toggled(),
    };

    /// The same room, with a key that finds no game here.
    pub fn elsewhere(self) -> Self {
        Self {
            id: self.id,
            ..Self::UNKNOWN
        }
    }
}

/// The room that a connection is in.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Joined {
    pub room: RoomRef,
    pub spectating: bool,
}

/// Which messages a connection can read. Each level has all of those below it.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum ProtocolLevel {
    V2,
    V3,
    Crossplay,
}

/// What a connection negotiated.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Profile {
    pub level: ProtocolLevel,
    pub encoding: Encoding,
    pub operations: bool,
    /// Whether its WebSocket is. Its other paths must then be too.
    pub encrypted: bool,
    /// Of the packets between members.
    pub packet_format: u16,
    /// Indexed by [`Transport`].
    pub transports: [bool; 3],
    /// Indexed by [`Topology`].
    pub topologies: [bool; 3],
    #[serde(default)]
    pub links: Option<wire::LinkConsent>,
}

impl Profile {
    /// JSON, and nothing but the relay.
    pub fn basic(version: u16) -> Self {
        Self {
            level: if version >= 3 {
                ProtocolLevel::V3
            } else {
                ProtocolLevel::V2
            },
            encoding: Encoding::Json,
            operations: false,
            encrypted: false,
            packet_format: 1,
            transports: [true, false, false],
            topologies: [true, false, false],
            links: None,
        }
    }

    pub fn is_v3(self) -> bool {
        self.level >= ProtocolLevel::V3
    }

    pub fn has_crossplay(self) -> bool {
        self.level == ProtocolLevel::Crossplay
    }

    pub fn has_transport(self, transport: Transport) -> bool {
        self.transports[transport as usize]
    }

    pub fn has_topology(self, topology: Topology) -> bool {
        self.topologies[topology as usize]
    }

    pub fn supports(self, plan: PlanKind) -> bool {
        self.has_topology(plan.topology()) && self.has_transport(plan.transport())
    }
}

/// From a connection to a room.
#[derive(Deserialize, Serialize)]
pub(crate) struct Request<'a> {
    pub from: ConnKey,
    /// The id that the reply must carry.
    pub operation: Option<Uuid>,
    #[serde(borrow)]
    pub body: Body<'a>,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Body<'a> {
    Enter(Box<(Joiner, Entry)>),
    List(Box<(Pool, wire::ListRooms)>),
    Data {
        room: RoomRef,
        #[serde(borrow)]
        payload: Payload<'a>,
        delivery: Option<Delivery>,
    },
    Command(RoomRef, Command),
}

/// A connection, as a room needs to know it.
#[derive(Deserialize, Serialize)]
pub(crate) struct Joiner {
    pub player: Uuid,
    /// The latest epoch of that id.
    pub epoch: u32,
    /// `None` is the anonymous app.
    pub app: Option<Box<str>>,
    pub profile: Profile,
    pub identity: Identity,
    /// The party that its join names, and its size.
    pub party: Option<(PartyId, u8)>,
}

/// Names and codes in these are well formed, and codes are in upper case.
#[derive(Deserialize, Serialize)]
pub(crate) enum Entry {
    /// With the refusal to give, if any, should the room have to be created.
    Join(JoinRoom, Result<(), Refusal>),
    Spectate(JoinAsSpectator),
    Reconnect {
        request: Reconnect,
        same_process: bool,
    },
}

/// What a player does in its room.
#[derive(Deserialize, Serialize)]
pub(crate) enum Command {
    /// Any sign of life that is not one of the others.
    Alive,
    /// A ping or a pong, which shows only that the client's process lives.
    Pong,
    Heartbeat(u32, Activity),
    Request(u32, Box<wire::Request>),
    Depart(Departure),
    ToggleReady,
    Start,
    Authority(bool),
    ConnectionInfo(Box<ConnectionInfo>),
    Signal {
        to: Uuid,
        generation: Option<Uuid>,
        signal: Json,
        within_budget: bool,
    },
    TransportStatus(Transport, bool),
    Moderate(Moderation),
    SetState(Json),
}

impl Command {
    /// Whether it may change what is stored of the room.
    pub fn is_lasting(&self) -> bool {
        !matches!(
            self,
            Self::Alive
                | Self::Pong
                | Self::Heartbeat(..)
                | Self::Signal { .. }
                | Self::TransportStatus(..)
                | Self::Depart(Departure::Shutdown)
        )
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(crate) enum Departure {
    /// Asked for, and answered.
    Leave,
    /// Not to return.
    Final,
    /// The player may reconnect.
    Closed,
    /// The same, from a page that is reloaded or closed.
    Unloaded,
    /// The player may reconnect, and its seat is held.
    Lost,
    /// Everyone is going, so nobody is told.
    Shutdown,
}

/// From a room to some of its connections, or to a connection that asked to enter.
#[derive(Deserialize, Serialize)]
pub(crate) enum Notice<'a> {
    Data(#[serde(borrow)] GameData<'a>),
    /// With the fields of every version, and the same for all recipients.
    Event(ServerMessage),
    /// For one recipient, whose side adds ICE servers and the UDP endpoint.
    Reply {
        operation: Option<Uuid>,
        message: ServerMessage,
    },
    Entered {
        seat: Joined,
        player: Uuid,
        epoch: u32,
    },
    Left,
    /// The connection's request created a room.
    ChargeCreation,
    /// The connection's signal was forwarded.
    ChargeSignal,
    SignalRefused(Refusal),
    /// What is sent to the connection from now on must wait, until as many `ReleaseOutput`s.
    HoldOutput,
    ReleaseOutput,
    /// A member has been silent, and is asked for a sign of life.
    Probe,
    /// The room has already let the connection go. It is closed, after an `Error` if one is given.
    Expel(ServerCloseReason, Option<Refusal>),
}

/// A code, and a text that names the cause.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Refusal {
    pub code: ErrorCode,
    pub text: Cow<'static, str>,
}

/// The outcome of a check.
pub(crate) type Checked<T = ()> = Result<T, Refusal>;

/// Returns a [`Refusal`] with this code and formatted text unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $code:ident, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::server::messages::Refusal::new(
                $crate::rooms::wire::ErrorCode::$code,
                format!($($text)+),
            ));
        }
    };
}
pub(crate) use ensure;

/// The message that carries a refusal.
#[derive(Clone, Copy)]
pub(crate) enum ReplyKind {
    Error,
    Authentication,
    Join,
    Spectate,
    Reconnect,
    Authority,
    Operation,
    /// With the request's id.
    List(u32),
}

impl Refusal {
    pub fn unavailable() -> Self {
        let text = "this server cannot reach the rest of its cluster; try again shortly";
        Self::new(ErrorCode::ServiceUnavailable, text)
    }

    #[cold]
    pub fn new(code: ErrorCode, text: impl Into<Cow<'static, str>>) -> Self {
        Self {
            code,
            text: text.into(),
        }
    }

    /// The answer to a member's request.
    pub fn response(id: u32, outcome: Checked) -> ServerMessage {
        let refusal = outcome.err();
        ServerMessage::Response {
            id,
            error_code: refusal.as_ref().map(|it| it.code),
            reason: refusal.map(|it| it.text.into_owned()),
        }
    }

    pub fn into_reply(self, kind: ReplyKind) -> ServerMessage {
        let (reason, error_code) = (self.text.into_owned(), self.code);
        match kind {
            ReplyKind::Error => ServerMessage::Error {
                message: reason,
                error_code,
            },
            ReplyKind::Authentication => ServerMessage::AuthenticationError {
                error: reason,
                error_code,
            },
            ReplyKind::Join => ServerMessage::RoomJoinFailed { reason, error_code },
            ReplyKind::Spectate => ServerMessage::SpectatorJoinFailed { reason, error_code },
            ReplyKind::Reconnect => ServerMessage::ReconnectionFailed { reason, error_code },
            ReplyKind::Operation => ServerMessage::OperationFailed { reason, error_code },
            ReplyKind::List(id) => ServerMessage::RoomListFailed {
                id,
                reason,
                error_code,
            },
            ReplyKind::Authority => ServerMessage::AuthorityResponse {
                granted: false,
                reason: Some(reason),
                error_code: Some(error_code),
            },
        }
    }
}

/// Whether a join that names an unknown code creates that room.
pub(crate) fn may_create(config: &crate::Config, join: &JoinRoom) -> bool {
    (config.server.create_on_unknown_code || join.is_quick_match()) && join.join_only != Some(true)
}

/// A password's form is checked when a room is entered, and when it is changed.
pub(crate) fn check_password(password: Option<&str>) -> Checked {
    let fits = password.is_none_or(|password| (1..=256).contains(&password.len()));
    ensure!(fits, InvalidInput, "a password must be 1 to 256 bytes");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn game_data_crosses_a_binary_format_still_borrowed() {
        let payload = Payload::MessagePack([1, 2, 3][..].into());
        let body = Body::Data {
            room: RoomRef {
                id: Uuid::max(),
                game: Key::MIN,
            },
            payload,
            delivery: Some(Delivery::Latest(7)),
        };
        let bytes = rmp_serde::to_vec(&body).unwrap();
        let Body::Data { payload, .. } = rmp_serde::from_slice(&bytes).unwrap() else {
            panic!("not data")
        };
        assert!(matches!(
            payload,
            Payload::MessagePack(Cow::Borrowed([1, 2, 3]))
        ));
    }

    #[test]
    fn a_notice_crosses_json_with_its_payload_unchanged() {
        let message = ServerMessage::RoomState {
            state: "[1.50, 1e2]".parse().unwrap(),
        };
        let text = serde_json::to_string(&Notice::Event(message.clone())).unwrap();
        assert!(matches!(serde_json::from_str(&text), Ok(Notice::Event(back)) if back == message));
    }
}

/// Who waits for the outcome of a [`Call`](crate::backend::Call), and the id that it gave.
#[derive(Clone, Copy)]
pub(crate) enum Asker {
    Local(u64),
    Remote(crate::cluster::NodeId, u64),
}
