//! Topics move between brokers, and links break: subscribers see no gap and no repeat.

use std::thread;

use serde_json::json;
use testkit::{Gateway, Relay, eventually, expect_events, numbers, required_env, unique};

use crate::{QUIET, gateway, gateway_with, publish, publish_batches, retained_topic, stats, subscribe, unload};

fn through_a_relay() -> (Relay, Gateway) {
    let (relay, url) = Relay::for_url(&required_env("TEST_PULSAR_URL"));
    let gateway = gateway_with(&url, "single_broker = true");
    gateway.wait_ready();
    (relay, gateway)
}

#[test]
#[ignore = "needs Pulsar"]
fn unloads_under_traffic_cause_no_gap_and_repeat_only_in_groups() {
    let (gateway, topic) = (gateway(), retained_topic());
    let options = ["", "group=shared&delivery=at-least-once", "group=one&subscription_type=exclusive"];
    let subscribers = options.map(|options| subscribe(&gateway, &topic, options));
    let mut results = Vec::new();
    thread::scope(|scope| {
        let unloads = scope.spawn(|| {
            (0..3).for_each(|_| {
                eventually("more is stored", || stats(&topic)["msgInCounter"].as_u64() > Some(100));
                unload(&topic);
            })
        });
        while !unloads.is_finished() {
            let values = Vec::from_iter((results.len()..results.len() + 50).map(|n| json!({"n": n})));
            results.extend(gateway.post(&format!("/events?topic={topic}")).ndjson(&values).send().lines());
        }
    });
    let last = results.len() as u64;
    eventually("the last event is stored", || {
        gateway.post(&format!("/events?topic={topic}")).json(&json!({"n": last})).send().status == 200
    });

    for (mut subscriber, options) in subscribers.into_iter().zip(options) {
        let mut read = Vec::from_iter((0..).map(|_| numbers(&[subscriber.event()])[0]).take_while(|&n| n != last));
        if options.starts_with("group") {
            // After a move, Pulsar can send a group again what it had acknowledged just before.
            let mut seen = std::collections::BTreeSet::new();
            read.retain(|&n| seen.insert(n));
        }
        assert!(read.is_sorted_by(|a, b| a < b), "{options}: a repeat or a change of order in {read:?}");
        for (n, result) in results.iter().enumerate().filter(|(_, result)| result["maybe_published"] != true) {
            assert_eq!(result["published"], read.binary_search(&(n as u64)).is_ok(), "{options}: {n} had {result}");
        }
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn open_events_stay_open_over_an_unload() {
    let (gateway, topic) = (gateway(), unique("open"));
    publish_batches(&topic, 0..6, 3);
    let mut member = subscribe(&gateway, &topic, "group=g&from=earliest&acks=client");
    let events = expect_events(&mut member, 0..6);
    member.ack(&events[1]);
    unload(&topic);
    publish(&gateway, &topic, 6..7);
    let later = expect_events(&mut member, 6..7);
    member.expect_silence(QUIET);
    member.ack_all(&[&events[..1], &events[2..], &later].concat());
    eventually("all are acknowledged", || stats(&topic)["subscriptions"]["g"]["msgBacklog"] == 0);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_broken_link_is_mended_with_what_came_meanwhile() {
    let ((relay, cut_off), direct, topic) = (through_a_relay(), gateway(), unique("mend"));
    let mut silent_so_far = subscribe(&cut_off, &topic, "");
    relay.cut();
    publish(&direct, &topic, 0..5);
    relay.heal();
    expect_events(&mut silent_so_far, 0..5);
    silent_so_far.expect_silence(QUIET);
}

#[test]
#[ignore = "needs Pulsar"]
fn acknowledgements_that_the_broker_never_got_are_sent_again() {
    let ((relay, gateway), topic) = (through_a_relay(), unique("lost-acks"));
    let mut member = subscribe(&gateway, &topic, "group=g&acks=client");
    publish(&gateway, &topic, 0..5);
    let events = expect_events(&mut member, 0..5);
    relay.stall();
    member.ack_all(&events);
    gateway.wait_not_ready();
    relay.cut();
    assert_eq!(stats(&topic)["subscriptions"]["g"]["msgBacklog"], 5);
    relay.heal();
    eventually("all are acknowledged", || stats(&topic)["subscriptions"]["g"]["msgBacklog"] == 0);
    member.expect_silence(QUIET);
}

#[test]
#[ignore = "needs Pulsar"]
fn an_unanswered_event_is_unknown_and_is_not_sent_again() {
    let ((relay, gateway), topic) = (through_a_relay(), unique("unknown"));
    publish(&gateway, &topic, 0..1);
    relay.stall_replies();
    let result = thread::scope(|scope| {
        let call = scope.spawn(|| gateway.post(&format!("/events?topic={topic}")).json(&json!({"n": 1})).send());
        eventually("the broker has it", || stats(&topic)["msgInCounter"] == 2);
        relay.cut();
        call.join().unwrap().json()
    });
    assert_eq!((&result["published"], &result["maybe_published"]), (&json!(false), &json!(true)), "{result}");
    relay.heal();
    eventually("the gateway publishes again", || {
        gateway.post(&format!("/events?topic={topic}")).json(&json!({"n": 2})).send().status == 200
    });
    expect_events(&mut subscribe(&gateway, &topic, "from=earliest"), 0..3);
}

#[test]
#[ignore = "needs Pulsar"]
fn an_event_that_waits_out_a_broken_link_is_not_overtaken() {
    let ((relay, gateway), topic) = (through_a_relay(), unique("overtaken"));
    // Only a link that has lasted a second is tried again at once.
    thread::sleep(3 * QUIET);
    let mut upload = gateway.post(&format!("/events?topic={topic}")).content_type("application/x-ndjson").chunked();
    relay.stall_replies();
    for n in 0..400 {
        upload.write_chunk(format!("{}\n", json!({"n": n})));
        thread::sleep(QUIET / 200);
        if n == 50 {
            relay.cut();
            relay.heal();
        }
    }
    upload.finish();
    let results = upload.read_response().lines();
    let ids = results.iter().filter_map(|result| result["details"]["message_id"].as_str());
    let places = Vec::from_iter(ids.map(|id| Vec::from_iter(id.split(':').map(|part| part.parse::<i64>().unwrap()))));
    assert!(!places.is_empty() && places.is_sorted(), "{places:?}");
}
