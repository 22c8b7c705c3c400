//! A stream that may have missed events says so, and never ends as if complete.

use serde_json::{Value, json};
use testkit::{
    End, Frame, Relay, Server, Subscriber, Transport, description, eventually, expect_events, numbers, unique,
};

use crate::cli::Mosquitto;
use crate::{gateway, in_both_versions, publish, url};

/// Reads up to the error, which must name `cause`, and gives the events before it.
#[track_caller]
fn events_before_error(subscriber: &mut Subscriber, cause: &str) -> Vec<Value> {
    let (frames, end) = subscriber.read_to_end();
    let mut lines: Vec<Value> = frames.iter().map(Frame::json).collect();
    let error = lines.pop().expect("an error line");
    assert_eq!((&error["error"], end), (&json!("connection_unavailable"), End::Cut), "{error}");
    assert!(description(&error).contains(cause), "{error}");
    lines
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_restart_of_the_broker_ends_the_stream() {
    let mut server = Server::start("mqtt");
    let gateways = in_both_versions(&server.url()).map(|url| gateway(&url, ""));
    let subscribers = gateways.each_ref().map(|gateway| gateway.subscribe(Transport::Ndjson, "/events?topic=t"));
    server.restart();
    for mut subscriber in subscribers {
        assert!(events_before_error(&mut subscriber, "kept no session").is_empty());
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_link_whose_events_no_session_would_keep_ends_the_stream_as_it_breaks() {
    let (relay, relayed) = Relay::for_url(&url());
    let ([new, old], topic) = (in_both_versions(&relayed).map(|url| gateway(&url, "")), unique("gaps"));
    let target = |options| format!("/events?topic={topic}&{options}");
    let mut grown = new.subscribe(Transport::Ndjson, "/events?topic=gaps/first&control=true");
    grown.command_ok(&json!({"subscribe": {"topics": ["gaps/second"]}}));
    let mut subscribers = [
        (&old, "qos=1", "no session"),
        (&new, "qos=0", "no session"),
        (&new, "group=g", "no session"),
        (&new, "qos=1", "QoS 0"),
    ]
    .map(|(gateway, options, cause)| (gateway.subscribe(Transport::Ndjson, &target(options)), cause));
    publish(&new, &format!("{topic}&qos=0"), 0..1);
    subscribers.iter_mut().for_each(|(subscriber, _)| drop(expect_events(subscriber, 0..1)));
    relay.cut();
    for (mut subscriber, cause) in subscribers.into_iter().chain([(grown, "newest filters")]) {
        assert!(events_before_error(&mut subscriber, cause).is_empty());
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_first_message_of_qos_0_shows_that_an_earlier_break_may_have_lost_some() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("gaps"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
    relay.cut();
    publish(&writing, &topic, 0..1);
    relay.heal();
    expect_events(&mut subscriber, 0..1);
    publish(&writing, &format!("{topic}&qos=0"), 1..2);
    assert!(events_before_error(&mut subscriber, "QoS 0").is_empty());
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_burst_far_larger_than_the_brokers_queue_comes_whole() {
    for url in in_both_versions(&url()) {
        let (gateway, topic) = (gateway(&url, ""), unique("gaps"));
        let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
        publish(&gateway, &topic, 0..3000);
        expect_events(&mut subscriber, 0..3000);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_stream_that_goes_on_after_a_gap_has_its_error_at_its_end() {
    let server = Server::start("mqtt");
    let (relay, relayed) = Relay::for_url(&server.url());
    let gateway = gateway(&format!("{relayed}?version=3"), "end_on_lost_session = false");
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/events?topic=t&take=1");
    relay.cut();
    gateway.wait_for_log("kept no session");
    relay.heal();
    let peer = Mosquitto { url: server.url(), version: "5" };
    eventually("the gateway has subscribed again", || peer.has_subscriber("t"));
    assert_eq!(events_before_error(&mut subscriber, "kept no session")[0]["mqttsession"], "lost");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_stream_whose_time_is_up_while_its_link_is_down_is_not_complete() {
    let (relay, relayed) = Relay::for_url(&url());
    let gateway = gateway(&relayed, "");
    let mut subscriber =
        gateway.subscribe(Transport::Ndjson, &format!("/events?topic={}&duration=5000", unique("gaps")));
    relay.cut();
    assert!(events_before_error(&mut subscriber, "link").is_empty());
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_outage_that_fills_the_brokers_queue_is_told_after_what_was_kept() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("gaps"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
    relay.cut();
    publish(&writing, &topic, 0..1200);
    relay.heal();
    let kept = numbers(&events_before_error(&mut subscriber, "queue"));
    assert!(kept.len() >= 1000 && kept.iter().copied().eq(0..kept.len() as u64), "{kept:?}");
}

#[test]
#[ignore = "needs Mosquitto"]
fn messages_that_the_broker_dropped_are_told_in_place_of_the_next() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&format!("{relayed}?version=3"), ""), gateway(&url(), ""), unique("gaps"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&qos=1"));
    relay.stall();
    publish(&writing, &topic, 0..1100);
    relay.heal();
    // Mosquitto has 20 in flight, and 1,000 in its queue.
    expect_events(&mut subscriber, 0..1020);
    publish(&writing, &topic, 1100..1101);
    assert!(events_before_error(&mut subscriber, "dropped").is_empty());
}

#[test]
#[ignore = "needs Mosquitto"]
fn more_retained_messages_than_the_brokers_queue_holds_all_come() {
    let server = Server::start("mqtt");
    let gateways = in_both_versions(&server.url()).map(|url| gateway(&url, ""));
    let event = |number| json!({"value": {"type": "json", "data": number}, "vendor_metadata": {"topic": format!("s/{number}")}});
    let request = gateways[0].post("/events?topic=s&retained=true&content_mode=structured");
    let request = request.content_type("application/vnd.cloud-apim-event-broker+json");
    request.body(json!({"events": Vec::from_iter((0..1500).map(event))}).to_string()).send().published();
    for gateway in &gateways {
        let events = gateway.subscribe(Transport::Ndjson, "/events?topic=s/%2B&take=1500").rest();
        assert_eq!(testkit::sorted(&events), Vec::from_iter(0..1500));
    }
}
