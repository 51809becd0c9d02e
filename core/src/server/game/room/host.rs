//! Which member is the host, and the checkpoint that it inherits.

use std::time::Duration;

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::Time;
use crate::rooms::wire::{Json, ServerMessage, Uuid};
use crate::server::messages::{Checked, ConnKey, ensure};

const FREQUENT_CHECKPOINTS: Duration = Duration::from_secs(2);

impl Room {
    pub fn is_host(&self, seated: &SeatedPlayer) -> bool {
        self.members.host == Some(seated.record.id)
    }

    /// The member seated longest that is responding, other than the host. The last host comes last.
    fn heir(&self) -> Option<Uuid> {
        let able = self
            .players
            .iter()
            .filter(|it| it.is_responding_member() && !self.is_host(it));
        able.min_by_key(|it| Some(it.record.id) == self.members.last_host)
            .map(|it| it.record.id)
    }

    /// When the role passes to an heir, if there is one to pass it to.
    pub(super) fn host_deadline(&self) -> Option<Time> {
        self.heir()?;
        let host = self.players.iter().find(|it| self.is_host(it));
        Some(match host.and_then(|it| it.presence.as_ref()) {
            Some(presence) => {
                presence.host_until(Duration::from_millis(self.members.host_timeout_ms.into()))
            }
            None => self.members.vacant_until,
        })
    }

    /// Moves the role if that is due, and sends the roster if it has changed.
    pub(super) fn review_host(&mut self, cx: &mut RoomContext<'_>) {
        let failed = self.members.host;
        let heir = self.heir().filter(|_| self.host_deadline() <= Some(cx.now));
        if let Some(heir) = heir {
            self.appoint_host(cx, heir);
        }
        self.share_roster(cx);
        if let Some(failed) = failed.filter(|_| heir.is_some()) {
            self.plan_without(cx, failed);
        }
    }

    /// Takes the role from a member that is leaving or starting afresh, if it has it. Nobody gets the
    /// role while that member may still believe that it has it.
    pub(super) fn vacate_host(&mut self, cx: &RoomContext<'_>, seat: usize) {
        let seated = &mut self.players[seat];
        let id = seated.record.id;
        if let Some((presence, client_id)) = seated.presence.as_mut().zip(seated.record.client_id)
            && self.members.host.take_if(|host| *host == id).is_some()
        {
            presence.hear(cx.games.heard_on_path(self.key, client_id));
            self.members.last_host = Some(id);
            self.members.vacant_until = presence.lease_ends();
            self.members.heir_gets_authority = self.authority == Some(id);
            self.members.roster_changed = true;
        }
    }

    /// The checkpoint goes first, so that the new host has it by the time it must act.
    fn appoint_host(&mut self, cx: &mut RoomContext<'_>, id: Uuid) {
        let former = self.members.host.replace(id);
        (self.members.roster_changed, self.members.frequent_until) = (true, Time::ZERO);
        let conn = self
            .seat_with_id(id)
            .and_then(|seat| self.players[seat].conn);
        // Otherwise a crash could give the role back to the former host while this one has it.
        cx.note_change(self);
        if let Some(conn) = conn {
            cx.hold_until_saved(self, conn);
        }
        self.send_checkpoint(cx, conn);
        let inherits = std::mem::take(&mut self.members.heir_gets_authority)
            || self.players.iter().all(SeatedPlayer::is_member);
        let takes_authority = match self.authority {
            Some(authority) => Some(authority) == former,
            None => inherits && self.supports_authority,
        };
        if takes_authority {
            self.authority = Some(id);
            self.announce_authority(cx);
        }
    }

    pub(super) fn transfer_host(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        to: Uuid,
    ) -> Checked {
        ensure!(
            self.is_host(&self.players[seat]),
            NotRoomAuthority,
            "only the host may hand its role over"
        );
        self.check_other(seat, to)?;
        let target = self.seat_with_id(to).map(|seat| &self.players[seat]);
        ensure!(
            target.is_some_and(SeatedPlayer::is_responding_member),
            TransferTargetNotFound,
            "the next host must be a member that is responding"
        );
        self.appoint_host(cx, to);
        self.share_roster(cx);
        Ok(())
    }

    pub(super) fn save_checkpoint(
        &mut self,
        cx: &RoomContext<'_>,
        seat: usize,
        state: Json,
    ) -> Checked {
        self.check_authority(seat)?;
        self.spend_bytes(cx, state.as_str().len())?;
        self.members.checkpoint = Some(state);
        self.members.frequent_until = cx.now + FREQUENT_CHECKPOINTS;
        Ok(())
    }

    /// The edge keeps it from a player that is not a member.
    pub(super) fn send_checkpoint(&self, cx: &mut RoomContext<'_>, to: Option<ConnKey>) {
        if let Some(state) = self.members.checkpoint.clone() {
            cx.tell(to, ServerMessage::RoomState { state });
        }
    }
}
