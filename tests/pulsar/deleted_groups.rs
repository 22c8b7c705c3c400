//! A group whose subscription is deleted, by itself or with its topic, is told once and then goes on.

use serde_json::{Value, json};
use testkit::{Gateway, Transport, eventually, expect_events, sorted, unique};

use crate::{
    ADMIN, QUIET, delete, expect_expiry, gateway, gateway_in, namespace_without_auto_creation, partitioned, publish,
    stats, subscribe,
};

#[track_caller]
fn visit(gateway: &Gateway, topic: &str) {
    assert_eq!(subscribe(gateway, topic, "group=g&duration=1").rest(), [Value::Null; 0]);
}

#[track_caller]
fn expect_to_be_told(gateway: &Gateway, topic: &str) {
    let response = gateway.get(&format!("/events?topic={topic}&group=g&duration=1")).send();
    assert!(response.expect_error(410, "position_expired").contains(topic));
}

/// A namespace without auto-creation that has the register, and a topic `t`.
fn strict_namespace() -> (String, String) {
    let namespace = namespace_without_auto_creation();
    let [register, topic] = ["__sluicegate_groups", "t"].map(|name| format!("persistent://{namespace}/{name}"));
    ADMIN.topic("PUT", &register, &Value::Null);
    ADMIN.topic("PUT", &topic, &Value::Null);
    (namespace, topic)
}

#[test]
#[ignore = "needs Pulsar"]
fn a_member_is_told_of_its_deleted_backlog_even_after_its_last_event() {
    let gateway = gateway();
    for options in ["", "&take=1"] {
        let topic = unique("backlog");
        let mut member = subscribe(&gateway, &topic, &format!("group=g&acks=client&max_in_flight=1{options}"));
        publish(&gateway, &topic, 0..50);
        let first = member.event();
        delete(&topic);
        ADMIN.ensure(&topic);
        publish(&gateway, &topic, 99..100);
        member.ack(&first);
        // The gateway may have fetched one ahead.
        let mut message = member.message().json();
        if message["data"]["n"] == 1 {
            member.ack(&message);
            message = member.message().json();
        }
        assert_eq!(message["error"], "position_expired", "{options}: {message}");
        expect_events(&mut subscribe(&gateway, &topic, "group=g"), 99..100);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_member_is_told_of_a_deleted_topic_and_the_next_waits_for_it() {
    let (namespace, topic) = strict_namespace();
    let gateway = gateway_in(&namespace);
    let mut member = subscribe(&gateway, "t", "group=g");
    delete(&topic);
    expect_expiry(&mut member);
    let mut next = subscribe(&gateway, "t", "group=g");
    next.expect_silence(QUIET);
    ADMIN.topic("PUT", &topic, &Value::Null);
    publish(&gateway, "t", 0..3);
    expect_events(&mut next, 0..3);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_patterns_member_goes_on_only_if_it_had_finished_the_deleted_topic() {
    let (gateway, topic) = (gateway(), unique("matched"));
    publish(&gateway, &topic, 0..1);
    let target = format!("/events?pattern={topic}&group=g&from=earliest&acks=client");
    let mut member = gateway.subscribe(Transport::Ndjson, &target);
    let first = member.event();
    member.ack(&first);
    eventually("it is acknowledged", || stats(&topic)["subscriptions"]["g"]["msgBacklog"] == 0);
    delete(&topic);
    ADMIN.ensure(&topic);
    publish(&gateway, &topic, 1..2);
    expect_events(&mut member, 1..2);
    delete(&topic);
    expect_expiry(&mut member);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_is_told_once_of_a_topic_made_again_between_its_calls() {
    let (gateways, topic) = ([gateway(), gateway()], unique("between"));
    visit(&gateways[0], &topic);
    for gateway in &gateways {
        publish(gateway, &topic, 0..5);
        delete(&topic);
        ADMIN.ensure(&topic);
        publish(gateway, &topic, 99..100);
        expect_to_be_told(gateway, &topic);
        assert_eq!(stats(&topic)["subscriptions"]["g"]["msgBacklog"], 1);
        assert_eq!(sorted(&subscribe(&gateways[0], &topic, "group=g&take=1").rest()), [99]);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_is_told_of_its_deleted_subscription_and_not_of_a_new_partition() {
    let (gateway, topic) = (gateway(), unique("unsubscribed"));
    partitioned(&topic, 2);
    visit(&gateway, &topic);
    ADMIN.topic("POST", &format!("{topic}/partitions"), &json!(3));
    visit(&gateway, &topic);
    publish(&gateway, &topic, 0..6);
    delete(&format!("{topic}/subscription/g"));
    expect_to_be_told(&gateway, &topic);
    assert_eq!(sorted(&subscribe(&gateway, &topic, "group=g").events(6)), [0, 1, 2, 3, 4, 5]);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_topic_that_stays_away_is_told_once_for_each_time_that_the_group_was_on_it() {
    let (namespace, topic) = strict_namespace();
    let gateways = [gateway_in(&namespace), gateway_in(&namespace)];
    visit(&gateways[0], "t");
    for _ in 0..2 {
        delete(&topic);
        expect_to_be_told(&gateways[1], "t");
        visit(&gateways[0], "t");
        ADMIN.topic("PUT", &topic, &Value::Null);
        publish(&gateways[0], "t", 0..2);
        assert_eq!(sorted(&subscribe(&gateways[0], "t", "group=g&take=2").rest()), [0, 1]);
    }
}
