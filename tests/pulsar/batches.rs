//! A producer's batch is one entry on the broker, and its messages are still events of their own.

use serde_json::json;
use testkit::{Transport, eventually, expect_events, numbers, unique};

use crate::{QUIET, gateway, publish_batches, stats, subscribe};

const TYPES: [&str; 4] = ["shared", "exclusive", "failover", "key_shared"];

#[test]
#[ignore = "needs Pulsar"]
fn acknowledging_some_of_a_batch_keeps_the_others() {
    let (gateway, topic) = (gateway(), unique("partial"));
    publish_batches(&topic, 0..70, 70);
    for kind in TYPES {
        let group = format!("group={kind}&subscription_type={kind}&from=earliest");
        let mut member = subscribe(&gateway, &topic, &format!("{group}&acks=client"));
        let mut events = expect_events(&mut member, 0..70);
        events.retain(|event| ![json!(3), json!(63), json!(69)].contains(&event["data"]["n"]));
        events.reverse();
        member.ack_all(&events);
        member.close();
        eventually("it has left", || stats(&topic)["subscriptions"][kind]["consumers"] == json!([]));
        assert_eq!(numbers(&subscribe(&gateway, &topic, &format!("{group}&take=3")).rest()), [3, 63, 69], "{kind}");
        assert_eq!(stats(&topic)["subscriptions"][kind]["msgBacklog"], 0, "{kind}");
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_nack_repeats_one_message_and_not_its_batch() {
    let (gateway, topic) = (gateway(), unique("nack"));
    publish_batches(&topic, 0..6, 3);
    for kind in TYPES {
        let options = format!("group={kind}&subscription_type={kind}&from=earliest&acks=client");
        let mut member = subscribe(&gateway, &topic, &options);
        let events = expect_events(&mut member, 0..6);
        member.nack(&events[1]);
        expect_events(&mut member, 1..2);
        member.expect_silence(QUIET);
        member.ack_all(&events);
        eventually("all are acknowledged", || stats(&topic)["subscriptions"][kind]["msgBacklog"] == 0);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn take_runs_on_to_the_end_of_a_batch_only_in_a_group() {
    let (gateway, topic) = (gateway(), unique("take"));
    publish_batches(&topic, 0..12, 4);
    let take = |options: &str| numbers(&subscribe(&gateway, &topic, &format!("from=earliest&{options}")).rest());
    assert_eq!(take("take=5"), [0, 1, 2, 3, 4]);
    assert_eq!(take("group=g&take=5"), [0, 1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(take("group=g&take=4"), [8, 9, 10, 11]);
}

#[test]
#[ignore = "needs Pulsar"]
fn another_gateway_resumes_exactly_inside_a_batch() {
    let (first, second, topic) = (gateway(), gateway(), unique("resume"));
    publish_batches(&topic, 0..9, 4);
    let events = subscribe(&first, &topic, "from=earliest&positions=true&take=8").rest();
    for (index, event) in events.iter().enumerate() {
        let request = second.get(&format!("/events/{topic}")).option("after", event["position"].as_str().unwrap());
        expect_events(&mut request.subscribe(Transport::Ndjson), index as u64 + 1..9);
    }
}
