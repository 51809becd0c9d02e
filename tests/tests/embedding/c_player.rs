//! `LfPlayer`, called as C would call it.
#![expect(
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    reason = "every pointer is null or to a local"
)]

use std::ffi::{CStr, CString};
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null;

use lanternfish_ffi::{LfEventKind as Kind, *};
use lanternfish_tests::{Certificate, Driver, Setup, wait_until};

use crate::c_api::{Engine, Out, made, ok, refused, take, upgrade};

type Player = Option<&'static LfPlayer>;

fn join(name: &CStr) -> LfJoin {
    LfJoin {
        game: c"chess".as_ptr(),
        name: name.as_ptr(),
        ..unsafe { zeroed() }
    }
}

fn remote(url: &CStr) -> LfRemote {
    LfRemote {
        address: url.as_ptr(),
        ..unsafe { zeroed() }
    }
}

fn connect(join: &LfJoin, remote: &LfRemote) -> Player {
    made(|out| unsafe { lf_player_connect(None, Some(join), Some(remote), out) })
}

fn next(player: Player, wait_ms: u32) -> Option<(LfEvent, CString)> {
    let found = take(|out, buffer| unsafe { lf_player_poll_event(player, wait_ms, out, buffer) });
    found.map(|(event, data)| (event, CString::new(data).unwrap()))
}

#[track_caller]
fn until(player: Player, kind: Kind) -> (LfEvent, CString) {
    let mut found = None;
    wait_until(&format!("{kind:?} comes"), || {
        found = std::iter::from_fn(|| next(player, 5)).find(|(event, _)| event.kind == kind);
        found.is_some()
    });
    found.unwrap()
}

#[track_caller]
fn get<T>(call: impl FnOnce(Out<'_, T>) -> Lf) -> T {
    let mut out = MaybeUninit::uninit();
    ok(call(Some(&mut out)));
    unsafe { out.assume_init() }
}

#[track_caller]
fn text(call: impl Fn(Option<&mut LfBuffer>) -> Lf) -> CString {
    CString::new(take(|_: Out<'_, ()>, buffer| call(buffer)).unwrap().1).unwrap()
}

fn status(player: Player) -> LfPlayerStatus {
    get(|out| lf_player_status(player, out))
}

/// Waits for the response to the request that was just made.
#[track_caller]
fn outcome(player: Player, call: Lf) -> LfReason {
    ok(call);
    let (request, response) = (status(player).last_request, until(player, Kind::Response).0);
    assert_eq!(response.request, request);
    response.reason
}

#[test]
fn players_meet_over_dtls_on_our_sockets() {
    let server = Setup::new(Driver::Mio, 1)
        .start_with(|it| it.identity = Some(Certificate::generate().identity()));
    let [url, pin] = [server.url(""), server.fingerprint().unwrap().to_string()]
        .map(|it| CString::new(it).unwrap());
    let mut remote = remote(&url);
    let (end, words) = until(connect(&join(c"Eve"), &remote), Kind::Closed);
    assert_eq!(end.reason, LfReason::Unreachable);
    assert!(words.to_str().unwrap().contains("certificate"), "{words:?}");

    remote.pin = pin.as_ptr();
    let ada = connect(&join(c"Ada"), &remote);
    let code = until(ada, Kind::Joined).1;
    while until(ada, Kind::PathChanged).0.path != LfPath::Dtls {}
    let mut second = join(c"Grace");
    second.code = code.as_ptr();
    let grace = connect(&second, &remote);
    until(grace, Kind::PathChanged);
    let (newcomer, name) = until(ada, Kind::PeerJoined);
    assert_eq!(&*name, c"Grace");
    ok(unsafe { lf_player_send(ada, newcomer.player.as_ptr(), true, b"e4".as_ptr(), 2) });
    let (message, data) = until(grace, Kind::Message);
    assert_eq!((message.reliable, &*data), (true, c"e4"));

    let state = text(|json| unsafe { lf_json_from_bytes(b"\xFFboard".as_ptr(), 6, json) });
    ok(unsafe { lf_player_save_checkpoint(ada, state.as_ptr()) });
    ok(lf_player_close(ada));
    assert_eq!(until(ada, Kind::Closed).0.reason, LfReason::Local);
    let inherited = until(grace, Kind::Checkpoint).1;
    let state = text(|data| unsafe { lf_json_to_bytes(inherited.as_ptr(), data) });
    assert_eq!(state.as_bytes(), b"\xFFboard");
}

#[test]
fn a_lobby_is_listed_matched_played_resumed_and_moderated() {
    let server = Setup::new(Driver::Mio, 1).start();
    let url = CString::new(server.url("")).unwrap();
    let (remote, mode) = (remote(&url), cr#"{"mode":"blitz"}"#);
    let matching = |name: &CStr| LfJoin {
        quick_match: true,
        filter: mode.as_ptr(),
        version: c"2".as_ptr(),
        identity: name.as_ptr(),
        max_players: 3,
        ..join(name)
    };
    let ada = connect(&matching(c"Ada"), &remote);
    let code = until(ada, Kind::Joined).1;

    let (mut config, mut query) = unsafe { (zeroed::<LfRoomsConfig>(), zeroed::<LfQuery>()) };
    (config.lists, query.game, query.version) = (true, c"chess".as_ptr(), c"2".as_ptr());
    let lister = made(|out| unsafe { lf_rooms_connect(Some(&config), Some(&remote), out) });
    ok(unsafe { lf_rooms_list(lister, Some(&query)) });
    wait_until("the page comes", || {
        take(|out, buffer| unsafe { lf_rooms_poll_event(lister, 5, out, buffer) })
            .is_some_and(|(event, _)| event.kind == Kind::RoomList)
    });
    let listed = take(|out, code| unsafe { lf_rooms_listed_room(lister, 0, out, code, None) });
    let (room, listed_code) = listed.unwrap();
    assert_eq!(
        (room.players, room.max_players, &*listed_code),
        (1, 3, code.as_bytes())
    );

    let grace = connect(&matching(c"Grace"), &remote);
    assert_eq!(until(grace, Kind::Joined).1, code);
    let handle = until(ada, Kind::PeerJoined).0.member;
    assert_eq!((status(ada).me, handle, status(ada).is_host), (1, 2, true));
    assert_eq!(
        &*text(|json| unsafe { lf_player_properties(grace, json) }),
        mode
    );
    assert_eq!(
        outcome(grace, lf_player_set_locked(grace, true)),
        LfReason::NotRoomAuthority
    );
    let team = cr#"{"team":1}"#;
    let write =
        |expected| unsafe { lf_player_set_player_properties(grace, team.as_ptr(), expected) };
    assert_eq!(
        outcome(grace, write(team.as_ptr())),
        LfReason::PropertyConflict
    );
    assert_eq!(outcome(grace, write(null())), LfReason::None);
    assert_eq!(until(ada, Kind::PlayerPropertiesChanged).0.member, handle);
    assert_eq!(
        &*text(|json| unsafe { lf_player_member_properties(ada, handle, json) }),
        team
    );
    assert_eq!(
        outcome(ada, lf_player_start_game(ada)),
        LfReason::GameStartNotReady
    );
    assert_eq!(outcome(ada, lf_player_start_game_now(ada)), LfReason::None);
    let room = get(|out| unsafe { lf_player_room(ada, out, None) });
    assert!(room.started && room.is_public && room.started_at_us > 0);
    assert_eq!(outcome(ada, lf_player_end_game(ada)), LfReason::None);

    let saved = text(|out| unsafe { lf_player_credentials(grace, out) });
    let mut resume = unsafe { zeroed::<LfJoin>() };
    (resume.credentials, resume.version) = (saved.as_ptr(), c"2".as_ptr());
    let resumed = connect(&resume, &remote);
    assert_eq!(until(grace, Kind::Closed).0.reason, LfReason::Replaced);
    assert_eq!(until(ada, Kind::PeerRestarted).0.member, handle);
    ok(unsafe { lf_player_ban(ada, handle, c"too good".as_ptr()) });
    let (end, words) = until(resumed, Kind::Closed);
    assert_eq!(
        (end.reason, &*words),
        (LfReason::Banned, c"banned from the room: too good")
    );
    assert_eq!(until(ada, Kind::Response).0.reason, LfReason::None);
    assert_eq!(outcome(ada, lf_player_unban(ada, handle)), LfReason::None);

    let waiting = std::thread::spawn(move || while next(ada, u32::MAX).is_some() {});
    wait_until("the wait ends", || {
        lf_player_wake(ada) == Lf::Ok && waiting.is_finished()
    });
}

#[test]
fn players_run_on_the_engines_sockets() {
    let engine = Engine::default();
    let server = engine.start();
    let settings = [c"Ada", c"Grace"].map(|name| LfJoin {
        code: c"TABLE1".as_ptr(),
        or_create: true,
        ..join(name)
    });
    let new = |join| made(|out| unsafe { lf_player_new(None, Some(join), false, null(), 0, out) });
    let players = settings.each_ref().map(new);
    // A player's index is its connection and its port. The server has no UDP port, so /neon has 2 more.
    let settle = || {
        for _ in 0..12 {
            for (index, player) in (0..).zip(players) {
                let socket = std::cell::RefCell::new(MaybeUninit::uninit());
                while let Some((transmit, data)) = take(|out, buffer| unsafe {
                    lf_player_poll_transmit(player, Some(&mut socket.borrow_mut()), out, buffer)
                }) {
                    let socket = unsafe { socket.borrow().assume_init() };
                    let (connection, route) = match socket {
                        LfPath::Room => (index, LfRoute::RoomsV3),
                        _ => (index + 2, LfRoute::Neon),
                    };
                    match transmit {
                        LfTransmit::Text => engine.frame(connection, &data),
                        LfTransmit::Binary => ok(unsafe {
                            let (kind, length) = (LfActionKind::Binary as u32, data.len());
                            lf_server_handle_frame(
                                server,
                                0,
                                connection,
                                kind,
                                data.as_ptr(),
                                length,
                            )
                        }),
                        LfTransmit::Dial => {
                            let upgrade = upgrade(route);
                            ok(unsafe {
                                lf_server_handle_open(server, 0, connection, Some(&upgrade))
                            });
                            ok(lf_player_handle_open(player, 0, socket as u32));
                        }
                        _ => {}
                    }
                }
            }
            for (kind, connection, data) in engine.actions.take() {
                let socket = [LfPath::Room, LfPath::Websocket][connection as usize / 2] as u32;
                let (player, is_text) =
                    (players[connection as usize % 2], kind == LfActionKind::Text);
                ok(unsafe {
                    lf_player_handle_data(player, 0, socket, is_text, data.as_ptr(), data.len())
                });
            }
        }
    };
    settle();
    let [ada, grace] = players;
    let handle = until(ada, Kind::PeerJoined).0.member;
    until(grace, Kind::PeerJoined);
    assert_eq!(status(ada).path, LfPath::Websocket);
    let latest = LfReliability::Latest as u32;
    ok(unsafe { lf_player_send_to_members(ada, &handle, 1, latest, 15, b"e4".as_ptr(), 2) });
    ok(unsafe { lf_player_send_to(grace, LF_TO_HOST, 0, 3, b"e5".as_ptr(), 2) });
    ok(lf_player_flush(ada));
    ok(lf_player_flush(grace));
    settle();
    let heard = players.map(|player| until(player, Kind::Message));
    let heard = heard
        .each_ref()
        .map(|(it, data)| (it.channel, it.reliable, &**data));
    assert_eq!(heard, [(3, true, c"e5"), (15, false, c"e4")]);
    ok(lf_player_handle_timeout(ada, 0));
    settle();
    assert!(get(|out| lf_player_poll_timeout(ada, out)) > 0);

    let bad = |status, words| refused(status, Lf::ErrorArgument, words);
    bad(
        unsafe { lf_player_send_to(ada, 0, 0, 0, null(), 0) },
        "no member",
    );
    bad(
        unsafe { lf_player_send_to(ada, handle, 3, 0, null(), 0) },
        "reliability",
    );
    bad(
        unsafe { lf_player_send_to(ada, handle, 0, 16, null(), 0) },
        "0 to 15",
    );
    bad(lf_player_handle_open(ada, 0, LfPath::None as u32), "socket");
    let newer = LfJoin {
        reserved: [1; _],
        ..join(c"Eve")
    };
    let handle = Some(&mut MaybeUninit::uninit());
    bad(
        unsafe { lf_player_new(None, Some(&newer), false, null(), 0, handle) },
        "not zeroed",
    );

    ok(unsafe { lf_player_handle_close(ada, 0, LfPath::Room as u32, 4000, null()) });
    assert_eq!(until(ada, Kind::Closed).0.reason, LfReason::ShutDown);
}

#[test]
fn properties_are_written_and_read_without_json() {
    use LfValueKind::*;
    let property = |key: &CStr, kind: LfValueKind, text: &CStr, number| LfProperty {
        key: key.as_ptr(),
        kind: kind as u32,
        text: text.as_ptr(),
        number,
        max: f64::INFINITY,
    };
    let properties = [
        property(c"map", Text, c"a\"b", 0.0),
        property(c"round", Number, c"", 3.0),
        property(c"mode", Bool, c"", 1.0),
        property(c"mode", Json, c"[]", 0.0),
        property(c"old", Null, c"", 0.0),
        property(c"skill", Range, c"", 0.5),
    ];
    let json = text(|out| unsafe { lf_json_from_properties(properties.as_ptr(), 6, out) });
    let expected = cr#"{"map":"a\"b","mode":[true,[]],"old":null,"round":3,"skill":{"min":0.5}}"#;
    assert_eq!(&*json, expected);
    let read = |json: &CStr, index| {
        let found =
            take(|out, storage| unsafe { lf_json_property_at(json.as_ptr(), index, out, storage) });
        found.map(|(it, storage)| (it.kind, it.number, String::from_utf8(storage).unwrap()))
    };
    assert_eq!(read(&json, 0), Some((Text as u32, 0.0, "map\0a\"b".into())));
    assert_eq!(
        read(&json, 3),
        Some((Number as u32, 3.0, "round\x003".into()))
    );
    assert_eq!(read(&json, 5), None);
    let with_nul = cr#"{"a\u0000": 1, "b": "c\u0000d"}"#;
    assert_eq!(
        read(with_nul, 0),
        Some((Json as u32, 0.0, "b\0\"c\\u0000d\"".into()))
    );
}
