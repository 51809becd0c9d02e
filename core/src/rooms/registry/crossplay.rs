//! The room's Neon session and its checkpoint. A holder is a seated player with `crossplay`.

use super::Env;
use super::room::{Member, Room};
use crate::rooms::link::{Checked, Link, Notice};
use crate::rooms::wire::{Json, RelayPeer, RelayRoster, RelayTicket, ServerMessage};

const FIRST_CLIENT_ID: u8 = 2;
const LAST_CLIENT_ID: u8 = 254;

#[derive(Default)]
pub(super) struct Crossplay {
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
    pub fn admit_to_session(&mut self, env: &mut Env<'_, '_, '_>, seat: usize) {
        let member = &self.players[seat];
        if !member.profile.has_crossplay() {
            return;
        }
        let link = member.link;
        let Some(client_id) = member.person.client_id.or_else(|| self.take_client_id()) else {
            return;
        };
        self.players[seat].person.client_id = Some(client_id);
        let session_id = *self
            .crossplay
            .session
            .get_or_insert_with(|| env.cx.sessions.open());
        let ticket = RelayTicket {
            session_id,
            client_id,
            token: env.cx.sessions.issue(session_id, client_id),
            udp_host: None,
            udp_port: None,
            dtls: false,
            certificate_sha256: None,
        };
        env.tell(link, ServerMessage::RelayTicket(ticket));
        self.crossplay.shared_host = None;
        self.share_roster(env);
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
    pub fn revoke_from_session(&mut self, env: &mut Env<'_, '_, '_>, client_id: Option<u8>) {
        let (Some(session), Some(client_id)) = (self.crossplay.session, client_id) else {
            return;
        };
        let cx = &mut *env.cx;
        cx.sessions.revoke(cx.now, session, client_id, cx.actions);
        self.crossplay.shared_host = None;
        if self.holders().next().is_none() {
            cx.sessions.close(session);
            self.crossplay.session = None;
        }
    }

    /// Tells the session and the holders who is in it and who is its host, if that has changed.
    pub fn share_roster(&mut self, env: &mut Env<'_, '_, '_>) {
        let host = self
            .holders()
            .min_by_key(|(member, _)| !self.is_authority(member));
        let (Some(session), Some((_, host))) = (self.crossplay.session, host) else {
            return;
        };
        if self.crossplay.shared_host.replace(host) == Some(host) {
            return;
        }
        env.cx.sessions.set_host(session, host);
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
        env.multicast(
            self.holders().map(|(member, _)| member.link),
            Notice::Event(roster),
        );
    }

    pub fn set_checkpoint(&mut self, env: &Env<'_, '_, '_>, seat: usize, state: Json) -> Checked {
        self.check_authority(seat)?;
        self.spend_bytes(env, state.as_str().len())?;
        self.crossplay.checkpoint = Some(state);
        Ok(())
    }

    /// The gate keeps it from a new authority that is not a holder.
    pub fn hand_over_checkpoint(&self, env: &mut Env<'_, '_, '_>, authority: Link) {
        if let Some(state) = self.crossplay.checkpoint.clone() {
            env.tell(authority, ServerMessage::RoomState { state });
        }
    }
}
