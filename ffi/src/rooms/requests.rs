//! What a game asks of the rooms server.

use std::ffi::c_char;

use lanternfish_core::rooms::wire::{
    ClientMessage, JoinAsSpectator, Moderation, Operation, Transport,
};
use lanternfish_core::rooms::{Client, ClientError};

use super::LfRooms;
use crate::arguments::{choice, optional_text, player_id, slice, text};
use crate::handle::enter;
use crate::join::{LfJoin, rooms_request};
use crate::room;
use crate::status::{Lf, Outcome, call, invalid};

/// What a room's authority can do.
#[repr(C)]
pub enum LfModeration {
    /// Removes the player with this id.
    Kick,
    /// Removes the player with this id, and keeps it out.
    Ban,
    /// Lifts the ban on this id.
    Unban,
    /// Hands authority to the player with this id.
    TransferAuthority,
    /// Replaces the room's code.
    RegenerateCode,
    /// Sets this password, or with NULL removes it.
    SetPassword,
}

/// How the players of a room reach each other.
#[repr(C)]
pub enum LfTransport {
    /// The room's WebSockets.
    Relay,
    /// The game's own connections to the host's address.
    Direct,
    /// WebRTC data channels.
    Webrtc,
}

/// Asks for a seat, as soon as the handshake is done. The answer is `LF_EVENT_KIND_JOINED` or
/// `LF_EVENT_KIND_REFUSED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_join(rooms: Option<&LfRooms>, join: Option<&LfJoin>) -> Lf {
    ask(rooms, |client| Ok(client.join(rooms_request(join)?)?))
}

/// Says whether this player is ready to start.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_set_ready(rooms: Option<&LfRooms>, ready: bool) -> Lf {
    ask(rooms, |client| Ok(client.set_ready(ready)?))
}

/// Relays a JSON value to the rest of the room. `delivery` is an `LfDelivery`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_send_json(
    rooms: Option<&LfRooms>,
    json: *const c_char,
    delivery: u32,
    key: u32,
) -> Lf {
    ask(rooms, |client| {
        Ok(client.send_json(text(json, "json")?, room::delivery(delivery, key)?)?)
    })
}

/// Relays a MessagePack value to the rest of the room, reliably.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_send_message_pack(
    rooms: Option<&LfRooms>,
    data: *const u8,
    length: usize,
) -> Lf {
    ask(rooms, |client| {
        Ok(client.send_message_pack(slice(data, length, "data")?)?)
    })
}

/// Asks to watch the room with this code. `password` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_spectate(
    rooms: Option<&LfRooms>,
    game: *const c_char,
    code: *const c_char,
    name: *const c_char,
    password: *const c_char,
) -> Lf {
    ask(rooms, |client| {
        Ok(client.spectate(JoinAsSpectator {
            game_name: text(game, "game")?.into(),
            room_code: text(code, "code")?.into(),
            spectator_name: text(name, "name")?.into(),
            password: optional_text(password, "password")?.map(Into::into),
        })?)
    })
}

/// Leaves the room, as a player or a spectator.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_leave(rooms: Option<&LfRooms>) -> Lf {
    ask(rooms, |client| Ok(client.leave()?))
}

/// Starts the game. Everyone must be ready, and only the authority may, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_start_game(rooms: Option<&LfRooms>) -> Lf {
    ask(rooms, |client| Ok(client.start_game()?))
}

/// Claims authority, or releases it.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_request_authority(
    rooms: Option<&LfRooms>,
    become_authority: bool,
) -> Lf {
    ask(rooms, |client| {
        Ok(client.request_authority(become_authority)?)
    })
}

/// Acts as the authority. `action` is an `LfModeration`, which says what `argument` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_moderate(
    rooms: Option<&LfRooms>,
    action: u32,
    argument: *const c_char,
) -> Lf {
    use {LfModeration::*, Moderation as Wire};
    ask(rooms, |client| {
        let id = || player_id(argument, "argument");
        let actions = [
            Kick,
            Ban,
            Unban,
            TransferAuthority,
            RegenerateCode,
            SetPassword,
        ];
        Ok(client.moderate(match choice(action, actions, "action")? {
            Kick => Wire::KickPlayer { player_id: id()? },
            Ban => Wire::BanPlayer { player_id: id()? },
            Unban => Wire::UnbanPlayer { player_id: id()? },
            TransferAuthority => Wire::TransferAuthority { player_id: id()? },
            RegenerateCode => Wire::RegenerateRoomCode,
            SetPassword => Wire::SetRoomAccess {
                password: optional_text(argument, "argument")?.map(Into::into),
            },
        })?)
    })
}

/// Passes a JSON value from your WebRTC library, such as an offer, to the player whose id is `to`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_signal(
    rooms: Option<&LfRooms>,
    to: *const c_char,
    json: *const c_char,
) -> Lf {
    ask(rooms, |client| {
        let signal = text(json, "json")?.parse().map_err(invalid)?;
        Ok(client.signal(player_id(to, "to")?, signal)?)
    })
}

/// Tells the other players whether an `LfTransport` works.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_report_transport(
    rooms: Option<&LfRooms>,
    transport: u32,
    connected: bool,
) -> Lf {
    use Transport::*;
    ask(rooms, |client| {
        let transport = choice(transport, [Relay, Direct, Webrtc], "transport")?;
        Ok(client.report_transport(transport, connected)?)
    })
}

/// Says how this player can be reached: a JSON object with a `type`, such as `direct` with a `host` and
/// a `port`. `lf_json_from_properties` can write it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_provide_connection_info(
    rooms: Option<&LfRooms>,
    json: *const c_char,
) -> Lf {
    ask(rooms, |client| {
        let info = serde_json::from_str(text(json, "json")?).map_err(invalid)?;
        Ok(client.provide_connection_info(info)?)
    })
}

/// Makes a request that is written as the protocol's message: `{"type":"StartGame"}`, for example.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_request(rooms: Option<&LfRooms>, json: *const c_char) -> Lf {
    ask(rooms, |client| {
        let sent = dispatch(client, room::message(json)?);
        Ok(sent.ok_or_else(|| {
            invalid("this message has a call of its own, or is the client's to send")
        })??)
    })
}

fn dispatch(client: &mut Client, message: ClientMessage) -> Option<Result<(), ClientError>> {
    use ClientMessage::*;
    Some(match message {
        JoinRoom(request) => client.join(request),
        JoinAsSpectator(request) => client.spectate(request),
        LeaveRoom | LeaveSpectator => client.leave(),
        StartGame => client.start_game(),
        AuthorityRequest { become_authority } => client.request_authority(become_authority),
        ProvideConnectionInfo { connection_info } => {
            client.provide_connection_info(connection_info)
        }
        Signal { to, signal, .. } => client.signal(to, signal),
        TransportStatus {
            transport,
            connected,
        } => client.report_transport(transport, connected),
        RoomOperation {
            operation: Operation::Moderation(it),
            ..
        } => client.moderate(it),
        _ => return None,
    })
}

/// Answers `LF_EVENT_KIND_TOKEN_NEEDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_set_connect_token(
    rooms: Option<&LfRooms>,
    token: *const c_char,
) -> Lf {
    ask(rooms, |client| {
        text(token, "token").map(|token| client.set_connect_token(token.into()))
    })
}

pub(super) fn ask(rooms: Option<&LfRooms>, request: impl FnOnce(&mut Client) -> Outcome) -> Lf {
    call(|| enter(rooms)?.client.request(|client, _| request(client)))
}
