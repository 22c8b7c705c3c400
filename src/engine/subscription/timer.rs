//! Deadlines for many idle streams. One of monoio's timers takes 700 bytes, so distant ones are shared.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::pending;
use std::pin::Pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, Shared, WeakShared};
use monoio::time::Sleep;

/// A deadline that is at least [`DISTANT`] away may pass up to this much late.
const GRAIN: Duration = Duration::from_millis(20);
const DISTANT: Duration = Duration::from_secs(2);
/// Longer waits go in steps, which bounds the timers that are remembered.
const LONGEST_STEP: Duration = Duration::from_secs(60);

type Timer = Pin<Box<Sleep>>;

thread_local! {
    static TIMERS: RefCell<BTreeMap<Instant, WeakShared<Timer>>> = const { RefCell::new(BTreeMap::new()) };
}

/// Outlives the waits of one subscription. Each write puts off its heartbeat, and this spares it a new timer for each.
#[derive(Default)]
pub struct Alarm(Option<(Instant, Shared<Timer>)>);

impl Alarm {
    /// Pending for ever without a deadline. It may end early, so look at the clock afterwards.
    pub async fn wait(&mut self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return pending().await };
        // Only a timer that rings in time for certain is kept without a look at the clock.
        if self.0.as_ref().is_none_or(|(set_for, _)| *set_for + GRAIN > deadline) {
            let now = Instant::now();
            match deadline.saturating_duration_since(now) {
                Duration::ZERO => return,
                left if left < DISTANT => return timer(deadline).await,
                _ if self.0.as_ref().is_some_and(|(set_for, _)| *set_for <= deadline) => {}
                left => {
                    let step = now + left.min(LONGEST_STEP);
                    self.0 = Some((step, shared_timer(step, now)));
                }
            }
        }
        OptionFuture::from(self.0.as_mut().map(|(_, ringing)| ringing)).await;
        self.0 = None;
    }
}

/// Never early.
pub async fn sleep_until(deadline: Instant) {
    while Instant::now() < deadline {
        Alarm::default().wait(Some(deadline)).await;
    }
}

fn timer(deadline: Instant) -> Timer {
    Box::pin(monoio::time::sleep_until(deadline.into()))
}

fn shared_timer(deadline: Instant, now: Instant) -> Shared<Timer> {
    TIMERS.with_borrow_mut(|timers| {
        if let Some(running) = timers.range(deadline..=deadline + GRAIN).find_map(|(_, timer)| timer.upgrade()) {
            return running;
        }
        while timers.first_key_value().is_some_and(|(rings_at, _)| *rings_at < now) {
            timers.pop_first();
        }
        // One that nobody waits for any more lends its time, so there is one entry a grain at most.
        let rings_at = timers.range(deadline..=deadline + GRAIN).next().map_or(deadline + GRAIN, |(at, _)| *at);
        let fresh = timer(rings_at).shared();
        timers.extend(fresh.downgrade().map(|weak| (rings_at, weak)));
        fresh
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[monoio::test(driver = "legacy", timer_enabled = true)]
    async fn deadlines_within_a_grain_share_a_timer_that_is_early_for_none() {
        let now = Instant::now();
        let first = shared_timer(now + GRAIN, now);
        let second = shared_timer(now + 2 * GRAIN, now);
        let later = shared_timer(now + 3 * GRAIN, now);
        assert!(first.ptr_eq(&second) && !first.ptr_eq(&later));
        second.await;
        assert!(now.elapsed() >= 2 * GRAIN);
    }

    #[monoio::test(driver = "legacy", timer_enabled = true)]
    async fn an_alarm_keeps_its_timer_for_a_later_deadline_but_not_for_an_earlier_one() {
        let (now, mut alarm) = (Instant::now(), Alarm::default());
        for (deadline, set_for) in [(20, 20), (30, 20), (10, 10)] {
            let after = |seconds| now + Duration::from_secs(seconds);
            assert!(alarm.wait(Some(after(deadline))).now_or_never().is_none());
            assert_eq!(alarm.0.as_ref().unwrap().0, after(set_for));
        }
    }

    #[monoio::test(driver = "legacy", timer_enabled = true)]
    async fn a_near_deadline_does_not_wait_for_a_shared_timer_that_may_ring_after_it() {
        let now = Instant::now();
        let mut alarm = Alarm(Some((now, shared_timer(now + DISTANT, now))));
        alarm.wait(Some(now + GRAIN / 2)).await;
        assert!(now.elapsed() >= GRAIN / 2 && alarm.0.is_some());
    }

    #[monoio::test(driver = "legacy", timer_enabled = true)]
    async fn timers_that_nobody_waits_for_do_not_add_up() {
        let now = Instant::now();
        for micros in 0..100_000 {
            drop(shared_timer(now + DISTANT + Duration::from_micros(micros), now));
        }
        assert_eq!(TIMERS.with_borrow(BTreeMap::len), 5);
        drop(shared_timer(now + 3 * DISTANT, now + 2 * DISTANT));
        assert_eq!(TIMERS.with_borrow(BTreeMap::len), 1);
    }
}
