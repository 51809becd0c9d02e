//! The room's members, which are its players with `crossplay`: their tickets and their roster.

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::Time;
use crate::rooms::wire::{Json, RelayPeer, RelayRoster, RelayTicket, ServerMessage, Uuid};
use crate::server::directory::GameId;
use crate::server::messages::Notice;

const FIRST_CLIENT_ID: u8 = 2;
const LAST_CLIENT_ID: u8 = 254;
/// What the roster names as the host while there is none.
const NO_HOST: u8 = 0;
const DEFAULT_HOST_TIMEOUT_MS: u32 = 30_000;

/// What a room keeps for its members as a whole.
#[derive(Default)]
pub(super) struct Members {
    pub host: Option<Uuid>,
    /// How long a host whose game is blocked keeps the role.
    pub host_timeout_ms: u32,
    pub last_host: Option<Uuid>,
    /// Until then the last host may believe that it still has the role.
    pub vacant_until: Time,
    /// Whether the last host was also the authority.
    pub heir_gets_authority: bool,
    pub checkpoint: Option<Json>,
    /// A checkpoint that this host saves before then closely follows its last.
    pub frequent_until: Time,
    pub roster_changed: bool,
    pub rosters_sent: u32,
    /// Ids are given in turn, so that a newcomer is not taken for a player who has just left.
    pub last_client_id: u8,
}

impl Members {
    pub fn new(host_timeout_ms: Option<u32>) -> Self {
        Self {
            host_timeout_ms: host_timeout_ms.unwrap_or(DEFAULT_HOST_TIMEOUT_MS),
            ..Self::default()
        }
    }
}

impl Room {
    /// The members in the order of joining, with their client ids.
    pub fn members(&self) -> impl Iterator<Item = (&SeatedPlayer, u8)> {
        let members = self.players.iter().filter(|seated| seated.is_member());
        members.filter_map(|seated| Some((seated, seated.record.client_id?)))
    }

    /// Sends a member what follows its snapshot and comes before the roster.
    pub(super) fn welcome_member(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        let seated = &self.players[seat];
        if !seated.is_member() {
            return;
        }
        let (conn, encrypted) = (seated.conn, seated.profile.encrypted);
        let Some(client_id) = seated.record.client_id.or_else(|| self.take_client_id()) else {
            return;
        };
        self.players[seat].record.client_id = Some(client_id);
        let GameId(session_id) = GameId::of(self.id);
        let ticket = RelayTicket {
            session_id,
            client_id,
            token: cx
                .games
                .issue_ticket(self.key, session_id, client_id, encrypted),
            udp_host: None,
            udp_port: None,
            dtls: false,
            certificate_sha256: None,
        };
        cx.tell(conn, ServerMessage::RelayTicket(ticket));
        self.send_lobby(cx, conn);
    }

    /// The next id that nobody has, or failing that, the id of the player absent longest.
    fn take_client_id(&mut self) -> Option<u8> {
        let mut taken = [false; 256];
        let seated = self.players.iter().map(|seated| seated.record.client_id);
        let absent = self.absences.records_mut().map(|record| record.client_id);
        seated
            .chain(absent)
            .flatten()
            .for_each(|id| taken[usize::from(id)] = true);
        let next = self
            .members
            .last_client_id
            .saturating_add(1)
            .max(FIRST_CLIENT_ID);
        let mut in_turn = (next..=LAST_CLIENT_ID).chain(FIRST_CLIENT_ID..next);
        let free = in_turn.find(|&id| !taken[usize::from(id)]);
        let id = free.or_else(|| {
            self.absences
                .records_mut()
                .find_map(|record| record.client_id.take())
        })?;
        self.members.last_client_id = id;
        Some(id)
    }

    /// Takes the departure of the member that had `client_id`.
    pub(super) fn revoke_from_session(&mut self, cx: &mut RoomContext<'_>, client_id: u8) {
        let (games, cx) = &mut cx.split();
        games.revoke_ticket(cx, self.key, client_id);
        self.members.roster_changed = true;
        if self.members().next().is_none() {
            games.close_session(cx, self.key);
        }
    }

    /// Tells the session and the members who is in it and who is its host, if that has changed.
    pub(super) fn share_roster(&mut self, cx: &mut RoomContext<'_>) {
        if std::mem::take(&mut self.members.roster_changed) {
            cx.note_change(self);
            self.members.rosters_sent = self.members.rosters_sent.wrapping_add(1);
            cx.games.set_acting_host(self.key, self.host_client_id());
            cx.multicast(
                self.members().filter_map(|(seated, _)| seated.conn),
                Notice::Event(self.roster()),
            );
            self.send_link_plans(cx, None);
        }
    }

    pub(super) fn roster(&self) -> ServerMessage {
        let peers = self.members().map(|(seated, client_id)| RelayPeer {
            player_id: seated.record.id,
            client_id,
            epoch: seated.stamp.epoch,
            away: seated.is_away(),
        });
        ServerMessage::RelayRoster(RelayRoster {
            host: self.host_client_id(),
            room_code: self.code.clone(),
            peers: peers.collect(),
        })
    }

    pub(super) fn host_client_id(&self) -> u8 {
        let host = self.members().find(|(seated, _)| self.is_host(seated));
        host.map_or(NO_HOST, |(_, client_id)| client_id)
    }
}
