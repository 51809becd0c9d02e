use crate::rooms::wire::{
    IceServer, LobbyState, Player, Reconnect, RelayRoster, RelayTicket, ServerMessage, SessionPlan,
    Snapshot, Spectator, SpectatorSnapshot, Uuid,
};

/// A room as its snapshot and the events since describe it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoomView {
    /// The room's id.
    pub id: Uuid,
    /// The code that others join with, as this client last heard it.
    pub code: String,
    /// This client's id.
    pub me: Uuid,
    /// Whether this client only watches.
    pub spectating: bool,
    /// Whether the game has started.
    pub started: bool,
    /// The seated players.
    pub players: Vec<Player>,
    /// The spectators.
    pub spectators: Vec<Spectator>,
    /// ICE servers to gather candidates with before any plan.
    pub ice_servers: Vec<IceServer>,
    /// The plan in force.
    pub plan: Option<SessionPlan>,
    /// Admission to the room's Neon session.
    pub ticket: Option<RelayTicket>,
    /// Who is in that session.
    pub relay_roster: Option<RelayRoster>,
    token: Option<crate::config::Secret>,
}

impl RoomView {
    /// The seated player with this id.
    pub fn player(&self, id: Uuid) -> Option<&Player> {
        self.players.iter().find(|player| player.id == id)
    }

    /// The player who holds authority.
    pub fn authority(&self) -> Option<Uuid> {
        let authority = self.players.iter().find(|player| player.is_authority);
        authority.map(|player| player.id)
    }

    pub(super) fn playing(snapshot: Snapshot) -> Self {
        Self {
            id: snapshot.room_id,
            code: snapshot.room_code,
            me: snapshot.player_id,
            spectating: false,
            started: snapshot.lobby_state == LobbyState::Finalized,
            players: snapshot.current_players,
            spectators: snapshot.current_spectators,
            ice_servers: snapshot.ice_servers,
            plan: None,
            ticket: None,
            relay_roster: None,
            token: snapshot.reconnection_token.map(Into::into),
        }
    }

    pub(super) fn watching(snapshot: SpectatorSnapshot) -> Self {
        Self {
            id: snapshot.room_id,
            code: snapshot.room_code,
            me: snapshot.spectator_id,
            spectating: true,
            started: snapshot.lobby_state == LobbyState::Finalized,
            players: snapshot.current_players,
            spectators: snapshot.current_spectators,
            ice_servers: Vec::new(),
            plan: None,
            ticket: None,
            relay_roster: None,
            token: None,
        }
    }

    /// The request that brings this seat back on a new socket.
    pub(super) fn reconnect(&self) -> Option<Reconnect> {
        Some(Reconnect {
            player_id: self.me,
            room_id: self.id,
            auth_token: self.token.as_ref()?.expose().into(),
        })
    }

    pub(super) fn apply(&mut self, message: &ServerMessage) {
        use ServerMessage::*;
        match message {
            PlayerJoined { player } | PlayerReconnected { player, .. } => {
                self.players.retain(|seated| seated.id != player.id);
                self.players.push(player.clone());
            }
            PlayerLeft { player_id, .. } => {
                self.players.retain(|player| player.id != *player_id);
                if let Some(plan) = &mut self.plan {
                    plan.peers.retain(|peer| peer.player_id != *player_id);
                }
            }
            AuthorityChanged {
                authority_player, ..
            } => {
                for player in &mut self.players {
                    player.is_authority = Some(player.id) == *authority_player;
                }
            }
            LobbyStateChanged { ready_players, .. } => {
                for player in &mut self.players {
                    player.is_ready = ready_players.contains(&player.id);
                }
            }
            GameStarting { .. } => self.started = true,
            NewSpectatorJoined { spectator, .. } => self.spectators.push(spectator.clone()),
            SpectatorDisconnected { spectator_id, .. } => {
                self.spectators
                    .retain(|spectator| spectator.id != *spectator_id);
            }
            RoomCodeRegenerated { room_code } => self.code.clone_from(room_code),
            SessionPlan(plan) => self.plan = Some((**plan).clone()),
            RelayTicket(ticket) => self.ticket = Some(ticket.clone()),
            RelayRoster(roster) => self.relay_roster = Some(roster.clone()),
            _ => {}
        }
    }
}
