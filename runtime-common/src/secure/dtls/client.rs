use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use lanternfish_core::Time;

use super::handshake::Handshake;
use super::record::Record;
use super::session::{Opened, Session};
use crate::secure::Trust;

/// The wait before a flight is repeated grows by half each time, between these. Flights are small
/// and a player is waiting, so both are shorter than the RFC's.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// A client's DTLS association with one server, or with a peer.
///
/// After each call, send what [`DtlsClient::poll_transmit`] yields, even after an error: it may be
/// an alert. An error is final.
pub struct DtlsClient {
    state: State,
    transmits: VecDeque<Vec<u8>>,
    /// What this end sent as the handshake ended. Only the side that plays the server has any.
    last_flight: Vec<Vec<u8>>,
}

enum State {
    Handshaking {
        handshake: Box<Handshake>,
        wait: Duration,
        repeat_at: Time,
    },
    Ready(Box<Session>),
    Closed,
}

impl DtlsClient {
    /// Starts a handshake with the server that was dialled as `host`.
    pub fn new(now: Time, trust: &Trust, host: &str) -> io::Result<Self> {
        Ok(Self::start(now, Handshake::connect(trust, host)?))
    }

    /// Starts either side of a handshake with the peer that has this certificate.
    #[cfg(feature = "webrtc")]
    pub(crate) fn with_peer(
        now: Time,
        identity: &crate::secure::Identity,
        peer: crate::secure::Fingerprint,
        is_client: bool,
    ) -> io::Result<Self> {
        Handshake::with_peer(identity, peer, is_client).map(|it| Self::start(now, it))
    }

    fn start(now: Time, handshake: Handshake) -> Self {
        let mut handshake = Box::new(handshake);
        Self {
            last_flight: Vec::new(),
            transmits: std::iter::from_fn(|| handshake.poll_transmit()).collect(),
            state: State::Handshaking {
                handshake,
                wait: FIRST_WAIT,
                repeat_at: now + FIRST_WAIT,
            },
        }
    }

    /// Whether the handshake has ended, and the association has not.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Ready(_))
    }

    /// Reads a datagram from the server, and passes `deliver` each packet in it, decrypted in
    /// place. Records that are forged, damaged or repeated are ignored.
    pub fn open(
        &mut self,
        now: Time,
        datagram: &mut [u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        for record in Record::all_mut(datagram) {
            let State::Ready(session) = &mut self.state else {
                let read = |handshake: &mut Handshake| {
                    Record::first(record).map_or(Ok(()), |record| handshake.read(record))
                };
                self.advance(now, |_| FIRST_WAIT, read)?;
                continue;
            };
            match session.open(record) {
                Ok(Opened::Packet(packet)) => deliver(&record[packet]),
                Ok(Opened::Finished) => self.transmits.extend(self.last_flight.iter().cloned()),
                Ok(Opened::Closed) => {
                    self.close();
                    let cause = "the server closed the DTLS association";
                    return Err(io::Error::new(io::ErrorKind::ConnectionAborted, cause));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Appends to `out` the datagram that carries `packet`. Returns false, and appends nothing, if
    /// the association is not ready or the packet is over [`super::MAX_DTLS_PACKET`].
    pub fn seal(&mut self, packet: &[u8], out: &mut Vec<u8>) -> bool {
        match &mut self.state {
            State::Ready(session) => session.seal(packet, out).is_ok(),
            _ => false,
        }
    }

    /// Ends the association, and tells the server.
    pub fn close(&mut self) {
        if let State::Ready(mut session) = std::mem::replace(&mut self.state, State::Closed) {
            self.transmits.extend(session.close());
        }
    }

    /// The next datagram of the handshake or the close.
    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        self.transmits.pop_front()
    }

    /// When to call [`DtlsClient::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Time> {
        match self.state {
            State::Handshaking { repeat_at, .. } => Some(repeat_at),
            _ => None,
        }
    }

    /// Repeats an unanswered flight, and fails after about a minute of that. Does nothing if early.
    pub fn handle_timeout(&mut self, now: Time) -> io::Result<()> {
        if self.poll_timeout().is_none_or(|at| now < at) {
            return Ok(());
        }
        let longer = |wait: Duration| LONGEST_WAIT.min(wait * 3 / 2);
        self.advance(now, longer, Handshake::repeat)
    }

    /// Takes one step of the handshake. If that sends a flight, the next wait starts.
    fn advance(
        &mut self,
        now: Time,
        next_wait: impl FnOnce(Duration) -> Duration,
        step: impl FnOnce(&mut Handshake) -> io::Result<()>,
    ) -> io::Result<()> {
        let State::Handshaking {
            handshake,
            wait,
            repeat_at,
        } = &mut self.state
        else {
            return Ok(());
        };
        let (outcome, queued) = (step(handshake), self.transmits.len());
        (self.transmits).extend(std::iter::from_fn(|| handshake.poll_transmit()));
        if self.transmits.len() > queued || *repeat_at <= now {
            *wait = next_wait(*wait);
            *repeat_at = now + *wait;
        }
        if outcome.is_err() {
            self.state = State::Closed;
        } else if let Some(session) = handshake.take_session() {
            self.last_flight
                .extend(self.transmits.range(queued..).cloned());
            self.state = State::Ready(Box::new(session));
        }
        outcome
    }
}
