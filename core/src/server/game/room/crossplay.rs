//! The room's Neon session and its checkpoint. A holder is a seated player with `crossplay`.

use super::RoomContext;
use super::state::{Member, Room};
use crate::rooms::wire::{Json, RelayPeer, RelayRoster, RelayTicket, ServerMessage};
use crate::server::messages::{Checked, ConnKey, Notice};

const FIRST_CLIENT_ID: u8 = 2;
const LAST_CLIENT_ID: u8 = 254;

#[derive(Default)]
pub(crate) struct Crossplay {
    /// While the room has holders.
    pub session: Option<i32>,
    /// The host that holders were last told of, unless the holders have changed since.
    shared_host: Option<u8>,
    /// Ids are given in turn, so that a newcomer is not taken for a player who has just left.
    last_client_id: u8,
    checkpoint: Option<Json>,
}

impl Room {
    /// The holders in the order of joining, with their client ids.
    pub fn holders(&self) -> impl Iterator<Item = (&Member, u8)> {
        let holders = self
            .players
            .iter()
            .filter(|member| member.profile.has_crossplay());
        holders.filter_map(|member| Some((member, member.person.client_id?)))
    }

    /// Gives a holder its ticket.
    pub fn admit_to_session(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        let member = &self.players[seat];
        if !member.profile.has_crossplay() {
            return;
        }
        let (conn, encrypted) = (member.conn, member.profile.encrypted);
        let Some(client_id) = member.person.client_id.or_else(|| self.take_client_id()) else {
            return;
        };
        self.players[seat].person.client_id = Some(client_id);
        let session_id = cx.games.open_room_session(self.key);
        self.crossplay.session = Some(session_id);
        let ticket = RelayTicket {
            session_id,
            client_id,
            token: cx.games.issue_ticket(self.key, client_id, encrypted),
            udp_host: None,
            udp_port: None,
            dtls: false,
            certificate_sha256: None,
        };
        cx.tell(conn, ServerMessage::RelayTicket(ticket));
        self.crossplay.shared_host = None;
        self.share_roster(cx);
    }

    /// The next id that nobody has, or failing that, the id of the player absent longest.
    fn take_client_id(&mut self) -> Option<u8> {
        let mut taken = [false; 256];
        let seated = self.players.iter().map(|member| member.person.client_id);
        let absent = self.absences.people_mut().map(|person| person.client_id);
        seated
            .chain(absent)
            .flatten()
            .for_each(|id| taken[usize::from(id)] = true);
        let next = self
            .crossplay
            .last_client_id
            .saturating_add(1)
            .max(FIRST_CLIENT_ID);
        let mut in_turn = (next..=LAST_CLIENT_ID).chain(FIRST_CLIENT_ID..next);
        let free = in_turn.find(|&id| !taken[usize::from(id)]);
        let id = free.or_else(|| {
            self.absences
                .people_mut()
                .find_map(|person| person.client_id.take())
        })?;
        self.crossplay.last_client_id = id;
        Some(id)
    }

    /// Takes the departure of a player, which had `client_id` if it was a holder.
    pub fn revoke_from_session(&mut self, cx: &mut RoomContext<'_>, client_id: Option<u8>) {
        let Some(client_id) = client_id else {
            return;
        };
        let (games, cx) = &mut cx.split();
        games.revoke_ticket(cx, self.key, client_id);
        self.crossplay.shared_host = None;
        if self.holders().next().is_none() {
            games.close_session(cx, self.key);
            self.crossplay.session = None;
        }
    }

    /// Tells the session and the holders who is in it and who is its host, if that has changed.
    pub fn share_roster(&mut self, cx: &mut RoomContext<'_>) {
        let host = self
            .holders()
            .min_by_key(|(member, _)| !self.is_authority(member));
        let Some((_, host)) = host else {
            return;
        };
        if self.crossplay.shared_host.replace(host) == Some(host) {
            return;
        }
        cx.games.set_acting_host(self.key, host);
        let peers = self.holders().map(|(member, client_id)| RelayPeer {
            player_id: member.person.id,
            client_id,
            epoch: 1,
            away: false,
        });
        let roster = ServerMessage::RelayRoster(RelayRoster {
            host,
            room_code: self.code.clone(),
            peers: peers.collect(),
        });
        cx.multicast(
            self.holders().map(|(member, _)| member.conn),
            Notice::Event(roster),
        );
    }

    pub fn set_checkpoint(&mut self, cx: &RoomContext<'_>, seat: usize, state: Json) -> Checked {
        self.check_authority(seat)?;
        self.spend_bytes(cx, state.as_str().len())?;
        self.crossplay.checkpoint = Some(state);
        Ok(())
    }

    /// The gate keeps it from a new authority that is not a holder.
    pub fn hand_over_checkpoint(&self, cx: &mut RoomContext<'_>, authority: ConnKey) {
        if let Some(state) = self.crossplay.checkpoint.clone() {
            cx.tell(authority, ServerMessage::RoomState { state });
        }
    }
}
