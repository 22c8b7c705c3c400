//! Keeps a reader on each log of a selection, as topics and partitions appear and as the selection changes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use pulsar::proto::ServerError;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::super::topic::{Log, Namespace};
use super::super::wire::{Fault, retry};
use super::Terms;
use super::attach::{Begin, Target};
use super::credit::Window;
use super::cursor::EARLIEST;
use super::mend::Task;
use super::reader::{OpenError, Reader, Unpacked};
use crate::brokers::{BrokerError, Cursor, InvalidOption, Position, Selection, Start};

const FIND_TOPICS_EVERY: Duration = Duration::from_secs(1);
const COUNT_PARTITIONS_EVERY: Duration = Duration::from_secs(10);
/// Well below the broker's limits on pending look-ups.
const REQUESTS_AT_ONCE: usize = 32;

pub struct Readers {
    set: Rc<ReaderSet>,
    discovery: Task,
}

struct ReaderSet {
    terms: Rc<Terms>,
    /// Held while readers are added or removed.
    selection: Mutex<Selection>,
    /// By the full name of the log.
    readers: RefCell<BTreeMap<String, Rc<Reader>>>,
}

type Targets = BTreeMap<String, Target>;

impl Readers {
    pub async fn open(terms: Rc<Terms>, selection: Selection, start: &Start) -> Result<(Self, Position), BrokerError> {
        let known = known_cursors(&terms.cluster.config.namespace, start);
        let begin = |log: &Log| match start {
            Start::Latest => Begin::Latest,
            Start::Timestamp(time) => Begin::Time((*time).max(0) as u64),
            _ => {
                let lane = (log.topic.full_name.clone(), log.partition.unwrap_or(0));
                Begin::At(known.get(&lane).copied().unwrap_or(EARLIEST))
            }
        };
        let set = Rc::new(ReaderSet { terms, selection: Mutex::new(selection.clone()), readers: RefCell::default() });
        let position = set.add(set.resolve_afresh(&selection).await?, begin).await?;
        Ok((Self { discovery: Task::spawn(discover(Rc::clone(&set))), set }, position))
    }

    pub fn top_up(&self, window: Window, remaining: u64) {
        let readers = self.set.readers.borrow();
        readers.values().for_each(|reader| reader.top_up(window.share(readers.len(), remaining)));
    }

    pub fn send_acks(&self) {
        self.set.readers.borrow().values().for_each(|reader| reader.send_acks());
    }

    pub fn still_read(&self, unpacked: &Unpacked) -> bool {
        match (&unpacked.claim, &unpacked.mark) {
            (Some(claim), _) => claim.reader.strong_count() > 0,
            (_, Some(mark)) => self.set.readers.borrow().values().any(|reader| reader.lane == mark.lane),
            _ => false,
        }
    }

    /// Gives the points at which the added logs start.
    pub async fn reselect(&mut self, selection: Selection) -> Result<Position, BrokerError> {
        let mut current = self.set.selection.lock().await;
        let targets = self.set.resolve_afresh(&selection).await?;
        // A log that the old selection covers, and that had not been found yet, is new.
        let begin = |log: &Log| {
            let name = &*log.topic.name;
            let was_covered = current.matches_pattern(name) || current.topics.iter().any(|topic| topic == name);
            if was_covered { Begin::At(EARLIEST) } else { Begin::Latest }
        };
        let added = self.set.add(targets.clone(), begin).await?;
        *current = selection;
        let left: Vec<_> =
            self.set.readers.borrow_mut().extract_if(.., |name, _| !targets.contains_key(name)).collect();
        if let Err(error) = close_all(left.into_iter().map(|(_, reader)| reader)).await {
            tracing::warn!(error = error.to_string(), "left a pulsar topic");
        }
        self.discovery = Task::spawn(discover(Rc::clone(&self.set)));
        Ok(added)
    }

    pub async fn close(self) -> Result<(), BrokerError> {
        drop(self.discovery);
        close_all(self.set.readers.take().into_values()).await
    }
}

impl ReaderSet {
    /// The broker may answer a listing with one that was already under way, and a topic that this
    /// missed would later pass for new and be read from its start. The listing after it is fresh.
    async fn resolve_afresh(&self, selection: &Selection) -> Result<Targets, BrokerError> {
        if !selection.patterns.is_empty() {
            retry(|| self.terms.cluster.logs()).await?;
        }
        self.resolve(selection).await
    }

    /// The logs that the selection stands for now.
    async fn resolve(&self, selection: &Selection) -> Result<Targets, BrokerError> {
        let whole = selection.topics.iter().map(|topic| (topic, None));
        let single = selection.partitions.iter().map(|partition| (&partition.topic, Some(partition.index)));
        let mut named = stream::iter(whole.chain(single))
            .map(|(name, partition)| self.logs_named(name, partition))
            .buffered(REQUESTS_AT_ONCE);
        let mut targets = Targets::new();
        let mut include = |log: Log, may_create| {
            targets.entry(log.full_name()).or_insert(Target { terms: Rc::clone(&self.terms), log, may_create });
        };
        while let Some(logs) = named.next().await {
            logs?.into_iter().for_each(|log| include(log, true));
        }
        if !selection.patterns.is_empty() {
            let logs = retry(|| self.terms.cluster.logs()).await?.into_iter();
            logs.filter(|log| selection.matches_pattern(&log.topic.name)).for_each(|log| include(log, false));
        }
        Ok(targets)
    }

    async fn logs_named(&self, name: &str, partition: Option<u32>) -> Result<Vec<Log>, BrokerError> {
        let cluster = &self.terms.cluster;
        let topic = cluster.config.namespace.topic(name)?;
        let count = retry(|| cluster.partitions(&topic)).await.map_err(|fault| fault.about(name))?;
        let Some(index) = partition else { return Ok(topic.logs(count).collect()) };
        let missing = || format!("names no partition {index} of `{name}`: its last is {}", count.saturating_sub(1));
        Ok(vec![topic.logs(count).nth(index as usize).ok_or_else(|| InvalidOption::new("partitions", missing()))?])
    }

    /// Opens a reader on each target that has none: on all of them, or on none.
    async fn add(&self, mut targets: Targets, begin: impl Fn(&Log) -> Begin) -> Result<Position, BrokerError> {
        self.terms.inbox.check()?;
        self.readers.borrow_mut().retain(|_, reader| !reader.has_ended());
        targets.retain(|name, _| !self.readers.borrow().contains_key(name));
        let mut opening = stream::iter(targets.into_values())
            .map(|target| open_reader(begin(&target.log), target))
            .buffer_unordered(REQUESTS_AT_ONCE);
        let (mut opened, mut failure) = (Vec::new(), None);
        while let Some(result) = opening.next().await {
            match result {
                Ok(reader) => opened.extend(reader),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            let _ = close_all(opened.into_iter().map(|(reader, _)| reader)).await;
            return Err(error);
        }
        let position = opened.iter().map(|(reader, start)| (reader.lane.clone(), *start)).collect();
        self.readers.borrow_mut().extend(opened.into_iter().map(|(reader, _)| (reader.target.log.full_name(), reader)));
        self.terms.inbox.wake();
        Ok(position)
    }
}

/// `None` if a topic that a pattern found has been deleted since.
async fn open_reader(begin: Begin, target: Target) -> Result<Option<(Rc<Reader>, Cursor)>, BrokerError> {
    let (name, may_create) = (target.log.topic.name.clone(), target.may_create);
    match Reader::open(target, begin).await {
        Ok(opened) => Ok(Some(opened)),
        Err(OpenError::Fault(Fault::Server { code: ServerError::TopicNotFound, .. })) if !may_create => Ok(None),
        Err(OpenError::Fault(fault)) => Err(fault.about(&name)),
        Err(OpenError::PastEnd) => Err(BrokerError::PositionExpired(format!("topic `{name}` has no such position"))),
    }
}

/// What cannot be reached now loses nothing by waiting, since it will be read from its first event.
async fn discover(set: Rc<ReaderSet>) {
    let has_patterns = !set.selection.lock().await.patterns.is_empty();
    loop {
        sleep(if has_patterns { FIND_TOPICS_EVERY } else { COUNT_PARTITIONS_EVERY }).await;
        let selection = set.selection.lock().await;
        if let Ok(targets) = set.resolve(&selection).await
            && let Err(error @ BrokerError::Refused(_)) = set.add(targets, |_| Begin::At(EARLIEST)).await
        {
            return set.terms.inbox.fail(error);
        }
    }
}

/// A token's cursors by full topic name and partition, however its subscriber spelled the names.
fn known_cursors(namespace: &Namespace, start: &Start) -> HashMap<(String, u32), Cursor> {
    let Start::After(position) = start else { return HashMap::new() };
    let lanes = position
        .iter()
        .filter_map(|(lane, cursor)| Some(((namespace.topic(&lane.topic).ok()?.full_name, lane.partition), *cursor)));
    lanes.collect()
}

async fn close_all(readers: impl Iterator<Item = Rc<Reader>>) -> Result<(), BrokerError> {
    join_all(readers.map(|reader| async move { reader.close().await })).await.into_iter().collect()
}
