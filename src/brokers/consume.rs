//! What a subscriber asks of a broker, and what it gets.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wildmatch::WildMatch;

use super::{InvalidOption, Mark, Options, PartitionId, Pattern, Position};
use crate::event::SharedMessage;

/// A subscription as the broker sees it, already held to the broker's capabilities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interest {
    /// Empty only when one of `options` names a place, or when commands will fill it.
    pub selection: Selection,
    pub group: Option<String>,
    pub start: Start,
    /// Read only this partition of the topics.
    pub partition: Option<u32>,
    /// The last offset to read.
    pub offset_to: Option<u64>,
    /// The caller asked for `at-least-once`. Deliveries are acknowledged the same way without it.
    pub at_least_once: bool,
    /// How many messages to ask of the broker ahead, if the caller said.
    pub prefetch: Option<u32>,
    /// No more deliveries than this will be fetched, so ask the broker for no more.
    pub limit: Option<u64>,
    /// So many deliveries may be open at once, and the broker's window must allow it.
    pub max_open: u32,
    /// The client acknowledges for itself, may wait for so many before it does, and is sent no more at a time.
    pub at_once: Option<u32>,
    /// No other member of the group should get an event while this one holds an earlier one of the same key.
    pub keeps_key_order: bool,
    /// What may wait for a stalled consumer where the broker cannot be made to hold it.
    pub buffer_bytes: usize,
    pub options: Options,
    pub caller: CallerPresence,
    /// Set on a connection with a schema registry. The engine decodes, and no broker looks at it.
    pub decoding: Option<Decoding>,
}

/// How a subscription reads keys and values that name a schema.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Decoding {
    /// Values too, and not only keys.
    pub values: bool,
    pub avro_json: bool,
    /// The topics whose schemas it may use.
    pub subjects: Scope,
}

impl Interest {
    /// The name under which it shares events with others.
    pub fn group_or_queue(&self) -> Option<&str> {
        self.group.as_deref().or(self.options.text("queue"))
    }

    /// For the gateway's own reading, which it acknowledges itself.
    pub fn of_topic(topic: &str, buffer_bytes: usize) -> Self {
        Self {
            selection: Selection { topics: vec![topic.to_owned()], ..Selection::default() },
            max_open: 1,
            buffer_bytes,
            ..Self::default()
        }
    }
}

/// Whether a group's caller still waits for the answer. A loss must not count as told to one that has hung up.
#[derive(Clone, Debug, Default)]
pub struct CallerPresence(Option<Arc<AtomicBool>>);

impl CallerPresence {
    pub fn watched() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn leave(&self) {
        if let Some(has_left) = &self.0 {
            has_left.store(true, Ordering::Relaxed);
        }
    }

    pub fn has_left(&self) -> bool {
        self.0.as_ref().is_some_and(|has_left| has_left.load(Ordering::Relaxed))
    }
}

/// Who asks is no part of what is asked.
impl PartialEq for CallerPresence {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for CallerPresence {}

impl Hash for CallerPresence {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Where to start, unless a group has a position already.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Start {
    #[default]
    Latest,
    Earliest,
    /// The first event at or after this time, in epoch milliseconds.
    Timestamp(i64),
    /// This offset, included.
    Offset(u64),
    /// This entry, included.
    EntryId(String),
    /// Right after a position. A selected partition that it lacks is new, and is read from its first
    /// event; a partition that is not selected is ignored.
    After(Position),
}

/// The topics of a subscription: the union of the three lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub topics: Vec<String>,
    pub patterns: Vec<Pattern>,
    pub partitions: Vec<NamedPartition>,
    /// What the patterns may reach. Names were held to it when they were given.
    pub scope: Scope,
}

impl Selection {
    /// How many names, patterns and partitions it holds.
    pub fn count(&self) -> usize {
        self.topics.len() + self.patterns.len() + self.partitions.len()
    }

    /// The topics that it names, whole or by a partition.
    pub fn named_topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().chain(self.partitions.iter().map(|partition| &partition.topic)).map(String::as_str)
    }

    /// Whether a pattern brings in this topic.
    pub fn matches_pattern(&self, topic: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(topic)) && self.scope.allows(topic)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamedPartition {
    pub topic: String,
    pub index: u32,
}

impl FromStr for NamedPartition {
    type Err = InvalidOption;

    fn from_str(text: &str) -> Result<Self, InvalidOption> {
        let (topic, index) = text.trim().rsplit_once(':').unwrap_or_default();
        match index.parse::<u32>() {
            Ok(index) if !topic.is_empty() && i32::try_from(index).is_ok() => {
                Ok(Self { topic: topic.to_owned(), index })
            }
            _ => Err(InvalidOption::new("partitions", format!("takes `topic:number`, which `{text}` is not"))),
        }
    }
}

impl fmt::Display for NamedPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.topic, self.index)
    }
}

/// A route's `allowed_topics`. Without globs it allows any topic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope(Vec<WildMatch>);

impl Scope {
    pub fn new<'a>(globs: impl IntoIterator<Item = &'a str>) -> Self {
        Self(globs.into_iter().map(WildMatch::new).collect())
    }

    pub fn globs(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(WildMatch::pattern)
    }

    pub fn allows(&self, topic: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|glob| glob.matches(topic))
    }
}

impl Eq for Scope {}

impl Hash for Scope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|glob| glob.pattern_chars().hash(state));
    }
}

/// Names one delivery to the consumer that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(pub u64);

#[derive(Clone, Debug)]
pub struct Delivery {
    /// With its broker extensions, and an origin unless it has the required attributes.
    pub message: SharedMessage,
    pub tag: Tag,
    /// The point right after this message, if the subscription has positions.
    pub mark: Option<Mark>,
    /// 1, and one more for each failed delivery, as far as the broker counts them.
    pub count: u32,
    /// Set only by a consumer that has an [`Assignment`](super::Assignment).
    pub partition: PartitionId,
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// Points that reading has reached after `deliveries` with nothing more to deliver before
    /// them, such as the far side of a transaction marker.
    pub passed: Vec<Mark>,
    /// The stream is complete after `deliveries`: `offset_to` is reached.
    pub ended: bool,
    /// These deliveries end inside something that can be acknowledged only as a whole, so a
    /// subscription that would stop here fetches on, one at a time, until this is false.
    pub mid_batch: bool,
}

impl Delivery {
    pub fn new(message: SharedMessage, tag: Tag, mark: Option<Mark>) -> Self {
        Self { message, tag, mark, count: 1, partition: PartitionId::default() }
    }

    pub fn after_failures(self, failures: u64) -> Self {
        Self { count: u32::try_from(failures).unwrap_or(u32::MAX).saturating_add(1), ..self }
    }
}

impl Fetched {
    /// A fetch stops adding deliveries once it holds this much.
    pub const MAX_BYTES: usize = 256 * 1024;

    /// The first of `ready`, as many as one fetch may have.
    pub fn take_from(ready: &mut VecDeque<Delivery>, max: usize) -> Self {
        let mut bytes = 0;
        let fits = |delivery: &&Delivery| {
            let before = bytes;
            bytes += delivery.message.size();
            before < Self::MAX_BYTES
        };
        let count = ready.iter().take(max).take_while(fits).count();
        Vec::from_iter(ready.drain(..count)).into()
    }
}

impl From<Vec<Delivery>> for Fetched {
    fn from(deliveries: Vec<Delivery>) -> Self {
        Self { deliveries, ..Self::default() }
    }
}
