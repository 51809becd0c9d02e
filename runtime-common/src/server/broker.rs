//! A node's way to the broker of its cluster. The application supplies the broker's client.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lanternfish_core::cluster::{NodeId, StoreRequest, StoreResponse};
use lanternfish_core::{Actions, Server, Time};

use super::Handle;

/// What may wait for the broker. More is dropped, and the core sends again what matters.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// Counted for each message besides its bytes.
const MESSAGE_OVERHEAD: usize = 64;
/// More than the core has open at once.
const MAX_REQUESTS: usize = 1 << 17;

/// The core's end of the queues.
pub(super) struct Outbox {
    messages: flume::Sender<(NodeId, Box<[u8]>)>,
    requests: flume::Sender<StoreRequest>,
    queued_bytes: Arc<AtomicUsize>,
}

#[derive(Clone)]
pub(super) struct Queues {
    node: NodeId,
    messages: flume::Receiver<(NodeId, Box<[u8]>)>,
    requests: flume::Receiver<StoreRequest>,
    queued_bytes: Arc<AtomicUsize>,
}

/// Carries a node's messages and requests, as [`lanternfish_core::cluster`] describes.
pub struct Broker {
    handle: Handle,
    queues: Queues,
}

pub(super) fn queues(node: NodeId) -> (Outbox, Queues) {
    let (messages, requests) = (flume::unbounded(), flume::bounded(MAX_REQUESTS));
    let outbox = Outbox {
        messages: messages.0,
        requests: requests.0,
        queued_bytes: Arc::default(),
    };
    let queues = Queues {
        node,
        messages: messages.1,
        requests: requests.1,
        queued_bytes: outbox.queued_bytes.clone(),
    };
    (outbox, queues)
}

impl Outbox {
    pub fn publish(&self, to: NodeId, message: &[u8]) {
        if self.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES {
            (self.queued_bytes).fetch_add(message.len() + MESSAGE_OVERHEAD, Relaxed);
            let _ = self.messages.send((to, message.into()));
        }
    }

    pub fn ask(&self, request: &StoreRequest) {
        let _ = self.requests.try_send(request.clone());
    }
}

impl Handle {
    /// The way to the broker, if [`Settings::cluster`](super::Settings::cluster) was set. The server
    /// admits nobody until something serves it.
    pub fn broker(&self) -> Option<Broker> {
        Some(Broker {
            queues: self.shared.hub.broker.clone()?,
            handle: self.clone(),
        })
    }
}

impl Broker {
    /// What other nodes' messages for this one are addressed to.
    pub fn node(&self) -> NodeId {
        self.queues.node
    }

    /// Says where the other nodes reach this one's UDP port. See [`Server::set_node_address`].
    pub fn set_address(&self, address: SocketAddr) {
        (self.handle.shared.hub).command(|server, _, _| server.set_node_address(address));
    }

    /// The next message and its recipient, which may be [`NodeId::ALL`], or `None` once the server has ended.
    pub async fn next_message(&self) -> Option<(NodeId, Box<[u8]>)> {
        let (to, message) = self.queues.messages.recv_async().await.ok()?;
        (self.queues.queued_bytes).fetch_sub(message.len() + MESSAGE_OVERHEAD, Relaxed);
        Some((to, message))
    }

    /// The next request for the store, or `None` once the server has ended.
    pub async fn next_request(&self) -> Option<StoreRequest> {
        self.queues.requests.recv_async().await.ok()
    }

    /// Completes when the server has stopped.
    pub async fn stopped(&self) {
        let _ = self.handle.stopped().await;
    }

    /// Gives the server messages from other nodes, in order. All traffic waits meanwhile.
    pub fn deliver<'a>(&self, messages: impl IntoIterator<Item = &'a [u8]>) {
        self.handle.shared.hub.command(|server, now, actions| {
            (messages.into_iter()).for_each(|it| server.handle_message(now, it, actions));
            send_output(server, now, actions);
        });
    }

    /// Gives the server the store's responses, each with the id of its request.
    pub fn respond(&self, responses: impl IntoIterator<Item = (u64, StoreResponse)>) {
        self.handle.shared.hub.command(|server, now, actions| {
            for (id, response) in responses {
                server.handle_store_response(now, id, response, actions);
            }
            send_output(server, now, actions);
        });
    }
}

/// The core gathers what it has for each node until its next timeout, which need not wait for a worker.
fn send_output(server: &mut Server, now: Time, actions: &mut Actions<'_>) {
    if server.poll_timeout().is_some_and(|at| at <= now) {
        server.handle_timeout(now, actions);
    }
}
