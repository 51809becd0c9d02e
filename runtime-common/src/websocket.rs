//! WebSocket framing (RFC 6455) for both ends, with no I/O and no extensions.
//!
//! Whole frames are decoded where they lie, so a connection holds memory only while a message is
//! incomplete.

use base64::Engine;
use lanternfish_core::Frame;
use ring::digest;

const FINAL: u8 = 0x80;
const RESERVED: u8 = 0x70;
const MASKED: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const LONGEST_CONTROL: usize = 125;

/// Which end of a connection this is. Clients mask what they send; servers do not.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// The end that accepted.
    Server,
    /// The end that dialled.
    Client,
}

/// What a WebSocket carries.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Message<'a> {
    /// A whole message, a ping or a pong.
    Frame(Frame<'a>),
    /// The sender's last word.
    Close {
        /// Why, if it says.
        code: Option<u16>,
        /// At most 123 bytes, and sent only with a code.
        reason: &'a str,
    },
}

/// Input that ends a connection.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{}", self.reason())]
#[non_exhaustive]
pub enum Violation {
    /// A frame breaks the framing rules.
    Malformed,
    /// Text is not UTF-8.
    NotUtf8,
    /// A message would pass the limit.
    TooLarge,
}

impl Violation {
    /// The close code that answers it.
    pub fn code(self) -> u16 {
        match self {
            Self::Malformed => 1002,
            Self::NotUtf8 => 1007,
            Self::TooLarge => 1009,
        }
    }

    /// The close reason that answers it.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Malformed => "malformed_frame",
            Self::NotUtf8 => "text_is_not_utf8",
            Self::TooLarge => "message_too_large",
        }
    }
}

/// The `Sec-WebSocket-Accept` value that answers a `Sec-WebSocket-Key`.
pub fn accept_key(key: &[u8]) -> String {
    let mut hash = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(key);
    hash.update(b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    base64::engine::general_purpose::STANDARD.encode(hash.finish())
}

/// Appends `message` as one frame. A client passes a fresh random `mask`, and a server none.
pub fn encode(message: Message<'_>, mask: Option<[u8; 4]>, out: &mut Vec<u8>) {
    let (opcode, code, body) = match message {
        Message::Frame(Frame::Text(text)) => (TEXT, None, text.as_bytes()),
        Message::Frame(Frame::Binary(bytes)) => (BINARY, None, bytes),
        Message::Frame(Frame::Ping(bytes)) => (PING, None, bytes),
        Message::Frame(Frame::Pong(bytes)) => (PONG, None, bytes),
        Message::Close { code: None, .. } => (CLOSE, None, &[][..]),
        Message::Close { code, reason } => (CLOSE, code, reason.as_bytes()),
    };
    let len = body.len() + code.map_or(0, |_| 2);
    let masked = mask.map_or(0, |_| MASKED);
    if len < 126 {
        out.extend_from_slice(&[FINAL | opcode, masked | len as u8]);
    } else if let Ok(len) = u16::try_from(len) {
        let [high, low] = len.to_be_bytes();
        out.extend_from_slice(&[FINAL | opcode, masked | 126, high, low]);
    } else {
        out.extend_from_slice(&[FINAL | opcode, masked | 127]);
        out.extend_from_slice(&(len as u64).to_be_bytes());
    }
    out.extend(mask.into_iter().flatten());
    let payload = out.len();
    out.extend(code.into_iter().flat_map(u16::to_be_bytes));
    out.extend_from_slice(body);
    if let Some(mask) = mask {
        apply_mask(&mut out[payload..], mask);
    }
}

fn apply_mask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes();
    }
    for (byte, mask) in rest.iter_mut().zip(mask) {
        *byte ^= mask;
    }
}

/// Turns a stream's bytes, however they are split, into messages.
#[derive(Debug)]
pub struct Decoder {
    role: Role,
    limit: usize,
    /// Input that is not yet decoded: as a rule, the start of a frame whose end has not arrived.
    partial: Vec<u8>,
    has_more: bool,
    /// The opcode and payload so far of a fragmented message. Boxed, since few clients send any.
    fragments: Option<Box<(u8, Vec<u8>)>>,
}

struct Header {
    is_final: bool,
    opcode: u8,
    mask: Option<[u8; 4]>,
    len: usize,
    payload_len: usize,
}

impl Decoder {
    /// A decoder for what `role` receives, in messages of at most `limit` bytes.
    pub fn new(role: Role, limit: usize) -> Self {
        Self {
            role,
            limit,
            partial: Vec::new(),
            has_more: false,
            fragments: None,
        }
    }

    /// Passes each message that `input` completes to `deliver`, and keeps the rest. `input` is
    /// overwritten. After a close message or a violation the stream is over: feed it no more.
    pub fn decode(
        &mut self,
        input: &mut [u8],
        deliver: impl FnMut(Message<'_>),
    ) -> Result<(), Violation> {
        self.decode_at_most(usize::MAX, input, deliver)
    }

    /// As [`Decoder::decode`], but keeps whatever follows the first `frames` frames.
    pub fn decode_at_most(
        &mut self,
        frames: usize,
        input: &mut [u8],
        mut deliver: impl FnMut(Message<'_>),
    ) -> Result<(), Violation> {
        if self.partial.is_empty() {
            let used = self.decode_frames(frames, input, &mut deliver)?;
            self.partial.extend_from_slice(&input[used..]);
        } else {
            let mut joined = std::mem::take(&mut self.partial);
            joined.extend_from_slice(input);
            self.partial = match self.decode_frames(frames, &mut joined, &mut deliver)? {
                0 => joined,
                used => joined[used..].to_vec(),
            };
        }
        Ok(())
    }

    /// Whether decoding stopped at its limit, and may go on with no further input.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// The memory that it holds.
    pub fn buffered_bytes(&self) -> usize {
        let fragments = self.fragments.as_deref();
        self.partial.capacity() + fragments.map_or(0, |(_, so_far)| so_far.capacity())
    }

    /// Returns how many bytes were used.
    fn decode_frames(
        &mut self,
        mut frames: usize,
        input: &mut [u8],
        deliver: &mut impl FnMut(Message<'_>),
    ) -> Result<usize, Violation> {
        let mut used = 0;
        self.has_more = false;
        while let Some(header) = self.header(&input[used..])? {
            if frames == 0 {
                self.has_more = true;
                break;
            }
            frames -= 1;
            let Some(payload) = input[used + header.len..].get_mut(..header.payload_len) else {
                break;
            };
            if let Some(mask) = header.mask {
                apply_mask(payload, mask);
            }
            self.frame(&header, payload, deliver)?;
            if header.opcode == CLOSE {
                return Ok(input.len());
            }
            used += header.len + header.payload_len;
        }
        Ok(used)
    }

    /// Judges a frame by its header alone, so that a bad one is refused before its payload is kept.
    fn header(&self, input: &[u8]) -> Result<Option<Header>, Violation> {
        let [first, second, rest @ ..] = input else {
            return Ok(None);
        };
        let (is_final, opcode) = (first & FINAL != 0, first & 0x0f);
        let (masked, short_len) = (second & MASKED != 0, second & !MASKED);
        let room = match (opcode, self.fragments.as_deref()) {
            (TEXT | BINARY, None) => self.limit,
            (CONTINUATION, Some((_, so_far))) => self.limit - so_far.len(),
            (CLOSE | PING | PONG, _) if is_final && short_len < 126 => LONGEST_CONTROL,
            _ => return Err(Violation::Malformed),
        };
        if first & RESERVED != 0 || masked != (self.role == Role::Server) {
            return Err(Violation::Malformed);
        }
        let (payload_len, len) = match short_len {
            126 => (rest.first_chunk().map(|&n| u16::from_be_bytes(n).into()), 4),
            127 => (rest.first_chunk().map(|&n| u64::from_be_bytes(n)), 10),
            short => (Some(short.into()), 2),
        };
        let Some(payload_len) = payload_len else {
            return Ok(None);
        };
        if payload_len > room as u64 {
            return Err(Violation::TooLarge);
        }
        let mask = input[len..].first_chunk().copied().filter(|_| masked);
        Ok((mask.is_some() == masked).then_some(Header {
            is_final,
            opcode,
            mask,
            len: len + mask.map_or(0, |mask| mask.len()),
            payload_len: payload_len as usize,
        }))
    }

    fn frame(
        &mut self,
        header: &Header,
        payload: &[u8],
        deliver: &mut impl FnMut(Message<'_>),
    ) -> Result<(), Violation> {
        if header.is_final && header.opcode != CONTINUATION {
            deliver(message(header.opcode, payload)?);
            return Ok(());
        }
        let start = || Box::new((header.opcode, Vec::new()));
        let (_, so_far) = &mut **self.fragments.get_or_insert_with(start);
        so_far.extend_from_slice(payload);
        if let Some(fragments) = self.fragments.take_if(|_| header.is_final) {
            let (opcode, whole) = *fragments;
            deliver(message(opcode, &whole)?);
        }
        Ok(())
    }
}

fn message(opcode: u8, payload: &[u8]) -> Result<Message<'_>, Violation> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| Violation::NotUtf8);
    Ok(match (opcode, payload) {
        (TEXT, _) => Message::Frame(Frame::Text(text(payload)?)),
        (BINARY, _) => Message::Frame(Frame::Binary(payload)),
        (PING, _) => Message::Frame(Frame::Ping(payload)),
        (PONG, _) => Message::Frame(Frame::Pong(payload)),
        (_, []) => Message::Close {
            code: None,
            reason: "",
        },
        (_, [_]) => return Err(Violation::Malformed),
        (_, [high, low, reason @ ..]) => match u16::from_be_bytes([*high, *low]) {
            code @ (1000..=1003 | 1007..=1014 | 3000..=4999) => Message::Close {
                code: Some(code),
                reason: text(reason)?,
            },
            _ => return Err(Violation::Malformed),
        },
    })
}
