//! The messages of `link`, as they cross a line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::rooms::link::{Body, Link, Notice, Request};

#[derive(Deserialize, Serialize)]
pub(super) enum Parcel<'a, N = Notice<'a>> {
    Request(#[serde(borrow)] Request<'a>),
    Notice(Cow<'a, [Link]>, N),
    /// All that answers a connection's awaited request has been sent.
    Done(Link),
}

impl<'a> Parcel<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        match bytes.first()? {
            b'{' => serde_json::from_slice(bytes).ok(),
            _ => rmp_serde::from_slice(bytes).ok(),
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
