//! What a broker lacks or refuses is named, and never passes for done.

use serde_json::json;
use testkit::{Server, Transport, description, expect_events, unique};

use crate::front::{lack_features, with_connack};
use crate::{gateway, publish, url};

#[test]
#[ignore = "needs Mosquitto"]
fn groups_and_wildcards_are_refused_on_a_broker_that_lacks_them() {
    let (gateway, topic) = (gateway(&with_connack(&url(), lack_features), ""), unique("terms"));
    for (query, cause) in [("topic=a&group=g", "shared subscriptions"), ("topic=a/%23", "wildcard")] {
        let response = gateway.get(&format!("/events?{query}&duration=1")).send();
        assert!(response.expect_error(400, "bad_request").contains(cause), "{response:?}");
    }
    let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
    publish(&gateway, &topic, 0..1);
    expect_events(&mut subscriber, 0..1);
}

/// Mosquitto does so under `max_keepalive` from 2.0.12 on, which is later than Debian's.
#[test]
#[ignore = "needs Mosquitto"]
fn a_broker_that_refuses_a_long_keep_alive_is_asked_for_a_short_one() {
    let url = with_connack(&url(), |connect, connack| {
        if u16::from_be_bytes([connect[10], connect[11]]) > 10 {
            connack[3] = 2;
        }
    });
    let (gateway, topic) = (gateway(&format!("{url}?version=3"), ""), unique("terms"));
    let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
    publish(&gateway, &topic, 0..1);
    expect_events(&mut subscriber, 0..1);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_refused_unsubscribe_fails_its_command_and_changes_nothing() {
    let server = Server::start_with("mqtt", &[("TEST_MQTT_REFUSE_UNSUBSCRIBE", "true")]);
    let gateway = gateway(&server.url(), "");
    let mut subscriber = gateway.subscribe(Transport::WebSocket, "/events?topics=a,b&control=true");
    let answer = subscriber.command(&json!({"unsubscribe": {"topics": ["a"]}}));
    assert!(description(&answer).contains("not authorized"), "{answer}");
    publish(&gateway, "a", 0..1);
    expect_events(&mut subscriber, 0..1);
}
