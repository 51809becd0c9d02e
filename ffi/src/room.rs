//! What the rooms client and the cross-play client both take and show.

use std::ffi::c_char;
use std::time::Duration;

use lanternfish_core::rooms::wire::{
    ClientMessage, Delivery, GameData, JoinRoom, Payload, Player, ServerMessage,
};
use lanternfish_core::rooms::{ClientConfig, RoomView};

use crate::arguments::{optional_text, required, text};
use crate::handle::Out;
use crate::output::{Described, LfBuffer, LfEventKind, id_text};
use crate::status::{Outcome, invalid};

/// Who is calling the rooms server.
#[repr(C)]
pub struct LfApp {
    /// The app, or NULL for `default`. Only clients of one app find each other's rooms.
    pub app_id: *const c_char,
    /// A token from the game's backend, or NULL.
    pub connect_token: *const c_char,
}

/// A request for a seat.
#[repr(C)]
pub struct LfJoin {
    /// The game's name.
    pub game: *const c_char,
    /// The code of a room that exists, or NULL to create one.
    pub code: *const c_char,
    /// The player's name.
    pub name: *const c_char,
    /// The room's password, or NULL.
    pub password: *const c_char,
    /// The seats of a new room.
    pub max_players: u8,
}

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
}

/// A seated player.
#[repr(C)]
pub struct LfMember {
    /// Its id.
    pub id: [c_char; 37],
    /// Whether it has authority.
    pub is_authority: bool,
    /// Whether it is ready to start.
    pub is_ready: bool,
    /// Cross-play: the round trip to it in nanoseconds, or 0 if that is not known.
    pub round_trip: u64,
}

pub(crate) unsafe fn apply_app(app: Option<&LfApp>, config: &mut ClientConfig) -> Outcome {
    let Some(app) = app else { return Ok(()) };
    if let Some(app_id) = optional_text(app.app_id, "app_id")? {
        config.app_id = app_id.into();
    }
    let token = optional_text(app.connect_token, "connect_token")?;
    config.connect_token = token.map(|token| String::from(token).into());
    Ok(())
}

pub(crate) unsafe fn join_request(join: Option<&LfJoin>) -> Outcome<JoinRoom> {
    let join = required(join, "join")?;
    let (game, name) = (text(join.game, "game")?, text(join.name, "name")?);
    let mut request = match optional_text(join.code, "code")? {
        Some(code) => JoinRoom::with_code(game, code, name),
        None => JoinRoom::create(game, name),
    };
    request.password = optional_text(join.password, "password")?.map(Into::into);
    request.max_players = Some(join.max_players).filter(|&seats| seats != 0);
    Ok(request)
}

pub(crate) fn delivery(class: u32, key: u32) -> Outcome<Delivery> {
    match class {
        _ if class == LfDelivery::Reliable as u32 => Ok(Delivery::Reliable),
        _ if class == LfDelivery::Latest as u32 => Ok(Delivery::Latest(key)),
        _ if class == LfDelivery::Volatile as u32 => Ok(Delivery::Volatile),
        _ => Err(invalid("delivery is not an LfDelivery")),
    }
}

pub(crate) unsafe fn message(json: *const c_char) -> Outcome<ClientMessage> {
    text(json, "json")?.parse().map_err(invalid)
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
    });
    Ok(true)
}

pub(crate) unsafe fn put_member(
    player: Option<&Player>,
    round_trip: Option<Duration>,
    out: Out<'_, LfMember>,
    name: Option<&mut LfBuffer>,
) -> Outcome<bool> {
    let out = required(out, "member")?;
    let Some(player) = player else {
        return Ok(false);
    };
    name.map_or(Ok(()), |name| name.fill(player.name.as_bytes()))?;
    out.write(LfMember {
        id: id_text(Some(player.id)),
        is_authority: player.is_authority,
        is_ready: player.is_ready,
        round_trip: round_trip.unwrap_or_default().as_nanos() as u64,
    });
    Ok(true)
}

pub(crate) fn describe_data(data: GameData<'_>) -> Described {
    Some(match data.payload {
        Payload::Json(text) => (LfEventKind::Json.about(data.from), text.into_owned().into()),
        Payload::MessagePack(bytes) => (LfEventKind::MessagePack.about(data.from), bytes.into()),
    })
}

pub(crate) fn describe_other(message: &ServerMessage) -> Described {
    let kind = message
        .error_code()
        .map_or(LfEventKind::Room, |_| LfEventKind::Refused);
    Some((kind.bare(), message.to_text().into()))
}
