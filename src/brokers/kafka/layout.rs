//! Questions about the cluster: its partitions, their bounds, and a group's offsets. Every call blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::errors::{code_of, failed, is_passing};
use super::handle::PATIENCE;
use crate::brokers::{BrokerError, Lane, Selection};

/// Kafka's own topics, which no pattern should bring in.
const INTERNAL: &[&str] = &["__consumer_offsets", "__share_group_state", "__transaction_state"];
/// For more topics than this, one list of all is cheaper than a question each.
const FEW_TOPICS: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Topics that exist, each with its number of partitions.
pub type Layout = BTreeMap<Arc<str>, u32>;

pub type Offsets = BTreeMap<Lane, i64>;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The oldest offset that is kept.
    pub first: i64,
    /// The end of what is committed: a transaction that is still open lies beyond it.
    pub end: i64,
    /// The first offset at or after the time that was asked about, if there is one.
    pub at_time: Option<i64>,
}

pub fn of_cluster(client: &BaseConsumer) -> Result<Layout, BrokerError> {
    let mut layout = ask(client, None)?;
    layout.retain(|topic, _| !INTERNAL.contains(&&**topic));
    Ok(layout)
}

/// Holds at least those topics of the selection that exist.
pub fn of_selection(client: &BaseConsumer, selection: &Selection) -> Result<Layout, BrokerError> {
    let few = selection.patterns.is_empty() && named_topics(selection).count() <= FEW_TOPICS;
    let mut layout = if few { Layout::new() } else { of_cluster(client)? };
    // The list of all leaves out in silence what we may not read, so a missing name is asked after.
    for topic in named_topics(selection) {
        if !layout.contains_key(topic) {
            layout.extend(ask(client, Some(topic))?);
        }
    }
    Ok(layout)
}

pub fn named_topics(selection: &Selection) -> impl Iterator<Item = &str> {
    selection.topics.iter().chain(selection.partitions.iter().map(|partition| &partition.topic)).map(String::as_str)
}

pub fn lanes(layout: &Layout) -> impl Iterator<Item = Lane> {
    layout.iter().flat_map(|(topic, &count)| (0..count).map(|partition| Lane { topic: Arc::clone(topic), partition }))
}

/// Has an entry for each of the lanes.
pub fn bounds(
    client: &BaseConsumer,
    lanes: &[Lane],
    time_ms: Option<i64>,
) -> Result<BTreeMap<Lane, Bounds>, BrokerError> {
    let at = |point| {
        look_up("find the offsets to start from", lanes, point, PATIENCE, |list, left| {
            client.offsets_for_times(list, left)
        })
    };
    // The end comes first: whatever arrives while the time is looked up lies beyond it.
    let ends = at(Offset::End)?;
    let times = time_ms.map(|time| at(Offset::Offset(time.max(0)))).transpose()?.unwrap_or_default();
    let firsts = at(Offset::Beginning)?;
    let of = |lane: &Lane| match (firsts.get(lane), ends.get(lane)) {
        (Some(&first), Some(&end)) => {
            Ok((lane.clone(), Bounds { first, end: end.max(first), at_time: times.get(lane).copied() }))
        }
        _ => Err(BrokerError::Unavailable(format!("Kafka gave no offsets for topic `{}`", lane.topic))),
    };
    lanes.iter().map(of).collect()
}

/// The positions that the client's group has. Kafka answers only once no transaction is about to change them.
pub fn committed(client: &BaseConsumer, lanes: &[Lane]) -> Result<Offsets, BrokerError> {
    look_up("read the group's offsets", lanes, Offset::Invalid, 4 * PATIENCE, |list, left| {
        client.committed_offsets(list, left)
    })
}

/// Whether the group has members or positions.
pub fn has_group(client: &BaseConsumer, group: &str) -> Result<bool, BrokerError> {
    let list = persist("list its groups", PATIENCE, |left| client.fetch_group_list(Some(group), left))?;
    Ok(!list.groups().is_empty())
}

pub fn to_list<'a>(entries: impl IntoIterator<Item = (&'a Lane, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (lane, offset) in entries {
        let mut entry = list.add_partition(&lane.topic, lane.partition as i32);
        entry.set_offset(offset).expect("offsets are never negative");
    }
    list
}

/// The entries that hold an offset.
pub fn from_list(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset @ 0..) = entry.offset() {
            offsets.insert(Lane { topic: entry.topic().into(), partition: entry.partition() as u32 }, offset);
        }
    }
    Ok(offsets)
}

fn ask(client: &BaseConsumer, topic: Option<&str>) -> Result<Layout, BrokerError> {
    let metadata = persist("list its topics", PATIENCE, |left| client.fetch_metadata(topic, left))?;
    let mut layout = Layout::new();
    for found in metadata.topics() {
        match found.error().map(Code::from) {
            None => drop(layout.insert(found.name().into(), found.partitions().len() as u32)),
            Some(code) if is_passing(code) || topic.is_none() => {}
            Some(code) => return Err(failed(&format!("read topic `{}`", found.name()), &KafkaError::Global(code))),
        }
    }
    Ok(layout)
}

fn look_up(
    doing: &str,
    lanes: &[Lane],
    point: Offset,
    patience: Duration,
    call: impl Fn(TopicPartitionList, Duration) -> KafkaResult<TopicPartitionList>,
) -> Result<Offsets, BrokerError> {
    if lanes.is_empty() {
        return Ok(Offsets::new());
    }
    persist(doing, patience, |left| from_list(&call(to_list(lanes.iter().map(|lane| (lane, point))), left)?))
}

/// A topic that was just made, or whose leader is moving, gives errors for a moment.
fn persist<T>(doing: &str, patience: Duration, call: impl Fn(Duration) -> KafkaResult<T>) -> Result<T, BrokerError> {
    let deadline = Instant::now() + patience;
    let left = || deadline.saturating_duration_since(Instant::now());
    loop {
        match call(left().max(RETRY_PAUSE)) {
            Err(error) if code_of(&error).is_some_and(is_passing) && left() > RETRY_PAUSE => {
                std::thread::sleep(RETRY_PAUSE);
            }
            result => return result.map_err(|error| failed(doing, &error)),
        }
    }
}
