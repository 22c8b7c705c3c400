//! A subscription outlives its link to the broker.

use std::time::Duration;

use serde_json::json;
use testkit::{Polled, Relay, Server, Signal, Subscriber, Transport, eventually, numbers, unique};

use crate::cli::Mosquitto;
use crate::{gateway, in_both_versions, mosquitto, publish, url};

const GO_ON: &str = "end_on_lost_session = false";

#[test]
#[ignore = "needs Mosquitto"]
fn version_5_misses_nothing_over_a_cut_link_and_leaves_no_session() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscribers = ["qos=1", "qos=2"]
        .map(|options| reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&{options}")));
    relay.cut();
    publish(&writing, &format!("{topic}&qos=2"), 0..50);
    relay.heal();
    for subscriber in &mut subscribers {
        let events = subscriber.events(50);
        assert_eq!(numbers(&events), Vec::from_iter(0..50));
        assert_eq!((&events[0]["mqttsession"], events[1].get("mqttsession")), (&json!("resumed"), None));
    }
    drop(subscribers);
    eventually("the broker has no session of theirs", || !mosquitto().has_subscriber(&topic));
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_the_broker_sends_again_at_qos_2_is_delivered_once() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&qos=2"));
    // Each round fits the broker's queue.
    for first in (0..2000).step_by(500) {
        std::thread::scope(|scope| {
            scope.spawn(|| publish(&writing, &format!("{topic}&qos=2"), first..first + 500));
            assert_eq!(numbers(&subscriber.events(100)), Vec::from_iter(first..first + 100));
            relay.cut();
            relay.heal();
            assert_eq!(numbers(&subscriber.events(400)), Vec::from_iter(first + 100..first + 500));
        });
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn both_versions_subscribe_again_on_a_broker_that_has_lost_its_sessions() {
    let mut server = Server::start("mqtt");
    let gateways = in_both_versions(&server.url()).map(|url| gateway(&url, GO_ON));
    let topics = ["five", "three"];
    let mut subscribers =
        [0, 1].map(|index| gateways[index].subscribe(Transport::Ndjson, &format!("/events?topic={}", topics[index])));
    server.restart();
    let peer = Mosquitto { url: server.url(), version: "5" };
    for ((gateway, topic), subscriber) in gateways.iter().zip(topics).zip(&mut subscribers) {
        eventually("the gateway has subscribed again", || peer.has_subscriber(topic));
        peer.publish(topic, &[], b"next");
        let events = subscriber.events(2);
        assert_eq!((&events[0]["data"], &events[0]["mqttsession"]), (&json!("probe"), &json!("lost")));
        assert_eq!(events[1].get("mqttsession"), None);
        gateway.wait_for_log("kept no session");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_filter_that_is_missing_from_a_kept_session_is_put_back() {
    let mut server = Server::start_with("mqtt", &[("TEST_MQTT_SETTING", "persistence true")]);
    let (gateway, peer) = (gateway(&server.url(), GO_ON), Mosquitto { url: server.url(), version: "5" });
    let mut subscriber = gateway.subscribe(Transport::WebSocket, "/events?topic=old&control=true");
    // Mosquitto takes a snapshot when it is stopped, and none when it is killed.
    server.signal(Signal::TERM);
    eventually("there is a snapshot", || server.dir().join("mosquitto.db").exists());
    server.restart();
    await_probe(&peer, &mut subscriber, "old");
    subscriber.command_ok(&json!({"subscribe": {"topics": ["new"]}}));
    server.restart();
    await_probe(&peer, &mut subscriber, "new");
    assert!(!gateway.logs().contains("kept no session"));
}

#[test]
#[ignore = "needs Mosquitto"]
fn nothing_retained_repeats_in_a_kept_session() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&qos=2"));
    relay.cut();
    publish(&writing, &format!("{topic}&retained=true"), 0..1);
    relay.heal();
    assert_eq!(numbers(&subscriber.events(1)), [0]);
    assert!(mosquitto().has_subscriber(&topic));
    assert_eq!(subscriber.event()["data"], "probe");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_member_joins_its_group_again_where_streams_go_on() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, topic) = (gateway(&relayed, GO_ON), unique("reconnecting"));
    let mut member = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&group=g"));
    relay.cut();
    relay.heal();
    await_probe(&mosquitto(), &mut member, &topic);
}

fn await_probe(peer: &Mosquitto, subscriber: &mut Subscriber, topic: &str) {
    eventually("a probe reaches the subscriber", || {
        peer.publish(topic, &[], b"probe");
        let next = || match subscriber.poll_message(Duration::from_millis(100)) {
            Polled::Ready(frame) => Some(frame.json()),
            _ => None,
        };
        std::iter::from_fn(next).any(|event| event["mqtttopic"] == topic)
    });
}
