//! Offsets of stream queues, where RabbitMQ would quietly take the nearest one.

use serde_json::{Value, json};
use testkit::{Transport, eventually, eventually_some, expect_events, numbers};

use crate::Rig;
use crate::erlang::on_queue;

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

fn make_anew(rig: &Rig, stream: &str) {
    rig.rabbit.call("DELETE", &format!("queues/~/{stream}"), &Value::Null);
    rig.rabbit.declare_queue(stream, &json!({"x-queue-type": "stream"}));
}

/// The token that server-sent events begin with. With commands, no feed stays to serve it from memory.
fn start_token(rig: &Rig, query: &str) -> String {
    let opening = rig.gateway.subscribe(Transport::Sse, &format!("/events?{query}&control=true")).frame();
    assert_eq!(opening.data, None);
    opening.id.expect("a token")
}

/// Has the Erlang process that writes the stream `suspend` or `resume`.
fn tell_writer(stream: &str, verb: &str) {
    on_queue(stream, &format!("sys:{verb}(amqqueue:get_pid(Queue))"));
}

#[test]
#[ignore = "needs RabbitMQ"]
fn latest_replays_nothing_of_a_stream_that_is_slow_to_answer() {
    let rig = Rig::new();
    let name = rig.queue("stream");
    let queue = format!("queue={name}");
    rig.publish(&queue, 0..3);
    tell_writer(&name, "suspend");
    let mut reader = rig.subscribe(&format!("{queue}&stream=true&positions=true"));
    tell_writer(&name, "resume");
    rig.publish(&queue, 3..5);
    let events = expect_events(&mut reader, 3..5);
    let token = events[0]["position"].as_str().expect("a position");
    expect_events(&mut rig.subscribe(&format!("{queue}&stream=true&control=true&after={token}")), 4..5);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_token_outlasts_a_stream_that_does_not_show_its_event_for_now() {
    let rig = Rig::new();
    let name = rig.queue("stream");
    let stream = format!("queue={name}&stream=true&control=true");
    rig.publish(&format!("queue={name}"), 0..3);
    let events = rig.subscribe(&format!("{stream}&offset_from=1&positions=true&take=1")).rest();
    let resumed = format!("{stream}&after={}", events[0]["position"].as_str().expect("a position"));
    eventually("it is counted", || rig.rabbit.call("GET", &format!("queues/~/{name}"), &Value::Null)["messages"] == 3);
    tell_writer(&name, "suspend");
    let refusal = rig.refusal(&resumed);
    tell_writer(&name, "resume");
    refusal.expect_error(503, "connection_unavailable");
    expect_events(&mut rig.subscribe(&resumed), 2..3);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn every_kind_of_token_resumes_in_its_stream_and_in_no_later_one() {
    let rig = Rig::new();
    let name = rig.queue("stream");
    let (queue, stream) = (format!("queue={name}"), format!("queue={name}&stream=true"));
    let of_empty = start_token(&rig, &stream);
    rig.publish(&queue, 0..3);
    let starts = [("&from=earliest", 0), ("&offset_from=2", 2), ("", 3)];
    let tokens = starts.map(|(start, next)| (start_token(&rig, &format!("{stream}{start}")), next));
    rig.publish(&queue, 3..5);
    for (token, next) in tokens.iter().chain([&(of_empty, 0)]) {
        expect_events(&mut rig.subscribe(&format!("{stream}&control=true&after={token}")), *next..5);
    }
    make_anew(&rig, &name);
    // The same data at the same offsets.
    rig.publish(&queue, 0..6);
    for (token, _) in &tokens {
        let description = rig.refusal(&format!("{stream}&after={token}")).expect_error(410, "position_expired");
        assert!(description.contains("made anew"), "{description}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn tokens_that_clients_hold_still_resume() {
    // Without a checksum and with one. Both follow the message at offset 1 of the stream `released`.
    const TOKENS: [&str; 2] = ["AQEBCHJlbGVhc2VkAAIAAA", "AQEBCHJlbGVhc2VkAALli_mXDQA"];
    let rig = Rig::apart();
    rig.rabbit.declare_queue("released", &json!({"x-queue-type": "stream"}));
    let message = |id: &str| {
        let properties = json!({"message_id": id, "timestamp": 1_700_000_000});
        json!({"routing_key": "released", "body": "e30=", "properties": properties})
    };
    rig.rabbit.write("", ["m-0", "m-1", "m-2"].map(message));
    for token in TOKENS {
        assert_eq!(rig.subscribe(&format!("queue=released&stream=true&after={token}")).event()["id"], "m-2");
    }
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
    make_anew(&rig, &name);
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
