//! JSON that is checked and passed on as text, never built into a tree.
//!
//! `serde_json` skips a raw value without noticing what makes a recipient's parser fail: deep
//! nesting, a lone surrogate, a number beyond `f64`. The scanner here refuses those too.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{DecodeError, Properties};

/// The nesting that existing clients can read.
pub(super) const MAX_DEPTH: u8 = 127;
/// What is left of it inside an envelope and its `data`.
pub(crate) const MAX_PAYLOAD_DEPTH: u8 = MAX_DEPTH - 2;

/// Any JSON value, as its sender wrote it. Make one with [`str::parse`].
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// The text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// An object of these keys, each with the text of a JSON value.
    pub(crate) fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let read = |(key, text)| Some((key, serde_json::from_str::<&RawValue>(text).ok()?));
        let members: BTreeMap<_, _> = members.filter_map(read).collect();
        Self(serde_json::value::to_raw_value(&members).unwrap_or_default())
    }

    /// The keys and values of an object. Any other value has none.
    pub fn to_properties(&self) -> Properties {
        serde_json::from_str(self.as_str()).unwrap_or_default()
    }
}

impl FromStr for Json {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        validate(text, MAX_PAYLOAD_DEPTH)?;
        Ok(serde_json::from_str(text)?)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let value = serde_json::Value::from_str(self.as_str()).map_err(S::Error::custom)?;
        value.serialize(serializer)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Checks that `text` is one JSON value, nested no deeper than `depth`.
pub(crate) fn validate(text: &str, depth: u8) -> Result<(), DecodeError> {
    Scanner::read_all(text, |scanner| scanner.value(depth).map(drop))
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Flaw {
    #[error("malformed JSON")]
    Syntax,
    #[error("JSON nested too deeply")]
    Depth,
    #[error("half of a surrogate pair")]
    Surrogate,
    #[error("a number out of range")]
    Number,
}

pub(super) type Scanned<T = ()> = Result<T, Flaw>;

pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// Runs `read`, which must leave nothing but white space.
    #[inline]
    pub fn read_all(
        text: &'a str,
        read: impl FnOnce(&mut Self) -> Scanned,
    ) -> Result<(), DecodeError> {
        let mut scanner = Self { text, at: 0 };
        let end =
            read(&mut scanner).and_then(|()| scanner.peek().map_or(Ok(()), |_| Err(Flaw::Syntax)));
        end.map_err(|flaw| DecodeError::new(format_args!("{flaw} at byte {}", scanner.at)))
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Runs `read`, and returns the text that it passed over.
    #[inline(always)]
    pub fn span(&mut self, read: impl FnOnce(&mut Self) -> Scanned) -> Scanned<&'a str> {
        self.peek();
        let start = self.at;
        read(self)?;
        self.text.get(start..self.at).ok_or(Flaw::Syntax)
    }

    /// Reads any value, and returns its text.
    #[inline(always)]
    pub fn value(&mut self, depth: u8) -> Scanned<&'a str> {
        self.span(|scanner| scanner.skip(depth))
    }

    /// Reads an object. `member` gets each key, still escaped, and must read its value.
    #[inline(always)]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &'a [u8]) -> Scanned) -> Scanned {
        self.list(b'{', b'}', |scanner| {
            let key = scanner.string()?;
            scanner.expect(b':')?;
            member(scanner, key)
        })
    }

    /// Scalars are read inline, so that only nesting costs a call.
    #[inline(always)]
    fn skip(&mut self, depth: u8) -> Scanned {
        match self.peek().ok_or(Flaw::Syntax)? {
            b'"' => self.string().map(drop),
            b'{' | b'[' => {
                let depth = depth.checked_sub(1).ok_or(Flaw::Depth)?;
                self.out_of_line(move |scanner| scanner.container(depth))
            }
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number(),
        }
    }

    /// Runs `read` on a copy. Lending `self` to a call would keep its position in memory throughout.
    #[inline(always)]
    fn out_of_line(&mut self, read: impl FnOnce(&mut Scanner<'_>) -> Scanned) -> Scanned {
        #[inline(never)]
        fn call(
            text: &str,
            at: usize,
            read: impl FnOnce(&mut Scanner<'_>) -> Scanned,
        ) -> (Scanned, usize) {
            let mut copy = Scanner { text, at };
            (read(&mut copy), copy.at)
        }
        let outcome;
        (outcome, self.at) = call(self.text, self.at, read);
        outcome
    }

    #[inline(always)]
    fn container(&mut self, depth: u8) -> Scanned {
        if self.byte() == Some(b'{') {
            self.object(|scanner, _| scanner.skip(depth))
        } else {
            self.list(b'[', b']', |scanner| scanner.skip(depth))
        }
    }

    #[inline(always)]
    fn list(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Scanned) -> Scanned {
        self.expect(open)?;
        if self.peek() != Some(close) {
            loop {
                item(self)?;
                if self.expect(b',').is_err() {
                    break;
                }
            }
        }
        self.expect(close)
    }

    #[inline(always)]
    fn string(&mut self) -> Scanned<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        loop {
            self.skip_plain_text();
            if self.eat(b'"') {
                return Ok(&self.text.as_bytes()[start..self.at - 1]);
            }
            self.out_of_line(|scanner| scanner.escape())?;
        }
    }

    /// Moves to the next quote, backslash or control character.
    #[inline(always)]
    fn skip_plain_text(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
        // Short keys recur, so their ends are predicted sooner than a whole word is searched.
        if !(self.eat_plain() && self.eat_plain() && self.eat_plain() && self.eat_plain()) {
            return;
        }
        while let Some(chunk) = self.rest().first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let special = below(word, 0x20) | equal(b'"') | equal(b'\\');
            if special != 0 {
                self.at += special.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
        while self.eat_plain() {}
    }

    #[inline(always)]
    fn eat_plain(&mut self) -> bool {
        self.eat_if(|byte| !matches!(byte, b'"' | b'\\' | ..0x20))
    }

    fn escape(&mut self) -> Scanned {
        if let [
            b'\\',
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
            ..,
        ] = self.rest()
        {
            self.at += 2;
            return Ok(());
        }
        match self.code_unit()? {
            0xD800..0xDC00 if matches!(self.code_unit(), Ok(0xDC00..0xE000)) => Ok(()),
            0xD800..0xE000 => Err(Flaw::Surrogate),
            _ => Ok(()),
        }
    }

    fn code_unit(&mut self) -> Scanned<u32> {
        self.word(b"\\u")?;
        (0..4).try_fold(0, |unit, _| {
            let digit = self.byte().and_then(|byte| char::from(byte).to_digit(16));
            let unit = unit * 16 + digit.ok_or(Flaw::Syntax)?;
            self.at += 1;
            Ok(unit)
        })
    }

    #[inline(always)]
    fn number(&mut self) -> Scanned {
        let start = self.at;
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        let mut may_overflow = self.at - start > f64::MAX_10_EXP as usize;
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _signed = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
            may_overflow = true;
        }
        if may_overflow && serde_json::from_str::<f64>(&self.text[start..self.at]).is_err() {
            return Err(Flaw::Number);
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Scanned {
        let count = self
            .rest()
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        self.at += count;
        (count > 0).then_some(()).ok_or(Flaw::Syntax)
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Scanned {
        self.rest().strip_prefix(word).ok_or(Flaw::Syntax)?;
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Scanned {
        let found = self.eat(byte) || self.peek().is_some() && self.eat(byte);
        found.then_some(()).ok_or(Flaw::Syntax)
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.eat_if(|next| next == byte)
    }

    #[inline(always)]
    fn eat_if(&mut self, is_wanted: impl FnOnce(u8) -> bool) -> bool {
        let found = self.byte().is_some_and(is_wanted);
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }
}
