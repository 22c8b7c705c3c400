//! From a caller's events to ordered results.

mod plan;

pub use plan::PublishPlan;
