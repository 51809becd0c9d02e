//! The core's questions, put to JetStream's key-value store.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_nats::Client;
use async_nats::jetstream::{self, Context, kv, stream};
use lanternfish_core::cluster::{Answer, Bucket, Operation, Question};

use super::Settings;

/// The core has given up by then.
const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Store<'a> {
    jetstream: Context,
    settings: &'a Settings,
    /// Leases and names. Forgotten after a failure, since the broker may have lost them.
    buckets: RefCell<Option<Rc<[kv::Store; 2]>>>,
}

impl<'a> Store<'a> {
    pub fn new(client: Client, settings: &'a Settings) -> Self {
        Self {
            jetstream: jetstream::new(client),
            settings,
            buckets: RefCell::default(),
        }
    }

    pub async fn answer(&self, question: &Question) -> Answer {
        let answer = tokio::time::timeout(TIMEOUT, self.ask(question)).await;
        answer
            .context("no answer")
            .flatten()
            .unwrap_or_else(|error| {
                if is_renewal(question) {
                    let error = error.to_string();
                    tracing::warn!(error, "cannot renew the lease; does NATS run JetStream?");
                    self.buckets.take();
                }
                Answer::Failed
            })
    }

    async fn ask(&self, question: &Question) -> Result<Answer> {
        if self.buckets.borrow().is_none() && is_renewal(question) {
            let buckets = [
                self.open("leases", Bucket::Leases).await?,
                self.open("names", Bucket::Names).await?,
            ];
            self.buckets.replace(Some(buckets.into()));
        }
        let buckets = self.buckets.borrow().clone().context("no buckets")?;
        let bucket = &buckets[usize::from(question.bucket == Bucket::Names)];
        let Operation::Write { holder, expected } = question.operation else {
            let entry = bucket.entry(&question.key).await?;
            let value = entry.as_ref().and_then(|it| str::from_utf8(&it.value).ok());
            return Ok(Answer::Value {
                holder: value.and_then(|text| text.parse().ok()),
                revision: entry.map_or(0, |entry| entry.revision),
            });
        };
        let value = holder.map(|node| node.to_string()).unwrap_or_default();
        let revision = match expected {
            None => bucket.put(&question.key, value.into()).await?,
            Some(expected) => match bucket.update(&question.key, value.into(), expected).await {
                Err(error) if error.kind() == kv::UpdateErrorKind::WrongLastRevision => {
                    return Ok(Answer::Conflict);
                }
                outcome => outcome?,
            },
        };
        Ok(Answer::Value { holder, revision })
    }

    /// Makes the bucket's stream, which changes nothing if it exists. The library's own way to
    /// create a bucket fails with NATS 2.9, and would let replicas that lag answer reads.
    async fn open(&self, suffix: &str, bucket: Bucket) -> Result<kv::Store> {
        let name = format!("{}_{suffix}", self.settings.name);
        let config = stream::Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            max_messages_per_subject: 1,
            max_age: bucket.lifetime(),
            num_replicas: self.settings.replicas,
            discard: stream::DiscardPolicy::New,
            ..stream::Config::default()
        };
        self.jetstream.create_stream(config).await?;
        Ok(self.jetstream.get_key_value(name).await?)
    }
}

fn is_renewal(question: &Question) -> bool {
    question.bucket == Bucket::Leases && question.operation != Operation::Read
}
