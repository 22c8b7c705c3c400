//! Each broker's own client crate, used as leanly as it allows: the baselines, and the witness of what a broker holds.

mod artemis;
mod drive;
mod jetstream;
mod kafka;
mod mqtt;
mod pulsar;
mod rabbitmq;
mod redis;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use percent_encoding::percent_decode_str;
use url::Url;

pub use self::drive::{produce, produce_in_step, read_aftermath, read_all};
pub use self::jetstream::LARGEST_BATCH as LARGEST_JETSTREAM_BATCH;
pub use self::kafka::properties as kafka_properties;
use crate::broker::{Broker, Kind};
use crate::events::{Events, Mode};

/// The longest that `Reader::read` waits.
const READ_WAIT: Duration = Duration::from_millis(100);

/// Resolves once the broker has taken a whole batch. The batch travels whether or not this is polled.
pub type Receipt = LocalBoxFuture<'static, Result<()>>;
/// Is handed each message's payload and lane.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8], u64);

/// What a client is set up for, where it has the choice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Throughput,
    Latency,
}

#[async_trait(?Send)]
pub trait Client {
    /// Makes topics that keep what is published to them, if the broker keeps anything.
    async fn create(&self, _topics: &[String], _partitions: u16) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, _topics: &[String]) -> Result<()> {
        Ok(())
    }

    /// Has the gateway's guarantees: persistent messages, each acknowledged by the broker.
    async fn producer(&self, topics: &[String], aim: Aim) -> Result<Box<dyn Producer>>;

    /// Starts with the oldest message kept. It may skip those from before `since_ms`, in epoch milliseconds.
    async fn reader(&self, topics: &[String], since_ms: Option<u64>) -> Result<Box<dyn Reader>>;
}

#[async_trait(?Send)]
pub trait Producer {
    /// `topic` is an index into those that the producer was made for.
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt>;
}

#[async_trait(?Send)]
pub trait Reader {
    /// Hands over some messages, or none after a short wait. Kafka's blocks the thread meanwhile.
    async fn read(&mut self, sink: Sink<'_>) -> Result<()>;
}

/// Must be called within a `LocalSet`, as `threads` makes.
pub async fn connect(broker: &Broker) -> Result<Box<dyn Client>> {
    let url = &broker.url;
    Ok(match broker.kind {
        Kind::Embedded => bail!("the embedded broker has no native client"),
        Kind::Kafka => Box::new(kafka::Kafka::new(url)?),
        Kind::RabbitMq => Box::new(rabbitmq::RabbitMq::connect(url).await?),
        Kind::Pulsar => Box::new(pulsar::Pulsar::connect(url).await?),
        Kind::RedisChannels | Kind::RedisStreams => Box::new(redis::Redis::new(broker)?),
        Kind::Mqtt => Box::new(mqtt::Mqtt(Endpoint::parse(url, 1883)?)),
        Kind::Artemis => Box::new(artemis::Artemis(Endpoint::parse(url, 5672)?)),
        Kind::JetStream => Box::new(jetstream::JetStream { url: url.clone() }),
    })
}

/// One for each of `writers`, each on a connection of its own where the client allows.
pub async fn producers(client: &dyn Client, topics: &[String], writers: u32) -> Result<Vec<Box<dyn Producer>>> {
    let mut producers = Vec::new();
    for _ in 0..writers {
        // Each waits for its answer, so lingering would gather nothing.
        producers.push(client.producer(topics, Aim::Latency).await?);
    }
    Ok(producers)
}

struct Endpoint {
    host: String,
    port: u16,
    login: Option<(String, String)>,
}

impl Endpoint {
    fn parse(url: &str, default_port: u16) -> Result<Self> {
        let url = Url::parse(url)?;
        Ok(Self {
            host: url.host_str().context("the broker's URL has no host")?.to_owned(),
            port: url.port().unwrap_or(default_port),
            login: url.password().map(|password| (decode(url.username()), decode(password))),
        })
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
