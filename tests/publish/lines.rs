//! Bodies that are read line by line.

use serde_json::{Value, json};
use testkit::Gateway;

use crate::{NDJSON, column, description, event, gzip, post, stored, stored_lines};

#[test]
fn a_bad_line_fails_alone_and_is_numbered() {
    let gateway = Gateway::start();
    let body =
        format!("\u{feff}1\r\n\r\n  \n{{\"n\":1}}{{\"n\":2}}\n{}\n{{\"specversion\":\"1.0\"}}\n\"last\"", event("e1"));
    for content_type in [NDJSON, "application/ndjson", "Application/JSONL; charset=utf-8"] {
        let response = post(&gateway, content_type).body(&body).send();
        let results = response.lines();
        assert_eq!((response.status, column(&results, "published")), (200, json!([true, false, true, false, true])));
        assert_eq!(column(&results, "line"), json!([null, 4, null, 6, null]));
        assert_eq!(description(&results[3]), "id is required");
    }
    let events = stored(&gateway);
    assert_eq!((events.len(), column(&events[..3], "data")), (9, json!([1, null, "last"])));
    assert_eq!(events[0]["datacontenttype"], "application/json");
}

#[test]
fn json_lines_are_read_by_line_under_any_name() {
    let gateway = Gateway::start();
    let names = ["application/x-jsonlines", "application/jsonlines", "text/x-ndjson", "application/stream+json"];
    let rarer = ["application/vnd.acme+x-ndjson", "application/x-jsonl", "application/jsonlines+json"];
    for content_type in names.into_iter().chain(rarer) {
        assert_eq!(post(&gateway, content_type).body("1\n2\n").send().published().len(), 2, "{content_type}");
    }
}

#[test]
fn a_json_sequence_is_read_by_record_and_none_waits_for_the_next() {
    let gateway = Gateway::start();
    let mut connection = post(&gateway, "application/json-seq").chunked();
    connection.write_chunk("\x1e{\n  \"tags\": [\n    \"}]\\\"\"\n  ]\n}\n");
    connection.read_head();
    assert!(connection.read_line().unwrap().contains(r#""published":true"#));
    connection.write_chunk("\x1e{\"cut\":\n\x1e2\r\n\x1e\x1e3");
    connection.finish();
    let results = String::from_utf8(connection.read_body()).unwrap();
    assert!(results.lines().next().unwrap().ends_with(r#""line":2}"#), "{results}");
    assert_eq!(column(&stored(&gateway), "data"), json!([{"tags": ["}]\""]}, 2, 3]));
}

#[test]
fn no_piece_of_an_indented_document_is_an_event() {
    let gateway = Gateway::start();
    let body = format!("1\n{:#}\n2\n{{\"cut\":\n3\n 4\n", json!({"tags": ["new", "gift"]}));
    let results = post(&gateway, NDJSON).body(body).send().lines();
    assert!(description(&results[4]).contains("failed on line 2") && description(&results[1]).contains("jq -c"));
    assert_eq!(column(&stored(&gateway), "data"), json!([1, 2, 3, 4]));
}

#[test]
fn the_error_that_ends_a_piped_stream_is_no_event_of_the_copy() {
    let gateway = Gateway::start();
    let error = |code| format!(r#"{{"error":"{code}","error_description":"the cause"}}"#);
    let output = r#"{"specversion":"1.0","id":"a","source":"/s","type":"t","data":1}"#;
    for body in [error("position_expired"), format!("{output}\n{}\n", error("unauthorized"))] {
        let results = post(&gateway, NDJSON).body(body).send().lines();
        let last = results.last().unwrap();
        assert!(description(last).contains("incomplete") && description(last).contains("the cause"), "{last}");
    }
    post(&gateway, NDJSON).body(format!("2\n{}\n", error("unauthorized"))).send().published();
    let logged = json!({"error": "unauthorized", "error_description": "the cause"});
    assert_eq!(column(&stored(&gateway), "data"), json!([1, 2, logged]));
}

#[test]
fn another_products_list_of_records_is_refused_by_name() {
    let gateway = Gateway::start();
    let records = post(&gateway, "application/vnd.kafka.json.v2+json").body(r#"{"records":[{"value":1},{"value":2}]}"#);
    assert!(records.send().expect_error(415, "unsupported_media_type").contains("REST Proxy"));
    post(&gateway, "application/cloudevents-batch+protobuf").send().expect_error(415, "unsupported_media_type");
    assert_eq!(stored(&gateway), Vec::<Value>::new());
}

#[test]
fn results_errors_writes_failures_and_a_summary() {
    let gateway = Gateway::start();
    let results = post(&gateway, NDJSON).option("results", "errors").body("1\nx\n3\n").send().lines();
    assert_eq!((results.len(), &results[0]["line"]), (2, &json!(2)));
    assert_eq!(results[1], json!({"summary": {"published": 2, "failed": 1}}));
    let single = post(&gateway, "text/plain").option("results", "errors").body("x").send();
    assert_eq!(single.json(), json!({"summary": {"published": 1, "failed": 0}}));
}

#[test]
fn a_chunked_body_is_lines_unless_it_is_said_to_be_one_thing() {
    let gateway = Gateway::start();
    let text = || post(&gateway, "text/plain").header("ce-subject", "s");
    for request in [text(), text().option("lines", false), text().header("ce-id", "one")] {
        let mut connection = request.chunked();
        connection.write_chunk("a\nb\n");
        connection.finish();
        connection.read_response().published();
    }
    let results = text().header("ce-id", "one").option("lines", true).body("c\nd").send().published();
    assert_ne!(results[0]["id"], results[1]["id"]);
    let events = stored(&gateway);
    assert_eq!(column(&events, "data"), json!(["a", "b", "a\nb\n", "a\nb\n", "c", "d"]));
    assert!(events.iter().all(|event| event["subject"] == "s"));
}

#[test]
fn a_line_split_between_reads_at_any_byte_is_one_event() {
    let gateway = Gateway::start();
    let line = "{\"t\":\"é€😀\"}\n".as_bytes();
    let mut connection = post(&gateway, NDJSON).chunked();
    connection.write_chunk("0\n");
    connection.read_head();
    connection.read_line().unwrap();
    for cut in 1..line.len() {
        // The result of the line before shows that the first half has been read.
        connection.write_chunk([b"0\n", &line[..cut]].concat());
        connection.read_line().unwrap();
        connection.write_chunk(&line[cut..]);
        connection.read_line().unwrap();
    }
    let lines = stored_lines(&gateway, "t");
    assert_eq!(lines.iter().filter(|line| line.contains(r#""data":{"t":"é€😀"}"#)).count(), line.len() - 1);
    assert_eq!(lines.len(), 2 * line.len() - 1);
}

#[test]
fn compressed_bodies_may_have_several_members() {
    let gateway = Gateway::start();
    let zstd = |text: &str| zstd::bulk::compress(text.as_bytes(), 3).unwrap();
    let encoded = |content_type, encoding| post(&gateway, content_type).header("Content-Encoding", encoding);
    encoded(NDJSON, "GZIP").body([gzip("1\n"), gzip("2\n")].concat()).send().published();
    encoded(NDJSON, "zstd").body([zstd("3\n"), zstd("4")].concat()).send().published();
    encoded("application/json", "gzip").body(gzip("5")).send().published();
    let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut deflate, b"6").unwrap();
    encoded("application/json", "deflate").body(deflate.finish().unwrap()).send().published();
    for unknown in ["br", "gzip, gzip"] {
        let refused = encoded(NDJSON, unknown).body("7").send();
        assert!(refused.expect_error(415, "unsupported_media_type").contains("Content-Encoding"));
        assert_eq!(refused.header("accept-encoding"), Some("gzip, deflate, zstd"));
    }
    assert!(encoded(NDJSON, "gzip").body("7\n8\n9\n10\n11\n").send().expect_error(400, "bad_request").contains("gzip"));
    assert_eq!(column(&stored(&gateway), "data"), json!([1, 2, 3, 4, 5, 6]));
}

#[test]
fn the_fragment_of_a_truncated_gzip_is_not_published() {
    let gateway = Gateway::start();
    let whole = gzip("1\n234");
    let request = post(&gateway, NDJSON).header("Content-Encoding", "gzip").body(&whole[..whole.len() - 4]);
    let results = request.send().lines();
    assert_eq!(column(&results, "published"), json!([true, false]));
    assert!(description(&results[1]).contains("in the middle of its gzip stream") && results[1]["line"] == 2);
    assert_eq!(column(&stored(&gateway), "data"), json!([1]));
}

#[test]
fn a_consumers_output_can_be_piped_back_in() {
    let gateway = Gateway::start();
    post(&gateway, "image/png").header("ce-partitionkey", "k").body(b"\xFF\x00").send().published();
    post(&gateway, "text/plain").header("ce-headers", r#"[["a",null]]"#).body("x\n\"y\"").send().published();
    post(&gateway, "application/json").body("{\n\"d\": 1.10\n}").send().published();
    gateway.post("/events?topic=t").send().published();
    let first = stored_lines(&gateway, "t");
    gateway.post("/events?topic=t2").content_type(NDJSON).body(first.join("\n")).send().published();
    let without_topic = |lines: &[String]| -> Vec<Value> {
        lines.iter().map(|line| serde_json::from_str(&line.replace("\"t2\"", "\"t\"")).unwrap()).collect()
    };
    assert_eq!(first.len(), 4);
    assert_eq!(without_topic(&stored_lines(&gateway, "t2")), without_topic(&first));
}
