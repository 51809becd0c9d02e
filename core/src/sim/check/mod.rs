//! What must always hold. The checks watch what goes into the server and what comes out, and build
//! their own picture from that: they share the wire types with it, and no decision.
//!
//! | File | Watches |
//! |---|---|
//! | `neon`, `seating`, `tickets` | where each packet goes, and on whose word each id moves |
//! | `rooms`, `requests`, `versions` | each connection's handshake and requests, and what its version may see |
//! | `membership`, `delivery`, `plans` | a member's roster, game data and plans, by the official client's rules |
//! | `lobby` | a member's properties, and lists |
//! | `fairness` | the output that each connection causes |
//! | `owners` | which nodes have each game |
//! | `audit` | that the members of a room agree, and that tables stay within their bounds |

mod audit;
mod delivery;
mod fairness;
mod lobby;
mod membership;
mod neon;
mod owners;
mod plans;
mod requests;
mod rooms;
mod seating;
mod tickets;
mod versions;

use std::collections::BTreeMap;
use std::time::Duration;

use fairness::Fairness;
use neon::NeonChecks;
pub(super) use owners::Owners;
use rooms::RoomsChecks;

use super::service::Deployment;
use super::trace::Clock;
use crate::counter_set::labels;
use crate::{Action, Closure, Config, ConnId, Event, Frame, Peer, Route, Server, Time, Upgrade};

const AUDIT_INTERVAL: Duration = Duration::from_millis(500);
const HELD_INPUT: Duration = Duration::from_secs(3);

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
        /// No two members of a room act as its host at once.
        OneHost = "one_host",
        /// No game stays on two nodes that both have their lease.
        OneOwner = "one_owner",
        /// The members of a room agree on its properties, and on each other's.
        Properties = "properties",
        /// No list shows a private room, or a key that is not listed.
        Privacy = "privacy",
        /// While its game is kept, a member keeps its seat and the room keeps every confirmed write.
        Durability = "durability",
        /// The official rooms client would report no violation.
        OfficialClient = "official_client",
        /// Every table stays within its bound.
        Bounds = "bounds",
        /// A connection causes no more output than its rate allows, and gets no other closed as slow.
        Fairness = "fairness",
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
    /// These follow a packet through one call into one server, so they are absent if it may wait
    /// for another node or a disk.
    pub neon: Option<NeonChecks>,
    rooms: RoomsChecks,
    fairness: Fairness,
    /// The WebSockets that carry Neon packets. All others are for rooms.
    neon_sockets: BTreeMap<ConnId, Peer>,
    /// A node takes stored games whatever its limits, and some of them may have ended.
    has_store: bool,
    audit_at: Time,
    /// Until then the server may act on the input of a socket that has closed.
    held_until: Time,
}

impl Checks {
    pub fn new(config: &Config, deployment: Deployment) -> Self {
        let is_immediate = !deployment.has_store();
        Self {
            neon: is_immediate.then(|| NeonChecks::new(&config.neon, deployment.dtls)),
            rooms: RoomsChecks::new(config, is_immediate),
            fairness: Fairness::new(config),
            neon_sockets: BTreeMap::new(),
            has_store: deployment.has_store(),
            audit_at: Time::ZERO,
            held_until: Time::ZERO,
        }
    }

    pub fn node_shuts_down(&mut self) {
        self.neon
            .iter_mut()
            .for_each(|it| it.is_shutting_down = true);
    }

    pub fn games_lost(&mut self) {
        self.neon.iter_mut().for_each(NeonChecks::forget_seats);
        self.rooms.forget_rooms();
    }

    pub fn games_moved(&mut self, now: Time) {
        self.neon.iter_mut().for_each(|it| it.keep_seats(now));
    }

    /// The scenario makes a store fail in a way that may set games back in time.
    pub fn allow_lost_writes(&mut self) {
        self.rooms.may_lose_writes = true;
    }

    pub fn datagram_in(&mut self, now: Time, from: Peer, bytes: &[u8]) {
        if let Some(neon) = &mut self.neon {
            neon.packet_in(now, from, bytes);
        }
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
            (Some(&peer), Frame::Binary(bytes)) => self.datagram_in(now, peer, bytes),
            (Some(_), _) => {}
            (None, _) => {
                self.fairness.frame_in(conn);
                self.rooms.frame_in(conn, frame);
            }
        }
    }

    /// Takes word that a connection's peer has stopped reading it.
    pub fn stalled(&mut self, conn: ConnId) {
        self.fairness.stalled(conn);
    }

    pub fn set_blocked(&mut self, conn: ConnId, blocked: bool) {
        match self.neon_sockets.get(&conn) {
            Some(&peer) => self
                .neon
                .iter_mut()
                .for_each(|it| it.set_blocked(peer, blocked)),
            None => self.rooms.set_blocked(conn, blocked),
        }
    }

    pub fn closed(&mut self, now: Time, conn: ConnId, closure: Closure) {
        match self.neon_sockets.remove(&conn) {
            Some(peer) => self.neon.iter_mut().for_each(|it| it.socket_closed(peer)),
            None if self.rooms.closed(conn, closure) => self.held_until = now + HELD_INPUT,
            None => {}
        }
    }

    pub fn action(&mut self, now: Time, action: &Action<'_>) -> Verdict {
        self.fairness.action(action)?;
        match *action {
            Action::PauseReading { conn } | Action::ResumeReading { conn } => {
                self.rooms
                    .set_paused(conn, matches!(action, Action::PauseReading { .. }));
                Ok(())
            }
            Action::Datagram { to, bytes } => self.packet_out(now, to, bytes),
            Action::Frame { to, frame }
                if to.iter().any(|conn| self.neon_sockets.contains_key(conn)) =>
            {
                let peers = to.iter().map(|conn| self.neon_sockets.get(conn).copied());
                let peers: Option<Vec<Peer>> = peers.collect();
                let peers =
                    peers.ok_or_else(|| broken!(Isolation, "one frame for both protocols"))?;
                self.packet_out(now, &peers, frame.payload())
            }
            Action::Frame { to, frame } => self.rooms.frame_out(to, frame),
            Action::Close { conn, .. } => {
                self.closed(now, conn, Closure::Lost);
                Ok(())
            }
            Action::Event(Event::Neon(ref claim)) => self
                .neon
                .iter_mut()
                .try_for_each(|it| it.check_event(now, claim, &self.rooms.tickets)),
            _ => Ok(()),
        }
    }

    pub fn call_ended(&mut self, now: Time, server: &Server, has_caught_up: bool) -> Verdict {
        self.neon.iter_mut().try_for_each(NeonChecks::call_ended)?;
        self.fairness.call_ended(now)?;
        self.rooms
            .call_ended(has_caught_up && self.held_until <= now)?;
        if has_caught_up && self.audit_at <= now {
            self.audit_at = now + AUDIT_INTERVAL;
            self.neon
                .iter()
                .try_for_each(|it| it.audit(now, &self.rooms.tickets))?;
            audit::bounds(server, self.has_store)?;
        }
        Ok(())
    }

    /// Whether the members of each room agree on it. In a cluster that takes a while without changes.
    pub fn audit_rooms(&mut self) -> Verdict {
        self.rooms.audit()
    }

    fn packet_out(&mut self, now: Time, to: &[Peer], bytes: &[u8]) -> Verdict {
        let tickets = &mut self.rooms.tickets;
        self.neon
            .iter_mut()
            .try_for_each(|it| it.packet_out(now, to, bytes, tickets))
    }
}
