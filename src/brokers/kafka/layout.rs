//! Questions about the cluster: its partitions, their bounds, and a group's offsets. Every call blocks.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};

use super::errors::{code_of, failed, is_passing};
use super::handle::PATIENCE;
use super::names::GROUPS_TOPIC;
use super::native::{self, GroupOffsets, Owned, TopicId};
use super::point::{Point, Points};
use crate::brokers::{BrokerError, Partition, Selection};

/// Kafka's own topics and ours, which no pattern should bring in.
pub const INTERNAL: &[&str] = &["__consumer_offsets", "__share_group_state", "__transaction_state", GROUPS_TOPIC];
/// For more topics than this, one list of all is cheaper than a question each.
pub const FEW_TOPICS: usize = 4;
/// librdkafka searches its list for each partition of a question, which takes the square of their number.
const PARTITIONS_AT_ONCE: usize = 2000;
const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// How often missing leaders are asked after, and how long for. The answer may list the whole cluster.
const LEADER_REFRESH: Duration = Duration::from_millis(500);
/// Such a question goes to one broker, which may be dead. The next try may be given another.
pub const ADMIN_TRY: Duration = Duration::from_secs(3);
/// In the metadata of a commit, before the id of the topic that its offset belongs to.
const TOPIC_ID_LABEL: &str = "sluicegate-topic-id=";

/// Topics that exist, each with its number of partitions.
pub type Layout = BTreeMap<Arc<str>, u32>;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The oldest offset that is kept.
    pub first: i64,
    /// The end of what is committed: a transaction that is still open lies beyond it.
    pub end: i64,
    /// The first offset at or after the time that was asked about, if there is one.
    pub at_time: Option<i64>,
    /// That of the present leader.
    pub epoch: Option<u32>,
    /// Only [`survey`] finds it.
    pub topic_id: Option<TopicId>,
}

pub fn of_cluster(client: &BaseConsumer) -> Result<Layout, BrokerError> {
    let mut layout = ask(client, None)?;
    layout.retain(|topic, _| !INTERNAL.contains(&&**topic));
    Ok(layout)
}

pub fn of_topic(client: &BaseConsumer, topic: &str) -> Result<Layout, BrokerError> {
    ask(client, Some(topic))
}

/// Holds at least those topics of the selection that exist.
pub fn of_selection(client: &BaseConsumer, selection: &Selection) -> Result<Layout, BrokerError> {
    let few = selection.patterns.is_empty() && selection.named_topics().count() <= FEW_TOPICS;
    let mut layout = if few { Layout::new() } else { of_cluster(client)? };
    // The list of all leaves out in silence what we may not read, so a missing name is asked after.
    for topic in selection.named_topics() {
        if !layout.contains_key(topic) {
            layout.extend(of_topic(client, topic)?);
        }
    }
    Ok(layout)
}

pub fn partitions(layout: &Layout) -> impl Iterator<Item = Partition> {
    layout.iter().flat_map(|(topic, &count)| (0..count).map(|index| Partition { topic: Arc::clone(topic), index }))
}

/// Has an entry for each of the partitions.
pub fn bounds(
    client: &BaseConsumer,
    partitions: &[Partition],
    time_ms: Option<i64>,
) -> Result<BTreeMap<Partition, Bounds>, BrokerError> {
    let next_refresh = Cell::new(Instant::now());
    persist("find the offsets to start from", PATIENCE, |left| {
        let bounds = try_bounds(client, partitions, time_ms, left);
        let code = bounds.as_ref().err().and_then(code_of);
        if matches!(code, Some(Code::UnknownPartition | Code::LeaderNotAvailable))
            && next_refresh.get() <= Instant::now()
        {
            // librdkafka takes a partition that had no leader for one that has none, and does not ask again by
            // itself. The next try shows whether this has helped.
            let _ = metadata(client, &partitions.iter().map(|partition| &*partition.topic).collect(), LEADER_REFRESH);
            next_refresh.set(Instant::now() + LEADER_REFRESH);
        }
        bounds
    })
}

/// Answers that cover these topics, and perhaps others.
pub fn metadata(client: &BaseConsumer, topics: &BTreeSet<&str>, patience: Duration) -> KafkaResult<Vec<Metadata>> {
    if topics.len() > FEW_TOPICS {
        return Ok(vec![client.fetch_metadata(None, patience)?]);
    }
    topics.iter().map(|topic| client.fetch_metadata(Some(topic), patience)).collect()
}

/// One try at [`bounds`].
pub fn try_bounds(
    client: &BaseConsumer,
    partitions: &[Partition],
    time_ms: Option<i64>,
    patience: Duration,
) -> KafkaResult<BTreeMap<Partition, Bounds>> {
    let at = |point| {
        let mut points = Points::new();
        for some in partitions.chunks(PARTITIONS_AT_ONCE) {
            let list = to_list(some.iter().map(|partition| (partition, point)));
            points.extend(from_list(&client.offsets_for_times(list, patience)?)?);
        }
        Ok::<_, KafkaError>(points)
    };
    // The end comes first: whatever arrives while the time is looked up lies beyond it.
    let ends = at(Offset::End)?;
    let times = time_ms.map(|time| at(Offset::Offset(time.max(0)))).transpose()?.unwrap_or_default();
    let firsts = at(Offset::Beginning)?;
    let of = |partition: &Partition| match (firsts.get(partition), ends.get(partition)) {
        (Some(&Point { next: first, .. }), Some(&Point { next: end, epoch, .. })) => {
            let at_time = times.get(partition).map(|point| point.next);
            Ok((partition.clone(), Bounds { first, end: end.max(first), at_time, epoch, topic_id: None }))
        }
        _ => Err(KafkaError::Global(Code::OffsetNotAvailable)),
    };
    partitions.iter().map(of).collect()
}

/// The bounds, with the topics' ids. Those come first: if a topic is made again meanwhile, its id shows as stale.
pub fn survey(
    client: &Owned<BaseConsumer>,
    partitions: &[Partition],
    time_ms: Option<i64>,
) -> Result<BTreeMap<Partition, Bounds>, BrokerError> {
    if partitions.is_empty() {
        return Ok(BTreeMap::new());
    }
    let topics = Vec::from_iter(BTreeSet::from_iter(partitions.iter().map(|partition| &*partition.topic)));
    let ids = persist("describe the topics", PATIENCE, |left| client.topic_ids(&topics, left.min(ADMIN_TRY)))?;
    let mut bounds = bounds(client, partitions, time_ms)?;
    bounds.iter_mut().for_each(|(partition, bounds)| bounds.topic_id = ids.get(&*partition.topic).copied().flatten());
    Ok(bounds)
}

/// The group's offsets on all topics, whatever transaction is about to change them.
pub fn group_offsets(client: &Owned<BaseConsumer>, group: &str) -> Result<GroupOffsets, BrokerError> {
    await_offsets(client, |left| client.group_offsets(&[group], left.min(ADMIN_TRY)).remove(0))
}

/// The positions that the client's group has. Kafka answers only once no transaction is about to change them.
pub fn committed_with_metadata(
    client: &Owned<BaseConsumer>,
    partitions: &[Partition],
) -> Result<(Points, BTreeMap<Partition, String>), BrokerError> {
    if partitions.is_empty() {
        return Ok(Default::default());
    }
    await_offsets(client, |left| {
        let asked = to_list(partitions.iter().map(|partition| (partition, Offset::Invalid)));
        let list = client.committed_offsets(asked, left)?;
        let metadata = list.elements().iter().map(|entry| (partition_of(entry), entry.metadata().to_owned())).collect();
        Ok((from_list(&list)?, metadata))
    })
}

pub fn to_list<'a>(entries: impl IntoIterator<Item = (&'a Partition, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        let mut entry = list.add_partition(&partition.topic, partition.index as i32);
        entry.set_offset(offset).expect("offsets are never negative");
    }
    list
}

/// With each point's epoch, by which librdkafka notices a truncation, and its topic's id, which a commit stores.
pub fn list_of(points: &Points) -> TopicPartitionList {
    list_with_notes(points, &BTreeMap::new())
}

/// A note is one more word of the metadata.
pub fn list_with_notes(points: &Points, notes: &BTreeMap<Partition, String>) -> TopicPartitionList {
    let mut list = to_list(points.iter().map(|(partition, point)| (partition, Offset::Offset(point.next))));
    native::set_epochs(&mut list, points.values().map(|point| point.epoch));
    for (mut entry, (partition, point)) in list.elements().into_iter().zip(points) {
        let id = point.topic_id.map(|id| format!("{TOPIC_ID_LABEL}{id}"));
        let words = Vec::from_iter(id.iter().chain(notes.get(partition)).map(String::as_str));
        if !words.is_empty() {
            entry.set_metadata(words.join(" "));
        }
    }
    list
}

/// The entries that hold an offset.
pub fn from_list(list: &TopicPartitionList) -> KafkaResult<Points> {
    let mut points = Points::new();
    for (entry, epoch) in list.elements().into_iter().zip(native::epochs(list)) {
        entry.error()?;
        if let Offset::Offset(next @ 0..) = entry.offset() {
            let topic_id = entry.metadata().split(' ').find_map(|word| word.strip_prefix(TOPIC_ID_LABEL)?.parse().ok());
            points.insert(partition_of(&entry), Point { next, epoch, topic_id, ..Point::default() });
        }
    }
    Ok(points)
}

/// A coordinator may take long to load a group, or to end a transaction. That is waited for only while the cluster lives.
fn await_offsets<T>(client: &Owned<BaseConsumer>, call: impl Fn(Duration) -> KafkaResult<T>) -> Result<T, BrokerError> {
    let deadline = Instant::now() + 4 * PATIENCE;
    loop {
        match persist("read the group's offsets", PATIENCE, &call) {
            Err(BrokerError::Unavailable(cause)) if Instant::now() + PATIENCE / 2 < deadline => {
                let ping = persist("be reached", ADMIN_TRY, |left| client.ping(left.min(ADMIN_TRY / 2)));
                ping.map_err(|_| BrokerError::Unavailable(format!("{cause}, and no broker answers")))?;
            }
            answer => return answer,
        }
    }
}

fn partition_of(entry: &TopicPartitionListElem<'_>) -> Partition {
    Partition { topic: entry.topic().into(), index: entry.partition() as u32 }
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

/// A topic that was just made, or whose leader is moving, gives errors for a moment.
pub fn persist<T>(
    doing: &str,
    patience: Duration,
    call: impl Fn(Duration) -> KafkaResult<T>,
) -> Result<T, BrokerError> {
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

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::DefaultProducerContext;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;

    fn on_mock() -> (MockCluster<'static, DefaultProducerContext>, Arc<Owned<BaseConsumer>>) {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", 1, 1).unwrap();
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", cluster.bootstrap_servers()).set("group.id", "g");
        let client = Owned::new(settings.create().unwrap());
        of_topic(&client, "t").unwrap();
        (cluster, client)
    }

    #[tokio::test]
    async fn an_error_for_a_whole_metadata_answer_is_survived() {
        let (cluster, client) = on_mock();
        let id = || persist("describe", 6 * PATIENCE, |left| client.topic_ids(&["t"], left)).unwrap()["t"].unwrap();
        let before = id();
        cluster.request_errors(RDKafkaApiKey::Metadata, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN; 100]);
        assert!(client.topic_ids(&["t"], PATIENCE).is_err());
        cluster.clear_request_errors(RDKafkaApiKey::Metadata);
        assert_eq!(id(), before);
    }

    #[tokio::test]
    async fn a_partition_that_had_no_leader_is_asked_after_again() {
        let (cluster, client) = on_mock();
        cluster.create_topic("u", 1, 1).unwrap();
        cluster.partition_leader("u", 0, None).unwrap();
        let partitions = Vec::from_iter(partitions(&of_cluster(&client).unwrap()));
        cluster.partition_leader("u", 0, Some(1)).unwrap();
        assert_eq!(bounds(&client, &partitions[1..], None).unwrap().len(), 1);
        cluster.partition_leader("u", 0, None).unwrap();
        of_cluster(&client).unwrap();
        cluster.partition_leader("u", 0, Some(1)).unwrap();
        assert_eq!(bounds(&client, &partitions, None).unwrap().len(), 2);
    }

    #[tokio::test]
    async fn the_wait_for_offsets_ends_with_the_cluster() {
        let (cluster, client) = on_mock();
        cluster.broker_down(1).unwrap();
        let errors = std::thread::scope(|scope| {
            let of_group = scope.spawn(|| group_offsets(&client, "g").err());
            let own = committed_with_metadata(&client, &[Partition { topic: "t".into(), index: 0 }]).err();
            [own, of_group.join().unwrap()]
        });
        for error in errors {
            assert!(
                matches!(&error, Some(BrokerError::Unavailable(it)) if it.contains("no broker answers")),
                "{error:?}"
            );
        }
    }
}
