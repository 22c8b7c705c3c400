//! What is published under default settings while a replica is behind, or gone.

use serde_json::json;
use testkit::{Gateway, eventually};

use crate::deployments::{Cluster, Node, Security, SentinelSet, url};
use crate::{gateway, publish};

/// The replica still answers, so a failover could promote it.
fn starve_replica_of(primary: &Node) {
    primary.order("ACL SETUSER default -psync -sync");
    primary.cli.run("CLIENT KILL TYPE replica");
}

fn expect_doubt(gateway: &Gateway, stream: &str) {
    expect_doubt_after(gateway, stream, "0 of 1 replicas");
}

fn expect_doubt_after(gateway: &Gateway, stream: &str, confirmations: &str) {
    eventually("an event is in doubt", || {
        let result = gateway.post("/events").option("topic", stream).json(&json!(0)).send().json();
        result["maybe_published"] == true && result.to_string().contains(confirmations)
    });
}

fn expect_published(gateway: &Gateway, stream: &str) {
    eventually("it publishes", || gateway.post("/events").option("topic", stream).json(&json!(0)).send().status == 200);
}

#[test]
#[ignore = "needs Redis"]
fn a_replica_is_waited_for_until_the_sentinels_give_it_up() {
    let mut set = SentinelSet::start(3, Security::Open);
    let url = url("redis-streams", &set.sentinels[..1]);
    let [stock, strict] = ["", "wait_for_replicas = 1"]
        .map(|setting| gateway(&url, &format!("sentinel.primary = 'main'\nwait_timeout_ms = 200\n{setting}")));
    let plain = gateway(&set.nodes[0].server.url().replace("://", "-streams://"), "");
    expect_published(&stock, "s");

    starve_replica_of(&set.nodes[0]);
    expect_doubt(&stock, "s");
    let refusal = strict.get("/events?topic=s&group=new&duration=1").send().expect_error(503, "connection_unavailable");
    assert!(refusal.contains("a failover may lose it"), "{refusal}");
    publish(&plain, "s", 0..1);

    set.nodes[1].server.kill();
    expect_published(&stock, "s");
    expect_doubt(&strict, "s");

    // One Sentinel of three may be cut off together with the primary.
    set.sentinels[1..].iter_mut().for_each(|sentinel| sentinel.server.kill());
    expect_doubt(&stock, "s");
}

#[test]
#[ignore = "needs Redis"]
fn a_replica_that_would_not_be_promoted_does_not_stand_in_for_one_that_would() {
    let mut set = SentinelSet::start(1, Security::Open);
    set.nodes[0].order("ACL SETUSER spare on >secret +@all");
    set.add_replica("replica-priority 0\nmasteruser spare\nmasterauth secret");
    let gateway = gateway(&url("redis-streams", &set.sentinels), "sentinel.primary = 'main'\nwait_timeout_ms = 200");
    expect_published(&gateway, "s");

    starve_replica_of(&set.nodes[0]);
    expect_doubt_after(&gateway, "s", "1 of 2 replicas");
}

#[test]
#[ignore = "needs Redis"]
fn each_primary_of_a_cluster_waits_for_its_own_replica_until_that_has_failed() {
    let mut cluster = Cluster::start(2, 1, Security::Open);
    let gateway = gateway(&url("redis-streams", &cluster.nodes), "wait_timeout_ms = 200");
    let [replicated, alone] = [0, 1].map(|node| cluster.key_on(node, "s"));
    expect_published(&gateway, &replicated);

    starve_replica_of(&cluster.nodes[0]);
    expect_doubt(&gateway, &replicated);
    publish(&gateway, &alone, 0..1);

    cluster.nodes[2].server.kill();
    cluster.nodes[..2].iter().for_each(|node| node.order("CONFIG SET cluster-node-timeout 3000"));
    expect_published(&gateway, &replicated);
}
