//! Solace's dialect, against an Artemis listener with Solace's prefixes. No Solace server takes part.

use serde_json::json;
use testkit::{Gateway, Relay, eventually, expect_events, required_env, unique};

use crate::{JMS, count, gateway_with, publish, subscribe};

fn gateway(url: &str) -> Gateway {
    let gateway = gateway_with(url, "");
    gateway.wait_ready();
    gateway
}

fn url() -> String {
    required_env("TEST_ARTEMIS_SOLACE_URL")
}

#[test]
#[ignore = "needs Artemis"]
fn each_place_has_a_bare_and_a_prefixed_form() {
    let (gateway, topic, queue) = (gateway(&url()), unique("a/b"), unique("q"));
    let mut subscriber = subscribe(&gateway, &format!("topic=topic://{topic}"));
    assert_eq!(publish(&gateway, &format!("topic={topic}"), 0..1)[0]["details"]["address"], format!("topic://{topic}"));
    assert_eq!(expect_events(&mut subscriber, 0..1)[0]["solaceaddress"], topic);

    assert_eq!(publish(&gateway, &format!("queue={queue}"), 0..1)[0]["details"]["address"], format!("queue://{queue}"));
    publish(&gateway, &format!("topic=queue://{queue}"), 1..2);
    assert_eq!(JMS.list("listQueues", &queue)[0]["routingType"], "ANYCAST");
    assert_eq!(expect_events(&mut subscribe(&gateway, &format!("queue={queue}")), 0..2)[0]["solacequeue"], queue);
}

#[test]
#[ignore = "needs Artemis"]
fn a_direct_message_is_not_durable_and_waits_for_no_answer() {
    let ((relay, url), queue) = (Relay::for_url(&url()), unique("direct"));
    let gateway = gateway(&url);
    publish(&gateway, &format!("queue={queue}"), 0..1);
    publish(&gateway, &format!("queue={queue}&mode=direct"), 1..2);
    relay.stall_replies();
    assert_eq!(publish(&gateway, &format!("queue={queue}&mode=direct"), 2..3)[0]["details"]["mode"], "direct");
    JMS.ask(&json!({"listen": queue, "queue": queue}));
    let messages = JMS.ask(&json!({"read": queue, "count": 3}));
    assert_eq!(Vec::from_iter(messages.iter().map(|message| &message["durable"])), [true, false, false]);
}

#[test]
#[ignore = "needs Artemis"]
fn an_endpoint_stays_however_its_member_leaves() {
    let (mut gateway, topic) = (gateway(&url()), unique("endpoint"));
    let query = format!("topic={topic}&group={topic}");
    assert!(subscribe(&gateway, &format!("{query}&duration=1")).rest().is_empty());
    publish(&gateway, &format!("topic={topic}"), 0..1);
    let mut member = subscribe(&gateway, &format!("{query}&control=true"));
    expect_events(&mut member, 0..1);
    member.command_ok(&json!({"unsubscribe": {"topics": [topic]}}));
    eventually("the member has left", || count(&topic, "consumerCount") == 0);
    publish(&gateway, &format!("topic={topic}"), 1..2);
    let mut member = subscribe(&gateway, &format!("{query}&acks=client"));
    expect_events(&mut member, 1..2);
    gateway.kill();
    expect_events(&mut subscribe(&self::gateway(&url()), &query), 1..2);
}
