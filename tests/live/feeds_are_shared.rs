use serde_json::json;
use testkit::{End, Transport, expect_events, number};

use crate::{expect_feeds, gateway, open_feeds, publish_numbers};

const SMALL_RING: &str = "[limits]\nconsumer_buffer_bytes = 65536\nmax_catch_up_readers = 2";

#[test]
fn all_transports_and_formats_share_one_feed_and_the_last_to_leave_closes_it() {
    let gateway = gateway("embedded://", "", "");
    let transports = [Transport::Ndjson, Transport::Sse, Transport::WebSocket];
    let mut subscribers = Vec::new();
    for transport in transports.repeat(3) {
        for options in ["", "?positions=true", "?format=raw", "?data_type=json"] {
            subscribers.push((options, gateway.subscribe(transport, &format!("/events/t{options}"))));
        }
    }
    assert_eq!(open_feeds(&gateway), 1);
    publish_numbers(&gateway, "/events/t", 0..20, 0);
    for (options, subscriber) in &mut subscribers {
        for (event, n) in subscriber.events(20).into_iter().zip(0..) {
            let data = if *options == "?format=raw" { &event } else { &event["data"] };
            assert_eq!(*data, json!({ "n": n, "pad": "" }));
            assert_eq!(event.get("position").is_some(), *options == "?positions=true");
        }
    }
    drop(subscribers);
    expect_feeds(&gateway, 0);
}

#[test]
fn a_connection_can_turn_sharing_off() {
    let gateway = gateway("embedded://", "share_feeds = false", "");
    let mut subscribers = [(); 2].map(|()| gateway.subscribe(Transport::Sse, "/events/t"));
    publish_numbers(&gateway, "/events/t", 0..3, 0);
    for subscriber in &mut subscribers {
        expect_events(subscriber, 0..3);
    }
    assert_eq!(open_feeds(&gateway), 0);
}

#[test]
fn one_who_falls_behind_catches_up_and_rejoins_with_no_gap_or_repeat() {
    let gateway = gateway("embedded://", "", SMALL_RING);
    let mut brisk = gateway.subscribe(Transport::Ndjson, "/events/t");
    let mut stalled = gateway.get("/events/t").receive_buffer(4096).subscribe(Transport::Sse);
    for round in 0..20 {
        publish_numbers(&gateway, "/events/t", round * 50..(round + 1) * 50, 16_000);
        expect_events(&mut brisk, round * 50..(round + 1) * 50);
    }
    let mut most_feeds = 0;
    for round in 0..20 {
        expect_events(&mut stalled, round * 50..(round + 1) * 50);
        most_feeds = most_feeds.max(open_feeds(&gateway));
    }
    assert!(most_feeds >= 2, "the stalled subscriber had a feed of its own for a while");
    expect_feeds(&gateway, 1);
    publish_numbers(&gateway, "/events/t", 1000..1003, 0);
    expect_events(&mut stalled, 1000..1003);
}

#[test]
fn a_crowd_that_resumes_at_once_shares_a_few_feeds_and_then_one() {
    let gateway = gateway("embedded://", "", "[limits]\nmax_catch_up_readers = 2");
    publish_numbers(&gateway, "/events/t", 0..200, 0);
    let history = gateway.subscribe(Transport::Ndjson, "/events/t?from=earliest&positions=true&take=200").rest();
    expect_feeds(&gateway, 0);
    // Newest first, so that no feed opened for one is of any use to the next.
    let mut crowd: Vec<_> = std::thread::scope(|scope| {
        let gateway = &gateway;
        let resume = |event: &serde_json::Value| {
            let request = gateway.get("/events/t").header("Last-Event-ID", event["position"].as_str().unwrap());
            (number(event), request.subscribe(Transport::Sse), open_feeds(gateway))
        };
        let callers: Vec<_> = history.iter().rev().map(|event| scope.spawn(move || resume(event))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    let most_feeds = crowd.iter().map(|(_, _, feeds)| *feeds).max().unwrap();
    assert!(most_feeds < 20, "{most_feeds} feeds for 200 subscribers");
    expect_feeds(&gateway, 1);
    publish_numbers(&gateway, "/events/t", 200..203, 0);
    for (last_seen, subscriber, _) in &mut crowd {
        expect_events(subscriber, *last_seen + 1..203);
    }
}

#[test]
fn stalled_replays_do_not_keep_another_out() {
    let gateway = gateway("embedded://", "", SMALL_RING);
    publish_numbers(&gateway, "/events/t", 0..1000, 16_000);
    let replay = |offset: u64| gateway.get("/events/t").option("offset_from", offset).receive_buffer(4096);
    let _stalled = [1, 2, 3].map(|offset| replay(offset).subscribe(Transport::Ndjson));
    expect_events(&mut replay(990).subscribe(Transport::Ndjson), 990..1000);
}

#[test]
fn one_who_falls_behind_the_history_is_told_and_never_thinned_out() {
    let gateway = gateway("embedded://", "history_bytes = 1048576", SMALL_RING);
    let mut stalled = gateway.get("/events/t").receive_buffer(4096).subscribe(Transport::Ndjson);
    publish_numbers(&gateway, "/events/t", 0..1, 0);
    expect_events(&mut stalled, 0..1);
    publish_numbers(&gateway, "/events/t", 1..1000, 16_000);
    let (mut lines, end) = stalled.read_to_end();
    assert_eq!(end, End::Cut);
    assert_eq!(lines.pop().unwrap().json()["error"], "slow_consumer");
    assert!(lines.iter().map(|line| number(&line.json())).eq(1..lines.len() as u64 + 1));
}
