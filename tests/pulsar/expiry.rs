//! A position holds for as long as its ledger is kept, and a stream that retention overtakes is told.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use testkit::{
    Gateway, Relay, Request, Server, Signal, Subscriber, Transport, eventually, expect_events, number, required_env,
    unique,
};

use crate::{
    ADMIN, QUIET, expect_expiry, gateway, gateway_with, namespace_with, publish, retained_topic, retention, stats,
    subscribe, unload,
};

/// As 0.1.0 wrote them.
fn token(topic: &str, cursor: [u64; 3]) -> String {
    URL_SAFE_NO_PAD.encode(postcard::to_stdvec(&(1_u8, vec![(Some(topic), 0_u32, cursor)])).expect("bytes"))
}

/// With commands a call has a subscription of its own, so the broker judges the token.
fn after(gateway: &Gateway, topic: &str, token: &str) -> Request {
    gateway.get("/events?control=true").option("topic", topic).option("after", token)
}

#[track_caller]
fn expect_expired(request: Request) {
    request.try_subscribe(Transport::Ndjson).expect_err("a refusal").expect_error(410, "position_expired");
}

fn ledger(results: &[Value]) -> u64 {
    let id = results[0]["details"]["message_id"].as_str().expect("an id");
    id.split(':').next().and_then(|ledger| ledger.parse().ok()).expect("a ledger")
}

/// The token with which a stream opens.
fn start_token(gateway: &Gateway, topic: &str, options: &str) -> String {
    let mut browser = gateway.subscribe(Transport::Sse, &format!("/events?topic={topic}&control=true&{options}"));
    while browser.last_event_id().is_none() {
        browser.frame();
    }
    browser.last_event_id().expect("an id").to_owned()
}

#[test]
#[ignore = "needs Pulsar"]
fn released_tokens_resume_in_every_ledger_that_is_kept() {
    let (gateway, topic) = (gateway(), retained_topic());
    let old = ledger(&publish(&gateway, &topic, 0..2));
    unload(&topic);
    let new = ledger(&publish(&gateway, &topic, 2..4));
    for (cursor, next) in [([0, 0, 0], 0), ([old, 0, 0], 0), ([old, 1, 0], 1), ([old, 2, 0], 2), ([new, 1, 0], 3)] {
        expect_events(&mut after(&gateway, &topic, &token(&topic, cursor)).subscribe(Transport::Ndjson), next..4);
    }
    for cursor in [[new, 3, 0], [new + 1000, 0, 0], [new + 1000, 0, 1], [new + 1000, 1, 0], [u64::MAX, 1, 0]] {
        expect_expired(after(&gateway, &topic, &token(&topic, cursor)));
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn of_an_emptied_topic_only_the_end_resumes() {
    let (gateway, topic) = (gateway(), unique("emptied"));
    let gone = ledger(&publish(&gateway, &topic, 0..2));
    let first = start_token(&gateway, &topic, "from=earliest");
    ADMIN.trim(&topic);
    expect_expired(after(&gateway, &topic, &first));
    expect_expired(after(&gateway, &topic, &token(&topic, [gone, 1, 0])));

    let mut at_end = after(&gateway, &topic, &token(&topic, [gone, 2, 0])).subscribe(Transport::Ndjson);
    let start = start_token(&gateway, &topic, "");
    after(&gateway, &topic, &start).subscribe(Transport::Ndjson);
    publish(&gateway, &topic, 2..4);
    expect_events(&mut at_end, 2..4);
    expect_events(&mut after(&gateway, &topic, &start).subscribe(Transport::Ndjson), 2..4);
}

/// Pulsar drops an empty ledger when it loads a topic, which then looks like one that retention has emptied.
#[test]
#[ignore = "needs Pulsar"]
fn the_start_of_an_empty_topic_expires_when_the_topic_moves() {
    let (gateway, topic) = (gateway(), retained_topic());
    let start = start_token(&gateway, &topic, "");
    unload(&topic);
    publish(&gateway, &topic, 0..2);
    expect_expired(after(&gateway, &topic, &start));
    expect_events(&mut subscribe(&gateway, &topic, "from=earliest"), 0..2);
}

/// A stream reads so many of ten events, whose ledger is then trimmed while it is attached.
fn trim_under(options: &str, read: u64) -> (Gateway, String, Subscriber, Vec<Value>) {
    let (gateway, namespace) = (gateway(), namespace_with("retention", &retention(-1)));
    let topic = format!("persistent://{namespace}/t");
    let closed = ledger(&publish(&gateway, &topic, 0..10));
    unload(&topic);
    let mut subscriber = subscribe(&gateway, &topic, &format!("from=earliest&{options}"));
    let events = expect_events(&mut subscriber, 0..read);
    ADMIN.call("POST", &format!("namespaces/{namespace}/retention"), &retention(0));
    ADMIN.trim_through(&topic, closed);
    (gateway, topic, subscriber, events)
}

#[test]
#[ignore = "needs Pulsar"]
fn a_slow_stream_that_retention_overtakes_is_told_with_or_without_a_later_event() {
    for later in [0, 1] {
        let (gateway, topic, mut subscriber, mut events) = trim_under("acks=client&max_in_flight=1&prefetch=1", 1);
        (10..10 + later).for_each(|n| drop(publish(&gateway, &topic, n..n + 1)));
        let (mut event, mut next) = (events.remove(0), 0);
        while event.get("specversion").is_some() {
            assert_eq!(number(&event), next);
            subscriber.ack(&event);
            (event, next) = (subscriber.message().json(), next + 1);
        }
        assert_eq!(event["error"], "position_expired", "{event}");
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_stream_that_has_read_what_is_trimmed_goes_on() {
    let (gateway, topic, mut subscriber, _) = trim_under("", 10);
    publish(&gateway, &topic, 10..12);
    expect_events(&mut subscriber, 10..12);
    eventually("the stream has settled", || {
        stats(&topic)["subscriptions"].as_object().unwrap().values().all(|it| it["msgBacklog"] == 0)
    });
    subscriber.expect_silence(QUIET);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_stream_is_told_of_what_was_trimmed_while_its_link_was_down() {
    let ((relay, url), direct) = (Relay::for_url(&required_env("TEST_PULSAR_URL")), gateway());
    let (cut_off, topic) = (gateway_with(&url, "single_broker = true"), unique("cut-off"));
    cut_off.wait_ready();
    let mut subscriber = subscribe(&cut_off, &topic, "");
    publish(&direct, &topic, 0..1);
    expect_events(&mut subscriber, 0..1);
    relay.cut();
    publish(&direct, &topic, 1..4);
    ADMIN.trim(&topic);
    publish(&direct, &topic, 4..5);
    relay.heal();
    expect_expiry(&mut subscriber);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_stream_is_told_when_its_address_leads_to_a_younger_cluster() {
    let (younger, topic) = (Server::start("pulsar"), unique("rebuilt"));
    let there = ledger(&publish(&Gateway::with_broker(&younger.url()), &topic, 0..1));
    let (relay, url) = Relay::for_url(&required_env("TEST_PULSAR_URL"));
    let gateway = gateway_with(&url, "single_broker = true");
    gateway.wait_ready();
    while ledger(&publish(&gateway, &topic, 0..1)) <= there {
        unload(&topic);
    }
    let mut subscriber = subscribe(&gateway, &topic, "");

    gateway.signal(Signal::STOP);
    let address = relay.address();
    drop(relay);
    eventually("the port is free", || std::net::TcpListener::bind(address).is_ok());
    let _relay = Relay::between(address, ([127, 0, 0, 1], younger.port()).into());
    gateway.signal(Signal::CONT);
    expect_expiry(&mut subscriber);
}
