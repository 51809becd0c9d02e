//! Session plans and signals.

use std::collections::{BTreeMap, BTreeSet};

use super::membership::Membership;
use super::{Verdict, ensure};
use crate::rooms::wire::{SessionPlan, Topology, Transport, Uuid};

/// For each generation and recipient, whether it offers to each of its peers.
#[derive(Default)]
pub(super) struct Offers(BTreeMap<(Uuid, Uuid), BTreeMap<Uuid, bool>>);

impl Offers {
    /// Compares a plan with the others of its generation.
    pub fn check(&mut self, me: Uuid, plan: &SessionPlan) -> Verdict {
        let mine: BTreeMap<Uuid, bool> = plan
            .peers
            .iter()
            .map(|peer| (peer.player_id, peer.initiate))
            .collect();
        let generation = (plan.generation, Uuid::nil())..=(plan.generation, Uuid::max());
        for (&(_, other), theirs) in self.0.range(generation) {
            let (i_offer, they_offer) = (mine.get(&other).copied(), theirs.get(&me).copied());
            let is_agreed = i_offer == they_offer.map(|offers| !offers);
            ensure!(
                is_agreed,
                OneOfferer,
                "{me} has {i_offer:?} and {other} has {they_offer:?}"
            );
        }
        self.0.insert((plan.generation, me), mine);
        Ok(())
    }
}

impl Membership {
    pub fn adopt(&mut self, plan: &SessionPlan) -> Verdict {
        ensure!(self.started, OfficialClient, "a plan came before the start");
        let peers: BTreeSet<Uuid> = plan.peers.iter().map(|peer| peer.player_id).collect();
        for &player in peers.iter().chain(&plan.host) {
            self.stream(player)?;
        }
        let are_distinct = peers.len() == plan.peers.len() && !peers.contains(&self.me);
        ensure!(
            are_distinct && has_shape(plan, self.me),
            OfficialClient,
            "{} got {plan:?}",
            self.me
        );
        let replaced = self.plan.replace(plan.clone());
        self.replaced_generations
            .extend(replaced.map(|old| old.generation));
        let has_returned = self.replaced_generations.contains(&plan.generation);
        ensure!(
            !has_returned,
            OfficialClient,
            "generation {} came twice",
            plan.generation
        );
        Ok(())
    }

    pub fn check_signal(&self, from: Uuid, generation: Uuid) -> Verdict {
        ensure!(
            self.players.contains_key(&from),
            Isolation,
            "a signal came from {from}, who is not in the room"
        );
        let is_expected = self
            .plan
            .iter()
            .filter(|plan| plan.generation == generation)
            .all(|plan| {
                plan.transport == Transport::Webrtc
                    && plan.peers.iter().any(|peer| peer.player_id == from)
            });
        ensure!(
            is_expected,
            OfficialClient,
            "a signal came from {from}, who is no peer in the plan"
        );
        Ok(())
    }
}

fn has_shape(plan: &SessionPlan, me: Uuid) -> bool {
    let mut peers = plan.peers.iter();
    let fits_topology = match (plan.topology, plan.transport, plan.host) {
        (Topology::Relay, Transport::Relay, None) => plan.peers.is_empty(),
        (Topology::Mesh, Transport::Webrtc, None) => true,
        (Topology::Host, Transport::Webrtc | Transport::Direct, Some(host)) => peers.all(|peer| {
            let is_host = peer.player_id == host;
            (is_host || me == host) && [peer.initiate, peer.is_authority] == [is_host; 2]
        }),
        _ => false,
    };
    let has_endpoint = plan
        .direct_endpoint
        .as_ref()
        .is_some_and(|it| it.port != 0 && !it.host.is_empty());
    fits_topology
        && has_endpoint == (plan.transport == Transport::Direct)
        && (plan.ice_servers.is_empty() || plan.transport == Transport::Webrtc)
        && plan.fallback == Transport::Relay
}
