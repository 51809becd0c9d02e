//! What forwarding needs of the connections.

use super::Connections;
use crate::ConnId;
use crate::rooms::link::Link;
use crate::rooms::wire::Uuid;

impl Connections {
    pub fn link_of(&self, id: ConnId) -> Option<Link> {
        self.by_id.get(&id).copied()
    }

    pub fn id_of(&self, link: Link) -> Option<ConnId> {
        Some(self.open.get(link.0)?.id)
    }

    /// If the connection is open, the room that it is in.
    pub fn room_of(&self, link: Link) -> Option<Option<Uuid>> {
        Some(self.open.get(link.0)?.seat.map(|seat| seat.room))
    }
}
