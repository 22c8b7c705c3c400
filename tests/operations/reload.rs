use serde_json::json;
use testkit::manual::page;
use testkit::{Gateway, Signal, Subscriber, Transport, eventually};

use crate::status;

const CONFIG: &str = r#"
admin.access = [{ anyone = true }]
keys.one.secret = "the-secret-of-one"
keys.two.secret = "the-secret-of-two"
connections.main = { url = "embedded://" }
connections.side = { url = "embedded://", options = { type = "side" } }

[[routes]]
id = "a"
path = "/a"
connection = "main"
options = { topic = "a" }
allowed_overrides = ["from"]
access = [{ keys = ["one", "two"] }]

[[routes]]
id = "b"
path = "/b"
connection = "main"
options = { topic = "b" }

[[routes]]
id = "c"
path = "/c"
connection = "side"
options = { topic = "c" }
"#;

const STREAMS: [&str; 4] = ["/a?access_token=the-secret-of-one", "/a?access_token=the-secret-of-two", "/b", "/c"];

#[test]
fn only_streams_whose_route_key_or_connection_changed_are_cut() {
    let changes: [(&str, &str, &[usize]); 9] = [
        ("[[routes]]", "# a comment\n[[routes]]", &[]),
        ("keys.one", "keys.new.secret = 'the-secret-of-new'\nkeys.one", &[]),
        (r#""two"] }]"#, r#""two"] }, { anyone = true, allow = ["consume"] }]"#, &[]),
        ("secret-of-two", "secret-of-TWO", &[1]),
        (r#"["one", "two"]"#, r#"["two"]"#, &[0]),
        (r#"topic = "b""#, r#"topic = "other""#, &[2]),
        (r#"id = "b""#, r#"id = "renamed""#, &[2]),
        (r#"type = "side""#, r#"type = "other""#, &[3]),
        (r#"main = { url = "embedded://""#, r#"main = { share_feeds = false, url = "embedded://""#, &[0, 1, 2]),
    ];
    for (from, to, cut) in changes {
        let gateway = Gateway::with_config(CONFIG);
        let subscribers = STREAMS.map(|target| gateway.subscribe(Transport::Ndjson, target));
        reload(&gateway, &CONFIG.replacen(from, to, 1), "reloaded");
        for (index, mut subscriber) in subscribers.into_iter().enumerate() {
            if cut.contains(&index) {
                assert_eq!(subscriber.read_to_end().0[0].json()["error"], "connection_unavailable", "{to}: {index}");
            } else {
                assert_flows(&gateway, STREAMS[index], &mut subscriber);
            }
        }
    }
}

#[test]
fn new_keys_and_routes_serve_and_removed_ones_do_not() {
    let gateway = Gateway::with_config(CONFIG);
    reload(&gateway, &CONFIG.replace("secret-of-two", "secret-of-TWO").replace("\"/b\"", "\"/moved\""), "reloaded");
    // Often enough to meet both shards.
    for _ in 0..8 {
        gateway.post(STREAMS[1]).send().expect_error(401, "unauthorized");
        gateway.publish("/a?access_token=the-secret-of-TWO", &json!(1));
        gateway.post("/b").send().expect_error(404, "not_found");
        gateway.publish("/moved", &json!(1));
    }
}

#[test]
fn an_unchanged_connection_keeps_its_events_and_a_route_its_counts() {
    let gateway = Gateway::with_config(CONFIG);
    gateway.publish(STREAMS[0], &json!("before"));
    let changed = CONFIG.replace(r#"["from"]"#, r#"["from", "take"]"#);
    reload(&gateway, &changed.replace("main = {", "main = { options.subject = 'new',"), "reloaded");
    let events = gateway.subscribe(Transport::Ndjson, &format!("{}&from=earliest&take=1", STREAMS[0])).rest();
    assert_eq!(events[0]["data"], "before");
    assert_eq!(status(&gateway)["routes"][0]["traffic"]["published"], 1);
}

#[test]
fn a_bad_file_changes_nothing() {
    let gateway = Gateway::with_config(CONFIG);
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/b");
    let moved = CONFIG.replace("\"/b\"", "\"/moved\"");
    let unusable_folder = moved.replace("side = {", "side = { data_dir = '/dev/null/data',");
    let unused_default = format!("{moved}allow = 'consume'\npublish_options.subject = 'a'");
    for config in [format!("{moved}tpoic = 1"), format!("{moved}[["), unusable_folder, unused_default] {
        reload(&gateway, &config, "nothing has changed");
        gateway.post("/moved").send().expect_error(404, "not_found");
        assert_flows(&gateway, "/b", &mut subscriber);
    }
    assert!(gateway.logs().contains(":27: routes[2].tpoic: is an unknown key"), "{}", gateway.logs());
}

#[test]
fn a_reload_drops_no_queue_that_holds_events() {
    let config = CONFIG.replace(r#"topic = "b""#, r#"topic = "b", group = "workers""#);
    let changed = config.replace("main = {", "main = { queues.more = {},");
    let gateway = Gateway::with_config(&config);
    gateway.subscribe(Transport::Ndjson, "/b?duration=1").rest();
    gateway.publish("/b", &json!("waiting"));
    reload(&gateway, &changed, "nothing has changed");
    assert!(gateway.logs().contains("connections.main: cannot change while events wait"), "{}", gateway.logs());
    assert_eq!(gateway.subscribe(Transport::Ndjson, "/b?take=1").rest()[0]["data"], "waiting");
    reload(&gateway, &changed, "reloaded");
}

#[test]
fn what_needs_a_restart_is_said_and_left_as_it_is() {
    let gateway = Gateway::with_config(CONFIG);
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/b");
    let reference = page("docs/configuration.md");
    let rows = reference
        .split_once("## `[limits]`")
        .unwrap()
        .1
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split_once('`'));
    let limits: Vec<_> = rows.map(|(key, rest)| (key, !rest.starts_with(" *"))).collect();
    let value = |key| if key == "max_event_bytes" { 1 } else { 1 << 20 };
    let changes: String = limits.iter().map(|&(key, _)| format!("limits.{key} = {}\n", value(key))).collect();
    reload(&gateway, &format!("{changes}{CONFIG}"), "reloaded");
    for (key, is_fixed) in limits {
        assert_eq!(gateway.logs().contains(&format!("`limits.{key}` needs a restart")), is_fixed, "{key}");
    }
    assert_flows(&gateway, "/b", &mut subscriber);
}

#[test]
fn a_removed_connection_lets_go_of_its_data_folder() {
    let dir = tempfile::tempdir().unwrap();
    let durable = CONFIG.replace("side = {", &format!("side = {{ data_dir = '{}',", dir.path().display()));
    let gateway = Gateway::with_config(&durable);
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/c");
    reload(&gateway, CONFIG, "reloaded");
    subscriber.read_to_end();
    eventually("another gateway can open the folder", || Gateway::builder().config(&durable).try_start().is_ok());
}

fn reload(gateway: &Gateway, config: &str, outcome: &str) {
    let before = gateway.logs().matches(outcome).count();
    std::fs::write(gateway.config_path(), config).unwrap();
    gateway.signal(Signal::HUP);
    eventually(outcome, || gateway.logs().matches(outcome).count() > before);
}

#[track_caller]
fn assert_flows(gateway: &Gateway, target: &str, subscriber: &mut Subscriber) {
    let id = gateway.publish(target, &json!("after"))["id"].clone();
    while subscriber.event()["id"] != id {}
}
