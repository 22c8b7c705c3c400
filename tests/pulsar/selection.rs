//! Names, namespaces, patterns and partitions.

use serde_json::{Value, json};
use testkit::{Transport, eventually, expect_events, numbers, required_env, unique};

use crate::{ADMIN, gateway, gateway_with, partitioned, publish, subscribe};

#[test]
#[ignore = "needs Pulsar"]
fn a_bare_name_is_in_the_connections_namespace() {
    let namespace = unique("shop");
    ADMIN.call("PUT", &format!("namespaces/public/{namespace}"), &json!({}));
    let (plain, shop) =
        (gateway(), gateway_with(&required_env("TEST_PULSAR_URL"), &format!("namespace = '{namespace}'")));
    shop.wait_ready();
    let full_name = format!("persistent://public/{namespace}/orders");
    let mut subscriber = subscribe(&plain, &full_name, "");
    assert_eq!(publish(&shop, "orders", 0..1)[0]["details"]["topic"], "orders");
    assert_eq!(expect_events(&mut subscriber, 0..1)[0]["pulsartopic"], full_name);
    for target in [format!("/events/public/{namespace}/orders"), "/events?pattern=persistent://a/b/.*".to_owned()] {
        assert!(plain.get(&target).send().expect_error(400, "bad_request").contains("pulsar"));
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_pattern_sees_a_later_partitioned_topic_by_its_own_name_from_its_first_event() {
    let (gateway, topic, other) = (gateway(), unique("later"), unique("named"));
    let subscribers = ["", "group=g&"].map(|group| subscribe(&gateway, &other, &format!("{group}pattern={topic}")));
    partitioned(&topic, 3);
    publish(&gateway, &topic, 0..6);
    for mut subscriber in subscribers {
        let events = subscriber.events(6);
        assert!(events.iter().all(|event| event["pulsartopic"] == topic));
        let mut read = numbers(&events);
        read.sort_unstable();
        assert_eq!(read, [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_pattern_lets_a_deleted_topic_go_and_follows_it_back() {
    let (gateway, topic) = (gateway(), unique("deleted"));
    ADMIN.topic("PUT", &topic, &Value::Null);
    let mut subscriber = gateway.get("/events").option("pattern", &topic).subscribe(Transport::Ndjson);
    ADMIN.topic("DELETE", &format!("{topic}?force=true"), &Value::Null);
    subscriber.expect_silence(crate::QUIET);
    let topics = ADMIN.call("GET", "persistent/public/default", &Value::Null).to_string();
    assert!(!topics.contains(&topic), "the subscriber made it again");
    publish(&gateway, &topic, 0..3);
    expect_events(&mut subscriber, 0..3);
}

#[test]
#[ignore = "needs Pulsar"]
fn an_added_partition_is_read_from_its_first_event() {
    let (gateway, topic) = (gateway(), unique("growing"));
    partitioned(&topic, 1);
    let mut subscriber = subscribe(&gateway, &topic, "");
    let refusal = gateway.get(&format!("/events?partitions={topic}:1")).send().expect_error(400, "bad_request");
    assert!(refusal.contains("no partition 1"), "{refusal}");
    ADMIN.topic("POST", &format!("{topic}/partitions"), &json!(2));
    let added = format!("{topic}-partition-1");
    publish(&gateway, &added, 0..3);
    expect_events(&mut subscriber, 0..3);
    subscriber.close();
    eventually("nothing is left", || ADMIN.held(&added).is_empty());
}
