//! Finds what the URL leads to: one server, the primary that Sentinels name, or a cluster.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redis::ProtocolVersion;

use super::config::Config;
use super::connection::Connection;
use super::sentinel;
use super::server::{Server, check_role, hello, is_cluster_node};
use crate::brokers::BrokerError;
use crate::brokers::kit::Race;

/// Any node of a cluster will do, so none is waited for.
const RACE: Race = Race { head_start: Duration::from_millis(100), limit: Duration::from_secs(12) };
const MAX_TRIED: usize = 20;

pub enum Found {
    Server(Rc<Server>),
    Cluster,
}

pub async fn discover(config: &Arc<Config>) -> Result<Found, BrokerError> {
    if let Some(sentinel) = &config.sentinel {
        return sentinel::find_primary(config, sentinel).await.map(Found::Server);
    }
    first_fit(config, async |connection| {
        let greeting = connection.ask(hello(ProtocolVersion::RESP2)).await?;
        if is_cluster_node(greeting.clone()) {
            return Ok(Found::Cluster);
        }
        if config.addresses == std::slice::from_ref(&connection.server.address) {
            return Ok(Found::Server(Rc::clone(&connection.server)));
        }
        // A server that wants a password says so here.
        connection.query::<()>(&mut redis::cmd("PING")).await?;
        check_role(greeting, config.mode)?;
        let fault = "is no node of a Redis Cluster, and a URL lists several servers only for that or with `sentinel`";
        Err(BrokerError::Unavailable(format!("the Redis server {fault}")))
    })
    .await
}

/// Tries the URL's addresses and then the known nodes.
pub async fn first_fit<T>(
    config: &Arc<Config>,
    test: impl AsyncFn(Rc<Connection>) -> Result<T, BrokerError>,
) -> Result<T, BrokerError> {
    let mut addresses = config.addresses.clone();
    addresses.extend(config.known_nodes.lock().iter().filter(|known| !config.addresses.contains(known)).cloned());
    let attempt = async |address| test(Connection::to(config, address).await?).await;
    Ok(RACE.run(&Vec::from_iter(addresses.iter().take(MAX_TRIED)), attempt).await?.1)
}
