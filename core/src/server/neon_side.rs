//! The relay together with its WebSockets, and what rooms may ask of it.

use super::neon_routes::Routes;
use super::neon_sockets::NeonSockets;
use crate::action::Io;
use crate::neon::{DropReason, Relay};
use crate::room_sessions::RoomSessions;
use crate::{Action, Actions, ConnId, Peer, Time};

/// How many sockets one call may check or close.
const SOCKETS_PER_CALL: usize = 128;

pub(super) struct NeonSide {
    pub relay: Relay,
    pub sockets: NeonSockets,
    /// In a cluster.
    pub routes: Option<Box<Routes>>,
}

impl NeonSide {
    /// Calls the relay, and sends each packet that comes out by its recipient's transport.
    #[inline]
    pub fn with_relay<T>(
        &mut self,
        now: Time,
        actions: &mut Actions<'_>,
        call: impl FnOnce(&mut Relay, &mut Io<'_, '_>) -> T,
    ) -> T {
        let divert = &mut |action: Action<'_>| match (&mut self.routes, action) {
            (Some(routes), Action::Datagram { to, bytes })
                if to.iter().any(|it| it.route().is_some()) =>
            {
                let to = routes.export(&mut Io { now, actions }, to, bytes);
                if !to.is_empty() {
                    self.sockets.divert(Action::Datagram { to, bytes }, actions);
                }
            }
            (_, action) => self.sockets.divert(action, actions),
        };
        let result = call(
            &mut self.relay,
            &mut Io {
                now,
                actions: divert,
            },
        );
        self.note_undelivered(now, actions);
        result
    }

    /// The same for the routes to other nodes, if there are any.
    pub fn with_routes<T>(
        &mut self,
        now: Time,
        actions: &mut Actions<'_>,
        call: impl FnOnce(&mut Routes, &mut Io<'_, '_>) -> T,
    ) -> Option<T> {
        let divert = &mut |action: Action<'_>| self.sockets.divert(action, actions);
        let result = call(
            self.routes.as_mut()?,
            &mut Io {
                now,
                actions: divert,
            },
        );
        self.note_undelivered(now, actions);
        Some(result)
    }

    #[inline]
    fn note_undelivered(&mut self, now: Time, actions: &mut Actions<'_>) {
        while let Some(peer) = self.sockets.found_closed.pop() {
            self.unseat(now, peer, actions);
        }
        for peer in self.sockets.dropped_for.drain(..) {
            self.relay.count_drop(&peer, DropReason::SlowRecipient);
        }
    }

    fn is_seated(relay: &Relay, routes: Option<&Routes>, peer: &Peer) -> bool {
        relay.is_seated(peer) || routes.is_some_and(|routes| routes.is_seated(peer))
    }

    /// Returns whether the socket was a Neon one.
    pub fn handle_close(&mut self, now: Time, conn: ConnId, actions: &mut Actions<'_>) -> bool {
        let Some(peer) = self.sockets.remove(conn) else {
            return false;
        };
        self.unseat(now, peer, actions);
        true
    }

    fn unseat(&mut self, now: Time, peer: Peer, actions: &mut Actions<'_>) {
        self.with_relay(now, actions, |relay, io| relay.handle_peer_gone(io, &peer));
        self.with_routes(now, actions, |routes, io| routes.withdraw(io, &peer));
    }

    pub fn close(
        &mut self,
        now: Time,
        conn: ConnId,
        (code, reason): (u16, &'static str),
        actions: &mut Actions<'_>,
    ) {
        self.sockets.unblock(conn, actions);
        self.handle_close(now, conn, actions);
        actions(Action::Close {
            conn,
            code: Some(code),
            reason,
        });
    }

    pub fn handle_timeout(&mut self, now: Time, shutting_down: bool, actions: &mut Actions<'_>) {
        self.with_relay(now, actions, Relay::handle_timeout);
        // Sockets outlast their seats, so that they carry the goodbyes.
        let closing = shutting_down && self.relay.peers() == 0;
        for _ in 0..SOCKETS_PER_CALL {
            if closing && let Some(conn) = self.sockets.any() {
                self.close(now, conn, (4000, "server_shutdown"), actions);
            } else if self.sockets.poll_timeout().is_none_or(|at| at > now) {
                break;
            } else if let Some(conn) = self.sockets.take_idle(now, |peer| {
                Self::is_seated(&self.relay, self.routes.as_deref(), peer)
            }) {
                self.close(now, conn, (4004, "idle_timeout"), actions);
            }
        }
    }
}

impl RoomSessions for NeonSide {
    fn open(&mut self) -> i32 {
        self.relay.open_room_session()
    }

    fn issue(&mut self, session: i32, client: u8) -> u64 {
        self.relay.issue_ticket(session, client)
    }

    fn revoke(&mut self, now: Time, session: i32, client: u8, actions: &mut Actions<'_>) {
        self.with_relay(now, actions, |relay, io| {
            relay.revoke_ticket(io, session, client)
        });
    }

    fn set_host(&mut self, session: i32, client: u8) {
        self.relay.set_acting_host(session, client);
    }

    fn close(&mut self, session: i32) {
        // A room's session has no applicants to tell, and the time only delays tidying up.
        self.relay.close_room_session(
            &mut Io {
                now: Time::ZERO,
                actions: &mut |_| (),
            },
            session,
        );
    }
}
