//! Redis Cluster.
//!
//! The crate's own cluster client is not used. It sends a command again when a link breaks, which would store an event
//! twice, and it follows redirections command by command, which would reorder events.

mod channels;
mod round;
mod router;
mod slot;
mod topology;

pub use channels::node_for_channels;
pub use round::Reply;
pub use router::Router;
pub use slot::tag_beside;
pub use topology::{Nodes, Topology, no_slots};
