//! Shared queues: what is fetched, what returns, and what is left behind.

use serde_json::{Value, json};
use testkit::{Relay, Transport, eventually, expect_events, numbers, unique};

use crate::{Rig, connected, rabbit, read_to_fault};

#[track_caller]
fn expect_first_deliveries(events: &[Value]) {
    let repeated = Vec::from_iter(events.iter().filter(|event| event["rabbitmqredelivered"] != "false"));
    assert!(repeated.is_empty(), "fetched and returned before: {repeated:?}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn take_fetches_no_more_than_it_needs() {
    let rig = Rig::new();
    for kind in ["classic", "quorum"] {
        let queue = format!("queue={}", rig.queue(kind));
        rig.publish(&queue, 0..100);
        let mut events = Vec::new();
        for options in ["", "&delivery=at-least-once", "&prefetch=2", "&prefetch=4&delivery=at-least-once"].repeat(5) {
            events.extend(rig.subscribe(&format!("{queue}&take=5{options}")).rest());
        }
        assert_eq!(numbers(&events), Vec::from_iter(0..100));
        expect_first_deliveries(&events);
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn take_fetches_no_more_when_the_events_come_later() {
    let rig = Rig::new();
    let queue = format!("queue={}", rig.queue("quorum"));
    let mut subscriber = rig.subscribe(&format!("{queue}&take=5"));
    rig.publish(&queue, 0..2);
    expect_events(&mut subscriber, 0..2);
    rig.publish(&queue, 2..20);
    assert_eq!(numbers(&subscriber.rest()), [2, 3, 4]);
    expect_first_deliveries(&expect_events(&mut rig.subscribe(&queue), 5..20));
}

#[test]
#[ignore = "needs RabbitMQ"]
fn an_acknowledgement_that_take_holds_back_is_sent_in_the_end() {
    let rig = Rig::new();
    let name = rig.queue("classic");
    let mut subscriber = rig.subscribe(&format!("queue={name}&take=5"));
    rig.publish(&format!("queue={name}"), 0..2);
    expect_events(&mut subscriber, 0..2);
    for count in [2, 0] {
        let queue = || rig.rabbit.call("GET", &format!("queues/~/{name}"), &Value::Null);
        eventually("the acknowledgements are held and then sent", || queue()["messages_unacknowledged"] == count);
    }
}

/// A quorum queue's channel sets aside what comes behind 32 unanswered commands, and forgets it when it closes.
#[test]
#[ignore = "needs RabbitMQ"]
fn a_burst_of_acknowledgements_for_a_queue_that_was_left_is_stored() {
    let rig = Rig::new();
    let [left, kept] = [rig.queue("quorum"), rig.queue("classic")];
    let queue = format!("queue={left}");
    let target = format!("/events?topics={left},{kept}&acks=client&max_in_flight=300");
    for _ in 0..3 {
        rig.publish(&queue, 0..300);
        let mut worker = rig.gateway.subscribe(Transport::WebSocket, &target);
        let events = expect_events(&mut worker, 0..300);
        worker.command_ok(&json!({"unsubscribe": {"topics": [left]}}));
        worker.ack_all(&events[1..]);
        worker.ack(&events[0]);
        worker.close();
        rig.publish(&queue, 300..301);
        assert_eq!(numbers(&rig.subscribe(&format!("{queue}&take=1")).rest()), [300]);
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn what_a_leaving_client_held_returns_in_order_and_once() {
    let rig = Rig::new();
    for kind in ["classic", "quorum"] {
        let queue = format!("queue={}", rig.queue(kind));
        rig.publish(&queue, 0..200);
        for _ in 0..2 {
            let target = format!("/events?{queue}&acks=client&max_in_flight=50&prefetch=200");
            let mut worker = rig.gateway.subscribe(Transport::WebSocket, &target);
            expect_events(&mut worker, 0..50);
            worker.close();
        }
        let events = expect_events(&mut rig.subscribe(&queue), 0..200);
        assert!(events.iter().all(|event| !event["headers"].to_string().contains('3')), "{events:?}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn nacks_count_towards_a_delivery_limit() {
    let (rig, dead) = (Rig::new(), unique("dead"));
    rig.rabbit.declare_queue(&dead, &json!({}));
    let arguments = json!({
        "x-queue-type": "quorum", "x-delivery-limit": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead,
    });
    let queue = format!("queue={}", rig.queue_with(&arguments));
    rig.publish(&queue, 0..1);
    let mut worker = rig.subscribe(&format!("{queue}&acks=client"));
    for _ in 0..2 {
        let event = worker.event();
        worker.nack(&event);
    }
    expect_events(&mut rig.subscribe(&format!("queue={dead}")), 0..1);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_client_that_acknowledges_nothing_holds_only_its_window() {
    let rig = Rig::new();
    let queue = format!("queue={}", rig.queue("classic"));
    rig.publish(&queue, 0..50);
    let mut stalled = rig.subscribe(&format!("{queue}&acks=client&max_in_flight=3"));
    expect_events(&mut stalled, 0..3);
    expect_first_deliveries(&expect_events(&mut rig.subscribe(&queue), 3..50));
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_client_that_leaves_counts_as_one_failed_attempt() {
    let rig = Rig::new();
    let queue = format!("queue={}", rig.queue("quorum"));
    rig.publish(&queue, 0..1);
    let mut worker = rig.subscribe(&format!("{queue}&acks=client"));
    expect_events(&mut worker, 0..1);
    worker.reset();
    let event = rig.subscribe(&queue).event();
    assert_eq!(event["rabbitmqredelivered"], "true");
    assert_eq!(event["headers"], r#"[["x-delivery-count","1"]]"#);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn changing_queues_keeps_the_open_events() {
    let rig = Rig::new();
    let [first, second] = [rig.queue("quorum"), rig.queue("classic")];
    rig.publish(&format!("queue={first}"), 0..2);
    let mut worker = rig.subscribe(&format!("queue={first}&acks=client"));
    let events = expect_events(&mut worker, 0..2);
    let answer = worker.command(&json!({"subscribe": {"topics": [second, unique("absent")]}}));
    assert_eq!(answer["error"], "consume_error", "{answer}");
    worker.command_ok(&json!({"subscribe": {"topics": [second]}}));
    worker.command_ok(&json!({"unsubscribe": {"topics": [first]}}));
    worker.ack(&events[0]);
    worker.nack(&events[1]);
    expect_events(&mut rig.subscribe(&format!("queue={first}")), 1..2);
    rig.publish(&format!("queue={second}"), 2..3);
    expect_events(&mut worker, 2..3);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_deleted_queue_ends_the_subscription() {
    let rig = Rig::new();
    for (kind, options) in [("classic", ""), ("quorum", ""), ("stream", "&stream=true")] {
        let queue = rig.queue(kind);
        let mut subscriber = rig.subscribe(&format!("queue={queue}{options}"));
        rig.rabbit.call("DELETE", &format!("queues/~/{queue}"), &Value::Null);
        let (_, fault) = read_to_fault(&mut subscriber);
        assert!(fault["error_description"].as_str().is_some_and(|text| text.contains(&queue)), "{kind}: {fault}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_queue_deleted_after_the_last_event_of_a_take_fails_the_stream() {
    let rig = Rig::new();
    for (kind, options) in
        [("classic", ""), ("classic", "&prefetch=3"), ("quorum", ""), ("stream", "&stream=true&from=earliest")]
    {
        let queue = rig.queue(kind);
        rig.publish(&format!("queue={queue}"), 0..3);
        let mut worker = rig.subscribe(&format!("queue={queue}{options}&acks=client&take=1"));
        let event = worker.event();
        let mut witness = rig.subscribe(&format!("queue={queue}{options}"));
        rig.rabbit.call("DELETE", &format!("queues/~/{queue}"), &Value::Null);
        read_to_fault(&mut witness);
        rig.rabbit.declare_queue(&queue, &json!({"x-queue-type": kind}));
        worker.ack(&event);
        let (_, fault) = read_to_fault(&mut worker);
        assert!(fault["error_description"].as_str().is_some_and(|text| text.contains(&queue)), "{kind}: {fault}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_silent_link_ends_the_subscription_and_returns_its_events() {
    let (relay, url) = Relay::for_url(&rabbit().url);
    let rig = Rig { gateway: connected(&url, "heartbeat_s = 2"), rabbit: rabbit() };
    let queue = format!("queue={}", rig.queue("classic"));
    rig.publish(&queue, 0..2);
    let mut worker = rig.subscribe(&format!("{queue}&acks=client"));
    expect_events(&mut worker, 0..2);
    relay.stall();
    assert_eq!(read_to_fault(&mut worker).1["error"], "connection_unavailable");
    rig.gateway.wait_not_ready();
    relay.heal();
    rig.gateway.wait_ready();
    expect_events(&mut rig.subscribe(&queue), 0..2);
    eventually("the old connections are closed", || relay.open_connections() == 2);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn clients_leave_no_channel_consumer_or_queue_behind() {
    let rig = Rig::apart();
    let (queue, stream, exchange) = (rig.queue("classic"), rig.queue("stream"), rig.exchange("topic"));
    let counts = || ["vhosts/~/channels", "consumers/~", "queues/~"].map(|path| rig.rabbit.list(path).len());
    let queries = [format!("queue={queue}"), format!("queue={stream}&stream=true"), format!("exchange={exchange}")];
    let subscribers = queries.map(|query| rig.subscribe(&query));
    for query in ["queue=absent", "queue=absent&stream=true", "exchange=absent", &format!("topics={queue},absent")] {
        rig.refusal(query).expect_error(502, "consume_error");
    }
    eventually("RabbitMQ shows the three clients", || counts() == [3, 3, 3]);
    drop(subscribers);
    eventually("only the two durable queues are left", || counts() == [0, 0, 2]);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn more_subscribers_than_one_connection_has_channels_for() {
    let rig = Rig::new();
    let queue = format!("queue={}", rig.queue("classic"));
    let mut workers = Vec::from_iter((0..2100).map(|_| rig.subscribe(&format!("{queue}&acks=client&prefetch=1"))));
    rig.publish(&queue, 0..2100);
    let mut read = numbers(&Vec::from_iter(workers.iter_mut().map(|worker| worker.event())));
    read.sort_unstable();
    assert_eq!(read, Vec::from_iter(0..2100));
}
