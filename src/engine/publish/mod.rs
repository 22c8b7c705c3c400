//! From a caller's events to ordered results.

mod aside;
mod ingested;
mod ledger;
mod pipeline;
mod plan;
mod results;
mod single;
mod staged;

pub use aside::aside;
pub use ingested::{Ingested, Place, Reason, Rejection, from_frame};
pub use pipeline::Pipeline;
pub use plan::PublishPlan;
pub use results::Tally;
pub use single::publish_one;
pub use staged::Staged;
