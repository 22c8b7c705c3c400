//! What lies in Kafka after a publish, as kcat reads it, and what the results say.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{description, numbers};

use crate::rig::{Topic, gateway, gateway_with};

#[test]
#[ignore = "needs Kafka"]
fn data_and_attributes_reach_kcat_as_they_were_sent() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let data = r#"{"n":9007199254740993, "u":18446744073709551616,"d":1.10,"t":"é\u20ac😀"}"#;
    let request = gateway.post(&topic.target("type=t&source=/s&key=k")).content_type("application/json");
    request.header("ce-id", "e1").header("ce-time", "2020-01-02T03:04:05Z").body(data).send().published();
    assert_eq!(topic.kcat_read("%k %s"), [format!("k {data}")]);
    let headers = topic.kcat_read("%h").remove(0);
    let expected =
        "ce_specversion=1.0,ce_id=e1,ce_source=/s,ce_type=t,ce_time=2020-01-02T03:04:05Z,content-type=application/json";
    assert_eq!(BTreeSet::from_iter(headers.split(',')), BTreeSet::from_iter(expected.split(',')));
}

#[test]
#[ignore = "needs Kafka"]
fn no_data_is_a_tombstone_and_differs_from_empty_data_and_null() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let post = || gateway.post(&topic.target("key=k1"));
    for request in [post().body(""), post().content_type("text/plain").body(""), post().json(&Value::Null)] {
        request.send().published();
    }
    assert_eq!(topic.kcat_read("%k %S"), ["k1 -1", "k1 0", "k1 4"]);
    let events = topic.subscribe(&gateway, "from=earliest").events(3);
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event.get("data"))),
        [None, Some(&json!("")), Some(&Value::Null)]
    );
}

#[test]
#[ignore = "needs Kafka"]
fn events_without_a_key_have_null_keys_and_spread() {
    let (gateway, topic) = (gateway(), Topic::new(3));
    topic.fill(&gateway, "", 0..100);
    assert_eq!(BTreeSet::from_iter(topic.kcat_read("%p %K")), ["0 -1", "1 -1", "2 -1"].map(String::from).into());
}

#[test]
#[ignore = "needs Kafka"]
fn keys_land_where_the_java_client_puts_them() {
    let (gateway, topic) = (gateway(), Topic::new(12));
    let partition = |key| {
        let results = gateway.post(&topic.target("")).option("key", key).json(&json!(1)).send().published();
        results[0]["details"]["partition"].clone()
    };
    assert_eq!(["order-1", "order-2", "user-42", "café"].map(partition), [10, 3, 4, 6]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_partition_that_is_not_there_fails_alone() {
    let (gateway, topic) = (gateway(), Topic::new(3));
    let event = |partition| json!({"value": {"type": "json", "data": 1}, "vendor_metadata": {"partition": partition}});
    let request = gateway.post(&topic.target("")).content_type("application/vnd.cloud-apim-event-broker+json");
    let request = request.body(json!({"events": ([2, 0, 99, 1].map(event))}).to_string());
    // librdkafka refuses in one way before it knows the topic, and in another afterwards.
    for _ in 0..2 {
        let results = request.send().lines();
        let partitions = Vec::from_iter(results.iter().map(|result| result["details"]["partition"].as_u64()));
        assert_eq!(partitions, [Some(2), Some(0), None, Some(1)], "{results:?}");
        assert!(description(&results[2]).contains("has no partition 99"), "{}", results[2]);
        assert_eq!(results[2].get("maybe_published"), None);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_missing_topic_fails_by_name_and_works_once_it_is_made() {
    // Left to librdkafka's own patience with a missing topic, this timeout would come first.
    let gateway = gateway_with("allow.auto.create.topics = false\nmessage.timeout.ms = 25000");
    let topic = Topic::planned(1);
    let request = gateway.post(&topic.target("")).json(&json!(1));
    let refusal = request.send();
    assert_eq!(refusal.expect_error(502, "publish_error"), format!("topic `{}` does not exist", topic.name));
    assert_eq!(refusal.json().get("maybe_published"), None);
    topic.create(&[]);
    testkit::eventually("the topic takes events", || request.send().status == 200);
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_is_created_on_first_use_where_the_broker_allows() {
    let (gateway, topic) = (gateway(), Topic::planned(3));
    let mut subscriber = topic.subscribe(&gateway, "");
    topic.fill(&gateway, "key=k", 0..3);
    assert_eq!(numbers(&subscriber.events(3)), [0, 1, 2]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_message_too_large_for_the_topic_fails_alone() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let lines = [json!(0), json!("x".repeat(2 << 20)), json!(2), json!(3)];
    let results = gateway.post(&topic.target("")).ndjson(&lines).send().lines();
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["published"])), [true, false, true, true]);
    assert!(description(&results[1]).contains("larger than"), "{}", results[1]);
    assert_eq!(results[1].get("maybe_published"), None);
    assert_eq!(topic.kcat_read("%s"), ["0", "2", "3"]);
}

#[test]
#[ignore = "needs Kafka"]
fn events_wait_in_order_for_room_in_a_full_queue() {
    let (gateway, topic) = (gateway_with("queue.buffering.max.messages = 7"), Topic::new(1));
    let results = topic.fill(&gateway, "", 0..500);
    assert!(results.iter().zip(0..).all(|(result, offset)| result["details"]["offset"] == offset));
    assert_eq!(topic.kcat_read("%s"), Vec::from_iter((0..500).map(|number| number.to_string())));
}

/// librdkafka numbers a batch upwards from its "no offset", which is -1001.
#[test]
#[ignore = "needs Kafka"]
fn no_offset_is_made_up_where_kafka_gives_none() {
    let (gateway, topic) = (gateway_with("acks = 0\nlinger.ms = 1000"), Topic::new(1));
    let results = topic.fill(&gateway, "", 0..3000);
    assert_eq!(results.iter().find(|result| result["details"].get("offset").is_some()), None);
}
