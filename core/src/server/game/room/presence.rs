//! Whether each member is responding: when it is probed, away, back, and gone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::RoomContext;
use super::state::Room;
use crate::Time;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{Activity, HOST_LEASE, ServerMessage};
use crate::server::messages::{Command, Departure, Notice};

/// A silent member is asked for a heartbeat this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A member whose game is silent for this long is away.
const SILENCE: Duration = Duration::from_millis(2800);
/// How long a member whose socket was reset has to dial again before anyone is told.
const REDIAL: Duration = Duration::from_millis(2100);
/// How long it has to find its room on a new server.
const RESUME: Duration = Duration::from_secs(10);
/// A host that does not even answer pings for this long has vanished.
const VANISHED: Duration = Duration::from_secs(5);
/// The host's lease, and a margin for its clock's rate.
const LEASE: Duration = HOST_LEASE.saturating_add(Duration::from_millis(100));
/// How long an away member keeps its seat.
const AWAY_LIMIT: Duration = Duration::from_secs(120);
/// How long a page that is reloaded keeps its seat.
const RELOAD_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Socket {
    Open,
    LostAt(Time),
    /// Its page was reloaded or closed.
    UnloadedAt(Time),
    /// The room has come from another server, and the member has not resumed yet.
    ImportedAt(Time),
}

#[derive(Clone, Copy)]
struct Away {
    since: Time,
    /// It is back if it is heard from at this time or later.
    back_after: Time,
}

pub(super) struct Presence {
    /// Its latest message, or packet on its path.
    heard_at: Time,
    /// Its latest answer to a WebSocket ping, which needs only its process.
    pong_at: Time,
    probed_at: Time,
    /// What it last said of its game, and since when.
    activity: (Activity, Time),
    socket: Socket,
    away: Option<Away>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct StoredPresence {
    activity: Activity,
    away_ms: Option<u64>,
    unloaded: bool,
}

impl Presence {
    pub fn export(&self, now: Time) -> StoredPresence {
        StoredPresence {
            activity: self.activity.0,
            away_ms: self
                .away
                .map(|away| now.since(away.since).as_millis() as u64),
            unloaded: matches!(self.socket, Socket::UnloadedAt(_)),
        }
    }

    /// It counts as heard just now, since the last server may have renewed its lease until then.
    pub fn import(now: Time, stored: StoredPresence, has_socket: bool) -> Self {
        let socket = match (has_socket, stored.unloaded) {
            (true, _) => Socket::Open,
            (false, true) => Socket::UnloadedAt(now),
            (false, false) => Socket::ImportedAt(now),
        };
        let away = stored.away_ms.map(|millis| Away {
            since: now.before(Duration::from_millis(millis)),
            back_after: now + Duration::from_nanos(1),
        });
        Self {
            activity: (stored.activity, now),
            socket,
            away,
            ..Self::new(now)
        }
    }

    pub fn new(now: Time) -> Self {
        Self {
            heard_at: now,
            pong_at: now,
            probed_at: now,
            activity: (Activity::Active, now),
            socket: Socket::Open,
            away: None,
        }
    }

    #[inline]
    pub fn is_away(&self) -> bool {
        self.away.is_some()
    }

    /// Whether it could take over as the host.
    pub fn is_responding(&self) -> bool {
        !self.is_away() && matches!(self.socket, Socket::Open)
    }

    #[inline]
    pub fn hear(&mut self, at: Time) {
        self.heard_at = self.heard_at.max(at);
    }

    fn set_activity(&mut self, now: Time, activity: Activity) {
        if self.activity.0 != activity {
            self.activity = (activity, now);
        }
    }

    /// The same process has a new socket.
    pub fn resume(&mut self, now: Time) {
        self.socket = Socket::Open;
        self.set_activity(now, Activity::Active);
        if let Some(away) = &mut self.away {
            away.back_after = now;
        }
        self.hear(now);
    }

    /// Until when it may believe that it is the host, if it was. It gives that belief up before it
    /// says that it is not active.
    pub fn lease_ends(&self) -> Time {
        match (self.activity.0, self.socket) {
            (Activity::Active, Socket::Open | Socket::LostAt(_) | Socket::ImportedAt(_)) => {
                self.heard_at + LEASE
            }
            _ => Time::ZERO,
        }
    }

    /// When it loses the host's role to an heir, unless it is heard from.
    pub fn host_until(&self, host_timeout: Duration) -> Time {
        let by_game = match self.activity {
            (Activity::Active, _) if matches!(self.socket, Socket::ImportedAt(_)) => self.away_at(),
            (Activity::Active, _) => {
                let vanished = self.heard_at.max(self.pong_at) + VANISHED;
                vanished.min(self.heard_at + host_timeout.max(SILENCE))
            }
            (Activity::Paused, since) => since + host_timeout,
            (Activity::Frozen, since) => since,
        };
        self.socket_deadline().map_or(by_game, |at| at.min(by_game))
    }

    fn socket_deadline(&self) -> Option<Time> {
        match self.socket {
            Socket::Open => None,
            Socket::LostAt(at) => Some((at + REDIAL).max(self.heard_at + LEASE)),
            Socket::UnloadedAt(at) => Some(at),
            Socket::ImportedAt(at) => Some((at + RESUME).max(self.heard_at + LEASE)),
        }
    }

    fn away_at(&self) -> Time {
        match self.activity {
            (Activity::Active, _) => self.socket_deadline().unwrap_or(self.heard_at + SILENCE),
            (_, since) => since,
        }
    }

    fn leaves_at(&self) -> Option<Time> {
        match self.socket {
            Socket::UnloadedAt(at) => Some(at + RELOAD_LIMIT),
            _ => self.away.map(|away| away.since + AWAY_LIMIT),
        }
    }

    fn probe_at(&self) -> Option<Time> {
        let is_expected = matches!(
            (self.activity.0, self.socket),
            (Activity::Active, Socket::Open)
        );
        is_expected.then(|| self.heard_at.max(self.probed_at) + PROBE_INTERVAL)
    }

    pub fn deadline(&self) -> Option<Time> {
        let away = (!self.is_away()).then(|| self.away_at());
        Time::earliest([away, self.probe_at(), self.leaves_at()])
    }

    /// Returns whether it has gone away or come back.
    fn update(&mut self, now: Time) -> bool {
        let was_away = self.is_away();
        if self.away_at() <= now {
            self.away.get_or_insert(Away {
                since: now,
                back_after: now,
            });
        } else {
            self.away.take_if(|away| self.heard_at >= away.back_after);
        }
        was_away != self.is_away()
    }
}

impl Room {
    /// Brings the members up to date with what has been heard, and tells them what has changed.
    pub(super) fn review_members(&mut self, cx: &mut RoomContext<'_>) {
        for seated in &mut self.players {
            let Some((presence, client_id)) = seated.presence.as_mut().zip(seated.record.client_id)
            else {
                continue;
            };
            presence.hear(cx.games.heard_on_path(self.key, client_id));
            self.members.roster_changed |= presence.update(cx.now);
            if presence.is_away() {
                cx.games.wake_on_packet(self.key, client_id);
            }
            if presence.probe_at().is_some_and(|at| at <= cx.now) {
                presence.probed_at = cx.now;
                cx.notify(seated.conn, Notice::Probe);
            }
        }
        let is_gone = |presence: &Presence, now| presence.leaves_at().is_some_and(|at| at <= now);
        while let Some(seat) = (self.players.iter())
            .position(|it| it.presence.as_ref().is_some_and(|it| is_gone(it, cx.now)))
        {
            self.expel(cx, seat, ServerCloseReason::ActivityTimeout, None);
            self.depart(cx, seat, Departure::Closed, None);
        }
        self.review_host(cx);
    }

    /// Notes what a command shows of its sender. Returns the sender's seat, which may have moved,
    /// unless there is no more to do.
    pub(super) fn hear_command(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        command: &Command,
    ) -> Option<usize> {
        let (seated, now) = (&mut self.players[seat], cx.now);
        let (id, may_resume) = (seated.record.id, seated.record.token.is_some());
        let has_socket = !matches!(
            command,
            Command::Depart(Departure::Lost | Departure::Unloaded)
        );
        let Some(presence) = &mut seated.presence else {
            if !matches!(command, Command::Depart(Departure::Lost)) {
                self.hear(cx, seat);
            }
            return Some(seat);
        };
        match *command {
            Command::Pong => {
                presence.pong_at = now;
                return None;
            }
            Command::Heartbeat(_, activity) => presence.set_activity(now, activity),
            Command::Depart(Departure::Lost) => presence.socket = Socket::LostAt(now),
            // It gave its lease up before it closed or left.
            Command::Depart(Departure::Unloaded | Departure::Closed | Departure::Leave) => {
                presence.socket = Socket::UnloadedAt(now);
            }
            _ => {}
        }
        let is_news = presence.is_away() || presence.activity.0 != Activity::Active;
        if !has_socket && may_resume {
            seated.conn = None;
            self.review_members(cx);
            return None;
        } else if matches!(command, Command::Depart(_)) {
            return Some(seat);
        }
        self.hear(cx, seat);
        if is_news {
            self.review_members(cx);
        }
        self.seat_with_id(id)
    }

    pub(super) fn heartbeat(&mut self, cx: &mut RoomContext<'_>, seat: usize, id: u32) {
        let time_us = self.clock.read(cx.now).as_micros() as u64;
        cx.tell(
            self.players[seat].conn,
            ServerMessage::HeartbeatAck { id, time_us },
        );
    }
}
