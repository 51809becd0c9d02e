//! The server: the Neon relay and the rooms server behind one set of inputs.

mod action;
mod backend;
mod cluster;
mod context;
mod delivery;
mod directory;
mod edge;

mod filter;
mod game;
mod identity;
mod keeping;
mod messages;
mod node;
mod prefetch;

mod properties;
mod router;

use std::time::Duration;

pub use action::{Action, Actions, Event};
pub use context::UdpEndpoint;
use context::{Context, Environment, WallClock};
pub use directory::GameId;
pub use game::{Game, GameError, StoreCounters};
pub use keeping::SpentToken;
use router::Router;

use crate::cluster::ClusterCounters;
use crate::neon::{Inspected, SessionStatus};
use crate::random::Random;
use crate::token::digest;
use crate::{
    Closure, Config, ConfigError, ConnId, Frame, Peer, Route, Seed, Time, Upgrade, neon, rooms,
};

/// A snapshot of the server's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counters {
    /// The Neon relay's.
    pub neon: neon::RelayCounters,
    /// WebSockets open on `/neon` now.
    pub neon_sockets: usize,
    /// Bytes waiting for those that are blocked.
    pub neon_queued_bytes: usize,
    /// The rooms server's.
    pub rooms: rooms::ServerCounters,
    /// The store's, if games are kept.
    pub store: Option<StoreCounters>,
    /// The node's, in a cluster.
    pub cluster: Option<ClusterCounters>,
}

/// The relay and the rooms server.
pub struct Server {
    environment: Environment,
    router: Router,
    phase: Phase,
    /// The time of the latest input.
    now: Time,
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
        Ok(Self {
            router: Router::new(&config, Random::new(seed)),
            environment: Environment {
                config,
                clock: WallClock::new(now, unix_time),
                udp: None,
            },
            phase: Phase::Serving,
            now,
        })
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.environment.config
    }

    /// Corrects the wall clock, which drifts from the monotonic one in a long run. A node of a
    /// cluster counts a jump forward against its lease, since `now` may skip an absence.
    pub fn set_wall_clock(&mut self, now: Time, unix_time: Duration) {
        if let Some(cluster) = &mut self.router.cluster {
            let absence = unix_time.saturating_sub(self.environment.clock.at(now));
            cluster.add_absence(now, absence);
        }
        self.environment.clock = WallClock::new(now, unix_time);
    }

    /// Says how players reach the UDP port. With `dtls` set, plaintext Neon is refused unless
    /// `neon.allow_plaintext` is.
    pub fn set_udp_endpoint(&mut self, endpoint: UdpEndpoint) {
        self.router.games.relay.dtls = endpoint.dtls;
        self.environment.udp = Some(endpoint);
    }

    /// Shows each Neon packet to `filter` before it is acted on, and drops it if that returns false.
    /// Malformed, forged and rate-limited packets are dropped before.
    pub fn set_packet_filter(
        &mut self,
        filter: impl FnMut(&Inspected<'_>) -> bool + Send + 'static,
    ) {
        self.router.games.relay.filter = Some(Box::new(filter));
    }

    /// Takes the apps and the connect-token key from `config`. Nobody is dropped.
    pub fn reload(&mut self, config: Config) -> Result<(), ConfigError> {
        config.validate()?;
        self.environment.config.reload_from(config);
        self.router.games.relay.open_by_default =
            !self.environment.config.requires_authentication();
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
        let (router, cx) = &mut self.split(now, actions);
        router.handle_datagram(cx, from, bytes)
    }

    /// The longest message worth reading on `route`. The driver closes a socket with code 1009
    /// as soon as a frame's header promises more.
    pub fn message_limit(&self, route: Route) -> usize {
        match route {
            Route::Neon => neon::wire::MAX_PACKET_LEN,
            // Up to twice the limit, a message is refused and the connection kept.
            Route::RoomsV2 | Route::RoomsV3 => {
                edge::longest_message(self.config(), route == Route::RoomsV3).saturating_mul(2)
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
        let (router, cx) = &mut self.split(now, actions);
        router.handle_open(cx, conn, upgrade);
    }

    /// Takes a whole message or a control frame.
    pub fn handle_frame(
        &mut self,
        now: Time,
        conn: ConnId,
        frame: Frame<'_>,
        actions: &mut Actions<'_>,
    ) {
        let (router, cx) = &mut self.split(now, actions);
        router.handle_frame(cx, conn, frame);
    }

    /// Takes the end of a WebSocket that the server did not ask to close.
    pub fn handle_close(
        &mut self,
        now: Time,
        conn: ConnId,
        closure: Closure,
        actions: &mut Actions<'_>,
    ) {
        let (router, cx) = &mut self.split(now, actions);
        router.handle_close(cx, conn, closure);
    }

    /// Takes word that a socket would not accept all that was written to it. The driver keeps the
    /// rest; the server queues what follows, by delivery class, until [`Server::handle_writable`].
    pub fn handle_blocked(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        let (router, cx) = &mut self.split(now, actions);
        router.handle_blocked(cx, conn);
    }

    /// Takes word that a blocked socket has accepted all that the driver kept for it. The server
    /// releases part of its queue, and the rest through [`Server::handle_timeout`] for as long as
    /// the socket is not blocked again.
    pub fn handle_writable(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) {
        let (router, cx) = &mut self.split(now, actions);
        router.handle_writable(cx, conn);
    }

    /// Does a bounded share of the work that is due. While more is, [`Server::poll_timeout`] is not
    /// in the future.
    pub fn handle_timeout(&mut self, now: Time, actions: &mut Actions<'_>) {
        if matches!(self.phase, Phase::Draining { deadline } if deadline <= now || self.is_deserted())
        {
            self.shut_down(now, actions);
        }
        self.end_overdue_flush(now, actions);
        let shutting_down = self.is_shutting_down();
        let (router, cx) = &mut self.split(now, actions);
        router.handle_timeout(cx, shutting_down);
    }

    /// When to call [`Server::handle_timeout`]. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        let phase = match self.phase {
            Phase::Serving => None,
            Phase::Draining { .. } if self.is_deserted() => Some(Time::ZERO),
            Phase::Draining { deadline } => Some(deadline),
            Phase::ShuttingDown { since } => {
                let router = &self.router;
                let can_close = router.neon_sockets.len() > 0 && router.games.is_at_rest();
                can_close.then_some(since).or(self.flush_deadline())
            }
        };
        Time::earliest([self.router.poll_timeout(), phase])
    }

    /// Stops creating rooms and sessions, and lets running games go on until they are empty or
    /// `server.drain_grace_secs` have passed. Then the server shuts down.
    pub fn drain(&mut self, now: Time, actions: &mut Actions<'_>) {
        if let Phase::Serving = self.phase {
            let deadline =
                now + Duration::from_secs(self.environment.config.server.drain_grace_secs);
            self.phase = Phase::Draining { deadline };
            let (router, cx) = &mut self.split(now, actions);
            router.drain(cx, deadline);
        }
    }

    /// Tells everyone that the server is going, and closes every connection, over as many calls to
    /// [`Server::handle_timeout`] as that takes.
    pub fn shut_down(&mut self, now: Time, actions: &mut Actions<'_>) {
        if !self.is_shutting_down() {
            self.phase = Phase::ShuttingDown { since: now };
            let (router, cx) = &mut self.split(now, actions);
            router.shut_down(cx);
        }
    }

    /// Whether the server is draining or shutting down.
    pub fn is_draining(&self) -> bool {
        !matches!(self.phase, Phase::Serving)
    }

    /// Whether the server is closing its connections, so that no player is left to keep waiting.
    pub fn is_shutting_down(&self) -> bool {
        matches!(self.phase, Phase::ShuttingDown { .. })
    }

    /// Whether a drain or shutdown is complete, so that the driver may flush and stop.
    pub fn is_finished(&self) -> bool {
        let has_left = self.router.cluster.as_ref().is_none_or(|it| it.has_left());
        self.is_draining() && self.is_deserted() && self.router.neon_sockets.len() == 0 && has_left
    }

    /// The counters as they stand.
    pub fn counters(&self) -> Counters {
        Counters {
            neon: self.router.games.relay_counters(),
            neon_queued_bytes: self.router.neon_sockets.queued_bytes,
            neon_sockets: self.router.neon_sockets.len(),
            rooms: self.router.room_counters(),
            store: self.router.games.saves.as_ref().map(|it| it.counters()),
            cluster: self.router.cluster.as_ref().map(|it| it.counters()),
        }
    }

    /// Every Neon session. The iterator is lazy, so take only as many as are needed.
    pub fn sessions(&self) -> impl Iterator<Item = SessionStatus> {
        self.router.games.sessions(self.now)
    }

    /// One Neon session.
    pub fn session(&self, id: i32) -> Option<SessionStatus> {
        self.router.games.session(self.now, id)
    }

    /// Every room, the empty ones last. The iterator is lazy, so take
    /// only as many as are needed.
    pub fn rooms(&self) -> impl Iterator<Item = rooms::RoomStatus> {
        let rooms = || self.router.games.table.rooms();
        let occupied = rooms().filter(|room| !room.players.is_empty());
        let empty = rooms().filter(|room| room.players.is_empty());
        occupied
            .chain(empty)
            .map(|room| self.router.room_status(self.now, room))
    }

    /// One room.
    pub fn room(&self, game: &str, code: &str) -> Option<rooms::RoomStatus> {
        let games = &self.router.games;
        let key = games.directory.find(game, &code.to_ascii_uppercase())?;
        Some(self.router.room_status(self.now, games.table.room(key)?))
    }

    /// How many entries all tables, queues and timers hold. Once everyone has left and every window
    /// has passed it is 0, so it shows leaks.
    pub fn entries(&self) -> usize {
        self.router.entries()
    }

    fn is_deserted(&self) -> bool {
        let router = &self.router;
        let forwards = router.cluster.as_ref().is_some_and(|it| it.is_forwarding())
            && !self.is_shutting_down();
        router.games.is_at_rest() && router.connections.len() == 0 && !forwards
    }

    #[inline]
    fn split<'a, 'b>(
        &'a mut self,
        now: Time,
        actions: &'a mut Actions<'b>,
    ) -> (&'a mut Router, Context<'a, 'b>) {
        self.now = now;
        (&mut self.router, self.environment.context(now, actions))
    }
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    digest(&[bytes])
}
