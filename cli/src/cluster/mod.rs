//! `--nats`: carries a node's messages and questions. Every decision is the core's.

mod connect;
mod store;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use async_nats::connection::State;
use async_nats::{Client, Subscriber};
use futures_util::{StreamExt, stream};
use lanternfish_core::cluster::{Answer, NodeId};
use lanternfish_runtime::server::Broker;
use tokio::runtime::{Builder, Runtime};

pub use connect::Settings;
use store::Store;

/// Messages that are given to the server under one hold of its lock.
const BATCH: usize = 256;
const OPEN_QUESTIONS: usize = 1024;
/// How long a node that is stopping tries to say so.
const GOODBYE: Duration = Duration::from_secs(1);

/// Two connections, so that no burst of forwarded traffic can hold up the lease.
pub struct Nats {
    runtime: Runtime,
    messages: Client,
    questions: Client,
    settings: Settings,
}

/// Connects, if a broker is set. One that is down is waited for; one that refuses is an error.
pub fn connect(settings: &Settings) -> Result<Option<Nats>> {
    if !settings.is_on() {
        return Ok(None);
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let [messages, questions] = runtime.block_on(settings.connect())?;
    Ok(Some(Nats {
        runtime,
        messages,
        questions,
        settings: settings.clone(),
    }))
}

impl Nats {
    /// Serves on a thread of its own, which ends soon after the server does.
    pub fn serve(self, broker: Broker) -> Result<JoinHandle<()>> {
        let thread = thread::Builder::new().name("nats".into());
        Ok(thread.spawn(move || self.runtime.block_on(self.run(&broker)))?)
    }

    async fn run(&self, broker: &Broker) {
        let Ok(inbox) = self.messages.subscribe(self.subject(broker.node())).await else {
            return;
        };
        let outward = async { tokio::join!(self.publish(broker), self.ask(broker)) };
        let ended = async {
            broker.stopped().await;
            tokio::time::sleep(GOODBYE).await;
        };
        tokio::select! {
            _ = outward => {}
            () = ended => {}
            () = receive(inbox, broker) => {}
        }
    }

    /// Nothing is kept for a broker that is down: it would be stale by the time it left.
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
        let store = &Store::new(self.questions.clone(), &self.settings);
        let next = |()| async { Some((broker.next_question().await?, ())) };
        let questions = stream::unfold((), next);
        let answering = questions.for_each_concurrent(OPEN_QUESTIONS, |question| async move {
            // A node that others cannot reach must not hold names.
            let answer = match is_up(&self.messages) && is_up(&self.questions) {
                true => store.answer(&question).await,
                false => Answer::Failed,
            };
            broker.answer(question.id, answer);
        });
        answering.await;
    }

    fn subject(&self, node: NodeId) -> String {
        format!("{}.node.{node}", self.settings.name)
    }
}

async fn receive(inbox: Subscriber, broker: &Broker) {
    let mut batches = inbox.ready_chunks(BATCH);
    while let Some(batch) = batches.next().await {
        broker.deliver(batch.iter().map(|message| &message.payload[..]));
    }
}

fn is_up(client: &Client) -> bool {
    client.connection_state() == State::Connected
}
