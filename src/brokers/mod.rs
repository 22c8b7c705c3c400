//! The contract that every broker meets, and the brokers that meet it.

mod capabilities;
mod consume;
mod contract;
mod endpoint;
mod error;
mod inbox;
mod options;
mod position;
mod publish;
mod registry;
mod settings;
mod tls;

#[cfg(feature = "amqp10")]
mod amqp10;
mod embedded;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "pulsar")]
mod pulsar;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "redis")]
mod redis;

pub use capabilities::{Acks, Capabilities, Replay};
pub use consume::{Caller, Delivery, Fetched, Interest, Partition, Pattern, Scope, Selection, Start, Tag};
pub use contract::{Broker, Client, Consumer, Gauge, Lag};
pub use endpoint::{DefaultPorts, Endpoint, Socket, dial};
pub use error::{BrokerError, InvalidOption};
pub use inbox::{Inbox, InboxWriter};
pub use options::{OptionKind, OptionSpec, OptionValue, Options};
pub use position::{Cursor, Lane, Mark, Position};
pub use publish::{Batch, Destination, Details, Outcome};
pub use registry::{Context, configure};
pub use settings::{SettingFault, Settings};
pub use tls::Tls;
