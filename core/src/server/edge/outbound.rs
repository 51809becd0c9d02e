//! Sending: straight through to a connection that keeps up, and by way of its backlog otherwise.

use std::time::Duration;

use super::backlog::{Backlog, Flow, Origin, Overrun, Released, Shared};
use super::cost::{CONTROL_WEIGHT, Cost};
use super::{Connection, Connections, version_filter};
use crate::rooms::wire::{ErrorCode, GapReason, Replay, ServerMessage, Uuid};
use crate::rooms::{ServerCloseReason, ServerCounters};
use crate::server::Context;
use crate::server::messages::{ConnKey, ProtocolLevel, Refusal, ReplyKind};
use crate::{Action, Config, ConnId, Frame};

/// How much of a backlog is released before its driver gets the chance to block again.
const RELEASE_BYTES: usize = 32 << 10;
/// How long a report of unreadable data waits for more to merge with.
const REPORT_DELAY: Duration = Duration::from_millis(500);
/// A reader whose socket has been blocked for this long has stopped reading.
const STOPPED_AFTER: Duration = Duration::from_secs(2);

/// A reader is far behind once more bytes than this are queued for it.
pub(crate) fn far_behind(config: &Config) -> usize {
    config.websocket.max_queue_bytes / 16
}

/// The recipients of one form of a message.
#[derive(Default)]
pub(crate) struct Audience {
    direct: Vec<ConnId>,
    behind: Vec<ConnId>,
}

impl Audience {
    #[inline]
    pub(super) fn add(&mut self, conn: &Connection) {
        match conn.backlog {
            None => self.direct.push(conn.id),
            Some(_) => self.behind.push(conn.id),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.direct.is_empty() && self.behind.is_empty()
    }
}

#[inline]
pub(crate) fn emit(
    cx: &mut Context<'_, '_>,
    counters: &mut ServerCounters,
    to: &[ConnId],
    frame: Frame<'_>,
) {
    counters.messages_out += to.len() as u64;
    counters.bytes_out += (to.len() * frame.payload().len()) as u64;
    (cx.actions)(Action::Frame { to, frame });
}

impl Connections {
    pub(crate) fn refuse(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, refusal: Refusal) {
        self.reply(cx, conn_key, None, refusal.into_reply(ReplyKind::Error));
    }

    /// Sends a message meant for this connection alone. Refusals and pongs cost it its budget.
    pub(crate) fn reply(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        operation: Option<Uuid>,
        mut message: ServerMessage,
    ) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        let code = message.error_code();
        let is_charged = code.is_some() || message == ServerMessage::Pong;
        if is_charged && !conn.buckets.replies.take(cx.now, self.rates.replies, 1) {
            let refusal = Refusal::new(
                ErrorCode::RateLimitExceeded,
                "too many refused messages and pings",
            );
            return self.close_with_error(cx, conn_key, refusal, ServerCloseReason::RateLimited);
        }
        if let Some(code) = code {
            self.counters.refusals.add(code, 1);
        }
        conn.add_endpoints(cx, &mut message);
        self.report_reply(cx, conn_key, &message);
        fit_missed_events(&mut message, cx.config.security.max_outbound_message_size);
        if let Some(operation_id) = operation {
            message = ServerMessage::RoomOperationResult {
                operation_id,
                result: Box::new(message),
            };
        }
        self.broadcast(cx, &[conn_key], message);
    }

    /// Writes a control message once for each level present.
    pub(crate) fn broadcast(
        &mut self,
        cx: &mut Context<'_, '_>,
        to: &[ConnKey],
        message: ServerMessage,
    ) {
        let mut audiences = [
            ProtocolLevel::V2,
            ProtocolLevel::V3,
            ProtocolLevel::Crossplay,
        ]
        .map(|level| (level, Audience::default()));
        for conn in to.iter().filter_map(|conn_key| self.open.get(conn_key.0)) {
            audiences[conn.profile.level as usize].1.add(conn);
        }
        let present = audiences
            .iter()
            .filter(|(_, audience)| !audience.is_empty())
            .count();
        let audiences = audiences
            .iter_mut()
            .filter(|(_, audience)| !audience.is_empty());
        for ((level, audience), message) in audiences.zip(std::iter::repeat_n(message, present)) {
            if let Some(message) = version_filter::message(message, *level) {
                let text = message.to_text();
                self.send(cx, audience, Frame::Text(&text), None, CONTROL_WEIGHT);
            }
        }
    }

    /// Sends one frame to an audience, and empties that.
    #[inline]
    pub(crate) fn send(
        &mut self,
        cx: &mut Context<'_, '_>,
        audience: &mut Audience,
        frame: Frame<'_>,
        origin: Option<Origin>,
        weight: u64,
    ) {
        let recipients = audience.direct.len() + audience.behind.len();
        self.cost += Cost::of_output(recipients, frame.payload().len(), weight);
        if frame.payload().len() > cx.config.security.max_outbound_message_size {
            for id in audience.direct.drain(..).chain(audience.behind.drain(..)) {
                if let Some(conn_key) = self.key_of(id) {
                    self.close(cx, conn_key, ServerCloseReason::OutboundTooLarge);
                }
            }
        }
        if !audience.direct.is_empty() {
            emit(cx, &mut self.counters, &audience.direct, frame);
            audience.direct.clear();
        }
        if !audience.behind.is_empty() {
            let shared = Shared::new(frame);
            let mut outruns_a_reader = false;
            for id in audience.behind.drain(..) {
                if let Some(conn_key) = self.key_of(id) {
                    self.enqueue(cx, conn_key, shared.clone(), origin);
                    outruns_a_reader |= self.is_outrun(cx, conn_key);
                }
            }
            if outruns_a_reader {
                self.cost.queued += shared.lasting_cost(origin) as u64;
            }
        }
    }

    /// Whether a connection reads, but is far behind all the same. Only such a one slows senders:
    /// one that has stopped reading would gain nothing by it.
    fn is_outrun(&self, cx: &Context<'_, '_>, conn_key: ConnKey) -> bool {
        let backlog = self.open.get(conn_key.0).and_then(|it| it.backlog.as_ref());
        backlog.is_some_and(|backlog| {
            let has_stopped =
                matches!(backlog.flow, Flow::BlockedSince(since) if since + STOPPED_AFTER < cx.now);
            !has_stopped && backlog.bytes() > far_behind(cx.config)
        })
    }

    fn enqueue(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        frame: Shared,
        origin: Option<Origin>,
    ) {
        let now = cx.now;
        let flow = self.change_backlog(cx, conn_key, |backlog, limit, dropped| {
            backlog.push(now, frame, origin, limit, dropped)
        });
        // Only a report was waiting, and nothing may wait behind it.
        if matches!(flow, Some(Flow::ReleaseAt(at)) if at > now) {
            self.release_some(cx, conn_key);
        }
    }

    /// Tells a connection that game data for it has no JSON form.
    pub(crate) fn report_unreadable(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        origin: Origin,
    ) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        self.counters.drops.add(GapReason::UnsupportedFormat, 1);
        let warn = conn
            .losses
            .get_or_insert_default()
            .note_unreadable(cx.now, origin.from);
        if conn.profile.is_v3() {
            let flow = Flow::ReleaseAt(cx.now + REPORT_DELAY);
            conn.backlog
                .get_or_insert_with(|| Box::new(Backlog::new(flow)));
            self.change_backlog(cx, conn_key, |backlog, limit, _| {
                backlog.push_unreadable(origin, warn, limit)
            });
        }
        if warn {
            let text = format!("MessagePack from {} has no JSON form", origin.from);
            let refusal = Refusal::new(ErrorCode::UnsupportedGameDataFormat, text);
            self.broadcast(cx, &[conn_key], refusal.into_reply(ReplyKind::Error));
        }
    }

    /// Runs `change` with the backlog's limit, keeps the accounts, and closes it on an overrun.
    fn change_backlog(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        change: impl FnOnce(&mut Backlog, usize, &mut dyn FnMut(GapReason)) -> Result<(), Overrun>,
    ) -> Option<Flow> {
        let conn = self.open.get_mut(conn_key.0)?;
        let backlog = conn.backlog.as_mut()?;
        let (config, counters) = (&cx.config.websocket, &mut self.counters);
        let others = counters.queued_bytes - backlog.bytes();
        // No backlog may take more than half of what the others leave. So the total holds, and
        // the longest backlogs are the first to go.
        let limit = config
            .max_queue_bytes
            .min(config.max_total_queue_bytes.saturating_sub(others) / 2);
        let outcome = change(backlog, limit, &mut |reason| {
            counters.drops.add(reason, 1);
            conn.losses.get_or_insert_default().dropped += 1;
        });
        counters.queued_bytes = others + backlog.bytes();
        let flow = backlog.flow;
        match outcome {
            Ok(()) => self.arm(cx, conn_key),
            Err(Overrun) => self.close_slow(cx, conn_key),
        }
        Some(flow)
    }

    pub(crate) fn close_slow(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        let refusal = Refusal::new(
            ErrorCode::SlowConsumer,
            "this connection fell too far behind, or missed too much",
        );
        self.close_with_error(cx, conn_key, refusal, ServerCloseReason::SlowConsumer);
    }

    pub(crate) fn close_unreachable(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        let reason = ServerCloseReason::RoomUnreachable;
        self.close_with_error(cx, conn_key, Refusal::unavailable(), reason);
    }

    pub fn handle_blocked(&mut self, cx: &mut Context<'_, '_>, id: ConnId) {
        let Some((conn_key, conn)) = self.find(id) else {
            return;
        };
        let blocked = Flow::BlockedSince(cx.now);
        let backlog = conn
            .backlog
            .get_or_insert_with(|| Box::new(Backlog::new(blocked)));
        if let Flow::ReleaseAt(_) = backlog.flow {
            backlog.flow = blocked;
        }
        self.arm(cx, conn_key);
    }

    pub fn handle_writable(&mut self, cx: &mut Context<'_, '_>, id: ConnId) {
        if let Some((conn_key, conn)) = self.find(id)
            && conn.backlog.is_some()
        {
            // A ping may be stuck behind what the client is still reading.
            conn.last_seen = cx.now;
            self.release_some(cx, conn_key);
        }
    }

    fn find(&mut self, id: ConnId) -> Option<(ConnKey, &mut Connection)> {
        let (key, conn) = self.open.find(id).filter(|(_, conn)| !conn.has_ended())?;
        Some((ConnKey(key), conn))
    }

    pub(super) fn hold_output(&mut self, cx: &Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self.open.get_mut(conn_key.0) {
            conn.output_holds = conn.output_holds.saturating_add(1);
            let new = || Box::new(Backlog::new(Flow::ReleaseAt(cx.now)));
            conn.backlog.get_or_insert_with(new);
        }
    }

    /// For a connection whose room can no longer release them.
    pub fn end_output_holds(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self
            .open
            .get_mut(conn_key.0)
            .filter(|it| it.output_holds > 0)
        {
            conn.output_holds = 1;
            self.release_output(cx, conn_key);
        }
    }

    pub(super) fn release_output(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        if let Some(conn) = self.open.get_mut(conn_key.0) {
            conn.output_holds = conn.output_holds.saturating_sub(1);
            if (conn.backlog.as_ref()).is_some_and(|it| matches!(it.flow, Flow::ReleaseAt(_))) {
                self.release_some(cx, conn_key);
            }
        }
    }

    pub(crate) fn release_some(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey) {
        self.release(cx, conn_key, RELEASE_BYTES);
    }

    /// Hands the driver all that is queued before a close, unless the queue is the cause.
    pub(crate) fn flush(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        reason: ServerCloseReason,
    ) {
        use ServerCloseReason::{ActivityTimeout, OutboundTooLarge, SlowConsumer};
        if !matches!(reason, SlowConsumer | OutboundTooLarge | ActivityTimeout) {
            self.release(cx, conn_key, usize::MAX);
        }
    }

    fn release(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, bytes: usize) {
        let Some(conn) = self.open.get_mut(conn_key.0).filter(|it| !it.has_ended()) else {
            return;
        };
        let Some(mut backlog) = conn.backlog.take() else {
            return;
        };
        if conn.output_holds > 0 {
            backlog.flow = Flow::ReleaseAt(cx.now);
            conn.backlog = Some(backlog);
            return;
        }
        let (before, mut overrun) = (backlog.bytes(), false);
        while !overrun
            && before - backlog.bytes() < bytes
            && let Some(released) = backlog.pop()
        {
            match released {
                Released::Frame(frame, origin) => {
                    origin.inspect(|origin| conn.count_delivered(origin));
                    emit(cx, &mut self.counters, &[conn.id], frame.frame());
                }
                Released::Gaps(gaps) if !conn.can_take(&gaps) => overrun = true,
                Released::Gaps(gaps) => {
                    if let Some(report) = conn.report(gaps) {
                        emit(
                            cx,
                            &mut self.counters,
                            &[conn.id],
                            Frame::Text(&report.to_text()),
                        );
                    }
                }
            }
        }
        self.counters.queued_bytes -= before - backlog.bytes();
        backlog.flow = Flow::ReleaseAt(cx.now);
        conn.backlog = (backlog.len() > 0).then_some(backlog);
        if overrun {
            self.close_slow(cx, conn_key);
        }
        self.arm(cx, conn_key);
    }
}

/// Cuts the oldest missed events of a `Reconnected` that would be too long to send.
fn fit_missed_events(message: &mut ServerMessage, limit: usize) {
    /// More than `RoomOperationResult` and a longer `replay` add.
    const WRAPPING: usize = 128;
    if !matches!(message, ServerMessage::Reconnected(_)) {
        return;
    }
    let mut excess = (message.to_text().len() + WRAPPING).saturating_sub(limit);
    if let ServerMessage::Reconnected(snapshot) = message
        && let Some(events) = snapshot
            .missed_events
            .as_mut()
            .filter(|events| excess > 0 && !events.is_empty())
    {
        events.retain(|event| {
            let keep = excess == 0;
            excess = excess.saturating_sub(event.to_text().len());
            keep
        });
        snapshot.replay = Some(Replay::Truncated);
    }
}
