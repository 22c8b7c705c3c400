//! What has passed in one call, which counts towards its route as it happens.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::sync::Arc;
use std::time::Duration;

use ::http::StatusCode;

use super::{Counter, LATENCY_BOUNDS, OpenSubscription, RouteTraffic, STATUSES, ShardTraffic};

/// No text that is kept of a call is longer.
pub const MAX_TEXT_BYTES: usize = 512;

#[derive(Debug, Default)]
pub struct Traffic {
    route: OnceCell<Arc<ShardTraffic>>,
    published: Cell<u64>,
    duplicates: Cell<u64>,
    failed: Cell<u64>,
    delivered: Cell<u64>,
    received_bytes: Cell<u64>,
    sent_bytes: Cell<u64>,
    fault: RefCell<Option<Box<Fault>>>,
}

/// The gravest thing that went wrong in a call.
#[derive(Debug)]
pub struct Fault {
    pub code: String,
    /// `None` where it may quote an event.
    pub description: Option<String>,
    pub blame: Blame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// A drain, a reload or the expiry of a token has ended the call.
    Nobody,
    Caller,
    /// Or its broker.
    Gateway,
}

impl Traffic {
    pub fn published(&self, events: u64) {
        self.add(&self.published, |route| &route.published, events);
    }

    pub fn duplicates(&self, events: u64) {
        self.add(&self.duplicates, |route| &route.duplicates, events);
    }

    pub fn failed(&self, events: u64) {
        self.add(&self.failed, |route| &route.failed, events);
    }

    pub fn delivered(&self, events: u64) {
        self.add(&self.delivered, |route| &route.delivered, events);
    }

    pub fn received_bytes(&self, bytes: u64) {
        self.add(&self.received_bytes, |route| &route.received_bytes, bytes);
    }

    pub fn sent_bytes(&self, bytes: u64) {
        self.add(&self.sent_bytes, |route| &route.sent_bytes, bytes);
    }

    /// The route's counters, for a stream that adds to them by itself.
    pub fn of_route(&self) -> Option<Arc<ShardTraffic>> {
        self.route.get().cloned()
    }

    /// What such a stream has written in all.
    pub fn add_stream(&self, events: u64, bytes: u64) {
        self.delivered.update(|earlier| earlier + events);
        self.sent_bytes.update(|earlier| earlier + bytes);
    }

    /// The time from handing events to the broker until its answer.
    pub fn publish_latency(&self, latency: Duration) {
        let Some(route) = self.route.get() else { return };
        let micros = u64::try_from(latency.as_micros()).unwrap_or(u64::MAX);
        route.latency_micros.add(micros);
        route.latencies[LATENCY_BOUNDS.partition_point(|&bound| bound < micros)].add(1);
    }

    pub fn subscription(&self) -> OpenSubscription {
        OpenSubscription(self.route.get().inspect(|route| route.subscriptions.add(1)).cloned())
    }

    pub fn refused(&self) {
        self.route.get().inspect(|route| route.refused());
    }

    /// For an event that has failed. Of those with the same blame, the first is kept.
    pub fn note_failure(&self, code: &str, description: &str, blame: Blame) {
        if self.fault().is_none_or(|known| known.blame < blame) {
            self.set_fault(code, description, blame);
        }
    }

    /// For the error that takes the place of a response.
    pub fn note_refusal(&self, code: &str, description: &str) {
        self.set_fault(code, description, Blame::Gateway);
    }

    /// For the error that ends a response which had begun well.
    pub fn note_end(&self, code: &str, description: &str, blame: Blame) {
        self.route.get().filter(|_| blame == Blame::Gateway).inspect(|route| route.interrupted.add(1));
        if self.fault().is_none_or(|known| known.blame <= blame) {
            self.set_fault(code, description, blame);
        }
    }

    pub fn fault(&self) -> Option<Ref<'_, Fault>> {
        Ref::filter_map(self.fault.borrow(), Option::as_deref).ok()
    }

    pub fn has_fault(&self) -> bool {
        self.fault.borrow().is_some()
    }

    pub fn has_results(&self) -> bool {
        self.published.get() + self.duplicates.get() + self.failed.get() > 0
    }

    /// By their names in the log.
    pub fn counts(&self) -> [(&'static str, u64); 6] {
        [
            ("published", self.published.get()),
            ("duplicates", self.duplicates.get()),
            ("failed", self.failed.get()),
            ("delivered", self.delivered.get()),
            ("received_bytes", self.received_bytes.get()),
            ("sent_bytes", self.sent_bytes.get()),
        ]
    }

    pub fn route(&self) -> Option<&str> {
        self.route.get()?.route.get().map(|id| &**id)
    }

    /// Gives the route's id, if it has one and the call had no route yet.
    pub fn count_towards(&self, route: &RouteTraffic, shard: usize) -> Option<&str> {
        let counters = route.0.get(shard).filter(|_| self.route.get().is_none())?;
        self.route.get_or_init(|| Arc::clone(counters));
        self.route()
    }

    pub fn responded(&self, status: StatusCode) {
        let index = STATUSES.iter().position(|known| *known == status.as_u16()).unwrap_or(STATUSES.len());
        self.route.get().inspect(|route| route.responses[index].add(1));
    }

    #[inline]
    fn add(&self, own: &Cell<u64>, counter: impl FnOnce(&ShardTraffic) -> &Counter, amount: u64) {
        own.set(own.get() + amount);
        if let Some(route) = self.route.get().filter(|_| amount > 0) {
            counter(route).add(amount);
        }
    }

    #[cold]
    fn set_fault(&self, code: &str, description: &str, blame: Blame) {
        let description = &description[..description.floor_char_boundary(MAX_TEXT_BYTES)];
        let description = (code != "invalid_event").then(|| description.to_owned());
        self.fault.replace(Some(Box::new(Fault { code: code.to_owned(), description, blame })));
    }
}
