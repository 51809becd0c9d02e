//! The Neon host and client.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use lanternfish_core::Time;
use lanternfish_core::neon::{Client, Endpoint, Event, Host, Transmit};
use lanternfish_mio::{MioReactor, Polled};
use lanternfish_runtime::client::NeonConnection;
use serde_json::{Value, json};

use crate::arguments::{self, required, slice};
use crate::driven::{Driven, LfRemote, address};
use crate::event::{LfEvent, LfEventKind};
use crate::handle::{Handle, create, enter, free};
use crate::neon_config::{LfNeonConfig, Role};
use crate::output::{Described, LfBuffer, LfTransmit, Pending, put_deadline};
use crate::status::{Lf, Outcome, call, find};

/// As a destination, everyone but the sender.
pub const LF_EVERYONE: u8 = 0;
/// The host's id.
pub const LF_HOST: u8 = 1;

/// A Neon host or client.
pub struct LfNeon(Mutex<NeonState>);

pub(crate) struct NeonState {
    end: End,
    event: Pending<LfEvent>,
    transmit: Pending<LfTransmit>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it lives in a handle, on the heap"
)]
enum End {
    Host(Driven<NeonConnection<MioReactor, Host>>),
    Client(Driven<NeonConnection<MioReactor, Client>>),
}

/// Evaluates an expression on the host or the client.
macro_rules! either {
    ($end:expr, $it:pat => $body:expr) => {
        match $end {
            End::Host($it) => $body,
            End::Client($it) => $body,
        }
    };
}

impl Handle for LfNeon {
    type State = NeonState;

    fn state(&self) -> &Mutex<NeonState> {
        &self.0
    }
}

impl End {
    unsafe fn into_handle(mut self, config: &LfNeonConfig) -> LfNeon {
        if let Self::Host(host) = &mut self {
            host.request(|host, _| config.install_gate(host));
        }
        LfNeon(Mutex::new(NeonState {
            end: self,
            event: Pending::default(),
            transmit: Pending::default(),
        }))
    }

    fn endpoint(&self) -> &dyn Endpoint {
        either!(self, it => it.core())
    }

    fn engine_side(&mut self, now: Option<u64>) -> Outcome<(&mut dyn Endpoint, Time)> {
        either!(self, it => it.engine_side(now).map(|(core, now)| (core as _, now)))
    }
}

/// Starts a host or client on our sockets. It blocks only to look up a name, and has no thread: call
/// `lf_neon_poll_event` every frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_connect(
    config: Option<&LfNeonConfig>,
    remote: Option<&LfRemote>,
    neon: Option<&mut MaybeUninit<*mut LfNeon>>,
) -> Lf {
    create(neon, || {
        let ((config, role), relay) = (LfNeonConfig::role(config)?, address(remote)?);
        let end = match role {
            Role::Host(host) => End::Host(Driven::ByUs(Polled::connect(&relay, host)?)),
            Role::Client(client, seat) => End::Client(Driven::ByUs(match seat {
                Some(seat) => Polled::connect(&relay, (client, seat))?,
                None => Polled::connect(&relay, client)?,
            })),
        };
        Ok(end.into_handle(config))
    })
}

/// Starts a host or client on a socket of yours, which is open already. After any call on it, drain
/// `lf_neon_poll_transmit` and `lf_neon_poll_event`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_new(
    config: Option<&LfNeonConfig>,
    seed: *const u8,
    now: u64,
    neon: Option<&mut MaybeUninit<*mut LfNeon>>,
) -> Lf {
    create(neon, || {
        let (config, role) = LfNeonConfig::role(config)?;
        let (seed, now) = (arguments::seed(seed)?, Time::from_nanos(now));
        let client = |client| End::Client(Driven::ByEngine(client, now));
        let end = match role {
            Role::Host(host) => End::Host(Driven::ByEngine(Host::new(host, seed, now)?, now)),
            Role::Client(config, Some(seat)) => client(Client::resume(config, seat, seed, now)),
            Role::Client(config, None) => client(Client::new(config, seed, now)?),
        };
        Ok(end.into_handle(config))
    })
}

/// Frees the handle, which may be NULL. On our sockets it says goodbye first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_free(neon: *mut LfNeon) -> Lf {
    free(neon)
}

/// Takes the next event. On our sockets it does the I/O, and waits up to `wait_ms` for an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_poll_event(
    neon: Option<&LfNeon>,
    wait_ms: u32,
    event: Option<&mut MaybeUninit<LfEvent>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(neon)?;
        let next = || either!(&mut state.end, it => it.next_event(wait_ms, Endpoint::poll_event));
        state.event.poll_event(event, buffer, next, describe)
    })
}

/// Sends a game packet, of type 0x10 or more, to an id or to `LF_EVERYONE`. On your socket it is
/// timed by the last `now` that you gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_send(
    neon: Option<&LfNeon>,
    to: u8,
    packet_type: u8,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let payload = slice(data, length, "data")?;
        Ok(either!(&mut enter(neon)?.end, it => match it {
            Driven::ByEngine(core, now) => core.send(*now, to, packet_type, payload),
            Driven::ByUs(polled) => polled.send(to, packet_type, payload),
        })?)
    })
}

/// Leaves the session; a host ends it. On your socket the goodbye still has to be transmitted.
#[unsafe(no_mangle)]
pub extern "C" fn lf_neon_close(neon: Option<&LfNeon>) -> Lf {
    call(|| enter(neon).map(|mut state| either!(&mut state.end, it => it.request(Endpoint::close))))
}

/// How a host or client stands. What is not known yet is zero.
#[repr(C)]
pub struct LfNeonInfo {
    /// This end's id.
    pub id: u8,
    /// Client: the secret that takes its seat back. Each accept replaces it.
    pub token: u64,
    /// Client: the tick rate that the host advertises.
    pub tick_rate: i16,
    /// Client: the largest packet that the host advertises.
    pub max_packet_size: i16,
    /// Reliable packets that are not yet acknowledged, counting each recipient.
    pub unacknowledged: usize,
    /// The round trip to the peer that was asked about, in nanoseconds.
    pub round_trip: u64,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// Reports on this end, and on its round trip to `peer`.
#[unsafe(no_mangle)]
pub extern "C" fn lf_neon_info(
    neon: Option<&LfNeon>,
    peer: u8,
    info: Option<&mut MaybeUninit<LfNeonInfo>>,
) -> Lf {
    call(|| {
        let end = &enter(neon)?.end;
        let (seat, config) = match end {
            End::Client(it) => (it.core().credentials(), it.core().session_config()),
            End::Host(_) => (None, None),
        };
        let round_trip = end.endpoint().round_trip(peer).unwrap_or_default();
        required(info, "info")?.write(LfNeonInfo {
            id: end.endpoint().id().unwrap_or(0),
            token: seat.map_or(0, |seat| seat.token),
            tick_rate: config.map_or(0, |config| config.tick_rate),
            max_packet_size: config.map_or(0, |config| config.max_packet_size),
            unacknowledged: end.endpoint().unacknowledged(),
            round_trip: round_trip.as_nanos() as u64,
            reserved: [0; 4],
        });
        Ok(())
    })
}

/// Your socket: takes a packet from the relay. Drop those from any other address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_handle_packet(
    neon: Option<&LfNeon>,
    now: u64,
    data: *const u8,
    length: usize,
) -> Lf {
    feed(neon, now, |end, now| {
        slice(data, length, "data").map(|it| end.handle_packet(now, it))
    })
}

/// Your socket: takes word that the path is dead. Unanswered pings show the same a little later.
#[unsafe(no_mangle)]
pub extern "C" fn lf_neon_handle_path_lost(neon: Option<&LfNeon>, now: u64) -> Lf {
    feed(neon, now, |end, now| {
        end.handle_path_lost(now);
        Ok(())
    })
}

/// Your socket: does what is due. Call it every frame, or whenever you wake, before you send.
#[unsafe(no_mangle)]
pub extern "C" fn lf_neon_handle_timeout(neon: Option<&LfNeon>, now: u64) -> Lf {
    feed(neon, now, |end, now| {
        end.handle_timeout(now);
        Ok(())
    })
}

/// Your socket: the latest time for the next `lf_neon_handle_timeout`, or `LF_NONE` once closed.
#[unsafe(no_mangle)]
pub extern "C" fn lf_neon_poll_timeout(
    neon: Option<&LfNeon>,
    deadline: Option<&mut MaybeUninit<u64>>,
) -> Lf {
    find(|| {
        put_deadline(
            deadline,
            enter(neon)?.end.engine_side(None)?.0.poll_timeout(),
        )
    })
}

/// Your socket: takes the next thing to do, which is `LF_TRANSMIT_BINARY` or `LF_TRANSMIT_DIAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_neon_poll_transmit(
    neon: Option<&LfNeon>,
    transmit: Option<&mut MaybeUninit<LfTransmit>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let state = &mut *enter(neon)?;
        state.transmit.poll(transmit, buffer, |data| {
            Ok(state
                .end
                .engine_side(None)?
                .0
                .poll_transmit()
                .map(|it| match it {
                    Transmit::NewPath => LfTransmit::Dial,
                    Transmit::Packet(packet) => {
                        data.extend(packet);
                        LfTransmit::Binary
                    }
                }))
        })
    })
}

fn feed(
    neon: Option<&LfNeon>,
    now: u64,
    input: impl FnOnce(&mut dyn Endpoint, Time) -> Outcome,
) -> Lf {
    call(|| {
        let mut state = enter(neon)?;
        let (endpoint, now) = state.end.engine_side(Some(now))?;
        input(endpoint, now)
    })
}

fn describe(event: Event) -> Described {
    use LfEventKind as Kind;
    let (kind, peer, packet_type, data) = match event {
        Event::Connected { id } => (Kind::Connected, id, 0, Vec::new()),
        Event::Interrupted => (Kind::Interrupted, 0, 0, Vec::new()),
        Event::Closed(reason) => return Kind::Closed.because((&reason).into(), reason),
        Event::Joined { id, name } => (Kind::PeerJoined, id, 0, name.into()),
        Event::Rejoined { id, name } => (Kind::PeerRejoined, id, 0, name.into()),
        Event::Left { id } => (Kind::PeerLeft, id, 0, Vec::new()),
        Event::Config(_) => (Kind::Config, 0, 0, Vec::new()),
        Event::Registry(types) => {
            let types = types.into_iter();
            let types = types
                .map(|it| json!({"id": it.id, "name": it.name, "description": it.description}));
            (
                Kind::Registry,
                0,
                0,
                Value::from_iter(types).to_string().into(),
            )
        }
        Event::Packet {
            from,
            packet_type,
            payload,
        } => (Kind::Message, from, packet_type, payload),
        Event::Undelivered {
            to,
            packet_type,
            payload,
        } => (Kind::Undelivered, to, packet_type, payload),
        _ => return None,
    };
    Some((
        LfEvent {
            peer,
            packet_type,
            ..kind.bare()
        },
        data,
    ))
}
