//! RabbitMQ, through lapin. An exchange feeds a stream and a quorum queue, both with the server's stock settings.

use anyhow::Result;
use async_trait::async_trait;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties, ExchangeKind};

use super::Operator;
use crate::campaign::life::{GROUP, STREAM, TOPIC};

pub struct RabbitMq {
    pub url: String,
}

impl RabbitMq {
    async fn open(&self) -> Result<(Connection, Channel)> {
        let connection = Connection::connect(&self.url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        Ok((connection, channel))
    }
}

#[async_trait(?Send)]
impl Operator for RabbitMq {
    async fn prepare(&self) -> Result<()> {
        let (_connection, channel) = self.open().await?;
        let durable = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
        channel.exchange_declare(TOPIC.into(), ExchangeKind::Fanout, durable, FieldTable::default()).await?;
        declare(&channel, GROUP, "quorum").await?;
        declare(&channel, STREAM, "stream").await
    }

    async fn make_again(&self) -> Result<()> {
        let (_connection, channel) = self.open().await?;
        channel.queue_delete(STREAM.into(), Default::default()).await?;
        declare(&channel, STREAM, "stream").await
    }
}

async fn declare(channel: &Channel, queue: &str, kind: &str) -> Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
    channel.queue_declare(queue.into(), durable, arguments).await?;
    Ok(channel.queue_bind(queue.into(), TOPIC.into(), "".into(), Default::default(), FieldTable::default()).await?)
}
