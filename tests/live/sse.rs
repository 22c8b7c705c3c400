use serde_json::json;
use testkit::{Gateway, Transport, expect_events};

use crate::{gateway, publish_numbers};

#[test]
fn text_with_line_breaks_is_one_event_with_equal_content() {
    let gateway = Gateway::start();
    let mut raw = gateway.subscribe(Transport::Sse, "/events/t?format=raw");
    let mut structured = gateway.subscribe(Transport::Sse, "/events/t");
    for text in ["x\n\n y\n", "", "data: x\nevent: y"] {
        gateway.post("/events/t").content_type("text/plain").body(text).send().published();
        assert_eq!(raw.message().text(), text);
        assert_eq!(structured.event()["data"], text);
    }
}

#[test]
fn raw_text_with_a_carriage_return_goes_as_a_json_string() {
    let gateway = Gateway::start();
    let mut raw = gateway.subscribe(Transport::Sse, "/events/t?format=raw");
    gateway.post("/events/t").content_type("text/plain").body("a\r\nid: b").send().published();
    assert_eq!(raw.event(), "a\r\nid: b");
}

#[test]
fn a_pretty_printed_event_is_one_event_with_equal_content() {
    let gateway = Gateway::start();
    let mut subscriber = gateway.subscribe(Transport::Sse, "/events/t");
    let event = json!({ "specversion": "1.0", "id": "1", "source": "/s", "type": "t", "data": { "a": [1, "b\n"] } });
    let pretty = serde_json::to_string_pretty(&event).unwrap().replace('\n', "\r\n");
    gateway.post("/events/t").content_type("application/cloudevents+json").body(pretty).send().published();
    assert_eq!(subscriber.event()["data"], event["data"]);
}

#[test]
fn a_last_event_id_that_is_no_token_is_named() {
    let gateway = Gateway::start();
    let refusal = gateway.get("/events/t").header("Last-Event-ID", "42").try_subscribe(Transport::Sse).unwrap_err();
    assert!(refusal.expect_error(400, "bad_request").contains("Last-Event-ID"));
}

#[test]
fn a_batch_carries_the_id_of_its_last_event() {
    let gateway = gateway("embedded://", "", "");
    publish_numbers(&gateway, "/events/t", 0..5, 0);
    let mut batches = gateway.subscribe(Transport::Sse, "/events/t?from=earliest&max_batch_records=3");
    assert_eq!(batches.event().as_array().unwrap().len(), 3);
    let resume = gateway.get("/events/t").header("Last-Event-ID", batches.last_event_id().unwrap());
    expect_events(&mut resume.subscribe(Transport::Sse), 3..5);
}

#[test]
fn the_accept_header_is_read_as_clients_write_it() {
    let gateway = Gateway::start();
    let head = gateway.get("/events/t").header("Accept", "text/html, Text/Event-Stream;q=0.9").open().read_head();
    assert_eq!(head.header("content-type"), Some("text/event-stream"));
}
