//! The console, in Chromium.

use serde_json::json;
use testkit::{Gateway, Relay, Transport};

use crate::browser::Browser;

const MARKUP: &str = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>";
const LOCKED: &str = r#"
keys.operator.secret = "the-operators-secret"
keys.shop.secret = "the-secret-of-the-shop"
admin.access = [{ keys = "operator" }]

[[routes]]
id = "orders"
path = "/orders/{region}"
options = { topic = "orders-${path.region}" }
access = [{ keys = "shop" }]
"#;
const WORKERS: &str = r#"
connections.main = { url = "embedded://", queues.jobs = { subscriptions = ["jobs"] } }
routes = [
  { id = "billing", path = "/billing", options = { topic = "orders", group = "billing", acks = "client" } },
  { id = "jobs", path = "/jobs", options = { queue = "jobs" } },
]
"#;

#[test]
fn the_page_allows_only_its_own_scripts_under_a_fresh_nonce() {
    let gateway = Gateway::start();
    let nonces = [(); 2].map(|()| {
        let page = gateway.get("/").send();
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
        let nonce = policy.split("script-src 'nonce-").nth(1).unwrap().split('\'').next().unwrap();
        assert!(page.text().contains(&format!("<script type=\"module\" nonce=\"{nonce}\">")));
        nonce.to_owned()
    });
    assert_ne!(nonces[0], nonces[1]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_alone_tails_and_publishes_and_events_stay_as_they_were_written() {
    let gateway = Gateway::start();
    let mut browser = open(&gateway.url("/"));
    assert_eq!(browser.texts("#connections td"), ["default", "embedded", "connected"]);

    // Past three links, two tables and the path to the topic; then past the event's fields to the tail.
    press(&mut browser, &["Tab"; 7]);
    press(&mut browser, &["a", "/", "b"]);
    press(&mut browser, &["Tab"; 7]);
    press(&mut browser, &["Enter"]);
    browser.wait_for_text("#tail-state", "Tailing /events/a/b");
    press(&mut browser, &["Shift+Tab", "Shift+Tab", "Enter"]);
    browser.wait_for_text("#result.good", r#"200 {"published":true"#);
    browser.wait_for_text("#tailed code", r#"{"hello": "world"}"#);

    let data = format!(r#"{{"n":9007199254740993,"2":1.10,"data":["\"}},","{MARKUP}"]}}"#);
    gateway.post("/events/a/b").option("type", MARKUP).content_type("application/json").body(&data).send().published();
    browser.wait_for_text("#count", "2 received");
    assert_eq!(browser.texts("#tailed b"), [MARKUP, "com.example.test"]);
    assert_eq!(browser.texts("#tailed code")[0], data);
    assert!(browser.texts("#tailed pre")[0].contains(&data));
    assert_eq!(browser.texts("#tailed img, #tailed script").len(), 0);

    browser.wait_until("document.querySelector('#events polyline.in').points.length > 0");
    gateway.publish_all("/events/a/b", (0..500).map(|n| json!(n)));
    browser.wait_for_text("#count", "502 received");
    assert_eq!(browser.texts("#tailed code"), Vec::from_iter((300..500).rev().map(|n| n.to_string())));
    browser.wait_until("document.querySelector('#routes td:nth-child(3)').textContent === '502'");
    browser.wait_until("[...document.querySelector('#events polyline.in').points].some(({ y }) => y <= 50)");

    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state", "Stopped");
    browser.wait_until("document.querySelector('#routes td:last-child').textContent === '0'");
    assert_eq!(browser.call(json!(["complaints"])), json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_locked_route_takes_the_key_in_the_field_and_a_lost_gateway_shows() {
    let gateway = Gateway::with_config(LOCKED);
    let relay = Relay::to(gateway.address());
    let mut browser = open(&format!("http://any:the-operators-secret@{}/", relay.address()));

    browser.call(json!(["fill", "[name=region]", "eu"]));
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state.bad", "401");
    browser.call(json!(["fill", "#secret", "the-secret-of-the-shop"]));
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state.good", "/orders/eu");
    browser.call(json!(["click", "#publish button"]));
    browser.wait_for_text("#result.good", "orders-eu");
    browser.wait_for_text("#tailed code", "hello");

    relay.cut();
    browser.wait_for_text("#tail-state.bad", "The stream failed");
    browser.wait_for_text("#health", "does not answer");
    assert_eq!(browser.texts("#connections .state"), ["unknown"]);
    relay.heal();
    browser.wait_for_text("#health", "Ready");
}

#[test]
#[ignore = "needs Chromium"]
fn a_tail_takes_nothing_from_a_group_or_a_queue() {
    let gateway = Gateway::with_config(WORKERS);
    let mut browser = open(&gateway.url("/"));
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state.good", "Tailing /billing");
    assert_eq!(gateway.publish("/billing", &json!("unheard"))["details"]["queues"], 0, "the tail has made a group");
    let mut worker = gateway.subscribe(Transport::Ndjson, "/billing");
    gateway.publish_all("/billing", (0..20).map(|n| json!(n)));
    browser.wait_for_text("#count", "21 received");
    assert_eq!(Vec::from_iter(worker.events(20).iter().map(|event| event["data"].clone())), Vec::from_iter(0..20));
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state", "Stopped");

    browser.call(json!(["fill", "#options", "peek=false"]));
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state.bad", "Cannot tail (400): option `peek` is given twice");

    gateway.publish("/jobs", &json!("job"));
    browser.call(json!(["fill", "#options", ""]));
    browser.evaluate("document.querySelector('#path').value = '/jobs'");
    browser.call(json!(["click", "#toggle"]));
    browser.wait_for_text("#tail-state.bad", "reading it takes its events");
    assert_eq!(browser.texts("#toggle"), ["Start"]);
    assert_eq!(gateway.subscribe(Transport::Ndjson, "/jobs").event()["data"], "job");
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Chromium"]
fn a_broker_that_is_down_shows_with_its_error() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay::to(silent.local_addr().unwrap());
    relay.cut();
    let gateway = Gateway::builder().broker(&format!("kafka://{}", relay.address())).start();
    let mut browser = open(&gateway.url("/"));
    browser.wait_for_text("#connections .state", "unavailable");
    assert_eq!(browser.texts("#health"), ["Not ready"]);
    assert_ne!(browser.texts("#connections small")[0], "");
}

fn open(url: &str) -> Browser {
    let mut browser = Browser::start();
    assert_eq!(browser.call(json!(["goto", url])), 200);
    browser.wait_for_text("#path option", "/");
    browser
}

fn press(browser: &mut Browser, keys: &[&str]) {
    browser.call([&["keys"], keys].concat().into());
}
