//! A session's queue of pending. It exists only while someone is joining.

use std::num::NonZeroU16;
use std::time::Duration;

use super::match_answer::{Answer, Flight, SPACING, Verdict};
use crate::limits::{Bucket, Network, Rate};
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::server::game::session::addresses::network;
use crate::server::game::session::seat::{Credit, Fingerprint};
use crate::{Peer, Time};

/// How long a stock client waits for its answer.
pub(crate) const JOIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a forwarded request is remembered after that, so that a late answer finds it.
pub(crate) const LATE_ANSWER_WINDOW: Duration = Duration::from_secs(30);
pub(crate) const MAX_PENDING_JOINS: usize = 512;
const MAX_HELD_BYTES: usize = 64 * 1024;

pub(crate) enum Request {
    Join {
        version: u8,
        name: Box<str>,
        game: i32,
    },
    /// `granted` is the token that the relay saw the host grant, if the client has shown it or the one before.
    Reconnect {
        client: u8,
        token: u64,
        granted: Option<u64>,
    },
}

pub(crate) struct PendingJoin {
    pub peer: Peer,
    pub request: Request,
    /// Identifies the request, to know a repeat of it.
    pub fingerprint: Fingerprint,
    /// Sent as the request's sequence. Our host returns it with the answer.
    pub tag: NonZeroU16,
    pub credit: Credit,
    pub expires_at: Time,
    pub not_before: Time,
    pub flight: Option<Flight>,
    pub forwards: u8,
    pub denials: u8,
    /// Whether the host has been told, for this attempt, that a reconnecting client left.
    pub announced: bool,
}

/// A host's packet for an id that has no seat yet, perhaps because its accept is still being matched.
pub(crate) struct Held {
    pub client: u8,
    pub at: Time,
    /// A config or registry, which shows that the host has granted the id.
    pub welcomes: bool,
    pub bytes: Vec<u8>,
}

pub(crate) struct Admission {
    /// First in, first out, but addresses take turns.
    pub pending: Vec<PendingJoin>,
    pub answers: Vec<Answer>,
    pub held: Vec<Held>,
    /// How many requests have been forwarded.
    pub forwarded: u32,
    pub fenced_at: Time,
    /// The sequence of the last answer used, and when. Requests sent since have later answers.
    pub last_answered: Option<(u16, Time)>,
    pub host_answers_pings: bool,
    next_tag: u16,
    budgets: Vec<(Network, Bucket)>,
    budget_rate: Rate,
}

impl PendingJoin {
    pub fn reconnects(&self) -> Option<u8> {
        match self.request {
            Request::Reconnect { client, .. } => Some(client),
            Request::Join { .. } => None,
        }
    }

    pub fn is_verified(&self) -> bool {
        matches!(
            self.request,
            Request::Reconnect {
                granted: Some(_),
                ..
            }
        )
    }

    pub fn packet(&self, session: i32) -> Packet<'_> {
        let (sender, body) = match self.request {
            Request::Join {
                version,
                ref name,
                game,
            } => (
                EVERYONE,
                Body::ConnectRequest {
                    version,
                    name,
                    session,
                    game,
                },
            ),
            Request::Reconnect {
                client,
                token,
                granted,
            } => (
                client,
                Body::ReconnectRequest {
                    token: granted.unwrap_or(token),
                    session,
                    client,
                },
            ),
        };
        Packet {
            sequence: self.tag.get(),
            sender,
            destination: HOST,
            body,
        }
    }

    pub fn retry(&mut self, not_before: Time) {
        (self.flight, self.not_before, self.announced) = (None, not_before, false);
    }

    fn forgotten_at(&self) -> Time {
        if self.flight.is_some() {
            self.expires_at + LATE_ANSWER_WINDOW
        } else {
            self.expires_at
        }
    }
}

impl Admission {
    /// One address may make `joins_per_minute` requests that do not end in a proved seat.
    pub fn new(first_tag: u16, joins_per_minute: u64) -> Self {
        Self {
            pending: Vec::new(),
            answers: Vec::new(),
            held: Vec::new(),
            forwarded: 0,
            fenced_at: Time::ZERO,
            last_answered: None,
            host_answers_pings: false,
            next_tag: first_tag,
            budgets: Vec::new(),
            budget_rate: Rate::new(joins_per_minute, Duration::from_secs(60)),
        }
    }

    pub fn enqueue(
        &mut self,
        now: Time,
        peer: Peer,
        request: Request,
        fingerprint: Fingerprint,
        credit: Credit,
    ) -> &mut PendingJoin {
        let tag = NonZeroU16::new(self.next_tag).unwrap_or(NonZeroU16::MIN);
        self.next_tag = tag.get().wrapping_add(1);
        let join = PendingJoin {
            peer,
            request,
            fingerprint,
            tag,
            credit,
            expires_at: now + JOIN_TIMEOUT,
            not_before: now,
            flight: None,
            forwards: 0,
            denials: 0,
            announced: false,
        };
        self.pending.push_mut(join)
    }

    /// Takes one join from the budget of `peer`'s address.
    pub fn charge(&mut self, now: Time, peer: &Peer) -> bool {
        let network = network(peer);
        let index = self
            .budgets
            .iter()
            .position(|&(known, _)| known == network)
            .unwrap_or_else(|| {
                if self.budgets.len() == MAX_PENDING_JOINS {
                    self.budgets.remove(0);
                }
                self.budgets.push((network, Bucket::default()));
                self.budgets.len() - 1
            });
        self.budgets[index].1.take(now, self.budget_rate, 1)
    }

    pub fn refund(&mut self, peer: &Peer) {
        let network = network(peer);
        if let Some((_, bucket)) = self.budgets.iter_mut().find(|(known, _)| *known == network) {
            bucket.refund(self.budget_rate, 1);
        }
    }

    /// The join whose turn it is. The one before must have been answered, or be `SPACING` ahead.
    pub fn next_to_forward(&self, now: Time, joins_allowed: bool) -> Option<usize> {
        if self.flights().any(|flight| now < flight.sent_at + SPACING) {
            return None;
        }
        let in_flight = |client| {
            self.pending
                .iter()
                .any(|a| a.flight.is_some() && a.reconnects() == Some(client))
        };
        let ready = |join: &PendingJoin| {
            let may_go = join.reconnects().map_or(joins_allowed, |client| {
                join.is_verified() || !in_flight(client)
            });
            join.flight.is_none() && join.not_before <= now && may_go
        };
        let first = |wanted: &dyn Fn(&PendingJoin) -> bool| self.pending.iter().position(wanted);
        first(&|join| join.is_verified() && ready(join)).or_else(|| first(&ready))
    }

    /// Moves all from one client's address to the back, so that a crowd there delays only itself.
    pub fn end_turn(&mut self, index: usize) {
        let served = network(&self.pending[index].peer);
        self.pending
            .sort_by_key(|join| network(&join.peer) == served);
    }

    pub fn joins_in_flight(&self) -> usize {
        self.pending
            .iter()
            .filter(|a| a.flight.is_some() && a.reconnects().is_none())
            .count()
    }

    pub fn flights(&self) -> impl Iterator<Item = &Flight> {
        self.pending.iter().filter_map(|join| join.flight.as_ref())
    }

    pub fn take_expired(&mut self, now: Time) -> Option<PendingJoin> {
        self.pending
            .extract_if(.., |join| join.forgotten_at() <= now)
            .next()
    }

    pub fn hold(&mut self, held: Held) -> bool {
        let fits = self
            .held
            .iter()
            .chain([&held])
            .map(|held| held.bytes.len() + 64)
            .sum::<usize>()
            <= MAX_HELD_BYTES;
        self.held.extend(fits.then_some(held));
        fits
    }

    /// A held packet whose accept would have come by now.
    pub fn take_unclaimed(&mut self, now: Time) -> Option<Held> {
        let awaited = |id| {
            self.answers.iter().any(
                |answer| matches!(answer.verdict, Verdict::Accept { client, .. } if client == id),
            )
        };
        let index = self
            .held
            .iter()
            .position(|held| held.at + SPACING <= now && !awaited(held.client))?;
        Some(self.held.remove(index))
    }

    /// The session has a new host, which has seen none of the requests and granted none of the tokens.
    pub fn start_over(&mut self, now: Time) {
        self.answers.clear();
        self.held.clear();
        for join in &mut self.pending {
            join.retry(now);
            (join.forwards, join.denials) = (0, 0);
            if let Request::Reconnect { granted, .. } = &mut join.request {
                *granted = None;
            }
        }
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.deadline(now).is_none() && self.pending.is_empty()
    }

    /// The next time at which something changes by itself. What is due and still waits does so for
    /// a packet or for one of the later times.
    pub fn deadline(&self, now: Time) -> Option<Time> {
        let pending = self
            .pending
            .iter()
            .flat_map(|join| [join.not_before, join.forgotten_at()]);
        let held = self.held.iter().map(|held| held.at + SPACING);
        let budgets = self
            .budgets
            .iter()
            .map(|(_, bucket)| bucket.full_at())
            .max();
        pending
            .chain(held)
            .chain(budgets)
            .chain(self.matching_deadlines())
            .filter(|&at| at > now)
            .min()
    }
}
