//! The core's questions, put to JetStream's key-value store.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_nats::jetstream::{self, kv};
use async_nats::{Client, jetstream::Context};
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
                    let error = format!("{error:#}");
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

    /// Creating a bucket that exists with the same settings changes nothing.
    async fn open(&self, suffix: &str, bucket: Bucket) -> Result<kv::Store> {
        let config = kv::Config {
            bucket: format!("{}_{suffix}", self.settings.name),
            max_age: bucket.lifetime(),
            max_bytes: -1,
            max_value_size: 1024,
            num_replicas: self.settings.replicas,
            ..kv::Config::default()
        };
        Ok(self.jetstream.create_key_value(config).await?)
    }
}

fn is_renewal(question: &Question) -> bool {
    question.bucket == Bucket::Leases && question.operation != Operation::Read
}
