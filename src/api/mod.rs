//! The HTTP API: routes, who may call them, their options, and the operator's pages.

pub mod access;
mod admin;
mod call;
mod console;
pub mod consume;
mod dispatch;
mod error;
pub mod ingest;
pub mod options;
pub mod route;
mod shard;
mod site;
mod traffic;

pub use access::Principal;
pub use call::{Call, Ending, Grant, StreamPlan, Transport};
pub use dispatch::{AdminPages, Door, is_reserved};
pub use error::ApiError;
pub use shard::Shard;
pub use site::{CallLimits, Gateway, Site};
pub use traffic::{OpenSubscription, RouteTraffic, Traffic};

const JSON: &str = "application/json";
