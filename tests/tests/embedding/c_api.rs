//! The C API, called as C would call it.
#![expect(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    reason = "every pointer is null or to a local"
)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::{MaybeUninit, zeroed};
use std::ptr::{null, null_mut};

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_ffi::*;

pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

#[track_caller]
pub fn ok(status: Lf) {
    assert_eq!(status, Lf::Ok, "{}", last_error());
}

fn last_error() -> String {
    unsafe { CStr::from_ptr(lf_last_error()) }
        .to_str()
        .unwrap()
        .into()
}

#[track_caller]
pub fn refused(status: Lf, expected: Lf, words: &str) {
    assert_eq!(status, expected);
    assert!(last_error().contains(words), "{}", last_error());
}

/// A new handle, which lives as long as the test needs.
#[track_caller]
pub fn made<H>(make: impl FnOnce(Out<'_, *mut H>) -> Lf) -> Option<&'static H> {
    let mut handle = MaybeUninit::uninit();
    ok(make(Some(&mut handle)));
    unsafe { handle.assume_init().as_ref() }
}

/// What a poll yields, with its data. The first try always has too small a buffer.
pub fn take<T>(poll: impl Fn(Out<'_, T>, Option<&mut LfBuffer>) -> Lf) -> Option<(T, Vec<u8>)> {
    let (mut item, mut buffer) = (MaybeUninit::uninit(), unsafe { zeroed::<LfBuffer>() });
    match poll(Some(&mut item), Some(&mut buffer)) {
        Lf::None => return None,
        status => refused(status, Lf::ErrorBuffer, "needs"),
    }
    let mut data = vec![1; buffer.length + 1];
    (buffer.data, buffer.capacity) = (data.as_mut_ptr(), data.len());
    ok(poll(Some(&mut item), Some(&mut buffer)));
    assert_eq!(data.pop(), Some(0));
    Some((unsafe { item.assume_init() }, data))
}

/// A server whose actions are kept: their kind, port or connection, and data.
#[derive(Default)]
pub struct Engine {
    server: Cell<Option<&'static LfServer>>,
    pub actions: RefCell<Vec<(LfActionKind, u64, Vec<u8>)>>,
    /// While set, actions are only counted.
    counted: Cell<Option<usize>>,
    /// The last packet that the filter saw: its port or connection, session, header and length.
    inspected: Cell<(u64, i32, [u8; 3], usize)>,
}

/// Drops what starts with `!`.
unsafe extern "C" fn inspect(user: *mut c_void, packet: *const LfPacket) -> bool {
    let (engine, it) = unsafe { (&*user.cast::<Engine>(), &*packet) };
    let from = if it.on_websocket {
        it.connection
    } else {
        it.peer.port.into()
    };
    let header = [it.packet_type, it.sender, it.destination];
    engine.inspected.set((from, it.session, header, it.length));
    !unsafe { std::slice::from_raw_parts(it.payload, it.length) }.starts_with(b"!")
}

unsafe extern "C" fn note(user: *mut c_void, name: *const c_char, value: u64) {
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    unsafe { &mut *user.cast::<BTreeMap<String, u64>>() }.insert(name.into(), value);
}

unsafe extern "C" fn keep(user: *mut c_void, action: *const LfAction) {
    let (engine, action) = unsafe { (&*user.cast::<Engine>(), &*action) };
    if let Some(count) = engine.counted.get() {
        return engine.counted.set(Some(count + 1));
    }
    let server = std::ptr::from_ref(engine.server.get().unwrap());
    refused(
        unsafe { lf_server_free(server.cast_mut()) },
        Lf::ErrorBusy,
        "inside another call",
    );
    let data = unsafe { std::slice::from_raw_parts(action.data, action.length) };
    let to = action.connection + u64::from(action.peer.port);
    engine
        .actions
        .borrow_mut()
        .push((action.kind, to, data.into()));
}

impl Engine {
    fn config(&self, json: &CStr) -> LfServerConfig {
        LfServerConfig {
            json: json.as_ptr(),
            unix_time_ms: 1_800_000_000_000,
            on_action: Some(keep),
            on_log: None,
            on_packet: Some(inspect),
            user: std::ptr::from_ref(self).cast_mut().cast(),
            reserved: [0; 8],
        }
    }

    pub fn start(&self) -> Option<&'static LfServer> {
        self.server.set(made(|out| unsafe {
            lf_server_new(Some(&self.config(c"{}")), null(), 0, out)
        }));
        self.server.get()
    }

    pub fn datagram(&self, port: u16, data: &[u8]) {
        let ip = std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets();
        let from = LfPeer {
            ip,
            port,
            ..LfPeer::default()
        };
        ok(unsafe {
            lf_server_handle_datagram(self.server.get(), 0, Some(&from), data.as_ptr(), data.len())
        });
    }

    pub fn frame(&self, connection: u64, text: &[u8]) {
        let kind = LfActionKind::Text as u32;
        ok(unsafe {
            lf_server_handle_frame(
                self.server.get(),
                0,
                connection,
                kind,
                text.as_ptr(),
                text.len(),
            )
        });
    }

    /// How many actions a hundred calls of `forward` make, having checked that they allocate nothing.
    fn count_without_allocating(&self, forward: impl Fn()) -> Option<usize> {
        forward();
        self.counted.set(Some(0));
        assert_eq!(
            allocation_counter::measure(|| (0..100).for_each(|_| forward())).count_total,
            0
        );
        self.counted.take()
    }
}

pub fn upgrade(route: LfRoute) -> LfUpgrade {
    LfUpgrade {
        route: route as u32,
        ip: [1; 16],
        host: c"server".as_ptr(),
        encrypted: false,
        reserved: [0; 4],
    }
}

fn neon_config(name: Option<&CStr>) -> LfNeonConfig {
    LfNeonConfig {
        is_host: name.is_none(),
        session: 1,
        name: name.map_or(null(), CStr::as_ptr),
        ..unsafe { zeroed() }
    }
}

#[test]
fn a_session_runs_on_the_engines_sockets_and_forwarding_allocates_nothing() {
    let engine = Engine::default();
    let server = engine.start();
    let mut ends = Vec::new();
    let settle = |ends: &[Option<&LfNeon>]| {
        for _ in 0..8 {
            for (port, &end) in (0..).zip(ends) {
                while let Some((_, packet)) =
                    take(|out, buffer| unsafe { lf_neon_poll_transmit(end, out, buffer) })
                {
                    engine.datagram(port, &packet);
                }
            }
            for (_, port, packet) in engine.actions.take() {
                ok(unsafe {
                    lf_neon_handle_packet(ends[port as usize], 0, packet.as_ptr(), packet.len())
                });
            }
        }
    };
    for name in [None, Some(c"Ada"), Some(c"Grace")] {
        ends.push(made(|out| unsafe {
            lf_neon_new(Some(&neon_config(name)), null(), 0, out)
        }));
        settle(&ends);
    }
    for payload in [b"!?", b"hi"] {
        ok(unsafe { lf_neon_send(ends[1], LF_HOST, 0x10, payload.as_ptr(), 2) });
    }
    settle(&ends);
    assert_eq!(engine.inspected.get(), (1, 1, [0x10, 2, LF_HOST], 2));
    let mut counters = BTreeMap::<String, u64>::new();
    ok(unsafe { lf_server_counters(server, Some(note), (&raw mut counters).cast()) });
    let names = ["neon.drops.filtered", "neon.peers", "rooms.rooms"];
    assert_eq!(names.map(|name| counters[name]), [1, 3, 0]);
    let events = std::iter::from_fn(|| {
        take(|out, buffer| unsafe { lf_neon_poll_event(ends[0], 0, out, buffer) })
    });
    let events = Vec::from_iter(events.map(|(event, data)| (event.kind, event.peer, data)));
    let expected = [
        (LfEventKind::Connected, 1, vec![]),
        (LfEventKind::PeerJoined, 2, b"Ada".into()),
        (LfEventKind::PeerJoined, 3, b"Grace".into()),
        (LfEventKind::Message, 2, b"hi".into()),
    ];
    assert_eq!(events, expected);

    let body = Body::Game {
        packet_type: 0x10,
        payload: &[7; 100],
    };
    let packet = Packet::new(LF_HOST, LF_EVERYONE, body).to_vec();
    assert_eq!(
        engine.count_without_allocating(|| engine.datagram(0, &packet)),
        Some(200)
    );
}

#[test]
fn the_filter_can_drop_a_strangers_request_on_a_websocket() {
    let engine = Engine::default();
    let server = engine.start();
    ok(unsafe { lf_server_handle_open(server, 0, 9, Some(&upgrade(LfRoute::Neon))) });
    for (session, is_answered) in [(b'!'.into(), false), (1, true)] {
        let packet = Packet::new(LF_HOST, 0, Body::HostRegister { session, token: 7 }).to_vec();
        let kind = LfActionKind::Binary as u32;
        ok(unsafe { lf_server_handle_frame(server, 0, 9, kind, packet.as_ptr(), packet.len()) });
        assert_eq!(engine.inspected.get(), (9, 0, [packet[3], LF_HOST, 0], 12));
        assert_eq!(!engine.actions.take().is_empty(), is_answered);
    }
}

#[test]
fn a_room_runs_on_the_engines_sockets_and_forwarding_allocates_nothing() {
    let engine = Engine::default();
    let server = engine.start();
    let clients = [(); 2].map(|()| made(|out| unsafe { lf_rooms_new(None, null(), out) }));
    let upgrade = upgrade(LfRoute::RoomsV3);
    let settle = |client: usize| {
        for _ in 0..4 {
            for (connection, client) in (0..).zip(clients) {
                while let Some(transmit) =
                    take(|out, buffer| unsafe { lf_rooms_poll_transmit(client, out, buffer) })
                {
                    if let (LfTransmit::Text, text) = transmit {
                        engine.frame(connection, &text);
                    } else {
                        ok(unsafe { lf_server_handle_open(server, 0, connection, Some(&upgrade)) });
                        ok(lf_rooms_handle_open(client, 0));
                    }
                }
            }
            for (_, connection, text) in engine.actions.take() {
                ok(unsafe {
                    lf_rooms_handle_frame(
                        clients[connection as usize],
                        0,
                        true,
                        text.as_ptr(),
                        text.len(),
                    )
                });
            }
        }
        let poll = |out: Out<'_, _>, buffer: Option<&mut _>| unsafe {
            lf_rooms_poll_event(clients[client], 0, out, buffer)
        };
        Vec::from_iter(std::iter::from_fn(|| take(poll)).map(|(event, data)| (event.kind, data)))
    };
    let mut join = LfJoin {
        game: c"chess".as_ptr(),
        name: c"Ada".as_ptr(),
        ..unsafe { zeroed() }
    };
    ok(unsafe { lf_rooms_join(clients[0], Some(&join)) });
    let joined = settle(0)
        .into_iter()
        .find(|(kind, _)| *kind == LfEventKind::Joined);
    let code = CString::new(joined.unwrap().1).unwrap();
    (join.code, join.name) = (code.as_ptr(), c"Grace".as_ptr());
    ok(unsafe { lf_rooms_join(clients[1], Some(&join)) });
    assert!(settle(0).contains(&(LfEventKind::PeerJoined, b"Grace".into())));
    let member = |index| take(|out, name| unsafe { lf_rooms_member(clients[1], index, out, name) });
    assert!(
        member(0).is_some_and(|(member, name)| member.is_authority && name == b"Ada")
            && member(2).is_none()
    );

    ok(unsafe { lf_rooms_send_json(clients[1], c"[1]".as_ptr(), LfDelivery::Latest as u32, 1) });
    assert_eq!(settle(0), [(LfEventKind::Json, b"[1]".into())]);
    ok(unsafe { lf_rooms_request(clients[0], cr#"{"type":"StartGame"}"#.as_ptr()) });
    ok(lf_rooms_start_game(clients[0]));
    assert_eq!(
        Vec::from_iter(settle(0).iter().map(|it| it.0)),
        [LfEventKind::Refused; 2]
    );

    let forward = || engine.frame(0, br#"{"type":"GameData","data":{"data":[1]}}"#);
    assert_eq!(engine.count_without_allocating(forward), Some(100));

    let mentions = |events: Vec<(_, Vec<u8>)>, word| {
        assert!(
            events
                .iter()
                .any(|it| String::from_utf8_lossy(&it.1).contains(word)),
            "{word}"
        );
    };
    let (grace, transfer) = (
        member(1).unwrap().0.id,
        LfModeration::TransferAuthority as u32,
    );
    ok(unsafe { lf_rooms_moderate(clients[0], transfer, grace.as_ptr()) });
    mentions(settle(1), "AuthorityChanged");
    assert!(member(1).unwrap().0.is_authority);
    ok(lf_rooms_leave(clients[0]));
    mentions(settle(0), "RoomLeft");
    ok(unsafe { lf_rooms_spectate(clients[0], join.game, join.code, c"Eve".as_ptr(), null()) });
    mentions(settle(1), "Eve");
}

#[test]
fn null_and_bad_arguments_are_refused_by_name() {
    let bad = |status, words| refused(status, Lf::ErrorArgument, words);
    let engine = Engine::default();
    let server = engine.start();
    let host = made(|out| unsafe { lf_neon_new(Some(&neon_config(None)), null(), 0, out) });
    let rooms = made(|out| unsafe { lf_rooms_new(None, null(), out) });
    let mut handle = MaybeUninit::new(std::ptr::dangling_mut());
    unsafe {
        for (json, words) in [(c"{", "EOF"), (cr#"{"neon":{"opne":true}}"#, "opne")] {
            bad(
                lf_server_new(Some(&engine.config(json)), null(), 0, Some(&mut handle)),
                words,
            );
            assert!(handle.assume_init().is_null());
        }
        bad(
            lf_server_new(None, null(), 0, Some(&mut handle)),
            "config is null",
        );
        bad(
            lf_server_new(Some(&engine.config(c"{}")), null(), 0, None),
            "handle is null",
        );
        bad(lf_server_handle_timeout(None, 0), "handle is null");
        bad(
            lf_server_handle_datagram(server, 0, None, null(), 0),
            "from is null",
        );
        bad(lf_server_handle_frame(server, 0, 1, 99, null(), 0), "kind");
        bad(
            lf_server_handle_frame(server, 0, 1, LfActionKind::Text as u32, [0xff].as_ptr(), 1),
            "UTF-8",
        );
        bad(lf_server_counters(server, None, null_mut()), "on_counter");
        bad(lf_server_poll_timeout(server, None), "deadline is null");
        bad(lf_neon_send(host, 0, 0x10, null(), 1), "data is null");
        bad(
            lf_neon_send(host, 0, 0x10, [0].as_ptr(), usize::MAX),
            "impossible length",
        );
        bad(
            lf_neon_poll_event(host, 0, Some(&mut MaybeUninit::uninit()), None),
            "buffer is null",
        );
        bad(
            lf_neon_new(
                Some(&neon_config(Some(c""))),
                null(),
                0,
                Some(&mut MaybeUninit::uninit()),
            ),
            "name",
        );
        bad(lf_rooms_send_json(rooms, c"1".as_ptr(), 3, 0), "delivery");
        bad(
            lf_rooms_request(rooms, cr#"{"type":"Ping"}"#.as_ptr()),
            "client's to send",
        );
        bad(
            lf_player_send(None, c"Ada".as_ptr(), true, null(), 0),
            "player's id",
        );
        refused(
            lf_neon_send(host, 0, 0x10, null(), 0),
            Lf::ErrorState,
            "not in a session",
        );
        ok(lf_neon_free(null_mut()));
    }
}
