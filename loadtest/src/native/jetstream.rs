//! One JetStream stream in files, with a subject for each topic.

use anyhow::{Context as _, Result};
use async_nats::HeaderMap;
use async_nats::header::{NATS_BATCH_COMMIT, NATS_BATCH_COMMIT_FINAL, NATS_BATCH_ID, NATS_BATCH_SEQUENCE};
use async_nats::jetstream::consumer::pull::{Ordered, OrderedConfig};
use async_nats::jetstream::context::{Context, ContextBuilder};
use async_nats::jetstream::stream::{Config, StorageType};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::{Aim, Client, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::check::{PATIENCE, lane};
use crate::events::{Events, Mode};

/// The most messages that the server takes as one atomic batch.
pub const LARGEST_BATCH: u32 = 1000;

pub struct JetStream {
    pub url: String,
}

struct Sender {
    context: Context,
    topics: Vec<String>,
}

impl JetStream {
    async fn open(&self) -> Result<Context> {
        Ok(ContextBuilder::new().timeout(PATIENCE).build(async_nats::connect(&self.url).await?))
    }
}

/// The stream has the name of its first topic.
#[async_trait(?Send)]
impl Client for JetStream {
    async fn create(&self, topics: &[String], _: u16) -> Result<()> {
        let config = Config {
            name: topics[0].clone(),
            subjects: topics.to_vec(),
            storage: StorageType::File,
            allow_atomic_publish: true,
            ..Config::default()
        };
        self.open().await?.create_stream(config).await?;
        Ok(())
    }

    async fn delete(&self, topics: &[String]) -> Result<()> {
        self.open().await?.delete_stream(&topics[0]).await?;
        Ok(())
    }

    async fn producer(&self, topics: &[String], _: Aim) -> Result<Box<dyn Producer>> {
        Ok(Box::new(Sender { context: self.open().await?, topics: topics.to_vec() }))
    }

    async fn reader(&self, topics: &[String], _: Option<u64>) -> Result<Box<dyn Reader>> {
        let consumer = self.open().await?.create_consumer_on_stream(OrderedConfig::default(), &topics[0]).await?;
        Ok(Box::new(consumer.messages().await?))
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    /// Several events go as an atomic batch: the server would otherwise sync each by itself.
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        let (subject, client) = (async_nats::Subject::from(self.topics[topic].as_str()), self.context.client());
        let (count, batch_id) = (events.records(mode).count(), format!("{:016x}", rand::random::<u64>()));
        let mut messages = (1..).zip(events.records(mode)).map(|(sequence, record): (usize, _)| {
            let mut headers = HeaderMap::new();
            for (name, value) in record.attributes().chain([("content-type", record.content_type)]) {
                headers.insert(name, value);
            }
            if count > 1 {
                headers.insert(NATS_BATCH_ID, batch_id.as_str());
                headers.insert(NATS_BATCH_SEQUENCE, sequence.to_string());
                if sequence == count {
                    headers.insert(NATS_BATCH_COMMIT, NATS_BATCH_COMMIT_FINAL);
                }
            }
            (headers, record.payload.to_vec().into())
        });
        for (headers, payload) in messages.by_ref().take(count.saturating_sub(1)) {
            client.publish_with_headers(subject.clone(), headers, payload).await?;
        }
        let (headers, payload) = messages.next().context("there are no events")?;
        let acknowledgement = self.context.publish_with_headers(subject, headers, payload).await?;
        Ok(async { Ok(acknowledgement.await.map(drop)?) }.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for Ordered {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(message) = timeout(READ_WAIT, self.next()).await {
            let message = message.context("JetStream ended the consumer")??;
            sink(&message.payload, lane(message.subject.as_bytes(), 0));
        }
        Ok(())
    }
}
