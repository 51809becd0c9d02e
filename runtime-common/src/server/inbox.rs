//! A worker's input to the core: decrypted, decoded and waiting for the lock.

use std::ops::Range;

use lanternfish_core::{Action, Closure, ConnId, Frame, Server, Time};

use super::mailbox::Mailboxes;
use crate::http::Opening;
use crate::udp::Datagrams;
use crate::websocket::Message;
use crate::xdp::Arrivals;

/// A batch is fed to the core once it has this many inputs of one kind, or this many bytes. Large
/// batches, which form only under load, let many messages share each system call.
const FULL_DATAGRAMS: usize = 1024;
const FULL_INPUTS: usize = 4096;
const FULL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Inbox {
    pub datagrams: Datagrams,
    pub arrivals: Arrivals,
    inputs: Vec<(ConnId, Input)>,
    /// Text is kept as such, so that it is validated once.
    text: String,
    bytes: Vec<u8>,
}

/// What happened on a connection. Ranges lie in the inbox.
pub(super) enum Input {
    Opened(Box<Opening>),
    Text(Range<usize>),
    Binary(Range<usize>),
    Ping {
        payload: Range<usize>,
        answer: bool,
    },
    Pong(Range<usize>),
    /// It is over, and must be sent this close frame.
    Closed(Option<u16>, &'static str),
    Lost,
    Blocked,
    Writable,
}

impl Inbox {
    pub fn push(&mut self, conn: ConnId, input: Input) {
        self.inputs.push((conn, input));
    }

    pub fn push_frame(&mut self, conn: ConnId, frame: Frame<'_>, answer_pings: bool) {
        let mut keep = |bytes| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(bytes);
            start..self.bytes.len()
        };
        let input = match frame {
            Frame::Text(text) => {
                self.text.push_str(text);
                Input::Text(self.text.len() - text.len()..self.text.len())
            }
            Frame::Binary(bytes) => Input::Binary(keep(bytes)),
            Frame::Pong(bytes) => Input::Pong(keep(bytes)),
            Frame::Ping(bytes) => Input::Ping {
                payload: keep(bytes),
                answer: answer_pings,
            },
        };
        self.push(conn, input);
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.datagrams.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.datagrams.len() >= FULL_DATAGRAMS
            || self.inputs.len() >= FULL_INPUTS
            || self.datagrams.size() + self.text.len() + self.bytes.len() >= FULL_BYTES
    }

    /// Gives the core everything, in order, on behalf of `worker`.
    pub fn feed(
        &mut self,
        now: Time,
        server: &mut Server,
        mailboxes: &mut Mailboxes,
        worker: usize,
    ) {
        let starts_run =
            |index: usize, len| index.is_multiple_of(Server::PREFETCH) && index + 1 < len;
        let mut ahead = self.datagrams.borrowed();
        for (index, (from, bytes)) in self.datagrams.iter().enumerate() {
            if starts_run(index, self.datagrams.len()) {
                server.prefetch_datagrams(&mut ahead);
            }
            if server.handle_datagram(now, from, bytes, &mut |action| {
                mailboxes.take(worker, action)
            }) {
                self.arrivals.accept(index, from);
            }
        }
        for (index, &(conn, ref input)) in self.inputs.iter().enumerate() {
            if starts_run(index, self.inputs.len()) {
                server.prefetch_frames(self.inputs[index..].iter().map(|&(conn, _)| conn));
            }
            self.answer(conn, input, mailboxes);
            let actions = &mut |action: Action<'_>| mailboxes.take(worker, action);
            let bytes = |range: &Range<usize>| &self.bytes[range.clone()];
            let mut frame = |frame| server.handle_frame(now, conn, frame, actions);
            match input {
                Input::Text(range) => frame(Frame::Text(&self.text[range.clone()])),
                Input::Binary(range) => frame(Frame::Binary(bytes(range))),
                Input::Ping { payload, .. } => frame(Frame::Ping(bytes(payload))),
                Input::Pong(range) => frame(Frame::Pong(bytes(range))),
                Input::Opened(opening) => server.handle_open(now, conn, opening.upgrade(), actions),
                Input::Closed(code, _) => {
                    server.handle_close(now, conn, Closure::from_code(*code), actions);
                }
                Input::Lost => server.handle_close(now, conn, Closure::Lost, actions),
                Input::Blocked => server.handle_blocked(now, conn, actions),
                Input::Writable => server.handle_writable(now, conn, actions),
            }
        }
    }

    /// Posts what the WebSocket protocol itself owes, in its place among the core's frames.
    fn answer(&self, conn: ConnId, input: &Input, mailboxes: &mut Mailboxes) {
        match *input {
            Input::Opened(ref opening) => mailboxes.send_raw(conn, opening.response.as_bytes()),
            Input::Ping {
                ref payload,
                answer: true,
            } => {
                let pong = Frame::Pong(&self.bytes[payload.clone()]);
                mailboxes.send(&[conn], Message::Frame(pong));
            }
            Input::Closed(code, reason) => mailboxes.send(&[conn], Message::Close { code, reason }),
            _ => {}
        }
    }

    pub fn clear(&mut self) {
        self.datagrams.clear();
        self.arrivals.via.clear();
        self.text.clear();
        self.text.shrink_to(4 * FULL_BYTES);
        crate::recycle(&mut self.inputs);
        crate::recycle(&mut self.bytes);
    }
}
