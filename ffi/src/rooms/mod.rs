//! The rooms client.

mod list;
mod requests;

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use lanternfish_core::rooms::wire::{Encoding, ListedRoom, ServerMessage, Topology, Transport};
use lanternfish_core::rooms::{Client, ClientConfig, ClientEvent, Transmit};
use lanternfish_core::{Frame, Time};
use lanternfish_mio::{MioReactor, Polled, RoomsEvent};
use lanternfish_runtime::client::RoomsConnection;

pub use self::list::*;
pub use self::requests::*;
use crate::arguments::{self, check_reserved, frame, slice};
use crate::driven::{Driven, LfRemote, address};
use crate::event::{LfEvent, LfEventKind};
use crate::handle::{Handle, create, enter, free};
use crate::join::{LfApp, apply_app};
use crate::output::{Described, LfBuffer, LfTransmit, Pending, put_deadline};
use crate::room::{self, LfMember, LfRoom};
use crate::status::{Lf, Outcome, call, find};

/// A rooms client's settings.
#[repr(C)]
pub struct LfRoomsConfig {
    /// Who is calling.
    pub app: LfApp,
    /// Whether game data is MessagePack, rather than JSON.
    pub message_pack: bool,
    /// Whether the game can follow plans for WebRTC, in a mesh or a star.
    pub webrtc: bool,
    /// Whether it is for `lf_rooms_list`. Such a client takes no seat.
    pub lists: bool,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// A client of the rooms protocol, which takes its seat back by itself after losing its socket.
pub struct LfRooms(Mutex<RoomsState>);

pub(crate) struct RoomsState {
    client: Driven<RoomsConnection<MioReactor>>,
    /// On the engine's socket: game data, and the events that came before it.
    received: VecDeque<RoomsEvent>,
    /// The latest page of a list.
    page: Vec<ListedRoom>,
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
            page: Vec::new(),
            event: Pending::default(),
            transmit: Pending::default(),
        }))
    }
}

unsafe fn settings(given: Option<&LfRoomsConfig>) -> Outcome<ClientConfig> {
    let mut config = ClientConfig::default();
    let Some(given) = given else {
        return Ok(config);
    };
    check_reserved(&given.reserved, "config")?;
    apply_app(Some(&given.app), &mut config)?;
    config.crossplay = given.lists;
    if given.message_pack {
        config.encoding = Encoding::MessagePack;
    }
    if given.webrtc {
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
            let event = state.client.next_event(wait_ms, |client| {
                (state.received.pop_front())
                    .or_else(|| client.poll_event().map(RoomsEvent::Control))
            })?;
            Ok(event.map(|event| describe(event, &mut state.page)))
        };
        state.event.poll_event(event, buffer, next, |it| it)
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
        let room = state.client.core().room();
        let found = room.and_then(|room| Some((room, room.players.get(index)?.id)));
        Ok(room::put_member(found, member, name)?.is_some())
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
            let transmit = state.client.engine_side(None)?.0.poll_transmit();
            Ok(transmit.map(|it| describe_transmit(it, data)))
        })
    })
}

pub(crate) fn describe_transmit(transmit: Transmit<'_>, data: &mut Vec<u8>) -> LfTransmit {
    match transmit {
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
    }
}

fn notify(rooms: Option<&LfRooms>, now: u64, input: fn(&mut Client, Time)) -> Lf {
    call(|| (enter(rooms)?.client.engine_side(Some(now))).map(|(client, now)| input(client, now)))
}

fn describe(event: RoomsEvent, page: &mut Vec<ListedRoom>) -> Described {
    use {LfEventKind as Kind, ServerMessage::*};
    let event = match event {
        RoomsEvent::GameData(data) => return room::describe_data(data),
        RoomsEvent::Control(event) => event,
    };
    let (event, text) = match event {
        ClientEvent::Connected => (Kind::Connected.bare(), String::new()),
        ClientEvent::Reconnecting => (Kind::Interrupted.bare(), String::new()),
        ClientEvent::ConnectTokenNeeded => (Kind::TokenNeeded.bare(), String::new()),
        ClientEvent::Closed(cause) => return Kind::Closed.because(cause.into(), cause),
        ClientEvent::ServerRestarting => (Kind::ServerRestarting.bare(), String::new()),
        ClientEvent::Message(message) => match message {
            RoomJoined(room) | Reconnected(room) => {
                (Kind::Joined.about(room.player_id), room.room_code)
            }
            SpectatorJoined(room) => (Kind::Joined.about(room.spectator_id), room.room_code),
            PlayerJoined { player } => (Kind::PeerJoined.about(player.id), player.name),
            PlayerReconnected { player, .. } => (Kind::PeerRejoined.about(player.id), player.name),
            PlayerLeft { player_id, .. } => (Kind::PeerLeft.about(player_id), String::new()),
            RoomList { rooms, next, .. } => {
                *page = rooms;
                (Kind::RoomList.bare(), next.unwrap_or_default())
            }
            other => return room::describe_other(&other),
        },
        _ => return None,
    };
    Some((event, text.into()))
}
