//! The start: the queues of the store and of the config file, brought together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use serde::de::DeserializeOwned;

use super::queue::Queue;
use super::rows::{self, Entry, OffsetRow, QueueRow};
use super::{Profile, QueueId, Queues};
use crate::brokers::Selection;
use crate::brokers::embedded::config::{Config, Policy};
use crate::brokers::embedded::store::{self, Key, Store, StoreError, Table};

/// Rows held in memory at a time.
const PAGE: usize = 1024;

/// What publishers need of the store.
pub struct Restored {
    pub queues: Vec<RestoredQueue>,
    /// By the number of the topic.
    pub offsets: Vec<OffsetRow>,
}

pub struct RestoredQueue {
    pub profile: Arc<Profile>,
    pub selection: Selection,
    pub is_group: bool,
}

impl Queues {
    pub fn restore(config: &Config, store: Store) -> Result<(Self, Restored), StoreError> {
        let mut queues = Self { store, queues: HashMap::new(), stirred: BTreeSet::new(), next_block: 0 };
        let mut restored = Restored { queues: queues.restore_queues(config)?, offsets: Vec::new() };
        queues.visit(Table::Offsets, |_, _, row| {
            restored.offsets.push(row);
            Ok(())
        })?;
        queues.visit(Table::Entries, Self::restore_entry)?;
        Ok((queues, restored))
    }

    fn restore_queues(&mut self, config: &Config) -> Result<Vec<RestoredQueue>, StoreError> {
        let mut known = BTreeMap::new();
        let mut next_id: QueueId = 0;
        self.visit(Table::Queues, |queues, Key(_, [id, ..]), row: QueueRow| {
            next_id = id + 1;
            if row.group.is_none() && !config.queues.contains_key(&row.name) {
                if queues.store.rows(rows::entry(id, 0)..=rows::entry(id, u64::MAX), 1)?.is_empty() {
                    queues.store.remove(rows::queue(id));
                    return Ok(());
                }
                tracing::warn!(queue = row.name, "no longer declared, and kept until it has been read to its end");
            }
            known.insert(row.name, (id, row.group));
            Ok(())
        })?;
        for (name, unused) in config.queues.keys().zip(next_id..) {
            let (id, group) = known.entry(name.clone()).or_insert((unused, None));
            *group = None;
            self.store.put_encoded(rows::queue(*id), &QueueRow { name: name.clone(), group: None });
        }

        let mut restored = Vec::with_capacity(known.len());
        for (name, &(id, ref group)) in &known {
            let (policy, selection) = match (config.queues.get(name), group) {
                (Some(declared), _) => (
                    declared.policy.clone(),
                    Selection { topics: declared.subscriptions.clone(), ..Selection::default() },
                ),
                (None, Some(group)) => {
                    (config.groups.clone(), group.selection().map_err(|_| StoreError::Unreadable(rows::queue(id)))?)
                }
                (None, None) => (Policy::default(), Selection::default()),
            };
            let dead_letter = policy.dead_letter.as_ref().map(|name| known[name].0);
            let (used_bytes, is_stored) = (AtomicU64::new(0), AtomicBool::new(true));
            let profile = Arc::new(Profile { id, name: name.clone(), policy, dead_letter, used_bytes, is_stored });
            self.queues.insert(id, Queue::new(Arc::clone(&profile)));
            restored.push(RestoredQueue { profile, selection, is_group: group.is_some() });
        }
        Ok(restored)
    }

    fn restore_entry(&mut self, Key(_, [id, block, _]): Key, entry: Entry) -> Result<(), StoreError> {
        let backlog = &mut self.queues.get_mut(&id).ok_or(StoreError::Missing(rows::queue(id)))?.backlog;
        self.next_block = self.next_block.max(block + 1);
        if entry.held().next().is_some() {
            backlog.count_in(block, &entry);
            backlog.profile.used_bytes.fetch_add(entry.held().map(|(_, slot)| u64::from(slot.bytes)).sum(), Relaxed);
        } else {
            // A transaction acknowledged the last of it, right before a crash.
            backlog.erase(&mut self.store, block, &entry);
            self.stirred.insert(id);
        }
        Ok(())
    }

    fn visit<T: DeserializeOwned>(
        &mut self,
        table: Table,
        mut visit: impl FnMut(&mut Self, Key, T) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let (mut from, last) = table.all().into_inner();
        loop {
            let page = self.store.rows(from..=last, PAGE)?;
            for (key, value) in &page {
                visit(self, *key, store::decode(*key, value)?)?;
                from = *key;
                from.1[2] += 1;
            }
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }
}
