//! A primary that Sentinels name, and `WAIT`.

use serde_json::json;
use testkit::{Gateway, Signal, Transport, eventually, expect_config_fault, expect_events};

use crate::deployments::{PASSWORD, Security, SentinelSet, url};
use crate::load::{
    Load, events_before_error, expect_group_to_finish, expect_resumption, expect_true_results, subscribe,
};
use crate::{config, gateway, publish};

const SENTINEL: &str = "sentinel = { primary = 'main' }\n";
const IMPATIENT: &str = "claim_min_idle_ms = 1000\n";
const GROUP: &str = "/events?topic=s&group=g&delivery=at-least-once";

#[test]
#[ignore = "needs Redis"]
fn a_killed_primary_takes_no_event_that_a_replica_confirmed() {
    let mut set = SentinelSet::start(3, Security::Open);
    let gateway = gateway(&url("redis-streams", &set.sentinels), &format!("{SENTINEL}{IMPATIENT}"));
    let mut reader = subscribe(&gateway, "/events?topic=s&positions=true");
    let mut member = subscribe(&gateway, GROUP);
    let told = Load::around(&gateway, &["s"], |_| {
        set.nodes[0].server.kill();
        // The first of the URL goes too. One of the others finds the fault sooner, so that they split no vote.
        set.sentinels[0].server.kill();
        set.sentinels[1].order("SENTINEL SET main down-after-milliseconds 2000 quorum 1 failover-timeout 10000");
        eventually("the replica is promoted", || set.nodes[1].is_primary());
        set.sentinels[1].order("SENTINEL SET main down-after-milliseconds 30000");
        // It comes back as a primary, until it is told otherwise.
        set.nodes[0].server.restart();
        eventually("the gateway has moved", || set.nodes[1].cli.text("INFO commandstats").contains("cmdstat_wait"));
        set.nodes[0].cli.text(&format!("REPLICAOF 127.0.0.1 {}", set.nodes[1].port));
    });
    let stored = expect_true_results(&gateway, "s", &told[0]);
    expect_resumption(&gateway, "s", &mut reader, &stored);
    expect_group_to_finish(&gateway, GROUP, &mut member, &stored);
}

#[test]
#[ignore = "needs Redis"]
fn an_old_primary_that_still_answers_is_left_with_tls_and_passwords() {
    let set = SentinelSet::start(1, Security::Secure);
    let settings = Security::Secure.settings();
    // The old primary will never confirm anything as a replica.
    let streams =
        gateway(&url("rediss-streams", &set.sentinels), &format!("{settings}{SENTINEL}wait_for_replicas = 0"));
    let with_password = format!("{settings}sentinel = {{ primary = 'main', password = '{PASSWORD}' }}");
    let channels = gateway(&url("rediss", &set.sentinels), &with_password);
    let mut subscribers = [&streams, &channels].map(|gateway| subscribe(gateway, "/events?topic=s"));
    // So it never learns of the failover.
    set.nodes[0].order("ACL SETUSER default -slaveof -replicaof -client|kill");
    set.fail_over();
    for (gateway, subscriber) in [&streams, &channels].into_iter().zip(&mut subscribers) {
        assert!(events_before_error(subscriber).is_empty());
        let mut subscriber = subscribe(gateway, "/events?topic=t");
        eventually("it publishes", || gateway.post("/events?topic=t").json(&json!(0)).send().status == 200);
        expect_events(&mut subscriber, 0..1);
    }
    assert!(set.nodes[0].is_primary());
    assert_eq!(set.nodes.iter().map(|node| node.cli.run("EXISTS t")).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(set.nodes[1].cli.run("PUBSUB NUMSUB s")[1], 0);
}

#[test]
#[ignore = "needs Redis"]
fn what_no_replica_has_is_in_doubt_and_its_loss_is_shown() {
    let mut set = SentinelSet::start(1, Security::Open);
    let url = url("redis-streams", &set.sentinels);
    let [hasty, waiting] = ["wait_for_replicas = 0", "wait_for_replicas = 1\nwait_timeout_ms = 50"]
        .map(|settings| gateway(&url, &format!("{SENTINEL}{settings}")));
    let mut reader = hasty.subscribe(Transport::Ndjson, "/events?topic=s&positions=true");
    publish(&hasty, "s", 0..1);
    eventually("the replica has it", || set.nodes[1].cli.run("XLEN s") == 1);

    set.nodes[1].server.signal(Signal::STOP);
    set.nodes[0].cli.run("CLIENT KILL TYPE replica");
    // A repeat of what is in doubt is in doubt too.
    for _ in 0..2 {
        let response = waiting.post("/events?topic=s").header("Idempotency-Key", "k").json(&json!(1)).send();
        assert!(response.expect_error(502, "publish_error").contains("0 of 1 replicas"));
        assert_eq!(response.json()["maybe_published"], true);
    }
    let lost = expect_events(&mut reader, 0..2).pop().unwrap();
    set.nodes[0].server.kill();
    set.nodes[1].server.signal(Signal::CONT);
    set.fail_over();

    eventually("it publishes", || hasty.post("/events?topic=s").json(&json!(2)).send().status == 200);
    let resumed = hasty.get("/events?topic=s").option("after", lost["position"].as_str().unwrap());
    eventually("the token is refused", || resumed.send().status == 410);

    // The Sentinels are needed only to find the primary.
    set.sentinels[0].server.kill();
    eventually("it publishes", || hasty.post("/events?topic=s").json(&json!(3)).send().status == 200);
    Gateway::with_config(&config(&url, SENTINEL)).wait_for_log("no Sentinel names the primary `main`");
    set.sentinels[0].server.restart();
    Gateway::with_config(&config(&url, "sentinel.primary = 'other'")).wait_for_log("No such master");
}

#[test]
fn faults_in_the_config_are_named() {
    for (url, setting, line, text) in [
        ("redis://127.0.0.1:1", "sentinel = { password = 'hunter2' }", 3, "primary"),
        ("redis://127.0.0.1:1", "wait_for_replicas = 1", 3, "unknown key"),
        ("redis-streams://127.0.0.1:1", "wait_for_replicas = 1\nwait_timeout_ms = 0", 4, "from 1 to 5000"),
        ("redis://:hunter2@127.0.0.1:1,", "", 2, "commas"),
    ] {
        expect_config_fault(
            &format!("[connections.main]\nurl = '{url}'\n{setting}\n{}", testkit::OPEN_ROUTE),
            line,
            text,
        );
    }
}

#[test]
#[ignore = "needs Redis"]
fn several_sentinels_without_the_name_of_a_primary_are_told_for_what_they_are() {
    let set = SentinelSet::start(2, Security::Open);
    Gateway::with_config(&config(&url("redis-streams", &set.sentinels), ""))
        .wait_for_log("is a Sentinel; name the primary");
}
