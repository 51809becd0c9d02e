//! What a client sends: checked as far as its connection can, then made a request to its room.

use super::rate_limits::has_one;
use super::{Connection, Connections, member};
use crate::Frame;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{
    self, Class, ClientMessage, ConnectionInfo, Decoded, Delivery, Encoding, ErrorCode, Operation,
    Payload, ServerMessage, Transport,
};
use crate::server::Context;
use crate::server::messages::{
    Body, Checked, Command, ConnKey, Refusal, ReplyKind, Request, RoomRef, ensure,
};

/// Connection info is sent on up to six levels deep, and must be readable there.
const MAX_CONNECTION_INFO_DEPTH: u8 = wire::MAX_PAYLOAD_DEPTH - 4;

enum Input<'a> {
    Data(Payload<'a>, Option<Class>, Option<u32>),
    Message(ClientMessage),
}

impl Connections {
    #[inline]
    pub fn handle_frame<'a>(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        frame: Frame<'a>,
    ) -> Option<Request<'a>> {
        if self.is_shutting_down() {
            return None;
        }
        let conn = self.open.get_mut(conn_key.0)?;
        conn.last_seen = cx.now;
        let request = |body| Request {
            from: conn_key,
            operation: None,
            body,
        };
        if let Frame::Ping(_) | Frame::Pong(_) = frame {
            conn.time_pong(cx.now, frame);
            return conn
                .seat
                .map(|seat| request(Body::Command(seat.room, Command::Pong)));
        }
        let len = frame.payload().len();
        self.counters.messages_in += 1;
        self.counters.bytes_in += len as u64;
        if len > member::longest_message(cx.config, conn.profile.has_crossplay()) * 2 {
            self.close(cx, conn_key, ServerCloseReason::InboundTooLarge);
            return None;
        }
        let body = match conn.read(cx, frame) {
            Err(refusal) => Err(refusal),
            Ok(Input::Message(ClientMessage::Authenticate(request))) => {
                self.authenticate(cx, conn_key, request);
                return None;
            }
            Ok(_) if conn.fresh && cx.config.requires_authentication() => {
                let refusal = Refusal::new(
                    ErrorCode::MissingAppId,
                    "this server needs Authenticate first",
                );
                self.close_with_error(cx, conn_key, refusal, ServerCloseReason::Refused);
                return None;
            }
            Ok(input) => {
                conn.fresh = false;
                match input {
                    Input::Data(payload, class, key) => conn.game_data(cx, payload, class, key),
                    Input::Message(message) => return self.handle_message(cx, conn_key, message),
                }
            }
        };
        body.map(request)
            .map_err(|refusal| self.refuse(cx, conn_key, refusal))
            .ok()
    }

    fn handle_message(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        message: ClientMessage,
    ) -> Option<Request<'static>> {
        use ClientMessage as M;
        if matches!(message, M::ListRooms(_)) && self.close_if_only_returning(cx, conn_key) {
            return None;
        }
        let conn = self.open.get_mut(conn_key.0)?;
        let mut kind = ReplyKind::Error;
        let body = match message {
            M::JoinRoom(join) => {
                return self.operate(cx, conn_key, None, Operation::JoinRoom(join));
            }
            M::JoinAsSpectator(join) => {
                return self.operate(cx, conn_key, None, Operation::JoinAsSpectator(join));
            }
            M::Reconnect(back) => {
                return self.operate(cx, conn_key, None, Operation::Reconnect(back));
            }
            M::LeaveRoom => return self.operate(cx, conn_key, None, Operation::LeaveRoom),
            M::LeaveSpectator => {
                return self.operate(cx, conn_key, None, Operation::LeaveSpectator);
            }
            M::RoomOperation {
                operation_id,
                operation,
            } => match conn.check_operations() {
                Ok(()) => return self.operate(cx, conn_key, Some(operation_id), operation),
                Err(refusal) => Err(refusal),
            },
            M::Authenticate(_) => return None,
            M::Resume(request) => match conn.check_member() {
                Ok(()) => return self.resume(cx, conn_key, request),
                Err(refusal) => Err(refusal),
            },
            M::Heartbeat { id, activity } => {
                let body = conn.heartbeat(id, activity);
                self.arm(cx, conn_key);
                body
            }
            M::Request { id, request } => {
                let has_password = matches!(request, wire::Request::SetPassword(Some(_)));
                let checked = conn.check_member().map(|()| conn.request(cx, id, request));
                self.charge_password(has_password);
                match checked {
                    Ok(Err(refusal)) => {
                        self.reply(cx, conn_key, None, Refusal::response(id, Err(refusal)));
                        return None;
                    }
                    checked => checked.flatten(),
                }
            }
            M::ListRooms(request) => conn.check_member().and_then(|()| {
                kind = ReplyKind::List(request.id);
                self.check_list(cx, conn_key, *request)
            }),
            M::Ping => {
                self.reply(cx, conn_key, None, ServerMessage::Pong);
                Ok(self.open.get(conn_key.0)?.alive()?)
            }
            M::GameData { data, class, key } => conn.game_data(
                cx,
                Payload::Json(data.as_str().to_owned().into()),
                class,
                key,
            ),
            M::PlayerReady => conn.act(Command::ToggleReady),
            M::StartGame => conn.act(Command::Start),
            M::AuthorityRequest { become_authority } => {
                kind = ReplyKind::Authority;
                conn.act(Command::Authority(become_authority))
            }
            M::ProvideConnectionInfo { connection_info } => {
                conn.connection_info(cx, connection_info)
            }
            M::SetRoomState { state } => conn.set_state(cx, state),
            M::TransportStatus {
                transport,
                connected,
            } => Ok(self.transport_status(cx, conn_key, transport, connected)?),
            M::Signal {
                to,
                generation,
                signal,
            } => {
                let within_budget = has_one(conn.buckets.signals, cx.now, self.rates.signals);
                let act = check_signal(cx, &signal).and_then(|()| {
                    conn.act(Command::Signal {
                        to,
                        generation,
                        signal,
                        within_budget,
                    })
                });
                Ok(act
                    .map_err(|refusal| self.refuse_signal(cx, conn_key, refusal))
                    .ok()?)
            }
        };
        let body = body.map_err(|refusal| self.reply(cx, conn_key, None, refusal.into_reply(kind)));
        Some(Request {
            from: conn_key,
            operation: None,
            body: body.ok()?,
        })
    }

    /// A report that is not passed on is not refused either.
    fn transport_status(
        &mut self,
        cx: &Context<'_, '_>,
        conn_key: ConnKey,
        transport: Transport,
        connected: bool,
    ) -> Option<Body<'static>> {
        let conn = self.open.get_mut(conn_key.0)?;
        let body = conn
            .act(Command::TransportStatus(transport, connected))
            .ok()?;
        let status = Some((transport, connected));
        let is_news = conn.profile.is_v3()
            && conn.profile.has_transport(transport)
            && conn.transport_status != status;
        (is_news && conn.buckets.signals.take(cx.now, self.rates.signals, 1)).then(|| {
            conn.transport_status = status;
            self.counters.fallbacks += u64::from(!connected);
            body
        })
    }

    /// Past a budget, refusals stop naming their cause, so that they cannot be used to probe for ids.
    pub(crate) fn refuse_signal(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        mut refusal: Refusal,
    ) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        if refusal.code != ErrorCode::SignalRateLimited
            && !conn
                .buckets
                .signal_errors
                .take(cx.now, self.rates.signal_errors, 1)
        {
            refusal = Refusal::new(ErrorCode::SignalRateLimited, "too many refused signals");
        }
        self.refuse(cx, conn_key, refusal);
    }
}

fn check_signal(cx: &Context<'_, '_>, signal: &wire::Json) -> Checked {
    let limit = cx.config.security.max_signal_bytes;
    ensure!(
        signal.as_str().len() <= limit,
        SignalTooLarge,
        "a signal is at most {limit} bytes"
    );
    Ok(())
}

impl Connection {
    #[inline]
    fn read<'a>(&self, cx: &Context<'_, '_>, frame: Frame<'a>) -> Checked<Input<'a>> {
        let limit = cx.config.security.max_message_size;
        if frame.payload().len() > limit {
            return self.read_checkpoint(cx, frame).map(Input::Message);
        }
        let Frame::Text(text) = frame else {
            let negotiated = self.profile.encoding == Encoding::MessagePack;
            ensure!(
                negotiated,
                InvalidInput,
                "binary messages need game_data_format message_pack"
            );
            return Ok(Input::Data(
                Payload::MessagePack(frame.payload().into()),
                None,
                None,
            ));
        };
        match wire::decode(text) {
            Ok(Decoded::GameData(fields)) => Ok(Input::Data(
                Payload::Json(fields.data.into()),
                fields.class,
                fields.key,
            )),
            Ok(Decoded::Message(message)) => Ok(Input::Message(message)),
            Err(error) => Err(Refusal::new(ErrorCode::InvalidInput, error.to_string())),
        }
    }

    #[inline]
    fn game_data<'a>(
        &mut self,
        cx: &Context<'_, '_>,
        payload: Payload<'a>,
        class: Option<Class>,
        key: Option<u32>,
    ) -> Checked<Body<'a>> {
        let delivery = Delivery::new(class, key);
        ensure!(
            delivery.is_some(),
            InvalidDeliveryClass,
            "class latest needs a key, and the others take none"
        );
        ensure!(
            class.is_none() || self.profile.is_v3(),
            InvalidDeliveryClass,
            "delivery classes need version 3"
        );
        let len = payload.as_bytes().len();
        if let Some(&limit) = cx
            .config
            .security
            .max_game_data_bytes
            .get(&payload.encoding())
        {
            ensure!(
                len <= limit,
                MessageTooLarge,
                "game data in this encoding is at most {limit} bytes"
            );
        }
        let room = self.playing_in()?;
        self.spend_bytes(cx, len)?;
        Ok(Body::Data {
            room,
            payload,
            delivery: class.and(delivery),
        })
    }

    #[inline]
    pub(super) fn spend_bytes(&mut self, cx: &Context<'_, '_>, len: usize) -> Checked {
        let within = self
            .buckets
            .relay_bytes
            .take(cx.now, self.relay_rate, len as u64);
        ensure!(
            within,
            RateLimitExceeded,
            "this connection has sent too much game data"
        );
        Ok(())
    }

    fn connection_info(
        &self,
        cx: &Context<'_, '_>,
        info: ConnectionInfo,
    ) -> Checked<Body<'static>> {
        let limit = cx.config.security.max_connection_info_bytes;
        let text = serde_json::to_string(&info).unwrap_or_default();
        ensure!(
            text.len() <= limit,
            MessageTooLarge,
            "connection info is at most {limit} bytes"
        );
        let is_shallow = wire::validate_json(&text, MAX_CONNECTION_INFO_DEPTH).is_ok();
        ensure!(
            is_shallow,
            InvalidInput,
            "connection info is nested at most {MAX_CONNECTION_INFO_DEPTH} deep"
        );
        self.act(Command::ConnectionInfo(Box::new(info)))
    }

    fn set_state(&mut self, cx: &Context<'_, '_>, state: wire::Json) -> Checked<Body<'static>> {
        let may = self.profile.has_crossplay() && self.playing_in().is_ok();
        ensure!(
            may,
            NotRoomAuthority,
            "SetRoomState needs a seat and the crossplay capability"
        );
        self.check_checkpoint(cx, &state)?;
        self.act(Command::SetState(state))
    }

    fn check_operations(&self) -> Checked {
        ensure!(
            self.profile.is_v3(),
            UnsupportedProtocolVersion,
            "RoomOperation needs version 3"
        );
        ensure!(
            self.profile.operations,
            InvalidInput,
            "RoomOperation needs the room_operation_ids capability"
        );
        Ok(())
    }

    fn alive(&self) -> Option<Body<'static>> {
        self.seat
            .map(|seat| Body::Command(seat.room, Command::Alive))
    }

    pub(crate) fn act(&self, act: Command) -> Checked<Body<'static>> {
        Ok(Body::Command(self.playing_in()?, act))
    }

    #[inline]
    fn playing_in(&self) -> Checked<RoomRef> {
        let seat = self.seat.filter(|seat| !seat.spectating);
        let refusal = || Refusal::new(ErrorCode::NotInRoom, "this needs a seat in a room");
        seat.map(|seat| seat.room).ok_or_else(refusal)
    }
}
