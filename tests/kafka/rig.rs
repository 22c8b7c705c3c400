//! Gateways, topics and kcat, on the shared test server.

use std::ffi::OsStr;
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rdkafka::Offset;
use rdkafka::admin::{AlterConfig, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};
use testkit::{Gateway, OPEN_ROUTE, PATIENCE, Subscriber, Transport, required_env, unique};

use crate::cluster::{Cluster, block_on, partitions, patiently, servers};

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::at(required_env("TEST_KAFKA_URL")));

pub fn gateway() -> Gateway {
    gateway_with("")
}

/// `properties` are lines for the connection's table of that name.
pub fn gateway_with(properties: &str) -> Gateway {
    let gateway = launch(&CLUSTER.url, &format!("[connections.main.properties]\n{properties}"));
    gateway.wait_ready();
    gateway
}

/// It may not be connected. With one shard, every call goes through the same clients.
pub fn launch(url: &str, settings: &str) -> Gateway {
    Gateway::builder().config(&format!("{OPEN_ROUTE}[connections.main]\nurl = {url:?}\n{settings}")).shards(1).start()
}

/// Runs one of Kafka's own tools, and gives its output.
pub fn kafka_tool(url: &str, class: &str, arguments: &[&str]) -> String {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", required_env("TEST_KAFKA_JARS"))]);
    java.args([&format!("org.apache.kafka.tools.{class}"), "--bootstrap-server", servers(url)]);
    output_of(java.args(arguments))
}

/// A name that no other test uses, for a topic and for a group on it.
pub struct Topic {
    pub name: String,
    partitions: u32,
}

impl Topic {
    pub fn new(partitions: u32) -> Self {
        Self::planned(partitions).create(&[])
    }

    /// It does not exist yet.
    pub fn planned(partitions: u32) -> Self {
        Self::named(unique("topic"), partitions)
    }

    pub fn named(name: String, partitions: u32) -> Self {
        Self { name, partitions }
    }

    pub fn create(self, settings: &[(&str, &str)]) -> Self {
        CLUSTER.create(&self.name, self.partitions, settings);
        self
    }

    pub fn target(&self, options: &str) -> String {
        format!("/events?topic={}&{options}", self.name).trim_end_matches('&').to_owned()
    }

    /// Publishes an event for each number, with the number as its data.
    pub fn fill(&self, gateway: &Gateway, options: &str, numbers: Range<u64>) -> Vec<Value> {
        gateway.publish_all(&self.target(options), numbers.map(|number| json!(number)))
    }

    pub fn subscribe(&self, gateway: &Gateway, options: &str) -> Subscriber {
        gateway.subscribe(Transport::Ndjson, &self.target(options))
    }

    /// Joins the group of the topic's name, over a WebSocket.
    pub fn join(&self, gateway: &Gateway, options: &str) -> Subscriber {
        gateway.subscribe(Transport::WebSocket, &self.target(&format!("group={}&{options}", self.name)))
    }

    /// The position of the group of the topic's name on each partition.
    pub fn committed(&self) -> Vec<Option<i64>> {
        let observer: BaseConsumer = CLUSTER.client(&[("group.id", &self.name), ("enable.auto.commit", "false")]);
        let list = observer.committed_offsets(partitions(&self.name, self.partitions, Offset::Invalid), PATIENCE);
        let list = list.expect("the group's offsets");
        list.elements().iter().map(|entry| entry.offset().to_raw().filter(|&offset| offset >= 0)).collect()
    }

    pub fn delete_before(&self, offset: i64) {
        CLUSTER.delete_before(&self.name, self.partitions, Offset::Offset(offset));
    }

    pub fn add_partition(&mut self) {
        self.partitions += 1;
        CLUSTER.grow(&self.name, self.partitions);
    }

    pub fn make_again(&self) {
        CLUSTER.delete(&self.name);
        CLUSTER.create(&self.name, self.partitions, &[]);
    }

    /// Returns once Kafka shows the new setting, which replaces all that the topic had.
    pub fn set(&self, name: &str, value: &str) {
        let topic = ResourceSpecifier::Topic(&self.name);
        let changed = block_on(CLUSTER.admin.alter_configs([&AlterConfig::new(topic).set(name, value)], &patiently()));
        assert!(changed.expect("an answer").iter().all(Result::is_ok));
        testkit::eventually("the topic has the setting", || {
            let described = block_on(CLUSTER.admin.describe_configs([&topic], &patiently())).expect("an answer");
            described
                .iter()
                .flatten()
                .any(|found| found.get(name).and_then(|entry| entry.value.as_deref()) == Some(value))
        });
    }

    /// Has kcat write a message for each line.
    pub fn kcat_write(&self, arguments: &[&OsStr], lines: &[u8]) {
        let mut kcat = self.kcat("-P").args(arguments).stdin(Stdio::piped()).spawn().expect("kcat starts");
        kcat.stdin.take().expect("a pipe").write_all(lines).expect("kcat reads");
        assert!(kcat.wait().expect("kcat ends").success());
    }

    /// A line for each committed message, in one of kcat's formats.
    pub fn kcat_read(&self, format: &str) -> Vec<String> {
        let arguments = ["-e", "-q", "-Z", "-X", "fetch.wait.max.ms=10", "-f", &format!("{format}\n")];
        output_of(self.kcat("-C").args(arguments)).lines().map(str::to_owned).collect()
    }

    fn kcat(&self, mode: &str) -> Command {
        let mut command = Command::new("kcat");
        command.args([mode, "-b", servers(&CLUSTER.url), "-t", &self.name]);
        command
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().expect("the program runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("text")
}
