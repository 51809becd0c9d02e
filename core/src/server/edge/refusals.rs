//! Tells the operator who could not get in, and what they had asked for.

use super::Connections;
use crate::rooms::wire::{ErrorCode, Operation, ServerMessage};
use crate::rooms::{JoinAttempt, ServerCloseReason, ServerEvent};
use crate::server::Context;
use crate::server::messages::{ConnKey, Refusal};

/// The names of a join are kept before they are checked, so only this much of each.
const MAX_NAME_BYTES: usize = 64;

impl Connections {
    /// Keeps what a join asks for until it is answered, which may be by another node.
    pub(super) fn note_join(&mut self, conn_key: ConnKey, operation: &Operation) {
        let (game, code, name) = match operation {
            Operation::JoinRoom(it) => (&it.game_name, it.room_code.as_ref(), &it.player_name),
            Operation::JoinAsSpectator(it) => {
                (&it.game_name, Some(&it.room_code), &it.spectator_name)
            }
            _ => return,
        };
        let cut = |text: &String| text[..text.floor_char_boundary(MAX_NAME_BYTES)].into();
        let join = JoinAttempt {
            game: cut(game),
            code: code.map(cut),
            name: cut(name),
        };
        self.pending_joins.insert(conn_key, Box::new(join));
    }

    /// Reports a reply, if it refuses a request to enter.
    pub(super) fn report_reply(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        reply: &ServerMessage,
    ) {
        if let ServerMessage::RoomJoinFailed { reason, error_code }
        | ServerMessage::SpectatorJoinFailed { reason, error_code }
        | ServerMessage::ReconnectionFailed { reason, error_code } = reply
        {
            self.report_refusal(cx, conn_key, *error_code, reason);
        }
    }

    /// Reports a close, if it keeps a client from entering.
    pub(super) fn report_close(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        refusal: &Refusal,
        reason: ServerCloseReason,
    ) {
        use ServerCloseReason::{AuthTimeout, Refused, TooManyConnections};
        if matches!(reason, TooManyConnections | Refused | AuthTimeout)
            || self.pending_joins.contains_key(&conn_key)
        {
            self.report_refusal(cx, conn_key, refusal.code, &refusal.text);
        }
    }

    pub(super) fn report_refusal(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        code: ErrorCode,
        reason: &str,
    ) {
        if let Some(conn) = self.open.get(conn_key.0) {
            cx.report(ServerEvent::Refused {
                remote: conn.remote,
                code,
                reason: reason.into(),
                join: self.pending_joins.remove(&conn_key),
            });
        }
    }
}
