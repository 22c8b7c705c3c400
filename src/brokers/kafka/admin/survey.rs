//! The partitions of some topics, with their leaders and bounds, in three round trips. Every call blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::{Metadata, MetadataPartition, MetadataTopic};

use crate::brokers::kafka::consume::Done;
use crate::brokers::kafka::handle::PATIENCE;
use crate::brokers::kafka::layout::{self, ADMIN_TRY, Bounds, INTERNAL};
use crate::brokers::kafka::native::Commit;
use crate::brokers::{Backlog, BrokerError, Cursor, Partition, Start};

const DOING: &str = "describe the topics";

/// Those of the topics that exist. Each try lists them afresh, so one that is deleted meanwhile holds up no other.
pub struct Survey {
    pub topics: BTreeMap<Arc<str>, Vec<PartitionState>>,
}

/// All topics, without their bounds.
pub type Topics = BTreeMap<String, Vec<PartitionState>>;

#[derive(Clone)]
pub struct PartitionState {
    pub partition: Partition,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    /// Only a leader can tell them.
    pub bounds: Option<Bounds>,
}

impl Survey {
    pub fn of(client: &BaseConsumer, names: &BTreeSet<&str>) -> Result<Self, BrokerError> {
        layout::persist(DOING, 2 * PATIENCE, |left| {
            let answers = layout::metadata(client, names, left)?;
            let topics = answers.iter().flat_map(Metadata::topics).filter(|topic| names.contains(topic.name()));
            let mut found = BTreeMap::new();
            for topic in topics {
                match topic.error().map(Code::from) {
                    None | Some(Code::LeaderNotAvailable) => drop(found.insert(topic.name().into(), states(topic))),
                    Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => {}
                    Some(code) => return Err(KafkaError::Global(code)),
                }
            }
            Self::measure(client, found, left)
        })
    }

    /// Takes the partitions from a list that may be old, and lists them afresh only if that fails.
    pub fn among(client: &BaseConsumer, listed: &Topics, names: &BTreeSet<&str>) -> Result<Self, BrokerError> {
        let known: Option<_> = names.iter().map(|&name| Some((name.into(), listed.get(name)?.clone()))).collect();
        known.and_then(|known| Self::measure(client, known, ADMIN_TRY).ok()).map_or_else(|| Self::of(client, names), Ok)
    }

    /// In order, and none if the topic does not exist.
    pub fn partitions(&self, topic: &str) -> &[PartitionState] {
        self.topics.get(topic).map_or(&[], Vec::as_slice)
    }

    fn measure(
        client: &BaseConsumer,
        mut topics: BTreeMap<Arc<str>, Vec<PartitionState>>,
        patience: Duration,
    ) -> KafkaResult<Self> {
        let led = topics.values().flatten().filter(|state| state.leader.is_some());
        let led = Vec::from_iter(led.map(|state| state.partition.clone()));
        // A leader that has died is soon replaced, which only a new try finds out.
        let mut bounds = layout::try_bounds(client, &led, None, patience.min(PATIENCE / 2))?;
        topics.values_mut().flatten().for_each(|state| state.bounds = bounds.remove(&state.partition));
        Ok(Self { topics })
    }
}

/// One question to one broker, however many there are.
pub fn all_topics(client: &BaseConsumer) -> Result<Topics, BrokerError> {
    let metadata = layout::persist("list its topics", 2 * PATIENCE, |left| client.fetch_metadata(None, left))?;
    let listed = metadata.topics().iter().filter(|topic| !INTERNAL.contains(&topic.name()));
    Ok(listed.map(|topic| (topic.name().to_owned(), states(topic))).collect())
}

fn states(topic: &MetadataTopic) -> Vec<PartitionState> {
    let name = topic.name().into();
    let mut states = Vec::from_iter(topic.partitions().iter().map(|found| PartitionState::new(&name, found)));
    states.sort_unstable_by_key(|state| state.partition.index);
    states
}

impl PartitionState {
    fn new(topic: &Arc<str>, found: &MetadataPartition) -> Self {
        Self {
            partition: Partition { topic: Arc::clone(topic), index: found.id() as u32 },
            leader: Some(found.leader()).filter(|&id| id >= 0),
            replicas: found.replicas().to_vec(),
            in_sync: found.isr().to_vec(),
            bounds: None,
        }
    }

    /// The offsets that are kept and not acknowledged by this commit. Without one, that is all of them.
    pub fn lag(&self, commit: Option<&Commit>) -> Option<u64> {
        let Bounds { first, end, .. } = self.bounds?;
        let kept = |offset: i64| offset.clamp(first, end);
        let done = commit.and_then(|commit| Done::decode(&commit.metadata, commit.next));
        let done: i64 = done.iter().flat_map(|done| &done.offsets).map(|run| kept(run.end) - kept(run.start)).sum();
        Some((end - commit.map_or(first, |commit| kept(commit.next)) - done) as u64)
    }

    /// What [`Self::lag`] counts.
    pub fn backlog(&self, commit: Option<&Commit>) -> Result<Backlog, BrokerError> {
        let Bounds { first, end, .. } = self.bounds.ok_or_else(|| self.leaderless())?;
        let next = commit.map_or(first, |commit| commit.next.clamp(first, end));
        let later = commit.and_then(|commit| Done::decode(&commit.metadata, commit.next)).map(|done| done.offsets);
        // An event's mark begins with the offset after its own.
        let marks =
            |run: Range<i64>| Cursor([run.start as u64 + 1, 0, 0])..=Cursor([run.end as u64, u64::MAX, u64::MAX]);
        let later = later.into_iter().flatten().filter(|run| run.end > next);
        Ok(Backlog {
            partition: Some(self.partition.index),
            count: self.lag(commit),
            start: Start::Offset(next as u64),
            done: std::iter::once(0..next).chain(later).map(marks).collect(),
        })
    }

    pub fn leaderless(&self) -> BrokerError {
        let Partition { topic, index } = &self.partition;
        BrokerError::Unavailable(format!("partition {index} of topic `{topic}` has no leader"))
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;

    use super::*;

    #[test]
    fn an_old_list_is_used_unless_a_topic_has_come_or_gone() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("kept", 2, 1).unwrap();
        let client = ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
        let mut listed = all_topics(&client).unwrap();
        let mut gone = listed.get_mut("kept").unwrap().pop().unwrap();
        gone.partition.topic = "gone".into();
        listed.insert("gone".to_owned(), vec![gone]);
        cluster.create_topic("new", 3, 1).unwrap();
        cluster.topic_error("gone", rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
        let counts = |names: [&str; 2]| {
            let survey = Survey::among(&client, &listed, &names.into()).unwrap();
            names.map(|name| survey.partitions(name).iter().filter(|state| state.bounds.is_some()).count())
        };
        assert_eq!([counts(["kept", "new"]), counts(["kept", "gone"])], [[2, 3], [2, 0]]);
        assert!((0..10).any(|_| counts(["kept", "kept"]) == [1, 1]), "the topic was listed again");
    }
}
