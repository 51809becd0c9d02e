//! The framing of records (RFC 6347, 4.1).

pub const HEADER: usize = 13;

/// How many records of one datagram are read.
const MAX_RECORDS: usize = 64;

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

pub const VERSION_1_2: [u8; 2] = [0xFE, 0xFD];

/// Epoch and sequence share one 64-bit number. This is the first of epoch 1, the encrypted one.
pub const FIRST_ENCRYPTED: u64 = 1 << 48;

/// One whole record, with its header.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u8,
    pub number: u64,
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record with which `datagram` starts.
    #[inline]
    pub fn first(datagram: &'a [u8]) -> Option<Self> {
        let &[kind, 0xFE, _, ref number @ .., high, low] = datagram.first_chunk::<HEADER>()? else {
            return None;
        };
        Some(Self {
            kind,
            number: u64::from_be_bytes(*number),
            bytes: datagram.get(..HEADER + usize::from(u16::from_be_bytes([high, low])))?,
        })
    }

    /// The records of a datagram, up to the first that is malformed.
    pub fn all(mut datagram: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = Self::first(datagram)?;
            datagram = &datagram[record.bytes.len()..];
            Some(record)
        })
    }

    /// The same, for decrypting in place, and no more than a sender has reason to put together.
    #[inline]
    pub fn all_mut(mut datagram: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
        let next = move || datagram.split_off_mut(..Record::first(datagram)?.bytes.len());
        std::iter::from_fn(next).take(MAX_RECORDS)
    }

    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER..]
    }

    pub fn is_encrypted(&self) -> bool {
        self.number >= FIRST_ENCRYPTED
    }
}

/// The header of a record whose body has `length` bytes.
#[inline]
pub fn header(kind: u8, number: u64, length: usize) -> [u8; HEADER] {
    let mut header = [kind; HEADER];
    header[1..3].copy_from_slice(&VERSION_1_2);
    header[3..11].copy_from_slice(&number.to_be_bytes());
    header[11..].copy_from_slice(&(length as u16).to_be_bytes());
    header
}
