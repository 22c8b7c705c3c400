//! Sends a new member few events at first, and twice as many each round. It has no I/O and no clock.
//!
//! What is in a client's socket counts as delivered, and the kernel takes hundreds of events at once. A worker
//! that fails on its first event, or `curl | head`, would take all of them from the group on every call.

use std::time::{Duration, Instant};

const FIRST_BURST: usize = 16;
/// By this size the socket's buffers are the tighter bound. A fast reader has then waited 80 ms at most.
const LAST_BURST: usize = 4096;
const ROUND: Duration = Duration::from_millis(10);

pub(super) struct SlowStart {
    burst: usize,
    sent: usize,
    /// A round begins with its first event.
    round_ends_at: Option<Instant>,
}

impl SlowStart {
    pub fn new() -> Self {
        Self { burst: FIRST_BURST, sent: 0, round_ends_at: None }
    }

    /// How many events may go now.
    pub fn allowance(&mut self, now: Instant) -> usize {
        if self.paused_until().is_some_and(|until| until <= now) {
            *self = Self { burst: self.burst * 2, sent: 0, round_ends_at: None };
        }
        if self.burst >= LAST_BURST { usize::MAX } else { self.burst.saturating_sub(self.sent) }
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.round_ends_at.filter(|_| self.sent >= self.burst)
    }

    pub fn sent(&mut self, count: usize, now: Instant) {
        if self.burst < LAST_BURST {
            self.sent += count;
            self.round_ends_at.get_or_insert(now + ROUND);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_goes_in_bursts_that_double_and_then_freely() {
        let (mut start, mut now, mut bursts) = (SlowStart::new(), Instant::now(), Vec::new());
        while let burst @ ..usize::MAX = start.allowance(now) {
            start.sent(burst, now);
            assert_eq!((start.allowance(now), start.paused_until()), (0, Some(now + ROUND)));
            bursts.push(burst);
            now += ROUND;
        }
        assert_eq!(bursts, [16, 32, 64, 128, 256, 512, 1024, 2048]);
        start.sent(1_000_000, now);
        assert_eq!((start.allowance(now), start.paused_until()), (usize::MAX, None));
    }

    #[test]
    fn a_trickle_never_waits() {
        let (mut start, now) = (SlowStart::new(), Instant::now());
        for at in (0..10_000).map(|millis| now + Duration::from_millis(millis)) {
            assert!(start.allowance(at) > 0);
            start.sent(1, at);
        }
    }
}
