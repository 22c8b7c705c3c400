//! Redis streams.

use std::net::SocketAddr;

use anyhow::Result;
use async_trait::async_trait;

use super::Operator;
use crate::campaign::life::TOPIC;
use crate::campaign::replication::command;

pub struct Redis {
    pub address: SocketAddr,
}

#[async_trait(?Send)]
impl Operator for Redis {
    /// The next entry makes the stream again.
    async fn make_again(&self) -> Result<()> {
        command(self.address, &["DEL", TOPIC]).await
    }

    async fn trim(&self, _partitions: u16) -> Result<()> {
        command(self.address, &["XTRIM", TOPIC, "MAXLEN", "0"]).await
    }
}
