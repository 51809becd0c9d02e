//! What the client does with each message from the server.

use std::sync::Arc;

use super::{Client, ClientCloseReason, ClientError, ClientEvent, Phase, RequestId, RoomView};
use crate::redial::DialTimeout;
use crate::rooms::wire::{ClientMessage, ErrorCode, ProtocolInfo, ServerMessage};

impl Client {
    pub(super) fn handle_message(&mut self, message: ServerMessage) {
        use ServerMessage::*;
        let refusal = message.error_code();
        let is_transient = matches!(
            refusal,
            Some(
                ErrorCode::RateLimitExceeded
                    | ErrorCode::ServerDraining
                    | ErrorCode::ServiceUnavailable
                    | ErrorCode::PlayerAlreadyConnected
            )
        );
        match message {
            RoomOperationResult { result, .. } => return self.handle_message(*result),
            Authenticated { .. } | Pong => return,
            ProtocolInfo(info) => return self.finish_handshake(info),
            HeartbeatRequest if self.heartbeat_due_at().is_none() => return,
            HeartbeatRequest => return self.send_heartbeat(),
            HeartbeatAck { id, time_us } => return self.handle_heartbeat_ack(id, time_us),
            Response { id, reason, .. } => {
                return self.handle_response(RequestId(id), refusal, reason);
            }
            AuthenticationError { .. } | ReconnectionFailed { .. }
                if is_transient && self.outage.is_some() =>
            {
                return self.redial(self.now);
            }
            RoomJoined(ref snapshot) | Reconnected(ref snapshot) => {
                self.finish_entry(Some(RoomView::playing((**snapshot).clone())));
            }
            SpectatorJoined(ref snapshot) => {
                self.finish_entry(Some(RoomView::watching((**snapshot).clone())))
            }
            RoomLeft
            | SpectatorLeft { .. }
            | RoomJoinFailed { .. }
            | SpectatorJoinFailed { .. }
            | ReconnectionFailed { .. } => self.finish_entry(None),
            RoomList { id, .. } | RoomListFailed { id, .. } => {
                (self.listing)
                    .take_if(|it| matches!(it, ClientMessage::ListRooms(it) if it.id == id));
            }
            _ => (self.room.iter_mut()).for_each(|room| Arc::make_mut(room).apply(&message)),
        }
        match (&message, self.heartbeats.seat_requested_at()) {
            (RelayRoster(_), _) => self.heartbeats.on_roster(),
            (Lobby(lobby), Some(sent)) => self.clock.measure(self.now, sent, lobby.time_us),
            _ => {}
        }
        let fatal = refusal.filter(|code| match (&message, code) {
            (AuthenticationError { .. }, _) => true,
            (Error { .. }, ErrorCode::Kicked | ErrorCode::Banned) => true,
            (Error { .. }, ErrorCode::TooManyConnections) => self.outage.is_none(),
            _ => false,
        });
        self.events.push_back(ClientEvent::Message(message));
        if let Some(code) = fatal {
            self.stop(ClientCloseReason::Refused(code));
        }
    }

    fn finish_handshake(&mut self, info: Box<ProtocolInfo>) {
        if self.protocol.replace(info).is_none() {
            self.dial_timeout = DialTimeout::from_round_trip(self.now.since(self.opened_at));
        }
        self.events.push_back(ClientEvent::Connected);
        if let Some(request) = self.listing.clone() {
            self.queue(&request);
        }
        if let Some(credentials) = self.credentials() {
            self.phase = Phase::Resuming;
            return self.request_entry(&match self.is_member() {
                true => ClientMessage::Resume(credentials.seat),
                false => ClientMessage::Reconnect(credentials.seat),
            });
        }
        (self.phase, self.outage) = (Phase::Ready, None);
        let Some(request) = self.pending.clone() else {
            return;
        };
        // The server would not read it, so its refusal would not say what it refuses.
        let limits = self.protocol().and_then(|info| info.member_limits);
        let len = request.to_text().len();
        match limits
            .map(|it| it.max_message_bytes)
            .filter(|&limit| len > limit)
        {
            None => self.request_entry(&request),
            Some(limit) => self.handle_message(ServerMessage::RoomJoinFailed {
                reason: ClientError::RequestTooLarge { len, limit }.to_string(),
                error_code: ErrorCode::MessageTooLarge,
            }),
        }
    }

    pub(super) fn request_entry(&mut self, request: &ClientMessage) {
        self.heartbeats.on_seat_requested(self.now);
        self.queue(request);
    }

    /// Takes the answer to a request to enter or leave a room.
    fn finish_entry(&mut self, room: Option<RoomView>) {
        let me = room.as_ref().and_then(|room| room.player(room.me));
        self.ready = me.is_some_and(|me| me.is_ready);
        (self.phase, self.pending, self.outage) = (Phase::Ready, None, None);
        let Some(room) = room else {
            return self.forget_room();
        };
        self.room = Some(Arc::new(room));
        self.requests.on_new_socket();
        self.clock.forget_samples();
        self.send_member_messages();
    }
}
