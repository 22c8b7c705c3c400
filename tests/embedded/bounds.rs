//! Everything that the broker keeps has a bound, and past it a publish is refused.

use testkit::eventually;

use super::*;

/// Sends more than fits, and gives how many were taken and why the rest was not.
#[track_caller]
fn overfill(gateway: &Gateway, query: &str) -> (usize, String) {
    let values: Vec<Value> = (1000..2000).map(|number| json!(number)).collect();
    let results = gateway.post(&format!("/events?{query}")).ndjson(&values).send().lines();
    let taken = results.iter().take_while(|result| result["published"] == true).count();
    assert!(taken < values.len());
    assert!(results[taken..].iter().all(|result| result["published"] == false && result["maybe_published"].is_null()));
    (taken, results[taken]["error_description"].as_str().expect("a reason").to_owned())
}

fn is_taken(gateway: &Gateway, query: &str) -> bool {
    gateway.post(&format!("/events?{query}")).json(&json!(9999)).send().status == 200
}

#[test]
fn a_full_queue_refuses_for_all_and_drops_nothing() {
    let gateway = start(
        r#"queues.small = { subscriptions = ["t"], max_bytes = 5000 }
           queues.large.subscriptions = ["t"]"#,
    );
    let (taken, reason) = overfill(&gateway, "topic=t");
    assert!(taken > 5 && reason.contains("`small` is full"), "{taken}: {reason}");
    let expected: Vec<u64> = (1000..).take(taken).collect();
    assert_eq!(numbers(&drain(&gateway, "large")), expected);
    assert_eq!(numbers(&take(&gateway, "queue=small", taken)), expected);
    assert!(is_taken(&gateway, "topic=t"));
}

#[test]
fn a_transaction_that_does_not_fit_stores_nothing() {
    let gateway = start(r#"queues.q = { subscriptions = ["t"], max_bytes = 5000 }"#);
    assert_eq!(overfill(&gateway, "topic=t&transaction=true").0, 0);
    assert_eq!(publish(&gateway, "topic=t", [1])[0]["offset"], 0);
    assert_eq!(numbers(&drain(&gateway, "q")), [1]);
}

#[test]
fn groups_are_bounded_each_and_together() {
    for (settings, cause) in
        [("groups.max_bytes = 5000", "`g` is full"), ("max_memory_bytes = 5000", "max_memory_bytes")]
    {
        let gateway = start(settings);
        subscribe(&gateway, "group=g&topic=t&duration=1").rest();
        let (taken, reason) = overfill(&gateway, "topic=t");
        assert!(reason.contains(cause), "{reason}");
        assert!(is_taken(&gateway, "topic=unqueued"));
        take(&gateway, "group=g&topic=t", taken);
        eventually("there is room again", || is_taken(&gateway, "topic=t"));
    }
}

#[test]
fn what_no_empty_queue_could_hold_is_too_large_and_fails_alone() {
    let large = json!("x".repeat(6000));
    for (settings, cause) in [("groups.max_bytes = 5000", "queue `g`"), ("max_memory_bytes = 5000", "max_memory_bytes")]
    {
        let gateway = start(settings);
        subscribe(&gateway, "group=g&topic=t&duration=1").rest();
        for target in ["/events?topic=t", "/events?queue=g", "/events?topic=t&transaction=true"] {
            let reason = gateway.post(target).json(&large).send().expect_error(413, "too_large");
            assert!(reason.contains(cause), "{reason}");
        }
        let values = [&large, &json!(0), &large, &large, &json!(1), &json!(2), &large];
        let results = gateway.post("/events?topic=t").ndjson(values).send().lines();
        let outcome = |result: &Value| result.get("error").unwrap_or(&result["details"]["offset"]).clone();
        let outcomes = Value::from_iter(results.iter().map(outcome));
        assert_eq!(outcomes, json!(["too_large", 0, "too_large", "too_large", 1, 2, "too_large"]));
        assert_eq!(numbers(&drain(&gateway, "g")), [0, 1, 2]);
        gateway.publish("/events?topic=unqueued", &large);
    }
}

#[test]
fn a_full_dead_letter_queue_holds_off_new_messages() {
    let gateway = start(
        r#"queues.q = { subscriptions = ["t"], ttl_ms = 1, dead_letter = "dead" }
           queues.dead.max_bytes = 500"#,
    );
    let mut published = 0;
    eventually("publishes are refused", || {
        let is_taken = is_taken(&gateway, "topic=t");
        published += usize::from(is_taken);
        !is_taken
    });
    assert_eq!(take(&gateway, "queue=dead", published).len(), published);
    assert!(is_taken(&gateway, "topic=t"));
}

#[test]
fn topics_and_groups_are_counted() {
    let gateway = start("max_topics = 2\nmax_groups = 1");
    assert!(is_taken(&gateway, "topic=a") && is_taken(&gateway, "topic=b") && is_taken(&gateway, "topic=a"));
    assert!(overfill(&gateway, "topic=c").1.contains("max_topics"));
    gateway.post("/events?topic=c").json(&json!(1)).send().expect_error(400, "bad_request");
    let _members = [(); 2].map(|()| subscribe(&gateway, "group=one&topic=a"));
    assert!(gateway.get("/events?group=two&topic=a").send().expect_error(502, "consume_error").contains("max_groups"));
}

#[test]
fn every_fault_in_the_settings_is_listed() {
    let settings = r#"history_bytes = 0
        queues.q = { subscriptions = ["a/>/b"], access = "private", dead_letter = "q", ttl = 5 }"#;
    let stderr = launch(settings).try_start().unwrap_err().stderr;
    for cause in ["history_bytes", "misplaced wildcard", "exclusive", "another queue", "ttl_ms"] {
        assert!(stderr.contains(cause), "{cause} in {stderr}");
    }
}
