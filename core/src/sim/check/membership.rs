//! One member's stay in one room, as the official client would follow it.

use std::collections::{BTreeMap, BTreeSet};

use super::delivery::Stream;
use super::lobby::Lobby;
use super::neon::Seat;
use super::{Verdict, Violation, broken, ensure};
use crate::rooms::wire::{
    Json, LobbyState, Player, RelayRoster, ServerMessage, SessionPlan, Snapshot, SpectatorSnapshot,
    Uuid,
};

#[derive(Default)]
pub(super) struct Membership {
    pub room: Uuid,
    pub me: Uuid,
    pub spectating: bool,
    pub started: bool,
    pub players: BTreeMap<Uuid, Stream>,
    pub spectators: BTreeSet<Uuid>,
    pub authority: Option<Uuid>,
    pub plan: Option<SessionPlan>,
    pub replaced_generations: Vec<Uuid>,
    pub ticket: Option<Seat>,
    pub relay_roster: Option<RelayRoster>,
    pub checkpoint: Option<Json>,
    pub lobby: Option<Lobby>,
    code: String,
    seats: usize,
    /// The last epoch of each player who has left.
    departed: BTreeMap<Uuid, Option<u32>>,
}

impl Membership {
    pub fn playing(snapshot: &Snapshot) -> Result<Self, Violation> {
        let mut membership = Self {
            room: snapshot.room_id,
            me: snapshot.player_id,
            started: snapshot.lobby_state == LobbyState::Finalized,
            spectators: snapshot.current_spectators.iter().map(|it| it.id).collect(),
            seats: snapshot.max_players.into(),
            ..Self::default()
        };
        snapshot
            .current_players
            .iter()
            .try_for_each(|player| membership.add(player))?;
        let knows_itself = membership.players.contains_key(&membership.me)
            && snapshot.is_authority == (membership.authority == Some(membership.me));
        ensure!(
            knows_itself,
            OfficialClient,
            "the player is wrong in its own {snapshot:?}"
        );
        for mark in &snapshot.sender_watermarks {
            let mut stamps = snapshot
                .current_players
                .iter()
                .map(|it| (it.id, it.epoch, it.seq));
            let is_stamp =
                stamps.any(|it| it == (mark.player_id, Some(mark.epoch), Some(mark.seq)));
            ensure!(is_stamp, OfficialClient, "{mark:?} differs from the roster");
        }
        for event in snapshot.missed_events.iter().flatten() {
            ensure!(
                may_be_replayed(event, membership.me),
                OfficialClient,
                "{event:?} was replayed"
            );
        }
        Ok(membership)
    }

    pub fn watching(snapshot: &SpectatorSnapshot) -> Result<Self, Violation> {
        let mut membership = Self {
            room: snapshot.room_id,
            me: snapshot.spectator_id,
            spectating: true,
            started: snapshot.lobby_state == LobbyState::Finalized,
            spectators: snapshot.current_spectators.iter().map(|it| it.id).collect(),
            code: snapshot.room_code.clone(),
            seats: usize::MAX,
            ..Self::default()
        };
        snapshot
            .current_players
            .iter()
            .try_for_each(|player| membership.add(player))?;
        Ok(membership)
    }

    pub fn is_host(&self) -> bool {
        let roster = self.ticket.zip(self.relay_roster.as_ref());
        roster.is_some_and(|((_, id), roster)| roster.host == id)
    }

    fn lobby(&mut self) -> Result<&mut Lobby, Violation> {
        self.lobby
            .as_mut()
            .ok_or_else(|| broken!(Properties, "a change came before the properties"))
    }

    pub fn stream(&mut self, player: Uuid) -> Result<&mut Stream, Violation> {
        let stream = self.players.get_mut(&player);
        stream.ok_or_else(|| {
            broken!(
                OfficialClient,
                "{player} is named, and is not on the roster"
            )
        })
    }

    pub fn apply(&mut self, event: &ServerMessage) -> Verdict {
        use ServerMessage::*;
        match *event {
            PlayerJoined { ref player } => self.add(player)?,
            PlayerReconnected { ref player, .. } => {
                // Among members, a new process replaces the old one without leaving.
                *self.stream(player.id)? = Stream::new(player);
            }
            PlayerLeft {
                player_id,
                epoch,
                final_seq,
            } => {
                self.stream(player_id)?.check_end(epoch, final_seq)?;
                self.players.remove(&player_id);
                self.departed.insert(player_id, epoch);
                self.authority.take_if(|authority| *authority == player_id);
            }
            AuthorityChanged {
                authority_player,
                you_are_authority,
            } => {
                authority_player
                    .map(|player| self.stream(player))
                    .transpose()?;
                let is_me = authority_player == Some(self.me);
                ensure!(
                    you_are_authority == is_me,
                    OfficialClient,
                    "{} got {event:?}",
                    self.me
                );
                self.authority = authority_player;
            }
            LobbyStateChanged {
                ref ready_players, ..
            } => {
                let has_ended = std::mem::take(&mut self.started);
                ensure!(
                    !has_ended || ready_players.is_empty(),
                    Roster,
                    "a player is ready at the end of a match"
                );
            }
            GameStarting { .. } => self.started = true,
            NewSpectatorJoined { ref spectator, .. } => _ = self.spectators.insert(spectator.id),
            SpectatorDisconnected { spectator_id, .. } => _ = self.spectators.remove(&spectator_id),
            _ if self.spectating => {
                return Err(broken!(OfficialClient, "a spectator got {event:?}"));
            }
            SessionPlan(ref plan) => self.adopt(plan)?,
            Signal {
                from, generation, ..
            } => self.check_signal(from, generation)?,
            PeerTransportStatus { peer_id, .. } => {
                self.stream(peer_id)?;
                ensure!(
                    peer_id != self.me,
                    OfficialClient,
                    "{peer_id} got its own status"
                );
            }
            RelayTicket(ref ticket) => self.ticket = Some((ticket.session_id, ticket.client_id)),
            RelayRoster(ref roster) => {
                self.lobby
                    .iter_mut()
                    .try_for_each(|it| it.set_roster(roster))?;
                self.relay_roster = Some(roster.clone());
            }
            Lobby(ref snapshot) => self.lobby = Some(self::Lobby::new(snapshot)?),
            MemberInfo(ref member) => self.lobby()?.add(member)?,
            PropertiesChanged {
                player_id,
                ref changes,
            } => self.lobby()?.change(player_id, changes)?,
            RoomInfo(ref info) => self.lobby()?.info = info.clone(),
            RoomState { ref state } => self.checkpoint = Some(state.clone()),
            _ => return Err(broken!(OfficialClient, "{event:?} is not an event")),
        }
        Ok(())
    }

    pub fn check_end(&self, leave: &ServerMessage) -> Verdict {
        let fits = match leave {
            ServerMessage::SpectatorLeft {
                room_id, room_code, ..
            } => {
                self.spectating
                    && *room_id == self.room
                    && room_code.iter().all(|code| *code == self.code)
            }
            _ => !self.spectating,
        };
        ensure!(
            fits,
            OfficialClient,
            "{leave:?} does not match the snapshot"
        );
        Ok(())
    }

    fn add(&mut self, player: &Player) -> Verdict {
        let id = player.id;
        let is_new = self.players.insert(id, Stream::new(player)).is_none();
        ensure!(is_new, Roster, "{id} joined twice");
        ensure!(
            self.players.len() <= self.seats,
            Seating,
            "{id} is one more than the room seats"
        );
        let is_later = self
            .departed
            .get(&id)
            .is_none_or(|&last| last.is_none() || last < player.epoch);
        ensure!(
            is_later && player.epoch != Some(0),
            OfficialClient,
            "{id} came with epoch {:?}",
            player.epoch
        );
        let is_second = player.is_authority && self.authority.replace(id).is_some();
        ensure!(!is_second, OfficialClient, "{id} is a second authority");
        Ok(())
    }
}

fn may_be_replayed(event: &ServerMessage, me: Uuid) -> bool {
    use ServerMessage::*;
    match event {
        PlayerJoined { player } => player.id != me,
        PlayerLeft { player_id, .. } | PlayerReconnected { player_id, .. } => *player_id != me,
        NewSpectatorJoined { .. }
        | SpectatorDisconnected { .. }
        | LobbyStateChanged { .. }
        | AuthorityChanged { .. } => true,
        _ => false,
    }
}
