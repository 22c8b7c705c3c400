//! Topics that are terminated or deleted under their readers.

use serde_json::Value;
use testkit::{Gateway, Subscriber, Transport, eventually, expect_events, numbers, unique};

use crate::{ADMIN, QUIET, delete, expect_expiry, gateway, publish, stats, subscribe};

fn exists(topic: &str) -> bool {
    ADMIN.call("GET", "persistent/public/default", &Value::Null).to_string().contains(topic)
}

fn by_pattern(gateway: &Gateway, options: &str) -> Subscriber {
    gateway.subscribe(Transport::Ndjson, &format!("/events?pattern={options}"))
}

#[test]
#[ignore = "needs Pulsar"]
fn a_terminated_topic_ends_its_streams_after_its_last_event() {
    let (gateway, topic) = (gateway(), unique("terminated"));
    let early = ["", "control=true", "group=g"].map(|options| subscribe(&gateway, &topic, options));
    publish(&gateway, &topic, 0..3);
    ADMIN.topic("POST", &format!("{topic}/terminate"), &Value::Null);
    let late = ["from=earliest", "control=true&from=earliest", "group=h&from=earliest"]
        .map(|options| subscribe(&gateway, &topic, options));
    for mut subscriber in early.into_iter().chain(late) {
        assert_eq!(numbers(&subscriber.rest()), [0, 1, 2]);
    }
    for options in ["", "control=true", "group=g"] {
        assert_eq!(numbers(&subscribe(&gateway, &topic, options).rest()), [0; 0]);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_stream_goes_on_while_one_of_its_topics_does() {
    let (gateway, [over, open]) = (gateway(), ["over", "open"].map(unique));
    let mut member = gateway.subscribe(Transport::Ndjson, &format!("/events?topics={over},{open}&group=g"));
    ADMIN.topic("POST", &format!("{over}/terminate"), &Value::Null);
    member.expect_silence(QUIET);
    publish(&gateway, &open, 0..1);
    expect_events(&mut member, 0..1);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_stream_is_told_that_its_topic_is_deleted_and_does_not_make_it_again() {
    let (gateway, topic) = (gateway(), unique("doomed"));
    let mut subscriber = subscribe(&gateway, &topic, "");
    delete(&topic);
    expect_expiry(&mut subscriber);
    assert!(!exists(&topic));
}

#[test]
#[ignore = "needs Pulsar"]
fn a_pattern_lets_a_topic_go_that_it_has_read_and_follows_it_back() {
    let (gateway, stem) = (gateway(), unique("deleted"));
    let [gone, kept] = ["a", "b"].map(|suffix| format!("{stem}-{suffix}"));
    ADMIN.ensure(&kept);
    publish(&gateway, &gone, 0..2);
    let mut subscriber = by_pattern(&gateway, &format!("{stem}-.&from=earliest&positions=true&control=true"));
    let first = expect_events(&mut subscriber, 0..2).remove(0);
    delete(&gone);
    let resume = |event: &Value| {
        let request = gateway.get(&format!("/events?pattern={stem}-.&control=true"));
        request.option("after", event["position"].as_str().unwrap()).try_subscribe(Transport::Ndjson)
    };
    let mut next = 2;
    eventually("a token does without the deleted topic", || {
        publish(&gateway, &kept, next..next + 1);
        next += 1;
        resume(&subscriber.event()).is_ok()
    });
    resume(&first).expect_err("a refusal").expect_error(410, "position_expired");
    assert!(!exists(&gone), "the subscriber made it again");
    publish(&gateway, &gone, 100..103);
    expect_events(&mut subscriber, 100..103);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_pattern_is_told_of_a_topic_deleted_before_it_was_read() {
    let (gateway, topic) = (gateway(), unique("unread"));
    publish(&gateway, &topic, 0..20);
    let mut subscriber = by_pattern(&gateway, &format!("{topic}&from=earliest&acks=client&max_in_flight=1&prefetch=1"));
    let mut event = subscriber.event();
    eventually("the window is full", || stats(&topic)["msgOutCounter"] == 2);
    subscriber.expect_silence(QUIET);
    delete(&topic);
    while event.get("specversion").is_some() {
        subscriber.ack(&event);
        event = subscriber.message().json();
    }
    assert_eq!(event["error"], "position_expired", "{event}");
}
