//! A game's Neon session, and the relay's state that all sessions share.
//!
//! | File | Decides |
//! |---|---|
//! | `route` | what becomes of each packet |
//! | `hosting` | who may register a session |
//! | `admission` | who joins a host's session, or returns to it |
//! | `tickets` | who sits in a room's session |
//! | `seating`, `addresses` | who holds which id, within which limits |
//! | `liveness` | who is pinged, evicted and announced |
//! | `removal` | what the operator ends or bans |
//! | `stored` | what outlasts the server |
//! | `output` | what may be sent to whom |

mod addresses;
mod admission;
mod hosting;
mod liveness;
mod output;
mod prefetch;
mod removal;
mod route;
mod seat;
mod seating;
mod state;
mod stored;
mod tickets;
mod transfer;

use output::PacketSender;
pub(crate) use state::Session;
pub(super) use stored::StoredSession;

use super::Games;
use crate::collections::{Index, Key, PREFETCH, Table};
use crate::limits::{Bucket, Rate};
use crate::neon::wire::MAX_PACKET_LEN;
use crate::neon::{DropReason, Inspected, RelayConfig, RelayCounters, SeatStatus, SessionStatus};
use crate::random::Random;
use crate::{Peer, Time};

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct SeatRef {
    session: Key,
    id: u8,
}

type Filter = dyn FnMut(&Inspected<'_>) -> bool + Send;

/// What all sessions share.
pub(crate) struct Relay {
    pub config: RelayConfig,
    /// Whether sessions may be registered, where the settings do not say.
    pub open_by_default: bool,
    pub dtls: bool,
    pub draining: bool,
    pub filter: Option<Box<Filter>>,
    /// Set once the relay is ending its sessions: when that began, and how far it has got.
    pub shutdown: Option<(Time, Option<Key>)>,
    /// The budget for storing sessions in which no address is proved. A cluster has none: it must
    /// write to claim a session's id at all, and limits that by address.
    pub unproved_writes: Option<Bucket>,
    pub allowances: Box<[[Rate; 2]]>,
    seats: Index<SeatRef>,
    /// Where the senders of the next packets probably sit, last first.
    expected: Vec<Option<SeatRef>>,
    /// Restarted hosts that have been accepted, and whose pong will end the old session.
    challengers: Table<Peer, Key>,
    /// Until then a new host may get a request that was meant for an ended session on its port.
    stray_requests_until: Time,
    pub out: PacketSender,
    /// Holds a packet whose destination had to be changed.
    rewritten: Vec<u8>,
    request_hasher: ahash::RandomState,
}

impl Relay {
    pub fn new(config: RelayConfig, random: &mut Random) -> Self {
        Self {
            allowances: config.allowances(),
            config,
            open_by_default: true,
            dtls: false,
            draining: false,
            filter: None,
            shutdown: None,
            unproved_writes: None,
            seats: Index::new(random),
            expected: Vec::with_capacity(PREFETCH),
            challengers: Table::new(random),
            stray_requests_until: Time::ZERO,
            out: PacketSender::new(random),
            rewritten: Vec::with_capacity(MAX_PACKET_LEN),
            request_hasher: random.hasher(),
        }
    }
}

impl Games {
    pub fn is_seated(&self, peer: &Peer) -> bool {
        self.seat_of(peer).is_some()
    }

    fn seat_of(&self, peer: &Peer) -> Option<SeatRef> {
        self.relay.seats.find(peer, |at| self.sits_at(peer, at))
    }

    #[inline(always)]
    fn sits_at(&self, peer: &Peer, at: SeatRef) -> bool {
        let seat = self.table.session(at.session).and_then(|it| it.seat(at.id));
        seat.is_some_and(|seat| seat.peer == *peer)
    }

    /// Counts a dropped packet, and against `peer`'s seat unless another's absence is the cause.
    pub fn count_drop(&mut self, peer: &Peer, reason: DropReason) {
        self.relay.out.count_drop(reason);
        let at = (self.seat_of(peer)).filter(|_| reason != DropReason::UnknownDestination);
        if let Some(seat) = at.and_then(|at| self.table.session_mut(at.session)?.seat_mut(at.id)) {
            seat.note_drop(reason);
        }
    }

    pub fn relay_counters(&self) -> RelayCounters {
        RelayCounters {
            sessions: self.table.session_count(),
            hosted_sessions: self.relay.out.addresses.total.sessions as usize,
            peers: self.relay.peers(),
            ..self.relay.out.counters.clone()
        }
    }

    pub fn sessions(&self, now: Time) -> impl Iterator<Item = SessionStatus> {
        self.table
            .sessions_after(None)
            .map(move |(_, session)| status(now, session))
    }

    pub fn session(&self, now: Time, id: i32) -> Option<SessionStatus> {
        self.session_at(now, *self.directory.sessions.get(&id)?)
    }

    pub fn session_at(&self, now: Time, key: Key) -> Option<SessionStatus> {
        self.table.session(key).map(|session| status(now, session))
    }

    /// Starts a game that is only a session.
    fn open_session(&mut self, id: i32) -> Key {
        let key = self.table.insert();
        self.directory.sessions.insert(id, key);
        let mut session = Session::new(id);
        session.is_stored = self.relay.unproved_writes.is_none();
        self.table.put_session(key, session);
        key
    }
}

impl Relay {
    pub fn peers(&self) -> usize {
        self.seats.len()
    }

    pub fn entries(&self) -> usize {
        self.seats.len() + self.challengers.len() + self.out.entries()
    }

    pub fn is_open(&self) -> bool {
        self.config.open.unwrap_or(self.open_by_default)
    }

    pub fn forbids_plaintext(&self, from: &Peer) -> bool {
        self.dtls && !self.config.allow_plaintext && !from.transport().is_encrypted()
    }
}

fn status(now: Time, session: &Session) -> SessionStatus {
    let seats = session.seats().iter().map(|seat| SeatStatus {
        id: seat.id,
        peer: seat.peer,
        round_trip: seat.round_trip(),
        silent_for: now.since(seat.last_seen),
        drops: seat.drops,
        last_drop: seat.last_drop,
    });
    let waiting = session
        .admission
        .as_ref()
        .map_or(0, |admission| admission.pending.len());
    SessionStatus {
        id: session.id,
        seats: seats.collect(),
        waiting,
    }
}
