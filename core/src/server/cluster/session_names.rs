//! What a node of a cluster needs of its relay.

use crate::Peer;
use crate::limits::Rate;
use crate::neon::Refusal;
use crate::neon::wire::{Body, HOST};
use crate::server::game::GameContext;
use crate::server::game::Games;

/// In a cluster, the id of a room's session is a sign, its node's range, and this many random bits.
const RANDOM_BITS: u32 = 20;
const RANGES: u16 = 1 << (31 - RANDOM_BITS);

impl Games {
    /// Few enough that a free id is soon found.
    pub const MAX_ROOMS_IN_RANGE: usize = 500_000;

    pub fn range_of(session: i32) -> u16 {
        (session >> RANDOM_BITS) as u16 % RANGES
    }

    pub fn draw_ticket_range(&mut self) {
        self.relay.ticket_range = Some(self.random.u64() as u16 % RANGES);
    }

    pub(crate) fn draw_room_session_id(&mut self) -> i32 {
        let random = self.random.u64() as i32;
        let in_range = |range| i32::from(range) << RANDOM_BITS | random & ((1 << RANDOM_BITS) - 1);
        self.relay.ticket_range.map_or(random, in_range) | i32::MIN
    }

    pub fn has_session(&self, id: i32) -> bool {
        self.directory.sessions.get(&id).is_some()
    }

    /// Whether a request gets its answer here, whoever has the name that it gives.
    pub fn answers_alone(&self, from: &Peer, request: Body<'_>) -> bool {
        let depends_on_name = match request {
            Body::HostRegister { session, .. } => session > 0 && self.relay.is_open(),
            Body::ReconnectRequest {
                session: id @ ..0, ..
            } => !self.has_session(id),
            Body::ConnectRequest { session, .. } | Body::ReconnectRequest { session, .. } => {
                session > 0 && self.relay.is_open()
            }
            _ => false,
        };
        !depends_on_name || self.relay.shutdown.is_some() || self.relay.forbids_plaintext(from)
    }

    /// Whether a request is from one who has had a seat here, and so admits nobody new.
    pub fn is_return(&self, request: Body<'_>) -> bool {
        match request {
            Body::ReconnectRequest { session, .. } => self.has_session(session),
            Body::HostRegister { session, token } => {
                let session = self
                    .directory
                    .sessions
                    .get(&session)
                    .and_then(|&key| self.table.session(key));
                let grant = session.and_then(|session| session.grant(HOST));
                grant.is_some_and(|grant| grant.is_current(token))
            }
            _ => false,
        }
    }

    pub fn refuse(&mut self, cx: &mut GameContext<'_>, peer: Peer, session: i32, cause: Refusal) {
        self.relay.out.refuse(cx, peer, session, cause);
    }

    /// Leaves a session to finish, with nothing that leads to it.
    pub fn forget_id(&mut self, id: i32) {
        if let Some(key) = self.directory.sessions.remove(&id) {
            self.take_challenger(key);
        }
    }

    /// The most that a client, and that any host, may be allowed to send.
    pub fn greatest_allowances(&self) -> [[Rate; 2]; 2] {
        [1, self.relay.config.max_clients_per_session]
            .map(|served| self.relay.allowances[usize::from(served)])
    }
}
