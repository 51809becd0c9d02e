//! A player on the engine's own sockets.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanternfish_core::Time;
use lanternfish_core::crossplay::{Client, Path, Transmit};

use super::{Driver, LfPlayer};
use crate::arguments::{choice, frame, optional_text, required, slice};
use crate::driven::has_own_sockets;
use crate::handle::enter;
use crate::output::{LfBuffer, LfTransmit, put_deadline};
use crate::rooms::describe_transmit;
use crate::status::{Lf, Outcome, call, find};

/// One of a player's sockets, or what carries its messages to the server.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfPath {
    /// There is none for the moment.
    None,
    /// Plain UDP, to the ticket's host and port.
    Udp,
    /// DTLS, to the ticket's host and port, trusting the ticket's certificate.
    Dtls,
    /// A WebSocket on `/neon`, with one packet in each binary message.
    Websocket,
    /// The room's WebSocket, on `/v3/ws?crossplay`. Messages never take it.
    Room,
}

impl From<Option<Path>> for LfPath {
    fn from(path: Option<Path>) -> Self {
        match path {
            Some(Path::Udp) => Self::Udp,
            Some(Path::Dtls) => Self::Dtls,
            Some(Path::WebSocket) => Self::Websocket,
            _ => Self::None,
        }
    }
}

/// Where a player's datagrams go.
#[repr(C)]
pub struct LfTicket {
    /// The UDP port.
    pub port: u16,
    /// The SHA-256 of the one certificate to accept in DTLS, in hex. If it is empty, trust what you do for `wss`.
    pub pin: [c_char; 65],
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// Your sockets: says where to dial UDP or DTLS, or returns `LF_NONE`. An empty `host` is the room's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_ticket(
    player: Option<&LfPlayer>,
    ticket: Option<&mut MaybeUninit<LfTicket>>,
    host: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let (mut state, out) = (enter(player)?, required(ticket, "ticket")?);
        let found = state.driver.engine_side(None)?.0.ticket();
        let Some((ticket, port)) = found.and_then(|it| Some((it, it.udp_port?))) else {
            return Ok(false);
        };
        required(host, "host")?.fill(ticket.udp_host.as_deref().unwrap_or("").as_bytes())?;
        let (mut pin, reserved) = ([0; 65], [0; 4]);
        let digits = ticket.certificate_sha256.iter().flat_map(|it| it.bytes());
        (pin[..64].iter_mut().zip(digits)).for_each(|(place, digit)| *place = digit as c_char);
        out.write(LfTicket {
            port,
            pin,
            reserved,
        });
        Ok(true)
    })
}

/// Your sockets: takes the next thing to do, and the socket to do it with. UDP and DTLS share one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_poll_transmit(
    player: Option<&LfPlayer>,
    socket: Option<&mut MaybeUninit<LfPath>>,
    transmit: Option<&mut MaybeUninit<LfTransmit>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let (socket, transmit) = (required(socket, "socket")?, required(transmit, "transmit")?);
        let (state, mut both) = (&mut *enter(player)?, MaybeUninit::uninit());
        let client = state.driver.engine_side(None)?.0;
        let is_found = state.transmit.poll(Some(&mut both), buffer, |data| {
            let (path, transmit) = match client.poll_transmit() {
                Some(Transmit::Dial(path)) => (path, LfTransmit::Dial),
                Some(Transmit::Abort(path)) => (path, LfTransmit::Abort),
                Some(Transmit::Packet(path, packet)) => {
                    data.extend(packet);
                    (path, LfTransmit::Binary)
                }
                None => {
                    let transmit = client.poll_room_transmit();
                    return Ok(transmit.map(|it| (LfPath::Room, describe_transmit(it, data))));
                }
            };
            Ok(Some((Some(path).into(), transmit)))
        })?;
        if is_found {
            socket.write(both.assume_init().0);
            transmit.write(both.assume_init().1);
        }
        Ok(is_found)
    })
}

/// Your sockets: takes word that a WebSocket's dial succeeded. `socket` is an `LfPath`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_handle_open(player: Option<&LfPlayer>, now: u64, socket: u32) -> Lf {
    feed(player, now, |client, now| {
        match path(socket)? {
            Some(path) => client.handle_path_open(now, path),
            None => client.handle_room_open(now),
        }
        Ok(())
    })
}

/// Your sockets: takes a datagram from the server, or a whole WebSocket message. Answer pings yourself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_handle_data(
    player: Option<&LfPlayer>,
    now: u64,
    socket: u32,
    is_text: bool,
    data: *const u8,
    length: usize,
) -> Lf {
    feed(player, now, |client, now| {
        let data = slice(data, length, "data")?;
        match path(socket)? {
            Some(path) => client.handle_packet(now, path, data),
            None => client.handle_room_frame(now, frame(is_text, data)?),
        }
        Ok(())
    })
}

/// Your sockets: takes word that one ended, or that its dial failed, without the player having asked.
/// Give the code and the reason of the server's close frame, or else 0 and NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_handle_close(
    player: Option<&LfPlayer>,
    now: u64,
    socket: u32,
    code: u16,
    reason: *const c_char,
) -> Lf {
    feed(player, now, |client, now| {
        let reason = optional_text(reason, "reason")?.unwrap_or_default();
        match (path(socket)?, code) {
            (Some(path), _) => client.handle_path_lost(now, path),
            (None, 0) => client.handle_room_close(now),
            (None, _) => client.handle_room_close_frame(now, Some(code), reason),
        }
        Ok(())
    })
}

/// Your sockets: does what is due. Call it at the start of every frame too, since other calls are timed
/// by the last `now`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_handle_timeout(player: Option<&LfPlayer>, now: u64) -> Lf {
    notify(player, now, Client::handle_timeout)
}

/// Your sockets: takes word that the system has slept, for a time that `now` does not count.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_handle_system_wake(player: Option<&LfPlayer>, now: u64) -> Lf {
    notify(player, now, Client::handle_system_wake)
}

/// Your sockets: the latest time for the next `lf_player_handle_timeout`, or `LF_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_poll_timeout(
    player: Option<&LfPlayer>,
    deadline: Option<&mut MaybeUninit<u64>>,
) -> Lf {
    find(|| {
        put_deadline(
            deadline,
            enter(player)?.driver.engine_side(None)?.0.poll_timeout(),
        )
    })
}

impl Driver {
    fn engine_side(&mut self, now: Option<u64>) -> Outcome<(&mut Client, Time)> {
        let Self::ByEngine(client, latest) = self else {
            return Err(has_own_sockets());
        };
        *latest = now.map_or(*latest, Time::from_nanos);
        Ok((client, *latest))
    }
}

/// The room's socket is `None`.
fn path(socket: u32) -> Outcome<Option<Path>> {
    let paths = [
        Some(Path::Udp),
        Some(Path::Dtls),
        Some(Path::WebSocket),
        None,
    ];
    choice(socket.wrapping_sub(1), paths, "socket")
}

fn feed(
    player: Option<&LfPlayer>,
    now: u64,
    input: impl FnOnce(&mut Client, Time) -> Outcome,
) -> Lf {
    call(|| (enter(player)?.driver.engine_side(Some(now))).and_then(|(it, now)| input(it, now)))
}

fn notify(player: Option<&LfPlayer>, now: u64, input: fn(&mut Client, Time)) -> Lf {
    call(|| (enter(player)?.driver.engine_side(Some(now))).map(|(it, now)| input(it, now)))
}
