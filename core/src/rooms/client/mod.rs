//! The rooms client: its life from socket to socket. What the game asks of it is in `requests`.

mod outbox;
mod requests;
mod types;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use outbox::Outbox;
pub use types::{ClientCloseReason, ClientConfig, ClientError, ClientEvent, Transmit};
pub use view::RoomView;

use super::wire::{
    self, Authenticate, ClientMessage, Decoded, ErrorCode, GameData, ProtocolInfo, ServerMessage,
};
use crate::random::Random;
use crate::{Frame, Seed, Time};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);

/// A rooms client with no I/O, which resumes its seat by itself.
///
/// Give it what happens on the socket with `handle_*`, and after any call drain
/// [`Client::poll_transmit`] and [`Client::poll_event`].
///
/// ```
/// use lanternfish_core::rooms::wire::JoinRoom;
/// use lanternfish_core::rooms::{Client, ClientConfig, Transmit};
///
/// let mut client = Client::new(ClientConfig::new("my-app"), [7; 32]);
/// client.join(JoinRoom::create("chess", "Ada"))?;
/// assert_eq!(client.poll_transmit(), Some(Transmit::Dial));
/// # Ok::<(), lanternfish_core::rooms::ClientError>(())
/// ```
pub struct Client {
    config: ClientConfig,
    random: Random,
    phase: Phase,
    /// What the latest handshake granted.
    protocol: Option<Box<ProtocolInfo>>,
    room: Option<RoomView>,
    /// The request to enter or leave a room that has no answer yet.
    pending: Option<ClientMessage>,
    /// The ready flag once the server has seen every toggle sent.
    ready: bool,
    uses_connect_tokens: bool,
    last_heard: Time,
    pinged: bool,
    /// When the socket was lost, and how long to wait before the next dial.
    outage: Option<(Time, Duration)>,
    outbox: Outbox,
    events: VecDeque<ClientEvent>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    DialAt(Time),
    Dialling,
    AwaitingToken,
    Handshaking,
    Resuming,
    Ready,
    Closed,
}

impl Client {
    /// A client whose first [`Transmit`] is a dial.
    pub fn new(config: ClientConfig, seed: Seed) -> Self {
        let mut outbox = Outbox::default();
        outbox.push(Transmit::Dial);
        Self {
            uses_connect_tokens: config.connect_token.is_some(),
            config,
            random: Random::new(seed),
            phase: Phase::Dialling,
            protocol: None,
            room: None,
            pending: None,
            ready: false,
            last_heard: Time::ZERO,
            pinged: false,
            outage: None,
            outbox,
            events: VecDeque::new(),
        }
    }

    /// The room that the client is in, or is reconnecting to.
    pub fn room(&self) -> Option<&RoomView> {
        self.room.as_ref()
    }

    /// What the latest handshake granted.
    pub fn protocol(&self) -> Option<&ProtocolInfo> {
        self.protocol.as_deref()
    }

    /// Whether the handshake, and any resumption, is complete.
    pub fn is_connected(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Whether the client has stopped for good.
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// Gives the token for the next handshake.
    pub fn set_connect_token(&mut self, token: String) {
        self.config.connect_token = Some(token.into());
        self.uses_connect_tokens = true;
        if self.phase == Phase::AwaitingToken {
            self.authenticate();
        }
    }

    /// Closes the socket behind what was already sent, and stops.
    pub fn close(&mut self) {
        self.stop(ClientCloseReason::Local);
    }

    /// Takes word that a dial succeeded.
    pub fn handle_open(&mut self, now: Time) {
        if self.phase == Phase::Dialling {
            (self.last_heard, self.pinged) = (now, false);
            self.authenticate();
        }
    }

    /// Takes a frame. Game data is returned, borrowed from it; all else becomes an event.
    pub fn handle_frame<'a>(&mut self, now: Time, frame: Frame<'a>) -> Option<GameData<'a>> {
        if !self.has_socket() {
            return None;
        }
        (self.last_heard, self.pinged) = (now, false);
        let text = match frame {
            Frame::Text(text) => text,
            Frame::Binary(bytes) => return GameData::from_binary(bytes),
            Frame::Ping(_) | Frame::Pong(_) => return None,
        };
        match wire::decode(text) {
            Ok(Decoded::GameData(fields)) => return GameData::from_fields(&fields),
            Ok(Decoded::Message(message)) => self.handle_message(now, message),
            Err(error) => self.events.push_back(ClientEvent::Undecodable(error)),
        }
        None
    }

    /// Takes word that the socket ended, or that a dial failed.
    pub fn handle_close(&mut self, now: Time) {
        if matches!(self.phase, Phase::Closed | Phase::DialAt(_)) {
            return;
        }
        self.outbox = Outbox::default();
        // A player who was leaving has nothing to come back to.
        if self.room.is_some() && self.pending.take().is_some() {
            self.room = None;
        }
        self.room.take_if(|room| room.reconnect().is_none());
        let (since, backoff) = self.outage.unwrap_or((now, FIRST_BACKOFF));
        // Jitter, so that the clients of a server that comes back do not all dial at once.
        let at = now + backoff.mul_f64(0.5 + f64::from(self.random.bytes::<1>()[0]) / 512.0);
        self.phase = Phase::DialAt(at);
        if self.protocol.is_none() || now.since(since) >= self.config.resume_timeout {
            return self.stop(ClientCloseReason::Unreachable);
        }
        let backoff = backoff.saturating_mul(2).min(self.config.max_backoff);
        if self.outage.replace((since, backoff)).is_none() {
            self.events.push_back(ClientEvent::Reconnecting);
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, now: Time) {
        if self.poll_timeout().is_none_or(|due| now < due) {
            return;
        }
        if let Phase::DialAt(_) = self.phase {
            self.phase = Phase::Dialling;
            self.outbox.push(Transmit::Dial);
        } else if self.pinged {
            self.abort(now);
        } else {
            // The wait for an answer starts now, however late this call is.
            (self.last_heard, self.pinged) = (now, true);
            if self.phase == Phase::Ready {
                self.queue(&ClientMessage::Ping);
            }
        }
    }

    /// When to call [`Client::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Time> {
        let third = self.config.silence_timeout / 3;
        match self.phase {
            Phase::DialAt(at) => Some(at),
            Phase::Dialling | Phase::Closed => None,
            _ if self.pinged => Some(self.last_heard + third * 2),
            _ => Some(self.last_heard + third),
        }
    }

    /// The next thing for the driver to do. A driver whose socket is behind may wait to ask, but
    /// only while [`Client::is_connected`].
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        self.outbox.pop()
    }

    /// The next event. To keep their order with game data, drain them after each frame.
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        self.events.pop_front()
    }

    fn has_socket(&self) -> bool {
        !matches!(
            self.phase,
            Phase::DialAt(_) | Phase::Dialling | Phase::Closed
        )
    }

    fn queue(&mut self, message: &ClientMessage) {
        self.outbox
            .push_text(|out| out.push_str(&message.to_text()));
    }

    fn abort(&mut self, now: Time) {
        self.handle_close(now);
        self.outbox.push(Transmit::Abort);
    }

    fn stop(&mut self, cause: ClientCloseReason) {
        match self.phase {
            Phase::Closed => return,
            Phase::DialAt(_) => {}
            Phase::Dialling => self.outbox.push(Transmit::Abort),
            _ => self.outbox.push(Transmit::Close),
        }
        (self.phase, self.room, self.pending) = (Phase::Closed, None, None);
        self.events.push_back(ClientEvent::Closed(cause));
    }

    fn authenticate(&mut self) {
        let token = self.config.connect_token.take();
        if self.uses_connect_tokens && token.is_none() {
            self.phase = Phase::AwaitingToken;
            return self.events.push_back(ClientEvent::ConnectTokenNeeded);
        }
        let config = &self.config;
        let capabilities = [wire::ROOM_OPERATION_IDS].into_iter();
        let capabilities = capabilities.chain(config.crossplay.then_some(wire::CROSSPLAY));
        self.queue(&ClientMessage::Authenticate(Authenticate {
            app_id: config.app_id.clone(),
            connect_token: token.map(|token| token.expose().into()),
            game_data_format: Some(config.encoding),
            protocol_version: Some(config.protocol_version),
            supported_transports: Some(config.transports.clone()),
            supported_topologies: Some(config.topologies.clone()),
            requested_capabilities: Some(capabilities.map(Into::into).collect()),
            ..Authenticate::default()
        }));
        self.phase = Phase::Handshaking;
    }

    fn handle_message(&mut self, now: Time, message: ServerMessage) {
        use ServerMessage::*;
        let refusal = message.error_code();
        let transient = matches!(
            refusal,
            Some(
                ErrorCode::RateLimitExceeded
                    | ErrorCode::ServerDraining
                    | ErrorCode::PlayerAlreadyConnected
            )
        );
        match message {
            RoomOperationResult { result, .. } => return self.handle_message(now, *result),
            Authenticated { .. } | Pong => return,
            ProtocolInfo(info) => return self.finish_handshake(info),
            AuthenticationError { .. } | ReconnectionFailed { .. }
                if transient && self.outage.is_some() =>
            {
                return self.abort(now);
            }
            RoomJoined(ref snapshot) | Reconnected(ref snapshot) => {
                self.settle(Some(RoomView::playing((**snapshot).clone())));
            }
            SpectatorJoined(ref snapshot) => {
                self.settle(Some(RoomView::watching((**snapshot).clone())))
            }
            RoomLeft
            | SpectatorLeft { .. }
            | RoomJoinFailed { .. }
            | SpectatorJoinFailed { .. }
            | ReconnectionFailed { .. } => self.settle(None),
            _ => self.room.iter_mut().for_each(|room| room.apply(&message)),
        }
        let fatal = match message {
            AuthenticationError { .. } => refusal,
            Error {
                error_code: ErrorCode::Kicked,
                ..
            } => refusal,
            Error {
                error_code: ErrorCode::TooManyConnections,
                ..
            } => refusal.filter(|_| self.outage.is_none()),
            _ => None,
        };
        self.events.push_back(ClientEvent::Message(message));
        if let Some(code) = fatal {
            self.stop(ClientCloseReason::Refused(code));
        }
    }

    fn finish_handshake(&mut self, info: Box<ProtocolInfo>) {
        self.protocol = Some(info);
        self.events.push_back(ClientEvent::Connected);
        if let Some(request) = self.room.as_ref().and_then(RoomView::reconnect) {
            self.phase = Phase::Resuming;
            return self.queue(&ClientMessage::Reconnect(request));
        }
        (self.phase, self.outage) = (Phase::Ready, None);
        if let Some(request) = self.pending.clone() {
            self.queue(&request);
        }
    }

    /// Takes the answer to a request to enter or leave a room.
    fn settle(&mut self, room: Option<RoomView>) {
        let me = room.as_ref().and_then(|room| room.player(room.me));
        self.ready = me.is_some_and(|me| me.is_ready);
        (self.phase, self.room, self.pending, self.outage) = (Phase::Ready, room, None, None);
    }
}
