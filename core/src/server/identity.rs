//! Who a player is, beyond the id that a connection gets.

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::digest;
use crate::limits::Network;
use crate::rooms::wire::Uuid;

pub(crate) const MAX_USER_BYTES: usize = 128;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Identity {
    /// Absent if the player gave neither a token's `sub` nor a secret.
    pub user: Option<SmolStr>,
    /// Whether the user is a token's, and so holds at most one seat in a room.
    pub from_token: bool,
    /// Of its latest socket.
    pub address: Network,
}

impl Identity {
    /// Takes the user from a client's secret, unless a token gave one.
    pub fn derive_user(&mut self, secret: &str) {
        let derive = || {
            guest(Uuid::from_bytes(digest(&[
                b"identity\n",
                secret.as_bytes(),
            ])))
        };
        self.user.get_or_insert_with(derive);
    }

    /// What other members are shown.
    pub fn shown_user(&self, player: Uuid) -> SmolStr {
        self.user.clone().unwrap_or_else(|| guest(player))
    }

    pub fn is_user(&self, user: &str) -> bool {
        self.user.as_deref() == Some(user)
    }

    /// Whether a join as `self` takes the seat that `other` has.
    pub fn replaces(&self, other: &Self) -> bool {
        self.from_token && self.user == other.user
    }
}

fn guest(id: Uuid) -> SmolStr {
    format_smolstr!("guest-{}", id.simple())
}
