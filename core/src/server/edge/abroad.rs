//! What forwarding needs of the connections.

use super::Connections;
use crate::ConnId;
use crate::server::messages::ConnKey;
use crate::server::messages::RoomRef;

impl Connections {
    pub fn link_of(&self, id: ConnId) -> Option<ConnKey> {
        self.by_id.get(&id).copied()
    }

    pub fn id_of(&self, link: ConnKey) -> Option<ConnId> {
        Some(self.open.get(link.0)?.id)
    }

    /// If the connection is open, the room that it is in.
    pub fn room_of(&self, link: ConnKey) -> Option<Option<RoomRef>> {
        Some(self.open.get(link.0)?.seat.map(|seat| seat.room))
    }
}
