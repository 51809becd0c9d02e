//! Whether a node without its lease may go on with its games.
//!
//! The broker may be down, or only this node may have lost it, and then another is about to take its
//! games. So it asks the other nodes, its *witnesses*, directly at their UDP ports. One that has lost
//! the broker too promises to take no game for a few seconds. The games go on while all have promised.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::lease::{Lease, PROMISE};
use super::nodes::Nodes;
use super::probe::{Probe, ProbeKind};
use super::{Node, Phase, TICK};
use crate::cluster::{ClusterEvent, NodeId};
use crate::{Peer, Time, Transport};

/// From when a probe was sent. The rest of the promise is for stopping the games.
const TRUSTED_FOR: Duration = PROMISE.saturating_sub(TICK).saturating_sub(TICK);
/// How long a node may leave probes unanswered before that is reported, and the wait between later ones.
const REACH_TIMEOUT: Duration = Duration::from_secs(5);
/// How long after an absence a node may take to learn whether its games are still its own.
const WAKING_TIME: Duration = Duration::from_secs(2);

struct Witness {
    address: SocketAddr,
    state: State,
    /// On the lease's clock.
    promised_until: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It has answered no probe, and has been heard through the broker since this time. Its promise
    /// is needed, since the silence may be this node's own loss of the network.
    New(Time),
    /// It is probed again at this time. Its promise is not needed, or a firewall between two nodes
    /// would let an outage of the broker stop every game.
    Unreachable(Time),
    Alive,
    /// A new node may start at its address. Its promise is needed once one answers there, or if no
    /// other node's answers show that this one still has a network.
    Gone,
}

pub(super) struct Witnesses {
    /// Where other nodes reach this one.
    pub address: Option<SocketAddr>,
    /// In every probe, so that only those who were sent one can answer.
    secret: u64,
    by_node: BTreeMap<NodeId, Witness>,
}

impl Witnesses {
    pub fn new(secret: u64) -> Self {
        Self {
            address: None,
            secret,
            by_node: BTreeMap::new(),
        }
    }

    /// How many living nodes have answered a probe.
    pub fn alive(&self) -> usize {
        let states = self.by_node.values().map(|it| it.state);
        states.filter(|&state| state == State::Alive).count()
    }

    pub fn have_all_promised(&self, clock: Time) -> bool {
        let is_alone = self.alive() == 0;
        let is_needed = |it: &&Witness| match it.state {
            State::New(_) | State::Alive => true,
            State::Gone => is_alone,
            State::Unreachable(_) => false,
        };
        (self.by_node.values().filter(is_needed)).all(|it| clock < it.promised_until)
    }

    /// Follows the nodes that come and go. Only a node that has the broker can tell which those are.
    fn update(&mut self, now: Time, nodes: &Nodes) {
        self.by_node.retain(|&node, _| nodes.knows(node));
        for (node, address) in nodes.addresses() {
            let witness = self.by_node.entry(node).or_insert(Witness {
                address,
                state: State::New(now),
                promised_until: Time::ZERO,
            });
            witness.state = match (witness.state, nodes.living_channel(node).is_some()) {
                (_, false) => State::Gone,
                (State::Gone, true) => State::New(now),
                (state, true) => state,
            };
        }
    }

    fn handle_answer(&mut self, now: Time, lease: &Lease, answer: Probe) {
        let is_genuine = answer.secret == self.secret && answer.sent <= lease.clock(now);
        let (ProbeKind::Answer { is_named, promises }, true, Some(witness)) =
            (answer.kind, is_genuine, self.by_node.get_mut(&answer.to))
        else {
            return;
        };
        // A wrong address may lead to any node, even to this one.
        if is_named || witness.state == State::Gone {
            witness.state = State::Alive;
        }
        if promises {
            witness.promised_until = witness.promised_until.max(answer.sent + TRUSTED_FOR);
        }
    }
}

impl Node<'_, '_, '_> {
    pub(super) fn probe_witnesses(&mut self) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let (witnesses, nodes) = (&mut cluster.witnesses, &mut cluster.forwarder.nodes);
        let needs_promises = cluster.lease.is_overdue(now);
        if !needs_promises {
            witnesses.update(now, nodes);
        }
        for (&node, witness) in &mut witnesses.by_node {
            let address = witness.address;
            match witness.state {
                // Only a node that is heard through the broker can be said to be behind a firewall.
                State::New(_) if needs_promises || !nodes.is_heard(now, node) => {
                    witness.state = State::New(now);
                }
                State::New(since) if since + REACH_TIMEOUT <= now => {
                    (nodes.events).push(ClusterEvent::NodeUnreachable { node, address });
                    witness.state = State::Unreachable(now + REACH_TIMEOUT);
                }
                State::Unreachable(at) if at <= now => {
                    witness.state = State::Unreachable(now + REACH_TIMEOUT);
                }
                State::New(_) => {}
                State::Alive | State::Gone if needs_promises => {}
                _ => continue,
            }
            let probe = Probe {
                kind: ProbeKind::Question,
                to: node,
                secret: witnesses.secret,
                sent: cluster.lease.clock(now),
            };
            (self.edge).send_packet(self.cx, &[Peer::udp(address)], &probe.to_bytes());
        }
    }

    /// Stops every game once another node may take it.
    pub(super) fn check_promises(&mut self) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        if cluster.has_lease() {
            cluster.may_have_lost_games &= cluster.confirming.is_some();
        }
        if cluster.has_lease() || cluster.phase == Phase::Resigning {
            return;
        }
        let may_go_on = match cluster.lease.ran_out_in_absence() {
            true => now < cluster.term_began + WAKING_TIME,
            false => (cluster.witnesses).have_all_promised(cluster.lease.clock(now)),
        };
        if !may_go_on && !std::mem::replace(&mut cluster.may_have_lost_games, true) {
            cluster.confirming = Some(None);
            self.report(ClusterEvent::CutOff);
        }
    }

    /// Anyone may ask, since a node that has just started knows no other. An answer is as long as
    /// its question, and says no more than `/readyz` does.
    #[cold]
    pub(super) fn take_probe(&mut self, from: Peer, probe: Probe) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        if probe.kind != ProbeKind::Question {
            cluster.witnesses.handle_answer(now, &cluster.lease, probe);
        } else if from.transport() == Transport::Udp {
            let kind = ProbeKind::Answer {
                is_named: probe.to == cluster.me,
                promises: cluster.lease.promise(now),
            };
            (self.edge).send_packet(self.cx, &[from], &Probe { kind, ..probe }.to_bytes());
        }
    }
}
