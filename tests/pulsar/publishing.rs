//! What the broker cannot take is refused at once, and producers do not pile up.

use serde_json::{Value, json};
use testkit::{eventually, expect_events, required_env, unique};

use crate::{ADMIN, gateway, gateway_with, namespace_without_auto_creation, partitioned, publish, stats, subscribe};

#[track_caller]
fn expect_refused(result: &Value, cause: &str) {
    assert_eq!((&result["published"], &result["maybe_published"]), (&json!(false), &Value::Null), "{result}");
    assert!(result["error_description"].as_str().expect("a description").contains(cause), "{result}");
}

#[test]
#[ignore = "needs Pulsar"]
fn an_event_over_the_brokers_limit_fails_alone() {
    let (gateway, topic) = (gateway(), unique("large"));
    let sized = |n, bytes| json!({"n": n, "pad": "x".repeat(bytes)});
    let values = [sized(0, 0), sized(9, 6 << 20), sized(1, (5 << 20) - 1024), sized(2, 0)];
    let results = gateway.post(&format!("/events/{topic}")).ndjson(&values).send().lines();
    expect_refused(&results[1], "too large");
    gateway.post(&format!("/events/{topic}")).json(&values[1]).send().expect_error(413, "too_large");
    expect_events(&mut subscribe(&gateway, &topic, "from=earliest"), 0..3);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_missing_topic_is_named_where_the_broker_makes_none() {
    let (gateway, namespace) = (gateway(), namespace_without_auto_creation());
    for topic in [&format!("persistent://{namespace}/orders"), "persistent://no/such/orders"] {
        expect_refused(&gateway.post("/events").option("topic", topic).json(&json!(1)).send().json(), topic);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_missing_partition_is_the_callers_fault() {
    let (gateway, topic) = (gateway(), unique("narrow"));
    partitioned(&topic, 2);
    for name in [format!("{topic}-partition-2"), format!("{topic}-not-partition-0")] {
        let response = gateway.post(&format!("/events/{name}")).json(&json!(1)).send();
        assert!(response.expect_error(400, "bad_request").contains("no such partition"));
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_terminated_topic_refuses() {
    let (gateway, topic) = (gateway(), unique("terminated"));
    ADMIN.topic("PUT", &topic, &Value::Null);
    ADMIN.topic("POST", &format!("{topic}/terminate"), &Value::Null);
    let response = gateway.post(&format!("/events/{topic}")).json(&json!(1)).send();
    assert!(response.expect_error(400, "bad_request").contains("TopicTerminated"));
}

#[test]
#[ignore = "needs Pulsar"]
fn a_header_that_is_not_text_is_the_callers_fault() {
    let (gateway, topic) = (gateway(), unique("null-header"));
    let event = json!({"specversion": "1.0", "id": "1", "source": "/", "type": "t", "headers": r#"[["trace",null]]"#});
    let request = gateway.post(&format!("/events/{topic}")).content_type("application/cloudevents+json");
    assert!(request.body(event.to_string()).send().expect_error(400, "bad_request").contains("`trace`"));
}

#[test]
#[ignore = "needs Pulsar"]
fn only_the_topics_used_last_keep_their_producers() {
    let gateway = gateway_with(&required_env("TEST_PULSAR_URL"), "max_cached_topics = 2");
    gateway.wait_ready();
    let topics = ["a", "b", "c"].map(unique);
    for index in [0, 1, 0, 2] {
        publish(&gateway, &topics[index], 0..1);
    }
    let producers = || topics.each_ref().map(|topic| stats(topic)["publishers"].as_array().unwrap().len());
    eventually("the producer of b is closed", || producers() == [1, 0, 1]);
    publish(&gateway, &topics[1], 1..2);
    expect_events(&mut subscribe(&gateway, &topics[1], "from=earliest"), 0..2);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_topic_that_comes_back_with_partitions_is_written_to_as_it_now_is() {
    let (gateway, topic) = (gateway_with(&required_env("TEST_PULSAR_URL"), ""), unique("reborn"));
    gateway.wait_ready();
    publish(&gateway, &topic, 0..1);
    ADMIN.topic("DELETE", &format!("{topic}?force=true"), &Value::Null);
    partitioned(&topic, 2);
    publish(&gateway, &topic, 0..4);
    assert_eq!([0, 1].map(|index| stats(&format!("{topic}-partition-{index}"))["msgInCounter"].take()), [2, 2]);
}
