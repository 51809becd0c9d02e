//! What a game reads of its player and its room.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanternfish_core::crossplay::{Progress, RoomView};
use lanternfish_core::rooms::wire::Uuid;
use serde_json::json;

use super::members::Members;
use super::{Driver, LfMemberHandle, LfPath, LfPlayer, PlayerState};
use crate::arguments::{player_id, required};
use crate::handle::{Out, enter};
use crate::output::LfBuffer;
use crate::reason::LfReason;
use crate::room::{self, LfMember, LfProgress, LfRoom};
use crate::status::{Lf, Outcome, call, find};

/// How a player stands. What is not known is zero.
#[repr(C)]
pub struct LfPlayerStatus {
    /// This player.
    pub me: LfMemberHandle,
    /// The host, unless the role is vacant.
    pub host: LfMemberHandle,
    /// Whether the game may act as the host now. No two players are ever told so at once.
    pub is_host: bool,
    /// Whether the room's socket is open and ready.
    pub is_connected: bool,
    /// The code of the server's latest close frame.
    pub close_code: u16,
    /// Why the player has stopped, once it has.
    pub close_reason: LfReason,
    /// What carries its messages to the server.
    pub path: LfPath,
    /// The number of its latest request.
    pub last_request: u32,
    /// The room's clock, in microseconds since 1970. It is the same for every member, and never runs
    /// backwards.
    pub time_us: u64,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// Reports on the player. On your sockets, that is as of the last `now` that you gave.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_status(
    player: Option<&LfPlayer>,
    status: Option<&mut MaybeUninit<LfPlayerStatus>>,
) -> Lf {
    call(|| {
        let (state, out) = (&mut *enter(player)?, required(status, "status")?);
        // `Player` allows for a sleep of the system, which ends a host's lease.
        let host = match &state.driver {
            Driver::ByEngine(client, _) => client.host(),
            Driver::ByUs(player) => player.host(),
        };
        let mut handle = |id: Option<Uuid>| id.map_or(0, |id| state.members.handle(id));
        out.write(state.driver.request(|client, now| LfPlayerStatus {
            me: handle(client.me()),
            host: handle(host),
            is_host: host.is_some() && host == client.me(),
            is_connected: client.is_connected(),
            close_code: client.close_code().unwrap_or(0),
            close_reason: client.close_reason().map_or(LfReason::None, Into::into),
            path: client.path().into(),
            last_request: state.last_request,
            time_us: client.time(now).unwrap_or_default().as_micros() as u64,
            reserved: [0; 4],
        }));
        Ok(())
    })
}

/// Describes the room, or returns `LF_NONE` outside one. `code` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_room(
    player: Option<&LfPlayer>,
    room: Option<&mut MaybeUninit<LfRoom>>,
    code: Option<&mut LfBuffer>,
) -> Lf {
    find(|| room::put_room(enter(player)?.driver.room(), room, code))
}

/// Describes a seated player, or returns `LF_NONE` past the last. `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_member(
    player: Option<&LfPlayer>,
    index: usize,
    member: Option<&mut MaybeUninit<LfMember>>,
    name: Option<&mut LfBuffer>,
) -> Lf {
    find(|| enter(player)?.put_member(|room| Some(room.players.get(index)?.id), member, name))
}

/// As `lf_player_member`, for spectators.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_spectator(
    player: Option<&LfPlayer>,
    index: usize,
    member: Option<&mut MaybeUninit<LfMember>>,
    name: Option<&mut LfBuffer>,
) -> Lf {
    find(|| enter(player)?.put_member(|room| Some(room.spectators.get(index)?.id), member, name))
}

/// As `lf_player_member`, by handle. It returns `LF_NONE` for someone who has left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_find_member(
    player: Option<&LfPlayer>,
    handle: LfMemberHandle,
    member: Option<&mut MaybeUninit<LfMember>>,
    name: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(player)?;
        let id = state.members.id(handle)?;
        state.put_member(|_| Some(id), member, name)
    })
}

/// Gives the handle for a player's id, such as one from a message or a checkpoint.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_handle_of(
    player: Option<&LfPlayer>,
    id: *const c_char,
    handle: Option<&mut MaybeUninit<LfMemberHandle>>,
) -> Lf {
    call(|| {
        required(handle, "handle")?.write(enter(player)?.members.handle(player_id(id, "id")?));
        Ok(())
    })
}

/// Gives the room's properties as a JSON object, or returns `LF_NONE` outside a room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_properties(
    player: Option<&LfPlayer>,
    json: Option<&mut LfBuffer>,
) -> Lf {
    put_text(player, json, |room, _| {
        Ok(Some(json!(*room.properties).to_string()))
    })
}

/// Gives one of the keys that lists show, or returns `LF_NONE` past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_listed_key(
    player: Option<&LfPlayer>,
    index: usize,
    key: Option<&mut LfBuffer>,
) -> Lf {
    put_text(player, key, |room, _| {
        Ok(room.info.listed.get(index).cloned())
    })
}

/// Gives a member's properties as a JSON object, or returns `LF_NONE` unless it is seated with cross-play.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_member_properties(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    json: Option<&mut LfBuffer>,
) -> Lf {
    put_text(player, json, |room, members| {
        let member = room.member(members.id(member)?);
        Ok(member.map(|it| json!(*it.properties).to_string()))
    })
}

/// The same for its user: its connect token's `sub`, or a value derived from its `identity`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_member_user(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    user: Option<&mut LfBuffer>,
) -> Lf {
    put_text(player, user, |room, members| {
        Ok(room
            .member(members.id(member)?)
            .map(|it| it.user.to_string()))
    })
}

/// Gives the secret text for `LfJoin.credentials`, or returns `LF_NONE` outside a room. Save it at each
/// `LF_EVENT_KIND_JOINED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_credentials(
    player: Option<&LfPlayer>,
    credentials: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let found = (enter(player)?.driver).request(|client, _| client.credentials());
        required(credentials, "buffer")?.fill_if_found(found.map(|it| it.to_string()))
    })
}

unsafe fn put_text(
    player: Option<&LfPlayer>,
    out: Option<&mut LfBuffer>,
    read: impl FnOnce(&RoomView, &Members) -> Outcome<Option<String>>,
) -> Lf {
    find(|| {
        let state = enter(player)?;
        let found = (state.driver.room()).map_or(Ok(None), |room| read(room, &state.members))?;
        required(out, "buffer")?.fill_if_found(found)
    })
}

impl PlayerState {
    unsafe fn put_member(
        &mut self,
        pick: impl FnOnce(&RoomView) -> Option<Uuid>,
        out: Out<'_, LfMember>,
        name: Option<&mut LfBuffer>,
    ) -> Outcome<bool> {
        let found = (self.driver.room()).and_then(|room| Some((room, pick(room)?)));
        let (Some(out), Some((_, id))) = (room::put_member(found, out, name)?, found) else {
            return Ok(false);
        };
        out.handle = self.members.handle(id);
        let peer = match &self.driver {
            Driver::ByEngine(client, _) => client.peers().find(|peer| peer.id == id),
            Driver::ByUs(player) => player.peers().find(|peer| peer.id == id),
        };
        if let Some(peer) = peer {
            let progress = |it: Option<Progress>| {
                it.map_or_else(LfProgress::default, |Progress { done, total }| LfProgress {
                    done,
                    total,
                })
            };
            out.path = peer.path.into();
            out.round_trip = peer.round_trip.unwrap_or_default().as_nanos() as u64;
            (out.is_peer, out.loss, out.unacknowledged) = (true, peer.loss, peer.unacknowledged);
            (out.sending, out.receiving) = (progress(peer.sending), progress(peer.receiving));
        }
        Ok(true)
    }
}
