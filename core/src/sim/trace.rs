//! What happened, one line at a time.

use std::fmt::{self, Display, Write};

use crate::cluster::{Operation, StoreRequest, StoreResponse};
use crate::neon::wire::{Body, Packet};
use crate::{Frame, Time};

/// Longer messages are cut short.
const LONGEST_TEXT: usize = 400;

#[derive(Default)]
pub(super) struct Trace(pub Option<String>);

impl Trace {
    #[inline]
    pub fn note(&mut self, now: Time, line: impl FnOnce() -> String) {
        if let Some(text) = &mut self.0 {
            _ = writeln!(text, "{:>10}  {}", Clock(now).to_string(), line());
        }
    }
}

/// A time, in seconds.
pub(super) struct Clock(pub Time);

impl Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.4}s", self.0.since(Time::ZERO).as_secs_f64())
    }
}

pub(super) fn describe_packet(bytes: &[u8]) -> String {
    let Ok(packet) = Packet::parse(bytes) else {
        return format!("{} bytes that are no packet", bytes.len());
    };
    let body = match packet.body {
        Body::Game {
            packet_type,
            payload,
        } => format!("Game {packet_type:#04x} {}", describe_bytes(payload)),
        body => format!("{body:?}"),
    };
    format!(
        "{}>{} #{} {body}",
        packet.sender, packet.destination, packet.sequence
    )
}

pub(super) fn describe_frame(frame: Frame<'_>) -> String {
    match frame {
        Frame::Text(text) => text[..text.floor_char_boundary(LONGEST_TEXT)].into(),
        Frame::Binary(bytes) if Packet::parse(bytes).is_ok() => describe_packet(bytes),
        Frame::Binary(bytes) => format!("binary {}", describe_bytes(bytes)),
        Frame::Ping(_) => "WebSocket ping".into(),
        Frame::Pong(_) => "WebSocket pong".into(),
    }
}

fn describe_bytes(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(16)];
    format!("\"{}\" ({} bytes)", start.escape_ascii(), bytes.len())
}

pub(super) fn describe_store(request: &StoreRequest, response: &StoreResponse) -> String {
    let asked = match &request.operation {
        Operation::Read => "read".into(),
        Operation::Write { value, expected } => {
            format!("write {} bytes over revision {expected}", value.len())
        }
    };
    let answered = match response {
        StoreResponse::Value { value, revision } => {
            format!("{} bytes at revision {revision}", value.len())
        }
        other => format!("{other:?}"),
    };
    let (bucket, key) = (request.bucket, &request.key);
    format!("store: {bucket:?} {key}: {asked}: {answered}")
}
