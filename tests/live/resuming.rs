//! The forms of `Last-Event-ID`, and what a token may bring along.

use serde_json::json;
use testkit::{Gateway, Transport, expect_events};

use crate::{gateway, publish_numbers};

fn ids(gateway: &Gateway) -> [String; 3] {
    publish_numbers(gateway, "/events/t", 0..3, 0);
    let mut first = gateway.subscribe(Transport::Sse, "/events/t?from=earliest");
    [(); 3].map(|()| first.message().id.expect("an id"))
}

/// The id of a stream of `t` that has then subscribed to `wanted`.
fn id_after_subscribing(gateway: &Gateway, wanted: &serde_json::Value) -> String {
    let mut stream = gateway.subscribe(Transport::Sse, "/events/t?control=true&heartbeat=0");
    stream.command_ok(&json!({"subscribe": wanted}));
    [(); 3].map(|()| stream.frame())[2].id.clone().expect("an id after the opening and the subscription's")
}

#[test]
fn the_query_parameter_is_the_header_and_needs_no_override() {
    let route = "[[routes]]\nid = 'fixed'\npath = '/fixed'\noptions = { topic = 't' }\nallowed_overrides = []";
    let gateway = gateway("embedded://", "", route);
    let [first, second, _] = ids(&gateway);
    let target = format!("/fixed?_=1735689600000&lastEventId={first}");
    expect_events(&mut gateway.subscribe(Transport::Sse, &target), 1..3);
    expect_events(&mut gateway.get(&target).header("Last-Event-ID", &second).subscribe(Transport::Sse), 2..3);
    gateway.subscribe(Transport::Sse, "/fixed?lastEventId=");
    gateway.get("/fixed?lastEventId=42").try_subscribe(Transport::Sse).unwrap_err().expect_error(400, "bad_request");
}

#[test]
fn other_transports_ignore_the_cache_buster_and_refuse_the_id() {
    let gateway = Gateway::start();
    let [id, ..] = ids(&gateway);
    gateway.publish("/events/t?_=1", &json!({"n": 3}));
    for transport in [Transport::Ndjson, Transport::WebSocket] {
        expect_events(&mut gateway.subscribe(transport, "/events/t?from=earliest&_=1"), 0..4);
        let refusal = gateway.get(&format!("/events/t?lastEventId={id}")).try_subscribe(transport).unwrap_err();
        assert!(refusal.expect_error(400, "bad_request").contains("lasteventid"));
    }
}

#[test]
fn positions_false_leaves_every_id_out_and_still_resumes() {
    let gateway = Gateway::start();
    let [id, ..] = ids(&gateway);
    for options in ["take=2", "take=2&max_batch_records=1", "take=2&group=g&from=earliest"] {
        let request = gateway.get(&format!("/events/t?positions=false&{options}")).header("Last-Event-ID", &id);
        let mut stream = request.subscribe(Transport::Sse);
        assert_eq!((stream.rest().len(), stream.last_event_id()), (2, None), "{options}");
    }
}

#[test]
fn a_token_adds_no_topic_that_the_route_would_refuse_to_a_command() {
    let routes = r#"
        [[routes]]
        id = "fixed"
        path = "/fixed"
        options = { topic = "t" }
        allowed_overrides = ["control"]

        [[routes]]
        id = "scoped"
        path = "/scoped"
        options = { topic = "t" }
        allowed_overrides = ["*"]
        allowed_topics = ["t", "open"]
    "#;
    let gateway = gateway("embedded://", "", routes);
    let resume = |path: &str, id: &str| gateway.get(path).header("Last-Event-ID", id).try_subscribe(Transport::Sse);
    let (by_name, by_pattern) = (json!({"topics": ["secret"]}), json!({"pattern": "secret|open"}));
    let [by_name, by_pattern] = [by_name, by_pattern].map(|wanted| id_after_subscribing(&gateway, &wanted));
    for (path, id) in [("/fixed", &by_name), ("/fixed", &by_pattern), ("/scoped", &by_name)] {
        resume(path, id).unwrap_err().expect_error(400, "bad_request");
    }
    gateway.get("/scoped").option("after", &by_name).send().expect_error(400, "bad_request");
    publish_numbers(&gateway, "/events/secret", 100..101, 0);
    publish_numbers(&gateway, "/events/open", 0..1, 0);
    expect_events(&mut resume("/scoped", &by_pattern).unwrap(), 0..1);
}

#[test]
fn an_id_whose_added_topic_would_be_dropped_is_refused() {
    let gateway = Gateway::start();
    let id = id_after_subscribing(&gateway, &json!({"topics": ["added"]}));
    let resume = |target: &str| gateway.get(target).header("Last-Event-ID", &id).try_subscribe(Transport::Sse);
    assert!(resume("/events/other").unwrap_err().expect_error(400, "bad_request").contains("`added`"));
    publish_numbers(&gateway, "/events/added", 0..1, 0);
    expect_events(&mut resume("/events?topics=t,added,more").unwrap(), 0..1);
}

#[test]
fn the_subscription_notice_lists_what_a_resumed_stream_reads() {
    let gateway = Gateway::start();
    let id = id_after_subscribing(&gateway, &json!({"topics": ["added"], "pattern": "a.*"}));
    let mut stream = gateway.get("/events/t?control=true").header("Last-Event-ID", &id).subscribe(Transport::Sse);
    let notice = [(); 2].map(|()| stream.frame())[1].json();
    assert_eq!((&notice["topics"], &notice["patterns"]), (&json!(["t", "added"]), &json!(["a.*"])));
}
