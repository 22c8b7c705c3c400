//! Which node of a cluster has which slot, kept up to date.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::slot::SLOTS;
use crate::brokers::BrokerError;
use crate::brokers::kit::Address;
use crate::brokers::redis::config::Config;
use crate::brokers::redis::connection::Connection;
use crate::brokers::redis::discovery::first_fit;
use crate::brokers::redis::monitor::{Watcher, silent};
use crate::brokers::redis::replicas;
use crate::brokers::redis::server::Server;
use crate::brokers::redis::session::{parse, unexpected_answer};

const REFRESH_PERIOD: Duration = Duration::from_secs(2);
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
/// For a look at the node that answered last, and then for one at all nodes.
const LOOK_TIMEOUT: Duration = Duration::from_secs(3);
/// A failover takes the whole cluster down for a moment, which is no loss of the link.
const DOWN_LIMIT: Duration = Duration::from_secs(10);

pub struct Topology {
    pub config: Arc<Config>,
    /// Ends when no node has called the cluster up for some time.
    pub watcher: Watcher,
    map: Rc<RefCell<SlotMap>>,
    doubt: Rc<Notify>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nodes {
    Primaries,
    All,
}

pub struct SlotMap {
    owners: Vec<Option<Rc<Address>>>,
    primaries: Vec<Rc<Address>>,
    replicas: Vec<Rc<Address>>,
    /// For each primary.
    replicas_needed: HashMap<Rc<Address>, u32>,
}

impl Topology {
    pub async fn open(config: &Arc<Config>) -> Result<Rc<Self>, BrokerError> {
        let (node, map) = survey(config).await?;
        let (map, doubt) = (Rc::new(RefCell::new(map)), Rc::new(Notify::new()));
        let watcher = Watcher::spawn(keep_refreshing(node, Rc::clone(&map), Rc::clone(&doubt)));
        Ok(Rc::new(Self { config: Arc::clone(config), watcher, map, doubt }))
    }

    pub fn owner(&self, slot: u16) -> Result<Rc<Address>, BrokerError> {
        let owner = self.map.borrow().owners[usize::from(slot)].clone();
        owner.ok_or_else(|| BrokerError::Unavailable(format!("no node of the Redis Cluster has the slot {slot}")))
    }

    pub fn nodes(&self, nodes: Nodes) -> Vec<Rc<Address>> {
        let map = self.map.borrow();
        map.primaries.iter().chain(map.replicas.iter().filter(|_| nodes == Nodes::All)).cloned().collect()
    }

    /// A node that has only just got its first slot is taken to need as many as any other.
    pub fn replicas_needed(&self, primary: &Address) -> u32 {
        let counts = &self.map.borrow().replicas_needed;
        counts.get(primary).or_else(|| counts.values().max()).copied().unwrap_or_default()
    }

    pub fn note_move(&self, slot: u16, owner: &Rc<Address>) {
        self.map.borrow_mut().owners[usize::from(slot)] = Some(Rc::clone(owner));
        self.refresh_soon();
    }

    pub fn refresh_soon(&self) {
        self.doubt.notify_one();
    }
}

impl SlotMap {
    /// Fails on a node that is cut off from the others, whose map may be old. It also remembers the nodes.
    pub async fn of(node: &Rc<Connection>) -> Result<Self, BrokerError> {
        let Server { config, address: asked, .. } = &*node.server;
        if !node.query::<String>(redis::cmd("CLUSTER").arg("INFO")).await?.contains("cluster_state:ok") {
            return Err(BrokerError::Unavailable(format!("the Redis Cluster is down, as its node {asked} sees it")));
        }
        let nodes: String = node.query(redis::cmd("CLUSTER").arg("NODES")).await?;
        let (counts, owners) = (replicas::in_cluster(&nodes), vec![None; SLOTS.into()]);
        let mut map = Self { owners, primaries: Vec::new(), replicas: Vec::new(), replicas_needed: HashMap::new() };
        for range in node.query::<Vec<Value>>(redis::cmd("CLUSTER").arg("SLOTS")).await? {
            let mut parts = parse::<Vec<Value>>(range)?.into_iter();
            let mut next = || parts.next().unwrap_or_default();
            let (first, last): (usize, usize) = (parse(next())?, parse(next())?);
            let (address, id) = address_and_id(next(), asked)?;
            let owner = enlist(&mut map.primaries, address);
            map.replicas_needed.insert(Rc::clone(&owner), counts.get(&*id).copied().unwrap_or_default());
            map.owners.get_mut(first..=last).ok_or_else(unexpected_answer)?.fill(Some(owner));
            for replica in parts {
                enlist(&mut map.replicas, address_and_id(replica, asked)?.0);
            }
        }
        *config.known_nodes.lock() = map.primaries.iter().chain(&map.replicas).map(|node| (**node).clone()).collect();
        Ok(map)
    }

    /// That of the lowest slot.
    pub fn first_primary(&self) -> Result<Rc<Address>, BrokerError> {
        self.owners.iter().flatten().next().cloned().ok_or_else(no_slots)
    }
}

pub fn no_slots() -> BrokerError {
    BrokerError::Unavailable("no node of the Redis Cluster has a slot".to_owned())
}

pub async fn survey(config: &Arc<Config>) -> Result<(Rc<Connection>, SlotMap), BrokerError> {
    first_fit(config, async |node| SlotMap::of(&node).await.map(|map| (node, map))).await
}

async fn keep_refreshing(mut node: Rc<Connection>, map: Rc<RefCell<SlotMap>>, doubt: Rc<Notify>) -> BrokerError {
    let (config, mut down_since) = (Arc::clone(&node.server.config), None);
    loop {
        sleep(SHORTEST_PERIOD).await;
        if down_since.is_none() {
            let _ = timeout(REFRESH_PERIOD, doubt.notified()).await;
        }
        let found = match timeout(LOOK_TIMEOUT, SlotMap::of(&node)).await {
            Ok(Ok(latest)) => Ok((Rc::clone(&node), latest)),
            _ => timeout(LOOK_TIMEOUT, survey(&config)).await.unwrap_or_else(|_| Err(silent())),
        };
        match found {
            Ok((answering, latest)) => (node, *map.borrow_mut(), down_since) = (answering, latest, None),
            Err(cause) if down_since.get_or_insert_with(Instant::now).elapsed() > DOWN_LIMIT => return cause,
            Err(_) => {}
        }
    }
}

/// As a node of a cluster names another. An empty host is that of the node that was asked.
pub fn announced(host: &str, port: u16, asked: &Address) -> Address {
    Address { host: if host.is_empty() { &asked.host } else { host }.to_owned(), port }
}

fn address_and_id(node: Value, asked: &Address) -> Result<(Address, String), BrokerError> {
    let mut parts = parse::<Vec<Value>>(node)?.into_iter();
    let mut next = || parts.next().unwrap_or_default();
    let host: Option<String> = parse(next())?;
    Ok((announced(&host.unwrap_or_default(), parse(next())?, asked), parse(next())?))
}

fn enlist(nodes: &mut Vec<Rc<Address>>, address: Address) -> Rc<Address> {
    let index = nodes.iter().position(|node| **node == address).unwrap_or_else(|| {
        nodes.push(Rc::new(address));
        nodes.len() - 1
    });
    Rc::clone(&nodes[index])
}
