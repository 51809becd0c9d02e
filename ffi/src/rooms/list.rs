//! Lists of public rooms.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanternfish_core::crossplay::RoomQuery;

use super::LfRooms;
use super::requests::ask;
use crate::arguments::{check_reserved, optional_text, required, text};
use crate::handle::enter;
use crate::output::LfBuffer;
use crate::status::{Lf, find};

/// Which public rooms to list.
#[repr(C)]
pub struct LfQuery {
    /// The game's name.
    pub game: *const c_char,
    /// The game's version, or NULL. Only its rooms are listed.
    pub version: *const c_char,
    /// What the rooms' listed properties must be, as a JSON object; or NULL.
    pub filter: *const c_char,
    /// The data of the previous page's event, or NULL for the first page.
    pub after: *const c_char,
    /// The most rooms on a page, up to 100: 50.
    pub limit: u32,
    /// Whether to include rooms that are full, locked or closed by their start.
    pub all: bool,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// A room in a list.
#[repr(C)]
pub struct LfListedRoom {
    /// The seats that are taken or reserved.
    pub players: u8,
    /// How many seats it has.
    pub max_players: u8,
    /// Whether a match is running.
    pub started: bool,
    /// Whether newcomers are refused.
    pub locked: bool,
    /// Whether a join needs a password.
    pub has_password: bool,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// Asks for a page of public rooms, on a client whose config has `lists`. The answer is
/// `LF_EVENT_KIND_ROOM_LIST` or `LF_EVENT_KIND_REFUSED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_list(rooms: Option<&LfRooms>, query: Option<&LfQuery>) -> Lf {
    ask(rooms, |client| {
        let given = required(query, "query")?;
        check_reserved(&given.reserved, "query")?;
        let filter = optional_text(given.filter, "filter")?.unwrap_or("{}");
        let query = RoomQuery::new(text(given.game, "game")?).filter(filter);
        let mut request = query.request()?;
        request.version = optional_text(given.version, "version")?.map(Into::into);
        request.cursor = optional_text(given.after, "after")?.map(Into::into);
        (request.limit, request.all) = ((given.limit != 0).then_some(given.limit), given.all);
        Ok(client.list_rooms(request)?)
    })
}

/// Describes a room of the latest page, or returns `LF_NONE` past the last. `code` may be NULL, as may
/// `properties`, which gets a JSON object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_listed_room(
    rooms: Option<&LfRooms>,
    index: usize,
    room: Option<&mut MaybeUninit<LfListedRoom>>,
    code: Option<&mut LfBuffer>,
    properties: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let (state, out) = (enter(rooms)?, required(room, "room")?);
        let Some(room) = state.page.get(index) else {
            return Ok(false);
        };
        code.map_or(Ok(()), |out| out.fill(room.code.as_bytes()))?;
        properties.map_or(Ok(()), |out| out.fill(room.properties.as_str().as_bytes()))?;
        out.write(LfListedRoom {
            players: room.players,
            max_players: room.max_players,
            started: room.started,
            locked: room.locked,
            has_password: room.has_password,
            reserved: [0; 4],
        });
        Ok(true)
    })
}
