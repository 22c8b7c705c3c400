//! Filters, retained messages, groups, and clients that the broker will not wait for.

use serde_json::{Value, json};
use testkit::{End, Frame, Relay, Transport, expect_events, numbers, unique};

use crate::{gateway, in_both_versions, mosquitto, publish, url};

#[test]
#[ignore = "needs Mosquitto"]
fn every_late_subscriber_gets_the_retained_event() {
    for url in in_both_versions(&url()) {
        let (gateway, stem) = (gateway(&url, ""), unique("subscriptions"));
        publish(&gateway, &format!("{stem}/state&retained=true"), 0..2);
        publish(&gateway, &format!("{stem}/state"), 2..3);
        let subscribe = || gateway.get("/events").option("topic", format!("{stem}/#")).subscribe(Transport::Ndjson);
        let mut first = subscribe();
        assert_eq!(expect_events(&mut first, 1..2)[0]["mqttretained"], "true");
        assert_eq!(numbers(&subscribe().events(1)), [1]);
        publish(&gateway, &format!("{stem}/other&retained=true"), 3..4);
        assert_eq!(expect_events(&mut first, 3..4)[0]["mqttretained"], "false");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn overlapping_filters_bring_each_message_once() {
    for url in in_both_versions(&url()) {
        let (gateway, stem) = (gateway(&url, ""), format!("é{}", unique("subscriptions")));
        let filters = format!("{stem}/a/b,{stem}/+/b,{stem}/a/#");
        let mut subscriber = gateway.get("/events?qos=1").option("topics", filters).subscribe(Transport::Ndjson);
        let topics = ["a/b", "a/b", "x/b", "a", "a/z"].map(|rest| format!("{stem}/{rest}"));
        topics.iter().for_each(|topic| drop(mosquitto().publish(topic, &[], b"same")));
        assert_eq!(Vec::from_iter(subscriber.events(5).iter().map(|event| event["mqtttopic"].clone())), topics);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn narrowing_a_filter_loses_nothing_that_the_broker_had_queued() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, stem) = (gateway(&relayed, ""), gateway(&url(), ""), unique("subscriptions"));
    let (wide, narrow) = (format!("{stem}/#"), format!("{stem}/a"));
    let request = reading.get("/events?control=true").option("topic", &wide);
    let mut subscriber = request.subscribe(Transport::WebSocket);
    relay.stall();
    publish(&writing, &narrow, 0..900);
    relay.heal();
    subscriber.command_ok(&json!({"subscribe": {"topics": [narrow]}}));
    subscriber.command_ok(&json!({"unsubscribe": {"topics": [wide]}}));
    publish(&writing, &narrow, 900..901);
    (0..=900).for_each(|number| assert_eq!(subscriber.event()["data"]["n"], number));
}

#[test]
#[ignore = "needs Mosquitto"]
fn bad_filters_and_groups_are_named() {
    let gateway = gateway(&url(), "");
    for (topic, group, culprit) in [
        ("a/#/b", "", "topic"),
        ("a+", "", "topic"),
        ("$share/g/a", "", "topic"),
        ("a", "g/h", "group"),
        ("a", "+", "group"),
    ] {
        let response = gateway.get("/events").option("topic", topic).option("group", group).send();
        assert!(response.expect_error(400, "bad_request").contains(culprit), "{response:?}");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_small_prefetch_brings_everything() {
    let (gateway, topic) = (gateway(&url(), ""), unique("subscriptions"));
    let mut subscribers = ["prefetch=1", "prefetch=3&group=g", "prefetch=2&group=h&qos=2"]
        .map(|options| gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&{options}")));
    publish(&gateway, &format!("{topic}&qos=2"), 0..50);
    for subscriber in &mut subscribers {
        assert_eq!(numbers(&subscriber.events(50)), Vec::from_iter(0..50));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_stalled_client_is_ended_and_never_thinned_out() {
    let gateway = gateway(&url(), "[limits]\nconsumer_buffer_bytes = 2000000");
    let (target, padding) = (format!("/events?topic={}", unique("subscriptions")), "x".repeat(64 << 10));
    let mut stalled = ["", "g"]
        .map(|group| gateway.get(&target).option("group", group).receive_buffer(64 << 10).subscribe(Transport::Ndjson));
    gateway.publish_all(&target, (0..200).map(|number| json!({"n": number, "padding": padding})));
    for subscriber in &mut stalled {
        let (frames, end) = subscriber.read_to_end();
        let mut lines: Vec<Value> = frames.iter().map(Frame::json).collect();
        assert_eq!((&lines.pop().unwrap()["error"], end), (&json!("slow_consumer"), End::Cut));
        assert_eq!(numbers(&lines), Vec::from_iter(0..lines.len() as u64));
    }
}
