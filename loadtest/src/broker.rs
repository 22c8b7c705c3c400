//! A broker's URL, and what a scenario must know of its kind.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::events::Mode;

/// Has no `Debug`, since the URL may hold a password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Broker {
    pub kind: Kind,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Embedded,
    Kafka,
    RabbitMq,
    Pulsar,
    RedisChannels,
    RedisStreams,
    Mqtt,
    Artemis,
    /// Only a baseline: the gateway does not speak it.
    JetStream,
}

impl Broker {
    pub fn scheme(&self) -> &str {
        self.url.split_once("://").map_or("", |(scheme, _)| scheme)
    }

    /// Whether a native client can read an event that was published before it came.
    pub fn keeps_events(&self) -> bool {
        !matches!(self.kind, Kind::Embedded | Kind::RedisChannels | Kind::Mqtt)
    }

    /// How the gateway lays an event on this broker when asked for `mode`.
    pub fn settle(&self, mode: Mode) -> Mode {
        let is_mqtt_3 = self.kind == Kind::Mqtt && self.url.contains("version=3");
        if self.kind == Kind::RedisChannels || is_mqtt_3 { Mode::Structured } else { mode }
    }

    /// The gateway's option that names a topic. On Artemis only a queue holds events for a later reader.
    pub fn topic_option(&self) -> &'static str {
        if self.kind == Kind::Artemis { "queue" } else { "topic" }
    }

    /// Whether reading takes an event away, so that of many readers only one gets it.
    pub fn has_queues(&self) -> bool {
        matches!(self.kind, Kind::RabbitMq | Kind::Artemis)
    }
}

impl FromStr for Broker {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").context("a broker is a URL, such as kafka://127.0.0.1:9092")?;
        let scheme = scheme.to_ascii_lowercase();
        let kind = match scheme.as_str() {
            "embedded" => Kind::Embedded,
            "kafka" => Kind::Kafka,
            "amqp" => Kind::RabbitMq,
            "pulsar" => Kind::Pulsar,
            "redis" => Kind::RedisChannels,
            "redis-streams" => Kind::RedisStreams,
            "mqtt" => Kind::Mqtt,
            "artemis" => Kind::Artemis,
            _ => bail!(
                "the native clients speak embedded, kafka, amqp, pulsar, redis, redis-streams, mqtt and artemis, without TLS"
            ),
        };
        Ok(Self { kind, url: format!("{scheme}://{rest}") })
    }
}
