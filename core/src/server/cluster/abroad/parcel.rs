//! The messages of `link`, as they cross a line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::rooms::wire::{MAX_PAYLOAD_DEPTH, Payload, validate_json};
use crate::server::messages::{Body, ConnKey, Notice, Request};

#[derive(Deserialize, Serialize)]
pub(crate) enum Parcel<'a, N = Notice<'a>> {
    Request(#[serde(borrow)] Request<'a>),
    Notice(Cow<'a, [ConnKey]>, N),
    /// All that answers a connection's awaited request has been sent.
    Done(ConnKey),
}

impl<'a> Parcel<'a> {
    /// JSON in a parcel goes to players as it is, so it gets the checks that a player's does.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let parcel: Self = if bytes.starts_with(b"{") {
            let text = str::from_utf8(bytes).ok()?;
            validate_json(text, u8::MAX).ok()?;
            serde_json::from_str(text).ok()?
        } else {
            rmp_serde::from_slice(bytes).ok()?
        };
        if let Some(Payload::Json(text)) = parcel.payload() {
            validate_json(text, MAX_PAYLOAD_DEPTH).ok()?;
        }
        Some(parcel)
    }

    fn payload(&self) -> Option<&Payload<'a>> {
        match self {
            Self::Request(Request {
                body: Body::Data { payload, .. },
                ..
            }) => Some(payload),
            Self::Notice(_, Notice::Data(data)) => Some(&data.payload),
            _ => None,
        }
    }
}

impl Parcel<'_, &Notice<'_>> {
    /// Game data is MessagePack, which carries it unescaped. The rest may hold raw JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        let is_data = match self {
            Self::Request(request) => matches!(request.body, Body::Data { .. }),
            Self::Notice(_, notice) => matches!(notice, Notice::Data(_)),
            Self::Done(_) => false,
        };
        // Neither can fail for these types, and a parcel that was cut short would break its line.
        match is_data {
            true => _ = rmp_serde::encode::write(out, self),
            false => _ = serde_json::to_writer(out, self),
        }
    }
}
