//! Remembers a group apart from its topics, so that it is no new group when they appear or are made again.
//!
//! Pulsar keeps a group only on a topic. So each gets subscriptions on an empty topic of ours too.

use std::collections::BTreeSet;
use std::rc::{Rc, Weak};

use pulsar::SubType;
use pulsar::proto::CommandSubscribe;

use super::super::wire::{ListenerHandle, ServerFault, retry};
use super::ConsumerSetup;
use super::attach::{AttachTarget, unsubscribe};
use super::group::Group;
use crate::brokers::Selection;

/// Past this the gateway forgets which entries it has seen, and asks the broker again.
const MAX_SEEN: usize = 10_000;

impl Group {
    /// False if the broker does not make the topic, or does not let us use it.
    pub async fn register(&self, terms: &Rc<ConsumerSetup>, selection: &Selection) -> Result<bool, ServerFault> {
        let attempt = || async {
            for entry in self.entries(terms, selection).filter(|entry| !entry.was_seen(terms)) {
                entry.enter(terms).await?;
            }
            Ok(true)
        };
        unless_refused(retry(attempt).await)
    }

    pub async fn is_registered(&self, terms: &Rc<ConsumerSetup>, selection: &Selection) -> Result<bool, ServerFault> {
        if self.entries(terms, selection).any(|entry| entry.was_seen(terms)) {
            return Ok(true);
        }
        let attempt = || async {
            // Counting its partitions could make it.
            let name = terms.cluster.config.namespace.register().full_name;
            if !terms.cluster.log_names().await?.iter().any(|listed| listed.starts_with(&name)) {
                return Ok(false);
            }
            let register = register(terms, false).await?;
            for entry in self.entries(terms, selection) {
                if register.has(&entry).await? {
                    entry.note_seen(terms);
                    return Ok(true);
                }
            }
            Ok(false)
        };
        unless_refused(retry(attempt).await)
    }

    /// One for each pattern, and one for the named topics together. Groups of one name on unrelated topics are
    /// strangers, so what they select is part of the name.
    fn entries(&self, terms: &ConsumerSetup, selection: &Selection) -> impl Iterator<Item = Self> {
        let named = selection.named_topics().filter_map(|name| terms.cluster.config.namespace.topic(name).ok());
        let named = BTreeSet::from_iter(named.map(|topic| topic.full_name));
        let topics = (!named.is_empty()).then(|| Vec::from_iter(named).join("\n"));
        let patterns = selection.patterns.iter().map(|pattern| pattern.as_str().to_owned());
        patterns.chain(topics).map(|selected| self.entry(&selected))
    }

    pub(super) fn entry(&self, selected: &str) -> Self {
        Self { name: format!("{}-{:08x}", self.name, crc32c::crc32c(selected.as_bytes())), kind: SubType::Shared }
    }

    /// Whether [`Self::entry`] could have given this name.
    pub(super) fn has_entry_named(&self, name: &str) -> bool {
        let hash = name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('-'));
        hash.is_some_and(|hash| hash.len() == 8 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
    }

    /// Writes this entry, and gives a consumer on it.
    pub(super) async fn enter(&self, terms: &Rc<ConsumerSetup>) -> Result<ListenerHandle, ServerFault> {
        let register = register(terms, true).await?;
        let (subscription, sub_type) = (self.name.clone(), self.kind.into());
        let durable = CommandSubscribe { subscription, sub_type, ..CommandSubscribe::default() };
        let member = register.subscribe(durable, &Weak::new()).await?;
        register.confirm(self).await?;
        self.note_seen(terms);
        Ok(member)
    }

    /// Asks the broker, whatever was seen before.
    pub(super) async fn is_entered(&self, terms: &Rc<ConsumerSetup>) -> Result<bool, ServerFault> {
        let is_entered = register(terms, true).await?.has(self).await?;
        if is_entered {
            self.note_seen(terms);
        } else if self.was_seen(terms) {
            // Another gateway has struck it, and perhaps all of the group's entries.
            terms.cluster.registered.lock().clear();
        }
        Ok(is_entered)
    }

    pub(super) async fn strike(&self, terms: &Rc<ConsumerSetup>) -> Result<(), ServerFault> {
        let member = self.enter(terms).await?;
        terms.cluster.registered.lock().remove(&self.name);
        unsubscribe(member).await
    }

    pub(super) fn was_seen(&self, terms: &ConsumerSetup) -> bool {
        terms.cluster.registered.lock().contains(&self.name)
    }

    fn note_seen(&self, terms: &ConsumerSetup) {
        let mut seen = terms.cluster.registered.lock();
        if seen.len() >= MAX_SEEN {
            seen.clear();
        }
        seen.insert(self.name.clone());
    }
}

async fn register(terms: &Rc<ConsumerSetup>, may_create: bool) -> Result<AttachTarget, ServerFault> {
    let topic = terms.cluster.config.namespace.register();
    let log = topic.logs(terms.cluster.partitions(&topic).await?).next().ok_or_else(ServerFault::unexpected)?;
    Ok(AttachTarget { terms: Rc::clone(terms), log, may_create, was_surveyed: false })
}

pub(super) fn unless_refused(answer: Result<bool, ServerFault>) -> Result<bool, ServerFault> {
    answer.or_else(|fault| if fault.is_passing() { Err(fault) } else { Ok(false) })
}
