//! The manual's browser feed, in Chromium, on a Kafka topic of three partitions.

use std::ops::Range;

use serde_json::json;
use testkit::manual::block;
use testkit::{Gateway, eventually, required_env, unique};

use crate::browser::Browser;
use crate::manual::aimed_at;

#[test]
#[ignore = "needs Chromium and Kafka"]
fn a_feed_shows_each_event_once_across_crashes_and_stops() {
    let (kafka, topic) = (required_env("TEST_KAFKA_URL"), unique("orders"));
    let shop = Gateway::with_broker(&kafka);
    let place = |orders: Range<usize>| {
        let target = format!("/events/{topic}?type=com.example.order.placed");
        for order in orders {
            shop.publish(&format!("{target}&partition={}", order % 3), &json!({"order": order}));
        }
    };
    // These are from before the page opened, and it must never show them.
    place(900..903);

    let mut browser = Browser::start();
    let config = block("docs/recipes.md", "toml", "/feed")
        .replace("kafka://127.0.0.1:9092", &kafka)
        .replace("http://localhost:3000", &browser.origin)
        .replace("orders", &topic);
    let mut gateway = Gateway::with_config(&config);
    gateway.wait_ready();
    browser.call(json!(["show", aimed_at(&block("docs/recipes.md", "html", "EventSource"), gateway.address())]));
    browser.wait_until("feed.readyState === EventSource.OPEN");

    // Two of the partitions have sent nothing when the gateway dies.
    place(0..1);
    expect_orders(&mut browser, 1);
    gateway.kill();
    place(1..20);
    gateway.restart();
    place(20..40);
    expect_orders(&mut browser, 40);

    std::thread::scope(|scope| {
        scope.spawn(|| place(40..80));
        assert!(gateway.stop().success());
    });
    gateway.restart();
    place(80..90);
    expect_orders(&mut browser, 90);
}

#[track_caller]
fn expect_orders(browser: &mut Browser, count: usize) {
    eventually(&format!("the page shows {count} orders"), || browser.texts("li").len() >= count);
    let mut shown: Vec<usize> = browser.texts("li").iter().map(|order| order.parse().unwrap()).collect();
    // Stable, so that each partition's order is checked too.
    shown.sort_by_key(|order| order % 3);
    assert_eq!(shown, Vec::from_iter((0..3).flat_map(|partition| (partition..count).step_by(3))));
}
