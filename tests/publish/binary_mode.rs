//! A body that is data, with its attributes in `ce-*` headers.

use serde_json::json;
use testkit::Gateway;

use crate::{column, configured, description, post, stored, stored_lines};

#[test]
fn an_event_gets_what_the_request_leaves_out() {
    let gateway = Gateway::start();
    let response = post(&gateway, "text/plain; charset=UTF-8").body("héllo").send();
    assert_eq!(response.header("content-type"), Some("application/x-ndjson"));
    let result = &response.published()[0];
    post(&gateway, "text/plain").option("source", "/o").option("type", "o").option("subject", "o").send().published();
    let given = post(&gateway, "text/plain").option("source", "/o").option("correlation_id", "c1");
    given.header("CE-Source", "/h").header("ce-id", "h1").header("ce-region", "eu").send().published();

    let events = stored(&gateway);
    assert_eq!((&events[0]["id"], &events[0]["data"]), (&result["id"], &json!("héllo")));
    assert_eq!(events[0]["datacontenttype"], "text/plain; charset=UTF-8");
    assert!(chrono::DateTime::parse_from_rfc3339(events[0]["time"].as_str().unwrap()).is_ok());
    assert_eq!(column(&events, "source"), json!(["/otoroshi/routes/default", "/o", "/h"]));
    assert_eq!(column(&events[..2], "type"), json!(["com.cloud-apim.event-brokers.event", "o"]));
    assert_eq!(column(&events, "subject"), json!([null, "o", null]));
    assert_eq!([&events[2]["id"], &events[2]["region"], &events[2]["correlationid"]], ["h1", "eu", "c1"]);
}

#[test]
fn header_values_are_decoded_once() {
    let gateway = Gateway::start();
    let send = |name, value| post(&gateway, "text/plain").header(name, value).body("x").send();
    for subject in ["caf%C3%A9%20%2541", "100%", "a+b", r#""a \"b\"""#] {
        send("ce-subject", subject).published();
    }
    for (name, value, cause) in [
        ("ce-subject", "%FF", "UTF-8"),
        ("ce-my-name", "x", "my-name"),
        ("ce-time", "now", "3339"),
        ("ce-type", "a%0Ab", "control"),
    ] {
        assert!(send(name, value).expect_error(400, "invalid_event").contains(cause));
    }
    assert_eq!(column(&stored(&gateway), "subject"), json!(["café %41", "100%", "a+b", "a \"b\""]));
}

#[test]
fn a_uri_keeps_the_escapes_that_it_needs() {
    let gateway = Gateway::start();
    let cases = [
        ("https://x.example/a%20b", "https://x.example/a%20b"),
        ("https://x.example/a%2520b", "https://x.example/a%20b"),
        ("https%3A%2F%2Fx.example%2Fa%20b", "https://x.example/a%20b"),
        ("https://x.example/a%2Fb?q=a%26b", "https://x.example/a%2Fb?q=a%26b"),
        ("https://x.example/caf%E9", "https://x.example/caf%E9"),
    ];
    for (sent, _) in cases {
        post(&gateway, "text/plain").header("ce-source", sent).header("ce-dataschema", sent).send().published();
    }
    let (events, expected) = (stored(&gateway), json!(cases.map(|(_, stored)| stored)));
    assert_eq!([column(&events, "source"), column(&events, "dataschema")], [expected.clone(), expected]);
}

#[test]
fn a_header_in_an_unknown_encoding_is_named_with_the_way_out() {
    let gateway = Gateway::start();
    let mut request = post(&gateway, "text/plain").header("ce-subject", "caf~").to_bytes();
    request.iter_mut().filter(|byte| **byte == b'~').for_each(|byte| *byte = 0xE9);
    let mut connection = gateway.connect();
    connection.write(request);
    let cause = connection.read_response().expect_error(400, "invalid_event");
    assert!(cause.contains("ce-subject") && cause.contains("percent-encode"), "{cause}");
}

#[test]
fn an_option_is_held_to_the_rules_of_its_attribute() {
    let gateway = Gateway::start();
    for option in ["source", "type", "subject", "correlation_id"] {
        let cause = post(&gateway, "text/plain").option(option, "a\nb").send().expect_error(400, "bad_request");
        assert!(cause.contains(option) && cause.contains("control character"), "{cause}");
    }
    post(&gateway, "text/plain").option("source", "my service").send().published();
    assert_eq!(column(&stored(&gateway), "source"), json!(["my%20service"]));
}

#[test]
fn digits_reach_the_consumer() {
    let gateway = Gateway::start();
    let data = r#"{"n":9007199254740993,"u":18446744073709551616,"d":1.10}"#;
    for mode in ["binary", "structured"] {
        post(&gateway, "application/json").option("content_mode", mode).body(data).send().published();
    }
    let lines = stored_lines(&gateway, "t");
    assert_eq!(lines.iter().filter(|line| line.contains(data)).count(), 2);
}

#[test]
fn no_data_empty_data_and_null_are_three_things() {
    let gateway = Gateway::start();
    gateway.post("/events?topic=t&key=k1").send().published();
    post(&gateway, "text/plain").option("key", "k1").send().published();
    post(&gateway, "application/json").option("key", "k1").body("null").send().published();
    post(&gateway, "application/json").option("key", "k1").header("ce-id", "as the SDK sends it").send().published();
    let events = stored(&gateway);
    let data: Vec<_> = events.iter().map(|event| event.get("data").cloned()).collect();
    assert_eq!(data, [None, Some(json!("")), Some(json!(null)), None]);
    assert!(events.iter().all(|event| event["partitionkey"] == "k1"));
}

#[test]
fn a_trace_is_added_and_never_rewritten() {
    let gateway = Gateway::start();
    let traced = |content_type| post(&gateway, content_type).header("traceparent", "hop").header("tracestate", "a=1");
    traced("text/plain").send().published();
    traced("text/plain").header("ce-traceparent", "origin").send().published();
    traced(crate::NDJSON).body(format!("1\n{}", crate::event("e1"))).send().published();
    let events = stored(&gateway);
    assert_eq!(column(&events, "traceparent"), json!(["hop", "origin", "hop", null]));
    assert_eq!(column(&events, "tracestate"), json!(["a=1", null, "a=1", null]));
}

#[test]
fn data_must_be_what_it_is_said_to_be() {
    let gateway = Gateway::start();
    post(&gateway, "application/json").body("{").send().expect_error(400, "invalid_event");
    post(&gateway, "text/plain").option("data_type", "long").body("x").send().expect_error(400, "invalid_event");
    post(&gateway, "text/plain").option("data_type", "long").body("258").send().published();
    assert_eq!(column(&stored(&gateway), "data_base64"), json!(["AAAAAAAAAQI="]));
}

#[test]
fn one_event_that_the_broker_refuses_is_a_502() {
    let gateway = configured("");
    let request = gateway.post("/events?queue=the-missing-queue");
    let (single, lines) = (request.clone().json(&json!(1)).send(), request.ndjson(&[json!(1)]).send());
    assert_eq!((single.status, lines.status), (502, 200));
    for result in [single.json(), lines.json()] {
        assert_eq!((&result["published"], &result["error"]), (&json!(false), &json!("publish_error")));
        assert!(result["id"].is_string() && description(&result).contains("the-missing-queue"));
    }
}
