//! A member's share of a group's events does not go with it.

use testkit::{Gateway, Subscriber, Transport, expect_events, sorted, unique};

use crate::{gateway, publish, url};

/// It is dealt its share, and sends nothing of it: its batch never fills.
fn hoarder(gateway: &Gateway, target: &str) -> Subscriber {
    gateway.subscribe(Transport::Ndjson, &format!("{target}&max_batch_records=1000&batch_timeout=600000"))
}

#[test]
#[ignore = "needs Mosquitto"]
fn take_is_refused() {
    let response = gateway(&url(), "").get("/events?topic=a&group=g&take=1").send();
    assert!(response.expect_error(400, "bad_request").contains("`take`"));
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_a_departing_member_has_not_sent_goes_to_another_of_its_group() {
    let (gateway, topic) = (gateway(&url(), ""), unique("groups"));
    let target = |group| format!("/events?topic={topic}/%23&group={group}");
    let [mut staying, mut outsider] = ["g", "h"].map(|group| gateway.subscribe(Transport::Ndjson, &target(group)));
    let leaving = [(); 2].map(|()| hoarder(&gateway, &target("g")));
    publish(&gateway, &format!("{topic}/a"), 0..99);
    let mut events = staying.events(33);
    drop(leaving);
    events.extend(staying.events(66));
    assert_eq!(sorted(&events), Vec::from_iter(0..99));
    publish(&gateway, &format!("{topic}/a"), 99..100);
    expect_events(&mut staying, 99..100);
    expect_events(&mut outsider, 0..100);
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_no_member_is_left_for_is_logged() {
    let (gateway, topic) = (gateway(&url(), ""), unique("groups"));
    let last = hoarder(&gateway, &format!("/events?topic={topic}&group=g"));
    publish(&gateway, &topic, 0..7);
    drop(last);
    gateway.wait_for_log("lost=7");
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_member_whose_gateway_has_crashed_is_dealt_nothing() {
    let ([mut crashing, surviving], topic) = ([(); 2].map(|()| gateway(&url(), "")), unique("groups"));
    let target = format!("/events?topic={topic}&group=g");
    let _lost = crashing.subscribe(Transport::Ndjson, &target);
    crashing.kill();
    let mut member = surviving.subscribe(Transport::Ndjson, &target);
    publish(&surviving, &topic, 0..20);
    expect_events(&mut member, 0..20);
}
