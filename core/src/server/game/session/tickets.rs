//! Sessions that belong to rooms: the server admits to them, by ticket.

use super::SeatRef;
use super::seat::Credit;
use super::state::{Grant, Session};
use crate::Peer;
use crate::collections::Key;
use crate::neon::Departure;
use crate::neon::Refusal;
use crate::server::game::GameContext;
use crate::server::game::Games;

impl Games {
    /// Gives a room's game a session, unless it has one, and returns that session's id.
    pub fn open_room_session(&mut self, key: Key) -> i32 {
        if let Some(session) = self.table.session(key) {
            return session.id;
        }
        loop {
            let id = self.draw_room_session_id();
            if self.directory.sessions.get(&id).is_none() {
                self.add_session(key, Session::new(id));
                return id;
            }
        }
    }

    /// Returns the token that takes `client`'s seat, over encrypted paths only if `encrypted`.
    /// Earlier tokens for the seat are void.
    pub fn issue_ticket(&mut self, key: Key, client: u8, encrypted: bool) -> u64 {
        let token = self.random.u64();
        if let Some(session) = self.table.session_mut(key) {
            session.set_grant(Grant::new(client, token, None).with_encryption(encrypted));
        }
        token
    }

    /// Voids the seat, and tells the rest of the session that `client` left.
    pub fn revoke_ticket(&mut self, cx: &mut GameContext<'_>, key: Key, client: u8) {
        let at = SeatRef {
            session: key,
            id: client,
        };
        self.unseat(cx, at, Departure::Left);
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

    /// Seats the holder of a ticket, or moves it to a new path. The room has already applied its limits.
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
        if grant.is_current(token) {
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
