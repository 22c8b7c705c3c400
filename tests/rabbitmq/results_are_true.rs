//! Stored, refused and unknown each mean what they say.

use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Polled, Relay, Server, encode, eventually, eventually_some, expect_events, number, numbers, unique};

use crate::rabbit::Rabbit;
use crate::{Rig, connected, expect_refused, part, rabbit};

#[test]
#[ignore = "needs RabbitMQ"]
fn an_event_that_no_queue_gets_is_a_502() {
    let rig = Rig::new();
    for query in [format!("exchange={}&routing_key=a", rig.exchange("topic")), format!("queue={}", unique("absent"))] {
        let response = rig.attempt(&query);
        assert_eq!(response.status, 502);
        expect_refused(&response.json(), "no queue got the message");
    }
}

/// A return overtakes the confirms of the stored messages before it, and lapin attaches it to one of those.
#[test]
#[ignore = "needs RabbitMQ"]
fn returns_are_matched_to_their_messages_among_many_in_flight() {
    const COUNT: u64 = 2000;
    let rig = Rig::new();
    let (exchange, queue) = (rig.exchange("direct"), rig.queue("quorum"));
    rig.bind(&exchange, &queue, "bound");
    let is_bound = |number: &u64| number % 7 < 4;
    let events = (0..COUNT).map(|number| {
        part(number, &json!({"exchange": exchange, "routing_key": if is_bound(&number) { "bound" } else { "loose" }}))
    });
    let results = rig.envelope(&format!("exchange={exchange}"), events);
    assert_eq!(results.len() as u64, COUNT);
    for (number, result) in (0..).zip(&results) {
        if is_bound(&number) {
            assert_eq!(result["published"], true, "{number}: {result}");
        } else {
            expect_refused(result, "no queue got the message");
        }
    }
    let stored = Vec::from_iter((0..COUNT).filter(is_bound));
    assert_eq!(numbers(&rig.subscribe(&format!("queue={queue}")).events(stored.len())), stored);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn returns_are_matched_across_callers_whose_events_share_an_id() {
    let rig = Rig::new();
    let places = [(rig.queue("quorum"), true), (unique("absent"), false)];
    let twins = vec![json!({"specversion": "1.0", "id": "twin", "source": "/s", "type": "t"}); 30];
    std::thread::scope(|scope| {
        for (queue, is_stored) in places.iter().cycle().take(6) {
            let request = rig.gateway.post(&format!("/events?queue={queue}")).ndjson(&twins);
            scope.spawn(move || {
                let results = Vec::from_iter((0..20).flat_map(|_| request.send().lines()));
                assert_eq!(results.iter().filter(|result| result["published"] == *is_stored).count(), 600);
            });
        }
    });
}

/// RabbitMQ sends the same nack when a queue is full as when it has lost touch with one that stored the message.
#[test]
#[ignore = "needs RabbitMQ"]
fn a_nack_is_unknown() {
    let rig = Rig::new();
    let (full, roomy) =
        (rig.queue_with(&json!({"x-max-length": 1, "x-overflow": "reject-publish"})), rig.queue("classic"));
    rig.publish(&format!("queue={full}"), 0..1);
    let exchange = rig.exchange("fanout");
    [&full, &roomy].iter().for_each(|queue| rig.bind(&exchange, queue, ""));
    for query in [format!("queue={full}"), format!("exchange={exchange}")] {
        let result = rig.attempt(&query).json();
        assert_eq!((&result["published"], &result["maybe_published"]), (&json!(false), &json!(true)), "{result}");
        assert!(result["error_description"].as_str().is_some_and(|text| text.contains("full")), "{result}");
    }
    expect_events(&mut rig.subscribe(&format!("queue={roomy}")), 0..1);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn events_are_sent_without_waiting_and_a_lost_confirm_is_unknown() {
    let direct = Rig::new();
    let queue = format!("queue={}", direct.queue("classic"));
    let (relay, url) = Relay::for_url(&direct.rabbit.url);
    let relayed = Rig { gateway: connected(&url, "heartbeat_s = 60"), rabbit: rabbit() };
    relayed.publish(&queue, 0..1);
    relay.stall_replies();
    let events = Vec::from_iter((1..201).map(|number| json!({"n": number})));
    let mut upload = relayed.gateway.post(&format!("/events?{queue}")).ndjson(&events).open();
    let mut reader = direct.subscribe(&queue);
    expect_events(&mut reader, 0..201);
    relay.cut();
    let results = upload.read_response().lines();
    assert_eq!(results.len(), 200);
    assert!(results.iter().all(|result| result["maybe_published"] == true), "{results:?}");

    relay.heal();
    eventually("the gateway is back", || relayed.attempt(&queue).status == 200);
    // None was sent again.
    expect_events(&mut reader, 0..1);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn stored_events_keep_their_order_when_only_the_consuming_connection_is_lost() {
    let rig = Rig::apart();
    let queue = format!("queue={}", rig.queue("quorum"));
    let consuming = || {
        let is_consuming = |row: &Value| row["client_properties"]["connection_name"] == "sluicegate main consuming";
        rig.rabbit.list("vhosts/~/connections").into_iter().find(is_consuming)
    };
    let connection = eventually_some("RabbitMQ lists the connection", consuming);
    let name = encode(connection["name"].as_str().expect("a name"));
    // Only a link that has lasted a second is tried again at once.
    std::thread::sleep(Duration::from_millis(1500));
    let mut upload = rig.gateway.post(&format!("/events?{queue}")).content_type("application/x-ndjson").chunked();
    for n in 0..400 {
        // Each is the largest so far and goes alone, so that many wait. The late ones go together.
        let padding = "x".repeat(if n < 300 { 17_000 + n } else { 0 });
        upload.write_chunk(format!("{}\n", json!({"n": n, "padding": padding})));
        if n == 200 {
            rig.rabbit.call("DELETE", &format!("connections/{name}"), &Value::Null);
        } else if n >= 300 {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    upload.finish();
    let results = upload.read_response().lines();
    let stored = Vec::from_iter((0..400).filter(|&n| results[n as usize]["published"] == true));
    eventually("the gateway is back", || {
        rig.gateway.post(&format!("/events?{queue}")).json(&json!({"n": 400})).send().status == 200
    });
    let mut reader = rig.subscribe(&queue);
    let read = std::iter::repeat_with(|| number(&reader.event())).take_while(|&n| n < 400);
    assert_eq!(Vec::from_iter(read.filter(|n| stored.contains(n))), stored);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_server_short_of_disk_refuses_publishers_and_still_serves_consumers() {
    let server = Server::start_with("rabbitmq", &[("TEST_RABBITMQ_DISK_FREE_LIMIT", "1000000GB")]);
    let rig = Rig::on(Rabbit::new(&|name| server.env(name), "/"), "");
    let queue = format!("queue={}", rig.queue("classic"));
    // RabbitMQ tells a connection only once it has published, and those first events wait.
    let request = rig.gateway.post(&format!("/events?{queue}")).json(&json!({}));
    eventually("a publish is refused", || {
        matches!(request.open().poll_head(Duration::from_millis(300)), Polled::Ready(_))
    });
    expect_refused(&request.send().json(), "short of memory or disk");
    rig.subscribe(&format!("{queue}&duration=1")).rest();
}
