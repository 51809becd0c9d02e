//! The Neon relay.
//!
//! | File | Decides |
//! |---|---|
//! | `route` | what becomes of each packet |
//! | `hosting` | who may register a session |
//! | `requests`, `joining`, `answers` | a join or reconnect: queued, forwarded, settled |
//! | `admission`, `matching` | the queue, and which applicant each of the host's answers is for |
//! | `tickets` | who sits in a room's session |
//! | `seating`, `addresses` | who holds which id, within which limits |
//! | `liveness` | who is pinged, evicted and announced |
//! | `cluster` | what depends on who owns a name |
//! | `output` | what may be sent to whom |

mod addresses;
mod admission;
mod answers;
mod cluster;
mod config;
mod hosting;
mod joining;
mod liveness;
mod matching;
mod output;
mod prefetch;
mod report;
mod requests;
mod route;
mod seat;
mod seating;
mod session;
mod tickets;

use addresses::Addresses;
pub use config::RelayConfig;
use output::Output;
pub use report::{
    Departure, DropReason, Inspected, Refusal, RelayCounters, RelayEvent, SeatStatus, SessionStatus,
};
use session::Session;

use super::wire::MAX_PACKET_LEN;
use crate::action::Io;
use crate::collections::{Index, Key, PREFETCH, Slab, Table, Timers};
use crate::limits::Rate;
use crate::random::Random;
use crate::{Peer, Time};

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct SeatRef {
    session: Key,
    id: u8,
}

type Filter = dyn FnMut(&Inspected<'_>) -> bool + Send;

pub(crate) struct Relay {
    config: RelayConfig,
    /// Whether sessions may be registered, where the settings do not say.
    pub open_by_default: bool,
    pub dtls: bool,
    pub draining: bool,
    /// In a cluster, how the ids of rooms' sessions start.
    pub ticket_range: Option<u16>,
    pub filter: Option<Box<Filter>>,
    /// Set once the relay is ending its sessions: when that began, and how far it has got.
    shutdown: Option<(Time, Option<Key>)>,
    allowances: Box<[[Rate; 2]]>,
    sessions: Slab<Session>,
    ids: Table<i32, Key>,
    seats: Index<SeatRef>,
    /// Where the senders of the next packets probably sit, last first.
    expected: Vec<Option<SeatRef>>,
    /// Restarted hosts that have been accepted, and whose pong will end the old session.
    challengers: Table<Peer, Key>,
    timers: Timers<Key>,
    out: Output,
    /// Holds a packet whose destination had to be changed.
    rewritten: Vec<u8>,
    request_hasher: ahash::RandomState,
    random: Random,
}

impl Relay {
    pub fn new(config: RelayConfig, mut random: Random) -> Self {
        Self {
            allowances: config.allowances(),
            config,
            open_by_default: true,
            dtls: false,
            draining: false,
            ticket_range: None,
            filter: None,
            shutdown: None,
            sessions: Slab::default(),
            ids: Table::new(&mut random),
            seats: Index::new(&mut random),
            expected: Vec::with_capacity(PREFETCH),
            challengers: Table::new(&mut random),
            timers: Timers::default(),
            out: Output::new(Addresses::new(&mut random)),
            rewritten: Vec::with_capacity(MAX_PACKET_LEN),
            request_hasher: random.hasher(),
            random,
        }
    }

    pub fn is_seated(&self, peer: &Peer) -> bool {
        self.seat_of(peer).is_some()
    }

    fn seat_of(&self, peer: &Peer) -> Option<SeatRef> {
        self.seats.find(peer, |at| self.sits_at(peer, at))
    }

    #[inline(always)]
    fn sits_at(&self, peer: &Peer, at: SeatRef) -> bool {
        let seat = self.sessions.get(at.session).and_then(|it| it.seat(at.id));
        seat.is_some_and(|seat| seat.peer == *peer)
    }

    pub fn peers(&self) -> usize {
        self.seats.len()
    }

    /// Counts a dropped packet, and against `peer`'s seat if it has one.
    pub fn count_drop(&mut self, peer: &Peer, reason: DropReason) {
        self.out.count_drop(reason);
        let at = self.seat_of(peer);
        if let Some(seat) = at.and_then(|at| self.sessions.get_mut(at.session)?.seat_mut(at.id)) {
            seat.note_drop();
        }
    }

    pub fn counters(&self) -> RelayCounters {
        RelayCounters {
            sessions: self.sessions.len(),
            peers: self.peers(),
            ..self.out.counters.clone()
        }
    }

    pub fn entries(&self) -> usize {
        let tables = self.ids.len() + self.seats.len() + self.challengers.len();
        tables + self.sessions.len() + self.timers.len() + self.out.addresses.entries()
    }

    pub fn sessions(&self) -> impl Iterator<Item = SessionStatus> {
        self.sessions
            .iter_after(None)
            .map(|(_, session)| status(session))
    }

    pub fn session(&self, id: i32) -> Option<SessionStatus> {
        self.sessions.get(*self.ids.get(&id)?).map(status)
    }

    fn open_session(&mut self, id: i32) -> Key {
        let key = self.sessions.insert(Session::new(id));
        self.ids.insert(id, key);
        key
    }

    fn is_open(&self) -> bool {
        self.config.open.unwrap_or(self.open_by_default)
    }

    fn forbids_plaintext(&self, from: &Peer) -> bool {
        self.dtls && !self.config.allow_plaintext && !from.transport().is_encrypted()
    }

    /// With DTLS on, plaintext may not act on what an encrypted peer holds.
    fn downgrades(&self, grant: &session::Grant, peer: &Peer) -> bool {
        self.dtls && grant.encrypted && !peer.transport().is_encrypted()
    }
}

fn status(session: &Session) -> SessionStatus {
    let seats = session.seats().iter().map(|seat| SeatStatus {
        id: seat.id,
        peer: seat.peer,
        round_trip: seat.round_trip(),
        drops: seat.drops,
    });
    let waiting = session
        .admission
        .as_ref()
        .map_or(0, |admission| admission.applicants.len());
    SessionStatus {
        id: session.id,
        seats: seats.collect(),
        waiting,
    }
}
