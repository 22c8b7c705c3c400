//! Pipelines of `PUBLISH` or `XADD` on one multiplexed connection.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use redis::aio::{MultiplexedConnection, PubSubStream};
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Cmd, IntoConnectionInfo, Pipeline, Value};
use tokio::time::timeout;

use super::{Aim, Client, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::broker::{Broker, Kind};
use crate::check::{PATIENCE, lane};
use crate::events::{Events, Mode};

pub struct Redis {
    client: redis::Client,
    has_streams: bool,
}

struct Sender {
    connection: MultiplexedConnection,
    topics: Vec<String>,
    has_streams: bool,
}

struct StreamReader {
    connection: MultiplexedConnection,
    streams: Vec<String>,
    /// The last id read from each.
    ids: Vec<Vec<u8>>,
}

impl Redis {
    pub fn new(broker: &Broker) -> Result<Self> {
        let address = broker.url.replacen(broker.scheme(), "redis", 1).into_connection_info()?;
        let client = redis::Client::open(address.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
        Ok(Self { client, has_streams: broker.kind == Kind::RedisStreams })
    }

    async fn connection(&self) -> Result<MultiplexedConnection> {
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        Ok(self.client.get_multiplexed_async_connection_with_config(&patient).await?)
    }
}

#[async_trait(?Send)]
impl Client for Redis {
    async fn delete(&self, topics: &[String]) -> Result<()> {
        Ok(redis::cmd("DEL").arg(topics).exec_async(&mut self.connection().await?).await?)
    }

    async fn producer(&self, topics: &[String], _: Aim) -> Result<Box<dyn Producer>> {
        let connection = self.connection().await?;
        Ok(Box::new(Sender { connection, topics: topics.to_vec(), has_streams: self.has_streams }))
    }

    async fn reader(&self, topics: &[String], since_ms: Option<u64>) -> Result<Box<dyn Reader>> {
        if self.has_streams {
            let ids = vec![format!("{}-0", since_ms.unwrap_or(0)).into_bytes(); topics.len()];
            return Ok(Box::new(StreamReader { connection: self.connection().await?, streams: topics.to_vec(), ids }));
        }
        let mut subscriber = self.client.get_async_pubsub().await?;
        for topic in topics {
            subscriber.subscribe(topic).await?;
        }
        Ok(Box::new(subscriber.into_on_message()))
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        let (topic, mut pipeline) = (&self.topics[topic], Pipeline::with_capacity(100));
        for record in events.records(mode) {
            let mut command = Cmd::with_capacity(16, 256 + record.payload.len());
            if self.has_streams {
                command.arg("XADD").arg(topic).arg("*");
                for (name, value) in record.attributes() {
                    command.arg(name).arg(value);
                }
                command.arg("content-type").arg(record.content_type).arg("data").arg(record.payload);
            } else {
                command.arg("PUBLISH").arg(topic).arg(record.payload);
            }
            pipeline.add_command(command);
        }
        let mut connection = self.connection.clone();
        let answers = tokio::task::spawn_local(async move { pipeline.exec_async(&mut connection).await });
        // Lets this batch leave before the next is built.
        tokio::task::yield_now().await;
        Ok(async { Ok(answers.await??) }.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for PubSubStream {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(message) = timeout(READ_WAIT, self.next()).await {
            let message = message.context("Redis closed the subscription")?;
            sink(message.get_payload_bytes(), lane(message.get_channel_name().as_bytes(), 0));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Reader for StreamReader {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        let mut command = redis::cmd("XREAD");
        command.arg("COUNT").arg(1000).arg("BLOCK").arg(READ_WAIT.as_millis() as u64);
        command.arg("STREAMS").arg(&self.streams).arg(&self.ids);
        let answer: Value = command.query_async(&mut self.connection).await?;
        for stream in answer.as_sequence().unwrap_or_default() {
            let (name, entries) = named_list(stream)?;
            let index =
                self.streams.iter().position(|stream| stream.as_bytes() == name).context("an unasked stream")?;
            for entry in entries {
                let (id, fields) = named_list(entry)?;
                for field in fields.as_chunks().0 {
                    if let [Value::BulkString(name), Value::BulkString(payload)] = field
                        && name == b"data"
                    {
                        sink(payload, index as u64);
                    }
                }
                id.clone_into(&mut self.ids[index]);
            }
        }
        Ok(())
    }
}

fn named_list(value: &Value) -> Result<(&[u8], &[Value])> {
    match value.as_sequence() {
        Some([Value::BulkString(name), Value::Array(items)]) => Ok((name, items)),
        _ => bail!("Redis answered XREAD in an unknown form"),
    }
}
