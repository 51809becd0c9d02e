//! Readiness, the start and end of a match, and authority.

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::backend::RoomChange;
use crate::rooms::wire::{LobbyState, PeerConnection, ServerMessage};
use crate::server::messages::{Checked, Notice, ensure};

impl Room {
    pub fn set_ready(&mut self, cx: &mut RoomContext<'_>, seat: usize, ready: bool) -> Checked {
        self.check_not_started()?;
        self.players[seat].record.ready = ready;
        self.unready_the_absent();
        self.announce_lobby(cx);
        Ok(())
    }

    pub fn announce_lobby(&mut self, cx: &mut RoomContext<'_>) {
        let ready_players = self.ready_players();
        let all_ready = ready_players.len() == self.players.len();
        let lobby_state = LobbyState::Lobby;
        self.announce(
            cx,
            None,
            ServerMessage::LobbyStateChanged {
                lobby_state,
                ready_players,
                all_ready,
            },
        );
    }

    /// `force` does not wait for the unready.
    pub fn start(&mut self, cx: &mut RoomContext<'_>, seat: usize, force: bool) -> Checked {
        self.check_not_started()?;
        let may_start = self.check_authority(seat).is_ok() || self.authority.is_none() && !force;
        ensure!(
            may_start,
            GameStartForbidden,
            "only the room's host or authority may start the game"
        );
        let all_ready = self.players.iter().all(|seated| seated.record.ready);
        ensure!(
            all_ready || force,
            GameStartNotReady,
            "not every player is ready"
        );
        self.unready_the_absent();
        self.shared.info.matches = self.shared.info.matches.wrapping_add(1);
        self.shared.info.started_at_us = Some(self.time_us(cx));
        self.share_info(cx);
        let relay_type = cx.config.relay_types.label_of(&self.game);
        let describe = |seated: &SeatedPlayer| PeerConnection {
            player_id: seated.record.id,
            player_name: seated.record.name.as_str().into(),
            is_authority: self.is_authority(seated),
            relay_type: relay_type.into(),
            connection_info: seated.connection_info.clone(),
        };
        let peer_connections = self.players.iter().map(describe).collect();
        cx.multicast(
            self.everyone_but(None),
            Notice::Event(ServerMessage::GameStarting { peer_connections }),
        );
        self.choose_plan(cx);
        Ok(())
    }

    /// Returns everyone to the lobby. Clients keep their links until the next plan.
    pub fn end(&mut self, cx: &mut RoomContext<'_>) -> Checked {
        ensure!(
            self.plan.take().is_some(),
            InvalidRoomState,
            "no match is running"
        );
        self.shared.info.started_at_us = None;
        self.share_info(cx);
        self.players
            .iter_mut()
            .for_each(|seated| seated.record.ready = false);
        self.unready_the_absent();
        self.announce_lobby(cx);
        self.report(cx, RoomChange::MatchEnded);
        Ok(())
    }

    fn check_not_started(&self) -> Checked {
        ensure!(
            self.plan.is_none(),
            InvalidRoomState,
            "the game has started already"
        );
        Ok(())
    }

    /// They agreed to a lobby that has since changed.
    fn unready_the_absent(&mut self) {
        self.absences
            .records_mut()
            .for_each(|record| record.ready = false);
    }

    /// The caller announces it.
    pub fn set_authority(&mut self, seat: usize, claim: bool) -> Checked {
        let seated = &self.players[seat];
        ensure!(
            self.supports_authority,
            AuthorityNotSupported,
            "this room has no authority"
        );
        ensure!(
            !claim || self.authority.is_none(),
            AuthorityConflict,
            "authority is held already"
        );
        ensure!(
            claim || self.is_authority(seated),
            AuthorityDenied,
            "only the authority can release it"
        );
        self.authority = claim.then_some(seated.record.id);
        Ok(())
    }

    pub fn request_authority(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        claim: bool,
    ) -> Checked {
        self.set_authority(seat, claim)?;
        let granted = ServerMessage::AuthorityResponse {
            granted: true,
            reason: None,
            error_code: None,
        };
        cx.tell(self.players[seat].conn, granted);
        self.announce_authority(cx);
        Ok(())
    }

    /// The checkpoint goes first. The host has it already.
    pub fn announce_authority(&mut self, cx: &mut RoomContext<'_>) {
        let authority_player = self.authority;
        let changed = |you_are_authority| ServerMessage::AuthorityChanged {
            authority_player,
            you_are_authority,
        };
        let authority = self.players.iter().find(|seated| self.is_authority(seated));
        let conn = authority.and_then(|seated| seated.conn);
        if authority.is_some_and(|seated| !self.is_host(seated)) {
            self.send_checkpoint(cx, conn);
        }
        cx.tell(conn, changed(true));
        self.announce(cx, conn, changed(false));
    }
}
