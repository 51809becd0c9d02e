//! The cross-play client, on our sockets.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use lanternfish_core::crossplay::{Client, ClientConfig, Event, RequestError, To};
use lanternfish_core::rooms::wire::{ClientMessage, Operation, ServerMessage};
use lanternfish_mio::Player;

use crate::arguments::{optional_text, slice, text};
use crate::driven::{LfRemote, address, millis};
use crate::handle::{Handle, create, enter, free};
use crate::output::{Described, LfBuffer, LfEvent, LfEventKind, Pending};
use crate::room::{self, LfApp, LfJoin, LfMember, LfRoom};
use crate::status::{Lf, Outcome, call, find, invalid};

/// A player in a room that browsers and native builds share. It finds and keeps the best path.
pub struct LfPlayer(Mutex<PlayerState>);

pub(crate) struct PlayerState {
    player: Player,
    event: Pending<LfEvent>,
}

impl Handle for LfPlayer {
    type State = PlayerState;

    fn state(&self) -> &Mutex<PlayerState> {
        &self.0
    }
}

/// Starts to create or join a room. `app` may be NULL. It blocks only to look up a name. Call
/// `lf_player_poll_event` every frame; while the game is blocked, a thread keeps it in the room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_connect(
    app: Option<&LfApp>,
    join: Option<&LfJoin>,
    remote: Option<&LfRemote>,
    player: Option<&mut MaybeUninit<*mut LfPlayer>>,
) -> Lf {
    create(player, || {
        let mut config = ClientConfig::from(room::join_request(join)?);
        room::apply_app(app, &mut config.rooms)?;
        Ok(LfPlayer(Mutex::new(PlayerState {
            player: Player::connect(&address(remote)?, config)?,
            event: Pending::default(),
        })))
    })
}

/// Leaves the room and frees the handle, which may be NULL. It blocks while reliable messages are
/// being delivered; to avoid that, first close it and poll to the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_free(player: *mut LfPlayer) -> Lf {
    free(player)
}

/// Does the I/O and takes the next event, waiting up to `wait_ms` for one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_poll_event(
    player: Option<&LfPlayer>,
    wait_ms: u32,
    event: Option<&mut MaybeUninit<LfEvent>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(player)?;
        let next = || {
            let event = state.player.recv_timeout(millis(wait_ms))?;
            let name = match event {
                Some(Event::PeerJoined(id)) => state.player.room().and_then(|room| room.player(id)),
                _ => None,
            };
            Ok(event.map(|event| (event, name.map(|player| player.name.clone()))))
        };
        state.event.poll_event(event, buffer, next, describe)
    })
}

/// Sends to the player whose id is `to`, or with NULL to everyone else. A reliable message, of up to
/// 16 MiB, arrives once and in order; any other may have 16 KiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send(
    player: Option<&LfPlayer>,
    to: *const c_char,
    reliable: bool,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let to = match optional_text(to, "to")? {
            Some(id) => To::Player(id.parse().map_err(|_| invalid("to is not a player's id"))?),
            None => To::Everyone,
        };
        let (message, player) = (slice(data, length, "data")?, &mut enter(player)?.player);
        Ok(match reliable {
            true => player.send_reliable(to, message),
            false => player.send_unreliable(to, message),
        }?)
    })
}

/// Relays a JSON value to the rest of the room, spectators and players without cross-play included.
/// `delivery` is an `LfDelivery`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send_json(
    player: Option<&LfPlayer>,
    json: *const c_char,
    delivery: u32,
    key: u32,
) -> Lf {
    ask(player, |client| {
        Ok(client.send_data(text(json, "json")?, room::delivery(delivery, key)?)?)
    })
}

/// As the authority, saves the JSON value that the next authority inherits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_save_checkpoint(
    player: Option<&LfPlayer>,
    json: *const c_char,
) -> Lf {
    ask(player, |client| {
        Ok(client.save_checkpoint(text(json, "json")?).map(drop)?)
    })
}

/// Says whether this player is ready to start.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_set_ready(player: Option<&LfPlayer>, ready: bool) -> Lf {
    ask(player, |client| Ok(client.set_ready(ready).map(drop)?))
}

/// Sends `StartGame`, `AuthorityRequest` or a moderating `RoomOperation`, written as in the protocol.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_request(player: Option<&LfPlayer>, json: *const c_char) -> Lf {
    use ClientMessage::*;
    ask(player, |client| {
        Ok(match room::message(json)? {
            StartGame => client.start_game().map(drop),
            AuthorityRequest { become_authority } => {
                client.request_authority(become_authority).map(drop)
            }
            RoomOperation {
                operation: Operation::Moderation(it),
                ..
            } => client.moderate(it),
            _ => return Err(invalid("a cross-play client does not take this message")),
        }?)
    })
}

/// Answers `LF_EVENT_KIND_TOKEN_NEEDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_set_connect_token(
    player: Option<&LfPlayer>,
    token: *const c_char,
) -> Lf {
    ask(player, |client| {
        text(token, "token").map(|token| client.set_connect_token(token.into()))
    })
}

/// Leaves the room, once the reliable messages are acknowledged or 2 s pass with no progress.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_close(player: Option<&LfPlayer>) -> Lf {
    call(|| enter(player).map(|mut state| state.player.request_at(Client::close)))
}

/// Describes the room, or returns `LF_NONE` outside one. `code` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_room(
    player: Option<&LfPlayer>,
    room: Option<&mut MaybeUninit<LfRoom>>,
    code: Option<&mut LfBuffer>,
) -> Lf {
    find(|| room::put_room(enter(player)?.player.room(), room, code))
}

/// Describes a seated player, or returns `LF_NONE` past the last. `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_member(
    player: Option<&LfPlayer>,
    index: usize,
    member: Option<&mut MaybeUninit<LfMember>>,
    name: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let client = &enter(player)?.player;
        let seated = client.room().and_then(|room| room.players.get(index));
        let peer = client
            .peers()
            .find(|peer| Some(peer.id) == seated.map(|it| it.id));
        room::put_member(seated, peer.and_then(|peer| peer.round_trip), member, name)
    })
}

fn ask(player: Option<&LfPlayer>, request: impl FnOnce(&mut Client) -> Outcome) -> Lf {
    call(|| enter(player)?.player.request(request))
}

fn describe((event, name): (Event, Option<String>)) -> Described {
    use LfEventKind as Kind;
    let (event, text) = match event {
        Event::Message {
            from,
            reliable,
            payload,
            ..
        } => {
            return Some((
                LfEvent {
                    reliable,
                    ..Kind::Message.about(from)
                },
                payload,
            ));
        }
        Event::Data(data) => return room::describe_data(data),
        Event::Room(message) => return room::describe_other(&message),
        Event::Response {
            request,
            result: Err(RequestError::Refused { code, reason }),
        } => {
            let (id, reason, error_code) = (request.0, Some(reason), Some(code));
            return room::describe_other(&ServerMessage::Response {
                id,
                reason,
                error_code,
            });
        }
        Event::Joined { me, code } => (Kind::Joined.about(me), Some(code)),
        Event::Interrupted => (Kind::Interrupted.bare(), None),
        Event::PathChanged(path) => (Kind::PathChanged.bare(), path.map(|path| path.to_string())),
        Event::PeerJoined(id) => (Kind::PeerJoined.about(id), name),
        Event::PeerLeft(id) => (Kind::PeerLeft.about(id), None),
        Event::HostChanged(id) => (Kind::HostChanged.about(id), None),
        Event::Checkpoint(state) => (Kind::Checkpoint.bare(), Some(state.as_str().into())),
        Event::Gap { from } => (Kind::Gap.about(from), None),
        Event::ConnectTokenNeeded => (Kind::TokenNeeded.bare(), None),
        Event::Closed(reason) => (Kind::Closed.bare(), Some(reason.to_string())),
        _ => return None,
    };
    Some((event, text.unwrap_or_default().into()))
}
