//! One shard's link to Redis.

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;

use super::config::{Config, Mode};
use super::consume::{ChannelConsumer, GroupConsumer, Reader, StreamConsumer};
use super::session::Session;
use super::{lag, publish};
use crate::brokers::{Batch, BrokerError, Client, Consumer, Interest, Lag, Outcome};

/// Publishing and acknowledging share one session. Each consumer reads on a session of its own,
/// since a waiting read holds up all that follows it.
pub struct RedisClient {
    config: Arc<Config>,
    shared: Rc<Session>,
}

impl RedisClient {
    pub async fn connect(config: Arc<Config>) -> Result<Self, BrokerError> {
        let shared = Session::open(&config).await?;
        // A server that is loading its data, or wants a password, says so only when asked something.
        shared.query::<()>(&mut redis::cmd("PING")).await?;
        Ok(Self { config, shared })
    }
}

#[async_trait(?Send)]
impl Client for RedisClient {
    async fn lost(&self) -> BrokerError {
        self.shared.lost().await
    }

    fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        publish::send(&self.shared, self.config.mode, batch)
    }

    async fn subscribe(&self, interest: Interest) -> Result<Box<dyn Consumer>, BrokerError> {
        let Mode::Streams { claim_min_idle, .. } = self.config.mode else {
            return Ok(Box::new(ChannelConsumer::open(&self.config, interest).await?));
        };
        let reader = Reader::open(&self.config, &self.shared, &interest).await?;
        Ok(match &interest.group {
            Some(group) => Box::new(GroupConsumer::join(reader, group, &interest, claim_min_idle).await?),
            None => Box::new(StreamConsumer::open(reader, &interest).await?),
        })
    }

    async fn lag(&self, group: &str, topic: Option<&str>) -> Result<Vec<Lag>, BrokerError> {
        match self.config.mode {
            Mode::PubSub => Err(BrokerError::unsupported("group lag")),
            Mode::Streams { .. } => lag::measure(&self.shared, group, topic).await,
        }
    }
}
