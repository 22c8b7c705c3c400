//! An event that Kafka never takes fails alone, with its own reason and a status that nobody retries.

use serde_json::{Value, json};
use testkit::{Gateway, description, eventually};

use crate::rig::{Topic, gateway, gateway_with};

const SMALL: (&str, &str) = ("max.message.bytes", "20000");
const COMPACTED: (&str, &str) = ("cleanup.policy", "compact");

fn event(number: usize, bytes: usize, has_key: bool) -> Value {
    let mut event =
        json!({"specversion": "1.0", "id": number.to_string(), "source": "/s", "type": "t", "data": "x".repeat(bytes)});
    if has_key {
        event["partitionkey"] = json!(format!("k{number}"));
    }
    event
}

fn send(gateway: &Gateway, topic: &Topic, options: &str, events: &[Value]) -> Vec<Value> {
    let request = gateway.post(&topic.target(options)).content_type("application/cloudevents-batch+json");
    request.body(json!(events).to_string()).send().lines()
}

/// Exactly the events at `bad` fail, and the topic ends with the others, once each and in order.
fn expect_refused(gateway: &Gateway, topic: &Topic, events: &[Value], bad: &[usize], (code, word): (&str, &str)) {
    let before = topic.kcat_read("%o").len();
    let results = send(gateway, topic, "", events);
    let failed = Vec::from_iter((0..events.len()).filter(|&index| results[index]["published"] != true));
    assert_eq!(failed, bad, "{results:?}");
    for result in bad.iter().map(|&index| &results[index]) {
        assert_eq!((&result["error"], result.get("maybe_published")), (&json!(code), None), "{result}");
        assert!(description(result).contains(word), "{result}");
    }
    let stored = topic.subscribe(gateway, &format!("offset_from={before}")).events(events.len() - bad.len());
    let good = (0..events.len()).filter(|index| !bad.contains(index)).map(|index| &events[index]);
    let essence = |event: &Value| ["id", "type", "data", "partitionkey"].map(|name| event[name].clone());
    assert_eq!(Vec::from_iter(stored.iter().map(essence)), Vec::from_iter(good.map(essence)));
    assert_eq!(topic.kcat_read("%o").len(), before + stored.len());
}

#[test]
#[ignore = "needs Kafka"]
fn only_the_large_events_fail_on_a_topic_with_a_low_limit() {
    let (gateway, topic) = (gateway(), Topic::planned(1).create(&[SMALL]));
    for bad in [&[][..], &[10], &[0, 50, 51, 99]] {
        let events = Vec::from_iter((0..100).map(|n| event(n, if bad.contains(&n) { 30_000 } else { 500 }, false)));
        expect_refused(&gateway, &topic, &events, bad, ("too_large", "larger than"));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn only_the_events_without_a_key_fail_on_a_compacted_topic() {
    let (gateway, topic) = (gateway(), Topic::planned(1).create(&[COMPACTED]));
    for bad in [&[10][..], &[0, 5, 6, 20]] {
        let events = Vec::from_iter((0..21).map(|n| event(n, 10, !bad.contains(&n))));
        expect_refused(&gateway, &topic, &events, bad, ("bad_request", "needs a key"));
    }
}

/// So it is too where the gateway may not read a topic's settings. The linger makes each request one batch.
#[test]
#[ignore = "needs Kafka"]
fn events_that_fail_for_a_rule_that_the_gateway_did_not_know_are_sent_again_in_order() {
    let gateway = gateway_with("linger.ms = 100");
    let cases = [
        (SMALL, event(10, 30_000, true), ("too_large", "larger than")),
        (COMPACTED, event(10, 1, false), ("bad_request", "needs a key")),
    ];
    for ((name, value), bad, expected) in cases {
        let topic = Topic::new(1);
        topic.fill(&gateway, "key=k", 0..1);
        topic.set(name, value);
        eventually("the rule holds", || {
            send(&gateway, &topic, "", std::slice::from_ref(&bad))[0]["published"] == false
        });
        let events = Vec::from_iter((0..21).map(|n| if n == 10 { bad.clone() } else { event(n, 2000, true) }));
        expect_refused(&gateway, &topic, &events, &[10], expected);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn the_status_says_not_to_try_again_also_in_a_transaction() {
    let (gateway, topic) = (gateway(), Topic::planned(1).create(&[SMALL, COMPACTED]));
    let cases = [
        ("key=k", 30_000, 413, "too_large", "larger than"),
        ("key=k&partition=1", 1, 400, "bad_request", "has no partition 1"),
        ("type=keyless", 1, 400, "bad_request", "needs a key"),
    ];
    for (options, bytes, status, code, word) in cases {
        for manner in ["", "transaction=true"] {
            let answer =
                gateway.post(&topic.target(&format!("{options}&{manner}"))).json(&json!("x".repeat(bytes))).send();
            assert!(answer.expect_error(status, code).contains(word), "{answer:?}");
        }
    }
    assert_eq!(topic.kcat_read("%s").len(), 0);
}

#[test]
#[ignore = "needs Kafka"]
fn a_transaction_may_be_larger_than_the_limit_on_a_batch() {
    let (gateway, topic) = (gateway(), Topic::planned(1).create(&[SMALL]));
    let results = send(&gateway, &topic, "transaction=true", &Vec::from_iter((0..100).map(|n| event(n, 500, false))));
    assert!(results.iter().all(|result| result["published"] == true), "{results:?}");
    assert_eq!(topic.subscribe(&gateway, "from=earliest").events(100)[99]["id"], "99");
}

#[test]
#[ignore = "needs Kafka"]
fn a_partition_that_was_just_added_is_not_refused() {
    let (gateway, mut topic) = (gateway(), Topic::new(1));
    topic.fill(&gateway, "", 0..1);
    topic.add_partition();
    assert_eq!(topic.fill(&gateway, "partition=1", 1..2)[0]["details"]["partition"], 1);
}
