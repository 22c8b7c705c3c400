//! The README's example and `docs/recipes.md` do what they say. The browser's recipe is in `event_source`.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::manual::{block, blocks};
use testkit::{Gateway, Signal, eventually};

use crate::manual::{aimed_at, check_readme_example, json_lines, run_shell};
use crate::program::{Program, python};

const RECIPES: &str = "docs/recipes.md";

#[test]
#[ignore = "needs curl"]
fn the_readme_example_publishes_and_consumes() {
    check_readme_example(Gateway::start().address(), false);
}

#[test]
#[ignore = "needs Python's websockets"]
fn the_worker_loses_no_job_when_it_or_the_gateway_is_killed() {
    let data = TempDir::new().unwrap();
    let mut gateway = Gateway::builder().data_dir(data.path()).start();
    let recipe = aimed_at(&block(RECIPES, "python", "acks=client"), gateway.address());
    let start_worker = || Program::start(python().args(["-c", &recipe]).env("WEBSOCKETS_BACKOFF_INITIAL_DELAY", "0.5"));

    let mut worker = start_worker();
    gateway.publish_all("/events/jobs", numbers(0..5));
    expect_done(&mut worker, 0..5);

    worker.signal(Signal::STOP);
    gateway.publish_all("/events/jobs", numbers(5..10));
    eventually("the frozen worker has been sent the jobs", || {
        gateway.get("/admin/status").send().json()["routes"][0]["traffic"]["delivered"] == 10
    });
    drop(worker);
    let mut worker = start_worker();
    expect_done(&mut worker, 5..10);

    gateway.restart();
    gateway.publish_all("/events/jobs", numbers(10..15));
    expect_done(&mut worker, 10..15);
    eventually("all is acknowledged", || {
        gateway.get("/admin/connections/default/lag?group=workers").send().json()["lag"] == 0
    });
}

#[test]
#[ignore = "needs curl and jq"]
fn the_replay_fetches_each_event_once_and_copies_them() {
    let (gateway, dir) = (Gateway::start(), TempDir::new().unwrap());
    let [fetch, resume, copy] = &blocks(RECIPES, "sh")[..] else { panic!("the replay has three steps") };

    let mut results = gateway.publish_all("/events/orders", numbers(0..3));
    run_shell(fetch, gateway.address(), dir.path());
    results.extend(gateway.publish_all("/events/orders", numbers(3..5)));
    run_shell(resume, gateway.address(), dir.path());
    let fetched = json_lines(&std::fs::read_to_string(dir.path().join("orders.ndjson")).unwrap());
    assert_eq!(column(&fetched, "id"), column(&results, "id"));

    assert_eq!(run_shell(copy, gateway.address(), dir.path()), [json!({"summary": {"published": 5, "failed": 0}})]);
    let copied = gateway.get("/events/orders-copy?from=earliest&take=5").send().lines();
    assert_eq!(column(&copied, "id"), column(&results, "id"));
    assert_eq!(column(&copied, "data"), Vec::from_iter(numbers(0..5)));
}

fn numbers(range: Range<u64>) -> impl Iterator<Item = Value> {
    range.map(Value::from)
}

/// Earlier jobs may come again in between.
fn expect_done(worker: &mut Program, jobs: Range<u64>) {
    let mut waiting = BTreeSet::from_iter(jobs);
    while !waiting.is_empty() {
        waiting.remove(&worker.read_line().parse().unwrap());
    }
}

fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}
