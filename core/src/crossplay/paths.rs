//! The choice of a path to the room's Neon session.
//!
//! A request moves the member's seat to its path as soon as the relay reads it, whether or not the
//! answer gets back. So only one path asks at a time, and while there is a WebSocket, datagrams are
//! first tried with a probe that cannot move the seat.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Path, Transmit};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::neon::{self, Credentials, Endpoint, Timing};
use crate::random::Random;
use crate::redial::DialTimeout;
use crate::rooms::wire::{HEARTBEAT_INTERVAL, RelayTicket};

/// How long datagrams are tried alone, beyond the time that a dial takes.
const HEAD_START: Duration = Duration::from_millis(250);
/// While a path is silent, a room's socket that works brings an answer to a heartbeat this often.
const ROOM_SILENCE: Duration = HEARTBEAT_INTERVAL.saturating_mul(3);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(64);
const TIMING: Timing = Timing {
    // The timers here give up first.
    connect_timeout: Duration::MAX,
    restore_timeout: Duration::MAX,
    ping_interval: HEARTBEAT_INTERVAL,
    path_timeout: Duration::from_secs(2),
};

/// What a packet from the relay meant.
pub(super) enum Outcome {
    Handled,
    /// The relay has returned the ping that was sent at this time.
    PingAnswered(Time),
    /// Only a new ticket can bring the seat back.
    NeedsTicket,
}

pub(super) struct Paths {
    random: Random,
    dial_timeout: DialTimeout,
    session: i32,
    /// The newest token, and whether it came from the relay rather than from the ticket.
    credentials: (Credentials, bool),
    /// Asks for the seat on one path, and then watches that path.
    endpoint: Option<(Path, neon::Client)>,
    status: Status,
    /// `Udp` or `Dtls`, unless there is only the WebSocket.
    datagram: Option<Path>,
    websocket_open: bool,
    /// When to dial or ask on each, unless the seat is held there or on a better one.
    datagram_at: Time,
    websocket_at: Time,
    probe_interval: Duration,
    transmits: VecDeque<Transmit<'static>>,
    probe: Vec<u8>,
    probe_due: bool,
    ping_answered_at: Time,
    room_lost_at: Time,
    /// When the room last sent something, unless its socket has been lost since.
    room_heard_at: Option<Time>,
    /// Whether the path that last had the seat was the datagram one.
    had_datagrams: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    LostSince(Time),
    /// A path has asked for the seat while it or another had it, so game packets keep flowing.
    Moving,
    Accepted,
}

impl Paths {
    pub fn new(
        now: Time,
        ticket: &RelayTicket,
        udp: bool,
        dial_timeout: DialTimeout,
        random: Random,
    ) -> Self {
        let datagram = if ticket.dtls { Path::Dtls } else { Path::Udp };
        let (session, credentials) = (ticket.session_id, credentials(ticket));
        // No seat has this id, so the relay's answer is a denial.
        let probe = Body::ReconnectRequest {
            token: 0,
            session,
            client: EVERYONE,
        };
        let mut paths = Self {
            random,
            dial_timeout,
            session,
            credentials: (credentials, false),
            endpoint: None,
            status: Status::Accepted,
            datagram: (udp && ticket.udp_port.is_some()).then_some(datagram),
            websocket_open: false,
            datagram_at: now,
            websocket_at: now,
            probe_interval: PROBE_INTERVAL,
            transmits: VecDeque::new(),
            probe: Packet::new(EVERYONE, HOST, probe).to_vec(),
            probe_due: false,
            ping_answered_at: now,
            room_lost_at: now,
            room_heard_at: Some(now),
            had_datagrams: false,
        };
        paths.start_over(now);
        paths
    }

    /// Takes the ticket that follows a reconnection to the room.
    pub fn renew(&mut self, now: Time, ticket: &RelayTicket) {
        (self.session, self.credentials) = (ticket.session_id, (credentials(ticket), false));
        self.handle_room_heard(now);
        // Plain UDP outlives a restart, and a server that has just started may be slow to answer
        // thousands of requests. So a path that still works keeps the ticket for when it is needed.
        let still_works = self.is_accepted()
            && self.path() == Some(Path::Udp)
            && self.room_lost_at < self.ping_answered_at
            && now.since(self.ping_answered_at) < 2 * TIMING.ping_interval;
        if !still_works {
            self.ask_again(now);
        }
    }

    pub fn handle_room_lost(&mut self, now: Time) {
        (self.room_lost_at, self.room_heard_at) = (now, None);
    }

    pub fn handle_room_heard(&mut self, now: Time) {
        self.room_heard_at = Some(now);
    }

    /// The relay forgets a path that is silent, and says nothing when it is used again.
    pub fn check_after_pause(&mut self, now: Time) {
        if self.is_accepted() && now.since(self.ping_answered_at) > TIMING.path_timeout {
            self.ask_again(now);
        }
    }

    fn ask_again(&mut self, now: Time) {
        if let Some(path) = self.path() {
            self.status = Status::Moving;
            self.ask(now, path);
        } else if self.websocket_open {
            self.ask(now, Path::WebSocket);
        } else {
            self.start_over(now);
        }
    }

    /// The path that game packets take. During a move they follow the request.
    pub fn path(&self) -> Option<Path> {
        let (path, _) = self.endpoint.as_ref()?;
        matches!(self.status, Status::Accepted | Status::Moving).then_some(*path)
    }

    pub fn is_accepted(&self) -> bool {
        self.status == Status::Accepted
    }

    pub fn handle_websocket_open(&mut self, now: Time) {
        if matches!(self.status, Status::LostSince(_)) && !self.websocket_open {
            self.websocket_open = true;
            self.ask(now, Path::WebSocket);
        }
    }

    pub fn handle_path_lost(&mut self, now: Time, path: Path) {
        self.websocket_open &= path != Path::WebSocket;
        let was_in_use = self.endpoint.take_if(|(on, _)| *on == path).is_some();
        // A path that fails as it opens waits for its timer, or it would be dialled in a tight loop.
        match self.status {
            Status::Accepted if was_in_use => self.start_over(now),
            Status::Moving if was_in_use => self.fall_back(now),
            _ => {}
        }
    }

    /// Takes any packet but a game's.
    pub fn handle(&mut self, now: Time, path: Path, packet: Packet<'_>, bytes: &[u8]) -> Outcome {
        let is_denial = matches!(packet.body, Body::ConnectDeny { .. });
        match &mut self.endpoint {
            // On datagrams, a denial may be a late answer to a probe.
            Some((on, _)) if *on == path && is_denial => {
                if path != Path::WebSocket || self.status == Status::Accepted {
                    return Outcome::Handled;
                }
                // A seat that DTLS has touched is closed to a plain WebSocket, so datagrams must
                // get their turn before it asks again.
                self.drop_websocket();
                (self.endpoint, self.datagram_at) = (None, now);
                if std::mem::take(&mut self.credentials.1) {
                    return Outcome::NeedsTicket;
                }
            }
            Some((on, endpoint)) if *on == path => {
                endpoint.handle_packet(now, bytes);
                self.handle_endpoint_events(now);
                if let Body::Ping(sent) | Body::Pong(sent) = packet.body
                    && packet.sender == self.credentials.0.id
                {
                    self.ping_answered_at = now;
                    return Outcome::PingAnswered(Time::from_nanos(sent));
                }
            }
            Some((Path::WebSocket, _)) if self.status == Status::Accepted && is_denial => {
                self.status = Status::Moving;
                self.ask(now, path);
            }
            _ => {}
        }
        Outcome::Handled
    }

    pub fn handle_timeout(&mut self, now: Time) {
        if let Some((_, endpoint)) = &mut self.endpoint {
            endpoint.handle_timeout(now);
            self.handle_endpoint_events(now);
        }
        if self.websocket_due().is_some_and(|at| at <= now) {
            // A server that has restarted has lost the association, and cannot say so.
            if self.path() == Some(Path::Dtls) && !self.websocket_open {
                return self.start_over(now);
            }
            self.fall_back(now);
        }
        if let Some((path, _)) = self.datagram_due().filter(|&(_, at)| at <= now) {
            self.dial(path);
            self.datagram_at = now + self.probe_interval + self.dial_timeout.usual;
            self.probe_due = self.websocket_open;
            if !self.websocket_open {
                self.start_endpoint(now, path);
                self.datagram_at = now + self.dial_timeout(now);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let endpoint = self.endpoint.as_ref().and_then(|(_, it)| it.poll_timeout());
        let datagram = self.datagram_due().map(|(_, at)| at);
        Time::earliest([endpoint, datagram, self.websocket_due()])
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        if let Some(transmit) = self.transmits.pop_front() {
            return Some(transmit);
        }
        if std::mem::take(&mut self.probe_due) {
            return Some(Transmit::Packet(self.datagram?, &self.probe));
        }
        let (path, endpoint) = self.endpoint.as_mut()?;
        match endpoint.poll_transmit()? {
            neon::Transmit::Packet(packet) => Some(Transmit::Packet(*path, packet)),
            neon::Transmit::NewPath => Some(Transmit::Dial(*path)),
        }
    }

    fn datagram_due(&self) -> Option<(Path, Time)> {
        let in_use = self.path() == self.datagram;
        Some((self.datagram.filter(|_| !in_use)?, self.datagram_at))
    }

    fn websocket_due(&self) -> Option<Time> {
        (self.status != Status::Accepted).then_some(self.websocket_at)
    }

    fn dial_timeout(&self, now: Time) -> Duration {
        self.dial_timeout.after(match self.status {
            Status::LostSince(since) => now.since(since),
            Status::Moving | Status::Accepted => Duration::ZERO,
        })
    }

    fn start_over(&mut self, now: Time) {
        self.drop_websocket();
        (self.endpoint, self.status) = (None, Status::LostSince(now));
        let head_start = self.datagram.map(|_| HEAD_START + self.dial_timeout.usual);
        (self.datagram_at, self.websocket_at) = (now, now + head_start.unwrap_or_default());
        self.handle_timeout(now);
    }

    /// Turns to the WebSocket: the open one if it has not been asked, or else a new one.
    fn fall_back(&mut self, now: Time) {
        if self.status == Status::Moving {
            self.status = Status::LostSince(now);
            self.probe_interval = (self.probe_interval * 2).min(MAX_PROBE_INTERVAL);
        }
        let asked = self.endpoint.take_if(|(path, _)| *path == Path::WebSocket);
        if self.websocket_open && asked.is_none() {
            return self.ask(now, Path::WebSocket);
        }
        // If the room is silent too, datagrams are not to blame, and a dial from every player would
        // only slow a server that is recovering.
        let is_room_silent = (self.room_heard_at).is_none_or(|at| at + ROOM_SILENCE < now);
        if self.had_datagrams && is_room_silent && !self.websocket_open {
            self.websocket_at = now + HEAD_START;
            return;
        }
        self.websocket_open = false;
        self.dial(Path::WebSocket);
        self.websocket_at = now + self.dial_timeout(now);
    }

    /// Asks on a path that is open, and gives it time to answer.
    fn ask(&mut self, now: Time, path: Path) {
        self.start_endpoint(now, path);
        (self.datagram_at, self.websocket_at) = match path {
            Path::WebSocket => (now + self.probe_interval, now + self.dial_timeout(now)),
            _ => (
                now + self.dial_timeout(now),
                now + HEAD_START + self.dial_timeout.usual,
            ),
        };
    }

    fn start_endpoint(&mut self, now: Time, path: Path) {
        let mut config = neon::ClientConfig::new(self.session, "");
        config.timing = TIMING;
        let endpoint = neon::Client::resume(config, self.credentials.0, self.random.bytes(), now);
        self.endpoint = Some((path, endpoint));
    }

    fn handle_endpoint_events(&mut self, now: Time) {
        while let Some((path, endpoint)) = &mut self.endpoint
            && let Some(event) = endpoint.poll_event()
        {
            match (event, endpoint.credentials()) {
                (neon::Event::Connected { .. }, Some(credentials)) => {
                    (self.status, self.credentials) = (Status::Accepted, (credentials, true));
                    self.had_datagrams = *path != Path::WebSocket;
                    if self.had_datagrams {
                        self.probe_interval = PROBE_INTERVAL;
                        self.drop_websocket();
                    }
                }
                (neon::Event::Interrupted | neon::Event::Closed(_), _) => self.start_over(now),
                _ => {}
            }
        }
    }

    fn dial(&mut self, path: Path) {
        self.transmits.push_back(Transmit::Dial(path));
    }

    fn drop_websocket(&mut self) {
        self.websocket_open = false;
        self.transmits.push_back(Transmit::Abort(Path::WebSocket));
    }
}

fn credentials(ticket: &RelayTicket) -> Credentials {
    Credentials {
        id: ticket.client_id,
        token: ticket.token,
    }
}
