//! The campaign's own broker processes, each behind a relay.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use rustix::process::Signal;
use testkit::{Relay, Server};
use tokio::task::spawn_blocking;

use super::replication;
use super::target::Target;

/// None for the embedded broker, three for a cluster, and else one.
pub struct Brokers {
    pub nodes: Vec<Node>,
    /// A Redis that follows the only node, and its address.
    replica: Option<(Server, SocketAddr)>,
}

pub struct Node {
    /// Away while it starts, which blocks.
    server: Option<Server>,
    pub relay: Option<Relay>,
    /// Where the witness reaches it.
    pub address: SocketAddr,
    relay_address: SocketAddr,
    relay_target: SocketAddr,
}

impl Brokers {
    pub async fn start(target: Target) -> Result<Self> {
        let mut nodes: Vec<Node> = Vec::new();
        let Some(script) = target.script() else { return Ok(Self { nodes, replica: None }) };
        let is_cluster = target == Target::KafkaCluster;
        for id in 1..=if is_cluster { 3 } else { 1 } {
            let mut settings = vec![("TEST_SYNC_WRITES", "true".to_owned())];
            // A JVM that is killed every minute never earns back the work of its optimising compiler.
            settings.push(("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1".to_owned()));
            settings.extend(is_cluster.then(|| ("TEST_KAFKA_NODE", id.to_string())));
            settings.extend(nodes.first().map(|first| ("TEST_KAFKA_FIRST_PORT", first.address.port().to_string())));
            let start = move || {
                let settings: Vec<_> = settings.iter().map(|(name, value)| (*name, value.as_str())).collect();
                Server::start_with(script, &settings)
            };
            let server = spawn_blocking(start).await;
            let server = server.with_context(|| format!("no broker: has `tests/brokers/{script}.sh install` run?"))?;
            let at = |offset| SocketAddr::from(([127, 0, 0, 1], server.port() + offset));
            // Kafka's script has a listener that advertises the relay.
            let (relay_address, relay_target) = if script == "kafka" { (at(5), at(4)) } else { (at(9), at(0)) };
            let relay = Some(Relay::between(relay_address, relay_target));
            nodes.push(Node { address: at(0), server: Some(server), relay, relay_address, relay_target });
        }
        Ok(Self { nodes, replica: None })
    }

    pub async fn add_replica(&mut self) -> Result<()> {
        let start = || Server::start_with("redis", &[("TEST_SYNC_WRITES", "true")]);
        let server = spawn_blocking(start).await.context("the replica did not start")?;
        let address = SocketAddr::from(([127, 0, 0, 1], server.port()));
        self.replica = Some((server, address));
        replication::follow(address, self.nodes[0].address).await
    }

    /// The old primary stays up, as the replica, with the connections that it has.
    pub async fn fail_over(&mut self) -> Result<()> {
        let (node, (server, address)) = (&mut self.nodes[0], self.replica.as_mut().context("there is no replica")?);
        replication::fail_over(node.address, *address).await?;
        std::mem::swap(node.server.as_mut().context("the broker is starting")?, server);
        std::mem::swap(&mut node.address, address);
        node.relay_target = node.address;
        node.relay.iter().for_each(|relay| relay.redirect(node.address));
        Ok(())
    }

    /// For the witness, as `host:port,…`.
    pub fn direct(&self) -> String {
        self.nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(",")
    }

    /// For the gateways.
    pub fn relayed(&self) -> String {
        self.nodes.iter().map(|node| node.relay_address.to_string()).collect::<Vec<_>>().join(",")
    }

    pub fn on_links(&self, act: fn(&Relay)) {
        self.nodes.iter().filter_map(|node| node.relay.as_ref()).for_each(act);
    }
}

impl Node {
    pub fn pulsar_admin(&self) -> SocketAddr {
        SocketAddr::new(self.address.ip(), self.address.port() + 1)
    }

    pub fn signal(&self, signal: Signal) {
        self.server.iter().for_each(|server| server.signal(signal));
    }

    /// The relay goes too, so that connections are refused as by a dead broker.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.relay = None;
    }

    pub async fn restart(&mut self) -> Result<()> {
        let mut server = self.server.take().context("the broker is already starting")?;
        let restart = move || {
            server.restart();
            server
        };
        self.server = Some(spawn_blocking(restart).await.context("the broker did not start again")?);
        self.relay = Some(Relay::between(self.relay_address, self.relay_target));
        Ok(())
    }
}
