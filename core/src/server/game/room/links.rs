//! Which members link directly. Each pair is judged alone, whatever the room's session plan is.

use smallvec::SmallVec;

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::Config;
use crate::rooms::wire::{LinkPeer, LinkPlan, MAX_LINKED_MEMBERS, ServerMessage, Topology, Uuid};

/// A member that may have links.
#[derive(Clone, Copy)]
struct End {
    id: Uuid,
    topology: Topology,
    is_host: bool,
}

impl End {
    /// If the two are linked, whether this one offers: the client in a star, the lower id in a mesh.
    fn offers_to(self, other: Self) -> Option<bool> {
        match self.topology.min(other.topology) {
            Topology::Mesh if self.id != other.id => Some(self.id < other.id),
            Topology::Host if self.is_host != other.is_host => Some(other.is_host),
            _ => None,
        }
    }
}

impl Room {
    /// The host, and then the others in the order of joining.
    fn link_ends(&self, config: &Config) -> SmallVec<[End; MAX_LINKED_MEMBERS]> {
        let is_public = self.shared.is_ever_public();
        let end = |(seated, _): (&SeatedPlayer, u8)| {
            let consent = seated.profile.links?;
            let topology = consent.topology.min(config.session.topology_of(&self.game));
            let agrees = topology != Topology::Relay && (consent.public_rooms || !is_public);
            (agrees && config.session.enable_webrtc).then(|| End {
                id: seated.record.id,
                topology,
                is_host: self.is_host(seated),
            })
        };
        let ends = || self.members().filter_map(end);
        let host = ends().find(|it| it.is_host);
        (host.into_iter().chain(ends().filter(|it| !it.is_host)))
            .take(MAX_LINKED_MEMBERS)
            .collect()
    }

    pub(super) fn are_linked(&self, config: &Config, ids: [Uuid; 2]) -> bool {
        let ends = self.link_ends(config);
        match ids.map(|id| ends.iter().find(|end| end.id == id)) {
            [Some(one), Some(other)] => one.offers_to(*other).is_some(),
            _ => false,
        }
    }

    /// Sends its plan to each member that takes plans, or to only one.
    pub(super) fn send_link_plans(&self, cx: &mut RoomContext<'_>, only: Option<Uuid>) {
        let ends = self.link_ends(cx.config);
        for (seated, _) in self.members() {
            let id = seated.record.id;
            if seated.profile.links.is_none() || only.is_some_and(|only| only != id) {
                continue;
            }
            let own = ends.iter().find(|end| end.id == id);
            let peers = ends.iter().filter_map(|other| {
                Some(LinkPeer {
                    player_id: other.id,
                    initiate: own?.offers_to(*other)?,
                })
            });
            let plan = LinkPlan {
                peers: peers.collect(),
                ice_servers: Vec::new(),
            };
            cx.tell(seated.conn, ServerMessage::LinkPlan(plan));
        }
    }
}
