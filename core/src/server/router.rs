//! Takes each input from the edge to its game, and the game's output back to the edge.

use super::cluster::{Cluster, Node};
use super::delivery::Edge;
use super::edge::{Connections, FanOut, NeonSockets};
use super::game::{GameContext, Games, Room};
use super::messages::{ConnKey, Request};
use super::{Action, Context};
use crate::neon::DropReason;
use crate::neon::wire::MAX_PACKET_LEN;
use crate::random::Random;
use crate::rooms::wire::ErrorCode;
use crate::rooms::{RoomStatus, ServerCloseReason, ServerCounters, ServerEvent};
use crate::{Closure, Config, ConnId, Frame, Label, Peer, Route, Time, Upgrade};

/// The timers that one call to `handle_timeout` may fire, plus the frames that they may send.
const TIMEOUT_WORK: u64 = 32;
/// Touching this many Neon seats costs as much as sending a frame.
const SEATS_PER_FRAME: usize = 8;
/// How many sockets on `/neon` one call may check or close.
const SOCKETS_PER_CALL: usize = 128;
/// How many connections' shares of work one call may spend on held input.
const SHARES_PER_CALL: u64 = 8;

pub(crate) struct Router {
    pub connections: Connections,
    pub fan_out: FanOut,
    pub neon_sockets: NeonSockets,
    pub games: Games,
    pub cluster: Option<Box<Cluster>>,
}

impl Router {
    pub fn new(config: &Config, mut random: Random) -> Self {
        Self {
            connections: Connections::new(config, random.fork()),
            fan_out: FanOut::default(),
            neon_sockets: NeonSockets::new(config, &mut random),
            games: Games::new(config, random),
            cluster: None,
        }
    }

    #[inline]
    pub fn handle_datagram(&mut self, cx: &mut Context<'_, '_>, from: Peer, bytes: &[u8]) -> bool {
        if self.cluster.is_none() {
            return self.with_games(cx, |games, cx| games.handle_packet(cx, from, bytes));
        }
        let is_accepted = self.with_node(cx, |node| node.handle_packet(from, bytes));
        self.route_departures(cx);
        is_accepted == Some(true)
    }

    pub fn handle_open(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, upgrade: Upgrade<'_>) {
        // A number that is given twice must not leave the first socket's state behind.
        self.end_socket(cx, conn, Closure::Lost);
        if upgrade.route != Route::Neon {
            return self.connections.handle_open(cx, conn, upgrade);
        }
        let sockets = &mut self.neon_sockets;
        if let Err(reason) = sockets.check_limits(cx.config, upgrade.remote) {
            cx.report(ServerEvent::Refused {
                remote: upgrade.remote.to_canonical(),
                code: ErrorCode::TooManyConnections,
                reason: reason.into(),
                join: None,
            });
            return (cx.actions)(Action::Close {
                conn,
                code: Some(1013),
                reason: "too_many_connections",
            });
        }
        sockets.open(
            cx.now,
            conn,
            Peer::websocket(conn, upgrade.remote, upgrade.encrypted),
        );
    }

    #[inline]
    pub fn handle_frame(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, frame: Frame<'_>) {
        match (self.neon_sockets.touch(cx.now, conn), frame) {
            (None, _) => {
                if let Some(key) = self.connections.admit(cx, conn, frame) {
                    self.handle_admitted(cx, key, frame);
                }
                self.route_departures(cx);
            }
            (Some(_), Frame::Binary(bytes)) if bytes.len() > MAX_PACKET_LEN => {
                self.close_neon_socket(cx, conn, 1009, "message_too_large");
            }
            (Some(peer), Frame::Binary(bytes)) => _ = self.handle_datagram(cx, peer, bytes),
            (Some(_), Frame::Text(_)) => self.close_neon_socket(cx, conn, 1003, "binary_only"),
            (Some(_), Frame::Ping(_) | Frame::Pong(_)) => {}
        }
    }

    /// Acts on a rooms frame, and charges its sender for all that follows. Returns the work.
    #[inline]
    fn handle_admitted(&mut self, cx: &mut Context<'_, '_>, key: ConnKey, frame: Frame<'_>) -> u64 {
        self.connections.begin_input(frame);
        if let Some(request) = self.connections.handle_frame(cx, key, frame) {
            self.route(cx, request);
        } else if let Some(nonce) = self.connections.token_to_spend.take() {
            self.with_node(cx, |node| node.spend_token(key, nonce));
        }
        self.connections.end_input(cx, key, frame)
    }

    /// Gives one share each to some of the connections whose held input is due.
    fn replay_held(&mut self, cx: &mut Context<'_, '_>) {
        let (mut served, mut work) = (Vec::new(), 0);
        while work / SHARES_PER_CALL < self.connections.share()
            && let Some(key) = self.connections.begin_replay(cx.now)
        {
            while let Some(held) = self.connections.take_held(cx.now, key) {
                work += self.handle_admitted(cx, key, held.frame());
                self.route_departures(cx);
            }
            served.push(key);
        }
        for key in served {
            self.connections.schedule_replay(cx, key);
            self.route_departures(cx);
        }
    }

    pub fn handle_close(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, closure: Closure) {
        if !self.connections.hold_close(cx.now, conn, closure) {
            self.end_socket(cx, conn, closure);
        }
    }

    fn end_socket(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, closure: Closure) {
        match self.neon_sockets.remove(conn) {
            Some(_) if self.games.are_handed_on() => {}
            Some(peer) => self.unseat(cx, peer),
            None => self.connections.handle_close(cx, conn, closure),
        }
        self.route_departures(cx);
    }

    pub fn handle_blocked(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {
        if !self.neon_sockets.block(conn) {
            self.connections.handle_blocked(cx, conn);
        }
    }

    pub fn handle_writable(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {
        if !self.neon_sockets.unblock(conn, cx.actions) {
            self.connections.handle_writable(cx, conn);
            self.route_departures(cx);
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<'_, '_>, shutting_down: bool) {
        self.replay_held(cx);
        let (sent_before, mut seats) = (self.connections.counters.messages_out, 0);
        for fired in 0.. {
            let sent = self.connections.counters.messages_out - sent_before;
            if fired + sent + (seats / SEATS_PER_FRAME) as u64 >= TIMEOUT_WORK {
                // glibc tidies small freed blocks only at the next large request. This is one, or
                // a mass expiry would leave them all to a single call.
                drop(std::hint::black_box(Vec::<u8>::with_capacity(4096)));
                break;
            }
            let stepped = self.connections.step(cx);
            self.route_departures(cx);
            let touched = self.with_games(cx, Games::step);
            self.route_departures(cx);
            if !stepped && touched.is_none() {
                break;
            }
            seats += touched.unwrap_or(0);
        }
        // Sockets outlast their seats, so that they carry the goodbyes.
        self.close_idle_neon_sockets(cx, shutting_down && self.games.is_at_rest());
        self.call_node(cx, |node| node.handle_timeout());
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([
            self.connections.poll_timeout(),
            self.neon_sockets.poll_timeout(),
            self.games.poll_timeout(),
            self.cluster.as_ref().and_then(|it| it.poll_timeout()),
        ])
    }

    /// Refuses new games and warns v3 clients. The caller shuts down at `deadline`.
    pub fn drain(&mut self, cx: &mut Context<'_, '_>, deadline: Time) {
        self.games.relay.draining = true;
        self.connections.drain(cx, deadline);
        self.call_node(cx, |node| node.drain());
    }

    pub fn shut_down(&mut self, cx: &mut Context<'_, '_>) {
        self.games.shut_down(cx.now);
        self.connections.shut_down(cx, self.stop_reason());
        self.call_node(cx, |node| node.leave());
    }

    fn stop_reason(&self) -> ServerCloseReason {
        match self.games.are_handed_on() {
            true => ServerCloseReason::Restarting,
            false => ServerCloseReason::Shutdown,
        }
    }

    pub fn entries(&self) -> usize {
        let edge = self.connections.entries() + self.neon_sockets.entries();
        edge + self.games.entries() + self.cluster.as_ref().map_or(0, |it| it.entries())
    }

    pub fn room_counters(&self) -> ServerCounters {
        ServerCounters {
            connections: self.connections.len(),
            rooms: self.games.directory.room_count,
            plans: self.games.plans.clone(),
            ..self.connections.counters.clone()
        }
    }

    pub fn room_status(&self, now: Time, room: &Room) -> RoomStatus {
        super::backend::list::room_status(now, &self.games, &self.connections, room, false)
    }

    /// Takes a request to the room's owner.
    #[inline]
    fn route(&mut self, cx: &mut Context<'_, '_>, request: Request<'_>) {
        match self.cluster {
            None => self.with_games(cx, |games, cx| games.handle_request(cx, request)),
            Some(_) => _ = self.with_node(cx, |node| node.handle_request(request)),
        }
    }

    /// Calls the games, with their output going to the edge.
    #[inline]
    pub fn with_games<T>(
        &mut self,
        cx: &mut Context<'_, '_>,
        call: impl FnOnce(&mut Games, &mut GameContext<'_>) -> T,
    ) -> T {
        let (mut edge, games, cluster) = self.parts();
        let remote = cluster.map(|cluster| &mut cluster.forwarder);
        let result = edge.with_games(cx, remote, |cx| call(games, cx));
        self.note_undelivered(cx);
        result
    }

    /// Gives an input to the node, if this server is one.
    pub fn call_node(
        &mut self,
        cx: &mut Context<'_, '_>,
        call: impl FnOnce(&mut Node<'_, '_, '_>),
    ) {
        self.with_node(cx, call);
        self.route_departures(cx);
    }

    #[inline]
    fn with_node<T>(
        &mut self,
        cx: &mut Context<'_, '_>,
        call: impl FnOnce(&mut Node<'_, '_, '_>) -> T,
    ) -> Option<T> {
        let (edge, games, cluster) = self.parts();
        let node = &mut Node {
            cx,
            cluster: cluster?,
            games,
            edge,
        };
        let result = call(node);
        node.finish_call();
        self.note_undelivered(cx);
        Some(result)
    }

    #[inline]
    pub fn parts(&mut self) -> (Edge<'_>, &mut Games, Option<&mut Cluster>) {
        let edge = Edge {
            connections: &mut self.connections,
            fan_out: &mut self.fan_out,
            neon_sockets: &mut self.neon_sockets,
        };
        (edge, &mut self.games, self.cluster.as_deref_mut())
    }

    /// A connection that closes while its room is sending departs once the room has finished.
    #[inline]
    pub fn route_departures(&mut self, cx: &mut Context<'_, '_>) {
        while let Some((request, account)) = self.connections.poll_departure() {
            let interrupted = std::mem::take(&mut self.connections.cost);
            self.route(cx, request);
            let cost = std::mem::replace(&mut self.connections.cost, interrupted);
            self.connections.charge_visit(cx.now, account, cost.work);
        }
    }

    #[inline]
    pub fn note_undelivered(&mut self, cx: &mut Context<'_, '_>) {
        while let Some(peer) = self.neon_sockets.found_closed.pop() {
            if !self.games.are_handed_on() {
                self.unseat(cx, peer);
            }
        }
        for peer in self.neon_sockets.dropped_for.drain(..) {
            self.games.count_drop(&peer, DropReason::SlowRecipient);
        }
    }

    #[inline(never)]
    fn unseat(&mut self, cx: &mut Context<'_, '_>, peer: Peer) {
        self.with_games(cx, |games, cx| games.handle_peer_gone(cx, &peer));
        self.with_node(cx, |node| node.withdraw_peer(peer));
    }

    fn close_neon_socket(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn: ConnId,
        code: u16,
        reason: &'static str,
    ) {
        self.neon_sockets.unblock(conn, cx.actions);
        self.handle_close(cx, conn, Closure::Clean);
        (cx.actions)(Action::Close {
            conn,
            code: Some(code),
            reason,
        });
    }

    fn close_idle_neon_sockets(&mut self, cx: &mut Context<'_, '_>, close_all: bool) {
        for _ in 0..SOCKETS_PER_CALL {
            if close_all && let Some(conn) = self.neon_sockets.any() {
                let reason = self.stop_reason();
                self.close_neon_socket(cx, conn, reason.code().unwrap_or_default(), reason.name());
            } else if self
                .neon_sockets
                .poll_timeout()
                .is_none_or(|at| at > cx.now)
            {
                break;
            } else if let Some(conn) = self.neon_sockets.take_idle(cx.now, |peer| {
                self.games.is_seated(peer)
                    || self
                        .cluster
                        .as_ref()
                        .is_some_and(|it| it.forwards_for(peer))
            }) {
                self.close_neon_socket(cx, conn, 4004, "idle_timeout");
            }
        }
    }
}
