//! What a stream delivers. It is counted beside the stream, since among thousands each way to the call's record misses the cache.

use std::rc::Rc;
use std::sync::Arc;

use super::ShardTraffic;
use crate::api::record::CallRecord;

/// The route hears of each write at once, and the call of their sum at the end.
pub struct Outflow {
    route: Option<Arc<ShardTraffic>>,
    events: u64,
    bytes: u64,
    record: Rc<CallRecord>,
}

impl Outflow {
    pub fn new(record: Rc<CallRecord>) -> Self {
        Self { route: record.traffic().route.get().cloned(), events: 0, bytes: 0, record }
    }

    #[inline]
    pub fn wrote(&mut self, events: u64, bytes: u64) {
        (self.events, self.bytes) = (self.events + events, self.bytes + bytes);
        if let Some(route) = &self.route {
            route.delivered.add(events);
            route.sent_bytes.add(bytes);
        }
    }
}

impl Drop for Outflow {
    fn drop(&mut self) {
        let traffic = self.record.traffic();
        traffic.delivered.update(|events| events + self.events);
        traffic.sent_bytes.update(|bytes| bytes + self.bytes);
    }
}
