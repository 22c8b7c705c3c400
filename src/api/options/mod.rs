//! From the options of a connection, a route and a caller to a checked plan.

mod cache;
mod consume;
mod filter;
mod given;
mod group_filters;
mod groups;
mod peek;
mod publish;
mod push;
mod reply;
mod resolve;
mod resume;
mod retry;
mod schema;
mod socket;
mod unused;
mod values;

pub use cache::{PlanCache, PlanKey};
pub(super) use given::LAST_EVENT_ID;
pub use group_filters::settle_group_filters;
pub use groups::{tenants_share_groups, tenants_share_topics};
pub use push::push_plan;
pub use resolve::try_defaults;
pub use socket::{FrameTopic, StreamPlan};
pub use unused::unused_defaults;
pub use values::LONGEST_WAIT;
pub use {given::GivenOptions, resolve::Resolver};
