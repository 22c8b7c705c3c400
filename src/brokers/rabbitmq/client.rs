//! One shard's link to RabbitMQ.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::{LocalBoxFuture, try_join};

use super::config::Config;
use super::consume::{self, AtRisk};
use super::publish::Publisher;
use super::wire::Pool;
use crate::brokers::{Batch, BrokerError, Client, Consumer, Interest, Outcome};

/// A RabbitMQ that is short of memory or disk stops reading the connections that publish. Consumers
/// have their own, so that their acknowledgements can still relieve it.
pub struct RabbitClient {
    publishing: Rc<Pool>,
    consuming: Rc<Pool>,
    publisher: Publisher,
    at_risk: AtRisk,
}

impl RabbitClient {
    pub async fn connect(config: &Arc<Config>, at_risk: AtRisk) -> Result<Self, BrokerError> {
        let (publishing, consuming) =
            try_join(Pool::open(config, "publishing"), Pool::open(config, "consuming")).await?;
        config.topology.declare(&consuming).await?;
        Ok(Self { publisher: Publisher::new(Rc::clone(&publishing)), publishing, consuming, at_risk })
    }
}

#[async_trait(?Send)]
impl Client for RabbitClient {
    async fn lost(&self) -> BrokerError {
        let error = tokio::select! {
            error = self.publishing.lost() => error,
            error = self.consuming.lost() => error,
        };
        self.publisher.give_up(&error);
        error
    }

    fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        self.publisher.publish(batch)
    }

    async fn subscribe(&self, interest: Interest) -> Result<Box<dyn Consumer>, BrokerError> {
        consume::subscribe(&self.consuming, &self.at_risk, interest).await
    }
}
