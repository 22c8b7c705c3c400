//! The one budget for all the event bytes that the process buffers.
//!
//! Whoever holds events holds a [`Charge`] for them. Feeds give up their history once half of the
//! budget is used. When all of it is, new calls are refused, subscribers fetch the least that they
//! can, and stalled ones are cut off.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

pub const DEFAULT_LIMIT: usize = 1 << 30;

static LIMIT: AtomicUsize = AtomicUsize::new(DEFAULT_LIMIT);
static USED: AtomicUsize = AtomicUsize::new(0);

/// Charges count in whole units, so that small calls never touch a counter that all shards share.
const UNIT: usize = 16 * 1024;

/// A call that was let in may hold this much, so that a spent budget cuts only large ones short.
const ALLOWANCE: usize = 256 * 1024;

/// How long a write may wait for its client while the budget is spent.
const STALL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("the gateway holds all that limits.max_buffered_bytes allows; try again shortly")]
pub struct Spent;

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub fn used() -> usize {
    USED.load(Relaxed)
}

pub fn is_spent() -> bool {
    used() >= LIMIT.load(Relaxed)
}

pub fn require_room() -> Result<(), Spent> {
    if is_spent() { Err(Spent) } else { Ok(()) }
}

/// Resolves when a stalled write must give up what it holds, lest stalled clients shut out all others.
pub async fn reclaims() {
    loop {
        monoio::time::sleep(STALL_PATIENCE).await;
        if is_spent() {
            tracing::warn!("limits.max_buffered_bytes is spent, so a stalled subscriber is cut off");
            return;
        }
    }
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

/// The charge for a buffer that a client makes grow.
#[derive(Debug, Default)]
pub struct Holding {
    charge: Charge,
    bytes: usize,
}

impl Holding {
    /// Notes the buffer's size. It is an error for a large one to grow while the budget is spent.
    pub fn set(&mut self, bytes: usize) -> Result<(), Spent> {
        self.charge.set(bytes);
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes > before.max(ALLOWANCE) { require_room() } else { Ok(()) }
    }
}
