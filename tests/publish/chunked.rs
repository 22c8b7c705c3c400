//! Senders choose chunks without being asked, so chunks alone never cut a document.

use serde_json::{Value, json};
use testkit::{Gateway, Request, Response, Signal};

use crate::{ENVELOPE, EVENT, column, configured, description, event, post, stored};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nA";

fn in_chunks(request: &Request, body: impl AsRef<[u8]>, size: usize) -> Response {
    let mut connection = request.chunked();
    body.as_ref().chunks(size).for_each(|chunk| connection.write_chunk(chunk));
    connection.finish();
    connection.read_response()
}

#[test]
fn a_document_is_the_same_event_in_chunks_of_any_size() {
    let gateway = Gateway::start();
    let indented = format!("{:#}\n", json!({"tags": ["new", "gift"]}));
    let documents = [
        (Some("image/png"), PNG.to_vec()),
        (None, PNG.to_vec()),
        (None, b"\n\x03abc\n\x03def".to_vec()),
        (None, b"%PDF-1.7\n%\xE2\xE3\xCF\xD3\n1 0 obj\n".to_vec()),
        (None, b"<?xml version=\"1.0\"?>\r\n<a>\r\n</a>".to_vec()),
        (Some("text/plain"), b"<!DOCTYPE html>\n<p>\n".to_vec()),
        (Some("text/plain"), b"caf\xE9\nau lait".to_vec()),
        (Some("text/csv"), b"a,b\r\n1,2\r\n".to_vec()),
        (Some("application/xml"), b"<a>\n</a>".to_vec()),
        (Some("application/x-www-form-urlencoded"), indented.clone().into()),
        (Some("application/json"), indented.clone().into()),
        (Some("application/vnd.order+json"), format!("\u{feff}\r\n\r\n{}", indented.replace('\n', "\r\n")).into()),
        (Some("text/plain"), indented.clone().into()),
        (None, indented.into()),
        (Some(EVENT), format!("{:#}", event("e1")).into()),
        (Some(ENVELOPE), format!("{:#}", json!({"value": {"type": "json", "data": ["gift"]}})).into()),
    ];
    for (content_type, body) in &documents {
        let request = content_type.iter().fold(gateway.post("/events?topic=t"), |sent, name| sent.content_type(name));
        request.clone().body(body).send().published();
        for size in [1, 5, 1000] {
            assert_eq!(in_chunks(&request, body, size).published().len(), 1, "{content_type:?} in chunks of {size}");
        }
    }
    let events = stored(&gateway);
    assert_eq!((events.len(), &events[0]["data_base64"]), (4 * documents.len(), &json!("iVBORw0KGgpB")));
    let content = |event: &Value| ["datacontenttype", "data", "data_base64"].map(|name| event[name].clone());
    for same in events.chunks(4) {
        assert!(same.iter().all(|event| content(event) == content(&same[0])), "{same:?}");
    }
}

#[test]
fn lines_of_json_or_text_are_answered_as_they_come() {
    let gateway = Gateway::start();
    let untyped = gateway.post("/events?topic=t");
    let streams = [
        (post(&gateway, "application/json"), "\n{\"n\":1}\r\n"),
        (post(&gateway, "text/plain"), "[INFO \x1b[1mé\n"),
        (untyped, "n\n"),
    ];
    for (request, line) in streams {
        let mut connection = request.chunked();
        connection.write_chunk(line);
        connection.read_head();
        assert!(connection.read_line().unwrap().contains(r#""published":true"#));
        connection.write_chunk(line);
        assert!(connection.read_line().unwrap().contains(r#""published":true"#));
    }
    assert_eq!(stored(&gateway).len(), 6);
}

#[test]
fn a_bad_document_has_the_status_that_it_has_with_a_length_and_stores_nothing() {
    let gateway = configured("max_event_bytes = 1000");
    let json = post(&gateway, "application/json");
    for bad in ["", "\n", "{\"n\":x}", "{ // a comment\n\"tags\": [\n\"gift\"\n]}", "[\n1,\n2\n"] {
        json.clone().body(bad).send().expect_error(400, "invalid_event");
        in_chunks(&json, bad, 1000).expect_error(400, "invalid_event");
    }
    in_chunks(&json, format!("[\n{}1\n]", "1,\n".repeat(400)), 5000).expect_error(413, "too_large");
    let binary = [&[0; 2000][..], b"\ntext\n"].concat();
    in_chunks(&gateway.post("/events?topic=t"), binary, 5000).expect_error(413, "too_large");
    assert_eq!(in_chunks(&gateway.post("/events?topic=t"), "", 1).text(), "");
    assert_eq!(stored(&gateway), Vec::<Value>::new());
}

#[test]
fn an_untyped_file_that_only_begins_as_text_is_not_answered_as_published() {
    let gateway = Gateway::start();
    let results = in_chunks(&gateway.post("/events?topic=t"), b"P6 2 1 255\n\0\x01\nabc", 1000).lines();
    assert_eq!(column(&results, "published"), json!([true, false, false]));
    assert!(description(&results[1]).contains("Content-Type"));
}

#[test]
fn a_stream_that_has_sent_no_line_does_not_hold_up_a_drain() {
    let mut gateway = Gateway::start();
    let mut connection = post(&gateway, "text/plain").header("Expect", "100-continue").chunked();
    assert_eq!(connection.read_head().status, 100);
    connection.write_chunk("half");
    gateway.signal(Signal::TERM);
    connection.read_response().expect_error(503, "connection_unavailable");
    drop(connection);
    assert!(gateway.wait().success());
}
