//! A server that cannot do the job is not ready, and calls are told what it is.

use serde_json::json;
use testkit::redis::RedisCli;
use testkit::{Gateway, Server, Transport, eventually, expect_events};

use crate::load::subscribe;
use crate::{config, error_after_unbroken_events, gateway, in_both_modes, publish};

#[track_caller]
fn expect_refused_as(gateway: &Gateway, kind: &str) {
    gateway.wait_for_log(kind);
    gateway.wait_not_ready();
    for request in [gateway.post("/events?topic=t").json(&json!({})), gateway.get("/events?topic=t&duration=1")] {
        // Each shard learns of it by itself.
        eventually("the call is refused by name", || {
            let response = request.send();
            response.status == 503 && response.text().contains(kind)
        });
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_server_that_becomes_a_replica_is_given_up_until_it_is_a_primary_again() {
    let [primary, server] = [(); 2].map(|()| Server::start("redis"));
    let cli = RedisCli { url: server.url() };
    let gateways = in_both_modes(&cli.url).map(|url| gateway(&url, ""));
    let mut subscribers = gateways.each_ref().map(|gateway| gateway.subscribe(Transport::Ndjson, "/events?topic=s"));
    cli.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    // The replica would take the event, and no subscriber of the primary would get it.
    eventually("a busy publisher is refused", || {
        let response = gateways[0].post("/events?topic=t").json(&json!({})).send();
        assert!(matches!(response.status, 502 | 503), "{response:?}");
        response.status == 503
    });
    for (gateway, subscriber) in gateways.iter().zip(&mut subscribers) {
        expect_refused_as(gateway, "is a replica");
        assert_eq!(error_after_unbroken_events(subscriber), "connection_unavailable");
    }
    cli.run("REPLICAOF NO ONE");
    for gateway in &gateways {
        gateway.wait_ready();
        publish(gateway, "t", 0..1);
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_cluster_node_serves_pub_sub_once_it_has_slots() {
    let server = Server::start_with("redis", &[("TEST_REDIS_SETTING", "cluster-enabled yes")]);
    let gateway = Gateway::with_config(&config(&server.url(), ""));
    expect_refused_as(&gateway, "Cluster is down");
    RedisCli { url: server.url() }.run("CLUSTER ADDSLOTSRANGE 0 16383");
    gateway.wait_ready();
    let mut subscriber = subscribe(&gateway, "/events?topic=t");
    publish(&gateway, "t", 0..1);
    expect_events(&mut subscriber, 0..1);
}

#[test]
#[ignore = "needs Redis"]
fn streams_on_a_server_without_an_append_only_file_are_warned_of() {
    let server = Server::start("redis");
    let [channels, streams] = in_both_modes(&server.url());
    let is_warned = |url| gateway(url, "").logs().contains("appendonly no");
    assert!(!is_warned(&streams));
    RedisCli { url: server.url() }.run("CONFIG SET appendonly no");
    assert!(!is_warned(&channels));
    gateway(&streams, "").wait_for_log("a crash loses published events");
}
