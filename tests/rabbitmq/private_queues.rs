//! Reading an exchange.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Polled, Transport, eventually, eventually_some, expect_events, numbers};

use crate::{Rig, rabbit, read_to_fault};

#[test]
#[ignore = "needs RabbitMQ"]
fn the_routing_key_selects_and_none_reads_everything() {
    let rig = Rig::new();
    let exchange = format!("exchange={}", rig.exchange("topic"));
    let (mut some, mut all) = (rig.subscribe(&format!("{exchange}&routing_key=eu.*")), rig.subscribe(&exchange));
    for (number, key) in (0..).zip(["us.placed", "", "eu.placed"]) {
        rig.publish(&format!("{exchange}&routing_key={key}"), number..number + 1);
    }
    assert_eq!(expect_events(&mut some, 2..3)[0]["rabbitmqroutingkey"], "eu.placed");
    expect_events(&mut all, 0..3);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn leaving_out_the_routing_key_is_no_way_round_allowed_topics() {
    let route = "[[routes]]\nid = 'eu'\npath = '/eu'\nconnection = 'main'\nallow = ['consume']\n\
                 options = { exchange = 'amq.topic' }\nallowed_overrides = ['routing_key']\nallowed_topics = ['eu.*']";
    let rig = Rig::on(rabbit(), route);
    for target in ["/eu", "/eu?routing_key=%23"] {
        let refusal = rig.gateway.get(target).try_subscribe(Transport::Ndjson).expect_err("a refusal");
        assert!(refusal.expect_error(400, "bad_request").contains("allowed_topics"), "{refusal:?}");
    }
    rig.gateway.subscribe(Transport::Ndjson, "/eu?routing_key=eu.placed");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_stalled_client_gets_an_unbroken_run_and_then_slow_consumer() {
    let rig = Rig::on(rabbit(), "[limits]\nconsumer_buffer_bytes = 500000");
    let exchange = rig.exchange("fanout");
    rig.bind(&exchange, &rig.queue_with(&json!({"x-max-length": 1})), "");
    let target = format!("/events?exchange={exchange}");
    let mut stalled =
        rig.gateway.get(&target).option("delivery", "at-least-once").receive_buffer(8192).subscribe(Transport::Ndjson);
    let padding = "x".repeat(15_000);
    rig.gateway.publish_all(&target, (0..200).map(|number| json!({"n": number, "padding": padding})));
    let bindings = format!("exchanges/~/{exchange}/bindings/source");
    eventually("the private queue is gone, though the client is not", || rig.rabbit.list(&bindings).len() == 1);
    let (events, fault) = read_to_fault(&mut stalled);
    assert_eq!(fault["error"], "slow_consumer");
    assert!(!events.is_empty());
    assert_eq!(numbers(&events), Vec::from_iter(0..events.len() as u64));
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_deleted_exchange_ends_the_subscription() {
    let rig = Rig::new();
    let exchange = rig.exchange("topic");
    let mut subscriber = rig.subscribe(&format!("exchange={exchange}"));
    rig.rabbit.call("DELETE", &format!("exchanges/~/{exchange}"), &Value::Null);
    let (_, fault) = read_to_fault(&mut subscriber);
    assert!(fault["error_description"].as_str().is_some_and(|text| text.contains(&exchange)), "{fault}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn an_exchange_deleted_after_the_last_event_of_a_take_fails_the_stream() {
    let rig = Rig::new();
    let exchange = rig.exchange("topic");
    let query = format!("exchange={exchange}&routing_key=k");
    let mut worker = rig.subscribe(&format!("{query}&acks=client&take=1"));
    rig.publish(&query, 0..3);
    let event = worker.event();
    rig.rabbit.call("DELETE", &format!("exchanges/~/{exchange}"), &Value::Null);
    worker.ack(&event);
    let (_, fault) = read_to_fault(&mut worker);
    assert!(fault["error_description"].as_str().is_some_and(|text| text.contains(&exchange)), "{fault}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn an_exchange_that_is_made_anew_between_two_looks_is_bound_again() {
    let rig = Rig::new();
    let (query, mut subscriber) = eventually_some("the gateway has not looked in between", || {
        let exchange = rig.exchange("direct");
        let query = format!("exchange={exchange}&routing_key=k");
        let mut subscriber = rig.subscribe(&query);
        rig.rabbit.call("DELETE", &format!("exchanges/~/{exchange}"), &Value::Null);
        rig.rabbit.declare_exchange(&exchange, "direct");
        let is_bound = eventually_some("the queue is bound again, or its stream has ended", || {
            let has_ended = matches!(subscriber.poll_message(Duration::from_millis(100)), Polled::Ready(_));
            let is_bound = rig.rabbit.list(&format!("exchanges/~/{exchange}/bindings/source")).len() == 1;
            (has_ended || is_bound).then_some(is_bound)
        });
        is_bound.then_some((query, subscriber))
    });
    rig.publish(&query, 0..1);
    expect_events(&mut subscriber, 0..1);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn subscribers_that_leave_fail_no_publisher() {
    let rig = Rig::new();
    let exchange = rig.exchange("fanout");
    rig.bind(&exchange, &rig.queue_with(&json!({"x-max-length": 1})), "");
    let query = format!("exchange={exchange}&routing_key=k");
    std::thread::scope(|scope| {
        let visitor = scope.spawn(|| {
            for _ in 0..20 {
                rig.subscribe(&format!("{query}&control=true&duration=1")).rest();
            }
        });
        while !visitor.is_finished() {
            rig.publish(&query, 0..100);
        }
    });
}

#[test]
#[ignore = "needs RabbitMQ"]
fn options_that_do_not_fit_together_are_named() {
    let rig = Rig::new();
    for (query, option) in [
        ("queue=q&exchange=x", "exchange"),
        ("routing_key=k", "routing_key"),
        ("exchange=x&stream=true", "stream"),
        ("exchange=x&prefetch=5", "prefetch"),
        ("queue=q&prefetch=70000", "prefetch"),
        ("queue=q&from=earliest", "from"),
        ("queue=q&offset_from=1", "offset_from"),
        ("exchange=x&from_timestamp=1", "from_timestamp"),
    ] {
        let description = rig.refusal(query).expect_error(400, "bad_request");
        assert!(description.contains(&format!("`{option}`")), "{query}: {description}");
    }
    rig.attempt("queue=q&exchange=x").expect_error(400, "bad_request");
}
