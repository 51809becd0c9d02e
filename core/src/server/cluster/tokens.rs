//! A connect token works once in the whole cluster: its first use creates a key in the store.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use super::store::Purpose;
use super::{Hold, Node};
use crate::cluster::{Bucket, StoreResponse};
use crate::server::edge::TokenUse;
use crate::server::messages::ConnKey;

impl Node<'_, '_, '_> {
    /// Takes a connection whose token is sound, and unused as far as this node knows.
    pub fn spend_token(&mut self, conn: ConnKey, nonce: [u8; 32]) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        // Players must be able to resume while the broker is down.
        if !cluster.lease.is_valid(now) {
            return self
                .edge
                .connections
                .finish_handshake(self.cx, conn, TokenUse::Unknown);
        }
        let key = (Bucket::Tokens, BASE64.encode(nonce));
        cluster
            .store
            .write(now, Purpose::Token(conn.0), key, vec![1], 0);
        self.hold(conn, Hold::Entry);
    }

    pub(super) fn handle_token_response(&mut self, conn: ConnKey, response: StoreResponse) {
        let used = match response {
            StoreResponse::Written { .. } => TokenUse::First,
            StoreResponse::Conflict => TokenUse::Repeated,
            _ => TokenUse::Unknown,
        };
        self.edge.connections.finish_handshake(self.cx, conn, used);
        self.release(conn, Hold::Entry);
    }
}
