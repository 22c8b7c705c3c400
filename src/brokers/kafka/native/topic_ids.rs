//! The ids of topics, from an ordinary metadata answer. Every call blocks.
//!
//! librdkafka shows them only through `DescribeTopics`, which aborts the process on an answer with an error for the
//! whole request, such as a proxy's `REBOOTSTRAP_REQUIRED`. `rd_kafka_metadata` reports that error, and its answer is
//! the head of a private structure that has the ids. So this file repeats a part of `rdkafka_metadata.h`.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::event::text;
use super::request::c_name;
use super::{Native, Owned, TopicId};
use crate::brokers::kafka::layout::FEW_TOPICS;

/// The start of `rd_kafka_metadata_internal_t`.
#[repr(C)]
struct Answer {
    public: sys::rd_kafka_metadata_t,
    _brokers: [*const c_void; 2],
    /// One for each of the public ones.
    topics: *const Topic,
}

/// `rd_kafka_metadata_topic_internal_t`.
#[repr(C)]
struct Topic {
    _partitions: *const c_void,
    id: Uuid,
    _authorized_operations: i32,
    _is_internal: u8,
}

/// `rd_kafka_Uuid_t`.
#[repr(C)]
struct Uuid {
    high: u64,
    _low: u64,
    _base64: [u8; 23],
}

type Ids = BTreeMap<String, Result<Option<TopicId>, Code>>;

impl<C: Native> Owned<C> {
    /// The id of each of the topics, where the server has ids. One that is missing is an error.
    pub fn topic_ids(&self, topics: &[&str], patience: Duration) -> KafkaResult<BTreeMap<String, Option<TopicId>>> {
        let mut listed = if topics.len() > FEW_TOPICS { self.ask_ids(None, patience)? } else { Ids::new() };
        let of = |&topic: &&str| {
            // The list of all leaves out in silence what we may not read.
            let id = match listed.remove(topic) {
                None => self.ask_ids(Some(topic), patience)?.remove(topic),
                listed => listed,
            };
            Ok((topic.to_owned(), id.unwrap_or(Err(Code::UnknownTopicOrPartition)).map_err(KafkaError::Global)?))
        };
        topics.iter().map(of).collect()
    }

    fn ask_ids(&self, only: Option<&str>, patience: Duration) -> KafkaResult<Ids> {
        let mut answer = ptr::null();
        // SAFETY: the client is alive, the name ends in NUL and is copied, and the handle is ours to destroy.
        let code = unsafe {
            let handle = only.map(|name| sys::rd_kafka_topic_new(self.raw(), c_name(name).as_ptr(), ptr::null_mut()));
            if handle.is_some_and(<*mut _>::is_null) {
                return Err(KafkaError::Global(sys::rd_kafka_last_error().into()));
            }
            let (is_all, topic) = (handle.is_none().into(), handle.unwrap_or(ptr::null_mut()));
            let code = sys::rd_kafka_metadata(self.raw(), is_all, topic, &raw mut answer, patience.as_millis() as i32);
            handle.into_iter().for_each(|handle| sys::rd_kafka_topic_destroy(handle));
            code
        };
        if code.is_error() {
            return Err(KafkaError::MetadataFetch(code.into()));
        }
        // SAFETY: without an error the answer is ours to destroy. It is laid out as above in the version of librdkafka
        // that is built in, which a test holds to the one that was read.
        unsafe {
            let Answer { public, topics, .. } = &*answer.cast::<Answer>();
            let entry = |index| {
                let (topic, id) = (&*public.topics.add(index), (*topics.add(index)).id.high);
                let id = if topic.err.is_error() { Err(topic.err.into()) } else { Ok(TopicId::new((id >> 32) as u32)) };
                (text(topic.topic).into_owned(), id)
            };
            let ids = (0..public.topic_cnt as usize).map(entry).collect();
            sys::rd_kafka_metadata_destroy(answer);
            Ok(ids)
        }
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::consumer::BaseConsumer;
    use rdkafka::mocking::MockCluster;

    use super::super::lineage::topic_id;
    use super::super::request::items;
    use super::*;

    #[test]
    fn librdkafka_is_the_version_whose_private_structures_were_read() {
        let advice = "compare the structures here and in `headers.rs` with the C files that they name";
        assert_eq!(rdkafka::util::get_rdkafka_version().0 >> 8, 0x0002_1000, "{advice}");
    }

    #[tokio::test]
    async fn the_ids_are_those_that_describe_topics_gives() {
        let (cluster, names) = (MockCluster::new(1).unwrap(), ["f", "b", "e", "a", "d", "c"]);
        names.iter().for_each(|name| cluster.create_topic(name, 2, 1).unwrap());
        let client = ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create();
        let (client, patience) = (Owned::<BaseConsumer>::new(client.unwrap()), Duration::from_secs(60));
        let listed = client.topic_ids(&names, patience).unwrap();
        for name in names {
            // SAFETY: the name ends in NUL and is copied, as the collection is by the request.
            let ask = |options, queue| unsafe {
                let asked = sys::rd_kafka_TopicCollection_of_topic_names([c_name(name).as_ptr()].as_mut_ptr(), 1);
                sys::rd_kafka_DescribeTopics(client.raw(), asked, options, queue);
                sys::rd_kafka_TopicCollection_destroy(asked);
            };
            // SAFETY: the event is the result of that request, and owns all that is read here.
            let read = |result| unsafe {
                let topic = items(|count| sys::rd_kafka_DescribeTopics_result_topics(result, count))[0];
                Ok(topic_id(&text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)))))
            };
            let id = client.request_to(Some(1), patience, ask).answer(read).unwrap();
            assert!(id.is_some());
            assert_eq!([listed[name], client.topic_ids(&[name], patience).unwrap()[name]], [id; 2]);
        }
    }
}
