//! The server, on the engine's sockets.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::net::Ipv6Addr;
use std::sync::Mutex;
use std::time::Duration;

use lanternfish_core::{
    Action, Actions, Closure, Config, ConnId, Frame, Route, Server, Time, UdpEndpoint, Upgrade,
};
use serde_json::Value;

use crate::arguments::{self, frame, optional_text, required, slice, text};
use crate::handle::{Handle, create, enter, free};
use crate::observe::{self, LfOnCounter};
use crate::output::put_deadline;
use crate::server_types::{
    LfAction, LfActionKind, LfOnLog, LfPeer, LfRoute, LfServerConfig, LfUpgrade, split,
};
use crate::status::{Lf, Outcome, call, find, invalid};

/// The Neon relay and the rooms server, with no I/O.
pub struct LfServer(Mutex<ServerState>);

pub(crate) struct ServerState {
    server: Server,
    on_action: unsafe extern "C" fn(*mut c_void, *const LfAction),
    on_log: LfOnLog,
    /// As a number, it may follow the handle to another thread.
    user: usize,
}

impl Handle for LfServer {
    type State = ServerState;

    fn state(&self) -> &Mutex<ServerState> {
        &self.0
    }
}

/// Makes an empty server. A setting that would have no effect is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_new(
    config: Option<&LfServerConfig>,
    seed: *const u8,
    now: u64,
    server: Option<&mut MaybeUninit<*mut LfServer>>,
) -> Lf {
    create(server, || {
        let config = required(config, "config")?;
        arguments::check_reserved(&config.reserved, "config")?;
        if config.unix_time_ms == 0 {
            return Err(invalid(
                "unix_time_ms is 0, so no connect token would ever expire",
            ));
        }
        let (seed, unix_time) = (
            arguments::seed(seed)?,
            Duration::from_millis(config.unix_time_ms),
        );
        let (now, user) = (Time::from_nanos(now), config.user.expose_provenance());
        let mut server = Server::new(settings(config.json)?, seed, now, unix_time)?;
        if let Some(on_packet) = config.on_packet {
            server.set_packet_filter(observe::filter(move |packet| {
                on_packet(std::ptr::with_exposed_provenance_mut(user), packet)
            }));
        }
        Ok(LfServer(Mutex::new(ServerState {
            server,
            on_action: required(config.on_action, "on_action")?,
            on_log: config.on_log,
            user,
        })))
    })
}

unsafe fn settings(json: *const c_char) -> Outcome<Config> {
    let json = optional_text(json, "json")?.unwrap_or("{}");
    let config: Config = serde_json::from_str(json).map_err(invalid)?;
    let given: Value = json.parse().map_err(invalid)?;
    let security = &config.security;
    if security.app_auth_path.is_some()
        || security.connect_token.public_key_path.is_some()
        || security.transport.tls.enabled
    {
        return Err(invalid(
            "this server reads no file and does no TLS: give apps and keys inline",
        ));
    }
    match config.keys_without_effect(&given).first() {
        Some(key) => Err(invalid(format_args!("{key}: no such setting"))),
        None => Ok(config),
    }
}

/// Frees the server, which may be NULL, without a word to its players.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_free(server: *mut LfServer) -> Lf {
    free(server)
}

/// Says how players reach the UDP port, for cross-play. `host` is NULL if it is the one that they dial
/// for WebSockets. With `dtls`, plaintext is refused. `sha256` is NULL or your DTLS certificate's 32 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_set_udp_endpoint(
    server: Option<&LfServer>,
    host: *const c_char,
    port: u16,
    dtls: bool,
    sha256: *const u8,
) -> Lf {
    call(|| {
        enter(server)?.server.set_udp_endpoint(UdpEndpoint {
            host: optional_text(host, "host")?.map(Into::into),
            port,
            dtls,
            certificate_sha256: sha256.cast::<[u8; 32]>().as_ref().copied(),
        });
        Ok(())
    })
}

/// Corrects the wall clock, which drifts from the monotonic one in a long run.
#[unsafe(no_mangle)]
pub extern "C" fn lf_server_set_wall_clock(
    server: Option<&LfServer>,
    now: u64,
    unix_time_ms: u64,
) -> Lf {
    let (now, unix_time) = (Time::from_nanos(now), Duration::from_millis(unix_time_ms));
    call(|| enter(server).map(|mut state| state.server.set_wall_clock(now, unix_time)))
}

/// Takes the apps and the connect-token key from new settings. Nobody is dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_reload(server: Option<&LfServer>, json: *const c_char) -> Lf {
    call(|| Ok(enter(server)?.server.reload(settings(json)?)?))
}

/// Takes a Neon packet that came over UDP, or that you decrypted. Forwarding it allocates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_handle_datagram(
    server: Option<&LfServer>,
    now: u64,
    from: Option<&LfPeer>,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let (from, bytes) = (
            (*required(from, "from")?).into(),
            slice(data, length, "data")?,
        );
        act(server, now, |it, now, actions| {
            it.handle_datagram(now, from, bytes, actions);
        })
    })
}

/// Takes a new WebSocket, under a number of yours that no other socket has had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_handle_open(
    server: Option<&LfServer>,
    now: u64,
    connection: u64,
    upgrade: Option<&LfUpgrade>,
) -> Lf {
    call(|| {
        let given = required(upgrade, "upgrade")?;
        arguments::check_reserved(&given.reserved, "upgrade")?;
        let upgrade = Upgrade {
            route: route(given.route)?,
            remote: Ipv6Addr::from(given.ip).to_canonical(),
            host: text(given.host, "host")?,
            encrypted: given.encrypted,
        };
        act(server, now, |it, now, actions| {
            it.handle_open(now, ConnId(connection), upgrade, actions)
        })
    })
}

/// The longest message worth reading on an `LfRoute`. Close a socket that promises more, with 1009.
#[unsafe(no_mangle)]
pub extern "C" fn lf_server_message_limit(
    server: Option<&LfServer>,
    on_route: u32,
    limit: Option<&mut MaybeUninit<usize>>,
) -> Lf {
    call(|| {
        required(limit, "limit")?.write(enter(server)?.server.message_limit(route(on_route)?));
        Ok(())
    })
}

/// Takes a whole message or a control frame. `kind` is `LF_ACTION_KIND_TEXT`, `_BINARY`, `_PING` or
/// `_PONG`. Answer pings yourself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_handle_frame(
    server: Option<&LfServer>,
    now: u64,
    connection: u64,
    kind: u32,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let bytes = slice(data, length, "data")?;
        let frame = match kind {
            _ if kind == LfActionKind::Text as u32 => frame(true, bytes)?,
            _ if kind == LfActionKind::Binary as u32 => Frame::Binary(bytes),
            _ if kind == LfActionKind::Ping as u32 => Frame::Ping(bytes),
            _ if kind == LfActionKind::Pong as u32 => Frame::Pong(bytes),
            _ => return Err(invalid("kind is not a kind of frame")),
        };
        act(server, now, |it, now, actions| {
            it.handle_frame(now, ConnId(connection), frame, actions)
        })
    })
}

/// Takes the end of a WebSocket that the server did not ask to close. It is `clean` if a close frame
/// came; otherwise the player's seat is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_handle_close(
    server: Option<&LfServer>,
    now: u64,
    connection: u64,
    clean: bool,
) -> Lf {
    let closure = if clean { Closure::Clean } else { Closure::Lost };
    call(|| {
        act(server, now, |it, now, actions| {
            it.handle_close(now, ConnId(connection), closure, actions)
        })
    })
}

/// Takes word that a WebSocket would not accept all that you wrote, or that it has caught up. Keep
/// the rest yourself; while it is blocked, the server queues what follows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_set_blocked(
    server: Option<&LfServer>,
    now: u64,
    connection: u64,
    blocked: bool,
) -> Lf {
    let input = if blocked {
        Server::handle_blocked
    } else {
        Server::handle_writable
    };
    call(|| {
        act(server, now, |it, now, actions| {
            input(it, now, ConnId(connection), actions)
        })
    })
}

/// Does a bounded share of the work that is due.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_handle_timeout(server: Option<&LfServer>, now: u64) -> Lf {
    call(|| act(server, now, Server::handle_timeout))
}

/// When to call `lf_server_handle_timeout`, or `LF_NONE`. Any other call may change it.
#[unsafe(no_mangle)]
pub extern "C" fn lf_server_poll_timeout(
    server: Option<&LfServer>,
    deadline: Option<&mut MaybeUninit<u64>>,
) -> Lf {
    find(|| put_deadline(deadline, enter(server)?.server.poll_timeout()))
}

/// Starts to stop: with `drain`, after running games have had their grace. Go on serving until
/// `lf_server_poll_finished` succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_shut_down(
    server: Option<&LfServer>,
    now: u64,
    drain: bool,
) -> Lf {
    call(|| {
        act(
            server,
            now,
            if drain {
                Server::drain
            } else {
                Server::shut_down
            },
        )
    })
}

/// `LF_OK` once a shutdown is complete, and `LF_NONE` before.
#[unsafe(no_mangle)]
pub extern "C" fn lf_server_poll_finished(server: Option<&LfServer>) -> Lf {
    find(|| Ok(enter(server)?.server.is_finished()))
}

/// Calls `on_counter` with `user` for every counter, such as `neon.drops.filtered` or `rooms.rooms`,
/// as they all stood at one moment. Later versions may have more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_server_counters(
    server: Option<&LfServer>,
    on_counter: LfOnCounter,
    user: *mut c_void,
) -> Lf {
    call(|| {
        let on_counter = required(on_counter, "on_counter")?;
        let counters = enter(server)?.server.counters();
        observe::named(&counters).for_each(|(name, value)| on_counter(user, name.as_ptr(), value));
        Ok(())
    })
}

fn route(number: u32) -> Outcome<Route> {
    match number {
        _ if number == LfRoute::RoomsV2 as u32 => Ok(Route::RoomsV2),
        _ if number == LfRoute::RoomsV3 as u32 => Ok(Route::RoomsV3),
        _ if number == LfRoute::Neon as u32 => Ok(Route::Neon),
        _ => Err(invalid("route is not an LfRoute")),
    }
}

unsafe fn act(
    server: Option<&LfServer>,
    now: u64,
    input: impl FnOnce(&mut Server, Time, &mut Actions<'_>),
) -> Outcome {
    let state = &mut *enter(server)?;
    let (on_action, on_log) = (state.on_action, state.on_log);
    let user = std::ptr::with_exposed_provenance_mut(state.user);
    input(
        &mut state.server,
        Time::from_nanos(now),
        &mut |action| match (&action, on_log) {
            (Action::Event(event), Some(on_log)) => {
                // Debug output escapes any NUL.
                on_log(
                    user,
                    CString::new(format!("{event:?}"))
                        .unwrap_or_default()
                        .as_ptr(),
                );
            }
            _ => split(&action, |action| on_action(user, &action)),
        },
    );
    Ok(())
}
