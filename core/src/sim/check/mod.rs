//! What must always hold. The checks watch what goes into the server and what comes out, and build
//! their own picture from that: they share the wire types with it, and no decision.
//!
//! | File | Watches |
//! |---|---|
//! | `neon`, `seating`, `tickets` | where each packet goes, and on whose word each id moves |
//! | `rooms`, `versions` | each connection's handshake and requests, and what its version may see |
//! | `membership`, `delivery`, `plans` | a member's roster, game data and plans, by the official client's rules |
//! | `audit` | that the members of a room agree, and that tables stay within their bounds |

mod audit;
mod delivery;
mod membership;
mod neon;
mod plans;
mod rooms;
mod seating;
mod tickets;
mod versions;

use std::collections::BTreeMap;
use std::time::Duration;

use neon::NeonChecks;
use rooms::RoomsChecks;

use super::trace::Clock;
use crate::counter_set::labels;
use crate::{Action, Config, ConnId, Event, Frame, Peer, Route, Server, Time, Upgrade};

const AUDIT_INTERVAL: Duration = Duration::from_millis(500);

labels! {
    /// Something that must hold in every run.
    pub enum Rule {
        /// Nothing crosses from one session or room to another.
        Isolation = "isolation",
        /// An id moves only on its host's word or its ticket's, and is lost only for a reason.
        Seating = "seating",
        /// Sender ids are true, and only the host speaks for its session.
        TrueSender = "true_sender",
        /// Data is passed on unchanged, and reliable data arrives once or its sender is told.
        Delivery = "delivery",
        /// An unproved address gets at most three times what it sent.
        Reflection = "reflection",
        /// Nothing reaches a connection that did not negotiate it.
        Versions = "versions",
        /// Each pair in a plan has one offerer.
        OneOfferer = "one_offerer",
        /// Each member's roster, built from events, is who is in the room.
        Roster = "roster",
        /// The official rooms client would report no violation.
        OfficialClient = "official_client",
        /// Every table stays within its bound.
        Bounds = "bounds",
        /// Deadlines pass, and once the faults stop every live peer plays again.
        Progress = "progress",
        /// After everyone has left, the server holds nothing.
        NoLeak = "no_leak",
        /// Nothing panics.
        NoPanic = "no_panic",
    }
}

/// A broken [`Rule`].
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("rule {rule} is broken at {}: {detail}", Clock(*at))]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub rule: Rule,
    /// When, on the virtual clock.
    pub at: Time,
    /// How.
    pub detail: String,
}

pub(super) type Verdict = Result<(), Violation>;

/// A violation of a rule. The simulation adds the time.
macro_rules! broken {
    ($rule:ident, $($detail:tt)+) => {
        $crate::sim::Violation {
            rule: $crate::sim::Rule::$rule,
            at: $crate::Time::ZERO,
            detail: format!($($detail)+),
        }
    };
}

macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::sim::check::broken!($($violation)+));
        }
    };
}
pub(super) use {broken, ensure};

pub(super) struct Checks {
    pub neon: NeonChecks,
    rooms: RoomsChecks,
    /// The WebSockets that carry Neon packets. All others are for rooms.
    neon_sockets: BTreeMap<ConnId, Peer>,
    audit_at: Time,
}

impl Checks {
    pub fn new(config: &Config, dtls: bool) -> Self {
        Self {
            neon: NeonChecks::new(&config.neon, dtls),
            rooms: RoomsChecks::new(config),
            neon_sockets: BTreeMap::new(),
            audit_at: Time::ZERO,
        }
    }

    pub fn datagram_in(&mut self, now: Time, from: Peer, bytes: &[u8]) {
        self.neon.packet_in(now, from, bytes);
    }

    pub fn opened(&mut self, conn: ConnId, upgrade: Upgrade<'_>) {
        match upgrade.route {
            Route::Neon => {
                let peer = Peer::websocket(conn, upgrade.remote, upgrade.encrypted);
                self.neon_sockets.insert(conn, peer);
            }
            route => self.rooms.opened(conn, route),
        }
    }

    pub fn frame_in(&mut self, now: Time, conn: ConnId, frame: Frame<'_>) {
        match (self.neon_sockets.get(&conn), frame) {
            (Some(&peer), Frame::Binary(bytes)) => self.neon.packet_in(now, peer, bytes),
            (Some(_), _) => {}
            (None, _) => self.rooms.frame_in(conn, frame),
        }
    }

    pub fn set_blocked(&mut self, conn: ConnId, blocked: bool) {
        match self.neon_sockets.get(&conn) {
            Some(&peer) => self.neon.set_blocked(peer, blocked),
            None => self.rooms.set_blocked(conn, blocked),
        }
    }

    pub fn closed(&mut self, conn: ConnId) {
        match self.neon_sockets.remove(&conn) {
            Some(peer) => self.neon.socket_closed(peer),
            None => self.rooms.closed(conn),
        }
    }

    pub fn action(&mut self, now: Time, action: &Action<'_>) -> Verdict {
        match *action {
            Action::Datagram { to, bytes } => {
                self.neon
                    .packet_out(now, to, bytes, &mut self.rooms.tickets)
            }
            Action::Frame { to, frame }
                if to.iter().any(|conn| self.neon_sockets.contains_key(conn)) =>
            {
                let peers = to.iter().map(|conn| self.neon_sockets.get(conn).copied());
                let peers: Option<Vec<Peer>> = peers.collect();
                let peers =
                    peers.ok_or_else(|| broken!(Isolation, "one frame for both protocols"))?;
                self.neon
                    .packet_out(now, &peers, frame.payload(), &mut self.rooms.tickets)
            }
            Action::Frame { to, frame } => self.rooms.frame_out(to, frame),
            Action::Close { conn, .. } => {
                self.closed(conn);
                Ok(())
            }
            Action::Event(Event::Neon(ref claim)) => {
                self.neon.check_event(now, claim, &self.rooms.tickets)
            }
            _ => Ok(()),
        }
    }

    pub fn call_ended(&mut self, now: Time, server: &Server) -> Verdict {
        self.neon.call_ended()?;
        let has_caught_up = server.poll_timeout().is_none_or(|at| at > now);
        self.rooms.call_ended(has_caught_up)?;
        if has_caught_up && self.audit_at <= now {
            self.audit_at = now + AUDIT_INTERVAL;
            self.neon.audit(now, &self.rooms.tickets)?;
            audit::bounds(server)?;
        }
        Ok(())
    }
}
