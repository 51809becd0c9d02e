//! All that time does to a connection: pings, timeouts, and the server's end.

use std::time::Duration;

use super::backlog::Flow;
use super::{Connection, Connections};
use crate::collections::Key;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{ErrorCode, ServerMessage};
use crate::server::Context;
use crate::server::messages::{ConnKey, Refusal};
use crate::{Action, Config, Frame, Time};

/// Starts the payload of a ping that only measures. The time at which it left follows.
const TIMED_PING: &[u8] = b"time";

/// The latest ping, or the opening of the connection.
pub(crate) struct Ping {
    pub sent: Time,
    /// Until it is answered.
    pub nonce: Option<[u8; 8]>,
}

pub(crate) struct Stopping {
    /// What v3 clients are told of a drain. `None` once the server is closing everything.
    warning: Option<ServerMessage>,
    /// While connections remain to be warned or closed: since when, and the last one visited.
    walk: Option<(Time, Option<Key>)>,
}

/// What is next due for a connection. Of two that are due at once, the first here wins.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Due {
    Release,
    AuthTimeout,
    Stalled,
    MissedPong,
    Silent,
    Idle,
    Ping,
}

impl Connection {
    fn next_due(&self, config: &Config) -> Option<(Time, Due)> {
        let websocket = &config.websocket;
        let after = |start: Time, secs: u64| (secs > 0).then(|| start + Duration::from_secs(secs));
        let backlog = self.backlog.as_deref();
        let release = backlog.and_then(|backlog| match backlog.flow {
            Flow::ReleaseAt(at) => (self.output_holds == 0).then_some(at),
            Flow::BlockedSince(_) => None,
        });
        let stalled = backlog.and_then(|backlog| backlog.stalled_since());
        let unanswered = self.ping.nonce.is_some() && self.last_seen < self.ping.sent;
        let (ping_wait, ping_due) = match unanswered {
            true => (websocket.pong_timeout_secs, Due::MissedPong),
            false => (websocket.server_ping_interval_secs, Due::Ping),
        };
        let deadlines = [
            (release, Due::Release),
            (
                (self.must_authenticate && !self.awaits_token_check).then_some(self.auth_deadline),
                Due::AuthTimeout,
            ),
            (
                stalled.map(|since| since + Duration::from_millis(websocket.max_sojourn_ms)),
                Due::Stalled,
            ),
            // A ping would not get through to a blocked socket, which has a limit of its own.
            (
                after(self.ping.sent, ping_wait).filter(|_| stalled.is_none()),
                ping_due,
            ),
            (
                after(self.last_seen, config.server.ping_timeout),
                Due::Silent,
            ),
            (
                after(self.last_seen, websocket.idle_timeout_secs),
                Due::Idle,
            ),
        ];
        // The server cannot hear a connection whose input it holds, and a paused member is silent.
        let is_heard = self.held.is_none() && !(self.is_paused && self.seat.is_some());
        deadlines
            .into_iter()
            .filter(|&(_, due)| is_heard || due <= Due::Stalled)
            .filter_map(|(at, due)| Some((at?, due)))
            .min()
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        self.round_trip_micros
            .map(|micros| Duration::from_micros(micros.into()))
    }

    pub(crate) fn time_pong(&mut self, now: Time, frame: Frame<'_>) {
        let Frame::Pong(payload) = frame else { return };
        let answered = self.ping.nonce.take_if(|nonce| payload == nonce);
        let sent = answered.map(|_| self.ping.sent).or_else(|| {
            let nanos = payload.strip_prefix(TIMED_PING)?.try_into().ok()?;
            Some(Time::from_nanos(u64::from_le_bytes(nanos)))
        });
        if let Some(sent) = sent {
            let micros = now.since(sent).as_micros();
            self.round_trip_micros = Some(micros.try_into().unwrap_or(u32::MAX));
        }
    }
}

impl Connections {
    /// Brings the connection's timer forward if need be. One that fires early is just set again,
    /// so frames never touch it.
    pub(crate) fn arm(&mut self, cx: &Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self.open.get_mut(conn_key.0)
            && let Some((at, _)) = conn.next_due(cx.config)
            && conn.timer.is_none_or(|set_for| at < set_for)
        {
            self.timers.set(conn_key, &mut conn.timer, Some(at));
        }
    }

    /// Measures a connection's round trip, with a ping that starts no timeout.
    pub fn ping(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self.open.get(conn_key.0)
            && conn.backlog.is_none()
            && !conn.has_ended()
            && cx.config.websocket.server_ping_interval_secs > 0
        {
            (cx.actions)(Action::Frame {
                to: &[conn.id],
                frame: Frame::Ping(&[TIMED_PING, &cx.now.as_nanos().to_le_bytes()].concat()),
            });
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let walk = self.stopping.as_ref().and_then(|stopping| stopping.walk);
        Time::earliest([
            walk.map(|(since, _)| since),
            self.timers.next(),
            self.replays.next(),
            self.limiter.poll_timeout(),
        ])
    }

    /// Does one piece of each kind of work that is due, and says whether there was any.
    pub fn step(&mut self, cx: &mut Context<'_, '_>) -> bool {
        let due = self
            .timers
            .pop_due(cx.now)
            .map(|conn_key| self.fire(cx, conn_key));
        due.is_some() | self.visit_next(cx).is_some() | self.limiter.step(cx.now)
    }

    fn fire(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        conn.timer = None;
        match conn
            .next_due(cx.config)
            .filter(|&(at, _)| at <= cx.now)
            .map(|(_, due)| due)
        {
            None => {}
            Some(Due::Ping) => {
                let nonce = self.random.bytes();
                conn.ping = Ping {
                    sent: cx.now,
                    nonce: Some(nonce),
                };
                (cx.actions)(Action::Frame {
                    to: &[conn.id],
                    frame: Frame::Ping(&nonce),
                });
            }
            Some(Due::Release) => self.release_some(cx, conn_key),
            // Only a room that is out of reach fails to release what it holds.
            Some(Due::Stalled) if conn.output_holds > 0 => self.close_unreachable(cx, conn_key),
            Some(Due::Stalled) => self.close_slow(cx, conn_key),
            Some(Due::MissedPong) => self.close(cx, conn_key, ServerCloseReason::ActivityTimeout),
            Some(Due::AuthTimeout) => {
                let refusal = Refusal::new(
                    ErrorCode::AuthenticationTimeout,
                    "Authenticate did not succeed in time",
                );
                self.close_with_error(cx, conn_key, refusal, ServerCloseReason::AuthTimeout);
            }
            Some(Due::Silent) => {
                let refusal =
                    Refusal::new(ErrorCode::ActivityTimeout, "nothing arrived for too long");
                self.close_with_error(cx, conn_key, refusal, ServerCloseReason::ActivityTimeout);
            }
            Some(Due::Idle) => {
                let refusal = Refusal::new(
                    ErrorCode::ConnectionIdleTimeout,
                    "the connection was idle for too long",
                );
                self.close_with_error(cx, conn_key, refusal, ServerCloseReason::IdleTimeout);
            }
        }
        self.arm(cx, conn_key);
    }

    pub fn drain(&mut self, cx: &Context<'_, '_>, deadline: Time) {
        let grace = deadline.since(cx.now);
        let warning = ServerMessage::GoingAway {
            deadline_ms: cx
                .unix_time()
                .saturating_add(grace)
                .as_millis()
                .try_into()
                .unwrap_or(u64::MAX),
            retry_after_secs: Some(grace.as_secs()).filter(|&secs| secs > 0),
        };
        self.stopping.get_or_insert(Stopping {
            warning: Some(warning),
            walk: Some((cx.now, None)),
        });
    }

    pub fn shut_down(&mut self, cx: &mut Context<'_, '_>, reason: ServerCloseReason) {
        self.stop_reason = reason;
        self.stopping = Some(Stopping {
            warning: None,
            walk: Some((cx.now, None)),
        });
    }

    #[inline]
    pub(crate) fn is_shutting_down(&self) -> bool {
        self.stopping
            .as_ref()
            .is_some_and(|stopping| stopping.warning.is_none())
    }

    pub fn drain_warning(&self) -> Option<ServerMessage> {
        self.stopping.as_ref()?.warning.clone()
    }

    /// A client must not be warned before its handshake, so one that is late is warned after it.
    pub(crate) fn warn_of_drain(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        let warning = self.drain_warning();
        if let Some(warning) =
            warning.filter(|_| self.open.get(conn_key.0).is_some_and(|conn| !conn.fresh))
        {
            self.broadcast(cx, &[conn_key], warning);
        }
    }

    /// Warns or closes the next connection, and returns it.
    fn visit_next(&mut self, cx: &mut Context<'_, '_>) -> Option<ConnKey> {
        let stopping = self.stopping.as_mut()?;
        let (since, cursor) = stopping.walk.take()?;
        let (key, _) = self.open.next_after(cursor)?;
        stopping.walk = Some((since, Some(key)));
        match stopping.warning {
            Some(_) => self.warn_of_drain(cx, ConnKey(key)),
            None => self.close(cx, ConnKey(key), self.stop_reason),
        }
        Some(ConnKey(key))
    }
}
