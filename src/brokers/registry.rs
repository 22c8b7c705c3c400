//! Finds the broker that a URL asks for.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Broker, Settings};

/// What a broker is configured from, beside its connection's table.
#[derive(Clone, Debug)]
pub struct Context {
    /// The name of the connection.
    pub name: String,
    /// The whole URL. It may hold a password, so no message quotes it.
    pub url: String,
    /// The `--data-dir` flag.
    pub data_dir: Option<PathBuf>,
    pub max_event_bytes: usize,
}

/// Takes the broker's own keys from the connection's table, without reaching the broker.
/// `None` comes with a fault.
type Configure = fn(&Context, &mut Settings) -> Option<Arc<dyn Broker>>;

const BROKERS: &[(&[&str], Configure)] = &[
    #[cfg(feature = "amqp10")]
    (super::amqp10::SCHEMES, super::amqp10::configure),
    (super::embedded::SCHEMES, super::embedded::configure),
    #[cfg(feature = "kafka")]
    (super::kafka::SCHEMES, super::kafka::configure),
    #[cfg(feature = "mqtt")]
    (super::mqtt::SCHEMES, super::mqtt::configure),
    #[cfg(feature = "pulsar")]
    (super::pulsar::SCHEMES, super::pulsar::configure),
    #[cfg(feature = "rabbitmq")]
    (super::rabbitmq::SCHEMES, super::rabbitmq::configure),
    #[cfg(feature = "redis")]
    (super::redis::SCHEMES, super::redis::configure),
];

/// The broker of a connection, or `None` with the faults recorded in `settings`.
pub fn configure(context: &Context, settings: &mut Settings) -> Option<Arc<dyn Broker>> {
    let scheme = context.url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default();
    if let Some((_, configure)) = BROKERS.iter().find(|(schemes, _)| schemes.contains(&scheme.as_str())) {
        return configure(context, settings);
    }
    let known: Vec<String> =
        BROKERS.iter().flat_map(|(schemes, _)| *schemes).map(|scheme| format!("{scheme}://")).collect();
    settings.fault("url", format!("must start with one of {}", known.join(", ")));
    settings.ignore_rest();
    None
}
