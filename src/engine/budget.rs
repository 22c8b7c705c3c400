//! The one budget for all the event bytes that the process buffers.
//!
//! Whoever holds events holds a [`Charge`] for them. Feeds give up their history once half of the
//! budget is used. When all of it is, new calls are refused and subscribers fetch the least that they can.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const DEFAULT_LIMIT: usize = 1 << 30;

static LIMIT: AtomicUsize = AtomicUsize::new(DEFAULT_LIMIT);
static USED: AtomicUsize = AtomicUsize::new(0);

/// Charges count in whole units, so that small calls never touch a counter that all shards share.
const UNIT: usize = 16 * 1024;

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn used() -> usize {
    USED.load(Relaxed)
}

pub fn is_spent() -> bool {
    used() >= LIMIT.load(Relaxed)
}

pub(super) fn is_half_spent() -> bool {
    used() >= LIMIT.load(Relaxed) / 2
}

/// Bytes counted against the budget until it is dropped.
#[derive(Debug, Default)]
pub struct Charge(usize);

impl Charge {
    pub fn new(bytes: usize) -> Self {
        let mut charge = Self::default();
        charge.set(bytes);
        charge
    }

    pub fn set(&mut self, bytes: usize) {
        let counted = bytes - bytes % UNIT;
        if counted != self.0 {
            USED.fetch_add(counted.wrapping_sub(self.0), Relaxed);
            self.0 = counted;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
