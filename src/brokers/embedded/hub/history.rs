//! The recent messages of all topics, in one sequence, so that one number is a position in all of them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use super::topics::Topics;
use crate::brokers::embedded::binding::Block;
use crate::brokers::embedded::subscriptions::Index;
use crate::brokers::{BrokerError, Cursor, Lane, Mark, Start};

/// What a block costs beside its records: its place in a deque that may be half empty, and its
/// allocations' headers.
const BLOCK_OVERHEAD: u64 = 2 * size_of::<Past>() as u64 + 64;

pub struct History {
    blocks: VecDeque<Past>,
    bytes: u64,
    max_bytes: u64,
    end: u64,
    lane: Lane,
    /// Tells this process's positions from another's.
    epoch: u64,
}

#[derive(Clone, Debug)]
pub struct Past {
    pub block: Block,
    /// Of the first message.
    pub sequence: u64,
    pub ttl_ms: Option<u64>,
    topic: usize,
    verdict: Option<Verdict>,
}

/// Whether a sync has worked, once that is known. Nobody sees the messages before.
pub type Verdict = Arc<OnceLock<bool>>;

/// What a subscriber skips wherever it lies in the sequence.
#[derive(Clone, Copy, Debug, Default)]
pub struct Floor {
    offset: u64,
    time_ms: i64,
}

impl History {
    pub fn new(max_bytes: u64) -> Self {
        Self {
            blocks: VecDeque::new(),
            bytes: 0,
            max_bytes,
            end: 0,
            lane: Lane { topic: "".into(), partition: 0 },
            epoch: chrono::Utc::now().timestamp_micros().unsigned_abs(),
        }
    }

    pub fn start(&self) -> u64 {
        self.blocks.front().map_or(self.end, |past| past.sequence)
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// The point right before the message `sequence`.
    pub fn mark(&self, sequence: u64) -> Mark {
        Mark { lane: self.lane.clone(), cursor: Cursor([self.epoch, sequence, 0]) }
    }

    pub fn push(&mut self, block: Block, topic: usize, ttl_ms: Option<u64>, verdict: Option<Verdict>) {
        let past = Past { block, sequence: self.end, ttl_ms, topic, verdict };
        self.bytes += past.weight();
        self.end = past.end();
        self.blocks.push_back(past);
    }

    /// Drops the oldest blocks down to the bound, but none from `spared` on: a batch that is larger
    /// than the history must still reach those who wait for it.
    pub fn trim(&mut self, spared: u64, topics: &mut Topics) {
        while self.bytes > self.max_bytes
            && let Some(past) = self.blocks.pop_front_if(|past| past.sequence < spared)
        {
            self.bytes -= past.weight();
            if past.is_stored() != Some(false) {
                let end_offset = past.block.label.first_offset + past.block.records.count() as u64;
                topics.forget_before(past.topic, end_offset, past.end());
            }
        }
    }

    /// The blocks from the one that holds `sequence`.
    pub fn since(&self, sequence: u64) -> impl Iterator<Item = &Past> {
        self.blocks.range(self.blocks.partition_point(|past| past.end() <= sequence)..)
    }

    /// Where a subscriber begins. A position has expired only if something is gone that it would have read.
    pub fn locate(&self, start: &Start, wanted: &Index, topics: &Topics) -> Result<(u64, Floor), BrokerError> {
        let mut topics = topics.published();
        match *start {
            Start::Latest => Ok((self.end, Floor::default())),
            Start::Earliest => Ok((self.start(), Floor::default())),
            Start::Timestamp(time_ms) => Ok((self.start(), Floor { time_ms, ..Floor::default() })),
            Start::Offset(offset) => {
                match topics.find(|topic| topic.kept_from_offset > offset && wanted.matches(&topic.name)) {
                    Some(topic) => Err(BrokerError::PositionExpired(format!(
                        "offset {offset} of `{}` has left the embedded broker's history, which has it from {} on",
                        topic.name, topic.kept_from_offset
                    ))),
                    None => Ok((self.start(), Floor { offset, ..Floor::default() })),
                }
            }
            Start::After(ref position) => {
                let sequence = match position.get(&self.lane) {
                    Some(&Cursor([epoch, sequence, _])) if epoch == self.epoch && sequence <= self.end => sequence,
                    _ => {
                        return Err(expired("is not from this run of the embedded broker, whose history is in memory"));
                    }
                };
                if sequence < self.start()
                    && topics.any(|topic| topic.kept_from_sequence > sequence && wanted.matches(&topic.name))
                {
                    return Err(expired("is followed by events that have left the embedded broker's history"));
                }
                Ok((sequence, Floor::default()))
            }
            Start::EntryId(_) => Err(BrokerError::unsupported("entry ids")),
        }
    }
}

impl Past {
    pub fn end(&self) -> u64 {
        self.sequence + self.block.records.count() as u64
    }

    /// `None` while the sync is under way.
    pub fn is_stored(&self) -> Option<bool> {
        self.verdict.as_ref().map_or(Some(true), |verdict| verdict.get().copied())
    }

    /// How many of the messages lie before `from` or under `floor`.
    pub fn skipped(&self, from: u64, floor: Floor) -> usize {
        let (label, count) = (&self.block.label, self.block.records.count());
        let skipped = from.saturating_sub(self.sequence).max(floor.offset.saturating_sub(label.first_offset));
        if label.time_ms < floor.time_ms { count } else { skipped.min(count as u64) as usize }
    }

    /// At most `max` of the messages that are not skipped, if there are any.
    pub fn cut(&self, from: u64, floor: Floor, max: usize) -> Option<Self> {
        let (first, count) = (self.skipped(from, floor), self.block.records.count());
        let range = first..count.min(first.saturating_add(max));
        let block = match range.len() {
            0 => return None,
            all if all == count => self.block.clone(),
            _ => self.block.slice(range),
        };
        Some(Self { block, sequence: self.sequence + first as u64, verdict: self.verdict.clone(), ..*self })
    }

    fn weight(&self) -> u64 {
        self.block.records.size() + BLOCK_OVERHEAD
    }
}

fn expired(reason: &str) -> BrokerError {
    BrokerError::PositionExpired(format!("the position {reason}"))
}
