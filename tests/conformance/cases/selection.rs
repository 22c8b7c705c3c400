//! What a subscription reads: names, patterns and partitions.

use std::time::Duration;

use serde_json::json;
use testkit::{Polled, eventually, expect_events, sorted, unique};

use crate::case::{Case, case};
use crate::fixture::Usage;
use crate::rig::{QUIET, Rig};

pub fn cases() -> Vec<Case> {
    vec![
        case!(several_topics_are_read_together),
        case!(a_missing_topic_is_awaited_or_refused),
        Case::new("a_pattern_reads_present_and_later_topics", |rig| pattern(rig, "")).when(|broker| broker.patterns),
        Case::new("a_pattern_works_in_a_group", |rig| pattern(rig, &unique("group")))
            .once()
            .when(|broker| broker.patterns),
        case!(a_pattern_stays_within_allowed_topics).once().when(|broker| broker.patterns),
        case!(each_partition_is_read_alone).when(|broker| broker.partitions),
        case!(partitions_stand_beside_topics).once().when(|broker| broker.partitions),
    ]
}

fn several_topics_are_read_together(rig: &Rig) {
    let [first, second] = [(); 2].map(|()| rig.topic(&unique("suite")));
    let mut subscriber =
        rig.gateway.subscribe(rig.transport, &format!("/events?topics={},{}", first.name, second.name));
    rig.publish(&first, 0..3);
    rig.publish(&second, 3..6);
    assert_eq!(sorted(&subscriber.events(6)), [0, 1, 2, 3, 4, 5]);
}

fn a_missing_topic_is_awaited_or_refused(rig: &Rig) {
    let name = unique("suite");
    let target = format!("/events?topic={name}");
    let subscribed = rig.gateway.get(&target).try_subscribe(rig.transport);
    if rig.fixture.refuses_missing_topic() {
        let description = subscribed.expect_err("a refusal").expect_error(502, "consume_error");
        return assert!(description.contains(&name), "{description}");
    }
    let mut subscriber = subscribed.expect("a subscription");
    rig.gateway.publish_all(&target, (0..6).map(|number| json!({"n": number})));
    assert_eq!(sorted(&subscriber.events(6)), [0, 1, 2, 3, 4, 5]);
}

/// An empty `group` counts as not given.
fn pattern(rig: &Rig, group: &str) {
    let stem = unique("suite");
    let [present, longer] = ["a", "ab"].map(|suffix| rig.topic(&format!("{stem}-{suffix}")));
    rig.publish(&present, 100..101);
    let request = rig.gateway.get("/events").option("pattern", format!("{stem}-[a-z]")).option("group", group);
    let mut subscriber = request.subscribe(rig.transport);
    rig.publish(&longer, 200..201);
    rig.publish(&present, 0..2);
    assert_eq!(sorted(&subscriber.events(2)), [0, 1]);

    let later = rig.topic(&format!("{stem}-b"));
    rig.publish(&later, 2..5);
    expect_events(&mut subscriber, 2..5);
    rig.expect_nothing_more(&mut subscriber, &present);
}

fn a_pattern_stays_within_allowed_topics(rig: &Rig) {
    let stem = unique("suite");
    let topics = |age: &str| ["secret", "allowed"].map(|kind| rig.topic(&format!("{stem}-{age}-{kind}")));
    let [secret, allowed] = topics("present");
    let mut subscriber = rig.gateway.get("/scoped").option("pattern", format!("{stem}.*")).subscribe(rig.transport);
    let [later_secret, later_allowed] = topics("later");
    rig.publish(&secret, 100..101);
    rig.publish(&later_secret, 200..201);
    rig.publish(&later_allowed, 0..1);
    expect_events(&mut subscriber, 0..1);
    rig.expect_nothing_more(&mut subscriber, &allowed);
}

fn each_partition_is_read_alone(rig: &Rig) {
    const COUNT: usize = 30;
    let place = rig.partitioned_place(Usage::Broadcast);
    let subscribe = |list: &str| rig.gateway.get("/events").option("partitions", list).subscribe(rig.transport);
    let mut readers = [subscribe(&format!("{}:1", place.name)), subscribe(&format!("{0}:0,{0}:2", place.name))];
    rig.publish_keyed(&place, 0..COUNT as u64);
    let mut shares = [Vec::new(), Vec::new()];
    eventually("the readers have every event between them", || {
        for (reader, share) in readers.iter_mut().zip(&mut shares) {
            while let Polled::Ready(message) = reader.poll_message(Duration::from_millis(20)) {
                share.push(message.json());
            }
        }
        shares.iter().map(Vec::len).sum::<usize>() >= COUNT
    });
    assert!(shares.iter().all(|share| !share.is_empty()), "one reader got everything");
    assert_eq!(sorted(&shares.concat()), Vec::from_iter(0..COUNT as u64));
    readers.iter_mut().for_each(|reader| reader.expect_silence(QUIET));
}

fn partitions_stand_beside_topics(rig: &Rig) {
    let (parted, whole) = (rig.partitioned_place(Usage::Broadcast), rig.place(Usage::Broadcast));
    let target = format!("/events?topics={}&partitions={1}:0,{1}:1,{1}:2", whole.name, parted.name);
    let mut subscriber = rig.gateway.subscribe(rig.transport, &target);
    rig.publish_keyed(&parted, 0..6);
    rig.publish(&whole, 6..9);
    assert_eq!(sorted(&subscriber.events(9)), Vec::from_iter(0..9));
}
