//! lapin, with confirms, on durable classic queues.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::future::try_join_all;
use futures_util::stream::SelectAll;
use futures_util::{FutureExt, TryStreamExt};
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer};
use tokio::time::timeout;

use super::{Aim, Client, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::check::lane;
use crate::events::{Events, Mode};

const PERSISTENT: u8 = 2;

pub struct RabbitMq(Connection);

struct Sender {
    channel: Channel,
    queues: Vec<String>,
}

struct Receiver {
    consumers: SelectAll<Consumer>,
    _channel: Channel,
}

impl RabbitMq {
    pub async fn connect(url: &str) -> Result<Self> {
        Ok(Self(Connection::connect(url, ConnectionProperties::default()).await?))
    }
}

#[async_trait(?Send)]
impl Client for RabbitMq {
    async fn create(&self, topics: &[String], _: u16) -> Result<()> {
        let channel = self.0.create_channel().await?;
        for queue in topics {
            let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
            channel.queue_declare(queue.as_str().into(), durable, FieldTable::default()).await?;
        }
        Ok(())
    }

    async fn delete(&self, topics: &[String]) -> Result<()> {
        let channel = self.0.create_channel().await?;
        for queue in topics {
            channel.queue_delete(queue.as_str().into(), Default::default()).await?;
        }
        Ok(())
    }

    async fn producer(&self, topics: &[String], _: Aim) -> Result<Box<dyn Producer>> {
        let channel = self.0.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Box::new(Sender { channel, queues: topics.to_vec() }))
    }

    async fn reader(&self, topics: &[String], _: Option<u64>) -> Result<Box<dyn Reader>> {
        let (channel, mut consumers) = (self.0.create_channel().await?, SelectAll::new());
        let options = BasicConsumeOptions { no_ack: true, ..BasicConsumeOptions::default() };
        for queue in topics {
            consumers
                .push(channel.basic_consume(queue.as_str().into(), "".into(), options, FieldTable::default()).await?);
        }
        Ok(Box::new(Receiver { consumers, _channel: channel }))
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
        let publishes = events.records(mode).map(|record| {
            let mut headers = FieldTable::default();
            for (name, value) in record.attributes_under("cloudEvents:") {
                headers.insert(name.into(), AMQPValue::LongString(value.into()));
            }
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers);
            let properties = properties.with_content_type(record.content_type.into());
            self.channel.basic_publish(
                "".into(),
                self.queues[topic].as_str().into(),
                options,
                record.payload,
                properties,
            )
        });
        // Awaiting each in turn costs four times the CPU.
        let confirms = try_join_all(publishes).await?;
        let confirmed = async {
            for confirm in confirms {
                ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "RabbitMQ refused or returned a message");
            }
            Ok(())
        };
        Ok(confirmed.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for Receiver {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(delivery) = timeout(READ_WAIT, self.consumers.try_next()).await {
            let delivery = delivery?.context("RabbitMQ cancelled the consumer")?;
            sink(&delivery.data, lane(delivery.routing_key.as_str().as_bytes(), 0));
        }
        Ok(())
    }
}
