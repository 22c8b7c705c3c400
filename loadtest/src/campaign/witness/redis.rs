//! Redis streams, through the redis crate.

use std::collections::HashMap;

use anyhow::Result;
use async_trait::async_trait;
use redis::AsyncConnectionConfig;
use redis::aio::MultiplexedConnection;
use redis::streams::StreamInfoConsumersReply;

use super::{Log, PATIENCE, READ_WAIT, Witness};
use crate::campaign::event::{self, TOPICS};
use crate::campaign::history::Sighting;
use crate::campaign::stage::Stage;
use crate::campaign::target::{AT_LEAST_ONCE, AT_MOST_ONCE};

pub struct Redis {
    pub url: String,
}

struct Streams {
    connection: MultiplexedConnection,
    /// For each topic, as `XRANGE` takes it.
    starts: [String; TOPICS.len()],
}

impl Redis {
    async fn connect(&self) -> Result<MultiplexedConnection> {
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        Ok(redis::Client::open(self.url.as_str())?.get_multiplexed_async_connection_with_config(&patient).await?)
    }
}

#[async_trait(?Send)]
impl Witness for Redis {
    async fn open<'a>(&self, _: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        Ok(Box::new(Streams { connection: self.connect().await?, starts: TOPICS.map(|_| "-".to_owned()) }))
    }

    async fn held(&self) -> Result<Vec<String>> {
        let (mut connection, mut held) = (self.connect().await?, Vec::new());
        for (stream, group) in TOPICS.into_iter().flat_map(|stream| [(stream, AT_MOST_ONCE), (stream, AT_LEAST_ONCE)]) {
            let members: StreamInfoConsumersReply =
                redis::cmd("XINFO").arg(&["CONSUMERS", stream, group]).query_async(&mut connection).await?;
            // One with pending entries must stay, since removing it would discard them.
            let spare = members.consumers.iter().filter(|member| member.pending == 0);
            held.extend(spare.map(|member| format!("member {} of {group} on {stream}", member.name)));
        }
        Ok(held)
    }
}

#[async_trait(?Send)]
impl Log for Streams {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let mut all = Vec::new();
        for (stream, start) in TOPICS.into_iter().zip(&mut self.starts) {
            let entries: Vec<(String, HashMap<String, String>)> = redis::cmd("XRANGE")
                .arg(&[stream, start, "+", "COUNT", "1000"])
                .query_async(&mut self.connection)
                .await?;
            for (id, fields) in entries {
                let field = |name| fields.get(name).map_or("", String::as_str);
                let position = event::position([id.as_str()]);
                all.push(event::stored(field("data").as_bytes(), Some(field("ce_id")), stream, Some(position)));
                *start = format!("({id}");
            }
        }
        if all.is_empty() {
            tokio::time::sleep(READ_WAIT).await;
        }
        Ok(all)
    }
}
