//! Lets Kafka's answers, and not a timer, say when the next records leave.
//!
//! A short `linger.ms` delays every event of a light load. It also keeps librdkafka's thread busy:
//! it sends nothing to a partition that has a few records in flight, and once the next have lingered
//! it polls without a pause until the answer comes. So the linger is long, and is cut short whenever
//! what went before has been answered.

use std::cell::Cell;

use tokio::sync::Notify;

/// With this many records in flight, an idempotent producer sends no more to their partition.
const MAX_IN_FLIGHT: usize = 5;

#[derive(Default)]
pub struct Pace {
    /// The records that librdkafka has taken and not reported on.
    unreported: Cell<usize>,
    /// The reports to wait for before the next hurry.
    awaited: Cell<usize>,
    is_hurrying: Cell<bool>,
    changed: Notify,
}

impl Pace {
    pub fn queued(&self) {
        self.unreported.update(|records| records + 1);
    }

    pub fn reported(&self) {
        self.unreported.update(|records| records - 1);
        self.awaited.update(|reports| reports.saturating_sub(1));
    }

    pub fn has_unreported(&self) -> bool {
        self.unreported.get() > 0
    }

    /// A record that is queued during a hurry and cannot leave sets off the polling.
    pub fn must_hold(&self) -> bool {
        self.is_hurrying.get() && self.unreported.get() >= MAX_IN_FLIGHT
    }

    /// Call it after a run of [`Self::queued`] or [`Self::reported`].
    pub fn review(&self) {
        if self.is_due() {
            self.changed.notify_one();
        }
    }

    /// Waits until records are queued and those before them are answered, then runs `hurry`.
    pub async fn when_due(&self, hurry: impl Future) {
        while !self.is_due() {
            self.changed.notified().await;
        }
        self.awaited.set(self.unreported.get());
        self.is_hurrying.set(true);
        hurry.await;
        self.is_hurrying.set(false);
    }

    fn is_due(&self) -> bool {
        self.awaited.get() == 0 && self.has_unreported()
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn hurries(pace: &Pace) -> bool {
        pace.when_due(ready(())).now_or_never().is_some()
    }

    #[test]
    fn records_are_hurried_once_those_before_them_are_answered() {
        let pace = Pace::default();
        assert!(!hurries(&pace));
        pace.queued();
        assert!(hurries(&pace));
        pace.queued();
        assert!(!hurries(&pace));
        pace.reported();
        assert!(hurries(&pace));
    }

    #[test]
    fn records_are_held_only_during_a_hurry_with_many_in_flight() {
        let pace = Pace::default();
        (0..MAX_IN_FLIGHT).for_each(|_| pace.queued());
        assert!(!pace.must_hold());
        assert!(pin!(pace.when_due(pending::<()>())).now_or_never().is_none());
        assert!(pace.must_hold());
        pace.reported();
        assert!(!pace.must_hold());
    }
}
