//! Sessions that belong to rooms: the server admits to them, by ticket.

use super::SeatRef;
use super::seat::Credit;
use super::state::{Grant, Session};
use crate::collections::Key;
use crate::neon::{Departure, Refusal};
use crate::rooms::wire::Uuid;
use crate::server::game::{GameContext, Games};
use crate::{GameId, Peer, Time};

impl Games {
    /// Draws the id of a new room, and so of its game.
    pub fn draw_room_id(&mut self) -> Uuid {
        let mut game = self.directory.reserved_id.take();
        loop {
            match game.filter(|game| self.directory.sessions.get(&game.0).is_none()) {
                Some(game) => return self.directory.room_id(game, &mut self.random),
                None => game = Some(GameId::draw(&mut self.random)),
            }
        }
    }

    /// Returns the token that takes `client`'s seat, in a session that it opens if need be. Earlier
    /// tokens for the seat are void. With `encrypted`, it works only on an encrypted path.
    pub fn issue_ticket(&mut self, key: Key, session: i32, client: u8, encrypted: bool) -> u64 {
        if self.table.session(key).is_none() {
            self.table.put_session(key, Session::new(session));
        }
        let token = self.random.u64();
        if let Some(session) = self.table.session_mut(key) {
            session.set_grant(Grant::new(client, token, None).with_encryption(encrypted));
        }
        token
    }

    /// When `client` last sent a packet on the path that it has.
    pub fn heard_on_path(&self, key: Key, client: u8) -> Time {
        self.table
            .session(key)
            .map_or(Time::ZERO, |session| session.last_heard(client))
    }

    /// How many packets have come for `client` since it lost its path.
    pub fn missed_by(&self, key: Key, client: u8) -> u32 {
        let grant = self.table.session(key).and_then(|it| it.grant(client));
        grant.map_or(0, |grant| grant.missed)
    }

    /// Has `client`'s next packet fire the game's timer.
    pub fn wake_on_packet(&mut self, key: Key, client: u8) {
        if let Some(seat) = self
            .table
            .session_mut(key)
            .and_then(|it| it.seat_mut(client))
        {
            seat.heard = false;
        }
    }

    /// Voids `client`'s ticket, and leaves it the path that it has.
    pub fn void_ticket(&mut self, key: Key, client: u8) {
        if let Some(session) = self.table.session_mut(key) {
            session.remove_grant(client);
        }
    }

    /// Takes `client`'s path away, and tells nobody.
    pub fn free_path(&mut self, cx: &mut GameContext<'_>, key: Key, client: u8) {
        self.unseat(
            cx,
            SeatRef {
                session: key,
                id: client,
            },
            Departure::Left,
        );
    }

    /// Voids the seat, and tells the rest of the session that `client` left.
    pub fn revoke_ticket(&mut self, cx: &mut GameContext<'_>, key: Key, client: u8) {
        self.free_path(cx, key, client);
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        session.remove_grant(client);
        for seat in session.seats_mut() {
            self.relay.out.notice(cx, seat, client);
        }
    }

    /// Chooses who receives packets addressed to the host.
    pub fn set_acting_host(&mut self, key: Key, client: u8) {
        if let Some(session) = self.table.session_mut(key) {
            session.acting_host = client;
        }
    }

    /// Seats the peer that shows a ticket, or moves its seat to a new path. The room has already applied its limits.
    pub(crate) fn redeem_ticket(
        &mut self,
        cx: &mut GameContext<'_>,
        from: Peer,
        (session, client): (i32, u8),
        token: u64,
        len: usize,
    ) -> Result<(), Refusal> {
        let (key, session) = self.session_with_id(session).ok_or(Refusal::BadTicket)?;
        let mut grant = *session
            .grant(client)
            .filter(|grant| grant.matches(token))
            .ok_or(Refusal::BadTicket)?;
        if grant.is_downgraded_by(&from) {
            return Err(Refusal::EncryptionRequired);
        }
        if grant.is_current(token) || grant.token().is_none() {
            grant =
                Grant::new(client, self.random.u64(), Some(token)).with_encryption(grant.encrypted);
        }
        let seat = self.new_seat(cx, client, from, Credit::for_request(len));
        self.seat_peer(cx, key, seat, grant);
        Ok(())
    }

    fn session_with_id(&mut self, id: i32) -> Option<(Key, &mut Session)> {
        let key = *self.directory.sessions.get(&id)?;
        Some((key, self.table.session_mut(key)?))
    }
}
