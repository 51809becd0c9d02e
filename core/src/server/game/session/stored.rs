//! A session's stored form. Joins under way are left out, since their clients ask again.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admission::queue::LATE_ANSWER_WINDOW;
use super::seat::{Credit, Flow, Seat};
use super::state::{Challenger, Grant};
use super::{SeatRef, Session};
use crate::collections::Key;
use crate::limits::Rate;
use crate::neon::wire::{CLIENT_IDS, HOST};
use crate::server::game::Games;
use crate::server::game::stored::{Attachments, StoredToken};
use crate::{GameId, Peer, Time, Transport};

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct StoredSession {
    seats: Vec<StoredSeat>,
    grants: Vec<StoredGrant>,
    /// Clients that have left, which the host may not have heard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    departed: Vec<u8>,
    /// Of a new host that has been accepted on the old one's port, and has yet to prove itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    challenger: Option<StoredGrant>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
struct StoredSeat {
    id: u8,
    transport: Transport,
    remote: SocketAddr,
    /// The address that the peer dialled.
    local: Option<IpAddr>,
    proved: bool,
}

#[derive(Clone, Deserialize, Serialize)]
struct StoredGrant {
    id: u8,
    token: StoredToken<8>,
    encrypted: bool,
}

impl From<StoredGrant> for Grant {
    fn from(stored: StoredGrant) -> Self {
        Self {
            id: stored.id,
            token: stored.token.into_token(),
            encrypted: stored.encrypted,
            missed: 0,
        }
    }
}

impl StoredSession {
    pub fn flaw(&self, game: GameId) -> Option<&'static str> {
        let mut seated = [false; 256];
        let has_host = game.0 > 0;
        for StoredSeat { id, .. } in &self.seats {
            let is_valid = CLIENT_IDS.contains(id) || has_host && *id == HOST;
            if !is_valid || std::mem::replace(&mut seated[usize::from(*id)], true) {
                return Some("a seat's id is not valid, or not its own");
            }
        }
        (has_host && !seated[usize::from(HOST)]).then_some("its session has no host")
    }
}

impl Session {
    pub fn export(&self) -> StoredSession {
        let seat = |seat: &Seat| StoredSeat {
            id: seat.id,
            transport: seat.peer.transport(),
            remote: seat.peer.remote(),
            local: seat.peer.local(),
            proved: seat.proved,
        };
        let [a, b, c, d] = self.id.to_le_bytes();
        let grant = |grant: &Grant| StoredGrant {
            id: grant.id,
            token: StoredToken::new(&grant.token, &[a, b, c, d, grant.id]),
            encrypted: grant.encrypted,
        };
        let departed = self.disconnects.iter().flat_map(|it| &it.clients);
        let challenger = (self.challenger.as_deref())
            .filter(|it| it.accepted && self.seat_shared_with_challenger().is_some());
        StoredSession {
            challenger: challenger.map(|it| grant(&it.grant)),
            seats: self.seats().iter().map(seat).collect(),
            grants: self.grants().iter().map(grant).collect(),
            departed: departed.map(|&(id, _)| id).collect(),
        }
    }
}

/// For all the sessions in which no address is proved.
fn unproved_write_rate() -> Rate {
    Rate::new(200, Duration::from_secs(10))
}

impl Games {
    /// Has a session written soon. Anyone can forge the packets of one in which no address is proved,
    /// so past a budget its changes wait for that proof.
    pub(super) fn note_session_change(&mut self, now: Time, key: Key) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let is_proved = session.belongs_to_room() || session.seats().iter().any(|it| it.proved);
        let budget = self.relay.unproved_writes.as_mut();
        if is_proved || budget.is_none_or(|it| it.take(now, unproved_write_rate(), 1)) {
            session.is_stored = true;
            let id = GameId(session.id);
            self.note_change(now, id);
        }
    }

    /// A write that was due for an earlier session with its id must not store one that is past the budget.
    pub(crate) fn may_store(&self, id: GameId) -> bool {
        let session = self.key_of(id).and_then(|key| self.table.session(key));
        session.is_none_or(|it| it.is_stored)
    }

    /// Gives back what a host's registration and its first packet drew, now that it is proved.
    pub(super) fn refund_unproved_writes(&mut self) {
        if let Some(budget) = &mut self.relay.unproved_writes {
            budget.refund(unproved_write_rate(), 2);
        }
    }

    /// A seat whose peer is out of reach is kept until that returns on a new path, or times out.
    pub(crate) fn import_session(
        &mut self,
        now: Time,
        key: Key,
        id: i32,
        stored: StoredSession,
        attached: &Attachments<'_>,
    ) {
        let mut session = Session::new(id);
        for grant in stored.grants {
            session.set_grant(grant.into());
        }
        for StoredSeat {
            id,
            transport,
            remote,
            local,
            proved,
        } in stored.seats
        {
            let udp = local.map_or(Peer::udp(remote), |local| {
                Peer::udp(remote).with_local(local)
            });
            let peer = (attached.peer)(id, Some(udp).filter(|_| transport == Transport::Udp));
            let peer = peer.filter(|peer| !self.is_seated(peer));
            // No driver's association has such a number, so no packet comes from a detached seat.
            let detached = udp.with_dtls(u64::MAX - u64::from(id));
            let mut seat = Seat::new(
                now,
                id,
                peer.unwrap_or(detached),
                Credit::default(),
                self.random.u64(),
            );
            if id == HOST && transport == Transport::Udp {
                session.requests_from = now + LATE_ANSWER_WINDOW;
            }
            seat.proved |= proved;
            seat.flow = peer.map_or(Flow::Detached, |_| Flow::Open);
            seat.heard = session
                .grant(id)
                .is_none_or(|grant| grant.token.is_confirmed);
            self.relay
                .seats
                .insert(&seat.peer, SeatRef { session: key, id });
            (self.relay.out.addresses).add_seat(now, SeatRef { session: key, id }, &seat);
            session.add_seat(seat);
        }
        let host = session.seat(HOST).filter(|it| it.is_attached());
        if let Some((grant, peer)) = stored.challenger.zip(host.map(|it| it.peer)) {
            self.relay.challengers.insert(peer, key);
            session.challenger = Some(Box::new(Challenger {
                seat: Seat::new(now, HOST, peer, Credit::default(), self.random.u64()),
                grant: Grant {
                    id: HOST,
                    ..grant.into()
                },
                waits_until: now,
                accepted: true,
            }));
        }
        self.table.put_session(key, session);
        for id in stored.departed {
            self.queue_disconnect(now, SeatRef { session: key, id });
        }
        self.schedule_session(now, key);
    }
}
