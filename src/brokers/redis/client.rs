//! One shard's link to Redis.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use redis::ProtocolVersion;
use tokio::sync::Mutex;

use super::catalog::Age;
use super::cluster::{Nodes, Router, Topology, no_slots, node_for_channels};
use super::config::{Config, Mode};
use super::connection::{Connection, Role};
use super::consume::{BlockingReader, ChannelConsumer, GroupConsumer, StreamConsumer};
use super::discovery::{Found, discover};
use super::publish::{Appender, Publisher};
use super::server::{Server, ValueLimit, check_role, hello, setting};
use super::session::Session;
use super::{keys, lag};
use crate::brokers::{Admin, Batch, BrokerError, Client, Consumer, Interest, KeyCommand, Lag, Outcome};

/// Each consumer listens on a connection of its own.
pub struct ChannelClient {
    server: Rc<Server>,
    is_cluster: bool,
    publisher: Rc<Publisher>,
    /// For all but messages. Opened when it is first needed.
    session: Mutex<Option<Rc<Session>>>,
}

/// Publishing and acknowledging share one session. Each consumer reads on a session of its own,
/// since a waiting read holds up all that follows it.
pub struct StreamClient {
    pub config: Arc<Config>,
    pub shared: Rc<Session>,
    pub appender: Appender,
    pub claim_min_idle: Duration,
}

pub async fn connect(config: Arc<Config>) -> Result<Rc<dyn Client>, BrokerError> {
    let found = discover(&config).await?;
    let Mode::Streams { max_length, claim_min_idle, .. } = config.mode else {
        let (server, is_cluster) = match found {
            Found::Server(server) => (server, false),
            Found::Cluster => (node_for_channels(&config).await?, true),
        };
        let publisher = Publisher::open(&server).await?;
        return Ok(Rc::new(ChannelClient { server, is_cluster, publisher, session: Mutex::default() }));
    };
    let (shared, primary) = match found {
        Found::Server(server) => {
            let connection = Connection::open(server, Role::Primary).await?;
            (Session::Server(Rc::clone(&connection)), connection)
        }
        Found::Cluster => {
            let router = Router::new(&Topology::open(&config).await?);
            let primary = any_primary(&router).await?;
            (Session::Cluster(router), primary)
        }
    };
    // A server that is loading its data, or wants a password, says so only when asked something.
    primary.query::<()>(&mut redis::cmd("PING")).await?;
    let value_limit = ValueLimit::ask(async |command| primary.query(command).await).await;
    warn_if_forgetful(&primary).await;
    let appender = Appender { max_length, value_limit };
    Ok(Rc::new(StreamClient { config, shared: Rc::new(shared), appender, claim_min_idle }))
}

/// Such a primary restarts from its last snapshot. Its replicas then copy that, unless one has replaced it by then.
async fn warn_if_forgetful(primary: &Rc<Connection>) {
    let Server { config, address, .. } = &*primary.server;
    if config.persistence_warning.state().done() {
        return;
    }
    let appends: Option<String> = setting(async |command| primary.query(command).await, "appendonly").await;
    if appends.is_some_and(|appends| appends == "no") {
        config.persistence_warning.call_once(|| {
            tracing::warn!(%address, "Redis has `appendonly no`, so a crash loses published events, even with replicas");
        });
    }
}

/// It speaks for all nodes. Reaching it shows that the addresses which they announce are of use.
async fn any_primary(router: &Router) -> Result<Rc<Connection>, BrokerError> {
    let primaries = router.topology.nodes(Nodes::Primaries);
    let attempts = primaries.iter().map(async |address| {
        let node = router.connection(address).await?;
        check_role(node.ask(hello(ProtocolVersion::RESP2)).await?, router.topology.config.mode)?;
        Ok(node)
    });
    let mut attempts = FuturesUnordered::from_iter(attempts);
    let mut primary = Err(no_slots());
    while primary.is_err()
        && let Some(attempt) = attempts.next().await
    {
        primary = attempt;
    }
    primary
}

impl ChannelClient {
    pub async fn session(&self) -> Result<Rc<Session>, BrokerError> {
        let mut open = self.session.lock().await;
        let session = match open.take().filter(|session| session.ended().is_none()) {
            Some(session) => session,
            None if self.is_cluster => {
                Rc::new(Session::Cluster(Router::new(&Topology::open(&self.server.config).await?)))
            }
            None => Rc::new(Session::Server(Connection::open(Rc::clone(&self.server), Role::Primary).await?)),
        };
        Ok(Rc::clone(open.insert(session)))
    }
}

#[async_trait(?Send)]
impl Client for ChannelClient {
    async fn lost(&self) -> BrokerError {
        self.publisher.lost().await
    }

    fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        self.publisher.publish(batch)
    }

    async fn subscribe(&self, interest: Interest) -> Result<Box<dyn Consumer>, BrokerError> {
        Ok(Box::new(ChannelConsumer::open(&self.server, interest).await?))
    }

    async fn run_key_commands(&self, commands: Vec<KeyCommand>) -> Result<Vec<Option<Vec<u8>>>, BrokerError> {
        keys::run(&self.session().await?, commands).await
    }

    fn admin(self: Rc<Self>) -> Rc<dyn Admin> {
        self
    }
}

#[async_trait(?Send)]
impl Client for StreamClient {
    async fn lost(&self) -> BrokerError {
        self.shared.lost().await
    }

    fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        self.appender.append(&self.shared, batch)
    }

    async fn subscribe(&self, interest: Interest) -> Result<Box<dyn Consumer>, BrokerError> {
        let reader = BlockingReader::open(&self.shared, &interest).await?;
        Ok(match &interest.group {
            Some(group) => {
                Box::new(GroupConsumer::join(reader, &self.shared, group, &interest, self.claim_min_idle).await?)
            }
            None => Box::new(StreamConsumer::open(reader, &interest).await?),
        })
    }

    async fn lag(&self, group: &str, topic: Option<&str>) -> Result<Vec<Lag>, BrokerError> {
        let streams = match topic {
            Some(stream) => vec![stream.to_owned()],
            None => self.config.catalog.streams_of(&self.shared, group, Age::Recent).await?,
        };
        let lags = lag::measure(&self.shared, group, streams).await?;
        if lags.is_empty() { Err(lag::no_group(group, topic)) } else { Ok(lags) }
    }

    fn admin(self: Rc<Self>) -> Rc<dyn Admin> {
        self
    }

    async fn run_key_commands(&self, commands: Vec<KeyCommand>) -> Result<Vec<Option<Vec<u8>>>, BrokerError> {
        keys::run(&self.shared, commands).await
    }
}
