//! `--nats`: carries a node's messages and store requests. Every decision is the core's.

mod connect;
mod store;

use std::net::SocketAddr;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use async_nats::connection::State;
use async_nats::{Client, Subscriber};
use futures_util::{StreamExt, stream};
use lanternfish_core::cluster::{NodeId, StoreResponse};
use lanternfish_runtime::server::Broker;
use tokio::runtime::{Builder, Runtime};

pub use connect::Settings;
use store::Store;

/// Messages or responses that are given to the server under one hold of its lock.
const BATCH: usize = 16;
/// How long a node that is stopping tries to say so.
const GOODBYE: Duration = Duration::from_secs(1);
/// How often a node that started before its broker looks for its own address.
const ADDRESS_RETRY: Duration = Duration::from_millis(200);

/// Two connections, so that no burst of forwarded traffic can hold up the lease.
pub struct Nats {
    runtime: Runtime,
    messages: Client,
    requests: Client,
    settings: Settings,
}

/// Connects, if a broker is set. One that is down is waited for; one that refuses is an error.
pub fn connect(settings: &Settings) -> Result<Option<Nats>> {
    if !settings.is_on() {
        return Ok(None);
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let [messages, requests] = runtime.block_on(settings.connect())?;
    Ok(Some(Nats {
        runtime,
        messages,
        requests,
        settings: settings.clone(),
    }))
}

impl Nats {
    /// Serves on a thread of its own, which ends soon after the server does.
    pub fn serve(self, broker: Broker, udp: SocketAddr) -> Result<JoinHandle<()>> {
        let thread = thread::Builder::new().name("nats".into());
        Ok(thread.spawn(move || self.runtime.block_on(self.run(&broker, udp)))?)
    }

    async fn run(&self, broker: &Broker, udp: SocketAddr) {
        let subscribe = |node| self.messages.subscribe(self.subject(node));
        let Ok((own, all)) = tokio::try_join!(subscribe(broker.node()), subscribe(NodeId::ALL))
        else {
            return;
        };
        let outward = async { tokio::join!(self.publish(broker), self.ask(broker)) };
        let ended = async {
            tokio::select! {
                address = self.own_address(udp) => broker.set_address(address),
                () = broker.stopped() => {}
            }
            broker.stopped().await;
            tokio::time::sleep(GOODBYE).await;
        };
        tokio::select! {
            _ = outward => {}
            () = ended => {}
            () = receive(own, all, broker) => {}
        }
    }

    /// For a port on every interface, the address that the broker sees is the likeliest to be reached.
    async fn own_address(&self, udp: SocketAddr) -> SocketAddr {
        let bound = Some(udp).filter(|it| !it.ip().is_unspecified());
        loop {
            let seen = self.messages.server_info().client_ip.parse().ok();
            match self
                .settings
                .address
                .or(bound)
                .or(seen.map(|ip| SocketAddr::new(ip, udp.port())))
            {
                Some(address) => return address,
                None => tokio::time::sleep(ADDRESS_RETRY).await,
            }
        }
    }

    /// Nothing is kept for a broker that is down: the core sends again what matters.
    async fn publish(&self, broker: &Broker) {
        while let Some((to, message)) = broker.next_message().await {
            if is_up(&self.messages) {
                let _ = self
                    .messages
                    .publish(self.subject(to), message.into())
                    .await;
            }
        }
        if is_up(&self.messages) {
            let _ = self.messages.flush().await;
        }
    }

    async fn ask(&self, broker: &Broker) {
        let store = &Store::new(self.requests.clone(), &self.settings);
        let next = |()| async { Some((broker.next_request().await?, ())) };
        let responses = stream::unfold((), next).map(|request| async move {
            // A node that others cannot reach must not keep its lease.
            match is_up(&self.messages) && is_up(&self.requests) {
                true => (request.id, store.respond(request).await),
                false => (request.id, StoreResponse::Failed),
            }
        });
        // The core bounds how many are open.
        let batches = responses.buffer_unordered(usize::MAX).ready_chunks(BATCH);
        batches.for_each(async |batch| broker.respond(batch)).await;
    }

    fn subject(&self, node: NodeId) -> String {
        format!("{}.node.{node}", self.settings.name)
    }
}

async fn receive(own: Subscriber, all: Subscriber, broker: &Broker) {
    let mut batches = stream::select(own, all).ready_chunks(BATCH);
    while let Some(batch) = batches.next().await {
        broker.deliver(batch.iter().map(|message| &message.payload[..]));
    }
}

fn is_up(client: &Client) -> bool {
    client.connection_state() == State::Connected
}
