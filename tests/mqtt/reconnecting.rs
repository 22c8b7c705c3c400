//! A subscription outlives its link to the broker.

use std::time::Duration;

use serde_json::json;
use testkit::{End, Polled, Relay, Server, Signal, Subscriber, Transport, eventually, numbers, unique};

use crate::cli::Mosquitto;
use crate::{gateway, in_both_versions, mosquitto, publish, url};

#[test]
#[ignore = "needs Mosquitto"]
fn version_5_misses_nothing_over_a_cut_link_and_leaves_no_session() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscribers = ["qos=1", "qos=2", "group=g"]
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
    std::thread::scope(|scope| {
        scope.spawn(|| publish(&writing, &format!("{topic}&qos=2"), 0..2000));
        for round in 0..4 {
            assert_eq!(numbers(&subscriber.events(500)), Vec::from_iter(round * 500..(round + 1) * 500));
            relay.cut();
            relay.heal();
        }
    });
}

#[test]
#[ignore = "needs Mosquitto"]
fn both_versions_subscribe_again_on_a_broker_that_has_lost_its_sessions() {
    let mut server = Server::start("mqtt");
    let gateways = in_both_versions(&server.url()).map(|url| gateway(&url, ""));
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
fn a_lost_session_ends_the_stream_where_that_is_asked_for() {
    let (relay, relayed) = Relay::for_url(&url());
    let (writing, topic) = (gateway(&url(), ""), unique("reconnecting"));
    let gateways = in_both_versions(&relayed).map(|url| gateway(&url, "end_on_lost_session = true"));
    let [mut kept, mut lost] =
        gateways.each_ref().map(|gateway| gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}")));
    relay.cut();
    publish(&writing, &topic, 0..1);
    relay.heal();
    assert_eq!(numbers(&kept.events(1)), [0]);
    let (frames, end) = lost.read_to_end();
    assert_eq!((&frames[0].json()["error"], frames.len(), end), (&json!("connection_unavailable"), 1, End::Cut));
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_filter_that_is_missing_from_a_kept_session_is_put_back() {
    let mut server = Server::start("mqtt");
    let (gateway, peer) = (gateway(&server.url(), ""), Mosquitto { url: server.url(), version: "5" });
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
fn a_member_is_still_in_its_group_after_a_cut_link_and_nothing_retained_repeats() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing) = (gateway(&relayed, ""), gateway(&url(), ""));
    for options in ["group=g", "qos=2"] {
        let topic = unique("reconnecting");
        reading.wait_ready();
        let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&{options}"));
        relay.cut();
        publish(&writing, &format!("{topic}&retained=true"), 0..1);
        relay.heal();
        assert_eq!(numbers(&subscriber.events(1)), [0]);
        eventually("the broker has the subscription", || mosquitto().has_subscriber(&topic));
        assert_eq!(subscriber.event()["data"], "probe");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_member_that_its_backlog_sates_does_not_join_again() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, stem) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let topics = ["a", "b", "c"].map(|last| format!("{stem}/{last}"));
    let request = reading.get("/events?group=g&take=2").option("topics", topics.join(","));
    // It reads nothing, and its events are more than the sockets hold, so its call cannot end yet.
    let mut taker = request.receive_buffer(64 << 10).subscribe(Transport::Ndjson);
    relay.cut();
    let large = (0..2).map(|number| json!({"n": number, "padding": "x".repeat(5 << 20)}));
    writing.publish_all(&format!("/events?topic={}", topics[0]), large);
    relay.heal();
    for topic in &topics {
        eventually("the member has unsubscribed", || !mosquitto().has_subscriber(topic));
    }

    let mut other = writing.subscribe(Transport::Ndjson, &format!("/events?group=g&topic={}", topics[2]));
    publish(&writing, &topics[2], 2..10);
    assert_eq!(numbers(&other.events(8)), Vec::from_iter(2..10));
    assert_eq!(numbers(&taker.rest()), [0, 1]);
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
