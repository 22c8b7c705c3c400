use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use testkit::{Transport, number, required_env, unique};

use crate::{expect_feeds, gateway, publish_numbers};

const EVENTS: u64 = 3000;

/// Feeds interleave the partitions differently, so a token from one lies astride the blocks of another.
#[test]
#[ignore = "needs Kafka"]
fn subscribers_who_hop_between_gateways_under_traffic_see_each_event_once() {
    let url = required_env("TEST_KAFKA_URL");
    let gateways = ["[limits]\nconsumer_buffer_bytes = 32768", ""].map(|limits| gateway(&url, "", limits));
    let target = format!("/events/{}", unique("hop"));
    publish_numbers(&gateways[0], &target, 0..1, 0);
    let _keep_live_feeds = gateways.each_ref().map(|gateway| gateway.subscribe(Transport::Ndjson, &target));
    let first = || gateways[0].subscribe(Transport::Sse, &target);
    let hoppers = [first(), first(), first()];
    let has_failed = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for (mut subscriber, seed) in hoppers.into_iter().zip(0..) {
            let (gateways, target, has_failed) = (&gateways, &target, &has_failed);
            scope.spawn(move || {
                let mut random = StdRng::seed_from_u64(seed);
                let mut next_offsets = BTreeMap::new();
                let mut seen = Vec::new();
                while (seen.len() as u64) < EVENTS {
                    let event = subscriber.event();
                    let offset: u64 = event["kafkaoffset"].as_str().unwrap().parse().unwrap();
                    let expected = next_offsets.insert(event["kafkapartition"].to_string(), offset + 1);
                    has_failed.fetch_or(expected.is_some_and(|expected| expected != offset), Ordering::Relaxed);
                    seen.push(number(&event));
                    if random.random_ratio(1, 200) {
                        let request = gateways[random.random_range(0..2)].get(target);
                        subscriber = request
                            .header("Last-Event-ID", subscriber.last_event_id().unwrap())
                            .subscribe(Transport::Sse);
                    }
                }
                seen.sort_unstable();
                assert!(seen.into_iter().eq(1..=EVENTS), "seed {seed}");
            });
        }
        for round in 0..EVENTS / 30 {
            let events = (1 + round * 30..=(round + 1) * 30).map(|n| {
                serde_json::json!({
                    "specversion": "1.0", "id": n.to_string(), "source": "/test", "type": "hop",
                    "partitionkey": n.to_string(), "data": { "n": n }
                })
            });
            gateways[1].publish_all(&target, events);
        }
    });
    assert!(!has_failed.into_inner(), "a partition was out of order");
    expect_feeds(&gateways[1], 1);
}
