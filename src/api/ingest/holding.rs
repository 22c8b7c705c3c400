//! What a request buffers, counted against the process's budget.

use crate::api::ApiError;
use crate::engine::budget::{self, Charge};

/// A request that was let in may hold this much, so that a spent budget cuts only large ones short.
const ALLOWANCE: usize = 256 * 1024;

#[derive(Default)]
pub struct Holding {
    charge: Charge,
    bytes: usize,
}

impl Holding {
    /// Notes the size of a buffer. It is an error for a large one to grow while the budget is spent.
    pub fn set(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.charge.set(bytes);
        if bytes > std::mem::replace(&mut self.bytes, bytes).max(ALLOWANCE) && budget::is_spent() {
            return Err(ApiError::rate_limited(
                "the gateway is holding all that it may (the limit `max_buffered_bytes`); try again shortly",
            ));
        }
        Ok(())
    }
}
