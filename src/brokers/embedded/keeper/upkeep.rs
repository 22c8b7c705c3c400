//! The state of the store: how much it can take, whether its disk fails, and when to shrink it.

use std::time::{Duration, Instant};

use crate::brokers::embedded::queues::Queues;
use crate::brokers::embedded::store::StoreError;

/// The least time for which a failed disk is left to the consumers, who free its space.
const REST: Duration = Duration::from_secs(1);
/// Compaction stops everything else, so it waits until there is little to move.
const COMPACT_BELOW_BYTES: u64 = 16 << 20;
const COMPACT_SLACK_BYTES: u64 = 4 << 20;
const COMPACT_EVERY: Duration = Duration::from_secs(3);

pub struct Upkeep {
    max_memory_bytes: u64,
    /// The last commit failed.
    is_failing: bool,
    rest_until: Instant,
    next_warning: Instant,
    next_compaction: Instant,
    /// The bytes of the file and of the queues after the last compaction.
    compacted: (u64, u64),
}

impl Upkeep {
    pub fn new(max_memory_bytes: u64) -> Self {
        let now = Instant::now();
        Self {
            max_memory_bytes,
            is_failing: false,
            rest_until: now,
            next_warning: now,
            next_compaction: now,
            compacted: (0, 0),
        }
    }

    pub fn room(&self, queues: &Queues) -> u64 {
        let room = match queues.store.disk() {
            None => self.max_memory_bytes,
            Some(_) if self.is_failing || self.is_resting() => 0,
            Some(disk) => disk.room(queues.used_bytes()),
        };
        room.saturating_sub(queues.store.changed_bytes())
    }

    pub fn is_resting(&self) -> bool {
        Instant::now() < self.rest_until
    }

    pub fn note_commit(&mut self, committed: &Result<(), StoreError>, took: Duration) {
        self.is_failing = committed.is_err();
        if let Err(error) = committed {
            // A failure costs a check of the whole file, which must not take all of the time.
            self.rest_until = Instant::now() + REST.max(2 * took);
            self.note_failure(error);
        }
    }

    pub fn note_failure(&mut self, error: &StoreError) {
        if Instant::now() >= self.next_warning {
            self.next_warning = Instant::now() + REST;
            tracing::error!(error = error.to_string(), "the embedded broker cannot use its store");
        }
    }

    /// Freed pages are reused in any case; this gives them back when a backlog has been consumed.
    pub fn compact(&mut self, queues: &mut Queues) {
        let is_due = Instant::now() >= self.next_compaction && !self.is_failing;
        let Some(disk) = queues.store.disk().filter(|_| is_due) else { return };
        let (file, held) = (disk.file_bytes(), queues.used_bytes());
        let (file_then, held_then) = self.compacted;
        let is_worth_it = held <= COMPACT_BELOW_BYTES
            && file > 4 * held + COMPACT_SLACK_BYTES
            && (file > 2 * file_then || held < held_then / 2);
        if !is_worth_it {
            return;
        }
        let began = Instant::now();
        let compacted = queues.store.compact();
        self.note_commit(&compacted, began.elapsed());
        self.compacted = (queues.store.disk().map_or(0, |disk| disk.file_bytes()), held);
        self.next_compaction = Instant::now() + COMPACT_EVERY.max(20 * began.elapsed());
    }
}
