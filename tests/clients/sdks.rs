//! The official CloudEvents SDKs publish JSON, text and bytes in both modes, and each parses what either sent.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{Gateway, in_repository};

use crate::manual::json_lines;
use crate::program::{node, output, python};

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn what_python_publishes_both_sdks_parse() {
    round_trip(python_sdk());
}

#[test]
#[ignore = "needs the CloudEvents SDKs"]
fn what_javascript_publishes_both_sdks_parse() {
    round_trip(node("sdk.cjs"));
}

fn round_trip(mut publisher: Command) {
    let gateway = Gateway::start();
    let results = json_lines(&output(publisher.args(["publish", &gateway.url("/events/orders")])));
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["published"])), [true; 6], "{results:?}");
    for mut consumer in [python_sdk(), node("sdk.cjs")] {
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
                "source": "https://example.com/shop",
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
