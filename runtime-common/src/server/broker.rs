//! A node's way to the broker of its cluster. The application supplies the broker's client.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_core::Stream;
use lanternfish_core::cluster::{NodeId, StoreRequest, StoreResponse};
use lanternfish_core::{Actions, Server, Time};
use parking_lot::Mutex;

use super::Handle;

/// What may wait for the broker. More is dropped, and the core sends again what matters.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// Counted for each message besides its bytes.
const MESSAGE_OVERHEAD: usize = 64;
/// More than the core has open at once.
const MAX_REQUESTS: usize = 1 << 17;

/// A message and its recipient.
type Addressed = (NodeId, Box<[u8]>);

/// The core's end of the queues.
pub(super) struct Outbox {
    /// Not flume, which wakes a task while it holds the lock that the task then needs.
    messages: UnboundedSender<Addressed>,
    requests: flume::Sender<StoreRequest>,
    queued_bytes: Arc<AtomicUsize>,
}

#[derive(Clone)]
pub(super) struct Queues {
    node: NodeId,
    messages: Arc<Mutex<UnboundedReceiver<Addressed>>>,
    requests: flume::Receiver<StoreRequest>,
    queued_bytes: Arc<AtomicUsize>,
}

/// Carries a node's messages and requests, as [`lanternfish_core::cluster`] describes.
pub struct Broker {
    handle: Handle,
    queues: Queues,
}

pub(super) fn queues(node: NodeId) -> (Outbox, Queues) {
    let (messages, requests) = (unbounded(), flume::bounded(MAX_REQUESTS));
    let outbox = Outbox {
        messages: messages.0,
        requests: requests.0,
        queued_bytes: Arc::default(),
    };
    let queues = Queues {
        node,
        messages: Arc::new(Mutex::new(messages.1)),
        requests: requests.1,
        queued_bytes: outbox.queued_bytes.clone(),
    };
    (outbox, queues)
}

impl Outbox {
    pub fn publish(&self, to: NodeId, message: &[u8]) {
        if self.queued_bytes.load(Relaxed) < MAX_QUEUED_BYTES {
            (self.queued_bytes).fetch_add(message.len() + MESSAGE_OVERHEAD, Relaxed);
            let _ = self.messages.unbounded_send((to, message.into()));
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
    /// Call it from one task, which keeps the messages in order.
    pub async fn next_message(&self) -> Option<(NodeId, Box<[u8]>)> {
        let messages = &self.queues.messages;
        let (to, message) = poll_fn(|cx| Pin::new(&mut *messages.lock()).poll_next(cx)).await?;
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
