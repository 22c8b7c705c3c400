//! The history in a data directory, through restarts and kills.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use testkit::eventually;

use super::*;

#[test]
fn every_start_works_after_a_kill_and_after_a_clean_stop() {
    let folder = TempDir::new().unwrap();
    let mut gateway = start_in(folder.path(), "");
    let details = publish(&gateway, "topic=t", 0..3);
    assert_eq!(details[2], json!({"topic": "t", "offset": 2, "queues": 0, "persisted": true}));
    std::thread::sleep(Duration::from_millis(5));
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    publish(&gateway, "topic=t", 3..6);
    let token = take(&gateway, "topic=t&from=earliest&positions=true", 4).remove(3)["position"].take();
    let token = token.as_str().unwrap();

    for round in 0..2 {
        assert!(round == 0 || gateway.stop().success());
        gateway.restart();
        let starts = [
            ("from=earliest".to_owned(), 0),
            ("offset_from=2".to_owned(), 2),
            (format!("from_timestamp={now_ms}"), 3),
            (format!("after={token}"), 4),
        ];
        for (start, first) in starts {
            let expected = Vec::from_iter(first..6);
            assert_eq!(numbers(&take(&gateway, &format!("topic=t&{start}"), expected.len())), expected, "{start}");
            if !start.starts_with("after") {
                let group = format!("topic=t&{start}&group=g{round}-{first}");
                assert_eq!(numbers(&take(&gateway, &group, expected.len())), expected, "{group}");
            }
        }
        let request = gateway.get("/events?topic=t&take=2").header("Accept", "text/event-stream");
        let resumed = request.header("Last-Event-ID", token).send().text().to_owned();
        let events = resumed.lines().filter_map(|line| line.strip_prefix("data: "));
        assert_eq!(numbers(&Vec::from_iter(events.take(2).map(|data| serde_json::from_str(data).unwrap()))), [4, 5]);
    }
}

#[test]
fn a_position_that_retention_has_passed_stays_expired_after_a_restart() {
    let folder = TempDir::new().unwrap();
    let mut gateway = start_in(folder.path(), "retention_bytes = 20000");
    publish(&gateway, "topic=t", 0..2);
    let token = take(&gateway, "topic=t&from=earliest&positions=true", 1).remove(0)["position"].take();
    publish(&gateway, "topic=t", 2..2000);
    publish(&gateway, "topic=t", [2000]);
    for _ in 0..2 {
        for start in ["offset_from=1".to_owned(), format!("after={}", token.as_str().unwrap())] {
            gateway.get(&format!("/events?topic=t&{start}")).send().expect_error(410, "position_expired");
        }
        assert!(gateway.stop().success());
        gateway.restart();
    }
}

#[test]
fn the_log_says_when_events_are_in_memory_only() {
    let folder = TempDir::new().unwrap();
    assert!(start("").logs().contains("in memory only"));
    assert!(!start_in(folder.path(), "").logs().contains("in memory only"));
}

#[test]
fn a_refusal_for_want_of_room_is_logged_though_some_is_left() {
    let gateway = start("max_memory_bytes = 100000\nqueues.jobs.subscriptions = ['t']");
    let statuses = [(); 2].map(|()| gateway.post("/events?topic=t").json(&json!("x".repeat(60_000))).send().status);
    assert_eq!(statuses, [200, 502]);
    eventually("the log tells of it", || gateway.logs().contains("refuses publishes"));
}

#[test]
fn a_queue_that_nears_its_limit_and_then_blocks_is_logged_and_counted() {
    let gateway = start("queues.jobs = { subscriptions = ['t'], max_bytes = 90000 }");
    let send = || gateway.post("/events?topic=t").json(&json!("x".repeat(9000))).send().status;
    let shows = |near: u8, blocking: u8, words: &str| {
        let metrics = gateway.get("/metrics").send().text().to_owned();
        metrics.contains(&format!("sluicegate_queues_near_limit{{connection=\"main\"}} {near}.0\n"))
            && metrics.contains(&format!("sluicegate_queues_blocking{{connection=\"main\"}} {blocking}.0\n"))
            && gateway.logs().lines().any(|line| line.contains(words) && line.contains("jobs"))
    };
    let mut taken = 8;
    (0..taken).for_each(|_| assert_eq!(send(), 200));
    eventually("it is near", || shows(1, 0, "nears its max_bytes"));
    while send() == 200 {
        taken += 1;
    }
    eventually("it blocks", || shows(1, 1, "blocks its topics"));
    take(&gateway, "queue=jobs", taken);
    eventually("it is clear", || shows(0, 0, "has room again"));
}
