//! What the rooms client and the cross-play client both show.

use std::ffi::c_char;

use lanternfish_core::crossplay::PeerPath;
use lanternfish_core::rooms::RoomView;
use lanternfish_core::rooms::wire::{
    ClientMessage, Delivery, GameData, Payload, ServerMessage, Uuid,
};

use crate::arguments::{choice, required, text};
use crate::event::LfEventKind;
use crate::handle::Out;
use crate::output::{Described, LfBuffer, id_text};
use crate::player::LfMemberHandle;
use crate::status::{Outcome, invalid};

/// What may happen to game data whose recipient has fallen behind.
#[repr(C)]
pub enum LfDelivery {
    /// It arrives, or the recipient is closed.
    Reliable,
    /// The sender's next message with the same key replaces it.
    Latest,
    /// It is the first to be dropped.
    Volatile,
}

/// A room.
#[repr(C)]
pub struct LfRoom {
    /// This client's id.
    pub me: [c_char; 37],
    /// Whether the game has started.
    pub started: bool,
    /// How many players are seated.
    pub players: usize,
    /// How many are watching.
    pub spectators: usize,
    /// How many seats it has.
    pub max_players: u8,
    /// Cross-play: whether it is listed and matched.
    pub is_public: bool,
    /// Cross-play: whether newcomers are refused.
    pub locked: bool,
    /// Cross-play: whether it is still matched after the start.
    pub late_joins: bool,
    /// Cross-play: how many matches have started in it.
    pub matches: u32,
    /// Cross-play: when the running match started, on the clock of `LfPlayerStatus.time_us`; or 0.
    pub started_at_us: u64,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// What carries the messages to one peer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfPeerPath {
    /// The server.
    Relay,
    /// A link with nothing between the two players.
    Direct,
    /// A link through a TURN server.
    Turn,
}

impl From<PeerPath> for LfPeerPath {
    fn from(path: PeerPath) -> Self {
        match path {
            PeerPath::Direct => Self::Direct,
            PeerPath::Turn => Self::Turn,
            _ => Self::Relay,
        }
    }
}

/// How far a reliable message of more than 16 KiB has come. With no such message it is zero.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct LfProgress {
    /// The bytes that have arrived.
    pub done: usize,
    /// Its length.
    pub total: usize,
}

/// A seated player or a spectator. Only an `LfPlayer` sets the fields after `is_ready`.
#[repr(C)]
pub struct LfMember {
    /// Its id.
    pub id: [c_char; 37],
    /// Whether it has authority.
    pub is_authority: bool,
    /// Whether it is ready to start.
    pub is_ready: bool,
    /// The round trip to it in nanoseconds, or 0 if that is not known.
    pub round_trip: u64,
    /// Its handle.
    pub handle: LfMemberHandle,
    /// With cross-play, a number from 2 to 254 that is the same for everyone. A later player may get it.
    pub number: u8,
    /// Whether it is another player with cross-play, to whom messages can be sent.
    pub is_peer: bool,
    /// Whether it is not responding.
    pub is_away: bool,
    /// The share of recent packets to it that were lost, from 0 to 1.
    pub loss: f32,
    /// What carries the messages to it.
    pub path: LfPeerPath,
    /// Bytes of reliable messages that it has yet to acknowledge.
    pub unacknowledged: usize,
    /// The large message that is on its way to it.
    pub sending: LfProgress,
    /// The same for a message from it.
    pub receiving: LfProgress,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

pub(crate) fn delivery(class: u32, key: u32) -> Outcome<Delivery> {
    use Delivery::*;
    choice(class, [Reliable, Latest(key), Volatile], "delivery")
}

pub(crate) fn name(room: &RoomView, id: Uuid) -> Option<&str> {
    let spectator = || room.spectators.iter().find(|it| it.id == id);
    let seated = room.player(id).map(|it| it.name.as_str());
    seated.or_else(|| spectator().map(|it| it.name.as_str()))
}

pub(crate) unsafe fn put_room(
    room: Option<&RoomView>,
    out: Out<'_, LfRoom>,
    code: Option<&mut LfBuffer>,
) -> Outcome<bool> {
    let out = required(out, "room")?;
    let Some(room) = room else { return Ok(false) };
    code.map_or(Ok(()), |code| code.fill(room.code.as_bytes()))?;
    out.write(LfRoom {
        me: id_text(Some(room.me)),
        started: room.started,
        players: room.players.len(),
        spectators: room.spectators.len(),
        max_players: room.max_players,
        is_public: room.info.public,
        locked: room.info.locked,
        late_joins: room.info.late_joins,
        matches: room.info.matches,
        started_at_us: room.info.started_at_us.unwrap_or(0),
        reserved: [0; 4],
    });
    Ok(true)
}

/// Writes what the room knows of someone, and returns it for a player to add to.
pub(crate) unsafe fn put_member<'a>(
    found: Option<(&RoomView, Uuid)>,
    out: Out<'a, LfMember>,
    name_out: Option<&mut LfBuffer>,
) -> Outcome<Option<&'a mut LfMember>> {
    let out = required(out, "member")?;
    let named = found.and_then(|(room, id)| Some((room, id, name(room, id)?)));
    let Some((room, id, name)) = named else {
        return Ok(None);
    };
    name_out.map_or(Ok(()), |out| out.fill(name.as_bytes()))?;
    let mut peers = room.relay_roster.iter().flat_map(|it| &it.peers);
    Ok(Some(
        out.write(LfMember {
            id: id_text(Some(id)),
            is_authority: room.authority() == Some(id),
            is_ready: room.player(id).is_some_and(|it| it.is_ready),
            round_trip: 0,
            handle: 0,
            number: peers
                .find(|it| it.player_id == id)
                .map_or(0, |it| it.client_id),
            is_peer: false,
            is_away: room.is_away(id),
            loss: 0.0,
            path: LfPeerPath::Relay,
            unacknowledged: 0,
            sending: LfProgress::default(),
            receiving: LfProgress::default(),
            reserved: [0; 4],
        }),
    ))
}

pub(crate) unsafe fn message(json: *const c_char) -> Outcome<ClientMessage> {
    text(json, "json")?.parse().map_err(invalid)
}

pub(crate) fn describe_data(data: GameData<'_>) -> Described {
    Some(match data.payload {
        Payload::Json(text) => (LfEventKind::Json.about(data.from), text.into_owned().into()),
        Payload::MessagePack(bytes) => (LfEventKind::MessagePack.about(data.from), bytes.into()),
    })
}

pub(crate) fn describe_other(message: &ServerMessage) -> Described {
    match message.error_code() {
        Some(code) => LfEventKind::Refused.because(code.into(), message.to_text()),
        None => Some((LfEventKind::Room.bare(), message.to_text().into())),
    }
}
