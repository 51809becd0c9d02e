//! Whether a room has a seat for a player: those taken, those held and those reserved.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RoomContext;
use super::entry::seats_allowed;
use super::state::{PlayerRecord, Room};
use crate::collections::Empty;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{ErrorCode, Uuid};
use crate::server::directory::public::PartyId;
use crate::server::identity::Identity;
use crate::server::messages::{Checked, Departure, Joiner, Refusal, ensure};

const PARTY_HOLD_US: u64 = 30_000_000;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Reservations {
    /// Each has a seat for as long as the room lasts.
    pub users: Vec<SmolStr>,
    pub parties: Vec<PartySeats>,
}

impl Empty for Reservations {
    const EMPTY: &Self = &Self {
        users: Vec::new(),
        parties: Vec::new(),
    };

    fn is_empty(&self) -> bool {
        self.users.is_empty() && self.parties.is_empty()
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct PartySeats {
    pub id: PartyId,
    /// The seats are given up if this player leaves.
    reserved_by: Uuid,
    /// Never 0.
    seats: u8,
    /// On the room's clock.
    until_us: u64,
}

impl Room {
    /// Those who are seated, and the absent whose seats are held.
    fn occupants(&self, cx: &RoomContext<'_>) -> impl Iterator<Item = &PlayerRecord> {
        let seated = self.players.iter().map(|seated| &seated.record);
        seated.chain(self.absences.holding_seats(cx.now))
    }

    pub(super) fn seats_taken(&self, cx: &RoomContext<'_>) -> usize {
        let Reservations { users, parties } = &*self.reservations;
        let awaited = users.iter().filter(|user| !self.has_user(cx, user));
        let parties = parties.iter().map(|party| usize::from(party.seats));
        self.occupants(cx).count() + awaited.count() + parties.sum::<usize>()
    }

    fn has_user(&self, cx: &RoomContext<'_>, user: &str) -> bool {
        self.occupants(cx).any(|it| it.identity.is_user(user))
    }

    /// The player whose seat a join as `identity` takes.
    pub(super) fn replaced_by(&self, cx: &RoomContext<'_>, identity: &Identity) -> Option<Uuid> {
        let mut replaced = self
            .occupants(cx)
            .filter(|it| identity.replaces(&it.identity));
        replaced.next().map(|it| it.id)
    }

    /// Whether one of the seats that count as taken is for this player.
    pub(super) fn keeps_seat_for(&self, cx: &RoomContext<'_>, joiner: &Joiner) -> bool {
        let (identity, Reservations { users, parties }) = (&joiner.identity, &*self.reservations);
        self.occupants(cx)
            .any(|it| it.id == joiner.player || identity.replaces(&it.identity))
            || users
                .iter()
                .any(|user| identity.is_user(user) && !self.has_user(cx, user))
            || joiner
                .party
                .is_some_and(|(id, _)| parties.iter().any(|it| it.id == id))
    }

    pub(super) fn check_space(&self, cx: &RoomContext<'_>, joiner: &Joiner) -> Checked {
        if self.keeps_seat_for(cx, joiner) {
            return Ok(());
        }
        let seats = self.max_players.min(seats_allowed(cx.config, &self.app));
        let free = usize::from(seats).saturating_sub(self.seats_taken(cx));
        let needed = joiner.party.map_or(1, |(_, size)| size);
        ensure!(free > 0, RoomFull, "all {seats} seats are taken");
        ensure!(
            free >= needed.into(),
            RoomFull,
            "the party needs {needed} seats, and the room has {free} free"
        );
        Ok(())
    }

    pub(super) fn check_lock(&self, cx: &RoomContext<'_>, joiner: &Joiner) -> Checked {
        if !self.shared.info.locked || self.is_abandoned() || self.keeps_seat_for(cx, joiner) {
            return Ok(());
        }
        let code = match joiner.profile.has_crossplay() {
            true => ErrorCode::RoomLocked,
            false => ErrorCode::RoomFull,
        };
        Err(Refusal::new(code, "the room is locked"))
    }

    /// Frees the seat that is kept for a newcomer, or reserves those of the rest of its party.
    pub(super) fn claim_seat(&mut self, cx: &mut RoomContext<'_>, joiner: &Joiner) {
        if let Some((id, size)) = joiner.party {
            let (is_kept, now) = (self.keeps_seat_for(cx, joiner), self.time_us(cx));
            let parties = &mut self.reservations.parties;
            match parties.iter_mut().find(|party| party.id == id) {
                Some(party) => party.seats -= 1,
                // Nobody has checked that there are seats for the rest.
                None if is_kept => {}
                None => parties.push(PartySeats {
                    id,
                    reserved_by: joiner.player,
                    seats: size.saturating_sub(1),
                    until_us: now.saturating_add(PARTY_HOLD_US),
                }),
            }
            parties.retain(|party| party.seats > 0);
            self.listing.is_stale = true;
        }
        let identity = &joiner.identity;
        if let Some(seat) = self
            .players
            .iter()
            .position(|it| identity.replaces(&it.record.identity))
        {
            self.expel(cx, seat, ServerCloseReason::Replaced, None);
            self.depart(cx, seat, Departure::Final, None);
        }
        self.absences.forget(cx, self.key, |absent| {
            identity.replaces(&absent.record.identity)
        });
    }

    /// It needs no timer: a room whose party waits has a member, and so is called every few seconds.
    pub(super) fn release_party_seats(&mut self, cx: &RoomContext<'_>) {
        if self.reservations.parties.is_empty() {
            return;
        }
        let (now, players, parties) = (
            self.time_us(cx),
            &self.players,
            &mut self.reservations.parties,
        );
        let before = parties.len();
        parties.retain(|party| {
            now < party.until_us && players.iter().any(|it| it.record.id == party.reserved_by)
        });
        self.listing.is_stale |= parties.len() != before;
    }
}
