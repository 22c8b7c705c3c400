//! A group is the durable queue that Core JMS would use.

use serde_json::{Value, json};
use testkit::{encode, eventually, expect_events, unique};

use crate::{JMS, QUIET, count, gateway, publish, refusal, subscribe};

#[test]
#[ignore = "needs Artemis"]
fn jms_and_the_gateway_share_a_group_whichever_made_it() {
    let gateway = gateway();
    for jms_is_first in [true, false] {
        let (topic, group, selector) = (unique("shared"), unique("billing.eu"), "JMSPriority > 3 AND a IS NULL");
        let query = format!("topic={topic}&group={group}&selector={}", encode(selector));
        let join = || JMS.ask(&json!({"listen": topic, "topic": topic, "group": group, "selector": selector}));
        if jms_is_first {
            join();
        }
        assert!(subscribe(&gateway, &format!("{query}&duration=1")).rest().is_empty());
        publish(&gateway, &format!("topic={topic}&priority=0"), 100..101);
        publish(&gateway, &format!("topic={topic}"), 0..6);
        expect_events(&mut subscribe(&gateway, &format!("{query}&take=2")), 0..2);
        if !jms_is_first {
            join();
        }
        let texts = JMS.ask(&json!({"read": topic, "count": 2})).into_iter().map(|message| message["text"].clone());
        assert_eq!(Value::from_iter(texts), json!([r#"{"n":2}"#, r#"{"n":3}"#]));
        expect_events(&mut subscribe(&gateway, &query), 4..6);
        eventually("the one queue is empty", || count(&topic, "messageCount") == 0);
    }
}

#[test]
#[ignore = "needs Artemis"]
fn a_group_outlives_an_idle_spell() {
    let (gateway, topic, witness) = (gateway(), unique("idle"), unique("witness"));
    let group = format!("topic={topic}&group={}", unique("g"));
    // The witness is a queue that its link made, which the broker deletes once it is idle and empty.
    for (reading, address) in [(&group, &topic), (&format!("topic={witness}::{witness}"), &witness)] {
        let mut subscriber = subscribe(&gateway, &format!("{reading}&take=1"));
        publish(&gateway, &format!("topic={address}"), 0..1);
        assert_eq!(subscriber.rest().len(), 1);
    }
    eventually("the witness is deleted", || JMS.list("listQueues", &witness).is_empty());
    publish(&gateway, &format!("topic={topic}"), 1..3);
    expect_events(&mut subscribe(&gateway, &group), 1..3);
}

#[test]
#[ignore = "needs Artemis"]
fn another_address_or_selector_is_refused_and_the_backlog_stays() {
    let (gateway, first, second, group) = (gateway(), unique("first"), unique("second"), unique("g"));
    let query = format!("topic={first}&group={group}");
    assert!(subscribe(&gateway, &format!("{query}&duration=1")).rest().is_empty());
    publish(&gateway, &format!("topic={first}"), 0..3);

    let reason = refusal(&gateway, &format!("topic={second}&group={group}")).expect_error(502, "consume_error");
    assert!(reason.contains("broker-wide") && reason.contains(&group), "{reason}");
    let reason = refusal(&gateway, &format!("{query}&selector=a%3D1")).expect_error(502, "consume_error");
    assert!(reason.contains("another `selector`"), "{reason}");

    let mut member = subscribe(&gateway, &format!("{query}&control=true"));
    expect_events(&mut member, 0..3);
    assert_eq!(member.command(&json!({"subscribe": {"topics": [second]}}))["error"], "bad_request");
    member.expect_silence(QUIET);
}

#[test]
#[ignore = "needs Artemis"]
fn a_group_can_read_a_wildcard() {
    let (gateway, stem) = (gateway(), unique("wild"));
    let mut member = subscribe(&gateway, &format!("topic={stem}.%23&group={stem}"));
    publish(&gateway, &format!("topic={stem}.a.b"), 0..1);
    assert_eq!(expect_events(&mut member, 0..1)[0]["artemisaddress"], format!("{stem}.a.b"));
}
