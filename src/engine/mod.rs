//! What holds on every transport and every broker: links, publishing, subscriptions and feeds.

mod broker_thread;
mod connection;
mod limits;
mod link;
mod plan;
pub mod publish;

pub use broker_thread::BrokerThread;
pub use connection::{Connection, ConnectionState, Health};
pub use limits::Limits;
pub use link::{Link, PendingOutcomes};
pub use plan::{AckMode, Batching, ConsumePlan, Format};
