//! Kafka, through rdkafka's admin client.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication, TopicResult};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::Operator;
use crate::campaign::life::{FIRST_PARTITIONS, STEADY_TOPIC, TOPIC};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Kafka {
    pub servers: String,
}

impl Kafka {
    fn admin(&self) -> Result<(AdminClient<DefaultClientContext>, AdminOptions)> {
        let options = AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
        Ok((ClientConfig::new().set("bootstrap.servers", &self.servers).create()?, options))
    }

    async fn create(&self, topic: &str) -> Result<()> {
        let (admin, options) = self.admin()?;
        let topic = NewTopic::new(topic, FIRST_PARTITIONS.into(), TopicReplication::Fixed(-1));
        check(admin.create_topics(&[topic], &options).await?)
    }
}

#[async_trait(?Send)]
impl Operator for Kafka {
    async fn prepare(&self) -> Result<()> {
        self.create(STEADY_TOPIC).await?;
        self.create(TOPIC).await
    }

    async fn add_partitions(&self, total: u16) -> Result<()> {
        let (admin, options) = self.admin()?;
        check(admin.create_partitions(&[NewPartitions::new(TOPIC, total.into())], &options).await?)
    }

    async fn make_again(&self) -> Result<()> {
        let (admin, options) = self.admin()?;
        check(admin.delete_topics(&[TOPIC], &options).await?)?;
        self.create(TOPIC).await
    }

    async fn trim(&self, partitions: u16) -> Result<()> {
        let ((admin, options), mut ends) = (self.admin()?, TopicPartitionList::new());
        ends.add_partition_range(TOPIC, 0, i32::from(partitions) - 1);
        ends.set_all_offsets(Offset::End)?;
        let trimmed = admin.delete_records(&ends, &options).await?;
        Ok(trimmed.elements().iter().try_for_each(|partition| partition.error())?)
    }
}

/// A publisher may have had the broker make the topic first.
fn check(results: Vec<TopicResult>) -> Result<()> {
    match results.into_iter().find_map(Result::err) {
        None | Some((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
        Some((topic, code)) => bail!("{topic}: {code}"),
    }
}
