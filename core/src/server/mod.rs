//! The server: the Neon relay and the rooms server behind one set of inputs.

mod neon_routes;
mod neon_side;
mod neon_sockets;
mod node;
mod prefetch;

use std::time::Duration;

use neon_side::NeonSide;
use neon_sockets::NeonSockets;

use crate::cluster::{Cluster, ClusterCounters};
use crate::neon::{Inspected, Relay, SessionStatus};
use crate::random::Random;
use crate::rooms::{self, Rooms};
use crate::{
    Action, Actions, Closure, Config, ConfigError, ConnId, Frame, Peer, Route, Seed, Time,
    UdpEndpoint, Upgrade, neon,
};

/// A snapshot of the server's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counters {
    /// The Neon relay's.
    pub neon: neon::RelayCounters,
    /// WebSockets open on `/neon` now.
    pub neon_sockets: usize,
    /// The rooms server's.
    pub rooms: rooms::ServerCounters,
    /// The node's, in a cluster.
    pub cluster: Option<ClusterCounters>,
}

/// The relay and the rooms server.
pub struct Server {
    config: Config,
    /// A moment on both clocks.
    wall_clock: (Time, Duration),
    udp: Option<UdpEndpoint>,
    neon: NeonSide,
    rooms: Rooms,
    cluster: Option<Box<Cluster>>,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    Serving,
    Draining { deadline: Time },
    ShuttingDown { since: Time },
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
        let mut relay = Relay::new(config.neon.clone(), random.fork());
        relay.open_by_default = !config.requires_authentication();
        Ok(Self {
            wall_clock: (now, unix_time),
            udp: None,
            neon: NeonSide {
                relay,
                sockets: NeonSockets::new(&mut random),
                routes: None,
            },
            rooms: Rooms::new(&config, random.fork()),
            cluster: None,
            phase: Phase::Serving,
            config,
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
        self.neon.relay.dtls = endpoint.dtls;
        self.udp = Some(endpoint);
    }

    /// Shows each Neon packet to `filter` before it is acted on, and drops it if that returns false.
    /// Malformed, forged and rate-limited packets are dropped before.
    pub fn set_packet_filter(
        &mut self,
        filter: impl FnMut(&Inspected<'_>) -> bool + Send + 'static,
    ) {
        self.neon.relay.filter = Some(Box::new(filter));
    }

    /// Takes the apps and the connect-token key from `config`. Nobody is dropped.
    pub fn reload(&mut self, config: Config) -> Result<(), ConfigError> {
        config.validate()?;
        self.config.reload_from(config);
        self.neon.relay.open_by_default = !self.config.requires_authentication();
        Ok(())
    }

    /// Takes a Neon packet that arrived over UDP, or that the driver decrypted. Returns whether it
    /// was accepted as a seated peer's, which a request never is.
    pub fn handle_datagram(
        &mut self,
        now: Time,
        from: Peer,
        bytes: &[u8],
        actions: &mut Actions<'_>,
    ) -> bool {
        if let Some(is_accepted) = self.divert_packet(now, from, bytes, actions) {
            return is_accepted;
        }
        self.neon.with_relay(now, actions, |relay, io| {
            relay.handle_packet(io, from, bytes)
        })
    }

    /// The longest message worth reading on `route`. The driver closes a socket with code 1009
    /// as soon as a frame's header promises more.
    pub fn message_limit(&self, route: Route) -> usize {
        match route {
            Route::Neon => neon::wire::MAX_PACKET_LEN,
            // Up to twice the limit, a message is refused and the connection kept.
            Route::RoomsV2 | Route::RoomsV3 => {
                self.config.security.max_message_size.saturating_mul(2)
            }
        }
    }

    /// Takes a new WebSocket.
    pub fn handle_open(
        &mut self,
        now: Time,
        conn: ConnId,
        upgrade: Upgrade<'_>,
        actions: &mut Actions<'_>,
    ) {
        // A number that is given twice must not leave the first socket's state behind.
        self.handle_close(now, conn, Closure::Lost, actions);
        if upgrade.route != Route::Neon {
            return self.with_rooms(now, actions, |rooms, cx| {
                rooms.handle_open(cx, conn, upgrade)
            });
        }
        let (sockets, limits) = (&mut self.neon.sockets, &self.config.security);
        if sockets.len() >= limits.max_connections
            || sockets.held_by(upgrade.remote.into()) >= limits.max_connections_per_ip
        {
            return actions(Action::Close {
                conn,
                code: Some(1013),
                reason: "too_many_connections",
            });
        }
        sockets.open(
            now,
            conn,
            Peer::websocket(conn, upgrade.remote, upgrade.encrypted),
        );
    }

    /// Takes a whole message or a control frame.
    pub fn handle_frame(
        &mut self,
        now: Time,
        conn: ConnId,
        frame: Frame<'_>,
        actions: &mut Actions<'_>,
    ) {
        match (self.neon.sockets.touch(now, conn), frame) {
            (None, _) => self.with_rooms(now, actions, |rooms, cx| {
                rooms.handle_frame(cx, conn, frame)
            }),
            (Some(_), Frame::Binary(bytes)) if bytes.len() > neon::wire::MAX_PACKET_LEN => self
                .neon
                .close(now, conn, (1009, "message_too_large"), actions),
            (Some(peer), Frame::Binary(bytes)) => {
                _ = self.handle_datagram(now, peer, bytes, actions)
            }
            (Some(_), Frame::Text(_)) => self.neon.close(now, conn, (1003, "binary_only"), actions),
            (Some(_), Frame::Ping(_) | Frame::Pong(_)) => {}
        }
    }

    /// Takes the end of a WebSocket that the server did not ask to close.
    pub fn handle_close(
        &mut self,
        now: Time,
        conn: ConnId,
        closure: Closure,
        actions: &mut Actions<'_>,
    ) {
        if !self.neon.handle_close(now, conn, actions) {
            self.with_rooms(now, actions, |rooms, cx| {
                rooms.handle_close(cx, conn, closure)
            });
        }
    }

    /// Takes word that a socket would not accept all that was written to it. The driver keeps the
    /// rest; the server queues what follows, by delivery class, until [`Server::handle_writable`].
    pub fn handle_blocked(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        if !self.neon.sockets.block(conn) {
            self.with_rooms(now, actions, |rooms, cx| rooms.handle_blocked(cx, conn));
        }
    }

    /// Takes word that a blocked socket has accepted all that the driver kept for it. The server
    /// releases part of its queue, and the rest through [`Server::handle_timeout`] for as long as
    /// the socket is not blocked again.
    pub fn handle_writable(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        if !self.neon.sockets.unblock(conn, actions) {
            self.with_rooms(now, actions, |rooms, cx| rooms.handle_writable(cx, conn));
        }
    }

    /// Does a bounded share of the work that is due. While more is, [`Server::poll_timeout`] is not
    /// in the future.
    pub fn handle_timeout(&mut self, now: Time, actions: &mut Actions<'_>) {
        if matches!(self.phase, Phase::Draining { deadline } if deadline <= now || self.is_deserted())
        {
            self.shut_down(now, actions);
        }
        self.neon.handle_timeout(
            now,
            matches!(self.phase, Phase::ShuttingDown { .. }),
            actions,
        );
        self.with_rooms(now, actions, Rooms::handle_timeout);
        self.handle_cluster_timeout(now, actions);
    }

    /// When to call [`Server::handle_timeout`]. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        let phase = match self.phase {
            Phase::Serving => None,
            Phase::Draining { .. } if self.is_deserted() => Some(Time::ZERO),
            Phase::Draining { deadline } => Some(deadline),
            Phase::ShuttingDown { since } => (self.neon.sockets.len() > 0).then_some(since),
        };
        Time::earliest([
            self.neon.relay.poll_timeout(),
            self.neon.sockets.poll_timeout(),
            self.rooms.poll_timeout(),
            self.poll_cluster_timeout(),
            phase,
        ])
    }

    /// Stops creating rooms and sessions, and lets running games go on until they are empty or
    /// `server.drain_grace_secs` have passed. Then the server shuts down.
    pub fn drain(&mut self, now: Time, actions: &mut Actions<'_>) {
        if let Phase::Serving = self.phase {
            let deadline = now + Duration::from_secs(self.config.server.drain_grace_secs);
            self.phase = Phase::Draining { deadline };
            self.neon.relay.draining = true;
            self.with_rooms(now, actions, |rooms, cx| rooms.drain(cx, deadline));
        }
    }

    /// Tells everyone that the server is going, and closes every connection, over as many calls to
    /// [`Server::handle_timeout`] as that takes.
    pub fn shut_down(&mut self, now: Time, actions: &mut Actions<'_>) {
        if !matches!(self.phase, Phase::ShuttingDown { .. }) {
            self.phase = Phase::ShuttingDown { since: now };
            self.neon.relay.shut_down(now);
            self.with_rooms(now, actions, Rooms::shut_down);
            self.leave_cluster(now, actions);
        }
    }

    /// Whether the server is draining or shutting down.
    pub fn is_draining(&self) -> bool {
        !matches!(self.phase, Phase::Serving)
    }

    /// Whether a drain or shutdown is complete, so that the driver may flush and stop.
    pub fn is_finished(&self) -> bool {
        self.is_draining() && self.is_deserted() && self.neon.sockets.len() == 0
    }

    /// The counters as they stand.
    pub fn counters(&self) -> Counters {
        Counters {
            neon: self.neon.relay.counters(),
            neon_sockets: self.neon.sockets.len(),
            rooms: self.rooms.counters(),
            cluster: self.cluster_counters(),
        }
    }

    /// Every Neon session. The iterator is lazy, so take only as many as are needed.
    pub fn sessions(&self) -> impl Iterator<Item = SessionStatus> {
        self.neon.relay.sessions()
    }

    /// One Neon session.
    pub fn session(&self, id: i32) -> Option<SessionStatus> {
        self.neon.relay.session(id)
    }

    /// Every room, roughly the newest first and the empty ones last. The iterator is lazy, so take
    /// only as many as are needed.
    pub fn rooms(&self) -> impl Iterator<Item = rooms::RoomStatus> {
        self.rooms.statuses()
    }

    /// One room.
    pub fn room(&self, game: &str, code: &str) -> Option<rooms::RoomStatus> {
        self.rooms.status(game, code)
    }

    /// How many entries all tables, queues and timers hold. Once everyone has left and every window
    /// has passed it is 0, so it shows leaks.
    pub fn entries(&self) -> usize {
        let neon = self.neon.relay.entries() + self.neon.sockets.entries();
        neon + self.rooms.entries() + self.cluster_entries()
    }

    fn is_deserted(&self) -> bool {
        self.neon.relay.peers() == 0 && self.rooms.connections() == 0 && !self.forwards()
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
            sessions: &mut self.neon,
            cluster: self.cluster.as_deref_mut(),
            actions,
        };
        call(&mut self.rooms, &mut cx);
    }
}
