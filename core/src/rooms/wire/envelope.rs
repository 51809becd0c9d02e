//! Reading `{"type":…,"data":…}`. One pass checks the whole text and finds the fields of game data,
//! which so never meets serde; every other message does.

use std::fmt;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::json::{MAX_DEPTH, MAX_PAYLOAD_DEPTH, Scanned, Scanner};
use super::{Class, ClientMessage, ServerMessage};

/// Why a message could not be read.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

impl DecodeError {
    /// A cause may quote the input, so it is cut short.
    #[cold]
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string().chars().take(200).collect())
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}

pub(crate) enum Decoded<'a, T> {
    GameData(GameDataFields<'a>),
    /// Any other message, or game data written in an unusual way.
    Message(T),
}

/// `GameData` in either direction.
pub(crate) struct GameDataFields<'a> {
    pub data: &'a str,
    pub class: Option<Class>,
    pub key: Option<u32>,
    pub from_player: Option<Uuid>,
    pub seq: Option<u64>,
    pub epoch: Option<u32>,
}

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<Decoded<'_, T>, DecodeError> {
    let mut envelope = Envelope::default();
    Scanner::read_all(text, |scanner| envelope.scan(scanner))?;
    match envelope.game_data() {
        Some(fields) => Ok(Decoded::GameData(fields)),
        None => envelope.deserialize(text).map(Decoded::Message),
    }
}

/// The text of each field found.
#[derive(Default)]
struct Envelope<'a> {
    tag: Option<&'a str>,
    body: Option<&'a str>,
    body_came_first: bool,
    has_duplicate: bool,
    /// Such a key may be a known one, escaped.
    has_odd_key: bool,
    data: Option<&'a str>,
    class: Option<&'a str>,
    key: Option<&'a str>,
    from_player: Option<&'a str>,
    seq: Option<&'a str>,
    epoch: Option<&'a str>,
}

impl<'a> Envelope<'a> {
    #[inline]
    fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scanned {
        if scanner.peek() != Some(b'{') {
            return scanner.value(MAX_DEPTH).map(drop);
        }
        scanner.object(|scanner, key| {
            match key {
                b"type" => {
                    self.has_duplicate |= self.tag.replace(scanner.value(MAX_DEPTH - 1)?).is_some()
                }
                b"data" => {
                    let body = scanner.span(|scanner| self.scan_body(scanner))?;
                    self.body_came_first = self.tag.is_none();
                    self.has_duplicate |= self.body.replace(body).is_some();
                }
                _ => self.skip_member(scanner, key, MAX_DEPTH - 1)?,
            }
            Ok(())
        })
    }

    #[inline]
    fn scan_body(&mut self, scanner: &mut Scanner<'a>) -> Scanned {
        if scanner.peek() != Some(b'{') {
            return scanner.value(MAX_DEPTH - 1).map(drop);
        }
        scanner.object(|scanner, key| {
            let field = match key {
                b"data" => &mut self.data,
                b"class" => &mut self.class,
                b"key" => &mut self.key,
                b"from_player" => &mut self.from_player,
                b"seq" => &mut self.seq,
                b"epoch" => &mut self.epoch,
                _ => return self.skip_member(scanner, key, MAX_PAYLOAD_DEPTH),
            };
            self.has_odd_key |= field.replace(scanner.value(MAX_PAYLOAD_DEPTH)?).is_some();
            Ok(())
        })
    }

    fn skip_member(&mut self, scanner: &mut Scanner<'a>, key: &[u8], depth: u8) -> Scanned {
        self.has_odd_key |= key.contains(&b'\\');
        scanner.value(depth).map(drop)
    }

    /// `None` leaves the verdict, and the wording of any error, to serde.
    #[inline]
    fn game_data(&self) -> Option<GameDataFields<'a>> {
        fn optional<T>(text: Option<&str>, read: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
            text.map_or(Some(None), |text| read(text).map(Some))
        }
        fn unquoted(text: &str) -> Option<&str> {
            text.strip_prefix('"')?.strip_suffix('"')
        }
        if self.tag != Some("\"GameData\"") || self.has_duplicate || self.has_odd_key {
            return None;
        }
        Some(GameDataFields {
            data: self.data?,
            class: optional(self.class, |text| Class::named(unquoted(text)?))?,
            key: optional(self.key, |text| text.parse().ok())?,
            from_player: optional(self.from_player, |text| {
                Uuid::try_parse(unquoted(text)?).ok()
            })?,
            seq: optional(self.seq, |text| text.parse().ok())?,
            epoch: optional(self.epoch, |text| text.parse().ok())?,
        })
    }

    fn deserialize<T: DeserializeOwned>(&self, text: &str) -> Result<T, DecodeError> {
        Ok(match (self.tag, self.body) {
            // serde would buffer a body that comes before its tag, and lose a payload's text.
            (Some(tag), Some(body)) if self.body_came_first && !self.has_duplicate => {
                serde_json::from_str(&format!(r#"{{"type":{tag},"data":{body}}}"#))?
            }
            _ => serde_json::from_str(text)?,
        })
    }
}

macro_rules! as_text {
    ($($message:ty),+) => {$(
        impl FromStr for $message {
            type Err = DecodeError;

            fn from_str(text: &str) -> Result<Self, DecodeError> {
                let mut envelope = Envelope::default();
                Scanner::read_all(text, |scanner| envelope.scan(scanner))?;
                envelope.deserialize(text)
            }
        }

        impl $message {
            /// The message as the text of a frame.
            pub fn to_text(&self) -> String {
                // Only a map whose keys are not strings could fail, and no message has one.
                serde_json::to_string(self).unwrap_or_default()
            }
        }
    )+};
}
as_text!(ClientMessage, ServerMessage);
