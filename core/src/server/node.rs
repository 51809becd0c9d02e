//! The calls that make the server a node of a cluster.

use std::net::SocketAddr;

use super::Server;
use super::cluster::Cluster;
use crate::cluster::{NodeId, StoreResponse};
use crate::random::Random;
use crate::{Actions, ConfigError, Seed, Time};

impl Server {
    /// Makes this server a node of a [cluster](crate::cluster), and returns the id that its messages
    /// will be sent to. Call it once, before any input. Each run needs a new `seed`.
    pub fn join_cluster(&mut self, seed: Seed, now: Time) -> Result<NodeId, ConfigError> {
        let cluster = Box::new(Cluster::new(self.config(), now, Random::new(seed)));
        self.router.connections.shares_tokens = true;
        self.router.connections.rooms_outlive_server = true;
        self.router.games.directory.listings = Some(Default::default());
        self.keep_games();
        self.router.games.relay.unproved_writes = None;
        Ok(self.router.cluster.insert(cluster).id())
    }

    /// Says where the other nodes reach this one's UDP port. They ask there whether the broker is down
    /// for it too, before they go on with their games without it.
    pub fn set_node_address(&mut self, address: SocketAddr) {
        if let Some(cluster) = &mut self.router.cluster {
            cluster.set_address(address);
        }
    }

    /// Whether new players should be sent here: it is not draining, and in a cluster has its lease.
    pub fn is_ready(&self) -> bool {
        !self.is_draining() && self.router.cluster.as_ref().is_none_or(|it| it.has_lease())
    }

    /// Takes the store's response to the [`Action::Ask`](crate::Action::Ask) with this id.
    pub fn handle_store_response(
        &mut self,
        now: Time,
        id: u64,
        response: StoreResponse,
        actions: &mut Actions<'_>,
    ) {
        let (router, cx) = &mut self.split(now, actions);
        router.call_node(cx, |node| node.handle_store_response(id, response));
    }

    /// Takes a message that a node published to this one, or to all.
    pub fn handle_message(&mut self, now: Time, message: &[u8], actions: &mut Actions<'_>) {
        let (router, cx) = &mut self.split(now, actions);
        router.call_node(cx, |node| node.handle_message(message));
    }
}
