//! Offsets of stream queues, where RabbitMQ would quietly take the nearest one.

use serde_json::{Value, json};
use testkit::{Transport, eventually, eventually_some, expect_events, numbers};

use crate::Rig;

fn short_stream(rig: &Rig) -> String {
    let limits =
        json!({"x-queue-type": "stream", "x-max-length-bytes": 100_000, "x-stream-max-segment-size-bytes": 20_000});
    rig.queue_with(&limits)
}

/// Publishes until offset `past` has expired, and gives the oldest that is kept.
fn outgrow(rig: &Rig, stream: &str, mut next: u64, past: u64) -> u64 {
    eventually_some("old segments are deleted", || {
        for _ in 0..10 {
            let events = (next..next + 3).map(|number| json!({"n": number, "padding": "x".repeat(10_000)}));
            rig.gateway.publish_all(&format!("/events?queue={stream}"), events);
            next += 3;
        }
        // Retention may overtake this reader too, which then gets an error and no number.
        let oldest = rig.gateway.get(&format!("/events?queue={stream}&stream=true&from=earliest&take=1"));
        let first = oldest.try_subscribe(Transport::Ndjson).ok()?.message().json();
        first["data"]["n"].as_u64().filter(|oldest| *oldest > past)
    })
}

#[test]
#[ignore = "needs RabbitMQ"]
fn every_start_is_exact_inside_a_chunk_and_past_the_end() {
    let rig = Rig::new();
    let queue = format!("queue={}", rig.queue("stream"));
    rig.publish(&queue, 0..700);
    let starts = [("", 700), ("&offset_from=0", 0), ("&offset_from=333&prefetch=2", 333), ("&offset_from=704", 704)];
    let mut readers = starts.map(|(option, first)| (rig.subscribe(&format!("{queue}&stream=true{option}")), first));
    rig.publish(&queue, 700..710);
    for (reader, first) in &mut readers {
        expect_events(reader, *first..710);
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn an_expired_offset_or_token_is_a_410() {
    let rig = Rig::new();
    let name = short_stream(&rig);
    let stream = format!("queue={name}&stream=true");
    rig.publish(&format!("queue={name}"), 0..5);
    let events = rig.subscribe(&format!("{stream}&from=earliest&positions=true&take=2")).rest();
    let token = events[1]["position"].as_str().expect("a position");
    outgrow(&rig, &name, 5, 4);
    for start in ["offset_from=2", &format!("after={token}")] {
        let description = rig.refusal(&format!("{stream}&{start}")).expect_error(410, "position_expired");
        assert!(description.contains("offset 2"), "{description}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_reader_that_retention_overtakes_is_told() {
    let rig = Rig::new();
    let name = short_stream(&rig);
    let mut reader = rig.subscribe(&format!("queue={name}&stream=true&acks=next&prefetch=1"));
    rig.publish(&format!("queue={name}"), 0..1);
    expect_events(&mut reader, 0..1);
    outgrow(&rig, &name, 1, 30);
    let mut expected = 1..;
    eventually("the stream ends", || {
        reader.ask_next();
        let line = reader.message().json();
        assert!(
            line["error"] == "position_expired" || line["data"]["n"] == json!(expected.next()),
            "a gap went unnoticed"
        );
        line.get("error").is_some()
    });
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_token_past_the_end_of_a_stream_made_anew_has_expired() {
    let rig = Rig::new();
    let name = rig.queue("stream");
    rig.publish(&format!("queue={name}"), 0..5);
    let events = rig.subscribe(&format!("queue={name}&stream=true&offset_from=4&positions=true&take=1")).rest();
    rig.rabbit.call("DELETE", &format!("queues/~/{name}"), &Value::Null);
    rig.rabbit.declare_queue(&name, &json!({"x-queue-type": "stream"}));
    rig.publish(&format!("queue={name}"), 0..1);
    let token = events[0]["position"].as_str().expect("a position");
    rig.refusal(&format!("queue={name}&stream=true&after={token}")).expect_error(410, "position_expired");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn an_added_stream_starts_at_its_end_and_joins_the_token() {
    let rig = Rig::new();
    let [first, second] = [rig.queue("stream"), rig.queue("stream")];
    rig.publish(&format!("queue={second}"), 90..93);
    let mut reader = rig.subscribe(&format!("queue={first}&stream=true&control=true&positions=true"));
    reader.command_ok(&json!({"subscribe": {"topics": [second]}}));
    rig.publish(&format!("queue={first}"), 0..1);
    let event = expect_events(&mut reader, 0..1).remove(0);
    rig.publish(&format!("queue={second}"), 1..3);
    expect_events(&mut reader, 1..3);
    let token = event["position"].as_str().expect("a position");
    expect_events(&mut rig.subscribe(&format!("topics={first},{second}&stream=true&after={token}")), 1..3);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_queue_that_is_no_stream_has_no_positions_and_loses_nothing() {
    let rig = Rig::new();
    for kind in ["classic", "quorum"] {
        let queue = format!("queue={}", rig.queue(kind));
        rig.publish(&queue, 0..3);
        rig.refusal(&format!("{queue}&stream=true")).expect_error(502, "consume_error");

        let mut browser =
            rig.gateway.get(&format!("/events?{queue}")).header("Last-Event-ID", "any").subscribe(Transport::Sse);
        let mut read = numbers(&browser.events(3));
        read.sort_unstable();
        assert_eq!(read, [0, 1, 2]);
    }
    rig.refusal(&format!("queue={}&positions=true", rig.queue("classic"))).expect_error(400, "bad_request");
}
