//! What a store holds, checked after a crash and in the stores that each format version wrote.
//!
//! `stores/` gains a file with each format version, and none ever changes. To write one, run
//! `KEEP_STORE=/tmp/v2.redb cargo test --test embedded survives_a_crash`, and gzip that file.

use std::fs::{self, File};

use flate2::read::GzDecoder;
use tempfile::TempDir;

use super::*;

const QUEUES: &str = r#"
    queues.billing = { subscriptions = ["orders/>"], max_deliveries = 3, dead_letter = "dead" }
    queues.fragile = { max_deliveries = 1, dead_letter = "dead" }"#;
const GROUP: &str = "group=audit&pattern=orders/.*";
const CENTURY_MS: u64 = 100 * 365 * 86_400_000;

#[test]
fn the_state_survives_a_crash() {
    let folder = TempDir::new().unwrap();
    let mut gateway = start_in(folder.path(), QUEUES);
    fill(&gateway);
    gateway.kill();
    if let Some(path) = std::env::var_os("KEEP_STORE") {
        fs::copy(folder.path().join("store.redb"), path).unwrap();
    }
    check(folder.path());
}

#[test]
fn a_store_of_format_version_1_opens() {
    let folder = TempDir::new().unwrap();
    let mut stored = GzDecoder::new(&include_bytes!("stores/v1.redb.gz")[..]);
    std::io::copy(&mut stored, &mut File::create(folder.path().join("store.redb")).unwrap()).unwrap();
    check(folder.path());
}

fn rich_event() -> Value {
    json!({
        "specversion": "1.0", "id": "rich", "source": "/shop", "type": "order.placed", "partitionkey": "customer-1",
        "retries": 2, "datacontenttype": "application/json", "data": {"total": "é 1.10"},
    })
}

fn fill(gateway: &Gateway) {
    subscribe(gateway, &format!("{GROUP}&duration=1")).rest();
    publish(gateway, "topic=unqueued", 0..7);
    publish(gateway, &format!("topic=orders/eu&ttl={CENTURY_MS}"), 0..4);
    gateway.publish_all("/events?topic=orders/us", [rich_event()]);
    take(gateway, GROUP, 3);

    publish(gateway, "queue=fragile", [9]);
    let mut fragile = subscribe(gateway, "queue=fragile&acks=client");
    let event = fragile.event();
    fragile.nack(&event);

    let mut billing = subscribe(gateway, "queue=billing&acks=client");
    let events = billing.events(5);
    billing.ack(&events[1]);
    billing.nack(&events[2]);
    assert_eq!(billing.event()["embeddeddeliverycount"], "2");
    publish(gateway, "queue=dead", [10]);
    // Leaving would count as a failure of all that is open.
    std::mem::forget(billing);
}

fn check(folder: &Path) {
    let gateway = start_in(folder, QUEUES);
    assert_eq!(publish(&gateway, "topic=unqueued", [7])[0]["offset"], 7);
    assert_eq!(
        publish(&gateway, "topic=orders/eu", [4]),
        [json!({"topic": "orders/eu", "offset": 4, "queues": 2, "persisted": true})]
    );

    let mut billing = drain(&gateway, "billing");
    let rich = billing.remove(3);
    assert!(rich_event().as_object().expect("an object").iter().all(|(name, value)| rich[name] == *value), "{rich}");
    assert_eq!(numbers(&billing), [0, 2, 3, 4]);
    assert_eq!(billing.iter().map(|event| &event["embeddeddeliverycount"]).collect::<Vec<_>>(), ["1", "2", "1", "1"]);

    let audit = take(&gateway, GROUP, 3);
    assert_eq!([&audit[0]["data"], &audit[1]["id"], &audit[2]["data"]], [&json!(3), &json!("rich"), &json!(4)]);
    assert_eq!(numbers(&drain(&gateway, "dead")), [9, 10]);
}
