//! All gateways publish and subscribe on one node of a cluster: the primary of its first slot.
//!
//! Nodes pass messages on to each other, but drop them in silence while they have lost contact.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::topology::{SlotMap, survey};
use crate::brokers::BrokerError;
use crate::brokers::kit::Address;
use crate::brokers::redis::config::Config;
use crate::brokers::redis::connection::Connection;
use crate::brokers::redis::monitor::Watcher;
use crate::brokers::redis::server::Server;

const POLL_PERIOD: Duration = Duration::from_millis(400);
/// In this time the other gateways have left the node that was the one before.
const HANDOVER: Duration = Duration::from_secs(1);

/// Its connections end when it is cut off or replaced.
pub async fn node_for_channels(config: &Arc<Config>) -> Result<Rc<Server>, BrokerError> {
    let address = survey(config).await?.1.first_primary()?;
    let node = Connection::to(config, &address).await?;
    let watcher = Watcher::spawn(async move {
        tokio::select! {
            cause = in_its_own_view(&node) => cause,
            cause = in_view_of_others(&node.server) => cause,
        }
    });
    match timeout(HANDOVER, watcher.lost()).await {
        Ok(cause) => Err(cause),
        Err(_) => Ok(Rc::new(Server { watcher: Some(watcher), ..Server::at(config, &address) })),
    }
}

async fn in_its_own_view(node: &Rc<Connection>) -> BrokerError {
    loop {
        if let Err(cause) = SlotMap::of(node).await.and_then(|map| check_first(&map, &node.server.address)) {
            return cause;
        }
        sleep(POLL_PERIOD).await;
    }
}

/// A node that is cut off or paused learns last that it was replaced. One other is asked, for as long as it answers.
async fn in_view_of_others(Server { config, address, .. }: &Server) -> BrokerError {
    loop {
        let nodes = config.known_nodes.lock().clone();
        for other in nodes.iter().filter(|other| *other != address) {
            let Ok(Ok(other)) = timeout(HANDOVER, Connection::to(config, other)).await else { continue };
            while let Ok(Ok(map)) = timeout(HANDOVER, SlotMap::of(&other)).await {
                if let Err(cause) = check_first(&map, address) {
                    return cause;
                }
                sleep(POLL_PERIOD).await;
            }
        }
        sleep(POLL_PERIOD).await;
    }
}

fn check_first(map: &SlotMap, address: &Address) -> Result<(), BrokerError> {
    match map.first_primary()? {
        first if *first == *address => Ok(()),
        first => Err(BrokerError::Unavailable(format!("the Redis Cluster's node {first} has replaced {address}"))),
    }
}
