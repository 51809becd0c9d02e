//! The core's store requests, put to JetStream's key-value store.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::iter;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_nats::Client;
use async_nats::jetstream::{self, Context, ErrorCode, kv, stream};
use futures_util::future::try_join_all;
use lanternfish_core::cluster::{Bucket, Operation, StoreRequest, StoreResponse};
use tokio::sync::Semaphore;

use super::Settings;

/// The core has given up by then.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Requests at the broker. The others wait here, except for leases, which nothing may hold up.
const MAX_SENT: usize = 256;

pub struct Store<'a> {
    jetstream: Context,
    settings: &'a Settings,
    /// In the order of [`Bucket::ALL`].
    buckets: RefCell<Option<Rc<[kv::Store]>>>,
    /// Set after a failure, since the broker may have lost the buckets.
    must_open: Cell<bool>,
    is_failing: Cell<bool>,
    slots: Semaphore,
}

impl<'a> Store<'a> {
    pub fn new(client: Client, settings: &'a Settings) -> Self {
        Self {
            jetstream: jetstream::new(client),
            settings,
            buckets: RefCell::default(),
            must_open: Cell::new(true),
            is_failing: Cell::new(false),
            slots: Semaphore::new(MAX_SENT),
        }
    }

    pub async fn respond(&self, request: StoreRequest) -> StoreResponse {
        let is_lease = request.bucket == Bucket::Leases;
        let attempt = async {
            // The lease is asked for every second, and one request at a time.
            let opening = async {
                match is_lease && self.must_open.take() {
                    true => self.open_all().await,
                    false => Ok(()),
                }
            };
            // An election among the broker's own servers holds up the first, but not always the second.
            if self.buckets.borrow().is_none() {
                opening.await?;
            } else {
                let _ = tokio::time::timeout(TIMEOUT / 4, opening).await;
            }
            let _slot = match is_lease {
                true => None,
                false => Some(self.slots.acquire().await?),
            };
            self.send(request).await
        };
        let outcome = tokio::time::timeout(TIMEOUT, attempt).await;
        match outcome.context("no answer").flatten() {
            Ok(response) => {
                self.is_failing.set(self.is_failing.get() && !is_lease);
                response
            }
            Err(error) => {
                self.must_open.set(true);
                if !self.is_failing.replace(true) {
                    let error = error.to_string();
                    match self.buckets.borrow().is_some() {
                        true => tracing::warn!(error, "the NATS store is not answering"),
                        false => {
                            tracing::warn!(error, "cannot open the store; does NATS run JetStream?")
                        }
                    }
                }
                StoreResponse::Failed
            }
        }
    }

    async fn send(&self, request: StoreRequest) -> Result<StoreResponse> {
        let buckets = self.buckets.borrow().clone().context("no buckets")?;
        let bucket = &buckets[request.bucket as usize];
        let Operation::Write { value, expected } = request.operation else {
            let entry = bucket.entry(request.key).await?;
            let (value, revision) =
                entry.map_or_else(Default::default, |it| (it.value.into(), it.revision));
            return Ok(StoreResponse::Value { value, revision });
        };
        match bucket.update(request.key, value.into(), expected).await {
            Ok(revision) => Ok(StoreResponse::Written { revision }),
            Err(error) if is_conflict(&error) => Ok(StoreResponse::Conflict),
            Err(error) => Err(error.into()),
        }
    }

    async fn open_all(&self) -> Result<()> {
        let is_first = self.buckets.borrow().is_none();
        let buckets = try_join_all(Bucket::ALL.map(|it| self.open(it, is_first))).await?;
        self.buckets.replace(Some(buckets.into()));
        Ok(())
    }

    /// Makes the bucket's stream if there is none. The library's own way to create a bucket fails
    /// with NATS 2.9, and would let replicas that lag answer reads.
    ///
    /// Only a node that is starting changes a stream, so that nodes whose settings differ during
    /// an upgrade do not change it back and forth.
    async fn open(&self, bucket: Bucket, is_first: bool) -> Result<kv::Store> {
        let name = format!("{}_{}", self.settings.name, bucket.name());
        let (max_age, num_replicas) = (bucket.lifetime(), self.settings.replicas);
        let config = stream::Config {
            name: format!("KV_{name}"),
            subjects: vec![format!("$KV.{name}.>")],
            max_messages_per_subject: 1,
            max_age,
            num_replicas,
            discard: stream::DiscardPolicy::New,
            ..stream::Config::default()
        };
        let stream = self.jetstream.get_or_create_stream(config).await?;
        let found = stream.cached_info().config.clone();
        if is_first && found.max_age != max_age {
            let duplicate_window = found.duplicate_window.min(max_age);
            let config = stream::Config {
                max_age,
                duplicate_window,
                ..found.clone()
            };
            self.jetstream.update_stream(config).await?;
        }
        if is_first && found.num_replicas != num_replicas {
            let duplicate_window = found.duplicate_window.min(max_age);
            let config = stream::Config {
                max_age,
                duplicate_window,
                num_replicas,
                ..found
            };
            if let Err(error) = self.jetstream.update_stream(config).await {
                tracing::warn!(%error, bucket = name, "cannot apply cluster.replicas; using the bucket as it is");
            }
        }
        Ok(self.jetstream.get_key_value(name).await?)
    }
}

/// Replicated streams of newer brokers have a second code, for a write that races with another.
fn is_conflict(error: &kv::UpdateError) -> bool {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    let mut codes = causes.filter_map(|it| it.downcast_ref().map(jetstream::Error::error_code));
    error.kind() == kv::UpdateErrorKind::WrongLastRevision
        || codes.any(|code| code == ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT)
}
