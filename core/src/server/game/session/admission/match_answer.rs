//! Works out which request each of a host's answers is for.
//!
//! A stock host's answers do not say, but it answers in order and numbers answers and pongs from
//! one counter. So each request travels between two pings. A pong that is numbered before an answer
//! rules out every request that was sent well before its ping, and one numbered after rules out
//! every request sent well after. An answer is used once one request is left.

use std::num::NonZeroU16;
use std::time::Duration;

use super::queue::{Admission, PendingJoin};
use crate::Time;
use crate::neon::wire::precedes;
use crate::server::game::session::seat::same_tick;

/// Packets that leave this far apart are taken to arrive in order.
pub(crate) const SPACING: Duration = Duration::from_millis(100);
/// `SPACING`, less the rounding in a ping's timestamp.
const SURELY_APART: Duration = Duration::from_millis(99);
/// How long an answer waits for the pongs that would place it.
const ANSWER_LIFE: Duration = Duration::from_millis(600);
/// How long a doubtful denial waits if the host answers no pings.
const DENIAL_WAIT: Duration = Duration::from_millis(400);

/// A request that has gone to the host and has no answer.
pub(crate) struct Flight {
    pub sent_at: Time,
    /// Counts forwarded requests; an answer that came before this one left cannot be its own.
    number: u32,
    /// The latest of the host's sequences known to precede its answer.
    after: Option<u16>,
    /// The first pong known to follow its answer, and when that came.
    before: Option<(u16, Time)>,
    /// The pongs to the two pings that it was sent between, lowest first.
    pongs_around: [Option<u16>; 2],
}

pub(crate) enum Verdict {
    Accept { client: u8, token: u64 },
    Deny(Box<str>),
}

pub(crate) struct Answer {
    pub verdict: Verdict,
    pub tag: Option<NonZeroU16>,
    sequence: u16,
    at: Time,
    forwarded_before: u32,
}

impl Flight {
    fn could_have(&self, answer: &Answer) -> bool {
        self.number <= answer.forwarded_before
            && self
                .after
                .is_none_or(|pong| !precedes(answer.sequence, pong))
            && self
                .before
                .is_none_or(|(pong, _)| !precedes(pong, answer.sequence))
    }

    /// A request that the network doubled is denied the second time. So every denial waits for an
    /// accept that it may have overtaken, and longer unless it is all that came between the pongs_around.
    fn trusts_denial(&self, now: Time, answer: &Answer, pongs_will_come: bool) -> bool {
        match self.pongs_around {
            _ if now < answer.at + SPACING => false,
            [Some(first), Some(_)] if precedes(answer.sequence, first) => false,
            [Some(first), Some(last)]
                if last.wrapping_sub(first) == 2 && precedes(answer.sequence, last) =>
            {
                true
            }
            _ => match self.lost_at() {
                Some(passed_at) => passed_at <= now,
                None => !pongs_will_come && answer.at + DENIAL_WAIT <= now,
            },
        }
    }

    /// When the request is known to be lost: a later ping is answered, and stragglers have had time.
    fn lost_at(&self) -> Option<Time> {
        self.before.map(|(_, at)| at + SPACING)
    }
}

impl Answer {
    fn suits(&self, join: &PendingJoin) -> bool {
        match (&self.verdict, join.reconnects()) {
            (Verdict::Accept { client, .. }, Some(asked_for)) => *client == asked_for,
            _ => true,
        }
    }

    fn could_be_for(&self, join: &PendingJoin) -> bool {
        self.tag.is_none()
            && self.suits(join)
            && join
                .flight
                .as_ref()
                .is_some_and(|flight| flight.could_have(self))
    }
}

impl Admission {
    pub fn note_forwarded(&mut self, now: Time, index: usize) {
        self.forwarded = self.forwarded.saturating_add(1);
        self.fenced_at = now;
        let join = &mut self.pending[index];
        join.forwards = join.forwards.saturating_add(1);
        join.flight = Some(Flight {
            sent_at: now,
            number: self.forwarded,
            after: self
                .last_answered
                .filter(|&(_, at)| now < at + SPACING)
                .map(|(sequence, _)| sequence),
            before: None,
            pongs_around: [None; 2],
        });
    }

    /// Returns whether the answer is new, and there is room for it.
    pub fn note_answer(
        &mut self,
        now: Time,
        (sequence, tag): (u16, Option<NonZeroU16>),
        verdict: Verdict,
    ) -> bool {
        let is_copy = |known: &Answer| match (&known.verdict, &verdict) {
            (Verdict::Accept { client: a, .. }, Verdict::Accept { client: b, .. }) => a == b,
            (Verdict::Deny(a), Verdict::Deny(b)) => known.sequence == sequence && a == b,
            _ => false,
        };
        let new =
            self.answers.len() <= self.flights().count() + 8 && !self.answers.iter().any(is_copy);
        self.answers.extend(new.then_some(Answer {
            verdict,
            tag,
            sequence,
            at: now,
            forwarded_before: self.forwarded,
        }));
        new
    }

    pub fn note_pong(&mut self, now: Time, pinged_at: Time, sequence: u16) {
        self.host_answers_pings = true;
        for flight in self
            .pending
            .iter_mut()
            .filter_map(|join| join.flight.as_mut())
        {
            if same_tick(pinged_at, flight.sent_at) {
                flight.pongs_around = match flight.pongs_around {
                    [None, _] => [Some(sequence), None],
                    [Some(first), last] if precedes(sequence, first) => {
                        [Some(sequence), last.or(Some(first))]
                    }
                    [Some(first), last] if precedes(last.unwrap_or(first), sequence) => {
                        [Some(first), Some(sequence)]
                    }
                    unchanged => unchanged,
                };
            } else if pinged_at + SURELY_APART <= flight.sent_at {
                flight.after = flight
                    .after
                    .filter(|&pong| precedes(sequence, pong))
                    .or(Some(sequence));
            } else if flight.sent_at + SURELY_APART <= pinged_at {
                let (pong, _) = flight.before.get_or_insert((sequence, now));
                if precedes(sequence, *pong) {
                    *pong = sequence;
                }
            }
        }
    }

    /// An answer with the one join that it can be for. Accepts go first: they may show that a
    /// denial was a stray.
    pub fn take_match(&mut self, now: Time) -> Option<(usize, Answer)> {
        let is_accept = |answer: &Answer| matches!(answer.verdict, Verdict::Accept { .. });
        let (answer, join) = [true, false].into_iter().find_map(|accepts| {
            let mut answers = self
                .answers
                .iter()
                .enumerate()
                .filter(|(_, answer)| is_accept(answer) == accepts);
            answers.find_map(|(index, answer)| Some((index, self.owner(now, answer)?)))
        })?;
        let answer = self.answers.remove(answer);
        self.last_answered = Some((answer.sequence, now));
        Some((join, answer))
    }

    fn owner(&self, now: Time, answer: &Answer) -> Option<usize> {
        let pending = || {
            self.pending
                .iter()
                .enumerate()
                .filter(|(_, join)| join.forwards > 0)
        };
        if let Some(tag) = answer.tag {
            return pending()
                .find(|(_, a)| a.tag == tag && answer.suits(a))
                .map(|(index, _)| index);
        }
        let accepted = match answer.verdict {
            Verdict::Accept { client, .. } => Some(client),
            Verdict::Deny(_) => None,
        };
        // A client that has shown its token needs no arithmetic; of its addresses, the last counts.
        let returning =
            |(_, a): &(usize, &PendingJoin)| a.is_verified() && a.reconnects() == accepted;
        if let Some((index, _)) = pending().rfind(returning) {
            return Some(index);
        }
        let mut candidates = pending().filter(|(_, join)| answer.could_be_for(join));
        let (index, join) = candidates.next().filter(|_| candidates.next().is_none())?;
        let contested = |other: &Answer| {
            matches!(other.verdict, Verdict::Accept { .. }) && other.could_be_for(join)
        };
        let trusted = || {
            join.flight
                .as_ref()
                .is_some_and(|flight| flight.trusts_denial(now, answer, self.host_answers_pings))
        };
        (accepted.is_some() || trusted() && !self.answers.iter().any(contested)).then_some(index)
    }

    /// An answer that could not be placed in time. Whoever it was for is asked for again as lost,
    /// but not before the host can have heard that the seat is free.
    pub fn take_unplaced(&mut self, now: Time) -> Option<Answer> {
        let answer = self
            .answers
            .extract_if(.., |answer| answer.at + ANSWER_LIFE <= now)
            .next()?;
        for join in self
            .pending
            .iter_mut()
            .filter(|join| answer.could_be_for(join))
        {
            join.not_before = now + SPACING;
        }
        Some(answer)
    }

    /// Queues again each request that the host has passed without answering. Silence alone is no
    /// such sign: a frozen host will find the request when it wakes.
    pub fn retry_lost(&mut self, now: Time) {
        for join in &mut self.pending {
            let lost = join
                .flight
                .as_ref()
                .and_then(Flight::lost_at)
                .is_some_and(|at| at <= now);
            if lost && !self.answers.iter().any(|answer| answer.could_be_for(join)) {
                join.retry(join.not_before);
            }
        }
    }

    /// When to ping the host, to learn whether it has passed the requests that are still open.
    pub fn fence_at(&self) -> Option<Time> {
        let newest = self
            .flights()
            .filter(|flight| flight.before.is_none())
            .map(|flight| flight.sent_at)
            .max()?;
        Some(self.fenced_at + SPACING.max(self.fenced_at.since(newest) / 4))
    }

    pub fn matching_deadlines(&self) -> impl Iterator<Item = Time> {
        let flights = self.flights().flat_map(|flight| {
            flight
                .lost_at()
                .into_iter()
                .chain([flight.sent_at + SPACING])
        });
        let answers = self
            .answers
            .iter()
            .flat_map(|answer| [SPACING, DENIAL_WAIT, ANSWER_LIFE].map(|wait| answer.at + wait));
        flights.chain(answers).chain(self.fence_at())
    }
}
