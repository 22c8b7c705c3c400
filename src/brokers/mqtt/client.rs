//! One shard's link to an MQTT broker.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use super::config::Config;
use super::consume::{Groups, MqttConsumer};
use super::publish::Publisher;
use crate::brokers::{Batch, BrokerError, Client, Consumer, Interest, Outcome};

/// All publishing shares one session. Each consumer has a session of its own, so that the broker
/// sees each member of a group and gives each newcomer the retained messages.
pub struct MqttClient {
    config: Arc<Config>,
    groups: Arc<Groups>,
    publisher: Publisher,
}

impl MqttClient {
    pub async fn connect(config: Arc<Config>, groups: Arc<Groups>) -> Result<Self, BrokerError> {
        Ok(Self { publisher: Publisher::connect(&config).await?, config, groups })
    }
}

#[async_trait(?Send)]
impl Client for MqttClient {
    async fn lost(&self) -> BrokerError {
        self.publisher.lost().await
    }

    fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        self.publisher.publish(batch)
    }

    async fn subscribe(&self, interest: Interest) -> Result<Box<dyn Consumer>, BrokerError> {
        Ok(Box::new(MqttConsumer::open(Arc::clone(&self.config), &self.groups, interest).await?))
    }
}
