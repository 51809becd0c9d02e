//! Readiness, the start of the game, and authority.

use super::RoomContext;
use super::state::{Member, Room};
use crate::rooms::wire::{LobbyState, PeerConnection, ServerMessage};
use crate::server::messages::{Checked, Notice, ensure};

impl Room {
    pub fn toggle_ready(&mut self, cx: &mut RoomContext<'_>, seat: usize) -> Checked {
        self.check_not_started()?;
        self.players[seat].person.ready ^= true;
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

    pub fn start(&mut self, cx: &mut RoomContext<'_>, seat: usize) -> Checked {
        self.check_not_started()?;
        let may_start = self.authority.is_none() || self.is_authority(&self.players[seat]);
        ensure!(
            may_start,
            GameStartForbidden,
            "only the room's authority may start the game"
        );
        let all_ready = self.players.iter().all(|member| member.person.ready);
        ensure!(all_ready, GameStartNotReady, "not every player is ready");
        self.unready_the_absent();
        let relay_type = cx.config.relay_types.label_of(&self.game);
        let describe = |member: &Member| PeerConnection {
            player_id: member.person.id,
            player_name: member.person.name.as_str().into(),
            is_authority: self.is_authority(member),
            relay_type: relay_type.into(),
            connection_info: member.connection_info.clone(),
        };
        let peer_connections = self.players.iter().map(describe).collect();
        cx.multicast(
            self.everyone_but(None),
            Notice::Event(ServerMessage::GameStarting { peer_connections }),
        );
        self.choose_plan(cx);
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
            .people_mut()
            .for_each(|person| person.ready = false);
    }

    pub fn request_authority(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        claim: bool,
    ) -> Checked {
        let member = &self.players[seat];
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
            claim || self.is_authority(member),
            AuthorityDenied,
            "only its holder can release authority"
        );
        self.authority = claim.then_some(member.person.id);
        cx.tell(
            member.conn,
            ServerMessage::AuthorityResponse {
                granted: true,
                reason: None,
                error_code: None,
            },
        );
        self.announce_authority(cx);
        Ok(())
    }

    /// The checkpoint goes first, so that a new authority has it by the time it must act.
    pub fn announce_authority(&mut self, cx: &mut RoomContext<'_>) {
        let authority_player = self.authority;
        let changed = |you_are_authority| ServerMessage::AuthorityChanged {
            authority_player,
            you_are_authority,
        };
        let holder = self
            .players
            .iter()
            .find(|member| self.is_authority(member))
            .map(|member| member.conn);
        if let Some(conn) = holder {
            self.hand_over_checkpoint(cx, conn);
            cx.tell(conn, changed(true));
        }
        self.announce(cx, holder, changed(false));
        self.share_roster(cx);
    }
}
