//! One TCP connection: a PROXY header if it is a balancer's, TLS if it starts so, an HTTP request,
//! then perhaps a WebSocket.

use std::collections::VecDeque;
use std::net::{IpAddr, Shutdown};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use lanternfish_core::{ConnId, Time};
use parking_lot::Mutex;
use socket2::SockRef;

use super::handshakes::TlsStep;
use super::inbox::Input;
use super::worker::Context;
use super::{Claim, Count, Detached};
use crate::http::{
    self, Outcome, ProxyHeader, ProxyReader, Request, RequestReader, Response, Sender,
};
use crate::reactor::Reactor;
use crate::secure::Tls;
use crate::websocket::{Decoder, Message, Role};

/// How long a close frame has to leave, and the client to hang up.
pub(super) const LINGER: Duration = Duration::from_secs(1);
/// The first byte of a TLS handshake, with which no HTTP request starts.
const TLS_HANDSHAKE: u8 = 0x16;
/// One read of a connection that is not yet a WebSocket. It may have to wait in a queue.
const OPENING_READ: usize = 8 << 10;
/// Pings go unanswered past this backlog, or a client that never reads could grow it for ever.
const BACKLOG_WITH_PONGS: usize = 64 * 1024;
/// One read can bring 10,000 frames. The rest wait for later turns, and the socket with them.
const FRAMES_IN_A_TURN: usize = 256;

/// One worker's buffers, which its connections use in turn.
pub(super) struct Buffers {
    received: Box<[u8]>,
    decrypted: Vec<u8>,
    /// What TLS has to write.
    pub wire: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self {
            received: vec![0; 64 * 1024].into(),
            decrypted: Vec::new(),
            wire: Vec::new(),
        }
    }
}

pub(super) struct Connection<R: Reactor> {
    socket: R::Socket,
    pub id: ConnId,
    /// The other end, or the client that its PROXY header names.
    pub peer: IpAddr,
    proxy_header: Option<Box<ProxyHeader>>,
    tls: Option<Box<Tls>>,
    phase: Phase,
    /// What the socket has not yet taken.
    unsent: VecDeque<u8>,
    /// When the connection is dropped. An open WebSocket's timeouts are the core's instead.
    pub deadline: Option<Time>,
    /// Whether a report from the reactor was put off. It may have been of the stream's end, and is
    /// not repeated, so the socket is read until it would block.
    pub has_unread: bool,
}

enum Phase {
    ProxyHeader(ProxyReader),
    Silent,
    /// A handshake thread has the TLS, with `bytes` of input. Nothing is read meanwhile.
    HandshakeStep {
        step: Arc<Mutex<TlsStep>>,
        bytes: usize,
    },
    Request(RequestReader),
    /// It is about to go to the application, with the bytes that have been read.
    Claimed(Vec<u8>, Box<dyn FnOnce(Detached) + Send>),
    Open {
        decoder: Decoder,
        blocked: bool,
        paused: bool,
    },
    /// The client's side is over, and our close frame is in the mailbox.
    Ending,
    /// Our last bytes are leaving. Closing over unread input would reset the connection and destroy
    /// them, so input is read and thrown away until the client hangs up.
    Closing {
        flushed: bool,
    },
}

impl<R: Reactor> Connection<R> {
    pub fn new(socket: R::Socket, id: ConnId, peer: IpAddr, cx: &Context<'_>) -> Self {
        let shared = cx.shared();
        Self {
            socket,
            id,
            peer,
            proxy_header: None,
            tls: None,
            phase: match shared.proxy_protocol && shared.site.trusts(peer) {
                true => Phase::ProxyHeader(ProxyReader::default()),
                false => Phase::Silent,
            },
            unsent: VecDeque::new(),
            deadline: Some(cx.now + shared.request_timeout),
            has_unread: false,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    pub fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. })
    }

    pub fn is_claimed(&self) -> bool {
        matches!(self.phase, Phase::Claimed(..))
    }

    /// Gives a claimed connection to the application.
    pub fn hand_off(self, reactor: &mut R) {
        if let Phase::Claimed(received, take) = self.phase
            && let Ok(stream) = reactor.release(self.socket)
        {
            take(Detached {
                stream,
                tls: self.tls,
                received,
                unsent: self.unsent.into(),
            });
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.phase, Phase::Open { paused: true, .. })
    }

    pub fn set_paused(&mut self, is_paused: bool) {
        if let Phase::Open { paused, .. } = &mut self.phase {
            *paused = is_paused;
        }
    }

    /// Whether the socket has failed, for one that is not being read.
    pub fn is_reset(&self) -> bool {
        let socket = R::socket(&self.socket);
        // A write may have taken the error already.
        !matches!(socket.take_error(), Ok(None)) || socket.peer_addr().is_err()
    }

    /// Whether it should be read without a report from the reactor.
    pub fn wants_read(&self) -> bool {
        let waits = self.is_paused() || matches!(self.phase, Phase::HandshakeStep { .. });
        (self.has_unread || self.has_undecoded()) && !waits
    }

    fn has_undecoded(&self) -> bool {
        matches!(&self.phase, Phase::Open { decoder, .. } if decoder.has_more())
    }

    /// The memory that input and output take.
    pub fn buffered_bytes(&self) -> [usize; 2] {
        let input = match &self.phase {
            Phase::HandshakeStep { bytes, .. } => *bytes,
            Phase::Request(reader) => reader.buffered_bytes(),
            Phase::Open { decoder, .. } => decoder.buffered_bytes(),
            _ => 0,
        };
        let records = self.tls.as_ref().map_or(0, |tls| tls.buffered_bytes());
        [input + records, self.unsent.len()]
    }

    /// Takes one turn's share of input. Returns false if the connection is over.
    pub fn read(&mut self, reactor: &mut R, buffers: &mut Buffers, cx: &mut Context<'_>) -> bool {
        if self.has_undecoded() {
            self.take_frames(&mut [], cx);
            return !self.has_ended_tls();
        }
        let Buffers {
            received,
            decrypted,
            wire,
        } = buffers;
        let received = match self.is_open() || self.is_closing() {
            true => &mut received[..],
            false => &mut received[..OPENING_READ],
        };
        let mut input = match reactor.read(&mut self.socket, received) {
            Ok(0) => return false,
            Ok(_) if self.is_closing() => return true,
            Ok(len) => &mut received[..len],
            Err(error) => {
                self.has_unread = false;
                return error.kind() == io::ErrorKind::WouldBlock;
            }
        };
        if let Phase::ProxyHeader(reader) = &mut self.phase {
            match reader.read(input) {
                Ok(None) => return true,
                Ok(Some((header, used))) => {
                    self.peer = header.source.unwrap_or(self.peer);
                    (self.proxy_header, self.phase) = (Some(Box::new(header)), Phase::Silent);
                    input = &mut input[used..];
                }
                Err(_) => {
                    let refusal = http::refuse_missing_proxy_header(self.peer);
                    self.respond(&refusal, true, reactor, wire, cx);
                    return true;
                }
            }
        }
        if input.is_empty() {
            return true;
        }
        let is_first = matches!(self.phase, Phase::Silent);
        if is_first {
            self.phase = Phase::Request(RequestReader::default());
            let identity = (input[0] == TLS_HANDSHAKE).then(|| cx.shared().certificate());
            self.tls = (identity.flatten()).and_then(|it| Tls::server(&it).ok().map(Box::new));
        }
        if let Some(tls) = self.tls.take_if(|tls| tls.is_handshaking()) {
            let (bytes, handshakes) = (tls.buffered_bytes() + input.len(), &cx.shared().handshakes);
            let Some(step) = handshakes.queue_tls(self.id, self.peer, tls, input, is_first) else {
                cx.count(Count::Shed, 1);
                return false;
            };
            self.phase = Phase::HandshakeStep { step, bytes };
            return true;
        }
        let Some(tls) = &mut self.tls else {
            self.take(input, reactor, wire, cx);
            return true;
        };
        decrypted.clear();
        wire.clear();
        let outcome = tls.receive(input, decrypted, wire);
        self.transmit(reactor, wire);
        self.take_decrypted(outcome.map(|()| &mut decrypted[..]), reactor, wire, cx)
    }

    /// Takes the TLS back from a handshake thread. Returns false if the connection is over.
    pub fn finish_handshake_step(
        &mut self,
        reactor: &mut R,
        wire: &mut Vec<u8>,
        cx: &mut Context<'_>,
    ) -> bool {
        let next = Phase::Request(RequestReader::default());
        let Phase::HandshakeStep { step, .. } = mem::replace(&mut self.phase, next) else {
            return false;
        };
        let Some(mut step) = Arc::into_inner(step).map(Mutex::into_inner) else {
            return false;
        };
        self.tls = Some(step.tls);
        self.transmit(reactor, &step.reply);
        let decrypted = step.outcome.map(|()| &mut step.decrypted[..]);
        self.take_decrypted(decrypted, reactor, wire, cx)
    }

    fn take_decrypted(
        &mut self,
        decrypted: io::Result<&mut [u8]>,
        reactor: &mut R,
        wire: &mut Vec<u8>,
        cx: &mut Context<'_>,
    ) -> bool {
        match decrypted {
            Ok(input) => self.take(input, reactor, wire, cx),
            Err(error) => {
                tracing::debug!(peer = %self.peer, %error, "TLS failed");
                cx.count(Count::TlsErrors, 1);
                return false;
            }
        }
        !self.has_ended_tls()
    }

    /// Whether a WebSocket's client has closed TLS, and all that came before is decoded.
    fn has_ended_tls(&self) -> bool {
        let is_closed = self.tls.as_ref().is_some_and(|tls| tls.peer_closed());
        is_closed && self.is_open() && !self.has_undecoded()
    }

    fn take(
        &mut self,
        input: &mut [u8],
        reactor: &mut R,
        wire: &mut Vec<u8>,
        cx: &mut Context<'_>,
    ) {
        let Phase::Request(reader) = &mut self.phase else {
            return self.take_frames(input, cx);
        };
        let (response, with_body) = match reader.read(input) {
            Ok(None) => return,
            Ok(Some((mut request, used))) => match self.route(&mut request, cx) {
                Some(Claim::Respond(response)) => (response, request.method() != "HEAD"),
                Some(Claim::Take(taker)) => {
                    if let Phase::Request(reader) = mem::replace(&mut self.phase, Phase::Silent) {
                        let received = [&reader.into_head(), &input[used..]].concat();
                        self.phase = Phase::Claimed(received, taker);
                    }
                    return cx.count(Count::RequestsServed, 1);
                }
                None => return self.take_frames(&mut input[used..], cx),
            },
            Err(bad) => (bad.response(), true),
        };
        self.respond(&response, with_body, reactor, wire, cx);
    }

    fn respond(
        &mut self,
        response: &Response,
        with_body: bool,
        reactor: &mut R,
        wire: &mut Vec<u8>,
        cx: &Context<'_>,
    ) {
        let count = match response.status().as_u16() {
            ..400 => Count::RequestsServed,
            _ => Count::RequestsRefused,
        };
        cx.count(count, 1);
        let deadline = cx.now + cx.shared().request_timeout;
        let response = http::serialize(response, with_body);
        let sealed = self.seal(&response, true, wire);
        self.write(reactor, sealed.unwrap_or(&response), Some(deadline));
    }

    /// Returns what to do with the request, or opens a WebSocket.
    fn route(&mut self, request: &mut Request, cx: &mut Context<'_>) -> Option<Claim> {
        let (handle, shared) = (cx.handle, cx.shared());
        let state = handle.inspect(|server| (server.is_ready(), server.is_draining()));
        let fallback = |request: &Request| shared.routes.as_ref()?(request, handle);
        let from = Sender {
            peer: self.peer,
            is_tls: self.tls.is_some(),
            proxy_header: self.proxy_header.take().map(|it| *it),
        };
        if let Some(claim) = shared.handoff.as_ref().and_then(|it| it(request)) {
            let refusal = shared.site.refuse_insecure(request, from);
            return Some(refusal.map_or(claim, Claim::Respond));
        }
        let opening = match shared.site.route(request, from, state, fallback) {
            Outcome::Respond(response) => return Some(Claim::Respond(response)),
            Outcome::Upgrade(opening) => opening,
        };
        let limit = handle.inspect(|server| server.message_limit(opening.route));
        self.phase = Phase::Open {
            decoder: Decoder::new(Role::Server, limit),
            blocked: false,
            paused: false,
        };
        self.deadline = None;
        cx.count(Count::Upgrades, 1);
        cx.inbox.push(self.id, Input::Opened(Box::new(opening)));
        None
    }

    fn take_frames(&mut self, input: &mut [u8], cx: &mut Context<'_>) {
        let Phase::Open { decoder, .. } = &mut self.phase else {
            return;
        };
        let answer_pings = self.unsent.len() < BACKLOG_WITH_PONGS;
        let mut end = None;
        let decoded = decoder.decode_at_most(FRAMES_IN_A_TURN, input, |message| match message {
            Message::Frame(frame) => cx.inbox.push_frame(self.id, frame, answer_pings),
            Message::Close { code, .. } => end = Some(Input::Closed(code, "")),
        });
        if let Err(violation) = decoded {
            cx.count(Count::BadFrames, 1);
            end = Some(Input::Closed(Some(violation.code()), violation.reason()));
        }
        if let Some(end) = end {
            cx.inbox.push(self.id, end);
            self.phase = Phase::Ending;
        }
    }

    /// On a TLS connection, what to write in place of `bytes`.
    pub fn seal<'a>(
        &mut self,
        bytes: &[u8],
        are_last: bool,
        wire: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        let tls = self.tls.as_mut()?;
        crate::recycle(wire);
        if tls.send(bytes, wire).is_err() {
            self.break_off();
        } else if are_last {
            tls.close(wire);
        }
        Some(wire)
    }

    /// The socket, unless earlier bytes are waiting for it.
    pub fn clear_socket(&self) -> Option<SockRef<'_>> {
        self.unsent.is_empty().then(|| R::socket(&self.socket))
    }

    /// Writes sealed bytes. With `close_by` they are the last, and have until then to leave.
    pub fn write(&mut self, reactor: &mut R, bytes: &[u8], close_by: Option<Time>) {
        self.transmit(reactor, bytes);
        if close_by.is_some() {
            self.phase = Phase::Closing { flushed: false };
            self.deadline = close_by;
        }
    }

    fn transmit(&mut self, reactor: &mut R, bytes: &[u8]) {
        if !self.unsent.is_empty() || bytes.is_empty() {
            return self.unsent.extend(bytes);
        }
        match reactor.write(&mut self.socket, bytes) {
            Ok(written) if written == bytes.len() => {}
            Ok(written) => self.unsent.extend(&bytes[written..]),
            Err(_) => self.break_off(),
        }
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Offers the socket what it did not take before.
    pub fn resume(&mut self, reactor: &mut R) {
        while let (front @ [_, ..], _) = self.unsent.as_slices() {
            let offered = front.len();
            let Ok(written) = reactor.write(&mut self.socket, front) else {
                return self.break_off();
            };
            self.unsent.drain(..written);
            if written < offered {
                // The budget counts its length, so it must not keep much more.
                return self
                    .unsent
                    .shrink_to(self.unsent.len().next_power_of_two() * 2);
            }
        }
        self.unsent = VecDeque::new();
    }

    /// Gives up writing. Reading goes on to the end, so what the client sent is still relayed.
    fn break_off(&mut self) {
        self.unsent = VecDeque::new();
        let _ = R::socket(&self.socket).shutdown(Shutdown::Both);
    }

    /// Acts on a change in whether anything is unsent.
    pub fn update_state(&mut self, cx: &mut Context<'_>) {
        let has_unsent = self.has_unsent();
        match &mut self.phase {
            Phase::Open { blocked, .. } if *blocked != has_unsent => {
                *blocked = has_unsent;
                cx.count(Count::Blocked, has_unsent.into());
                let input = if has_unsent {
                    Input::Blocked
                } else {
                    Input::Writable
                };
                cx.inbox.push(self.id, input);
            }
            Phase::Closing { flushed } if !*flushed && !has_unsent => {
                *flushed = true;
                let _ = R::socket(&self.socket).shutdown(Shutdown::Write);
            }
            _ => {}
        }
    }
}
