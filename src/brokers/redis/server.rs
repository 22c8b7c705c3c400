//! One server, and what it says of itself: whether it can do the job, and the largest value that it takes.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use redis::{Cmd, FromRedisValue, ProtocolVersion, Value};

use super::config::{Config, Login, Mode};
use super::info::Record;
use super::monitor::Watcher;
use super::session::parse;
use crate::brokers::kit::{Address, Socket, dial};
use crate::brokers::{BrokerError, Outcome};

/// The default of `proto-max-bulk-len`.
const STOCK_VALUE_BYTES: usize = 512 << 20;

pub struct Server {
    pub config: Arc<Config>,
    pub address: Address,
    pub login: Login,
    /// Ends when others know that the server is no longer the one to use, which it may not know itself.
    pub watcher: Option<Watcher>,
    /// How many replicas must have a write now, for a failover to keep it. None of a server that the URL names.
    pub replicas_needed: Box<dyn Fn() -> u32>,
}

impl Server {
    pub fn at(config: &Arc<Config>, address: &Address) -> Self {
        let (address, login) = (address.clone(), config.login.clone());
        Self { config: Arc::clone(config), address, login, watcher: None, replicas_needed: Box::new(|| 0) }
    }

    pub async fn dial(&self) -> Result<Box<dyn Socket>, BrokerError> {
        dial(&self.address, self.config.tls.as_ref()).await
    }

    /// Runs a connection's `driver` for as long as the server is the one to use.
    pub async fn drive(self: Rc<Self>, driver: impl Future<Output = BrokerError>) -> BrokerError {
        let Some(watcher) = &self.watcher else { return driver.await };
        tokio::select! {
            biased;
            cause = watcher.lost() => cause,
            cause = driver => cause,
        }
    }
}

/// Redis hangs up on a larger value, and so on every publisher who shares the link.
#[derive(Clone, Copy)]
pub struct ValueLimit(usize);

impl ValueLimit {
    /// The stock limit stands in where the user may not read the settings.
    pub async fn ask(mut query: impl AsyncFnMut(&mut Cmd) -> Result<Value, BrokerError>) -> Self {
        let value = setting(&mut query, "proto-max-bulk-len").await.unwrap_or(STOCK_VALUE_BYTES);
        // The buffer holds a value and its CRLF.
        let buffer = setting(&mut query, "client-query-buffer-limit").await.unwrap_or(usize::MAX).saturating_sub(2);
        Self(value.min(buffer))
    }

    pub fn allows(self, bytes: usize) -> bool {
        bytes <= self.0
    }

    pub fn refusal(self, bytes: usize) -> Outcome {
        Outcome::TooLarge(format!("the event needs a value of {bytes} bytes, and Redis takes at most {}", self.0))
    }
}

/// `None` where the user may not read it.
pub async fn setting<T: FromRedisValue>(
    mut query: impl AsyncFnMut(&mut Cmd) -> Result<Value, BrokerError>,
    name: &str,
) -> Option<T> {
    let answer = query(redis::cmd("CONFIG").arg("GET").arg(name)).await;
    answer.and_then(parse::<HashMap<String, T>>).ok()?.remove(name)
}

/// Unlike `ROLE` and `INFO`, no access rule can forbid it.
pub fn hello(protocol: ProtocolVersion) -> Cmd {
    let mut command = redis::cmd("HELLO");
    command.arg(if protocol == ProtocolVersion::RESP3 { 3 } else { 2 });
    command
}

pub fn is_cluster_node(hello_answer: Value) -> bool {
    parse::<Record>(hello_answer).and_then(|mut said| said.take::<String>("mode")).is_ok_and(|mode| mode == "cluster")
}

/// Judges the answer to [`hello`]. A proxy that does not know the command gets the benefit of the doubt.
pub fn check_role(answer: Value, mode: Mode) -> Result<(), BrokerError> {
    let Ok(mut said) = parse::<Record>(answer) else { return Ok(()) };
    let [kind, role, version] = ["mode", "role", "version"].map(|name| said.take::<String>(name).unwrap_or_default());
    let fault = match (kind.as_str(), role.as_str(), mode) {
        ("sentinel", ..) => "is a Sentinel; name the primary, as in `sentinel = { primary = \"mymaster\" }`",
        ("cluster", "replica", _) => "has become a replica in a failover",
        (_, "replica", _) => "is a replica; give an address that leads to the primary",
        // `HELLO` came with 6.0, and the counts that show a gap with 7.0.
        (.., Mode::Streams { .. }) if version.starts_with("6.") => "is older than 7.0, which streams need",
        _ => return Ok(()),
    };
    Err(BrokerError::Unavailable(format!("the Redis server {fault}")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::brokers::redis::config::Wait;

    #[test]
    fn streams_need_version_7_and_channels_do_not() {
        let wait = Wait { replicas: None, timeout_ms: 1 };
        let streams = Mode::Streams { max_length: None, claim_min_idle: Duration::ZERO, wait };
        let is_fit = |version: &str, mode| {
            let words = ["version", version, "mode", "standalone", "role", "master"];
            check_role(Value::Array(words.map(|word| Value::BulkString(word.into())).into()), mode).is_ok()
        };
        assert_eq!(["6.2.14", "7.0.0", "10.0.1"].map(|version| is_fit(version, streams)), [false, true, true]);
        assert!(is_fit("6.2.14", Mode::PubSub));
    }
}
