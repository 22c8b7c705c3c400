//! The pending entries that one member of a group holds, and the commands that settle them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use redis::Pipeline;

use crate::brokers::Tag;
use crate::brokers::redis::entry::EntryId;

/// Every entry that was read and is neither acknowledged nor given back.
pub struct Holdings {
    group: String,
    member: String,
    held: HashMap<Tag, Held>,
    next_tag: u64,
}

pub struct Held {
    pub stream: Arc<str>,
    pub id: EntryId,
    /// How often it was delivered before this time.
    pub earlier_deliveries: u64,
}

/// Whether giving an entry back counts as a failed delivery.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    Counted,
    Uncounted,
}

impl Holdings {
    pub fn new(group: &str, member: &str) -> Self {
        Self { group: group.to_owned(), member: member.to_owned(), held: HashMap::new(), next_tag: 0 }
    }

    pub fn hold(&mut self, held: Held) -> Tag {
        self.next_tag += 1;
        self.held.insert(Tag(self.next_tag), held);
        Tag(self.next_tag)
    }

    pub fn tags(&self) -> Vec<Tag> {
        self.held.keys().copied().collect()
    }

    pub fn stream_of(&self, tag: Tag) -> Option<&Arc<str>> {
        self.held.get(&tag).map(|held| &held.stream)
    }

    pub fn ids_in(&self, stream: &str) -> HashSet<EntryId> {
        self.held.values().filter(|held| *held.stream == *stream).map(|held| held.id).collect()
    }

    pub fn acknowledge(&mut self, tags: &[Tag]) -> Pipeline {
        let mut commands = redis::pipe();
        for (stream, ids) in ids_by(tags.iter().filter_map(|tag| self.held.remove(tag)).map(|h| (h.stream, h.id))) {
            commands.cmd("XACK").arg(&*stream).arg(&self.group).arg(ids);
        }
        commands
    }

    /// Redis cannot take an entry back. One that seems idle since 1970 is the next thing to it:
    /// whichever member looks first claims it.
    pub fn give_back(&mut self, tags: &[Tag], attempt: Attempt) -> Pipeline {
        let given = tags.iter().filter_map(|tag| self.held.remove(tag)).map(|held| {
            let deliveries = held.earlier_deliveries + u64::from(attempt == Attempt::Counted);
            ((held.stream, deliveries), held.id)
        });
        let mut commands = redis::pipe();
        for ((stream, deliveries), ids) in ids_by(given) {
            self.reclaim(&mut commands, &stream, &ids).arg("TIME").arg(1).arg("RETRYCOUNT").arg(deliveries);
        }
        commands
    }

    /// Sets the idle time of every entry to zero, so that no other member takes this one for lost.
    pub fn renew(&self) -> Pipeline {
        let mut commands = redis::pipe();
        for (stream, ids) in ids_by(self.held.values().map(|held| (&*held.stream, held.id))) {
            self.reclaim(&mut commands, stream, &ids);
        }
        commands
    }

    /// With `JUSTID`, Redis sends no fields and counts no delivery.
    fn reclaim<'a>(&self, commands: &'a mut Pipeline, stream: &str, ids: &[EntryId]) -> &'a mut Pipeline {
        commands.cmd("XCLAIM").arg(stream).arg(&self.group).arg(&self.member).arg(0).arg(ids).arg("JUSTID")
    }
}

fn ids_by<K: Ord>(entries: impl Iterator<Item = (K, EntryId)>) -> BTreeMap<K, Vec<EntryId>> {
    let mut ids = BTreeMap::<K, Vec<EntryId>>::new();
    entries.for_each(|(key, id)| ids.entry(key).or_default().push(id));
    ids
}
