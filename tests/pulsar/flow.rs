//! What is fetched ahead is bounded, and never in the way of acknowledgements.

use serde_json::json;
use testkit::{eventually, expect_events, numbers, required_env, unique};

use crate::{ADMIN, gateway, gateway_with, publish, stats, subscribe};

#[test]
#[ignore = "needs Pulsar"]
fn taking_a_few_of_many_asks_for_no_more_and_leaves_the_rest() {
    let (gateway, topic) = (gateway(), unique("few"));
    publish(&gateway, &topic, 0..3000);
    assert_eq!(numbers(&subscribe(&gateway, &topic, "group=g&from=earliest&take=5").rest()), [0, 1, 2, 3, 4]);
    let group = stats(&topic)["subscriptions"]["g"].take();
    assert_eq!((&group["msgBacklog"], &group["msgOutCounter"]), (&json!(2995), &json!(5)));
    assert_eq!(ADMIN.held(&topic), [""; 0]);
}

#[test]
#[ignore = "needs Pulsar"]
fn large_events_after_small_ones_neither_pile_up_nor_go_missing() {
    const LARGE: u64 = 150;
    let (publisher, topic) = (gateway(), unique("stalled"));
    // Each has a gateway of its own, whose memory is measured.
    let mut stalled = ["", "group=g&"].map(|group| {
        let gateway = gateway_with(&required_env("TEST_PULSAR_URL"), "[limits]\nconsumer_buffer_bytes = 2097152");
        gateway.wait_ready();
        let subscriber = subscribe(
            &gateway,
            &topic,
            &format!("{group}acks=client&max_in_flight=200&prefetch=1000&ack_timeout=600000"),
        );
        (gateway, subscriber)
    });
    publish(&publisher, &topic, 0..200);
    let open = stalled
        .each_mut()
        .map(|(gateway, subscriber)| (expect_events(subscriber, 0..200), gateway.memory_kib("VmRSS")));

    let pad = "x".repeat(256 << 10);
    publisher.publish_all(&format!("/events/{topic}"), (200..200 + LARGE).map(|n| json!({"n": n, "pad": pad})));
    eventually("the broker has sent them all", || stats(&topic)["msgOutCounter"] == 2 * (200 + LARGE));
    for ((gateway, subscriber), (events, before_kib)) in stalled.iter_mut().zip(open) {
        let grown_mib = gateway.memory_kib("VmRSS").saturating_sub(before_kib) >> 10;
        assert!(grown_mib < 20, "it grew by {grown_mib} MiB");
        subscriber.ack_all(&events);
        for n in 200..200 + LARGE {
            let event = expect_events(subscriber, n..n + 1);
            subscriber.ack_all(&event);
        }
    }
}
