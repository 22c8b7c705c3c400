//! The official CloudEvents SDKs publish JSON, text and bytes in both modes, and each parses whatever was taken.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Gateway, in_repository};

use crate::manual::json_lines;
use crate::program::{go, node, output, python};

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn what_python_publishes_all_sdks_parse() {
    round_trip(python_sdk());
}

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn what_javascript_publishes_all_sdks_parse() {
    round_trip(node("sdk.cjs"));
}

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn what_go_publishes_all_sdks_parse() {
    round_trip(go());
}

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn all_sdks_read_the_odd_events_that_are_taken() {
    let odd = [
        json!({"methodName": "x"}),
        json!({"dataschema": "#", "subject": ""}),
        json!({"dataschema": "https://x.example/a b"}),
        json!({"dataschema": "urn:"}),
        json!({"schemaurl": "https://x.example/"}),
        json!({"time": "2024-03-01 08:00:00z"}),
        json!({"time": "2016-12-31T23:59:60Z"}),
        json!({"time": null, "subject": null, "datacontenttype": null, "dataschema": null, "tenant": null}),
        json!({"source": "order service é [0] 50%"}),
        json!({"source": "10.0.0.1:8080"}),
        json!({"source": "http://my host/"}),
        json!({"sequence": 1_714_979_289_000_i64, "small": -1, "flag": true}),
        json!({"data": null, "data_base64": "AA"}),
        json!({"data": null, "datacontenttype": "text/plain"}),
        json!({"data": {"n": 1}, "datacontenttype": "Application/JSON; charset=UTF-8"}),
        json!({"data": "<a/>", "datacontenttype": "application/soap+xml; action=urn:a"}),
    ];
    let gateway = Gateway::start();
    let mut ids = Vec::new();
    for (members, mode) in odd.iter().flat_map(|members| ["binary", "structured"].map(|mode| (members, mode))) {
        let mut event = json!({"specversion": "1.0", "id": ids.len().to_string(), "source": "/s", "type": "t"});
        event.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        gateway.post("/events/odd").option("content_mode", mode).ndjson([&event]).send().published();
        ids.push(event["id"].clone());
    }
    for mut consumer in [python_sdk(), node("sdk.cjs"), go()] {
        consumer.args(["validate", &gateway.url(&format!("/events/odd?from=earliest&take={}", ids.len()))]);
        assert_eq!(json_lines(&output(&mut consumer)), ids, "{consumer:?}");
    }
}

fn round_trip(mut publisher: Command) {
    let gateway = Gateway::start();
    let results = json_lines(&output(publisher.args(["publish", &gateway.url("/events/orders")])));
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["published"])), [true; 6], "{results:?}");
    for mut consumer in [python_sdk(), node("sdk.cjs"), go()] {
        consumer.args(["consume", &gateway.url("/events/orders?from=earliest&take=6")]);
        assert_eq!(json_lines(&output(&mut consumer)), sent(), "{consumer:?}");
    }
}

fn sent() -> Vec<Value> {
    let payloads = [
        ("application/json", json!({"name": "é€😀", "lines": "a\nb"})),
        ("text/plain", json!("two\nlines")),
        ("application/octet-stream", json!([255, 0, 10, 254])),
    ];
    let in_mode = |mode| {
        payloads.iter().map(move |(content_type, data)| {
            json!({
                "id": format!("{mode}:{content_type}"),
                "source": "https://example.com/a%20shop",
                "type": "com.example.order.placed",
                "subject": "order 42",
                "seconds": 1_714_979_289,
                "tenant": "acme",
                "data": data,
            })
        })
    };
    ["binary", "structured"].into_iter().flat_map(in_mode).collect()
}

fn python_sdk() -> Command {
    let mut python = python();
    python.arg(in_repository("tests/clients/programs/sdk.py"));
    python
}
