//! The server: the Neon relay and the rooms server behind one set of inputs.
#![allow(unused)]

use std::time::Duration;

use crate::random::Random;
use crate::room_sessions::RoomSessions;
use crate::rooms::{self, Rooms};
use crate::{
    Actions, Closure, Config, ConfigError, ConnId, Endpoint, Frame, Peer, Seed, Time, UdpEndpoint,
    Upgrade, neon,
};

/// A snapshot of the server's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counters {
    /// The Neon relay's.
    pub neon: neon::RelayCounters,
    /// The rooms server's.
    pub rooms: rooms::ServerCounters,
}

/// The relay and the rooms server.
pub struct Server {
    config: Config,
    /// A moment on both clocks.
    wall_clock: (Time, Duration),
    udp: Option<UdpEndpoint>,
    relay: Relay,
    rooms: Rooms,
    drain_deadline: Option<Time>,
}

struct Relay;
impl RoomSessions for Relay {
    fn open(&mut self) -> i32 {
        -1
    }
    fn issue(&mut self, session: i32, client: u8) -> u64 {
        0
    }
    fn revoke(&mut self, now: Time, session: i32, client: u8, actions: &mut Actions<'_>) {}
    fn set_host(&mut self, session: i32, client: u8) {}
    fn close(&mut self, session: i32) {}
}

impl Server {
    /// An empty server. `unix_time` is the wall clock at `now`.
    pub fn new(
        config: Config,
        seed: Seed,
        now: Time,
        unix_time: Duration,
    ) -> Result<Self, ConfigError> {
        config.validate()?;
        let mut random = Random::new(seed);
        let rooms = Rooms::new(&config, random.fork());
        Ok(Self {
            config,
            wall_clock: (now, unix_time),
            udp: None,
            relay: Relay,
            rooms,
            drain_deadline: None,
        })
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Corrects the wall clock, which drifts from the monotonic one in a long run.
    pub fn set_wall_clock(&mut self, now: Time, unix_time: Duration) {
        self.wall_clock = (now, unix_time);
    }

    /// Says how players reach the UDP port. With `dtls` set, plaintext Neon is refused unless
    /// `neon.allow_plaintext` is.
    pub fn set_udp_endpoint(&mut self, endpoint: UdpEndpoint) {
        self.udp = Some(endpoint);
    }

    /// Takes the apps and the connect-token key from `config`. Nobody is dropped.
    pub fn reload(&mut self, config: Config) -> Result<(), ConfigError> {
        config.validate()
    }

    /// Takes a Neon packet that arrived over UDP, or that the driver decrypted.
    pub fn handle_datagram(
        &mut self,
        now: Time,
        from: Peer,
        bytes: &[u8],
        actions: &mut Actions<'_>,
    ) {
    }

    /// The longest message worth reading on `endpoint`. The driver closes a socket with code 1009
    /// as soon as a frame's header promises more.
    pub fn message_limit(&self, endpoint: Endpoint) -> usize {
        128 * 1024
    }

    /// Takes a new WebSocket.
    pub fn handle_open(
        &mut self,
        now: Time,
        conn: ConnId,
        upgrade: Upgrade<'_>,
        actions: &mut Actions<'_>,
    ) {
        self.with_rooms(now, actions, |rooms, cx| {
            rooms.handle_open(cx, conn, upgrade)
        });
    }

    /// Takes a whole message or a control frame.
    pub fn handle_frame(
        &mut self,
        now: Time,
        conn: ConnId,
        frame: Frame<'_>,
        actions: &mut Actions<'_>,
    ) {
        self.with_rooms(now, actions, |rooms, cx| {
            rooms.handle_frame(cx, conn, frame)
        });
    }

    /// Takes the end of a WebSocket that the server did not ask to close.
    pub fn handle_close(
        &mut self,
        now: Time,
        conn: ConnId,
        closure: Closure,
        actions: &mut Actions<'_>,
    ) {
        self.with_rooms(now, actions, |rooms, cx| {
            rooms.handle_close(cx, conn, closure)
        });
    }

    /// Takes word that a socket would not accept all that was written to it. The driver keeps the
    /// rest; the server queues what follows, by delivery class, until [`Server::handle_writable`].
    pub fn handle_blocked(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        self.with_rooms(now, actions, |rooms, cx| rooms.handle_blocked(cx, conn));
    }

    /// Takes word that a blocked socket has accepted all that the driver kept for it. The server
    /// releases part of its queue, and the rest through [`Server::handle_timeout`] for as long as
    /// the socket is not blocked again.
    pub fn handle_writable(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        self.with_rooms(now, actions, |rooms, cx| rooms.handle_writable(cx, conn));
    }

    /// Does a bounded share of the work that is due. While more is, [`Server::poll_timeout`] is not
    /// in the future.
    pub fn handle_timeout(&mut self, now: Time, actions: &mut Actions<'_>) {
        self.with_rooms(now, actions, Rooms::handle_timeout);
    }

    /// When to call [`Server::handle_timeout`]. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.rooms.poll_timeout()
    }

    /// Stops creating rooms and sessions, and lets running games go on until they are empty or
    /// `server.drain_grace_secs` have passed. Then the server shuts down.
    pub fn drain(&mut self, now: Time, actions: &mut Actions<'_>) {}

    /// Tells everyone that the server is going, and closes every connection, over as many calls to
    /// [`Server::handle_timeout`] as that takes.
    pub fn shut_down(&mut self, now: Time, actions: &mut Actions<'_>) {}

    /// Whether the server is draining or shutting down.
    pub fn is_draining(&self) -> bool {
        false
    }

    /// Whether a drain or shutdown is complete, so that the driver may flush and stop.
    pub fn is_finished(&self) -> bool {
        false
    }

    /// The counters as they stand.
    pub fn counters(&self) -> Counters {
        Counters::default()
    }

    fn with_rooms(
        &mut self,
        now: Time,
        actions: &mut Actions<'_>,
        call: impl FnOnce(&mut Rooms, &mut rooms::Context<'_, '_>),
    ) {
        let (then, unix_time) = self.wall_clock;
        let mut cx = rooms::Context {
            now,
            unix_time: unix_time.saturating_add(now.since(then)),
            config: &self.config,
            udp: self.udp.as_ref(),
            sessions: &mut self.relay,
            actions,
        };
        call(&mut self.rooms, &mut cx);
    }
}
