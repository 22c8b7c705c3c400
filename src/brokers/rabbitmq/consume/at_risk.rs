//! The quorum queues whose next messages are on their way to the delivery limit.
//!
//! Whatever a subscriber holds when it leaves counts as a failed delivery, worked on or not, and comes first for
//! the next one. So a run of short calls with a wide window would use up the limit of messages that nobody reached.
//! A window is fixed before its first message shows a count, so one subscriber has to warn the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lapin::message::Delivery as Native;
use parking_lot::Mutex;

use super::super::binding;

/// A queue is at risk once a subscriber leaves with a message that had failed so often before. Narrow windows
/// then cost a message at most the logarithm of the wide one, which keeps it well within the stock limit of 20.
const FAILURES: u64 = 2;
/// A client that seems to wait for its batch may only be slow, and leave most of it. So it is sent all only while no
/// message has failed so often, which leaves room for the narrow windows after that.
const FAILURES_FOR_BATCH: u64 = 8;
/// Returned messages come first, but those of a subscriber that has just left may still be on their way back.
const RETURN_TIME: Duration = Duration::from_secs(5);
const MAX_QUEUES: usize = 10_000;

/// All shards share it.
#[derive(Clone, Default)]
pub struct AtRisk(Arc<Mutex<HashMap<String, Risk>>>);

struct Risk {
    /// When the queue last had such a message returned.
    since: Instant,
    /// The most failures that any of them had.
    failures: u64,
}

impl AtRisk {
    pub fn contains(&self, queue: &str) -> bool {
        self.0.lock().contains_key(queue)
    }

    /// Whether the queue can afford the return of a whole batch, whose first message has had these `failures`.
    pub fn affords_batch(&self, queue: &str, failures: u64) -> bool {
        self.0.lock().get(queue).map_or(0, |risk| risk.failures).max(failures) < FAILURES_FOR_BATCH
    }

    pub fn insert(&self, queue: &str, failures: u64) {
        let mut queues = self.0.lock();
        let failures = queues.get(queue).map_or(0, |risk| risk.failures).max(failures);
        queues.insert(queue.to_owned(), Risk { since: Instant::now(), failures });
        if queues.len() > MAX_QUEUES
            && let Some(oldest) = queues.iter().min_by_key(|(_, risk)| risk.since).map(|(queue, _)| queue.clone())
        {
            queues.remove(&oldest);
        }
    }

    /// The queue has delivered a message for the first time. True if that shows it to be out of danger.
    pub fn clear(&self, queue: &str) -> bool {
        let mut queues = self.0.lock();
        let is_safe = queues.get(queue).is_none_or(|risk| risk.since.elapsed() >= RETURN_TIME);
        if is_safe {
            queues.remove(queue);
        }
        is_safe
    }
}

/// How often this delivery has failed, if returning it puts its queue at risk.
pub fn risky_failures(delivery: &Native) -> Option<u64> {
    delivery.redelivered.then(|| binding::failed_deliveries(delivery)).filter(|failures| *failures >= FAILURES)
}
