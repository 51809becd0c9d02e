//! Records under the keys of a finished handshake (RFC 5288).

use std::ops::Range;

use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce};

use super::DtlsDrop;
use super::record::{self, ALERT, APPLICATION_DATA, FIRST_ENCRYPTED, HANDSHAKE, HEADER, Record};

const EXPLICIT_NONCE: usize = 8;
const TAG: usize = 16;
const PLAINTEXT_START: usize = HEADER + EXPLICIT_NONCE;

/// How much longer a DTLS datagram is than the packet in it.
pub const DTLS_OVERHEAD: usize = PLAINTEXT_START + TAG;

/// The longest packet that one DTLS record holds.
pub const MAX_DTLS_PACKET: usize = 16 << 10;

const CLOSE_NOTIFY: [u8; 2] = [1, 0];

/// The key of one direction, and the number of the newest record that it has protected.
#[derive(Clone)]
pub struct Direction {
    pub key: LessSafeKey,
    pub salt: [u8; 4],
    pub newest: u64,
}

impl Direction {
    #[inline]
    fn nonce(&self, explicit: &[u8]) -> Nonce {
        let mut nonce = [0; NONCE_LEN];
        nonce[..4].copy_from_slice(&self.salt);
        nonce[4..].copy_from_slice(explicit);
        Nonce::assume_unique_for_key(nonce)
    }
}

/// What an authentic record held.
pub enum Opened {
    /// A packet, at this place in the record.
    Packet(Range<usize>),
    /// The end of the other side's handshake, again: it may have missed ours.
    Finished,
    /// The other side has closed, or given up.
    Closed,
    Nothing,
}

pub struct Session {
    sending: Direction,
    receiving: Direction,
    /// Bit `n` is set once record `receiving.newest - n` has arrived.
    seen: u128,
}

impl Session {
    pub fn new(sending: Direction, receiving: Direction) -> Self {
        Self {
            sending,
            receiving,
            seen: 1,
        }
    }

    /// Appends the datagram that carries `packet`.
    #[inline]
    pub fn seal(&mut self, packet: &[u8], out: &mut Vec<u8>) -> Result<(), DtlsDrop> {
        self.seal_record(APPLICATION_DATA, packet, out)
    }

    /// The datagram that ends the association.
    pub fn close(&mut self) -> Option<Vec<u8>> {
        let mut datagram = Vec::new();
        self.seal_record(ALERT, &CLOSE_NOTIFY, &mut datagram).ok()?;
        Some(datagram)
    }

    fn seal_record(&mut self, kind: u8, body: &[u8], out: &mut Vec<u8>) -> Result<(), DtlsDrop> {
        let number = self.sending.newest + 1;
        if body.len() > MAX_DTLS_PACKET {
            return Err(DtlsDrop::TooLarge);
        } else if number >= 2 * FIRST_ENCRYPTED {
            return Err(DtlsDrop::NoAssociation);
        }
        self.sending.newest = number;
        let (start, explicit) = (out.len(), number.to_be_bytes());
        let length = EXPLICIT_NONCE + body.len() + TAG;
        out.extend_from_slice(&record::header(kind, number, length));
        out.extend_from_slice(&explicit);
        out.extend_from_slice(body);
        let (header, text) = out[start..].split_at_mut(PLAINTEXT_START);
        let (nonce, aad) = (self.sending.nonce(&explicit), aad(header, body.len()));
        let tag = (self.sending.key)
            .seal_in_place_separate_tag(nonce, aad, text)
            .expect("AES-GCM takes far longer texts");
        out.extend_from_slice(tag.as_ref());
        Ok(())
    }

    /// Decrypts, in place, one whole record.
    pub fn open(&mut self, record: &mut [u8]) -> Result<Opened, DtlsDrop> {
        let Record { kind, number, .. } = Record::first(record).ok_or(DtlsDrop::Malformed)?;
        let length = (record.len().checked_sub(DTLS_OVERHEAD)).ok_or(DtlsDrop::Malformed)?;
        if length > MAX_DTLS_PACKET {
            return Err(DtlsDrop::TooLarge);
        }
        let (header, sealed) = record.split_at_mut(PLAINTEXT_START);
        let nonce = self.receiving.nonce(&header[HEADER..]);
        let body = (self.receiving.key)
            .open_in_place(nonce, aad(header, length), sealed)
            .map_err(|_| DtlsDrop::Forged)?;
        if !self.is_new(number) && kind != HANDSHAKE {
            return Err(DtlsDrop::Replayed);
        }
        Ok(match (kind, &*body) {
            (APPLICATION_DATA, _) => Opened::Packet(PLAINTEXT_START..PLAINTEXT_START + length),
            (HANDSHAKE, _) => Opened::Finished,
            (ALERT, [2, _] | [_, 0]) => Opened::Closed,
            _ => Opened::Nothing,
        })
    }

    /// Marks an authentic record as seen. One that is too old to tell counts as seen before.
    fn is_new(&mut self, number: u64) -> bool {
        let shift = |bits: u128, by: u64| bits.unbounded_shl(by.min(128) as u32);
        if number > self.receiving.newest {
            self.seen = shift(self.seen, number - self.receiving.newest);
            self.receiving.newest = number;
        }
        let bit = shift(1, self.receiving.newest - number) & !self.seen;
        self.seen |= bit;
        bit != 0
    }
}

/// Number, kind and version from the record's header, then the length of its plaintext.
#[inline]
fn aad(header: &[u8], length: usize) -> Aad<[u8; HEADER]> {
    let mut aad = [0; HEADER];
    aad[..8].copy_from_slice(&header[3..11]);
    aad[8..11].copy_from_slice(&header[..3]);
    aad[11..].copy_from_slice(&(length as u16).to_be_bytes());
    Aad::from(aad)
}
