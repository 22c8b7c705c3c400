//! When a stream ends, and the form of what it carries.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Transport, expect_events, numbers};

use crate::case::{Case, case};
use crate::fixture::Usage;
use crate::rig::Rig;

pub fn cases() -> Vec<Case> {
    vec![
        case!(the_head_forbids_buffering).over(&[Transport::Ndjson, Transport::Sse]),
        case!(drop_skips_and_take_ends),
        case!(duration_ends_a_silent_stream),
        case!(poll_timeout_ends_a_stream_that_has_dried_up),
        case!(heartbeats_fill_the_silence),
        case!(a_batch_closes_when_full),
        case!(a_batch_closes_after_batch_timeout),
        case!(raw_is_the_data_alone),
        case!(raw_batches_are_arrays_of_data),
        case!(an_sse_event_is_named_by_its_type).over(&[Transport::Sse]),
    ]
}

fn the_head_forbids_buffering(rig: &Rig) {
    let subscriber = rig.subscribe(&rig.place(Usage::Broadcast), "");
    let head = subscriber.head();
    let expected = if rig.transport == Transport::Sse { "text/event-stream" } else { "application/x-ndjson" };
    assert!(head.header("content-type").is_some_and(|sent| sent.starts_with(expected)), "{:?}", head.headers);
    assert_eq!((head.header("cache-control"), head.header("x-accel-buffering")), (Some("no-cache"), Some("no")));
}

fn drop_skips_and_take_ends(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "drop=2&take=3");
    rig.publish(&place, 0..5);
    assert_eq!(numbers(&subscriber.rest()), [2, 3, 4]);
}

fn duration_ends_a_silent_stream(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let asked = Instant::now();
    assert_eq!(rig.subscribe(&place, "duration=400").rest(), Vec::<Value>::new());
    assert!(asked.elapsed() >= Duration::from_millis(400), "it ended after {:?}", asked.elapsed());
}

fn poll_timeout_ends_a_stream_that_has_dried_up(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    // Keeps the place open for events that come too late for the other subscriber.
    let _listener = rig.subscribe(&place, "");
    // On a busy machine the event can take longer than a short timeout.
    for timeout in [500, 3_000, 20_000] {
        let mut subscriber = rig.subscribe(&place, &format!("poll_timeout={timeout}"));
        std::thread::sleep(Duration::from_millis(100));
        let published = Instant::now();
        rig.publish(&place, timeout..timeout + 1);
        if numbers(&subscriber.rest()).contains(&timeout) {
            let waited = published.elapsed();
            return assert!(waited >= Duration::from_millis(timeout), "it ended {waited:?} after an event");
        }
    }
    panic!("no event came before a timeout");
}

fn heartbeats_fill_the_silence(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "heartbeat=100");
    // SSE opens with a block of its own.
    let frames = [(); 3].map(|()| subscriber.frame());
    assert!(frames[1..].iter().all(|frame| frame.is_heartbeat), "{frames:?}");
    rig.publish(&place, 0..1);
    expect_events(&mut subscriber, 0..1);
}

fn a_batch_closes_when_full(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "max_batch_records=3&batch_timeout=600000&take=7");
    rig.publish(&place, 0..7);
    let batches: Vec<_> = subscriber.rest().iter().map(|batch| numbers(batch.as_array().expect("a batch"))).collect();
    assert_eq!(batches, [vec![0, 1, 2], vec![3, 4, 5], vec![6]]);
}

fn a_batch_closes_after_batch_timeout(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "max_batch_records=100&batch_timeout=300");
    let published = Instant::now();
    rig.publish(&place, 0..1);
    assert_eq!(numbers(subscriber.event().as_array().expect("a batch")), [0]);
    assert!(published.elapsed() >= Duration::from_millis(300), "it closed after {:?}", published.elapsed());
}

fn raw_is_the_data_alone(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "format=raw");
    let mut carry = |content_type: &str, body: &[u8]| {
        rig.post(&place, "").content_type(content_type).body(body).send().published();
        subscriber.message().data.expect("data")
    };
    assert_eq!(carry("application/json", br#"{"b":1.10,"a":2}"#), br#"{"b":1.10,"a":2}"#);
    assert_eq!(carry("text/plain", b"one line"), b"one line");
    let (lines, bytes): (&[u8], &[u8]) = match rig.transport {
        Transport::Ndjson => (br#""x\n\n y\n""#, br#""//4=""#),
        Transport::Sse => (b"x\n\n y\n", br#""//4=""#),
        Transport::WebSocket => (b"x\n\n y\n", b"\xFF\xFE"),
    };
    assert_eq!(carry("text/plain", b"x\n\n y\n"), lines);
    assert_eq!(carry("application/octet-stream", b"\xFF\xFE"), bytes);
}

fn raw_batches_are_arrays_of_data(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "format=raw&max_batch_records=2&batch_timeout=600000");
    rig.publish(&place, 0..1);
    rig.post(&place, "").content_type("text/plain").body("text").send().published();
    assert_eq!(subscriber.event(), json!([{"n": 0}, "text"]));
}

fn an_sse_event_is_named_by_its_type(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    rig.post(&place, "type=order.placed").json(&json!({})).send().published();
    assert_eq!(subscriber.message().name.as_deref(), Some("order.placed"));
}
