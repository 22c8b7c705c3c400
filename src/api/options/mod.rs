//! From the options of a connection, a route and a caller to a checked plan.

mod consume;
mod defaults;
mod given;
mod publish;
mod resolve;
mod socket;
mod table;
mod values;

pub use defaults::{Defaults, Layer, Overrides};
pub(super) use given::{ACCESS_TOKEN, Given};
pub(super) use resolve::Resolver;
pub use resolve::try_defaults;
pub use table::{Side, available};
