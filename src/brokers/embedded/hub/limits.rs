//! The sizes that no amount of reading makes room for.

use super::Hub;
use crate::brokers::embedded::rows::QueueId;

pub struct Limit<'a> {
    pub bytes: u64,
    /// The queue whose `max_bytes` it is, or none for `max_memory_bytes`.
    queue: Option<&'a str>,
}

impl Limit<'_> {
    pub fn excess(&self, what: &str, bytes: u64) -> String {
        let setting = match self.queue {
            Some(queue) => format!("the `max_bytes` of the queue `{queue}`"),
            None => "the embedded broker's `max_memory_bytes`".to_owned(),
        };
        format!("the {what} takes {bytes} bytes, and {setting} is {}", self.bytes)
    }
}

impl Hub {
    /// The lowest limit on what goes to all of these queues.
    pub(super) fn limit(&self, queues: &[QueueId]) -> Option<Limit<'_>> {
        let profiles = queues.iter().map(|&queue| self.directory.profile(queue));
        let limits = profiles.map(|queue| Limit { bytes: queue.policy.max_bytes, queue: Some(&queue.name) });
        limits.chain(self.memory_limit().filter(|_| !queues.is_empty())).min_by_key(|limit| limit.bytes)
    }

    pub(super) fn memory_limit(&self) -> Option<Limit<'_>> {
        (!self.has_disk).then_some(Limit { bytes: self.max_memory_bytes, queue: None })
    }
}
