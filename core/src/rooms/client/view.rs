use std::collections::BTreeMap;
use std::sync::Arc;

use crate::rooms::wire::{
    IceServer, Json, LobbyState, MemberInfo, Player, Properties, Reconnect, RelayRoster,
    RelayTicket, RoomInfo, ServerMessage, SessionPlan, Snapshot, Spectator, SpectatorSnapshot,
    Uuid,
};

/// A room as its snapshot and the events since describe it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoomView {
    /// The room's id.
    pub id: Uuid,
    /// The code that others join with. Only members and the authority hear of a new one.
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
    /// With `crossplay`: its options, and when its match started.
    pub info: RoomInfo,
    /// With `crossplay`: its properties.
    pub properties: Arc<Properties>,
    /// With `crossplay`: the players who have it, by id.
    pub members: BTreeMap<Uuid, Member>,
    /// How many seats it has. A spectator is not told, and has 0.
    pub max_players: u8,
    token: Option<crate::secret::Secret>,
}

/// What members know of each other, besides what [`Player`] has.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Member {
    /// Its connect token's `sub`, or a value derived from its `identity`.
    pub user: Arc<str>,
    /// Its properties.
    pub properties: Arc<Properties>,
}

impl RoomView {
    /// The seated player with this id.
    pub fn player(&self, id: Uuid) -> Option<&Player> {
        self.players.iter().find(|player| player.id == id)
    }

    /// The member with this id.
    pub fn member(&self, id: Uuid) -> Option<&Member> {
        self.members.get(&id)
    }

    /// Whether this member is not responding, but still has its seat.
    pub fn is_away(&self, id: Uuid) -> bool {
        let mut peers = self.relay_roster.iter().flat_map(|roster| &roster.peers);
        peers.any(|peer| peer.player_id == id && peer.away)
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
            info: RoomInfo::default(),
            properties: Arc::default(),
            members: BTreeMap::new(),
            max_players: snapshot.max_players,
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
            info: RoomInfo::default(),
            properties: Arc::default(),
            members: BTreeMap::new(),
            max_players: 0,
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
                match self
                    .players
                    .iter_mut()
                    .find(|seated| seated.id == player.id)
                {
                    Some(seated) => seated.clone_from(player),
                    None => self.players.push(player.clone()),
                }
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
            RelayRoster(roster) => {
                self.code.clone_from(&roster.room_code);
                let before = self.relay_roster.replace(roster.clone());
                for peer in before.iter().flat_map(|before| &before.peers) {
                    if roster.peers.iter().all(|it| it.player_id != peer.player_id) {
                        self.members.remove(&peer.player_id);
                    }
                }
            }
            Lobby(lobby) => {
                self.set_info(&lobby.info);
                self.properties = Arc::new(object(&lobby.properties));
                self.members = lobby.members.iter().map(member).collect();
            }
            MemberInfo(info) => self.members.extend([member(info)]),
            RoomInfo(info) => self.set_info(info),
            PropertiesChanged { player_id, changes } => {
                let properties = match player_id {
                    Some(id) => self.members.get_mut(id).map(|it| &mut it.properties),
                    None => Some(&mut self.properties),
                };
                if let Some(properties) = properties.map(Arc::make_mut) {
                    properties.extend(object(changes));
                    properties.retain(|_, value| !value.is_null());
                }
            }
            _ => {}
        }
    }

    fn set_info(&mut self, info: &RoomInfo) {
        (self.info, self.started) = (info.clone(), info.started_at_us.is_some());
    }
}

fn member(info: &MemberInfo) -> (Uuid, Member) {
    let (user, properties) = (info.user.as_str().into(), object(&info.properties).into());
    (info.player_id, Member { user, properties })
}

fn object(json: &Json) -> Properties {
    serde_json::from_str(json.as_str()).unwrap_or_default()
}
