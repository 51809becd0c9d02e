//! Input that must wait: because its sender is in debt or has had its share of a turn, or because
//! something that it needs is not ready.
//!
//! A connection has one such queue, so its input keeps its order, and its socket is not read meanwhile.

use std::collections::VecDeque;
use std::mem;

use super::backlog::{Backlog, Flow};
use super::cost::Cost;
use super::{Connection, Connections};
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::ErrorCode;
use crate::server::Context;
use crate::server::messages::{ConnKey, Refusal};
use crate::{Action, Closure, ConnId, Frame, Time};

/// What a driver may have read before it obeys a pause, in messages of the greatest size.
const MAX_HELD_MESSAGES: usize = 16;
/// The same in bytes, for a server whose messages are small.
const MIN_HELD_BYTES: usize = 1 << 20;
/// Counted for each held frame besides its bytes.
const FRAME_OVERHEAD: usize = 64;

pub(crate) enum HeldFrame {
    Text(Box<str>),
    Binary(Box<[u8]>),
    Ping(Box<[u8]>),
    Pong(Box<[u8]>),
}

impl HeldFrame {
    fn new(frame: Frame<'_>) -> Self {
        match frame {
            Frame::Text(text) => Self::Text(text.into()),
            Frame::Binary(bytes) => Self::Binary(bytes.into()),
            Frame::Ping(bytes) => Self::Ping(bytes.into()),
            Frame::Pong(bytes) => Self::Pong(bytes.into()),
        }
    }

    pub fn frame(&self) -> Frame<'_> {
        match self {
            Self::Text(text) => Frame::Text(text),
            Self::Binary(bytes) => Frame::Binary(bytes),
            Self::Ping(bytes) => Frame::Ping(bytes),
            Self::Pong(bytes) => Frame::Pong(bytes),
        }
    }
}

fn size(frame: Frame<'_>) -> usize {
    frame.payload().len() + FRAME_OVERHEAD
}

#[derive(Default)]
pub(super) struct Held {
    frames: VecDeque<HeldFrame>,
    pub bytes: usize,
    /// How the socket ended, if it did with frames still waiting.
    closure: Option<Closure>,
    not_before: Time,
    awaits_release: bool,
    is_paused: bool,
    pub timer: Option<Time>,
}

impl Connection {
    /// Whether the socket has ended, and the connection lasts only until its input is dealt with.
    pub(super) fn has_ended(&self) -> bool {
        self.held.as_ref().is_some_and(|it| it.closure.is_some())
    }
}

impl Connections {
    /// Returns the sender if its frame can be acted on now. Otherwise the frame is kept.
    #[inline]
    pub fn admit(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: ConnId,
        frame: Frame<'_>,
    ) -> Option<ConnKey> {
        let is_shutting_down = self.is_shutting_down();
        let (key, conn) = self.open.find(id).filter(|_| !is_shutting_down)?;
        if conn.held.is_none() && conn.spending.may_go_on(cx.now, &self.rates.cost) {
            return Some(ConnKey(key));
        }
        if !conn.has_ended() {
            self.keep(cx, ConnKey(key), frame, VecDeque::push_back);
        }
        None
    }

    /// Starts to count what an admitted frame costs.
    #[inline]
    pub fn begin_input(&mut self, frame: Frame<'_>) {
        (self.cost, self.is_visit) = (Cost::of_input(frame.payload().len()), false);
    }

    /// Charges for the frame, and keeps it if it was deferred. Returns the work.
    #[inline]
    pub fn end_input(&mut self, cx: &mut Context<'_, '_>, key: ConnKey, frame: Frame<'_>) -> u64 {
        let cost = self.cost;
        if self.is_visit {
            let account = self.open.get(key.0).and_then(Connection::visits_account);
            self.charge_visit(cx.now, account, cost.work);
        }
        self.charge(cx.now, key, cost);
        if mem::take(&mut self.is_deferred) {
            // It will be counted when it is read again.
            self.counters.messages_in -= 1;
            self.counters.bytes_in -= frame.payload().len() as u64;
            self.keep(cx, key, frame, VecDeque::push_front);
        }
        cost.work
    }

    /// Has the message that is being handled given again at `until`. It must have had no effect.
    pub(super) fn defer(&mut self, key: ConnKey, until: Time) {
        if let Some(conn) = self.open.get_mut(key.0) {
            conn.held.get_or_insert_default().not_before = until;
            self.is_deferred = true;
        }
    }

    /// Makes a connection's further input wait for [`Self::release_input`].
    pub fn hold_input(&mut self, key: ConnKey) {
        if let Some(conn) = self.open.get_mut(key.0) {
            conn.held.get_or_insert_default().awaits_release = true;
        }
    }

    /// What was held is acted on at the next timeout, which is due at once.
    pub fn release_input(&mut self, cx: &mut Context<'_, '_>, key: ConnKey) {
        if let Some(held) = self.held(key) {
            held.awaits_release = false;
            self.schedule_replay(cx, key);
        }
    }

    /// Makes the end of a socket wait behind its held frames. Returns whether there are any.
    pub fn hold_close(&mut self, now: Time, id: ConnId, closure: Closure) -> bool {
        let Some((_, conn)) = self.open.find(id) else {
            return false;
        };
        let Some(held) = conn.held.as_mut().filter(|it| !it.frames.is_empty()) else {
            return false;
        };
        held.closure.get_or_insert(closure);
        // Nothing may be sent to it, as to a socket that is blocked for good.
        let blocked = Flow::BlockedSince(now);
        let backlog = conn
            .backlog
            .get_or_insert_with(|| Box::new(Backlog::new(blocked)));
        backlog.flow = blocked;
        true
    }

    /// Gives a new share to the connection that has waited longest, if one is due.
    pub fn begin_replay(&mut self, now: Time) -> Option<ConnKey> {
        let key = self.replays.pop_due(now)?;
        if let Some(conn) = self.open.get_mut(key.0)
            && let Some(held) = &mut conn.held
        {
            held.timer = None;
            conn.spending.begin_turn(now);
        }
        Some(key)
    }

    /// A connection's next held frame, if it can be acted on now.
    pub fn take_held(&mut self, now: Time, key: ConnKey) -> Option<HeldFrame> {
        let conn = self.open.get_mut(key.0)?;
        let held = conn.held.as_mut()?;
        let is_ready = !held.awaits_release && held.not_before <= now;
        let is_ready = is_ready && conn.spending.may_go_on(now, &self.rates.cost);
        let frame = held.frames.pop_front_if(|_| is_ready)?;
        held.bytes -= size(frame.frame());
        self.counters.queued_bytes -= size(frame.frame());
        Some(frame)
    }

    /// Sets the time for the next held frame. With none left, the socket is read again or ends.
    pub fn schedule_replay(&mut self, cx: &mut Context<'_, '_>, key: ConnKey) {
        let Some(conn) = self.open.get_mut(key.0) else {
            return;
        };
        let Some(held) = conn.held.as_mut().filter(|it| !it.awaits_release) else {
            return;
        };
        let (id, is_empty) = (conn.id, held.frames.is_empty());
        let ready_at = held
            .not_before
            .max(conn.spending.ready_at(&self.rates.cost));
        let due = (!is_empty).then(|| ready_at.max(cx.now));
        self.replays.set(key, &mut held.timer, due);
        match held.closure {
            _ if !is_empty => {}
            Some(closure) => self.handle_close(cx, id, closure),
            None => {
                if held.is_paused {
                    (cx.actions)(Action::ResumeReading { conn: id });
                }
                (conn.held, conn.last_seen) = (None, cx.now);
                self.arm(cx, key);
            }
        }
    }

    /// How much work one turn may do for one connection.
    pub fn share(&self) -> u64 {
        self.rates.cost.share
    }

    fn held(&mut self, key: ConnKey) -> Option<&mut Held> {
        self.open.get_mut(key.0)?.held.as_deref_mut()
    }

    #[cold]
    fn keep(
        &mut self,
        cx: &mut Context<'_, '_>,
        key: ConnKey,
        frame: Frame<'_>,
        push: fn(&mut VecDeque<HeldFrame>, HeldFrame),
    ) {
        let Some(conn) = self.open.get_mut(key.0) else {
            return;
        };
        let held = conn.held.get_or_insert_default();
        let messages = cx.config.security.max_message_size * MAX_HELD_MESSAGES;
        let total = cx.config.websocket.max_total_queue_bytes;
        let room = total.saturating_sub(self.counters.queued_bytes - held.bytes) / 2;
        if held.bytes + size(frame) > messages.max(MIN_HELD_BYTES).min(room) {
            let text = "this connection sent too much while it had to wait";
            let refusal = Refusal::new(ErrorCode::RateLimitExceeded, text);
            return self.close_with_error(cx, key, refusal, ServerCloseReason::RateLimited);
        }
        push(&mut held.frames, HeldFrame::new(frame));
        held.bytes += size(frame);
        self.counters.queued_bytes += size(frame);
        if !mem::replace(&mut held.is_paused, true) {
            (cx.actions)(Action::PauseReading { conn: conn.id });
            self.schedule_replay(cx, key);
        }
    }
}
