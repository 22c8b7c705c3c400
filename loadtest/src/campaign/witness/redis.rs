//! Redis streams, through the redis crate.

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::Result;
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::streams::StreamInfoConsumersReply;

use super::{Log, READ_WAIT, Witness};
use crate::campaign::brokers::replication::{command, connect, holder};
use crate::campaign::event::{self, TOPICS};
use crate::campaign::history::Sighting;
use crate::campaign::stage::Stage;
use crate::campaign::target::{ACKING, PASSIVE};

pub struct Redis {
    pub servers: Vec<SocketAddr>,
}

struct Stream {
    name: &'static str,
    connection: MultiplexedConnection,
    /// As `XRANGE` takes it.
    start: String,
}

#[async_trait(?Send)]
impl Witness for Redis {
    async fn open<'a>(&self, _: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        let mut streams = Vec::new();
        for name in TOPICS {
            let connection = connect(holder(&self.servers, name).await?).await?;
            streams.push(Stream { name, connection, start: "-".to_owned() });
        }
        Ok(Box::new(streams))
    }

    async fn held(&self) -> Result<Vec<String>> {
        let mut held = Vec::new();
        for (stream, group) in TOPICS.into_iter().flat_map(|stream| [(stream, PASSIVE), (stream, ACKING)]) {
            let members: StreamInfoConsumersReply =
                command(holder(&self.servers, stream).await?, &["XINFO", "CONSUMERS", stream, group]).await?;
            // One with pending entries must stay, since removing it would discard them.
            let spare = members.consumers.iter().filter(|member| member.pending == 0);
            held.extend(spare.map(|member| format!("member {} of {group} on {stream}", member.name)));
        }
        Ok(held)
    }
}

#[async_trait(?Send)]
impl Log for Vec<Stream> {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let mut all = Vec::new();
        for Stream { name: stream, connection, start } in self {
            let entries: Vec<(String, HashMap<String, String>)> =
                redis::cmd("XRANGE").arg(&[*stream, start, "+", "COUNT", "1000"]).query_async(connection).await?;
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
