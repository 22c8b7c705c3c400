//! Pulsar, through the pulsar crate and the admin API.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use pulsar::consumer::InitialPosition;
use pulsar::{Consumer, ConsumerOptions, TokioExecutor};
use serde_json::Value;
use tokio::time::timeout;

use super::{Log, PARTITIONS, READ_WAIT, Witness};
use crate::campaign::event::{self, TOPICS};
use crate::campaign::history::Sighting;
use crate::campaign::stage::Stage;
use crate::campaign::target::WITNESS;
use crate::http::{self, Head};

const ADMIN_PATH: &str = "/admin/v2/persistent/public/default";

pub struct Pulsar {
    pub url: String,
    pub admin: SocketAddr,
}

#[async_trait(?Send)]
impl Witness for Pulsar {
    async fn prepare(&self) -> Result<()> {
        let (mut requests, mut responses) = http::connect(self.admin).await?;
        let head = Head::new("POST", self.admin, "/admin/v2/namespaces/public/default/retention");
        let everything = br#"{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}"#;
        requests.send(&head.header("Content-Type", "application/json"), everything).await?;
        responses.success().await?;
        for topic in TOPICS {
            let head = Head::new("PUT", self.admin, &format!("{ADMIN_PATH}/{topic}/partitions"));
            requests.send(&head.header("Content-Type", "application/json"), PARTITIONS.to_string().as_bytes()).await?;
            responses.success().await?;
        }
        Ok(())
    }

    async fn open<'a>(&self, _: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        let client = pulsar::Pulsar::builder(&self.url, TokioExecutor).build().await?;
        let options = ConsumerOptions::default().durable(false).with_initial_position(InitialPosition::Earliest);
        let consumer = client.consumer().with_topics(TOPICS).with_options(options).with_subscription(WITNESS);
        Ok(Box::new(consumer.build::<Vec<u8>>().await?))
    }

    async fn held(&self) -> Result<Vec<String>> {
        let mut held = Vec::new();
        for topic in TOPICS {
            let stats =
                http::get(self.admin, &format!("{ADMIN_PATH}/{topic}/partitioned-stats?perPartition=true")).await?;
            let stats: Value = serde_json::from_str(&stats)?;
            for (partition, stats) in stats["partitions"].as_object().context("Pulsar lists no partitions")? {
                for (name, stats) in stats["subscriptions"].as_object().context("Pulsar lists no subscriptions")? {
                    if name != WITNESS && (stats["isDurable"] != true || !stats["consumers"][0].is_null()) {
                        held.push(format!("subscription {name} on {partition}"));
                    }
                }
            }
        }
        Ok(held)
    }
}

#[async_trait(?Send)]
impl Log for Consumer<Vec<u8>, TokioExecutor> {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let Ok(message) = timeout(READ_WAIT, self.try_next()).await else { return Ok(Vec::new()) };
        let message = message?.context("Pulsar closed the subscription")?;
        let name = message.topic.rsplit('/').next().and_then(|name| name.split_once("-partition-"));
        let (topic, partition) = name.context("a message is from no partition")?;
        let id = message.metadata().properties.iter().find(|property| property.key == "ce_id");
        let position = [message.message_id().ledger_id, message.message_id().entry_id, partition.parse()?];
        let id = id.map_or("", |property| &property.value);
        Ok(vec![event::stored(&message.payload.data, Some(id), topic, Some(position))])
    }
}
