//! Which queues get a message, which consumer, and when it leaves.

use std::time::Duration;

use super::*;

#[test]
fn each_matching_queue_gets_a_message_once() {
    let gateway = start(
        r#"queues.all.subscriptions = ["orders/>", "orders/*/new"]
           queues.eu.subscriptions = ["orders/eu/*"]"#,
    );
    let matches = ["orders/eu/new", "orders/us/new", "refunds"]
        .into_iter()
        .zip(0..)
        .map(|(topic, number)| publish(&gateway, &format!("topic={topic}"), [number])[0]["queues"].clone());
    assert_eq!(matches.collect::<Vec<_>>(), [2, 1, 0]);
    assert_eq!(
        publish(&gateway, "queue=eu", [3]),
        [json!({"topic": "eu", "offset": 0, "queues": 1, "persisted": false})]
    );
    assert_eq!(numbers(&drain(&gateway, "all")), [0, 1]);
    assert_eq!(numbers(&drain(&gateway, "eu")), [0, 3]);

    assert_eq!(gateway.post("/events?queue=missing").json(&json!(1)).send().status, 502);
    assert!(gateway.get("/events?queue=missing").send().expect_error(502, "consume_error").contains("missing"));
}

#[test]
fn a_group_keeps_the_subscriptions_of_its_first_member() {
    let gateway = start("");
    publish(&gateway, "topic=a1", [0]);
    publish(&gateway, "topic=b", [1]);
    assert_eq!(numbers(&take(&gateway, "group=g&pattern=a.&from=earliest", 1)), [0]);
    publish(&gateway, "topic=a2", [2]);
    assert!(gateway.get("/events?group=g&topic=b").send().expect_error(400, "bad_request").contains("other topics"));
    assert_eq!(numbers(&take(&gateway, "group=g&pattern=a.&from=earliest", 1)), [2]);
}

#[test]
fn expired_messages_become_dead_letters_with_no_consumer() {
    let gateway = start(
        r#"queues.short = { subscriptions = ["s"], ttl_ms = 50, dead_letter = "dead" }
           queues.long = { subscriptions = ["l"], dead_letter = "dead" }"#,
    );
    let mut dead = subscribe(&gateway, "queue=dead");
    publish(&gateway, "topic=s", [0, 1]);
    assert_eq!(numbers(&dead.events(2)), [0, 1]);
    publish(&gateway, "topic=l", [2]);
    publish(&gateway, "topic=l&ttl=50", [3]);
    let letter = dead.event();
    assert_eq!(
        [&letter["data"], &letter["embeddedtopic"], &letter["embeddedoffset"]],
        [&json!(3), &json!("l"), &json!("1")]
    );
    assert_eq!(numbers(&drain(&gateway, "short")), [0; 0]);
    assert_eq!(numbers(&drain(&gateway, "long")), [2]);
}

#[test]
fn only_failed_deliveries_count_towards_max_deliveries() {
    let gateway = start(r#"queues.q = { subscriptions = ["t"], max_deliveries = 2, dead_letter = "dead" }"#);
    publish(&gateway, "topic=t", 0..6);
    for number in 0..5 {
        assert_eq!(numbers(&take(&gateway, "queue=q", 1)), [number]);
    }
    let mut member = subscribe(&gateway, "queue=q&acks=client");
    for count in ["1", "2"] {
        let event = member.event();
        assert_eq!(event["embeddeddeliverycount"], count);
        member.nack(&event);
    }
    assert_eq!(numbers(&take(&gateway, "queue=dead", 1)), [5]);
}

#[test]
fn an_exclusive_queue_has_one_active_consumer() {
    let gateway = start(r#"queues.q = { subscriptions = ["t"], access = "exclusive" }"#);
    let mut active = subscribe(&gateway, "queue=q&acks=client&max_in_flight=2");
    let mut standby = subscribe(&gateway, "queue=q");
    publish(&gateway, "topic=t", 0..5);
    let first = active.events(2);
    active.ack(&first[0]);
    standby.expect_silence(Duration::from_millis(200));
    drop(active);
    assert_eq!(numbers(&standby.events(4)), [1, 2, 3, 4]);
}

#[test]
fn a_key_stays_with_one_consumer_while_it_has_open_messages() {
    let gateway = start(r#"queues.q.subscriptions = ["t"]"#);
    let mut holder = subscribe(&gateway, "queue=q&acks=client&max_in_flight=1");
    publish(&gateway, "topic=t&key=k", 0..3);
    assert_eq!(holder.event()["data"], 0);
    let mut other = subscribe(&gateway, "queue=q");
    publish(&gateway, "topic=t&key=another", [3]);
    assert_eq!(other.event()["data"], 3);
    drop(holder);
    assert_eq!(numbers(&other.events(3)), [0, 1, 2]);
}

#[test]
fn waiting_members_share_one_batch_with_or_without_keys() {
    let gateway = start(r#"queues.q.subscriptions = ["t"]"#);
    for is_keyed in [false, true] {
        let mut members = [(); 2].map(|()| subscribe(&gateway, "queue=q&acks=client"));
        members.iter_mut().for_each(|member| member.expect_silence(Duration::from_millis(200)));
        let event = |n: u64| {
            let mut event = json!({"specversion": "1.0", "id": n.to_string(), "source": "/s", "type": "t", "data": n});
            if is_keyed {
                event["partitionkey"] = json!((n % 4).to_string());
            }
            event
        };
        gateway.publish_all("/events?topic=t&transaction=true", (0..40).map(event));
        for member in &mut members {
            member.events(10);
        }
        drop(members);
        // The members' open messages come back in their own time.
        assert_eq!(take(&gateway, "queue=q", 40).len(), 40);
    }
}

#[test]
fn a_start_that_a_queue_cannot_honour_is_refused_and_consumes_nothing() {
    let gateway = start("queues.q.subscriptions = ['t']");
    publish(&gateway, "topic=t", [0, 1]);
    for option in ["offset_from", "from_timestamp"] {
        let response = gateway.get(&format!("/events?queue=q&take=1&{option}=1")).send();
        assert!(response.expect_error(400, "bad_request").contains(option), "{response:?}");
    }
    assert_eq!(numbers(&take(&gateway, "queue=q&from=earliest", 2)), [0, 1]);
}

#[test]
fn a_queue_that_is_no_longer_declared_says_so_and_can_be_read() {
    let folder = tempfile::TempDir::new().unwrap();
    publish(&start_in(folder.path(), "queues.old = {}"), "queue=old", [0]);
    let gateway = start_in(folder.path(), "");
    for target in ["/events?queue=old", "/events?queue=old&transaction=true"] {
        let refusal = gateway.post(target).json(&json!(1)).send().expect_error(400, "bad_request");
        assert!(refusal.contains("`old` is no longer declared"), "{refusal}");
    }
    assert_eq!(numbers(&take(&gateway, "queue=old", 1)), [0]);
}
