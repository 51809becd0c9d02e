//! What a game asks of its room.

use std::ffi::c_char;

use lanternfish_core::crossplay::{Activity, Client, ClientError, RequestId};
use lanternfish_core::rooms::wire::{ClientMessage, Operation, Uuid};

use super::{Driver, LfMemberHandle, LfPlayer};
use crate::arguments::{choice, optional_text, slice, text};
use crate::handle::enter;
use crate::room;
use crate::status::{Lf, Outcome, call, invalid};

/// How the game is doing.
#[repr(C)]
pub enum LfActivity {
    /// It is running.
    Active,
    /// It is about to block, as in a level load. On our sockets this is noticed without a call.
    Paused,
    /// It is about to be suspended, so a host gives up the role.
    Frozen,
}

/// Says whether this player is ready to start. This is a request, as are the calls down to
/// `lf_player_transfer_host`: each waits through an outage, takes effect once, and ends in one
/// `LF_EVENT_KIND_RESPONSE`. `LfPlayerStatus.last_request` has its number.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_ready(player: Option<&LfPlayer>, ready: bool) -> Lf {
    submit(player, |client| Ok(client.set_ready(ready)?))
}

/// Writes this player's properties, from a JSON object. Unless `expected` is NULL, it does so only if
/// that object's keys have those values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_player_properties(
    player: Option<&LfPlayer>,
    changes: *const c_char,
    expected: *const c_char,
) -> Lf {
    submit(player, |client| {
        let expected = optional_text(expected, "expected")?.unwrap_or("{}");
        Ok(client.set_player_properties_if(text(changes, "changes")?, expected)?)
    })
}

/// Claims the room's vacant authority, or releases it. The host stays the host.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_request_authority(
    player: Option<&LfPlayer>,
    become_authority: bool,
) -> Lf {
    submit(player, |client| {
        Ok(client.request_authority(become_authority)?)
    })
}

/// As the host, writes the room's properties, as `lf_player_set_player_properties` does its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_properties(
    player: Option<&LfPlayer>,
    changes: *const c_char,
    expected: *const c_char,
) -> Lf {
    submit(player, |client| {
        let expected = optional_text(expected, "expected")?.unwrap_or("{}");
        Ok(client.set_properties_if(text(changes, "changes")?, expected)?)
    })
}

/// As the host, saves the JSON value that the next host inherits, of up to 256 KiB. If it replaces one
/// that is still waiting to be sent, it takes that one's number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_save_checkpoint(
    player: Option<&LfPlayer>,
    json: *const c_char,
) -> Lf {
    submit(player, |client| {
        Ok(client.save_checkpoint(text(json, "json")?)?)
    })
}

/// As the host, starts the match if everyone is ready.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_start_game(player: Option<&LfPlayer>) -> Lf {
    submit(player, |client| Ok(client.start_game()?))
}

/// As the host, starts the match without waiting for the unready.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_start_game_now(player: Option<&LfPlayer>) -> Lf {
    submit(player, |client| Ok(client.start_game_now()?))
}

/// As the host, returns everyone to the lobby, after the reliable messages sent so far.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_end_game(player: Option<&LfPlayer>) -> Lf {
    submit(player, |client| Ok(client.end_game()?))
}

/// As the host, refuses newcomers or lets them in again.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_locked(player: Option<&LfPlayer>, locked: bool) -> Lf {
    submit(player, |client| Ok(client.set_locked(locked)?))
}

/// As the host, says whether the room is listed and matched.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_public(player: Option<&LfPlayer>, is_public: bool) -> Lf {
    submit(player, |client| Ok(client.set_public(is_public)?))
}

/// As the host, says whether the room is still matched after the start.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_late_joins(player: Option<&LfPlayer>, late_joins: bool) -> Lf {
    submit(player, |client| Ok(client.set_late_joins(late_joins)?))
}

/// As the host, names all the properties that lists show and filters see.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_listed(
    player: Option<&LfPlayer>,
    keys: *const *const c_char,
    count: usize,
) -> Lf {
    submit(player, |client| {
        let keys = slice(keys, count, "keys")?
            .iter()
            .map(|&key| text(key, "a key"));
        Ok(client.set_listed(&keys.collect::<Outcome<Vec<_>>>()?)?)
    })
}

/// As the host, sets the room's password, or with NULL removes it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_password(
    player: Option<&LfPlayer>,
    password: *const c_char,
) -> Lf {
    submit(player, |client| {
        Ok(client.set_password(optional_text(password, "password")?)?)
    })
}

/// As the host, replaces the room's code.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_regenerate_code(player: Option<&LfPlayer>) -> Lf {
    submit(player, |client| Ok(client.regenerate_code()?))
}

/// As the host, removes a player, after the reliable messages sent to it so far. It is shown `reason`,
/// which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_kick(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    reason: *const c_char,
) -> Lf {
    remove(player, member, reason, Client::kick)
}

/// As `lf_player_kick`, and keeps its user out of the room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_ban(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    reason: *const c_char,
) -> Lf {
    remove(player, member, reason, Client::ban)
}

/// As `lf_player_ban`, and keeps out everyone at its address too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_ban_address(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    reason: *const c_char,
) -> Lf {
    remove(player, member, reason, Client::ban_address)
}

/// As the host, lifts a ban.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_unban(player: Option<&LfPlayer>, member: LfMemberHandle) -> Lf {
    submit_about(player, member, |client, id| Ok(client.unban(id)?))
}

/// As the host, hands the role to a peer that is responding.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_transfer_host(player: Option<&LfPlayer>, member: LfMemberHandle) -> Lf {
    submit_about(player, member, |client, id| Ok(client.transfer_host(id)?))
}

/// Sends `StartGame`, `AuthorityRequest` or a moderating `RoomOperation`, written as in the protocol.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_request(player: Option<&LfPlayer>, json: *const c_char) -> Lf {
    use ClientMessage::*;
    match room::message(json) {
        Ok(StartGame) => lf_player_start_game(player),
        Ok(AuthorityRequest { become_authority }) => {
            lf_player_request_authority(player, become_authority)
        }
        other => call(|| match other? {
            RoomOperation {
                operation: Operation::Moderation(it),
                ..
            } => Ok(enter(player)?
                .driver
                .request(|client, _| client.moderate(it))?),
            _ => Err(invalid("a cross-play client does not take this message")),
        }),
    }
}

/// Answers `LF_EVENT_KIND_TOKEN_NEEDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_connect_token(
    player: Option<&LfPlayer>,
    token: *const c_char,
) -> Lf {
    call(|| {
        let token = text(token, "token")?.into();
        (enter(player)?.driver).request(|client, _| client.set_connect_token(token));
        Ok(())
    })
}

/// Says how the game is doing, until the next such call. `activity` is an `LfActivity`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_activity(player: Option<&LfPlayer>, activity: u32) -> Lf {
    use Activity::*;
    call(|| {
        let activity = choice(activity, [Active, Paused, Frozen], "activity")?;
        match &mut enter(player)?.driver {
            Driver::ByEngine(client, now) => client.set_activity(*now, activity),
            Driver::ByUs(player) => player.set_activity(activity),
        }
        Ok(())
    })
}

fn submit(
    player: Option<&LfPlayer>,
    request: impl FnOnce(&mut Client) -> Outcome<RequestId>,
) -> Lf {
    call(|| {
        let state = &mut *enter(player)?;
        state.last_request = state.driver.request(|client, _| request(client))?.0;
        Ok(())
    })
}

fn submit_about(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    request: impl FnOnce(&mut Client, Uuid) -> Outcome<RequestId>,
) -> Lf {
    let id = enter(player).and_then(|state| state.members.id(member));
    submit(player, |client| request(client, id?))
}

unsafe fn remove(
    player: Option<&LfPlayer>,
    member: LfMemberHandle,
    reason: *const c_char,
    request: fn(&mut Client, Uuid, &str) -> Result<RequestId, ClientError>,
) -> Lf {
    submit_about(player, member, |client, id| {
        let reason = optional_text(reason, "reason")?.unwrap_or_default();
        Ok(request(client, id, reason)?)
    })
}
