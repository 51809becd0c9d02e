//! Where a room's notices arrive, and where game data fans out.

use std::hint::black_box;

use super::backlog::Origin;
use super::outbound::Audience;
use super::{Connections, version_filter};
use crate::collections::{Key, Step};
use crate::rooms::wire::{Converter, Encoding, GameData, Payload};
use crate::server::Context;
use crate::server::messages::{ConnKey, Notice, ProtocolLevel};
use crate::{ConnId, Frame};

/// The buffers that game data is written into, kept from one message to the next.
#[derive(Default)]
pub(crate) struct FanOut {
    /// For v2 and v3.
    text_audiences: [Audience; 2],
    binary_audiences: [Audience; 2],
    text: String,
    binary: Vec<u8>,
    converter: Converter,
}

impl FanOut {
    /// Passes a room's notice to those of its recipients that are on this server.
    #[inline]
    pub fn deliver(
        &mut self,
        cx: &mut Context<'_, '_>,
        connections: &mut Connections,
        to: &[ConnKey],
        notice: Notice<'_>,
    ) {
        match (notice, to) {
            (Notice::Data(data), _) => self.send_data(cx, connections, to, &data),
            (Notice::Event(message), _) => connections.broadcast(cx, to, message),
            (notice, &[conn_key]) => connections.take_notice(cx, conn_key, notice),
            _ => debug_assert!(false, "only data and events go to several connections"),
        }
    }

    /// Writes the message once for each version and encoding that a recipient has.
    fn send_data(
        &mut self,
        cx: &mut Context<'_, '_>,
        connections: &mut Connections,
        to: &[ConnKey],
        data: &GameData<'_>,
    ) {
        let Some(stamp) = data.stamp else { return };
        let origin = Origin {
            from: data.from,
            stamp,
            delivery: data.delivery.unwrap_or_default(),
        };
        let json = match &data.payload {
            Payload::Json(text) => Some(&**text),
            Payload::MessagePack(bytes) if connections.any_reads_only_json(to) => {
                // A conversion that no recipient could be sent is none.
                let limit = cx.config.security.max_outbound_message_size;
                self.converter
                    .convert(bytes)
                    .filter(|json| json.len() < limit)
            }
            Payload::MessagePack(_) => None,
        };
        let is_binary = data.payload.encoding() == Encoding::MessagePack;
        for &conn_key in to {
            let Some(conn) = connections.open.get_mut(conn_key.0) else {
                continue;
            };
            let audiences = if is_binary && conn.profile.encoding == Encoding::MessagePack {
                &mut self.binary_audiences
            } else if json.is_some() {
                &mut self.text_audiences
            } else {
                connections.report_unreadable(cx, conn_key, origin);
                continue;
            };
            audiences[usize::from(conn.profile.is_v3())].add(conn);
            if conn.backlog.is_none() {
                conn.count_delivered(&origin);
            }
        }
        for (index, level) in [ProtocolLevel::V2, ProtocolLevel::V3]
            .into_iter()
            .enumerate()
        {
            let data = version_filter::game_data(data, level);
            // Without stamps a loss could not be reported, so nothing for v2 is dropped.
            let origin = data.stamp.map(|_| origin);
            let audience = &mut self.text_audiences[index];
            if let Some(json) = json.filter(|_| !audience.is_empty()) {
                self.text.clear();
                data.write_text(json, &mut self.text);
                connections.send(cx, audience, Frame::Text(&self.text), origin, 1);
            }
            let audience = &mut self.binary_audiences[index];
            if !audience.is_empty() {
                self.binary.clear();
                data.write_binary(&mut self.binary);
                connections.send(cx, audience, Frame::Binary(&self.binary), origin, 1);
            }
        }
    }
}

impl Connections {
    /// Returns their games.
    pub fn prefetch_senders(&self, senders: impl Iterator<Item = ConnId>) -> Step<Key> {
        let keys: Step<_> = senders.filter_map(|id| self.key_of(id)).collect();
        let senders = keys.iter().filter_map(|conn_key| self.open.get(conn_key.0));
        let senders =
            senders.inspect(|conn| _ = black_box((conn.held.is_some(), conn.buckets.relay_bytes)));
        senders
            .filter_map(|conn| Some(conn.seat?.room.game))
            .collect()
    }

    #[inline]
    pub fn prefetch_recipient(&self, conn_key: ConnKey) {
        if let Some(conn) = self.open.get(conn_key.0) {
            black_box((conn.id, conn.profile.encoding, conn.delivered[0]));
        }
    }

    fn any_reads_only_json(&self, keys: &[ConnKey]) -> bool {
        let mut connections = keys.iter().filter_map(|conn_key| self.open.get(conn_key.0));
        connections.any(|conn| conn.profile.encoding == Encoding::Json)
    }

    fn take_notice(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, notice: Notice<'_>) {
        let Some(conn) = self.open.get_mut(conn_key.0) else {
            return;
        };
        match notice {
            Notice::Reply { operation, message } => self.reply(cx, conn_key, operation, message),
            Notice::Entered {
                seat,
                player,
                epoch,
            } => {
                (conn.seat, conn.player, conn.epoch) = (Some(seat), player, epoch);
                self.is_visit = true;
                self.pending_joins.remove(&conn_key);
                conn.transport_status = None;
                if let Some(losses) = &mut conn.losses {
                    losses.gaps_ahead.clear();
                }
                conn.must_authenticate = false;
                if let Some(backlog) = &mut conn.backlog {
                    backlog.begin_visit();
                }
            }
            Notice::Left => {
                (conn.seat, conn.is_paused, self.is_visit) = (None, false, true);
                // A paused member has no timer.
                self.arm(cx, conn_key);
            }
            Notice::ChargeCreation => self.charge_creation(cx, conn_key),
            Notice::ChargeSignal => _ = conn.buckets.signals.take(cx.now, self.rates.signals, 1),
            Notice::SignalRefused(refusal) => self.refuse_signal(cx, conn_key, refusal),
            Notice::HoldOutput => self.hold_output(cx, conn_key),
            Notice::ReleaseOutput => self.release_output(cx, conn_key),
            Notice::Probe => {
                if conn.backlog.is_none() {
                    (cx.actions)(crate::Action::Frame {
                        to: &[conn.id],
                        frame: Frame::Ping(&[]),
                    });
                    self.broadcast(
                        cx,
                        &[conn_key],
                        crate::rooms::wire::ServerMessage::HeartbeatRequest,
                    );
                }
            }
            Notice::Expel(reason, refusal) => {
                conn.seat = None;
                match refusal {
                    Some(refusal) => self.close_with_error(cx, conn_key, refusal, reason),
                    None => self.close(cx, conn_key, reason),
                }
            }
            Notice::Data(_) | Notice::Event(_) => {}
        }
    }
}
