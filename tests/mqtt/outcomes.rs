//! Each result says what became of its own event, and no event harms the connection that all share.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Relay, Server, Transport, numbers, required_env, unique};

use crate::{as_limited_user, expect_never_disconnected, gateway, in_both_versions, mosquitto, publish, url};

#[test]
#[ignore = "needs Mosquitto"]
fn each_refusal_is_tied_to_its_own_event() {
    let (gateway, open) = (gateway(&as_limited_user(&url()), ""), unique("open/outcomes"));
    let is_allowed = |number: &u64| ![0, 3, 4].contains(&(number % 7));
    for qos in [1, 2] {
        let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={open}"));
        let events = (0..1000).map(|number| {
            let topic = if is_allowed(&number) { &open } else { "shut" };
            json!({"value": {"type": "json", "data": {"n": number}}, "vendor_metadata": {"topic": topic}})
        });
        let request = gateway.post(&format!("/events?topic={open}&qos={qos}"));
        let request = request.content_type("application/vnd.cloud-apim-event-broker+json");
        let results = request.body(json!({"events": Vec::from_iter(events)}).to_string()).send().lines();
        assert_eq!(results.len(), 1000);
        for (number, result) in (0..).zip(&results) {
            assert_eq!((&result["published"], result.get("maybe_published")), (&is_allowed(&number).into(), None));
            assert!(is_allowed(&number) || result.to_string().contains("not authorized"), "{result}");
        }
        let allowed = Vec::from_iter((0..1000).filter(is_allowed));
        assert_eq!(numbers(&subscriber.events(allowed.len())), allowed);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn every_qos_keeps_the_order_within_the_brokers_window() {
    for url in in_both_versions(&url()) {
        let gateway = gateway(&url, "");
        for qos in 0..=2 {
            let topic = unique("outcomes");
            let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&qos=2"));
            publish(&gateway, &format!("{topic}&qos={qos}"), 0..500);
            let events = subscriber.events(500);
            assert_eq!(numbers(&events), Vec::from_iter(0..500));
            assert_eq!(events[0]["mqttqos"], qos.to_string());
        }
        expect_never_disconnected(&gateway);
    }
}

/// From 2.0.16 on, Mosquitto discards what follows a full window of QoS 2, and on 3.1.1 acknowledges it.
#[test]
#[ignore = "needs Mosquitto"]
fn nothing_is_sent_behind_a_full_window_of_qos_2() {
    let reading = gateway(&url(), "");
    for (settings, window) in [("", 20), ("max_qos2_in_flight = 3", 3)] {
        let (relay, relayed) = Relay::for_url(&url());
        let (gateway, topic) = (gateway(&format!("{relayed}?version=3"), settings), unique("outcomes"));
        let event = |qos| json!({"value": {"type": "json", "data": 1}, "vendor_metadata": {"qos": qos}});
        let events = Vec::from_iter(std::iter::repeat_n(2, window).chain([1, 0]).map(event));
        let request = gateway.post(&format!("/events?topic={topic}"));
        let request = request.content_type("application/vnd.cloud-apim-event-broker+json");
        let request = request.body(json!({"events": events}).to_string());
        let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
        relay.stall_replies();
        let mut call = request.open();
        // Mosquitto passes a message on at once, but at QoS 2 only after its release.
        subscriber.expect_silence(Duration::from_millis(500));
        relay.heal();
        assert_eq!(call.read_response().published().len(), window + 2);
        subscriber.events(window + 2);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn packet_ids_wrap_around() {
    let gateway = gateway(&format!("{}?version=3", url()), "");
    let request = gateway.post(&format!("/events?topic={}&results=errors", unique("outcomes")));
    let summary = request.content_type("application/x-ndjson").body("1\n".repeat(66_000)).send().json();
    assert_eq!(summary, json!({"summary": {"published": 66_000, "failed": 0}}));
}

#[test]
#[ignore = "needs Mosquitto"]
fn large_events_pass_and_those_past_the_brokers_limits_are_refused_alone() {
    const LIMITS: &str = "[limits]\nmax_event_bytes = 16000000";
    let server =
        Server::start_with("mqtt", &[("TEST_MQTT_SETTING", "message_size_limit 9000000\nmax_packet_size 10000000")]);
    let [new, old] = in_both_versions(&server.url());
    let refusals_in_5 = [(9_500_000, "packet too large"), (10_500_000, "at most 10000000")];
    for (url, settings, refusals) in
        [(new, "", &refusals_in_5[..]), (old, "max_packet_bytes = 1000000", &[(1_000_000, "at most 1000000")])]
    {
        let (gateway, target) =
            (gateway(&url, &format!("{settings}\n{LIMITS}")), format!("/events?topic={}", unique("outcomes")));
        let send = |bytes: usize| gateway.post(&target).content_type("text/plain").body("x".repeat(bytes)).send();
        let mut subscriber = gateway.subscribe(Transport::Ndjson, &target);
        for (bytes, cause) in refusals {
            let response = send(*bytes);
            assert!(response.expect_error(413, "too_large").contains(cause), "{response:?}");
            assert_eq!(response.json().get("maybe_published"), None);
        }
        send(900_000).published();
        assert_eq!(subscriber.event()["data"].as_str().map(str::len), Some(900_000));
        expect_never_disconnected(&gateway);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_would_make_the_broker_hang_up_never_reaches_it() {
    let gateway = gateway(&required_env("TEST_MQTT_QOS1_URL"), "");
    let post = || gateway.post("/events").json(&json!({}));
    for topic in ["a\u{1}b", "a\u{0}", "a\u{FFFF}", "a/+", "a/#", "$share/g/a", "$SYS/x", &"a/".repeat(300)] {
        assert!(post().option("topic", topic).send().expect_error(400, "bad_request").contains("topic"), "{topic}");
    }
    let response = post().option("topic", "outcomes").option("qos", 2).send();
    assert!(response.expect_error(400, "bad_request").contains("qos"));

    let event = |value: Value| json!({"value": {"type": "json", "data": 1}, "headers": {"note": value}});
    let events = [json!("fine"), json!("two\nlines"), json!("x".repeat(70_000)), json!("fine")].map(event);
    let request = gateway.post("/events?topic=outcomes").content_type("application/vnd.cloud-apim-event-broker+json");
    let results = request.body(json!({"events": events}).to_string()).send().lines();
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["published"])), [true, false, false, true]);
    assert_eq!([&results[1]["error"], &results[2]["error"]], ["bad_request"; 2]);
    expect_never_disconnected(&gateway);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_message_whose_answer_is_lost_is_unknown() {
    for (url, qos) in in_both_versions(&url()).iter().zip([1, 0]) {
        let (relay, url) = Relay::for_url(url);
        let (gateway, topic) = (gateway(&url, ""), unique("outcomes"));
        relay.stall_replies();
        let call = std::cell::RefCell::new(None);
        let request = gateway.post(&format!("/events?topic={topic}&qos={qos}")).json(&json!({}));
        mosquitto().listen(&topic, 1, &|| drop(call.replace(Some(request.open()))));
        relay.cut();
        let response = call.take().unwrap().read_response();
        assert_eq!((response.status, &response.json()["maybe_published"]), (502, &json!(true)));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_link_that_goes_silent_is_given_up_and_what_never_left_is_refused() {
    let (relay, url) = Relay::for_url(&url());
    let gateway = gateway(&url, "");
    relay.stall();
    let results = gateway.post("/events?topic=outcomes").ndjson(&vec![json!(1); 30]).send().lines();
    assert!(results.iter().all(|result| result["published"] == false));
    // Mosquitto's receive maximum is 20.
    let unknown = Vec::from_iter(results.iter().map(|result| result["maybe_published"] == true));
    assert_eq!(unknown, Vec::from_iter((0..30).map(|index| index < 20)));
    gateway.wait_not_ready();
}
