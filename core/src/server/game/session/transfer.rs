//! What the relay can say of a packet before it acts on it, and the moving of a seat to a new path.

use super::SeatRef;
use crate::neon::wire::{Body, HOST};
use crate::server::game::{GameContext, Games};
use crate::{GameId, Peer};

impl Games {
    /// Whether the answer to a request depends on whether its session exists.
    pub fn depends_on_session(&self, from: &Peer, request: Body<'_>) -> bool {
        let depends = match request {
            Body::ReconnectRequest { session: ..0, .. } => true,
            _ => request.requested_session() > Some(0) && self.relay.is_open(),
        };
        depends && self.relay.shutdown.is_none() && !self.relay.forbids_plaintext(from)
    }

    /// Whether a request is from one who has had a seat here, and so admits nobody new.
    pub fn is_return(&self, request: Body<'_>) -> bool {
        match request {
            Body::ReconnectRequest { session, .. } => self.has(GameId(session)),
            Body::HostRegister { session, token } => {
                let session = self
                    .key_of(GameId(session))
                    .and_then(|key| self.table.session(key));
                let grant = session.and_then(|session| session.grant(HOST));
                grant.is_some_and(|grant| grant.is_current(token))
            }
            _ => false,
        }
    }

    /// Whether a peer has a seat, or is a restarted host that is proving its address.
    pub fn knows_peer(&self, peer: &Peer) -> bool {
        self.is_seated(peer) || self.relay.challengers.get(peer).is_some()
    }

    /// The seat on plain UDP at `peer`'s address, if `is_stranded` says so of its present peer and
    /// of whether that has been heard here.
    pub fn seat_at_address(
        &self,
        game: GameId,
        peer: &Peer,
        is_stranded: impl Fn(&Peer, bool) -> bool,
    ) -> Option<u8> {
        let mut seats = self.table.session(self.key_of(game)?)?.seats().iter();
        let is_plain = |peer: &Peer| peer.transport() == crate::Transport::Udp;
        let seat = seats.find(|it| is_plain(&it.peer) && it.peer.remote() == peer.remote())?;
        (is_plain(peer) && is_stranded(&seat.peer, seat.last_seen > seat.seated_at))
            .then_some(seat.id)
    }

    /// Gives a seat another path, and tells nobody.
    pub fn attach_peer(&mut self, cx: &mut GameContext<'_>, game: GameId, id: u8, peer: Peer) {
        let Some(session) = self.key_of(game).filter(|_| !self.is_seated(&peer)) else {
            return;
        };
        let at = SeatRef { session, id };
        if let Some(mut seat) = self.unbind(cx, at)
            && let Some(session) = self.table.session_mut(session)
        {
            (seat.peer, seat.last_seen) = (peer, cx.now + std::time::Duration::from_nanos(1));
            self.relay.seats.insert(&peer, at);
            self.relay.out.addresses.add_seat(cx.now, at, &seat);
            session.add_seat(seat);
            self.note_change(cx.now, game);
        }
    }
}
