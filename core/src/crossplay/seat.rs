//! The seat in the room's Neon session, and the choice of its path.
//!
//! A request moves the seat as soon as the relay reads it, whether or not the answer gets back. So
//! only one path asks at a time, and while there is a WebSocket, datagrams are first tried with a
//! probe that cannot move the seat.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Path, Transmit};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::neon::{self, Credentials, Endpoint, Timing};
use crate::random::Random;
use crate::rooms::wire::RelayTicket;

/// How long datagrams are tried alone, beyond the time that a dial takes.
const HEAD_START: Duration = Duration::from_millis(250);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(64);
const TIMING: Timing = Timing {
    // The timers here give up first.
    connect_timeout: Duration::MAX,
    restore_timeout: Duration::MAX,
    ping_interval: Duration::from_secs(1),
    path_timeout: Duration::from_secs(2),
};

/// How long a dial may take. TCP and DTLS back off for seconds, so once a network is back, a new
/// dial beats an old one.
#[derive(Clone, Copy, Default)]
pub(super) struct Patience {
    /// What the first one took.
    pub usual: Duration,
}

impl Patience {
    /// It grows with the outage, in case the network has only become slow.
    pub fn after(self, outage: Duration) -> Duration {
        (Duration::from_secs(1) + self.usual)
            .max(outage / 10)
            .min(Duration::from_secs(10))
    }
}

pub(super) struct Seat {
    random: Random,
    patience: Patience,
    session: i32,
    /// The newest token, and whether it came from the relay rather than from the ticket.
    credentials: (Credentials, bool),
    /// Asks for the seat on one path, and then watches that path.
    holder: Option<(Path, neon::Client)>,
    status: Status,
    /// `Udp` or `Dtls`, unless there is only the WebSocket.
    datagram: Option<Path>,
    websocket_open: bool,
    /// When to dial or ask on each, unless the seat is held there or on a better one.
    datagram_at: Time,
    websocket_at: Time,
    probe_interval: Duration,
    orders: VecDeque<Transmit<'static>>,
    probe: Vec<u8>,
    probe_due: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    LostSince(Time),
    /// Datagrams have asked for the seat that the WebSocket held.
    Moving,
    Held,
}

impl Seat {
    pub fn new(
        now: Time,
        ticket: &RelayTicket,
        udp: bool,
        patience: Patience,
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
        let mut seat = Self {
            random,
            patience,
            session,
            credentials: (credentials, false),
            holder: None,
            status: Status::Held,
            datagram: (udp && ticket.udp_port.is_some()).then_some(datagram),
            websocket_open: false,
            datagram_at: now,
            websocket_at: now,
            probe_interval: PROBE_INTERVAL,
            orders: VecDeque::new(),
            probe: Packet::new(EVERYONE, HOST, probe).to_vec(),
            probe_due: false,
        };
        seat.start_over(now);
        seat
    }

    /// Takes the ticket that follows a reconnection to the room.
    pub fn renew(&mut self, now: Time, ticket: &RelayTicket) {
        (self.session, self.credentials) = (ticket.session_id, (credentials(ticket), false));
        match self
            .path()
            .or(self.websocket_open.then_some(Path::WebSocket))
        {
            Some(path) => {
                self.status = Status::LostSince(now);
                self.ask(now, path);
            }
            None => self.start_over(now),
        }
    }

    /// The path that game packets take. During a move they follow the request.
    pub fn path(&self) -> Option<Path> {
        let (path, _) = self.holder.as_ref()?;
        matches!(self.status, Status::Held | Status::Moving).then_some(*path)
    }

    pub fn is_held(&self) -> bool {
        self.status == Status::Held
    }

    pub fn handle_websocket_open(&mut self, now: Time) {
        if matches!(self.status, Status::LostSince(_)) && !self.websocket_open {
            self.websocket_open = true;
            self.ask(now, Path::WebSocket);
        }
    }

    pub fn handle_path_lost(&mut self, now: Time, path: Path) {
        self.websocket_open &= path != Path::WebSocket;
        let was_holder = self.holder.take_if(|(on, _)| *on == path).is_some();
        // A path that fails as it opens waits for its timer, or it would be dialled in a tight loop.
        match self.status {
            Status::Held if was_holder => self.start_over(now),
            Status::Moving if was_holder => self.fall_back(now),
            _ => {}
        }
    }

    /// Takes any packet but a game's. Returns whether only a new ticket can bring the seat back.
    pub fn handle(&mut self, now: Time, path: Path, packet: Packet<'_>, bytes: &[u8]) -> bool {
        let is_denial = matches!(packet.body, Body::ConnectDeny { .. });
        match &mut self.holder {
            // On datagrams, a denial may be a late answer to a probe.
            Some((on, _)) if *on == path && is_denial => {
                if path != Path::WebSocket || self.status == Status::Held {
                    return false;
                }
                // A seat that DTLS has touched is closed to a plain WebSocket, so datagrams must
                // get their turn before it asks again.
                self.drop_websocket();
                (self.holder, self.datagram_at) = (None, now);
                return std::mem::take(&mut self.credentials.1);
            }
            Some((on, holder)) if *on == path => {
                holder.handle_packet(now, bytes);
                self.follow_holder(now);
            }
            Some((Path::WebSocket, _)) if self.status == Status::Held && is_denial => {
                self.status = Status::Moving;
                self.ask(now, path);
            }
            _ => {}
        }
        false
    }

    pub fn handle_timeout(&mut self, now: Time) {
        if let Some((_, holder)) = &mut self.holder {
            holder.handle_timeout(now);
            self.follow_holder(now);
        }
        if self.websocket_due().is_some_and(|at| at <= now) {
            self.fall_back(now);
        }
        if let Some((path, _)) = self.datagram_due().filter(|&(_, at)| at <= now) {
            self.dial(path);
            self.datagram_at = now + self.probe_interval + self.patience.usual;
            self.probe_due = self.websocket_open;
            if !self.websocket_open {
                self.start_holder(now, path);
                self.datagram_at = now + self.patience(now);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let holder = self.holder.as_ref().and_then(|(_, it)| it.poll_timeout());
        let datagram = self.datagram_due().map(|(_, at)| at);
        Time::earliest([holder, datagram, self.websocket_due()])
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        if let Some(order) = self.orders.pop_front() {
            return Some(order);
        }
        if std::mem::take(&mut self.probe_due) {
            return Some(Transmit::Packet(self.datagram?, &self.probe));
        }
        let (path, holder) = self.holder.as_mut()?;
        match holder.poll_transmit()? {
            neon::Transmit::Packet(packet) => Some(Transmit::Packet(*path, packet)),
            neon::Transmit::NewPath => Some(Transmit::Dial(*path)),
        }
    }

    fn datagram_due(&self) -> Option<(Path, Time)> {
        let in_use = self.path() == self.datagram;
        Some((self.datagram.filter(|_| !in_use)?, self.datagram_at))
    }

    fn websocket_due(&self) -> Option<Time> {
        (self.status != Status::Held).then_some(self.websocket_at)
    }

    fn patience(&self, now: Time) -> Duration {
        self.patience.after(match self.status {
            Status::LostSince(since) => now.since(since),
            Status::Moving | Status::Held => Duration::ZERO,
        })
    }

    fn start_over(&mut self, now: Time) {
        self.drop_websocket();
        (self.holder, self.status) = (None, Status::LostSince(now));
        let head_start = self.datagram.map(|_| HEAD_START + self.patience.usual);
        (self.datagram_at, self.websocket_at) = (now, now + head_start.unwrap_or_default());
        self.handle_timeout(now);
    }

    /// Turns to the WebSocket: the open one if it has not been asked, or else a new one.
    fn fall_back(&mut self, now: Time) {
        if self.status == Status::Moving {
            self.status = Status::LostSince(now);
            self.probe_interval = (self.probe_interval * 2).min(MAX_PROBE_INTERVAL);
        }
        let asked = self.holder.take_if(|(path, _)| *path == Path::WebSocket);
        if self.websocket_open && asked.is_none() {
            return self.ask(now, Path::WebSocket);
        }
        self.websocket_open = false;
        self.dial(Path::WebSocket);
        self.websocket_at = now + self.patience(now);
    }

    /// Asks on a path that is open, and gives it time to answer.
    fn ask(&mut self, now: Time, path: Path) {
        self.start_holder(now, path);
        (self.datagram_at, self.websocket_at) = match path {
            Path::WebSocket => (now + self.probe_interval, now + self.patience(now)),
            _ => (
                now + self.patience(now),
                now + HEAD_START + self.patience.usual,
            ),
        };
    }

    fn start_holder(&mut self, now: Time, path: Path) {
        let mut config = neon::ClientConfig::new(self.session, "");
        config.timing = TIMING;
        let holder = neon::Client::resume(config, self.credentials.0, self.random.bytes(), now);
        self.holder = Some((path, holder));
    }

    fn follow_holder(&mut self, now: Time) {
        while let Some((path, holder)) = &mut self.holder
            && let Some(event) = holder.poll_event()
        {
            match (event, holder.credentials()) {
                (neon::Event::Connected { .. }, Some(credentials)) => {
                    (self.status, self.credentials) = (Status::Held, (credentials, true));
                    if *path != Path::WebSocket {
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
        self.orders.push_back(Transmit::Dial(path));
    }

    fn drop_websocket(&mut self) {
        self.websocket_open = false;
        self.orders.push_back(Transmit::Abort(Path::WebSocket));
    }
}

fn credentials(ticket: &RelayTicket) -> Credentials {
    Credentials {
        id: ticket.client_id,
        token: ticket.token,
    }
}
