//! The pulsar crate's producer, with batching, and its consumer.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::{FutureExt, TryStreamExt};
use pulsar::consumer::InitialPosition;
use pulsar::producer::Message;
use pulsar::{Consumer, ConsumerOptions, ProducerOptions, SubType, TokioExecutor};
use tokio::time::timeout;

use super::{Aim, Client, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::check::lane;
use crate::events::{Events, Mode};

/// A durable subscription that reads nothing, and so makes the broker keep a topic's messages.
const KEEPER: &str = "loadtest";

pub struct Pulsar(pulsar::Pulsar<TokioExecutor>);

struct Sender {
    producers: Vec<pulsar::Producer<TokioExecutor>>,
    is_batching: bool,
}

impl Pulsar {
    pub async fn connect(url: &str) -> Result<Self> {
        Ok(Self(pulsar::Pulsar::builder(url, TokioExecutor).build().await?))
    }

    async fn subscribe(&self, topics: &[String], name: &str) -> Result<Consumer<Vec<u8>, TokioExecutor>> {
        let options =
            ConsumerOptions::default().durable(name == KEEPER).with_initial_position(InitialPosition::Earliest);
        let consumer = self.0.consumer().with_topics(topics).with_options(options);
        Ok(consumer.with_subscription(name).with_subscription_type(SubType::Exclusive).build().await?)
    }
}

#[async_trait(?Send)]
impl Client for Pulsar {
    async fn create(&self, topics: &[String], _: u16) -> Result<()> {
        Ok(self.subscribe(topics, KEEPER).await?.close().await?)
    }

    /// The protocol cannot delete a topic. The broker removes an idle one that has no subscription.
    async fn delete(&self, topics: &[String]) -> Result<()> {
        Ok(self.subscribe(topics, KEEPER).await?.unsubscribe().await?)
    }

    async fn producer(&self, topics: &[String], aim: Aim) -> Result<Box<dyn Producer>> {
        let is_batching = aim == Aim::Throughput;
        let options = ProducerOptions {
            batch_size: is_batching.then_some(1000),
            batch_byte_size: is_batching.then_some(1 << 20),
            block_queue_if_full: true,
            ..ProducerOptions::default()
        };
        let mut producers = Vec::new();
        for topic in topics {
            producers.push(self.0.producer().with_topic(topic).with_options(options.clone()).build().await?);
        }
        Ok(Box::new(Sender { producers, is_batching }))
    }

    async fn reader(&self, topics: &[String], _: Option<u64>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(self.subscribe(topics, &format!("loadtest-{:08x}", rand::random::<u32>())).await?))
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        let (producer, mut receipts) = (&mut self.producers[topic], Vec::new());
        for record in events.records(mode) {
            let properties = record.attributes().chain([("content-type", record.content_type)]);
            let properties = properties.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let message = Message { payload: record.payload.to_vec(), properties, ..Message::default() };
            receipts.push(producer.send_non_blocking(message).await?);
        }
        if self.is_batching {
            producer.send_batch().await?;
        }
        let stored = async {
            for receipt in receipts {
                receipt.await?;
            }
            Ok(())
        };
        Ok(stored.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for Consumer<Vec<u8>, TokioExecutor> {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(message) = timeout(READ_WAIT, self.try_next()).await {
            let message = message?.context("Pulsar closed the subscription")?;
            sink(&message.payload.data, lane(message.topic.as_bytes(), 0));
        }
        Ok(())
    }
}
