//! Sessions that belong to rooms: the server admits to them, by ticket.

use super::seat::Credit;
use super::session::{Grant, Session};
use super::{Departure, Io, Refusal, Relay, SeatRef};
use crate::Peer;
use crate::collections::Key;

impl Relay {
    pub fn open_room_session(&mut self) -> i32 {
        loop {
            let id = self.draw_room_session_id();
            if self.ids.get(&id).is_none() {
                self.open_session(id);
                return id;
            }
        }
    }

    pub fn issue_ticket(&mut self, session: i32, client: u8) -> u64 {
        let token = self.random.u64();
        if let Some((_, session)) = self.session_mut(session) {
            session.set_grant(Grant::new(client, token, None));
        }
        token
    }

    pub fn revoke_ticket(&mut self, io: &mut Io<'_, '_>, session: i32, client: u8) {
        let Some((key, session)) = self.session_mut(session) else {
            return;
        };
        session.remove_grant(client);
        self.depart(
            io,
            SeatRef {
                session: key,
                id: client,
            },
            Departure::Left,
        );
        for seat in self
            .sessions
            .get_mut(key)
            .into_iter()
            .flat_map(Session::seats_mut)
        {
            self.out.notice(io, seat, client);
        }
    }

    pub fn set_acting_host(&mut self, session: i32, client: u8) {
        if let Some((_, session)) = self.session_mut(session) {
            session.acting_host = client;
        }
    }

    pub fn close_room_session(&mut self, io: &mut Io<'_, '_>, session: i32) {
        if let Some(&key) = self.ids.get(&session) {
            self.close_session(io, key);
        }
    }

    /// Seats the holder of a ticket, or moves it to a new path. The room has already applied its limits.
    pub(super) fn redeem(
        &mut self,
        io: &mut Io<'_, '_>,
        from: Peer,
        (session, client): (i32, u8),
        token: u64,
        len: usize,
    ) -> Result<(), Refusal> {
        let (key, session) = self.session_mut(session).ok_or(Refusal::BadTicket)?;
        let mut grant = *session
            .grant(client)
            .filter(|grant| grant.matches(token))
            .ok_or(Refusal::BadTicket)?;
        if self.downgrades(&grant, &from) {
            return Err(Refusal::EncryptionRequired);
        }
        if grant.is_current(token) {
            grant = Grant::new(client, self.random.u64(), Some(token));
        }
        let seat = self.new_seat(io, client, from, Credit::for_request(len));
        self.seat(io, key, seat, grant);
        Ok(())
    }

    fn session_mut(&mut self, id: i32) -> Option<(Key, &mut Session)> {
        let key = *self.ids.get(&id)?;
        Some((key, self.sessions.get_mut(key)?))
    }
}
