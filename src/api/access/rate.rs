//! A caller's request rate, shared by all shards.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::api::ApiError;

const SECOND: u64 = 1_000_000_000;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time, in nanoseconds, at which the requests so far are paid off. It may be a second ahead,
/// so one second's requests may come at once.
#[derive(Debug, Default)]
pub struct Rate(AtomicU64);

impl Rate {
    pub fn spend(&self, per_second: u32) -> Result<(), ApiError> {
        if self.spend_at(now(), per_second) {
            return Ok(());
        }
        Err(ApiError::rate_limited(format!("these credentials may make {per_second} requests a second; slow down")))
    }

    pub fn is_paid_off(&self) -> bool {
        self.0.load(Relaxed) <= now()
    }

    fn spend_at(&self, now: u64, per_second: u32) -> bool {
        let cost = SECOND / u64::from(per_second.max(1));
        let later = |paid_off: u64| Some(paid_off.max(now) + cost).filter(|&paid_off| paid_off <= now + SECOND);
        self.0.fetch_update(Relaxed, Relaxed, later).is_ok()
    }
}

fn now() -> u64 {
    EPOCH.elapsed().as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_one_seconds_worth_and_refills_evenly() {
        let rate = Rate::default();
        let granted = |now| (0..100).filter(|_| rate.spend_at(now, 10)).count();
        assert_eq!(granted(5 * SECOND), 10);
        assert_eq!(granted(5 * SECOND + SECOND * 3 / 10), 3);
        assert_eq!(granted(60 * SECOND), 10);
    }
}
