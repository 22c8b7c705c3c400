//! What has passed through a route. Each shard counts by itself, and readers add up.

mod call;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use call::{Blame, Fault, MAX_TEXT_BYTES, Traffic};

/// Those that routes answer with. Each has its series from the start, so that `rate` sees the first response too.
const STATUSES: [u16; 20] =
    [200, 101, 204, 400, 401, 403, 404, 405, 406, 408, 409, 410, 413, 415, 422, 429, 500, 502, 503, 504];

/// The upper bounds of the latency buckets, in microseconds.
const LATENCY_BOUNDS: [u64; 14] =
    [100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000, 30_000_000];

/// One route's counters on all shards. They outlive reloads for as long as the route's id does.
#[derive(Clone, Debug)]
pub struct RouteTraffic(Arc<[Arc<ShardTraffic>]>);

/// One route's counters on one shard, on cache lines of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct ShardTraffic {
    route: OnceLock<Box<str>>,
    requests: Counter,
    refused: Counter,
    published: Counter,
    duplicates: Counter,
    failed: Counter,
    delivered: Counter,
    received_bytes: Counter,
    sent_bytes: Counter,
    subscriptions: Counter,
    interrupted: Counter,
    /// The last is for any other status.
    responses: [Counter; STATUSES.len() + 1],
    latency_micros: Counter,
    latencies: [Counter; LATENCY_BOUNDS.len() + 1],
}

/// Counts as an open subscription until it is dropped.
#[derive(Debug)]
pub struct OpenSubscription(Option<Arc<ShardTraffic>>);

/// A route's counters since the start, over all shards.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Totals {
    pub requests: u64,
    pub refused: u64,
    pub published: u64,
    pub duplicates: u64,
    pub failed: u64,
    pub delivered: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    /// Those open now.
    pub subscriptions: u64,
}

#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl RouteTraffic {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| Arc::default()).collect())
    }

    /// Gives the id under which its calls are logged.
    pub fn name(&self, route: &str) {
        self.0.iter().for_each(|shard| _ = shard.route.set(route.into()));
    }

    pub fn on_shard(&self, shard: usize) -> &ShardTraffic {
        &self.0[shard]
    }

    pub fn totals(&self) -> Totals {
        Totals {
            requests: self.sum(|shard| &shard.requests),
            refused: self.sum(|shard| &shard.refused),
            published: self.sum(|shard| &shard.published),
            duplicates: self.sum(|shard| &shard.duplicates),
            failed: self.sum(|shard| &shard.failed),
            delivered: self.sum(|shard| &shard.delivered),
            received_bytes: self.sum(|shard| &shard.received_bytes),
            sent_bytes: self.sum(|shard| &shard.sent_bytes),
            subscriptions: self.sum(|shard| &shard.subscriptions),
        }
    }

    /// Each status with its count. `None` stands for all others.
    pub fn responses(&self) -> impl Iterator<Item = (Option<u16>, u64)> {
        (0..=STATUSES.len()).map(|index| (STATUSES.get(index).copied(), self.sum(|shard| &shard.responses[index])))
    }

    /// Streams, sockets and uploads that a fault of the gateway or its broker has ended.
    pub fn interrupted(&self) -> u64 {
        self.sum(|shard| &shard.interrupted)
    }

    /// The sum of all publish latencies, and each bucket's upper bound with its own count, in seconds.
    pub fn latencies(&self) -> (f64, Vec<(f64, u64)>) {
        let seconds = |micros: u64| micros as f64 / 1e6;
        let bounds = LATENCY_BOUNDS.into_iter().map(seconds).chain([f64::MAX]);
        let buckets = bounds.enumerate().map(|(index, bound)| (bound, self.sum(|shard| &shard.latencies[index])));
        (seconds(self.sum(|shard| &shard.latency_micros)), buckets.collect())
    }

    fn sum(&self, counter: impl Fn(&ShardTraffic) -> &Counter) -> u64 {
        self.0.iter().map(|shard| counter(shard).0.load(Relaxed)).sum()
    }
}

impl ShardTraffic {
    pub(super) fn request(&self) {
        self.requests.add(1);
    }

    #[inline]
    pub(super) fn wrote(&self, events: u64, bytes: u64) {
        self.delivered.add(events);
        self.sent_bytes.add(bytes);
    }

    pub(super) fn refused(&self) {
        self.refused.add(1);
    }
}

impl Drop for OpenSubscription {
    fn drop(&mut self) {
        self.0.iter().for_each(|shard| _ = shard.subscriptions.0.fetch_sub(1, Relaxed));
    }
}

impl Counter {
    fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }
}
