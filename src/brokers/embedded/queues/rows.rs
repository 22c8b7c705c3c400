//! The rows of the store and their keys. A change here is a new format version.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{BlockId, QueueId};
use crate::brokers::embedded::binding::Label;
use crate::brokers::embedded::store::{Key, Table};
use crate::brokers::embedded::subscriptions::Subscriptions;

/// One queue's part in a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub label: Label,
    pub expires_at: Option<i64>,
    /// One for each message of the block; `None` once it has left the queue.
    pub slots: Vec<Option<Slot>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub bytes: u32,
    pub key: Option<u32>,
    pub failed_deliveries: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueueRow {
    pub name: String,
    /// `None` for a declared queue, whose subscriptions are in the config file.
    pub group: Option<Subscriptions>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OffsetRow {
    pub name: std::sync::Arc<str>,
    pub next: u64,
}

impl Entry {
    pub fn held(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    pub fn has_expired(&self, now: i64) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }
}

pub fn block(block: BlockId) -> Key {
    Key(Table::Blocks, [block, 0, 0])
}

pub fn matched(block: BlockId, queue: QueueId) -> Key {
    Key(Table::Matches, [block, queue, 0])
}

pub fn match_list(block: BlockId) -> RangeInclusive<Key> {
    matched(block, 0)..=matched(block, QueueId::MAX)
}

pub fn entry(queue: QueueId, block: BlockId) -> Key {
    Key(Table::Entries, [queue, block, 0])
}

pub fn expiry(at: i64, queue: QueueId, block: BlockId) -> Key {
    Key(Table::Expiries, [at.max(0).unsigned_abs(), queue, block])
}

pub fn queue(queue: QueueId) -> Key {
    Key(Table::Queues, [queue, 0, 0])
}

pub fn offset(topic: usize) -> Key {
    Key(Table::Offsets, [topic as u64, 0, 0])
}
