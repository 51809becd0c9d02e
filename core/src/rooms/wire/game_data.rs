//! Game data: borrowed from the frame that brought it, and written without allocating.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Encoding;
use super::envelope::GameDataFields;

/// A delivery class, as it is named on the wire.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// See [`Delivery::Reliable`].
    Reliable,
    /// See [`Delivery::Latest`].
    Latest,
    /// See [`Delivery::Volatile`].
    Volatile,
}

impl Class {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "reliable" => Some(Self::Reliable),
            "latest" => Some(Self::Latest),
            "volatile" => Some(Self::Volatile),
            _ => None,
        }
    }
}

/// What may happen to a message whose recipient has fallen behind.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum Delivery {
    /// It arrives, or the recipient is closed.
    #[default]
    Reliable,
    /// The sender's next message with this key replaces it.
    Latest(u32),
    /// It is the first to be dropped.
    Volatile,
}

impl Delivery {
    /// `None` unless there is a key for `latest` and for nothing else.
    pub(crate) fn new(class: Option<Class>, key: Option<u32>) -> Option<Self> {
        match (class, key) {
            (None | Some(Class::Reliable), None) => Some(Self::Reliable),
            (Some(Class::Latest), Some(key)) => Some(Self::Latest(key)),
            (Some(Class::Volatile), None) => Some(Self::Volatile),
            _ => None,
        }
    }

    fn write(self, out: &mut String) {
        match self {
            Self::Reliable => out.push_str(r#","class":"reliable""#),
            Self::Volatile => out.push_str(r#","class":"volatile""#),
            Self::Latest(key) => write_number(out, r#","class":"latest","key":"#, key.into()),
        }
    }
}

/// A message's place in its sender's stream.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Stamp {
    /// Rises each time that the sender joins or reconnects.
    pub epoch: u32,
    /// From 1 in each epoch.
    pub seq: u64,
}

/// What a game sent, byte for byte.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Payload<'a> {
    /// The text of one JSON value.
    Json(#[serde(borrow)] Cow<'a, str>),
    /// The bytes of a binary frame.
    MessagePack(#[serde(borrow, serialize_with = "as_bytes")] Cow<'a, [u8]>),
}

impl Payload<'_> {
    /// The payload's bytes, whatever its encoding.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Json(text) => text.as_bytes(),
            Self::MessagePack(bytes) => bytes,
        }
    }

    /// The payload's encoding.
    pub fn encoding(&self) -> Encoding {
        match self {
            Self::Json(_) => Encoding::Json,
            Self::MessagePack(_) => Encoding::MessagePack,
        }
    }
}

/// One relayed message.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct GameData<'a> {
    /// The sender's player id.
    pub from: Uuid,
    /// What it sent.
    #[serde(borrow)]
    pub payload: Payload<'a>,
    /// Absent under v2.
    pub stamp: Option<Stamp>,
    /// Present under v3 if the sender named a class.
    pub delivery: Option<Delivery>,
}

/// A binary frame from the server.
#[serde_with::skip_serializing_none]
#[derive(Deserialize, Serialize)]
struct BinaryEnvelope<'a> {
    from_player: Uuid,
    encoding: Encoding,
    #[serde(serialize_with = "as_bytes")]
    payload: &'a [u8],
    seq: Option<u64>,
    epoch: Option<u32>,
}

impl<'a> GameData<'a> {
    /// The same message, no longer borrowed from its frame.
    pub fn into_owned(self) -> GameData<'static> {
        let payload = match self.payload {
            Payload::Json(text) => Payload::Json(text.into_owned().into()),
            Payload::MessagePack(bytes) => Payload::MessagePack(bytes.into_owned().into()),
        };
        GameData {
            from: self.from,
            payload,
            stamp: self.stamp,
            delivery: self.delivery,
        }
    }

    /// Reads a binary frame from the server.
    pub fn from_binary(frame: &'a [u8]) -> Option<Self> {
        let envelope: BinaryEnvelope<'a> = rmp_serde::from_slice(frame).ok()?;
        (envelope.encoding == Encoding::MessagePack).then(|| Self {
            from: envelope.from_player,
            payload: Payload::MessagePack(envelope.payload.into()),
            stamp: stamp(envelope.epoch, envelope.seq),
            delivery: None,
        })
    }

    pub(crate) fn from_fields(fields: &GameDataFields<'a>) -> Option<Self> {
        Some(Self {
            from: fields.from_player?,
            payload: Payload::Json(fields.data.into()),
            stamp: stamp(fields.epoch, fields.seq),
            delivery: fields.class.and(Delivery::new(fields.class, fields.key)),
        })
    }

    /// Appends the server's text frame, with `json` standing for the payload.
    pub(crate) fn write_text(&self, json: &str, out: &mut String) {
        out.push_str(r#"{"type":"GameData","data":{"from_player":""#);
        out.push_str(
            self.from
                .hyphenated()
                .encode_lower(&mut Uuid::encode_buffer()),
        );
        out.push_str(r#"","data":"#);
        out.push_str(json);
        if let Some(Stamp { epoch, seq }) = self.stamp {
            write_number(out, r#","seq":"#, seq);
            write_number(out, r#","epoch":"#, epoch.into());
        }
        finish_text(self.delivery, out);
    }

    /// Appends the server's binary frame.
    pub(crate) fn write_binary(&self, out: &mut Vec<u8>) {
        let envelope = BinaryEnvelope {
            from_player: self.from,
            encoding: Encoding::MessagePack,
            payload: self.payload.as_bytes(),
            seq: self.stamp.map(|stamp| stamp.seq),
            epoch: self.stamp.map(|stamp| stamp.epoch),
        };
        let written = rmp_serde::encode::write_named(out, &envelope);
        debug_assert!(written.is_ok(), "a vector takes any write");
    }
}

/// Appends a client's text frame.
pub(crate) fn write_client_text(json: &str, delivery: Option<Delivery>, out: &mut String) {
    out.push_str(r#"{"type":"GameData","data":{"data":"#);
    out.push_str(json);
    finish_text(delivery, out);
}

fn finish_text(delivery: Option<Delivery>, out: &mut String) {
    if let Some(delivery) = delivery {
        delivery.write(out);
    }
    out.push_str("}}");
}

fn write_number(out: &mut String, key: &str, number: u64) {
    out.push_str(key);
    out.push_str(itoa::Buffer::new().format(number));
}

fn stamp(epoch: Option<u32>, seq: Option<u64>) -> Option<Stamp> {
    Some(Stamp {
        epoch: epoch?,
        seq: seq?,
    })
}

fn as_bytes<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
