//! The URL and the keys of a Redis connection.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::{Mutex, Once};

use super::catalog::Catalog;
use crate::brokers::kit::{Address, DefaultPorts, Endpoint};
use crate::brokers::{Settings, Tls};

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const DEFAULT_CLAIM_MIN_IDLE_MS: u32 = 60_000;
/// Below this, a live member could not tell Redis often enough that it still holds its entries.
const LEAST_CLAIM_MIN_IDLE_MS: u32 = 100;
const DEFAULT_WAIT_TIMEOUT_MS: u32 = 2000;
/// `WAIT` holds up its connection, which must not pass for a dead one.
const WAIT_TIMEOUTS_MS: RangeInclusive<u32> = 1..=5000;

/// With what all shards have learnt of the servers.
pub struct Config {
    /// One server, the Sentinels, or some nodes of a cluster.
    pub addresses: Vec<Address>,
    pub tls: Option<Tls>,
    pub login: Login,
    pub sentinel: Option<SentinelConfig>,
    pub mode: Mode,
    pub catalog: Catalog,
    /// A cluster's nodes as last seen, for when those of the URL are down.
    pub known_nodes: Mutex<Vec<Address>>,
    pub persistence_warning: Once,
}

#[derive(Clone, Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
    pub database: u32,
}

pub struct SentinelConfig {
    /// The name under which the Sentinels watch it.
    pub primary: String,
    pub login: Login,
}

#[derive(Clone, Copy)]
pub enum Mode {
    PubSub,
    Streams { max_length: Option<NonZeroU64>, claim_min_idle: Duration, wait: Wait },
}

/// What `WAIT` is asked for.
#[derive(Clone, Copy)]
pub struct Wait {
    /// `None` leaves it to the deployment: see [`super::replicas`].
    pub replicas: Option<u32>,
    pub timeout_ms: u32,
}

impl Config {
    pub fn read(url: &str, settings: &mut Settings) -> Option<Self> {
        let scheme = url.split_once("://")?.0.to_ascii_lowercase();
        let tls = Tls::from_settings(settings, scheme.starts_with("rediss"));
        let mode = if scheme.ends_with("-streams") { Mode::streams(settings) } else { Mode::PubSub };
        let sentinel = settings.table("sentinel").map(SentinelConfig::read);
        let port = if sentinel.is_some() { SENTINEL_PORT } else { PORT };
        let (endpoint, url) = Endpoint::from_settings(url, None, DefaultPorts { plain: port, tls: port }, settings)?;
        let addresses = endpoint.nodes.addresses().to_vec();
        let database = match url.path().trim_matches('/') {
            "" => Some(0),
            number => number.parse().ok(),
        };
        let Some(database) = database.filter(|_| url.query().is_none()) else {
            settings.fault("url", "can have only a database number after the port, as in redis://host:6379/2");
            return None;
        };
        if endpoint.username.is_some() && endpoint.password.is_none() {
            settings.fault("url", "has a user but no password; a password alone is written redis://:password@host");
            return None;
        }
        let login = Login { username: endpoint.username, password: endpoint.password, database };
        let (catalog, known_nodes, persistence_warning) = Default::default();
        Some(Self { addresses, tls, login, sentinel, mode, catalog, known_nodes, persistence_warning })
    }
}

impl SentinelConfig {
    fn read(mut table: Settings) -> Self {
        let primary: Option<String> = table.require("primary");
        if primary.as_ref().is_some_and(String::is_empty) {
            table.fault("primary", "must be the name that `sentinel monitor` gives the primary");
        }
        let login = Login { username: table.get("username"), password: table.get("password"), database: 0 };
        if login.username.is_some() && login.password.is_none() {
            table.fault("username", "needs a `password`");
        }
        Self { primary: primary.unwrap_or_default(), login }
    }
}

impl Mode {
    fn streams(settings: &mut Settings) -> Self {
        let claim_min_idle_ms = settings.get("claim_min_idle_ms").unwrap_or(DEFAULT_CLAIM_MIN_IDLE_MS);
        if claim_min_idle_ms < LEAST_CLAIM_MIN_IDLE_MS {
            settings.fault("claim_min_idle_ms", format!("must be at least {LEAST_CLAIM_MIN_IDLE_MS}"));
        }
        Self::Streams {
            max_length: settings.get("max_length"),
            claim_min_idle: Duration::from_millis(claim_min_idle_ms.into()),
            wait: Wait::read(settings),
        }
    }
}

impl Wait {
    fn read(settings: &mut Settings) -> Self {
        let replicas = settings.get("wait_for_replicas");
        let timeout_ms = settings.get("wait_timeout_ms").unwrap_or(DEFAULT_WAIT_TIMEOUT_MS);
        if !WAIT_TIMEOUTS_MS.contains(&timeout_ms) {
            let (least, most) = WAIT_TIMEOUTS_MS.into_inner();
            settings.fault("wait_timeout_ms", format!("must be from {least} to {most}"));
        }
        Self { replicas, timeout_ms }
    }
}
