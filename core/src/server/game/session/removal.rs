//! What the operator does to a session.

use super::SeatRef;
use crate::collections::Key;
use crate::neon::Departure;
use crate::neon::wire::HOST;
use crate::server::game::{GameContext, Games};

impl Games {
    /// Ends a host's session. Returns whether there was one.
    pub fn end_session(&mut self, cx: &mut GameContext<'_>, id: i32) -> bool {
        let key = self.directory.sessions.get(&id).copied();
        key.inspect(|&key| self.shut_down_session(cx, key, Departure::Removed))
            .is_some()
    }

    /// Returns how many seats it looked at.
    pub(in crate::server::game) fn remove_banned_peers(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
    ) -> usize {
        let Some(session) = self.table.session(key) else {
            return 0;
        };
        let (unix_time, seats) = (cx.clock.at(cx.now), session.seats());
        let banned = seats.iter().filter(|seat| {
            let address = seat.peer.remote().ip().into();
            self.bans.check_address(unix_time, address).is_err()
        });
        let banned: Vec<u8> = banned.map(|seat| seat.id).collect();
        let (count, has_host) = (seats.len(), !session.belongs_to_room());
        if has_host && banned.contains(&HOST) {
            self.shut_down_session(cx, key, Departure::Removed);
            return count;
        }
        for id in banned {
            let session = self.table.session_mut(key).filter(|_| has_host);
            // The protocol has no kick, so the client is told that its host has gone.
            if let Some(seat) = session.and_then(|it| it.seat_mut(id)) {
                self.relay.out.notice(cx, seat, HOST);
            }
            self.unseat(cx, SeatRef { session: key, id }, Departure::Removed);
        }
        count
    }
}
