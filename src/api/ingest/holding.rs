//! What a request buffers, counted against the process's budget.

pub use crate::engine::budget::Holding;
