//! Anycast, named queues, and what a consumer takes from them.

use serde_json::json;
use testkit::{End, Relay, eventually, expect_events, numbers, required_env, unique};

use crate::{JMS, QUIET, count, gateway, gateway_with, publish, refusal, subscribe};

#[test]
#[ignore = "needs Artemis"]
fn a_new_queue_keeps_what_is_sent_before_its_first_consumer() {
    let gateway = gateway();
    for form in ["queue=", "routing_type=anycast&address="] {
        let name = unique("anycast");
        let results = publish(&gateway, &format!("{form}{name}"), 0..4);
        assert_eq!(results[0]["details"]["routing_type"], "anycast");
        // Two at once, who must not share a feed.
        let mut first = subscribe(&gateway, &format!("{form}{name}&take=2"));
        let mut second = subscribe(&gateway, &format!("{form}{name}&take=2"));
        let mut all = numbers(&[first.rest(), second.rest()].concat());
        all.sort_unstable();
        assert_eq!(all, [0, 1, 2, 3]);
    }
}

#[test]
#[ignore = "needs Artemis"]
fn a_full_name_reaches_that_queue_alone_whatever_its_type() {
    let gateway = gateway();
    for routing in ["ANYCAST", "MULTICAST"] {
        let address = unique("full");
        for queue in ["a", "b"] {
            let queue = json!({"name": format!("{address}-{queue}"), "address": address, "routing-type": routing});
            JMS.manage("createQueue", &json!([queue.to_string()]));
        }
        for form in ["topic", "queue"] {
            publish(&gateway, &format!("{form}={address}::{address}-b"), 0..2);
            let events = subscribe(&gateway, &format!("{form}={address}::{address}-b&take=2&duration=20000")).rest();
            assert_eq!(numbers(&events), [0, 1], "{form} to {routing}");
            assert_eq!([&events[0]["artemisaddress"], &events[0]["artemisqueue"]], [&address, &format!("{address}-b")]);
        }
        subscribe(&gateway, &format!("topic={address}::{address}-a")).expect_silence(QUIET);
    }
}

#[test]
#[ignore = "needs Artemis"]
fn take_holds_no_more_than_it_needs() {
    let (gateway, queue) = (gateway(), unique("credit"));
    let (relay, url) = Relay::for_url(&required_env("TEST_ARTEMIS_URL"));
    let behind_relay = gateway_with(&url, "");
    behind_relay.wait_ready();
    let mut taker = subscribe(&behind_relay, &format!("queue={queue}&take=4"));
    publish(&gateway, &format!("queue={queue}"), 0..1);
    expect_events(&mut taker, 0..1);
    eventually("the first is acknowledged", || count(&queue, "messageCount") == 0);
    // What the broker sends now stays on its way, where the admin view counts it.
    relay.stall_replies();
    publish(&gateway, &format!("queue={queue}"), 1..50);
    eventually("the broker has used its credit", || count(&queue, "deliveringCount") >= 3);
    assert_eq!(count(&queue, "deliveringCount"), 3);
}

#[test]
#[ignore = "needs Artemis"]
fn what_was_only_fetched_ahead_returns_uncounted_and_a_nack_counts() {
    let (gateway, queue) = (gateway(), unique("counts"));
    publish(&gateway, &format!("queue={queue}"), 0..15);
    // More rounds than the ten attempts after which the broker gives a message up.
    for number in 0..14 {
        let mut worker = subscribe(&gateway, &format!("queue={queue}&acks=next"));
        let event = expect_events(&mut worker, number..number + 1).remove(0);
        assert_eq!(event["artemisdeliverycount"], "1");
        eventually("the rest is fetched ahead", || count(&queue, "deliveringCount") == 15 - number);
        worker.ack(&event);
        worker.close();
        eventually("the consumer is gone", || JMS.held(&queue).is_empty());
    }
    let mut worker = subscribe(&gateway, &format!("queue={queue}&acks=client"));
    let event = worker.event();
    worker.nack(&event);
    assert_eq!(expect_events(&mut worker, 14..15)[0]["artemisdeliverycount"], "2");
}

#[test]
#[ignore = "needs Artemis"]
fn short_calls_on_two_long_queues_get_to_both() {
    let (gateway, first, second) = (gateway(), unique("a-turns"), unique("b-turns"));
    publish(&gateway, &format!("queue={first}"), 0..50);
    publish(&gateway, &format!("queue={second}"), 100..150);
    let query = format!("topics={first},{second}&routing_type=anycast&take=1");
    let mut taken = (0..40).map(|_| subscribe(&gateway, &query).rest().remove(0));
    let first_queue = taken.next().expect("an event")["artemisqueue"].clone();
    let other = taken.find(|event| event["artemisqueue"] != first_queue).expect("the other queue has a turn");
    assert_eq!(other["artemisdeliverycount"], "1");
}

#[test]
#[ignore = "needs Artemis"]
fn an_event_of_a_queue_that_was_left_can_still_be_acknowledged() {
    let (gateway, queue) = (gateway(), unique("left"));
    publish(&gateway, &format!("queue={queue}"), 0..2);
    let mut worker = subscribe(&gateway, &format!("topic={queue}&routing_type=anycast&acks=client"));
    let events = expect_events(&mut worker, 0..2);
    worker.command_ok(&json!({"unsubscribe": {"topics": [queue]}}));
    worker.ack(&events[0]);
    worker.nack(&events[1]);
    eventually("the consumer is gone", || JMS.held(&queue).is_empty());
    let mut successor = subscribe(&gateway, &format!("queue={queue}"));
    expect_events(&mut successor, 1..2);
    successor.expect_silence(QUIET);
}

#[test]
#[ignore = "needs Artemis"]
fn a_refused_address_leaves_the_others_as_they_were() {
    let (gateway, kept, passing) = (gateway(), unique("a-kept"), unique("a-passing"));
    let reason = refusal(&gateway, &format!("topics={passing},declared.no")).expect_error(502, "consume_error");
    assert!(reason.contains("declared.no"), "{reason}");
    let mut subscriber = subscribe(&gateway, &format!("topic={kept}&control=true"));
    for _ in 0..15 {
        let answer = subscriber.command(&json!({"subscribe": {"topics": [passing, "declared.no"]}}));
        assert_eq!(answer["error"], "consume_error", "{answer}");
    }
    eventually("no temporary queue is left", || JMS.held(&passing).is_empty());
    publish(&gateway, &format!("topic={kept}"), 0..2);
    expect_events(&mut subscriber, 0..2);
}

#[test]
#[ignore = "needs Artemis"]
fn a_deleted_queue_ends_its_stream_with_an_error_and_publishing_makes_it_anew() {
    let (gateway, queue) = (gateway(), unique("deleted"));
    let mut subscriber = subscribe(&gateway, &format!("queue={queue}"));
    publish(&gateway, &format!("queue={queue}"), 0..1);
    expect_events(&mut subscriber, 0..1);
    JMS.manage("destroyQueue", &json!([queue, true, true]));
    assert!(subscriber.message().json()["error"].is_string());
    publish(&gateway, &format!("queue={queue}"), 1..2);
    expect_events(&mut subscribe(&gateway, &format!("queue={queue}")), 1..2);
}

#[test]
#[ignore = "needs Artemis"]
fn a_queue_deleted_after_the_last_event_of_a_take_fails_the_stream() {
    let (gateway, queue) = (gateway(), unique("deleted"));
    publish(&gateway, &format!("queue={queue}"), 0..3);
    let mut worker = subscribe(&gateway, &format!("queue={queue}&acks=client&take=1"));
    let event = worker.event();
    JMS.manage("destroyQueue", &json!([queue, true, true]));
    publish(&gateway, &format!("queue={queue}"), 3..4);
    worker.ack(&event);
    let (frames, end) = worker.read_to_end();
    assert_eq!(end, End::Cut);
    let fault = frames.last().expect("an error line").json();
    assert_eq!(fault["error"], "consume_error", "{fault}");
    assert!(fault["error_description"].as_str().is_some_and(|text| text.contains(&queue)), "{fault}");
}
