//! `transaction=true`: all the events of a request, or none.

use serde_json::{Value, json};
use testkit::{Gateway, Request};

use crate::{NDJSON, column, configured, description, post, stored};

fn transaction(gateway: &Gateway) -> Request {
    post(gateway, NDJSON).option("transaction", true)
}

#[test]
fn all_are_published_in_order() {
    let gateway = Gateway::start();
    let values: Vec<Value> = (0..250).map(Value::from).collect();
    let body: String = values.iter().map(|value| format!("{value}\n")).collect();
    let results = transaction(&gateway).body(body).send().published();
    assert_eq!(column(&column(&results, "details").as_array().unwrap()[..], "offset"), json!(values));
    post(&gateway, "application/json").option("transaction", true).body("250").send().published();
    assert_eq!(column(&stored(&gateway), "data"), Value::from_iter(0..=250));
}

#[test]
fn one_invalid_event_stops_them_all() {
    let gateway = Gateway::start();
    let results = transaction(&gateway).body("1\nx\n3").send().lines();
    assert_eq!(column(&results, "error"), json!(["publish_error", "invalid_event", "publish_error"]));
    assert!(description(&results[0]).contains("transaction") && results[0].get("maybe_published").is_none());
    assert_eq!(stored(&gateway), Vec::<Value>::new());
}

#[test]
fn a_broken_or_oversized_body_publishes_nothing() {
    let gateway = configured("max_transaction_bytes = 100000");
    let refused = transaction(&gateway).body("1\n".repeat(5000)).send();
    assert!(refused.expect_error(413, "too_large").contains("max_transaction_bytes"));
    let mut connection = transaction(&gateway).chunked();
    connection.write_chunk("1\n2\n");
    connection.shut_down_writes();
    assert!(connection.read_response().expect_error(400, "bad_request").contains("nothing"));
    assert_eq!(stored(&gateway), Vec::<Value>::new());
}
