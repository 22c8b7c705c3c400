//! The test server as its administrator and its other clients see it. The conformance fixture shares this.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use testkit::{PATIENCE, eventually};

pub struct Cluster {
    pub url: String,
    pub admin: AdminClient<DefaultClientContext>,
}

impl Cluster {
    pub fn at(url: String) -> Self {
        Self { admin: client(&url, &[]), url }
    }

    pub fn client<C: FromClientConfig>(&self, properties: &[(&str, &str)]) -> C {
        client(&self.url, properties)
    }

    /// Returns once the topic can be used. One that was made on first use stays as it is.
    pub fn create(&self, name: &str, partitions: u32, settings: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, partitions as i32, TopicReplication::Fixed(1));
        topic.config = settings.to_vec();
        let made = block_on(self.admin.create_topics([&topic], &patiently())).expect("an answer");
        assert!(matches!(made[..], [Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists))]), "{made:?}");
        self.await_partition(name, partitions - 1);
    }

    pub fn delete(&self, name: &str) {
        let deleted = block_on(self.admin.delete_topics(&[name], &patiently())).expect("an answer");
        assert!(deleted.iter().all(Result::is_ok), "{deleted:?}");
        eventually("the topic is gone", || {
            let metadata = self.admin.inner().fetch_metadata(Some(name), PATIENCE).expect("the topic's metadata");
            metadata.topics()[0].error().is_some()
        });
    }

    pub fn grow(&self, name: &str, partitions: u32) {
        let more = NewPartitions::new(name, partitions as usize);
        let added = block_on(self.admin.create_partitions([&more], &patiently())).expect("an answer");
        assert!(added.iter().all(Result::is_ok), "{added:?}");
        self.await_partition(name, partitions - 1);
    }

    /// Does what retention does.
    pub fn delete_before(&self, name: &str, count: u32, offset: Offset) {
        let left =
            block_on(self.admin.delete_records(&partitions(name, count, offset), &patiently())).expect("an answer");
        left.elements().iter().for_each(|entry| entry.error().expect("the records are deleted"));
    }

    fn await_partition(&self, topic: &str, partition: u32) {
        eventually("the partition has a leader", || {
            // Without this, the client goes on believing an earlier answer.
            self.admin.inner().fetch_metadata(Some(topic), PATIENCE).expect("the topic's metadata");
            self.admin.inner().fetch_watermarks(topic, partition as i32, Duration::from_secs(5)).is_ok()
        });
    }

    /// The client ids of a group's members.
    pub fn members(&self, group: &str) -> Vec<String> {
        let list = self.admin.inner().fetch_group_list(Some(group), PATIENCE).expect("the groups");
        list.groups().iter().flat_map(|group| group.members()).map(|member| member.client_id().to_owned()).collect()
    }
}

pub fn partitions(topic: &str, count: u32, offset: Offset) -> TopicPartitionList {
    (0..count).map(|partition| (topic.to_owned(), partition as i32, offset)).collect()
}

pub fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime").block_on(future)
}

pub fn servers(url: &str) -> &str {
    url.trim_start_matches("kafka://")
}

fn client<C: FromClientConfig>(url: &str, properties: &[(&str, &str)]) -> C {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", servers(url)).set("allow.auto.create.topics", "false");
    config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    config.create().expect("a client")
}
