//! The four subscription types, and where a group starts.

use std::collections::BTreeSet;
use std::thread;

use serde_json::{Value, json};
use testkit::{Polled, Subscriber, Transport, eventually, eventually_some, expect_events, numbers, sorted, unique};

use crate::{
    ADMIN, QUIET, gateway, gateway_in, namespace_with, namespace_without_auto_creation, partitioned, publish, stats,
    subscribe, unload,
};

/// Reads from all members until they have `count` events between them.
fn gather(members: &mut [Subscriber], count: usize) -> Vec<Vec<Value>> {
    let mut shares = vec![Vec::new(); members.len()];
    eventually("the members have every event", || {
        for (member, share) in members.iter_mut().zip(&mut shares) {
            while let Polled::Ready(frame) = member.poll_message(QUIET / 10) {
                share.push(frame.json());
            }
        }
        shares.iter().map(Vec::len).sum::<usize>() >= count
    });
    shares
}

fn next_millisecond() -> i64 {
    let now = || chrono::Utc::now().timestamp_millis();
    let before = now();
    eventually_some("the clock has moved", || Some(now()).filter(|&time| time > before))
}

#[test]
#[ignore = "needs Pulsar"]
fn a_second_exclusive_member_or_another_type_is_refused() {
    let (gateway, topic) = (gateway(), unique("exclusive"));
    let _holder = subscribe(&gateway, &topic, "group=g&subscription_type=exclusive");
    for kind in ["exclusive", "shared"] {
        let response = gateway.get(&format!("/events/{topic}?group=g&subscription_type={kind}")).send();
        assert!(response.expect_error(502, "consume_error").contains("ConsumerBusy"));
    }
    let response = gateway.get(&format!("/events/{topic}?subscription_type=shared")).send();
    assert!(response.expect_error(400, "bad_request").contains("subscription_type"));
}

#[test]
#[ignore = "needs Pulsar"]
fn a_failover_member_stands_by_and_takes_over() {
    let (gateway, topic) = (gateway(), unique("failover"));
    let mut members = Vec::from([0, 1].map(|_| subscribe(&gateway, &topic, "group=g&subscription_type=failover")));
    publish(&gateway, &topic, 0..10);
    let shares = gather(&mut members, 10);
    let active = shares.iter().position(|share| share.len() == 10).expect("one member has them all");
    eventually("they are acknowledged", || stats(&topic)["subscriptions"]["g"]["msgBacklog"] == 0);
    members.remove(active).close();
    eventually("it has left", || stats(&topic)["subscriptions"]["g"]["consumers"][1].is_null());
    publish(&gateway, &topic, 10..20);
    expect_events(&mut members[0], 10..20);
}

#[test]
#[ignore = "needs Pulsar"]
fn key_shared_members_each_get_whole_keys_in_order() {
    let (gateway, topic) = (gateway(), unique("key-shared"));
    let mut members = [0, 1].map(|_| subscribe(&gateway, &topic, "group=g&subscription_type=key_shared"));
    let event = |n: u64| {
        let key = format!("key-{}", n % 40);
        json!({"specversion": "1.0", "id": n.to_string(), "source": "/", "type": "t", "partitionkey": key, "data": {"n": n}})
    };
    gateway.publish_all(&format!("/events/{topic}"), (0..200).map(event));
    let shares = Vec::from_iter(gather(&mut members, 200).iter().map(|share| numbers(share)));
    for share in &shares {
        let keys = BTreeSet::from_iter(share.iter().map(|n| n % 40));
        assert!(!keys.is_empty());
        for key in keys {
            assert!(share.iter().copied().filter(|n| n % 40 == key).eq((key..200).step_by(40)), "{shares:?}");
        }
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_time_places_a_new_group_and_leaves_an_old_one_and_no_cursor() {
    let (gateway, topic) = (gateway(), unique("time"));
    publish(&gateway, &topic, 0..3);
    let time = next_millisecond();
    publish(&gateway, &topic, 3..6);
    let take = |options: &str| numbers(&subscribe(&gateway, &topic, &format!("take=1&{options}")).rest());

    assert_eq!(take("group=old&from=earliest"), [0]);
    for (options, first) in [("", 3), ("group=new", 3), ("group=new", 4), ("group=old", 1)] {
        assert_eq!(take(&format!("{options}&from_timestamp={time}")), [first], "{options}");
    }
    eventually("nothing is left", || ADMIN.held(&topic).is_empty());
}

#[test]
#[ignore = "needs Pulsar"]
fn a_time_is_exact_while_events_keep_coming() {
    let (gateway, topic) = (gateway(), unique("traffic"));
    let mut next = 0;
    for group in ["", "group=a", "", "group=b&subscription_type=exclusive", ""] {
        let (first, options) = (next, format!("{group}&from_timestamp={}&take=20", next_millisecond()));
        thread::scope(|scope| {
            let reader = scope.spawn(|| numbers(&subscribe(&gateway, &topic, &options).rest()));
            while !reader.is_finished() {
                publish(&gateway, &topic, next..next + 5);
                next += 5;
            }
            assert_eq!(reader.join().unwrap(), Vec::from_iter(first..first + 20), "{options}");
        });
    }
    eventually("nothing is left", || ADMIN.held(&topic).is_empty());
}

#[test]
#[ignore = "needs Pulsar"]
fn a_time_leaves_the_backlog_of_a_group_that_stands_before_all_that_is_kept() {
    let (gateway, topic) = (gateway(), unique("backlog"));
    let mut member = subscribe(&gateway, &topic, "group=g&take=2");
    publish(&gateway, &topic, 0..2);
    assert_eq!(numbers(&member.rest()), [0, 1]);
    let closed = ADMIN.ledgers(&topic)[0];
    unload(&topic);
    publish(&gateway, &topic, 2..5);
    eventually("what is acknowledged is trimmed", || {
        ADMIN.topic("POST", &format!("{topic}/trim"), &Value::Null);
        !ADMIN.ledgers(&topic).contains(&closed)
    });
    let time = next_millisecond();
    publish(&gateway, &topic, 5..6);
    expect_events(&mut subscribe(&gateway, &topic, &format!("group=g&from_timestamp={time}")), 2..6);
}

#[test]
#[ignore = "needs Pulsar"]
fn members_that_start_together_make_one_durable_group_at_the_end() {
    let (gateways, topic) = ([gateway(), gateway()], unique("together"));
    partitioned(&topic, 4);
    publish(&gateways[0], &topic, 100..108);
    for (group, first) in [("a", 0), ("b", 8), ("c", 16)] {
        let visit = |gateway| subscribe(gateway, &topic, &format!("group={group}&duration=1")).rest();
        thread::scope(|scope| {
            for gateway in gateways.iter().cycle().take(4) {
                scope.spawn(move || assert_eq!(visit(gateway), [Value::Null; 0]));
            }
        });
        publish(&gateways[0], &topic, first..first + 8);
        for partition in (0..4).map(|index| format!("{topic}-partition-{index}")) {
            let subscription = stats(&partition)["subscriptions"][group].take();
            assert_eq!((&subscription["isDurable"], &subscription["msgBacklog"]), (&json!(true), &json!(2)));
            eventually("nothing is left", || ADMIN.held(&partition).is_empty());
        }
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_that_has_read_everything_is_still_old_on_a_new_topic() {
    let (gateway, stem) = (gateway(), unique("old"));
    let call = |options: &str| gateway.subscribe(Transport::Ndjson, &format!("/events?group=g&{options}"));
    assert_eq!(call(&format!("topic={stem}-m&duration=1")).rest(), [Value::Null; 0]);
    publish(&gateway, &format!("{stem}-a"), 0..2);
    publish(&gateway, &format!("{stem}-z"), 2..4);
    assert_eq!(sorted(&call(&format!("pattern={stem}-.")).events(4)), [0, 1, 2, 3]);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_that_began_before_any_match_is_remembered_with_its_pattern() {
    let plain = json!({"allowAutoTopicCreation": true, "topicType": "non-partitioned"});
    let split = json!({"allowAutoTopicCreation": true, "topicType": "partitioned", "defaultNumPartitions": 2});
    for policy in [plain, split] {
        let gateway = gateway_in(&namespace_with("autoTopicCreation", &policy));
        let call = |options: &str| gateway.subscribe(Transport::Ndjson, &format!("/events?group=g&{options}"));
        assert_eq!(call("pattern=a.*&duration=1").rest(), [Value::Null; 0]);
        publish(&gateway, "a1", 0..4);
        publish(&gateway, "b1", 4..6);
        assert_eq!(sorted(&call("pattern=a.*").events(4)), [0, 1, 2, 3]);
        let mut stranger = call("pattern=b.*");
        publish(&gateway, "b1", 6..8);
        assert_eq!(sorted(&stranger.events(2)), [6, 7]);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_that_nothing_can_remember_must_start_at_the_first_event() {
    let gateway = gateway_in(&namespace_without_auto_creation());
    let request = gateway.get("/events?group=g&pattern=a.*&duration=1");
    assert!(request.clone().send().expect_error(400, "bad_request").contains("from=earliest"));
    assert_eq!(request.option("from", "earliest").subscribe(Transport::Ndjson).rest(), [Value::Null; 0]);
}
