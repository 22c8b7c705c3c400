//! Structured events, alone and in batches.

use serde_json::json;
use testkit::Gateway;

use crate::{BATCH, EVENT, column, description, event, post, stored};

#[test]
fn the_media_type_is_matched_without_case_or_parameters() {
    let gateway = Gateway::start();
    let body = format!("\u{feff}{:#}\r\n", event("e1"));
    let result = post(&gateway, r#"Application/CloudEvents+JSON;charset="utf-8""#).body(body).send().json();
    assert_eq!((&result["published"], &result["id"]), (&json!(true), &json!("e1")));
    assert_eq!(column(&stored(&gateway), "source"), json!(["/test"]));
}

#[test]
fn only_an_option_completes_an_event() {
    let gateway = Gateway::start();
    let request = post(&gateway, EVENT).body(r#"{"specversion":"1.0","id":"e1","type":"t"}"#);
    let refused = request.send();
    assert_eq!(refused.status, 400);
    assert_eq!(
        refused.json(),
        json!({"published": false, "error": "invalid_event", "error_description": "source is required"})
    );
    request.option("source", "/option").send().published();
    assert_eq!(column(&stored(&gateway), "source"), json!(["/option"]));
}

#[test]
fn one_chunked_event_answers_as_one_event() {
    let gateway = Gateway::start();
    let status = |body: &str| {
        let mut connection = post(&gateway, EVENT).chunked();
        connection.write_chunk(body);
        connection.finish();
        connection.read_response().status
    };
    assert_eq!(status(&event("e1").to_string()), 200);
    assert_eq!(status("{}"), 400);
    assert_eq!(status("{}\n{}"), 200);
    assert_eq!(status(&"x".repeat(9 << 20)), 413);
}

#[test]
fn a_batch_answers_for_each_element() {
    let gateway = Gateway::start();
    let response = post(&gateway, BATCH).body(format!("{:#}", json!([event("a"), 7, event("b")]))).send();
    let results = response.lines();
    assert_eq!((response.status, column(&results, "id")), (200, json!(["a", null, "b"])));
    assert_eq!((&results[1]["index"], description(&results[1])), (&json!(1), "a structured event is a JSON object"));

    let empty = post(&gateway, BATCH).body("[ ]").send();
    assert_eq!((empty.status, empty.text().as_str()), (200, ""));
    for no_array in [event("c").to_string(), format!("[{},", event("c")), String::new()] {
        post(&gateway, BATCH).body(no_array).send().expect_error(400, "invalid_event");
    }
    assert_eq!(column(&stored(&gateway), "id"), json!(["a", "b"]));
}

#[test]
fn a_chunked_batch_is_read_whole_unless_lines_are_asked_for() {
    let gateway = Gateway::start();
    let mut connection = post(&gateway, BATCH).chunked();
    connection.write_chunk(format!("{:#}", json!([event("a")])));
    connection.finish();
    assert_eq!(column(&connection.read_response().published(), "id"), json!(["a"]));

    let body = format!("{}\n{}\n", json!([event("b"), event("c")]), json!([{}]));
    let results = post(&gateway, BATCH).option("lines", true).body(body).send().lines();
    assert_eq!(column(&results, "id"), json!(["b", "c", null]));
    assert_eq!([&results[2]["line"], &results[2]["index"]], [2, 0]);
}
