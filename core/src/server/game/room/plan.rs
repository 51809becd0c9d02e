//! Session plans: the best kind of plan that every player supports, its host, and who offers to whom.

use serde::{Deserialize, Serialize};

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::backend::RoomChange;
use crate::rooms::wire::{
    ConnectionInfo, DirectEndpoint, PlanPeer, ServerMessage, SessionPlan, Topology, Transport, Uuid,
};
use crate::rooms::{PlanKind, ServerEvent};
use crate::{Config, Label};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Plan {
    pub kind: PlanKind,
    pub generation: Uuid,
    host: Option<Uuid>,
}

impl Plan {
    const RELAY: Self = Self {
        kind: PlanKind::Relay,
        generation: Uuid::nil(),
        host: None,
    };

    /// Whether the plan links these two.
    pub fn pairs(self, one: &SeatedPlayer, other: &SeatedPlayer) -> bool {
        let ends = [one.record.id, other.record.id];
        let is_edge = match self.kind.topology() {
            Topology::Mesh => true,
            Topology::Host => self.host.is_some_and(|host| ends.contains(&host)),
            Topology::Relay => false,
        };
        is_edge
            && ends[0] != ends[1]
            && one.profile.supports(self.kind)
            && other.profile.supports(self.kind)
    }
}

impl SeatedPlayer {
    fn can_host(&self, kind: PlanKind) -> bool {
        self.profile.supports(kind) && (kind != PlanKind::HostDirect || self.endpoint().is_some())
    }

    fn endpoint(&self) -> Option<&DirectEndpoint> {
        match self.connection_info.as_deref() {
            Some(ConnectionInfo::Direct(endpoint)) if endpoint.is_usable() => Some(endpoint),
            _ => None,
        }
    }
}

impl Room {
    /// Picks the first plan that every player supports.
    pub fn choose_plan(&mut self, cx: &mut RoomContext<'_>) {
        let mut open = PlanKind::ALL
            .iter()
            .filter(|&&kind| self.is_open(cx.config, kind));
        let plan = open
            .find_map(|&kind| self.elect(kind))
            .unwrap_or(Plan::RELAY);
        cx.report(ServerEvent::GameStarted {
            room: self.id,
            plan: plan.kind,
        });
        self.report(cx, RoomChange::MatchStarted);
        self.plan = Some(plan);
        self.send_plans(cx);
    }

    fn is_open(&self, config: &Config, kind: PlanKind) -> bool {
        let is_enabled = match kind.transport() {
            Transport::Webrtc => config.session.enable_webrtc,
            Transport::Direct => config.session.enable_direct,
            Transport::Relay => true,
        };
        is_enabled
            && kind.topology() <= config.session.topology_of(&self.game)
            && self
                .players
                .iter()
                .all(|seated| seated.profile.supports(kind))
    }

    /// A plan on `kind`, unless it needs a host and nobody can be one. The authority comes first,
    /// then whoever joined first.
    fn elect(&self, kind: PlanKind) -> Option<Plan> {
        if kind.topology() != Topology::Host {
            return Some(Plan {
                kind,
                ..Plan::RELAY
            });
        }
        let can_host = |seated: &&SeatedPlayer| seated.can_host(kind) && !seated.is_away();
        let host = self
            .players
            .iter()
            .filter(can_host)
            .min_by_key(|seated| !self.is_authority(seated))?;
        Some(Plan {
            kind,
            host: Some(host.record.id),
            ..Plan::RELAY
        })
    }

    fn replace_host(&mut self, cx: &mut RoomContext<'_>, kind: PlanKind) {
        self.plan = Some(self.elect(kind).unwrap_or(Plan::RELAY));
        self.send_plans(cx);
    }

    /// Takes the departure of `player`, or its failure as the host.
    pub fn plan_without(&mut self, cx: &mut RoomContext<'_>, player: Uuid) {
        match self.plan {
            Some(_) if self.players.is_empty() => self.plan = Some(Plan::RELAY),
            Some(plan) if plan.host == Some(player) => self.replace_host(cx, plan.kind),
            _ => {}
        }
    }

    pub fn set_connection_info(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        info: Box<ConnectionInfo>,
    ) {
        let seated = &mut self.players[seat];
        let changed = seated.connection_info.replace(info) != seated.connection_info;
        let is_host =
            |plan: Plan| plan.kind == PlanKind::HostDirect && plan.host == Some(seated.record.id);
        if changed && self.plan.is_some_and(is_host) {
            match seated.endpoint() {
                Some(_) => self.send_plans(cx),
                None => self.replace_host(cx, PlanKind::HostDirect),
            }
        }
    }

    /// In a running game, gives every player a whole plan of a new generation.
    pub fn send_plans(&mut self, cx: &mut RoomContext<'_>) {
        // After a restart, a star's host may not be the first to return, or not have its endpoint.
        if let Some(plan) = self.plan
            && let Some(host) = plan.host.map(|host| self.seat_with_id(host))
            && !host.is_some_and(|seat| self.players[seat].can_host(plan.kind))
        {
            self.plan = Some(self.elect(plan.kind).unwrap_or(Plan::RELAY));
        }
        let Some(plan) = &mut self.plan else { return };
        plan.generation = cx.games.random.uuid();
        cx.games.plans.add(plan.kind, 1);
        self.players
            .iter()
            .for_each(|seated| self.send_plan(cx, seated));
    }

    /// In a running game, gives one player the present plan.
    pub fn send_plan(&self, cx: &mut RoomContext<'_>, seated: &SeatedPlayer) {
        let Some(plan) = self.plan else { return };
        let host = plan.host.and_then(|host| self.seat_with_id(host));
        let endpoint = host.and_then(|seat| self.players[seat].endpoint());
        let peers = self.players.iter().filter(|peer| plan.pairs(seated, peer));
        let message = SessionPlan {
            generation: plan.generation,
            topology: plan.kind.topology(),
            transport: plan.kind.transport(),
            host: plan.host,
            direct_endpoint: endpoint
                .filter(|_| plan.kind == PlanKind::HostDirect)
                .cloned(),
            peers: peers
                .map(|peer| self.describe_peer(plan, seated, peer))
                .collect(),
            ice_servers: Vec::new(),
            fallback: Transport::Relay,
        };
        cx.tell(seated.conn, ServerMessage::SessionPlan(Box::new(message)));
    }

    /// The offerer is the client in a star, and the lower id in a mesh.
    fn describe_peer(&self, plan: Plan, recipient: &SeatedPlayer, peer: &SeatedPlayer) -> PlanPeer {
        let is_host = plan.host.map(|host| host == peer.record.id);
        PlanPeer {
            player_id: peer.record.id,
            player_name: peer.record.name.as_str().into(),
            is_authority: is_host.unwrap_or(self.is_authority(peer)),
            initiate: is_host.unwrap_or(recipient.record.id < peer.record.id),
        }
    }
}
