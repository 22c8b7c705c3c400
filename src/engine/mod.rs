//! What holds on every transport and every broker: links, publishing, subscriptions and feeds.

mod broker_thread;
pub mod budget;
mod connection;
mod encoding;
mod feed;
mod limits;
mod link;
mod parcel;
mod plan;
pub mod publish;
mod subscription;
pub mod token;

pub use broker_thread::BrokerThread;
pub use connection::{Connection, ConnectionState, Health};
pub use encoding::{Encoding, Layout};
pub use limits::Limits;
pub use link::{Link, PendingOutcomes};
pub use parcel::Parcel;
pub use plan::{AckMode, Batching, ConsumePlan, Format};
pub use subscription::{Change, CommandError, Control, Step, Subscription};
