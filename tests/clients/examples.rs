//! The examples on the manual's pages about calls and brokers do what those pages say.

use std::env::temp_dir;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::manual::{block, blocks};
use testkit::{Gateway, OPEN_ROUTE, Signal, Transport, eventually};

use crate::manual::{aimed_at, expect_as_shown, json_lines, printed_by, run_shell};
use crate::program::Program;

const PUBLISHING: &str = "docs/publishing.md";
const CONSUMING: &str = "docs/consuming.md";
const COMMANDS: &str = "docs/commands.md";
const EMBEDDED: &str = "docs/brokers/embedded.md";

#[test]
#[ignore = "needs curl"]
fn what_the_publishing_page_sends_reaches_the_consuming_pages_readers() {
    let (gateway, dir) = (Gateway::start(), TempDir::new().unwrap());
    let mut readers = listen(&gateway, &block(CONSUMING, "sh", "curl -N"));
    std::fs::write(dir.path().join("orders.ndjson"), "{\"order\":43}\n{\"order\":44}\n").unwrap();
    let results = run_shell(&block(PUBLISHING, "sh", "curl"), gateway.address(), dir.path());
    assert_eq!((results.len(), readers.len()), (3, 2));
    for reader in &mut readers {
        for (result, order) in results.iter().zip(42..) {
            let event = next_event(reader);
            assert_eq!((&event["id"], &event["data"]), (&result["id"], &json!({"order": order})));
        }
    }
}

#[test]
fn the_envelope_names_its_topic_key_and_headers() {
    let gateway = Gateway::start();
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/events/orders");
    let request = gateway.post("/events").content_type("application/vnd.cloud-apim-event-broker+json");
    request.body(block(PUBLISHING, "json", "vendor_metadata")).send().published();
    let event = subscriber.event();
    assert_eq!(
        [&event["data"], &event["partitionkey"], &event["headers"]],
        [&json!({"order": 42}), &json!("user-42"), &json!(r#"[["region","eu"]]"#)]
    );
}

#[test]
fn results_look_as_shown() {
    let gateway = Gateway::start();
    let lines = [json!({"order": 42}), json!({"specversion": "1.0", "id": "a", "type": "t"})];
    let results = gateway.post("/events/orders").ndjson(&lines).send();
    expect_as_shown(&results.text(), &block(PUBLISHING, "json", "source is required"));
}

#[test]
fn an_error_looks_as_shown() {
    expect_as_shown(&Gateway::start().get("/events").send().text(), &block("docs/errors.md", "json", "error"));
}

#[test]
fn an_upload_that_is_cut_short_ends_as_shown() {
    let gateway = Gateway::start();
    let mut upload = gateway.post("/events/orders").content_type("application/x-ndjson").chunked();
    upload.write_chunk("1\n".repeat(5200));
    upload.read_head();
    assert!((0..5200).all(|_| upload.read_line().is_some()));
    gateway.signal(Signal::TERM);
    expect_as_shown(&upload.read_line().unwrap(), &block(PUBLISHING, "json", "shutting down"));
}

#[test]
fn a_server_sent_event_looks_as_shown() {
    let gateway = Gateway::start();
    gateway.publish("/events/orders?type=com.example.order.placed", &json!({"order": 42}));
    let stream = gateway.get("/events/orders?from=earliest&take=1").header("Accept", "text/event-stream").send().text();
    let (_start, event) = stream.trim_end().split_once("\n\n").unwrap();
    expect_as_shown(event, &block(CONSUMING, "text", "event:"));
}

#[test]
#[ignore = "needs curl"]
fn posted_acknowledgements_leave_the_lag_that_is_shown() {
    let gateway = Gateway::start();
    let mut worker = gateway.subscribe(Transport::Ndjson, "/events/jobs?group=workers&acks=client");
    let job = |id| json!({"specversion": "1.0", "id": id, "source": "/shop", "type": "job"});
    gateway.publish_all("/events/jobs", ["a", "4f1c", "b", "77ab", "c"].map(job));
    worker.events(5);
    let ack = format!("ID={}\n{}", worker.head().header("x-subscription-id").unwrap(), block(COMMANDS, "sh", "ack"));
    assert_eq!(run_shell(&ack, gateway.address(), &temp_dir()), [json!({"ok": true, "command": "ack"})]);

    let session = block("docs/operations.md", "console", "/lag");
    let (ask, shown) = session.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
    eventually("the lag is as shown", || printed_by(ask, gateway.address(), &temp_dir()) == shown);
}

#[test]
#[ignore = "needs curl"]
fn the_embedded_brokers_page_publishes_and_consumes() {
    let dir = TempDir::new().unwrap();
    let example = block(EMBEDDED, "sh", "curl").replace("/var/lib/sluicegate", &dir.path().display().to_string());
    assert_eq!(run_session(&example)["details"]["persisted"], true);
}

#[test]
fn the_embedded_brokers_queue_attracts_its_topics() {
    let dir = TempDir::new().unwrap();
    let config = blocks(EMBEDDED, "toml").concat().replace("/var/lib/sluicegate", &dir.path().display().to_string());
    let gateway = Gateway::with_config(&format!("{config}{OPEN_ROUTE}"));
    let queues = ["orders/eu/new", "refunds/eu/approved", "refunds/eu/denied"]
        .map(|topic| gateway.publish(&format!("/events?topic={topic}"), &json!(1))["details"]["queues"].clone());
    assert_eq!(queues, [1, 1, 0]);
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs curl and Kafka"]
fn kafkas_page_publishes_and_consumes() {
    run_on_broker("docs/brokers/kafka.md", "TEST_KAFKA_URL");
}

#[test]
#[cfg(feature = "pulsar")]
#[ignore = "needs curl and Pulsar"]
fn pulsars_page_publishes_and_consumes() {
    run_on_broker("docs/brokers/pulsar.md", "TEST_PULSAR_URL");
}

#[test]
#[cfg(feature = "kafka")]
#[ignore = "needs Kafka"]
fn the_live_changes_are_answered_with_what_is_subscribed() {
    let gateway = Gateway::with_broker(&testkit::required_env("TEST_KAFKA_URL"));
    let [orders, refunds, audit] = ["orders", "refunds", "audit"].map(testkit::unique);
    create_topic(&gateway, &orders);
    let example = block(COMMANDS, "json", "subscribe");
    let commands =
        json_lines(&example.replace("orders", &orders).replace("refunds", &refunds).replace("audit", &audit));
    let mut subscriber = gateway.subscribe(Transport::WebSocket, "/events?control=true");
    for (command, topics) in commands.iter().zip([json!([refunds]), json!([])]) {
        let answer = subscriber.command_ok(command);
        assert_eq!(
            [&answer["changed"], &answer["topics"], &answer["patterns"], &answer["partitions"]],
            [&json!(true), &topics, &json!([format!("{audit}-.*")]), &commands[0]["subscribe"]["partitions"]]
        );
    }
}

/// Runs a page's example on the tests' own server, under names that no other test uses.
#[cfg(any(feature = "kafka", feature = "pulsar"))]
fn run_on_broker(page: &str, url_variable: &str) {
    let example = block(page, "sh", "sluicegate --broker");
    let shown_url = example.split_whitespace().skip_while(|word| *word != "--broker").nth(1).unwrap();
    let (url, topic) = (testkit::required_env(url_variable), testkit::unique("orders"));
    create_topic(&Gateway::with_broker(&url), &topic);
    run_session(
        &example.replace(shown_url, &url).replace("orders", &topic).replace("billing", &testkit::unique("billing")),
    );
}

/// A busy broker may take longer to make a topic than a publish waits.
#[cfg(any(feature = "kafka", feature = "pulsar"))]
fn create_topic(gateway: &Gateway, topic: &str) {
    eventually("the topic exists", || gateway.post(&format!("/events/{topic}")).json(&json!(0)).send().status == 200);
}

/// Runs an example that starts a gateway, opens streams and publishes one event, which each stream must get.
/// Gives that event's result.
fn run_session(example: &str) -> Value {
    let lines: Vec<&str> = example.lines().map(|line| line.split(" #").next().unwrap()).collect();
    let [start, streams @ .., publish] = &lines[..] else { panic!("no session: {example}") };
    let gateway = Gateway::builder().args(start.strip_prefix("sluicegate ").unwrap().split_whitespace()).start();
    gateway.wait_ready();
    let mut readers = listen(&gateway, &streams.join("\n"));
    let result = run_shell(publish, gateway.address(), &temp_dir()).remove(0);
    assert!(result["published"] == true && !readers.is_empty(), "{result}");
    for reader in &mut readers {
        assert_eq!(next_event(reader)["id"], result["id"]);
    }
    result
}

/// Runs each line as if in a terminal of its own, and returns once all have subscribed.
fn listen(gateway: &Gateway, example: &str) -> Vec<Program> {
    let start = |line| {
        let script = format!("exec {} --silent", aimed_at(line, gateway.address()));
        Program::start(Command::new("bash").args(["-c", &script]))
    };
    let readers: Vec<Program> = example.lines().map(start).collect();
    eventually("all have subscribed", || gateway.get("/admin/status").send().json()["subscriptions"] == readers.len());
    readers
}

fn next_event(reader: &mut Program) -> Value {
    json_lines(&reader.read_line()).remove(0)
}
