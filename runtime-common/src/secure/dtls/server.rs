use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lanternfish_core::{Peer, Time};
use parking_lot::Mutex;

use super::associations::{Association, Associations, SHARDS};
use super::counters::SharedTally;
use super::handshake::Handshake;
use super::hello::{Cookie, Cookies, Fragment, Hello};
use super::pending::{Pending, PendingTable};
use super::record::{APPLICATION_DATA, HANDSHAKE, Record};
use super::session::Opened;
use super::{DtlsCounters, DtlsDrop, HandshakeStep};
use crate::secure::Identity;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const SHARDS_IN_A_SWEEP: usize = SHARDS / 16;
const NO_SWEEP: u64 = u64::MAX;

/// Takes the datagrams that answer the one being read.
type Reply<'a> = &'a mut dyn FnMut(&[u8]);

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
    identity: Mutex<Identity>,
    cookies: Cookies,
    pending: Mutex<PendingTable>,
    associations: Associations,
    /// Written only under the lock of `pending`.
    next_sweep: AtomicU64,
    next_shard: AtomicUsize,
    handshakes: SharedTally<HandshakeStep>,
    drops: SharedTally<DtlsDrop>,
}

impl DtlsServer {
    /// A server with no associations.
    pub fn new(identity: Identity, limits: DtlsLimits) -> Self {
        Self {
            identity: Mutex::new(identity),
            cookies: Cookies::new(),
            pending: Mutex::new(PendingTable::new(limits)),
            associations: Associations::new(limits),
            next_sweep: NO_SWEEP.into(),
            next_shard: 0.into(),
            handshakes: SharedTally::new(),
            drops: SharedTally::new(),
        }
    }

    /// The identity that new handshakes are shown.
    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    /// Changes the identity, and disturbs no association or handshake.
    pub fn set_identity(&self, identity: Identity) {
        *self.identity.lock() = identity;
    }

    /// Reads a datagram from the UDP peer `from`, passing `reply` any to send back.
    ///
    /// If it held a packet, that is decrypted in place. The result is then the sender, as a DTLS
    /// peer, and where in `datagram` the packet lies.
    pub fn open(
        &self,
        now: Time,
        from: Peer,
        datagram: &mut [u8],
        mut reply: impl FnMut(&[u8]),
    ) -> Option<(Peer, Range<usize>)> {
        if datagram.first() == Some(&APPLICATION_DATA) {
            return self.counted(self.open_packet(now, from, datagram));
        }
        self.counted(Record::first(datagram).ok_or(DtlsDrop::Malformed))?;
        // One datagram draws one cookie at most, however many hellos it holds.
        let mut challenged = false;
        for record in Record::all(datagram) {
            let outcome = if Fragment::is_in(record) {
                self.read_hellos(now, from, record, &mut challenged, &mut reply)
            } else {
                self.read_control(now, from, record, &mut reply)
            };
            self.counted(outcome);
        }
        None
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

    fn open_packet(
        &self,
        now: Time,
        from: Peer,
        datagram: &mut [u8],
    ) -> Result<(Peer, Range<usize>), DtlsDrop> {
        self.associations.with(from, |association| {
            let Opened::Packet(packet) = association.session.open(datagram)? else {
                return Err(DtlsDrop::Malformed);
            };
            association.heard = now;
            association.last_flight = Vec::new();
            Ok((association.peer, packet))
        })
    }

    fn read_hellos(
        &self,
        now: Time,
        from: Peer,
        record: Record<'_>,
        challenged: &mut bool,
        reply: Reply<'_>,
    ) -> Result<(), DtlsDrop> {
        let mut body = record.body();
        while !body.is_empty() {
            let piece = Fragment::take(&mut body).ok_or(DtlsDrop::Malformed)?;
            let start = || Hello::parse(piece.bytes).ok_or(DtlsDrop::Malformed);
            match (piece.sequence, piece.offset) {
                (0, 0) if !*challenged => {
                    reply(&self.cookies.challenge(now, from, &start()?, record.number));
                    self.handshakes.add(HandshakeStep::Challenged, 1);
                    *challenged = true;
                    continue;
                }
                (0, _) => continue,
                (1, 0) => {
                    let cookie = self.cookies.check(now, from, &start()?);
                    self.begin(now, from, cookie.ok_or(DtlsDrop::BadCookie)?, piece.total)?;
                }
                (1, _) => {}
                _ => return Err(DtlsDrop::NoHandshake),
            }
            self.advance(now, from, reply, |pending| {
                pending.read_hello(now, &piece, record.number)
            })?;
        }
        Ok(())
    }

    /// Starts the handshake that `cookie` admits, unless it has been started before.
    fn begin(&self, now: Time, from: Peer, cookie: Cookie, total: usize) -> Result<(), DtlsDrop> {
        if self.associations.with(from, |live| Ok(live.cookie)) == Ok(cookie) {
            return Err(DtlsDrop::Replayed);
        }
        let under_way = self.pending.lock().get(from);
        if under_way.is_some_and(|(_, pending)| pending.lock().cookie == cookie) {
            return Ok(());
        } else if !self.associations.has_room(from) {
            return Err(DtlsDrop::Full);
        }
        let handshake = Handshake::listen(&self.identity()).map_err(|_| DtlsDrop::NoHandshake)?;
        let mut table = self.pending.lock();
        let displaced = table.insert(now, from, Pending::new(cookie, handshake, total))?;
        (self.next_sweep).fetch_min((now + SWEEP_INTERVAL).as_nanos(), Relaxed);
        (self.handshakes).add(HandshakeStep::Abandoned, displaced.into());
        self.handshakes.add(HandshakeStep::Started, 1);
        Ok(())
    }

    /// A record that is neither a hello nor a packet belongs to the live association if that can
    /// authenticate it, and otherwise to the handshake that runs beside it.
    fn read_control(
        &self,
        now: Time,
        from: Peer,
        record: Record<'_>,
        reply: Reply<'_>,
    ) -> Result<(), DtlsDrop> {
        let mut reason = DtlsDrop::NoHandshake;
        if record.is_encrypted() {
            match self.read_encrypted_control(from, record, reply) {
                Err(unread) if record.kind == HANDSHAKE => reason = unread,
                outcome => return outcome,
            }
        }
        self.advance(now, from, reply, |pending| pending.read(record))
            .map_err(|drop| match drop {
                DtlsDrop::NoHandshake => reason,
                other => other,
            })
    }

    fn read_encrypted_control(
        &self,
        from: Peer,
        record: Record<'_>,
        reply: Reply<'_>,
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
            reply(&answer);
        }
        Ok(())
    }

    /// Takes one step of the handshake on this path, and files its association if that ends it.
    fn advance(
        &self,
        now: Time,
        from: Peer,
        reply: Reply<'_>,
        step: impl FnOnce(&mut Pending) -> io::Result<()>,
    ) -> Result<(), DtlsDrop> {
        let found = self.pending.lock().get(from);
        let (number, pending) = found.ok_or(DtlsDrop::NoHandshake)?;
        let mut pending = pending.lock();
        if let Err(error) = step(&mut pending) {
            tracing::debug!(peer = %from, %error, "DTLS handshake failed");
            self.end(number, HandshakeStep::Failed);
        }
        let flight: Vec<_> = std::iter::from_fn(|| pending.handshake.poll_transmit()).collect();
        if let Some(session) = pending.handshake.take_session() {
            let filed = self.associations.insert(Association {
                peer: from.with_dtls(number),
                heard: now,
                session,
                cookie: pending.cookie,
                last_flight: flight.concat(),
            });
            let step = filed.map_or(HandshakeStep::Failed, |()| HandshakeStep::Completed);
            self.end(number, step);
            filed?;
        }
        flight.iter().for_each(|datagram| reply(datagram));
        Ok(())
    }

    fn end(&self, number: u64, step: HandshakeStep) {
        let mut table = self.pending.lock();
        self.handshakes.add(step, table.remove(number).into());
    }
}
