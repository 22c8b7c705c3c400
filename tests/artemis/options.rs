//! The options that only Artemis has.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use testkit::{encode, eventually, expect_events, numbers, unique};

use crate::{JMS, QUIET, count, gateway, publish, refusal, subscribe};

fn now_ms() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_millis()
}

#[test]
#[ignore = "needs Artemis"]
fn a_higher_priority_overtakes_and_an_expired_event_is_gone() {
    let (gateway, queue) = (gateway(), unique("priority"));
    for (number, option) in (0..).zip(["priority=0", "ttl=600000", "priority=9", "priority=9&ttl=1"]) {
        publish(&gateway, &format!("queue={queue}&{option}"), number..number + 1);
    }
    eventually("one has expired", || count(&queue, "messagesExpired") == 1);
    assert_eq!(numbers(&subscribe(&gateway, &format!("queue={queue}")).events(3)), [2, 1, 0]);
}

#[test]
#[ignore = "needs Artemis"]
fn a_scheduled_event_comes_no_earlier_than_its_time() {
    let (gateway, queue) = (gateway(), unique("scheduled"));
    let mut subscriber = subscribe(&gateway, &format!("queue={queue}"));
    for is_relative in [true, false] {
        let due = now_ms() + 700;
        let option = if is_relative { "delay=700".to_owned() } else { format!("deliver_at={due}") };
        publish(&gateway, &format!("queue={queue}&{option}"), 0..1);
        expect_events(&mut subscriber, 0..1);
        assert!(now_ms() >= due, "{option}");
    }
}

#[test]
#[ignore = "needs Artemis"]
fn the_events_of_one_key_go_to_one_consumer() {
    let (gateway, queue) = (gateway(), unique("keyed"));
    let members = [(); 2].map(|()| subscribe(&gateway, &format!("queue={queue}&control=true")));
    publish(&gateway, &format!("queue={queue}&key=k"), 0..20);
    eventually("all are delivered", || count(&queue, "messageCount") == 0);
    let [mut first, mut second] = members;
    match first.poll_message(QUIET * 4) {
        testkit::Polled::Ready(_) => drop(expect_events(&mut first, 1..20)),
        _ => drop(expect_events(&mut second, 0..20)),
    }
}

#[test]
#[ignore = "needs Artemis"]
fn a_selector_filters_on_the_broker_and_a_bad_one_is_named() {
    let (gateway, topic) = (gateway(), unique("selected"));
    let mut all = subscribe(&gateway, &format!("topic={topic}"));
    let mut paid = subscribe(&gateway, &format!("topic={topic}&selector={}", encode("cloudEvents_type = 'paid'")));
    publish(&gateway, &format!("topic={topic}&type=lost"), 0..2);
    publish(&gateway, &format!("topic={topic}&type=paid"), 2..4);
    expect_events(&mut all, 0..4);
    expect_events(&mut paid, 2..4);
    for group in ["", &topic] {
        let response = refusal(&gateway, &format!("topic={topic}&group={group}&selector=%3D%3D"));
        assert!(response.expect_error(502, "consume_error").to_lowercase().contains("filter"), "{response:?}");
    }
    assert_eq!(JMS.list("listQueues", &topic).len(), 2);
}

#[test]
#[ignore = "needs Artemis"]
fn a_key_or_a_content_type_that_amqp_has_no_field_for_survives() {
    let (gateway, queue) = (gateway(), unique("odd"));
    let event = json!({"specversion": "1.0", "id": "e", "source": "/s", "type": "t", "partitionkeybase64": "/w==",
        "datacontenttype": "text/plain; name=\"café\"", "data": "x", "urgent": true});
    let request = gateway.post(&format!("/events?queue={queue}")).content_type("application/cloudevents+json");
    request.body(event.to_string()).send().published();
    let read = subscribe(&gateway, &format!("queue={queue}")).event();
    for name in ["partitionkeybase64", "partitionkey", "datacontenttype", "data", "urgent"] {
        assert_eq!(read[name], event[name], "{read}");
    }
}
