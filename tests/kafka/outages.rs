//! A network that fails between the gateway and Kafka.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::json;
use testkit::{Gateway, PATIENCE, Relay, eventually, numbers, required_env, unique};

use crate::cluster::Cluster;
use crate::rig::{Topic, gateway, launch};

/// The server advertises one address for a relay, so these tests take turns.
static ADDRESS: Mutex<()> = Mutex::new(());

/// The fields are dropped in this order.
struct Link {
    gateway: Gateway,
    relay: Relay,
    topic: Topic,
    _turn: MutexGuard<'static, ()>,
}

impl Link {
    fn new() -> Self {
        Self::with("")
    }

    /// `settings` continues the connection's table.
    fn with(settings: &str) -> Self {
        let turn = ADDRESS.lock().unwrap_or_else(PoisonError::into_inner);
        let [listen, target] = ["TEST_KAFKA_RELAY_ADDRESS", "TEST_KAFKA_RELAY_TARGET"].map(required_env);
        eventually("the last relay has gone", || std::net::TcpListener::bind(&listen).is_ok());
        let relay = Relay::between(listen.parse().expect("an address"), target.parse().expect("an address"));
        let gateway = launch(&format!("kafka://{listen}"), settings);
        gateway.wait_ready();
        let topic = Topic::new(1);
        topic.fill(&gateway, "", 0..1);
        Self { gateway, relay, topic, _turn: turn }
    }

    /// Publishes the number 1, and returns once Kafka has it while the gateway does not know.
    fn publish_unanswered(&self) -> testkit::Connection {
        self.relay.stall_replies();
        let call = self.gateway.post(&self.topic.target("")).json(&json!(1)).open();
        eventually("Kafka has the event", || self.topic.kcat_read("%s") == ["0", "1"]);
        call
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_lost_reply_is_asked_for_again_without_a_duplicate() {
    let link = Link::new();
    let mut call = link.publish_unanswered();
    link.relay.cut();
    link.relay.heal();
    call.read_response().published();
    link.topic.fill(&link.gateway, "", 2..3);
    assert_eq!(link.topic.kcat_read("%s"), ["0", "1", "2"]);
}

/// The mock takes any sequence number, as does a new leader that the producer's first batch never reached.
#[test]
fn a_failed_batch_is_not_called_stored_because_a_later_one_was() {
    let mock = MockCluster::new(1).unwrap();
    let cluster = Cluster::at(format!("kafka://{}", mock.bootstrap_servers()));
    let gateway = launch(&cluster.url, "properties = { 'batch.num.messages' = 1 }");
    gateway.wait_ready();
    mock.broker_round_trip_time(1, Duration::from_millis(200)).unwrap();
    eventually("the second batch is sent before the first has failed", || {
        let topic = unique("overtaken");
        mock.create_topic(&topic, 1, 1).unwrap();
        mock.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
        let results = gateway.post("/events").option("topic", &topic).ndjson(&[json!(0), json!(1)]).send().lines();
        let (_, stored) = cluster.admin.inner().fetch_watermarks(&topic, 0, PATIENCE).unwrap();
        let published = results.iter().filter(|result| result["published"] == true).count();
        assert_eq!(published as i64, stored, "{results:?}");
        results[0]["maybe_published"] == true
    });
}

#[test]
#[ignore = "needs Kafka"]
fn without_idempotence_an_unanswered_event_is_not_sent_again() {
    for property in ["acks = 1", "'enable.idempotence' = false"] {
        let link = Link::with(&format!("properties = {{ {property} }}"));
        let mut call = link.publish_unanswered();
        link.relay.cut();
        link.relay.heal();
        let result = call.read_response().json();
        assert_eq!(link.topic.kcat_read("%s"), ["0", "1"], "{property}");
        assert_eq!(result["maybe_published"], true, "{result}");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_reply_that_never_comes_is_an_unknown_outcome_and_streams_resume_without_a_gap() {
    let link = Link::new();
    let mut subscriber = link.topic.subscribe(&link.gateway, "");
    let leaver = link.topic.join(&link.gateway, "");
    let mut call = link.publish_unanswered();
    link.relay.cut();
    let answer = call.read_response();
    assert!(answer.expect_error(502, "publish_error").contains("link to Kafka was lost"));
    assert_eq!(answer.json()["maybe_published"], true);
    link.gateway.wait_not_ready();

    let log = link.gateway.logs();
    assert!(log.matches("librdkafka").count() < 10, "each attempt to connect is logged:\n{log}");

    // Its client cannot end in good order now, which must hold up nothing else.
    drop(leaver);
    link.topic.fill(&gateway(), "", 2..4);
    link.relay.heal();
    link.gateway.wait_ready();
    link.topic.fill(&link.gateway, "", 4..5);
    assert_eq!(numbers(&subscriber.events(4)), [1, 2, 3, 4]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_silent_network_is_noticed_on_an_idle_link() {
    let link = Link::new();
    link.relay.stall();
    link.gateway.wait_not_ready();
    link.relay.heal();
    link.gateway.wait_ready();
    link.topic.fill(&link.gateway, "", 1..2);
}
