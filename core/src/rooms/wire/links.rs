//! Direct links between members: what a member agrees to, and whom the server pairs it with.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{IceServer, Topology};

/// How many members of one room get links. Each link costs its ends a copy of every broadcast.
pub const MAX_LINKED_MEMBERS: usize = 16;

/// The links that a member agrees to. A link shows its address to the other end.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct LinkConsent {
    /// With every member, or only between the host and the others.
    pub topology: Topology,
    /// Whether that also holds in a room that is public, or ever was.
    #[serde(default)]
    pub public_rooms: bool,
}

/// All the links that one member should have now. It replaces the plan before.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct LinkPlan {
    /// The other end of each.
    pub peers: Vec<LinkPeer>,
    /// Left out if there are no peers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ice_servers: Vec<IceServer>,
}

/// A member to link with.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct LinkPeer {
    /// Its id, to address signals to.
    pub player_id: Uuid,
    /// Whether the plan's recipient makes the offer.
    pub initiate: bool,
}
