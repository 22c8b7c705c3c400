//! Names, namespaces, patterns and partitions.

use serde_json::json;
use testkit::{eventually, expect_events, numbers, required_env, sorted, unique};

use crate::{ADMIN, gateway, gateway_with, namespace_without_auto_creation, partitioned, publish, subscribe};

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
fn a_topic_that_the_broker_does_not_make_is_waited_for() {
    let (gateway, namespace) = (gateway(), namespace_without_auto_creation());
    let topic = format!("persistent://{namespace}/orders");
    let subscribers = ["", "group=waits"].map(|options| subscribe(&gateway, &topic, options));
    assert_eq!(subscribe(&gateway, &topic, "group=leaves&duration=1").rest().len(), 0);
    partitioned(&topic, 2);
    publish(&gateway, &topic, 0..4);
    for mut subscriber in subscribers.into_iter().chain([subscribe(&gateway, &topic, "group=leaves")]) {
        assert_eq!(sorted(&subscriber.events(4)), [0, 1, 2, 3]);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_missing_namespace_is_not_waited_for() {
    let gateway = gateway();
    for topic in ["persistent://no/such/orders", "persistent://public/no-such/orders"] {
        let response = gateway.get("/events").option("topic", topic).option("duration", 1).send();
        assert!(response.expect_error(502, "consume_error").contains(topic));
    }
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
