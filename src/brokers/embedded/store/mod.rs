//! Ordered rows: the latest changes in memory, over a [`Disk`] if there is one.
//!
//! A change cannot fail. It stays in memory until a commit has taken it, so a failed commit forgets
//! nothing, and without a disk it stays there for good.

mod disk;
mod error;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::disk::Disk;
pub use self::error::StoreError;

/// About what a row costs in memory beside its value.
const ROW_BYTES: u64 = 160;
/// Changes of this size are worth a commit of their own.
const CONGESTED_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// Block → its records: the one copy of the messages.
    Blocks,
    /// Block, queue → nothing: the match list.
    Matches,
    /// Queue, block → which of the block's messages the queue still holds.
    Entries,
    /// Time, queue, block → nothing.
    Expiries,
    /// Queue → its name, and its subscriptions if a group made it.
    Queues,
    /// Topic → its name and next offset.
    Offsets,
}

/// A table, and the numbers that it lists, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub Table, pub [u64; 3]);

/// `None` removes the row.
type Changes = BTreeMap<Key, Option<Bytes>>;

pub struct Store {
    changes: Changes,
    changed_bytes: u64,
    disk: Option<Disk>,
}

impl Table {
    pub fn all(self) -> RangeInclusive<Key> {
        Key(self, [0; 3])..=Key(self, [u64::MAX; 3])
    }
}

impl Store {
    pub fn new(disk: Option<Disk>) -> Self {
        Self { changes: Changes::new(), changed_bytes: 0, disk }
    }

    pub fn put(&mut self, key: Key, value: Bytes) {
        self.change(key, Some(value));
    }

    pub fn put_encoded(&mut self, key: Key, value: &impl Serialize) {
        let encoded = postcard::to_stdvec(value).expect("rows are plain data");
        self.put(key, encoded.into_boxed_slice().into());
    }

    pub fn remove(&mut self, key: Key) {
        if self.disk.is_some() {
            self.change(key, None);
        } else if let Some(old) = self.changes.remove(&key) {
            self.changed_bytes -= weight(&old);
        }
    }

    /// A row that another row refers to, and whose absence is therefore damage.
    pub fn get(&self, key: Key) -> Result<Bytes, StoreError> {
        self.rows(key..=key, 1)?.pop().map(|(_, value)| value).ok_or(StoreError::Missing(key))
    }

    /// The first `limit` rows of a range within one table.
    pub fn rows(&self, range: RangeInclusive<Key>, limit: usize) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let changed = self.changes.range(range.clone()).filter_map(|(&key, value)| Some((key, value.clone()?)));
        let mut rows: Vec<_> = changed.take(limit).collect();
        if let Some(disk) = &self.disk {
            rows.extend(disk.rows(range, limit, |key| !self.changes.contains_key(key))?);
            rows.sort_unstable_by_key(|&(key, _)| key);
            rows.truncate(limit);
        }
        Ok(rows)
    }

    /// Writes and syncs the changes. After an error they are on the disk either all or not at all.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        if let Some(disk) = &mut self.disk
            && !self.changes.is_empty()
        {
            disk.commit(&self.changes)?;
            self.changes.clear();
            self.changed_bytes = 0;
        }
        Ok(())
    }

    /// Commits, and gives the file's free pages back to the file system.
    pub fn compact(&mut self) -> Result<(), StoreError> {
        self.commit()?;
        self.disk.as_mut().map_or(Ok(()), Disk::compact)
    }

    /// The memory that the changes take.
    pub fn changed_bytes(&self) -> u64 {
        self.changed_bytes
    }

    /// Whatever can wait for the next commit should.
    pub fn is_congested(&self) -> bool {
        self.disk.is_some() && self.changed_bytes >= CONGESTED_BYTES
    }

    pub fn disk(&self) -> Option<&Disk> {
        self.disk.as_ref()
    }

    fn change(&mut self, key: Key, value: Option<Bytes>) {
        self.changed_bytes += weight(&value);
        self.changed_bytes -= self.changes.insert(key, value).as_ref().map_or(0, weight);
    }
}

pub fn decode<T: DeserializeOwned>(key: Key, value: &[u8]) -> Result<T, StoreError> {
    postcard::from_bytes(value).map_err(|_| StoreError::Unreadable(key))
}

fn weight(value: &Option<Bytes>) -> u64 {
    ROW_BYTES + value.as_ref().map_or(0, |value| value.len() as u64)
}
