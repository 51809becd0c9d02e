//! Session plans: the best rung that every player supports, its host, and who offers to whom.

use super::Env;
use super::room::{Member, Room};
use crate::rooms::wire::{
    ConnectionInfo, DirectEndpoint, PlanPeer, ServerMessage, SessionPlan, Topology, Transport, Uuid,
};
use crate::rooms::{Rung, ServerEvent, random_id};
use crate::{Config, Label};

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub rung: Rung,
    pub generation: Uuid,
    host: Option<Uuid>,
}

impl Plan {
    const RELAY: Self = Self {
        rung: Rung::Relay,
        generation: Uuid::nil(),
        host: None,
    };

    /// Whether the plan links these two.
    pub fn pairs(self, one: &Member, other: &Member) -> bool {
        let ends = [one.person.id, other.person.id];
        let is_edge = match self.rung.topology() {
            Topology::Mesh => true,
            Topology::Host => self.host.is_some_and(|host| ends.contains(&host)),
            Topology::Relay => false,
        };
        is_edge
            && ends[0] != ends[1]
            && one.profile.supports(self.rung)
            && other.profile.supports(self.rung)
    }
}

impl Member {
    fn endpoint(&self) -> Option<&DirectEndpoint> {
        match self.connection_info.as_deref() {
            Some(ConnectionInfo::Direct(endpoint)) if endpoint.is_usable() => Some(endpoint),
            _ => None,
        }
    }
}

impl Room {
    /// Climbs down the ladder, once, at the start of the game.
    pub fn choose_plan(&mut self, env: &mut Env<'_, '_, '_>) {
        let mut open = Rung::ALL
            .iter()
            .filter(|&&rung| self.is_open(env.cx.config, rung));
        let plan = open
            .find_map(|&rung| self.elect(rung))
            .unwrap_or(Plan::RELAY);
        env.cx.report(ServerEvent::GameStarted {
            room: self.id,
            rung: plan.rung,
        });
        self.plan = Some(plan);
        self.send_plans(env);
    }

    fn is_open(&self, config: &Config, rung: Rung) -> bool {
        let is_enabled = match rung.transport() {
            Transport::Webrtc => config.session.enable_webrtc,
            Transport::Direct => config.session.enable_direct,
            Transport::Relay => true,
        };
        is_enabled
            && rung.topology() <= config.session.topology_of(&self.game)
            && self
                .players
                .iter()
                .all(|member| member.profile.supports(rung))
    }

    /// A plan on `rung`, unless it needs a host and nobody can be one. The authority comes first,
    /// then whoever joined first.
    fn elect(&self, rung: Rung) -> Option<Plan> {
        if rung.topology() != Topology::Host {
            return Some(Plan {
                rung,
                ..Plan::RELAY
            });
        }
        let can_host = |member: &&Member| {
            member.profile.supports(rung)
                && (rung != Rung::HostDirect || member.endpoint().is_some())
        };
        let host = self
            .players
            .iter()
            .filter(can_host)
            .min_by_key(|member| !self.is_authority(member))?;
        Some(Plan {
            rung,
            host: Some(host.person.id),
            ..Plan::RELAY
        })
    }

    fn replace_host(&mut self, env: &mut Env<'_, '_, '_>, rung: Rung) {
        self.plan = Some(self.elect(rung).unwrap_or(Plan::RELAY));
        self.send_plans(env);
    }

    /// Takes the departure of `player`.
    pub fn plan_without(&mut self, env: &mut Env<'_, '_, '_>, player: Uuid) {
        match self.plan {
            Some(_) if self.players.is_empty() => self.plan = Some(Plan::RELAY),
            Some(plan) if plan.host == Some(player) => self.replace_host(env, plan.rung),
            _ => {}
        }
    }

    pub fn set_connection_info(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        seat: usize,
        info: Box<ConnectionInfo>,
    ) {
        let member = &mut self.players[seat];
        let changed = member.connection_info.replace(info) != member.connection_info;
        let is_host =
            |plan: Plan| plan.rung == Rung::HostDirect && plan.host == Some(member.person.id);
        if changed && self.plan.is_some_and(is_host) {
            match member.endpoint() {
                Some(_) => self.send_plans(env),
                None => self.replace_host(env, Rung::HostDirect),
            }
        }
    }

    /// In a running game, gives every player a whole plan of a new generation.
    pub fn send_plans(&mut self, env: &mut Env<'_, '_, '_>) {
        let Some(plan) = &mut self.plan else { return };
        plan.generation = random_id(&mut env.shared.random);
        let plan = *plan;
        env.shared.plans.add(plan.rung, 1);
        let host = plan.host.and_then(|host| self.seat_with_id(host));
        let endpoint = host.and_then(|seat| self.players[seat].endpoint());
        for member in &self.players {
            let peers = self.players.iter().filter(|peer| plan.pairs(member, peer));
            let message = SessionPlan {
                generation: plan.generation,
                topology: plan.rung.topology(),
                transport: plan.rung.transport(),
                host: plan.host,
                direct_endpoint: endpoint.filter(|_| plan.rung == Rung::HostDirect).cloned(),
                peers: peers
                    .map(|peer| self.describe_peer(plan, member, peer))
                    .collect(),
                ice_servers: Vec::new(),
                fallback: Transport::Relay,
            };
            env.tell(member.link, ServerMessage::SessionPlan(Box::new(message)));
        }
    }

    /// The offerer is the client in a star, and the lower id in a mesh.
    fn describe_peer(&self, plan: Plan, recipient: &Member, peer: &Member) -> PlanPeer {
        let is_host = plan.host.map(|host| host == peer.person.id);
        PlanPeer {
            player_id: peer.person.id,
            player_name: peer.person.name.as_str().into(),
            is_authority: is_host.unwrap_or(self.is_authority(peer)),
            initiate: is_host.unwrap_or(recipient.person.id < peer.person.id),
        }
    }
}
