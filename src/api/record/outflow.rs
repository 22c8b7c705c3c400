//! What a stream delivers. It is counted beside the stream, since among thousands each way to the call's record misses the cache.

use std::rc::Rc;
use std::sync::Arc;

use super::CallRecord;
use crate::api::traffic::ShardTraffic;

/// The route hears of each write at once, and the call of their sum at the end.
pub struct Outflow {
    route: Option<Arc<ShardTraffic>>,
    events: u64,
    bytes: u64,
    record: Rc<CallRecord>,
}

impl Outflow {
    pub fn new(record: Rc<CallRecord>) -> Self {
        Self { route: record.traffic().of_route(), events: 0, bytes: 0, record }
    }

    #[inline]
    pub fn wrote(&mut self, events: u64, bytes: u64) {
        (self.events, self.bytes) = (self.events + events, self.bytes + bytes);
        if let Some(route) = &self.route {
            route.wrote(events, bytes);
        }
    }
}

impl Drop for Outflow {
    fn drop(&mut self) {
        self.record.traffic().add_stream(self.events, self.bytes);
    }
}
