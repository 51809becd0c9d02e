//! A member's numbered requests, each of which takes effect once however often it is sent.

use serde::{Deserialize, Serialize};

use super::state::Room;
use super::{Requester, RoomContext};
use crate::rooms::wire::{ErrorCode, MAX_OPEN_REQUESTS, Request};
use crate::server::messages::{Checked, Refusal};

/// The outcomes of the requests that a member may still repeat.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct RequestLog {
    latest: u32,
    /// All others up to `latest` succeeded.
    refused: Vec<(u32, Refusal)>,
}

impl RequestLog {
    pub const EMPTY: Self = Self {
        latest: 0,
        refused: Vec::new(),
    };

    pub fn is_empty(&self) -> bool {
        self.latest == 0 && self.refused.is_empty()
    }

    fn outcome_of(&self, id: u32) -> Option<Checked> {
        let refusal = self.refused.iter().find(|(refused, _)| *refused == id);
        (id <= self.latest).then(|| refusal.map_or(Ok(()), |(_, refusal)| Err(refusal.clone())))
    }

    fn record(&mut self, id: u32, outcome: &Checked) {
        self.latest = id;
        self.refused
            .retain(|(old, _)| id.wrapping_sub(*old) < MAX_OPEN_REQUESTS);
        self.refused
            .extend(outcome.clone().err().map(|refusal| (id, refusal)));
    }
}

impl Room {
    pub(super) fn answer_request(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        id: u32,
        request: Request,
    ) {
        // Frequent checkpoints do not wait for the store: the next replaces one that a crash loses.
        let is_awaited = !(matches!(request, Request::SaveCheckpoint(_))
            && cx.now < self.members.frequent_until);
        let seated = &self.players[seat];
        let (player, conn) = (seated.record.id, seated.conn);
        let outcome = seated
            .record
            .member
            .requests
            .outcome_of(id)
            .unwrap_or_else(|| {
                let outcome = self.carry_out(cx, seat, request);
                // A kick may have moved the seats.
                if let Some(seat) = self.seat_with_id(player) {
                    self.players[seat]
                        .record
                        .member
                        .requests
                        .record(id, &outcome);
                }
                outcome
            });
        let response = Refusal::response(id, outcome);
        match conn.filter(|_| is_awaited) {
            Some(conn) => cx.confirm(
                self,
                Requester {
                    conn,
                    operation: None,
                },
                response,
            ),
            None => cx.tell(conn, response),
        }
    }

    fn carry_out(&mut self, cx: &mut RoomContext<'_>, seat: usize, request: Request) -> Checked {
        match request {
            Request::SetReady(ready) => self.set_ready(cx, seat, ready),
            Request::SetAuthority(claim) => {
                self.set_authority(seat, claim)?;
                self.announce_authority(cx);
                Ok(())
            }
            Request::Start { force } => self.start(cx, seat, force),
            Request::SaveCheckpoint(state) => self.save_checkpoint(cx, seat, state),
            Request::TransferHost { player_id } => self.transfer_host(cx, seat, player_id),
            Request::Kick { player_id, reason } => {
                self.check_may_remove(seat, player_id)?;
                self.kick(cx, player_id, ErrorCode::Kicked, reason)
            }
            Request::Ban {
                player_id,
                reason,
                address,
            } => {
                self.check_may_remove(seat, player_id)?;
                self.ban(cx, Some(seat), player_id, reason, address)
            }
            Request::Unban { player_id } => self
                .check_authority(seat)
                .map(|()| self.bans.lift(player_id)),
            Request::RegenerateCode => self
                .check_authority(seat)
                .and_then(|()| self.regenerate_code(cx)),
            Request::SetPassword(password) => self
                .check_authority(seat)
                .and_then(|()| self.set_password(password)),
            Request::SetPlayerProperties(write) => {
                self.charge_write(cx, seat)?;
                self.write_properties(cx, Some(seat), &write)
            }
            Request::SetProperties(write) => {
                self.check_authority(seat)?;
                self.charge_write(cx, seat)?;
                self.write_properties(cx, None, &write)
            }
            Request::SetOptions(options) => {
                self.check_authority(seat)?;
                self.charge_write(cx, seat)?;
                self.set_options(cx, options)
            }
            Request::End => self.check_authority(seat).and_then(|()| self.end(cx)),
        }
    }
}
