//! The rooms client.

use std::collections::VecDeque;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use lanternfish_core::rooms::wire::{
    ClientMessage, Encoding, Operation, ServerMessage, Topology, Transport,
};
use lanternfish_core::rooms::{Client, ClientConfig, ClientError, ClientEvent, Transmit};
use lanternfish_core::{Frame, Time};
use lanternfish_mio::{MioReactor, Polled, RoomsEvent};
use lanternfish_runtime::client::RoomsConnection;

use crate::arguments::{self, frame, slice, text};
use crate::driven::{Driven, LfRemote, address};
use crate::handle::{Handle, create, enter, free};
use crate::output::{Described, LfBuffer, LfEvent, LfEventKind, LfTransmit, Pending, put_deadline};
use crate::room::{self, LfApp, LfJoin, LfMember, LfRoom};
use crate::status::{Lf, Outcome, call, find, invalid};

/// A rooms client's settings.
#[repr(C)]
pub struct LfRoomsConfig {
    /// Who is calling.
    pub app: LfApp,
    /// Whether game data is MessagePack, rather than JSON.
    pub message_pack: bool,
    /// Whether the game can follow plans for WebRTC, in a mesh or a star.
    pub webrtc: bool,
}

/// A client of the rooms protocol, which takes its seat back by itself after losing its socket.
pub struct LfRooms(Mutex<RoomsState>);

pub(crate) struct RoomsState {
    client: Driven<RoomsConnection<MioReactor>>,
    /// On the engine's socket: game data, and the events that came before it.
    received: VecDeque<RoomsEvent>,
    event: Pending<LfEvent>,
    transmit: Pending<LfTransmit>,
}

impl Handle for LfRooms {
    type State = RoomsState;

    fn state(&self) -> &Mutex<RoomsState> {
        &self.0
    }
}

impl LfRooms {
    fn new(client: Driven<RoomsConnection<MioReactor>>) -> Self {
        Self(Mutex::new(RoomsState {
            client,
            received: VecDeque::new(),
            event: Pending::default(),
            transmit: Pending::default(),
        }))
    }
}

unsafe fn settings(given: Option<&LfRoomsConfig>) -> Outcome<ClientConfig> {
    let mut config = ClientConfig::default();
    room::apply_app(given.map(|given| &given.app), &mut config)?;
    if given.is_some_and(|given| given.message_pack) {
        config.encoding = Encoding::MessagePack;
    }
    if given.is_some_and(|given| given.webrtc) {
        config.transports = vec![Transport::Webrtc];
        config.topologies = vec![Topology::Mesh, Topology::Host];
    }
    Ok(config)
}

/// Starts a rooms client on our WebSocket. `config` may be NULL. It blocks only to look up a name,
/// and has no thread: call `lf_rooms_poll_event` every frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_connect(
    config: Option<&LfRoomsConfig>,
    remote: Option<&LfRemote>,
    rooms: Option<&mut MaybeUninit<*mut LfRooms>>,
) -> Lf {
    create(rooms, || {
        let polled = Polled::connect(&address(remote)?, settings(config)?)?;
        Ok(LfRooms::new(Driven::ByUs(polled)))
    })
}

/// Starts a rooms client on a WebSocket of yours, to `/v3/ws`, which it will ask you to dial. `config`
/// may be NULL. After any call on it, drain `lf_rooms_poll_transmit` and `lf_rooms_poll_event`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_new(
    config: Option<&LfRoomsConfig>,
    seed: *const u8,
    rooms: Option<&mut MaybeUninit<*mut LfRooms>>,
) -> Lf {
    create(rooms, || {
        let client = Client::new(settings(config)?, arguments::seed(seed)?);
        Ok(LfRooms::new(Driven::ByEngine(client, Time::ZERO)))
    })
}

/// Frees the handle, which may be NULL. On our socket it says goodbye first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_free(rooms: *mut LfRooms) -> Lf {
    free(rooms)
}

/// Takes the next event. On our socket it does the I/O, and waits up to `wait_ms` for an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_poll_event(
    rooms: Option<&LfRooms>,
    wait_ms: u32,
    event: Option<&mut MaybeUninit<LfEvent>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(rooms)?;
        let next = || {
            state.client.next_event(wait_ms, |client| {
                (state.received.pop_front())
                    .or_else(|| client.poll_event().map(RoomsEvent::Control))
            })
        };
        state.event.poll_event(event, buffer, next, describe)
    })
}

/// Asks for a seat, as soon as the handshake is done. The answer is `LF_EVENT_KIND_JOINED` or
/// `LF_EVENT_KIND_REFUSED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_join(rooms: Option<&LfRooms>, join: Option<&LfJoin>) -> Lf {
    ask(rooms, |client| Ok(client.join(room::join_request(join)?)?))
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

/// Makes any other request, written as the protocol's message: `{"type":"StartGame"}`, for example.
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

/// Closes the socket behind what was already sent, and stops.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_close(rooms: Option<&LfRooms>) -> Lf {
    call(|| enter(rooms).map(|mut state| state.client.request(|client, _| client.close())))
}

/// Describes the room, or returns `LF_NONE` outside one. `code` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_room(
    rooms: Option<&LfRooms>,
    room: Option<&mut MaybeUninit<LfRoom>>,
    code: Option<&mut LfBuffer>,
) -> Lf {
    find(|| room::put_room(enter(rooms)?.client.core().room(), room, code))
}

/// Describes a seated player, or returns `LF_NONE` past the last. `name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_member(
    rooms: Option<&LfRooms>,
    index: usize,
    member: Option<&mut MaybeUninit<LfMember>>,
    name: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = enter(rooms)?;
        let player = (state.client.core().room()).and_then(|room| room.players.get(index));
        room::put_member(player, None, member, name)
    })
}

/// Your socket: takes word that a dial succeeded.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_handle_open(rooms: Option<&LfRooms>, now: u64) -> Lf {
    notify(rooms, now, Client::handle_open)
}

/// Your socket: takes a whole message. Answer pings yourself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_handle_frame(
    rooms: Option<&LfRooms>,
    now: u64,
    is_text: bool,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let state = &mut *enter(rooms)?;
        let (client, now) = state.client.engine_side(Some(now))?;
        if let Some(data) = client.handle_frame(now, frame(is_text, slice(data, length, "data")?)?)
        {
            let earlier = std::iter::from_fn(|| client.poll_event());
            state.received.extend(earlier.map(RoomsEvent::Control));
            state
                .received
                .push_back(RoomsEvent::GameData(data.into_owned()));
        }
        Ok(())
    })
}

/// Your socket: takes word that it ended, or that a dial failed, without the client having asked.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_handle_close(rooms: Option<&LfRooms>, now: u64) -> Lf {
    notify(rooms, now, Client::handle_close)
}

/// Your socket: does what is due.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_handle_timeout(rooms: Option<&LfRooms>, now: u64) -> Lf {
    notify(rooms, now, Client::handle_timeout)
}

/// Your socket: the latest time for the next `lf_rooms_handle_timeout`, or `LF_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_rooms_poll_timeout(
    rooms: Option<&LfRooms>,
    deadline: Option<&mut MaybeUninit<u64>>,
) -> Lf {
    find(|| {
        put_deadline(
            deadline,
            enter(rooms)?.client.engine_side(None)?.0.poll_timeout(),
        )
    })
}

/// Your socket: takes the next thing to do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_rooms_poll_transmit(
    rooms: Option<&LfRooms>,
    transmit: Option<&mut MaybeUninit<LfTransmit>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(rooms)?;
        state.transmit.poll(transmit, buffer, |data| {
            Ok(state
                .client
                .engine_side(None)?
                .0
                .poll_transmit()
                .map(|it| match it {
                    Transmit::Dial => LfTransmit::Dial,
                    Transmit::Close => LfTransmit::Close,
                    Transmit::Abort => LfTransmit::Abort,
                    Transmit::Frame(frame) => {
                        data.extend(frame.payload());
                        match frame {
                            Frame::Text(_) => LfTransmit::Text,
                            _ => LfTransmit::Binary,
                        }
                    }
                }))
        })
    })
}

fn ask(rooms: Option<&LfRooms>, request: impl FnOnce(&mut Client) -> Outcome) -> Lf {
    call(|| enter(rooms)?.client.request(|client, _| request(client)))
}

fn notify(rooms: Option<&LfRooms>, now: u64, input: fn(&mut Client, Time)) -> Lf {
    call(|| (enter(rooms)?.client.engine_side(Some(now))).map(|(client, now)| input(client, now)))
}

fn describe(event: RoomsEvent) -> Described {
    use {LfEventKind as Kind, ServerMessage::*};
    let event = match event {
        RoomsEvent::GameData(data) => return room::describe_data(data),
        RoomsEvent::Control(event) => event,
    };
    let (event, text) = match event {
        ClientEvent::Connected => (Kind::Connected.bare(), String::new()),
        ClientEvent::Reconnecting => (Kind::Interrupted.bare(), String::new()),
        ClientEvent::ConnectTokenNeeded => (Kind::TokenNeeded.bare(), String::new()),
        ClientEvent::Closed(cause) => (Kind::Closed.bare(), cause.to_string()),
        ClientEvent::Message(message) => match message {
            RoomJoined(room) | Reconnected(room) => {
                (Kind::Joined.about(room.player_id), room.room_code)
            }
            SpectatorJoined(room) => (Kind::Joined.about(room.spectator_id), room.room_code),
            PlayerJoined { player } => (Kind::PeerJoined.about(player.id), player.name),
            PlayerReconnected { player, .. } => (Kind::PeerRejoined.about(player.id), player.name),
            PlayerLeft { player_id, .. } => (Kind::PeerLeft.about(player_id), String::new()),
            other => return room::describe_other(&other),
        },
        _ => return None,
    };
    Some((event, text.into()))
}
