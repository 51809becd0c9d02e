//! ClientHello, and the cookie by which a client proves its address (RFC 6347, 4.2.1).

use std::time::Duration;

use lanternfish_core::{Peer, Time};
use ring::hmac;
use ring::rand::SystemRandom;

use super::record::{self, HANDSHAKE, Record};

pub const MESSAGE_HEADER: usize = 12;

const CLIENT_HELLO: u8 = 1;
pub const SERVER_HELLO: u8 = 2;
const HELLO_VERIFY_REQUEST: u8 = 3;

const SERVER_NAME: u16 = 0;
const RENEGOTIATION_INFO: u16 = 0xFF01;
/// A cipher suite that stands for [`RENEGOTIATION_INFO`] (RFC 5746).
const RENEGOTIATION_SUITE: [u8; 2] = [0, 0xFF];

/// Room for several post-quantum key shares.
const MAX_HELLO: usize = 6 << 10;

/// A cookie is good in the period of its making and in the next.
const COOKIE_PERIOD: Duration = Duration::from_secs(60);

pub type Cookie = [u8; 16];

/// A piece of a ClientHello.
pub struct Fragment<'a> {
    /// 0 for a first hello, and one more for each cookie that the client has been sent.
    pub sequence: u16,
    pub total: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl<'a> Fragment<'a> {
    pub fn is_in(record: Record<'_>) -> bool {
        record.kind == HANDSHAKE
            && !record.is_encrypted()
            && record.body().first() == Some(&CLIENT_HELLO)
    }

    /// Takes one fragment off the front of a record's body.
    pub fn take(body: &mut &'a [u8]) -> Option<Self> {
        let header = body.split_off(..MESSAGE_HEADER)?;
        let number = |bytes: &[u8]| bytes.iter().fold(0, |n, &byte| n << 8 | usize::from(byte));
        let fragment = Self {
            sequence: number(&header[4..6]) as u16,
            total: number(&header[1..4]),
            offset: number(&header[6..9]),
            bytes: body.split_off(..number(&header[9..]))?,
        };
        let fits = fragment.offset + fragment.bytes.len() <= fragment.total;
        (header[0] == CLIENT_HELLO && fits && fragment.total <= MAX_HELLO).then_some(fragment)
    }
}

/// A ClientHello, or as much of its start as reaches past the cookie.
pub struct Hello<'a> {
    bytes: &'a [u8],
    version_and_random: &'a [u8],
    cookie: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Hello<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes;
        let version_and_random = rest.split_off(..34)?;
        let _session_id = take_vector(&mut rest)?;
        let cookie = take_vector(&mut rest)?;
        Some(Self {
            bytes,
            version_and_random,
            cookie,
            rest,
        })
    }

    /// The message that brought the cookie back, as a transcript holds it.
    pub fn as_sent(&self, sequence: u16) -> Vec<u8> {
        message(CLIENT_HELLO, sequence, &[self.bytes])
    }

    fn suites_and_extensions(&self) -> (&'a [u8], Extensions<'a>) {
        let mut rest = self.rest;
        let suites = take_long_vector(&mut rest).unwrap_or_default();
        let _compression = take_vector(&mut rest);
        (suites, Extensions::new(rest))
    }

    pub fn offered_extensions(&self) -> impl Iterator<Item = u16> {
        let (suites, extensions) = self.suites_and_extensions();
        let by_suite = suites.chunks(2).any(|suite| suite == RENEGOTIATION_SUITE);
        (extensions.map(|(kind, _)| kind)).chain(by_suite.then_some(RENEGOTIATION_INFO))
    }

    /// The name that the client asks for (RFC 6066).
    pub fn server_name(&self) -> Option<&'a [u8]> {
        let mut extensions = self.suites_and_extensions().1;
        let (_, mut body) = extensions.find(|&(kind, _)| kind == SERVER_NAME)?;
        take_long_vector(&mut take_long_vector(&mut body)?.strip_prefix(&[0])?)
    }

    /// The same offer as a message with another cookie and no session id.
    pub fn without_session(&self, sequence: u16, cookie: &[u8]) -> Vec<u8> {
        let lengths = [0, cookie.len() as u8];
        let parts = [self.version_and_random, &lengths, cookie, self.rest];
        message(CLIENT_HELLO, sequence, &parts)
    }
}

fn take_vector<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from(*bytes.split_off_first()?);
    bytes.split_off(..length)
}

fn take_u16(bytes: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.split_off(..2)?.first_chunk()?))
}

fn take_long_vector<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from(take_u16(bytes)?);
    bytes.split_off(..length)
}

/// The kind and body of each extension in the list that ends a hello.
pub struct Extensions<'a>(&'a [u8]);

impl<'a> Extensions<'a> {
    pub fn new(mut list: &'a [u8]) -> Self {
        Self(take_long_vector(&mut list).unwrap_or_default())
    }
}

impl<'a> Iterator for Extensions<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        Some((take_u16(&mut self.0)?, take_long_vector(&mut self.0)?))
    }
}

/// A handshake message in one fragment.
pub fn message(kind: u8, sequence: u16, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let ([.., a, b, c], [high, low]) = (body.len().to_be_bytes(), sequence.to_be_bytes());
    [&[kind, a, b, c, high, low, 0, 0, 0, a, b, c], &*body].concat()
}

/// The cookie in a datagram that is one HelloVerifyRequest.
pub fn cookie_in_challenge(datagram: &[u8]) -> Option<&[u8]> {
    take_vector(&mut Record::first(datagram)?.body().get(MESSAGE_HEADER + 2..)?)
}

/// Makes and checks cookies, remembering none.
pub struct Cookies(hmac::Key);

impl Cookies {
    pub fn new() -> Self {
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new());
        Self(key.expect("the system has a source of randomness"))
    }

    /// The answer to a hello that is message `sequence` in record `number`. Its 44 bytes are fewer
    /// than any hello's.
    pub fn challenge(
        &self,
        now: Time,
        from: Peer,
        hello: &Hello<'_>,
        (sequence, number): (u16, u64),
    ) -> Vec<u8> {
        let cookie = self.cookie(period(now), from, hello);
        // This message names DTLS 1.0, whichever version follows.
        let head = [0xFE, 0xFF, cookie.len() as u8];
        let body = message(HELLO_VERIFY_REQUEST, sequence, &[&head, &cookie]);
        [&record::header(HANDSHAKE, number, body.len()), &*body].concat()
    }

    /// The hello's cookie, if it was lately made for this hello from this address.
    pub fn check(&self, now: Time, from: Peer, hello: &Hello<'_>) -> Option<Cookie> {
        [period(now), period(now).wrapping_sub(1)]
            .into_iter()
            .map(|period| self.cookie(period, from, hello))
            .find(|cookie| rtc_crypto::constant_time_eq(cookie, hello.cookie))
    }

    fn cookie(&self, period: u64, from: Peer, hello: &Hello<'_>) -> Cookie {
        let mut mac = hmac::Context::with_key(&self.0);
        mac.update(&period.to_be_bytes());
        mac.update(hello.version_and_random);
        mac.update(from.remote().to_string().as_bytes());
        let tag = mac.sign();
        std::array::from_fn(|at| tag.as_ref()[at])
    }
}

fn period(now: Time) -> u64 {
    now.since(Time::ZERO).as_secs() / COOKIE_PERIOD.as_secs()
}
