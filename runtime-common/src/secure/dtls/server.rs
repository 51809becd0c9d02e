use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lanternfish_core::{Peer, Time};
use parking_lot::Mutex;

use super::associations::{Association, Associations, SHARDS};
use super::counters::SharedCounters;
use super::hello::{Cookie, Cookies, Fragment, Hello};
use super::pending::{PendingTable, Step};
use super::record::{APPLICATION_DATA, HANDSHAKE, Record};
use super::session::{Opened, Session};
use super::{DtlsCounters, DtlsDrop, HandshakeStep};
use crate::secure::Identity;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const SHARDS_IN_A_SWEEP: usize = SHARDS / 16;
const NO_SWEEP: u64 = u64::MAX;

/// Over a year of weekly renewals.
const KEPT_IDENTITIES: usize = 64;

/// What comes of a datagram that a [`DtlsServer`] reads.
#[derive(Debug, Eq, PartialEq)]
pub enum DtlsOutput<'a> {
    /// A packet, and its sender as a DTLS peer.
    Packet(Peer, &'a [u8]),
    /// A datagram to send back.
    Reply(&'a [u8]),
    /// There is work for [`DtlsServer::advance_handshake`].
    HandshakeQueued,
}

type Output<'a> = &'a mut dyn FnMut(DtlsOutput<'_>);

/// Bounds on the associations of a [`DtlsServer`].
#[derive(Clone, Copy, Debug)]
pub struct DtlsLimits {
    /// The most in all.
    pub associations: usize,
    /// The most for one IPv4 address or IPv6 /64. It may start an eighth as many handshakes a
    /// second, and 512 at least.
    pub associations_per_ip: usize,
    /// An association is forgotten within 16 s of being silent for this long.
    pub idle: Duration,
}

impl Default for DtlsLimits {
    fn default() -> Self {
        Self {
            associations: 200_000,
            associations_per_ip: 4096,
            idle: Duration::from_secs(60),
        }
    }
}

/// Ends DTLS for every peer of a UDP port. Any number of threads may use it at once.
///
/// It sends only in answer to a datagram: when a flight is lost, the client's timer recovers it.
pub struct DtlsServer {
    /// The current one, then those that it replaced.
    identities: Mutex<VecDeque<Identity>>,
    cookies: Cookies,
    pending: Mutex<PendingTable>,
    associations: Associations,
    /// Written only under the lock of `pending`.
    next_sweep: AtomicU64,
    next_shard: AtomicUsize,
    handshakes: SharedCounters<HandshakeStep>,
    drops: SharedCounters<DtlsDrop>,
}

impl DtlsServer {
    /// A server with no associations.
    pub fn new(identity: Identity, limits: DtlsLimits) -> Self {
        Self {
            identities: Mutex::new([identity].into()),
            cookies: Cookies::new(),
            pending: Mutex::new(PendingTable::new(limits)),
            associations: Associations::new(limits),
            next_sweep: NO_SWEEP.into(),
            next_shard: 0.into(),
            handshakes: SharedCounters::new(),
            drops: SharedCounters::new(),
        }
    }

    /// The identity that new handshakes are shown, unless they ask for an earlier one.
    pub fn identity(&self) -> Identity {
        self.identity_named(None)
    }

    /// Changes the identity, and disturbs no association or handshake. A client that pins one of
    /// the last 64 is still shown that one.
    pub fn set_identity(&self, identity: Identity) {
        let mut identities = self.identities.lock();
        identities.retain(|old| old.fingerprint() != identity.fingerprint());
        identities.push_front(identity);
        identities.truncate(KEPT_IDENTITIES);
    }

    fn identity_named(&self, name: Option<&[u8]>) -> Identity {
        let identities = self.identities.lock();
        let pinned = name.and_then(|name| {
            let mut all = identities.iter();
            all.find(|it| name.eq_ignore_ascii_case(it.fingerprint().server_name().as_bytes()))
        });
        pinned.unwrap_or(&identities[0]).clone()
    }

    /// Reads a datagram from the UDP peer `from`, decrypting in place. It does no public-key
    /// cryptography: that waits for [`DtlsServer::advance_handshake`].
    pub fn open(
        &self,
        now: Time,
        from: Peer,
        datagram: &mut [u8],
        mut output: impl FnMut(DtlsOutput<'_>),
    ) {
        self.counted(Record::first(datagram).ok_or(DtlsDrop::Malformed));
        for bytes in Record::all_mut(datagram) {
            if bytes[0] == APPLICATION_DATA {
                if let Some((peer, packet)) = self.counted(self.open_packet(now, from, bytes)) {
                    output(DtlsOutput::Packet(peer, packet));
                }
            } else if let Some(record) = Record::first(bytes) {
                if !Fragment::is_in(record) {
                    self.counted(self.read_control(from, record, &mut output));
                } else if let Some(Some(challenge)) =
                    self.counted(self.read_hello(now, from, record, &mut output))
                {
                    // One datagram draws one cookie at most, however many hellos it holds.
                    self.handshakes.add(HandshakeStep::Challenged, 1);
                    return output(DtlsOutput::Reply(&challenge));
                }
            }
        }
    }

    /// Takes one step of the handshake whose turn it is, and passes `send` the datagrams for its
    /// client. Returns false if none was waiting. A step may take milliseconds.
    pub fn advance_handshake(&self, now: Time, mut send: impl FnMut(Peer, &[u8])) -> bool {
        let Some(mut step) = self.pending.lock().next_step() else {
            return false;
        };
        let identity = |name: Option<&[u8]>| self.identity_named(name);
        let read = Record::all(&step.records).try_for_each(|it| step.stage.read(now, it, identity));
        let path = step.path;
        let next = || step.stage.handshake()?.poll_transmit();
        let mut flight: Vec<_> = std::iter::from_fn(next).collect();
        if let Err(error) = read {
            tracing::debug!(peer = %path, %error, "DTLS handshake failed");
            let was_pending = self.pending.lock().remove(step.number);
            self.handshakes
                .add(HandshakeStep::Failed, was_pending.into());
        } else if let Some(session) = step.stage.handshake().and_then(|it| it.take_session()) {
            if (self.counted(self.complete(now, &step, session, flight.concat()))).is_none() {
                flight.clear();
            }
        } else {
            self.pending.lock().put_back(step);
        }
        flight.iter().for_each(|datagram| send(path, datagram));
        true
    }

    /// Appends to `out` the datagram that carries `packet` to the DTLS peer `to`, which is longer
    /// by [`DTLS_OVERHEAD`](super::DTLS_OVERHEAD). Returns false if the packet is dropped instead.
    pub fn seal(&self, to: Peer, packet: &[u8], out: &mut Vec<u8>) -> bool {
        let sealed = self.associations.with(to, |association| {
            if association.peer != to {
                return Err(DtlsDrop::NoAssociation);
            }
            association.session.seal(packet, out)
        });
        self.counted(sealed).is_some()
    }

    /// When to call [`DtlsServer::handle_timeout`]. Only that and [`DtlsServer::open`] change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        let at = self.next_sweep.load(Relaxed);
        (at != NO_SWEEP).then_some(Time::from_nanos(at))
    }

    /// Forgets abandoned handshakes and some of the idle associations. Does nothing if early.
    pub fn handle_timeout(&self, now: Time) {
        let is_due = || self.poll_timeout().is_some_and(|at| at <= now);
        let Some(mut pending) = is_due().then(|| self.pending.lock()).filter(|_| is_due()) else {
            return;
        };
        (self.handshakes).add(HandshakeStep::Abandoned, pending.expire(now));
        let next = match pending.len() + self.associations.len() {
            0 => NO_SWEEP,
            _ => (now + SWEEP_INTERVAL).as_nanos(),
        };
        self.next_sweep.store(next, Relaxed);
        drop(pending);
        let first = self.next_shard.fetch_add(SHARDS_IN_A_SWEEP, Relaxed) % SHARDS;
        (self.associations).expire(now, first..first + SHARDS_IN_A_SWEEP);
    }

    /// What the server has done and holds.
    pub fn counters(&self) -> DtlsCounters {
        let pending_handshakes = self.pending.lock().len();
        DtlsCounters {
            handshakes: self.handshakes.read(),
            drops: self.drops.read(),
            associations: self.associations.len(),
            pending_handshakes,
        }
    }

    #[inline]
    fn counted<T>(&self, outcome: Result<T, DtlsDrop>) -> Option<T> {
        outcome.map_err(|reason| self.drops.add(reason, 1)).ok()
    }

    fn open_packet<'a>(
        &self,
        now: Time,
        from: Peer,
        record: &'a mut [u8],
    ) -> Result<(Peer, &'a [u8]), DtlsDrop> {
        self.associations.with(from, |association| {
            let Opened::Packet(packet) = association.session.open(record)? else {
                return Err(DtlsDrop::Malformed);
            };
            association.heard = now;
            association.last_flight = Vec::new();
            Ok((association.peer, &record[packet]))
        })
    }

    /// Queues a hello, or returns the challenge for one that has no good cookie.
    fn read_hello(
        &self,
        now: Time,
        from: Peer,
        record: Record<'_>,
        output: Output<'_>,
    ) -> Result<Option<Vec<u8>>, DtlsDrop> {
        let piece = Fragment::take(&mut record.body()).ok_or(DtlsDrop::Malformed)?;
        match (piece.sequence, piece.offset) {
            (0, 1..) => return Ok(None),
            (_, 1..) => self.pending.lock().push_record(from, record)?,
            (sequence, 0) => {
                let hello = Hello::parse(piece.bytes).ok_or(DtlsDrop::Malformed)?;
                let check = || self.cookies.check(now, from, &hello);
                let Some(cookie) = (sequence > 0).then(check).flatten() else {
                    self.drops.add(DtlsDrop::BadCookie, (sequence > 0).into());
                    let numbers = (sequence, record.number);
                    return Ok(Some(self.cookies.challenge(now, from, &hello, numbers)));
                };
                self.admit(now, from, cookie, piece.total, record)?;
            }
        }
        output(DtlsOutput::HandshakeQueued);
        Ok(None)
    }

    /// Gives the start of a hello to the handshake that `cookie` admits, which may be a new one.
    fn admit(
        &self,
        now: Time,
        from: Peer,
        cookie: Cookie,
        total: usize,
        record: Record<'_>,
    ) -> Result<(), DtlsDrop> {
        // Held throughout, or a handshake could end between the two checks and be started again.
        let mut table = self.pending.lock();
        if table.cookie(from) == Some(cookie) {
            return table.push_record(from, record);
        } else if self.associations.with(from, |live| Ok(live.cookie)) == Ok(cookie) {
            return Err(DtlsDrop::Replayed);
        } else if !self.associations.has_room(from) {
            return Err(DtlsDrop::Full);
        }
        let displaced = table.insert(now, from, cookie, total, record)?;
        (self.next_sweep).fetch_min((now + SWEEP_INTERVAL).as_nanos(), Relaxed);
        (self.handshakes).add(HandshakeStep::Abandoned, displaced.into());
        self.handshakes.add(HandshakeStep::Started, 1);
        Ok(())
    }

    /// A record that is neither a hello nor a packet belongs to the live association if that can
    /// authenticate it, and otherwise to the handshake that runs beside it.
    fn read_control(
        &self,
        from: Peer,
        record: Record<'_>,
        output: Output<'_>,
    ) -> Result<(), DtlsDrop> {
        let mut reason = DtlsDrop::NoHandshake;
        if record.is_encrypted() {
            match self.read_encrypted_control(from, record, output) {
                Err(unread) if record.kind == HANDSHAKE => reason = unread,
                outcome => return outcome,
            }
        }
        let pushed = self.pending.lock().push_record(from, record);
        pushed.map_err(|drop| match drop {
            DtlsDrop::NoHandshake => reason,
            other => other,
        })?;
        output(DtlsOutput::HandshakeQueued);
        Ok(())
    }

    fn read_encrypted_control(
        &self,
        from: Peer,
        record: Record<'_>,
        output: Output<'_>,
    ) -> Result<(), DtlsDrop> {
        let (answer, closed) = self.associations.with(from, |live| {
            Ok(match live.session.open(&mut record.bytes.to_vec())? {
                Opened::Finished => (live.last_flight.clone(), None),
                Opened::Closed => (live.session.close().unwrap_or_default(), Some(live.peer)),
                Opened::Packet(_) | Opened::Nothing => return Err(DtlsDrop::Malformed),
            })
        })?;
        if let Some(peer) = closed {
            self.associations.remove(peer);
        }
        if !answer.is_empty() {
            output(DtlsOutput::Reply(&answer));
        }
        Ok(())
    }

    /// Makes the association that a handshake has agreed.
    fn complete(
        &self,
        now: Time,
        step: &Step,
        session: Session,
        last_flight: Vec<u8>,
    ) -> Result<(), DtlsDrop> {
        let mut table = self.pending.lock();
        if !table.remove(step.number) {
            // It timed out or gave way during this step.
            return Err(DtlsDrop::NoHandshake);
        }
        let inserted = self.associations.insert(Association {
            peer: step.path.with_dtls(step.number),
            heard: now,
            session,
            cookie: step.cookie,
            last_flight,
        });
        let outcome = inserted.map_or(HandshakeStep::Failed, |()| HandshakeStep::Completed);
        self.handshakes.add(outcome, 1);
        inserted
    }
}
