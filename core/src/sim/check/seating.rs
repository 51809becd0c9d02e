//! On whose word each id moves. The server's events about seats are claims, and each needs
//! evidence from the wire before it is believed.

use std::time::Duration;

use super::neon::{NeonChecks, Seat};
use super::tickets::Tickets;
use super::{Verdict, broken, ensure};
use crate::neon::wire::{Body, HOST, Packet};
use crate::neon::{Departure, RelayEvent};
use crate::{Peer, Time, Transport};

/// How long a host must miss pings before another may have its session.
const CHALLENGE: Duration = Duration::from_secs(2);
/// How long that other then has to prove its address.
const PROOF: Duration = Duration::from_secs(11);

/// A request for a seat.
#[derive(PartialEq)]
pub(super) enum SeatRequest {
    Register { session: i32, token: u64 },
    Join { session: i32, name: Box<str> },
    Reconnect { seat: Seat, token: u64 },
}

/// A token that a host has given out.
#[derive(Default)]
pub(in crate::sim) struct Grant {
    /// The requests that the host meant it for. One that breaks the rules may have had none.
    answers: Vec<SeatRequest>,
    pub(super) reached_relay: bool,
}

pub(super) struct Registration {
    token: u64,
    /// Whether that token is certain. An address may have registered with several.
    is_sure: bool,
    /// When the session was last offered to a restarted host.
    offered_at: Option<Time>,
}

impl SeatRequest {
    pub fn of(body: Body<'_>) -> Option<Self> {
        Some(match body {
            Body::HostRegister { session, token } => Self::Register { session, token },
            Body::ConnectRequest { session, name, .. } => Self::Join {
                session,
                name: name.into(),
            },
            Body::ReconnectRequest {
                token,
                session,
                client,
            } => Self::Reconnect {
                seat: (session, client),
                token,
            },
            _ => return None,
        })
    }

    fn registers(&self, wanted: i32) -> Option<u64> {
        match *self {
            Self::Register { session, token } if session == wanted => Some(token),
            _ => None,
        }
    }
}

impl NeonChecks {
    /// Watches a host's own socket, the one place that shows which request an accept answers.
    pub fn watch_host(&mut self, received: Option<&[u8]>, sent: &[u8]) {
        if let Ok(Packet {
            body:
                Body::ConnectAccept {
                    client,
                    session,
                    token,
                    ..
                },
            ..
        }) = Packet::parse(sent)
        {
            let request =
                received.and_then(|bytes| SeatRequest::of(Packet::parse(bytes).ok()?.body));
            self.grants
                .entry(((session, client), token))
                .or_default()
                .answers
                .extend(request);
        }
    }

    pub(super) fn check_event(
        &mut self,
        now: Time,
        claim: &RelayEvent,
        tickets: &Tickets,
    ) -> Verdict {
        match *claim {
            RelayEvent::Seated { session, id, peer } => {
                let may_be_plain = !self.dtls || self.config.allow_plaintext;
                ensure!(
                    may_be_plain || peer.transport().is_encrypted(),
                    Seating,
                    "{peer} is plaintext"
                );
                let entitled = match id {
                    _ if session < 0 => self.shown_ticket(peer, (session, id), tickets).is_some(),
                    HOST => self.register(peer, session),
                    _ => self
                        .granted((session, id))
                        .any(|token| self.is_meant_for(peer, (session, id), token)),
                };
                ensure!(
                    entitled,
                    Seating,
                    "nobody gave id {id} of session {session} to {peer}"
                );
                self.seat(now, peer, (session, id))
            }
            RelayEvent::Unseated { session, id, cause } => self.unseat(now, (session, id), cause),
            RelayEvent::Refused { .. } => Ok(()),
        }
    }

    pub(super) fn check_accept(
        &mut self,
        now: Time,
        to: Peer,
        seat: Seat,
        token: u64,
        tickets: &mut Tickets,
    ) -> Verdict {
        let ((session, id), path) = (seat, self.path(to));
        let (is_late, is_seated) = (path.queues, path.seat == Some(seat));
        if session < 0 {
            tickets.renew(seat, self.shown_ticket(to, seat, tickets), token);
        } else if id == HOST {
            ensure!(
                path.requests
                    .contains(&SeatRequest::Register { session, token }),
                Seating,
                "{to} got a host's token"
            );
            match self.hosts.get_mut(&session).filter(|_| !is_late) {
                Some(host) if is_seated && !host.is_sure => host.token = token,
                Some(host) if host.token != token || !is_seated && !host.is_sure => {
                    return self.check_challenge(now, to, session);
                }
                _ => {}
            }
        } else {
            ensure!(
                self.is_meant_for(to, seat, token),
                Seating,
                "{to} got the token for id {id}, which is another's"
            );
        }
        ensure!(
            is_seated || is_late,
            Seating,
            "{to} got an accept for id {id} and no seat"
        );
        Ok(())
    }

    fn check_challenge(&mut self, now: Time, challenger: Peer, session: i32) -> Verdict {
        let host = self.seats[&(session, HOST)];
        let is_neighbour = host.remote().ip() == challenger.remote().ip();
        let answered_at = self.path(host).answered_at;
        // An offer stands while its address is being proved, even if the old host is heard again.
        let offered_at = self
            .hosts
            .get_mut(&session)
            .and_then(|it| it.offered_at.replace(now));
        let is_silent = answered_at.is_none_or(|at| now.since(at) >= CHALLENGE)
            || offered_at.is_some_and(|at| now.since(at) <= PROOF);
        ensure!(
            is_neighbour && is_silent,
            Seating,
            "{challenger} was offered the session of {host}"
        );
        Ok(())
    }

    /// Returns whether `peer` asked for a session that is free, or showed its token.
    fn register(&mut self, peer: Peer, session: i32) -> bool {
        let requests = &self
            .paths
            .get_or_insert_with(peer, Default::default)
            .requests;
        let tokens: Vec<u64> = requests
            .iter()
            .filter_map(|request| request.registers(session))
            .collect();
        let Some(&token) = tokens.last() else {
            return false;
        };
        let is_sure = tokens.len() == 1;
        let former = self.hosts.insert(
            session,
            Registration {
                token,
                is_sure,
                offered_at: None,
            },
        );
        former.is_none_or(|former| former.token == token || !former.is_sure)
    }

    fn granted(&self, seat: Seat) -> impl Iterator<Item = u64> {
        self.grants
            .range((seat, 0)..=(seat, u64::MAX))
            .map(|(&(_, token), _)| token)
    }

    /// Whether the host gave this token, in answer to what `peer` asked.
    fn is_meant_for(&self, peer: Peer, seat: Seat, token: u64) -> bool {
        let Some((path, grant)) = self.paths.get(&peer).zip(self.grants.get(&(seat, token))) else {
            return false;
        };
        // A client that missed accepts shows the token before them, and the relay shows the host the newest.
        let replaced = |grant: &&Grant| match grant.answers.first()? {
            SeatRequest::Reconnect { token, .. } => self.grants.get(&(seat, *token)),
            _ => None,
        };
        let mut answered = std::iter::successors(Some(grant), replaced).flat_map(|it| &it.answers);
        grant.reached_relay
            && (grant.answers.is_empty() || answered.any(|request| path.requests.contains(request)))
    }

    /// The token with which `peer` is, in this call, redeeming a valid ticket.
    fn shown_ticket(&self, peer: Peer, seat: Seat, tickets: &Tickets) -> Option<u64> {
        self.source.filter(|&(from, _)| from == peer)?;
        match SeatRequest::of(Packet::parse(&self.input).ok()?.body)? {
            SeatRequest::Reconnect { seat: asked, token }
                if asked == seat && tickets.admits(seat, token) =>
            {
                Some(token)
            }
            _ => None,
        }
    }

    /// Whether anyone has asked for this seat with a token that its host gave.
    pub(super) fn is_reclaimed(&self, seat: Seat) -> bool {
        self.granted(seat)
            .any(|token| self.reclaims.contains(&(seat, token)))
    }

    fn seat(&mut self, now: Time, peer: Peer, seat: Seat) -> Verdict {
        if let Some(former) = self.seats.insert(seat, peer) {
            self.path(former).seat = None;
        }
        let path = self.path(peer);
        ensure!(
            path.seat.replace(seat).is_none(),
            Seating,
            "{peer} has two seats"
        );
        (path.heard_at, path.answered_at) = (now, None);
        path.proved = peer.transport() != Transport::Udp;
        path.pings
            .iter_mut()
            .for_each(|(_, is_for_seat)| *is_for_seat = false);
        Ok(())
    }

    fn unseat(&mut self, now: Time, seat @ (session, id): Seat, cause: Departure) -> Verdict {
        let peer = *self
            .seats
            .get(&seat)
            .ok_or_else(|| broken!(Seating, "{seat:?} was not held"))?;
        let (timeout, is_source) = (
            self.timeout(),
            self.source.is_some_and(|(from, _)| from == peer),
        );
        let (is_reclaimed, is_shutting_down) = (self.is_reclaimed(seat), self.is_shutting_down);
        let path = self.path(peer);
        // An unproved address may not have paid for a ping, and a blocked socket's is still queued.
        let was_warned = path.pinged_at > path.heard_at || !path.proved || path.queues;
        let has_reason = match cause {
            Departure::Left => is_source || peer.conn().is_some() || session < 0,
            Departure::Evicted => {
                now.since(path.heard_at) >= timeout && was_warned
                    || path.flooding_until > path.heard_at
                    || is_reclaimed
            }
            Departure::GaveWay => !path.proved,
            Departure::Replaced => true,
            Departure::Shutdown => is_shutting_down,
            // No actor is an operator.
            Departure::Removed => false,
        };
        ensure!(
            has_reason,
            Seating,
            "id {id} of session {session} lost its seat ({cause}) for no reason"
        );
        let ids = if id == HOST {
            (session, 0)..=(session, u8::MAX)
        } else {
            seat..=seat
        };
        for (seat, peer) in self.seats.extract_if(ids, |_, _| true).collect::<Vec<_>>() {
            self.path(peer).seat = None;
            self.unseated.push((peer, seat));
        }
        if id == HOST {
            self.hosts.remove(&session);
        }
        Ok(())
    }

    /// No seat outlives its peer's silence, or its ticket.
    pub(super) fn audit(&self, now: Time, tickets: &Tickets) -> Verdict {
        for (&seat @ (session, id), peer) in &self.seats {
            let silence = self.paths.get(peer).map(|path| now.since(path.heard_at));
            ensure!(
                silence <= Some(self.timeout()),
                Seating,
                "id {id} of session {session} is a ghost"
            );
            ensure!(
                session > 0 || tickets.may_hold(seat),
                Seating,
                "id {id} has left its room and keeps its seat"
            );
        }
        Ok(())
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.config.peer_timeout_secs.into())
    }
}
