//! The server's settings for a scenario, and what its peers may count on.

use std::time::Duration;

use super::{ActorSpec, Limits, Scenario, StepKind};
use crate::Config;
use crate::sim::actors::{Command, Entry, Role};
use crate::sim::faults::NodeFault;

/// A node that is cut off for less than this, in all, keeps its lease.
const SHORT_OUTAGE: Duration = Duration::from_secs(3);

impl Scenario {
    pub(super) fn config(&self) -> Config {
        let mut config = Config::default();
        config.neon.allow_plaintext = true;
        if self.server.limits == Limits::Slow {
            config.rate_limit.max_work_bytes_per_second = 1 << 20;
            config.rate_limit.max_queued_bytes_per_second = 16 << 10;
            config.websocket.max_queue_bytes = 256 << 10;
        }
        if self.server.limits == Limits::Tight {
            let groups = self.actors.last().map_or(0, |spec| spec.group + 1);
            config.neon.max_clients_per_session = self.actors.len().max(1) as u8;
            config.neon.max_sessions = groups as u32 + 1;
            config.neon.max_peers = self.actors.len() as u32 + 3;
            config.security.max_connections = self.actors.len() + 3;
            let is_matched = |it: &&ActorSpec| {
                matches!(
                    it.role,
                    Role::Player {
                        entry: Entry::QuickMatch { .. },
                        ..
                    }
                )
            };
            config.server.max_rooms = groups + 2 + self.actors.iter().filter(is_matched).count();
            config.server.event_buffer_size = 4;
            // With a store, a joiner's whole snapshot waits in its queue.
            let snapshot =
                usize::from(self.server.deployment.has_store()) * self.actors.len() * 512;
            config.websocket.max_queue_bytes = (8 << 10) + snapshot;
            config.websocket.max_total_queue_bytes = 2 * config.websocket.max_queue_bytes;
        }
        // A cluster is never idle, so each second that it takes to forget a game costs time.
        if self.server.limits == Limits::Tight || self.server.deployment.nodes > 1 {
            config.server.empty_room_timeout = 10;
            config.server.reconnection_window = 40;
        }
        config
    }

    fn node_faults(&self) -> impl Iterator<Item = NodeFault> {
        self.script.iter().filter_map(|step| match step.kind {
            StepKind::Node(_, fault) => Some(fault),
            _ => None,
        })
    }

    fn time_without_store(&self) -> Duration {
        let outages = self.node_faults().filter_map(|fault| match fault {
            NodeFault::LoseStore(time, _) => Some(time),
            _ => None,
        });
        outages.sum()
    }

    /// Whether a node may lose its games, with what it could not store of them, to another.
    fn may_be_cut_off(&self) -> bool {
        let pauses = || {
            self.node_faults()
                .any(|it| matches!(it, NodeFault::Pause(_)))
        };
        let outage = self.time_without_store();
        self.server.deployment.nodes > 1 && (outage > SHORT_OUTAGE || !outage.is_zero() && pauses())
    }

    /// Whether the server owes its players every game, and all that it has confirmed.
    pub(super) fn keeps_games(&self) -> bool {
        let exits = self
            .node_faults()
            .any(|it| matches!(it, NodeFault::Kill(_) | NodeFault::Stop(_)));
        let has_healthy_store =
            self.server.deployment.has_store() && self.time_without_store().is_zero();
        (has_healthy_store || !exits) && !self.may_be_cut_off()
    }

    /// Our Neon peers must win their seats back, whatever the network does, while their host is the
    /// one that gave them. A stock host can lock a client out if a packet is lost.
    pub(super) fn keeps_seat(&self, spec: &ActorSpec) -> bool {
        if let Role::Player { .. } = spec.role {
            return self.keeps_games();
        }
        let Some(host) = self
            .actors
            .iter()
            .find(|it| it.group == spec.group && it.hosts())
        else {
            return false;
        };
        let is_stock = host.role == Role::StockHost;
        let upsets = |kind| match kind {
            StepKind::Command(actor, Command::Quit | Command::Exit(..)) => actor == host.actor,
            StepKind::Command(..) => false,
            StepKind::Fault(actor, _) => is_stock && actor == host.actor,
            StepKind::Network(conditions) => is_stock && conditions.loss > 0.0,
            StepKind::Node(_, NodeFault::Stop(_)) => is_stock || !self.keeps_games(),
            StepKind::Node(..) => {
                is_stock || self.server.deployment.has_store() && !self.keeps_games()
            }
        };
        matches!(spec.role, Role::Host(_) | Role::Client(_))
            && !self.script.iter().any(|step| upsets(step.kind))
    }
}
