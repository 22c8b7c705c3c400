//! Streams and channels on a Redis Cluster, while slots move and primaries fail.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{Gateway, Signal, Transport, encode, eventually, expect_events, number, numbers, sorted};

use crate::admin::{delete, look, names, reset};
use crate::deployments::{Cluster, Security, url};
use crate::load::{
    Load, Told, events_before_error, expect_group_to_finish, expect_resumption, expect_true_results, subscribe,
};
use crate::{config, gateway, pub_sub_url, publish};

fn by_stream(events: &[Value]) -> BTreeMap<&str, Vec<u64>> {
    let mut numbers = BTreeMap::<_, Vec<_>>::new();
    events.iter().for_each(|event| {
        numbers.entry(event["redisstream"].as_str().expect("a stream")).or_default().push(number(event))
    });
    numbers
}

#[test]
#[ignore = "needs Redis"]
fn streams_of_all_nodes_work_together_with_tls_and_a_password() {
    let cluster = Cluster::start(3, 0, Security::Secure);
    let gateway = gateway(&url("rediss-streams", &cluster.nodes[2..]), &Security::Secure.settings());
    let [a, b, dead] = [(0, "a"), (1, "b"), (2, "dead")].map(|(node, prefix)| cluster.key_on(node, prefix));
    let both = format!("/events?topics={a},{b}");
    let group = format!("{both}&group=g&acks=client&max_deliveries=2&dead_letter={dead}");
    let mut reader = gateway.subscribe(Transport::Ndjson, &format!("{both}&positions=true"));
    let mut member = gateway.subscribe(Transport::WebSocket, &group);
    publish(&gateway, &a, 0..2);
    let token = expect_events(&mut reader, 0..2)[0]["position"].as_str().unwrap().to_owned();
    publish(&gateway, &b, 2..4);
    expect_events(&mut reader, 2..4);
    assert_eq!(sorted(&gateway.get(&both).option("after", token).option("take", 3).send().lines()), [1, 2, 3]);

    let events = member.events(4);
    member.ack_all(&events[1..]);
    member.nack(&events[0]);
    let again = member.event();
    member.nack(&again);
    let letters = gateway.get(&format!("/events?topic={dead}&from=earliest&take=1")).send().lines();
    assert_eq!(numbers(&letters), numbers(&events[..1]));
    eventually("all is acknowledged", || look(&gateway, "groups/g")["lag"] == 0);
    assert_eq!(names(&look(&gateway, "topics")["topics"]), [&a, &b, &dead]);
    delete(&gateway, "g").expect_error(409, "in_use");
    member.close();
    reset(&gateway, "g", &json!({"to": "earliest"}));
    assert_eq!(look(&gateway, "lag?group=g")["lag"], 4);
    assert_eq!(delete(&gateway, "g").status, 200);

    for (index, stream) in [&*a, "{tag}x", "x{}y", "x}{y"].into_iter().enumerate() {
        let request = gateway.post("/events").option("topic", stream).header("Idempotency-Key", &index.to_string());
        let request = request.json(&json!(9));
        let [first, repeat] = [(); 2].map(|()| request.send().published().remove(0));
        assert_eq!((&repeat["details"]["id"], &repeat["duplicate"]), (&first["details"]["id"], &json!(true)));
    }
    let transaction = gateway.post(&format!("/events?topic={a}&transaction=true")).json(&json!(0)).send();
    assert_eq!(transaction.status, 400, "{transaction:?}");

    // Too many for a waiting read on each.
    let many = Vec::from_iter((0..20).map(|number| format!("many{number}")));
    let mut reader = gateway.subscribe(Transport::Ndjson, &format!("/events?topics={}", encode(&many.join(","))));
    for (number, stream) in (0..).zip(&many) {
        publish(&gateway, stream, number..number + 1);
        expect_events(&mut reader, number..number + 1);
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_moving_slot_disturbs_no_publisher_or_subscriber() {
    let cluster = Cluster::start(3, 0, Security::Open);
    let gateway = gateway(&url("redis-streams", &cluster.nodes[..1]), "");
    let [a, b] = [(0, "a"), (1, "b")].map(|(node, prefix)| cluster.key_on(node, prefix));
    let mut subscribers = ["", "&group=g"].map(|group| subscribe(&gateway, &format!("/events?topics={a},{b}{group}")));
    let told = Load::around(&gateway, &[&a, &b], |load| {
        for (stream, from, to) in [(&a, 0, 1), (&b, 1, 2), (&a, 1, 0)] {
            cluster.migrate(stream, from, to, || load.wait_for_progress());
        }
    });
    assert!(told.concat().iter().all(|told| *told == Told::Published));
    let expected = BTreeMap::from(
        [(&*a, &told[0]), (&*b, &told[1])].map(|(stream, told)| (stream, Vec::from_iter(0..told.len() as u64))),
    );
    for subscriber in &mut subscribers {
        assert_eq!(by_stream(&subscriber.events(told.concat().len())), expected);
    }
    eventually("all is acknowledged", || look(&gateway, "groups/g")["lag"] == 0);

    // A stream and an idempotency key can be on two nodes meanwhile.
    let keyed = gateway.post(&format!("/events?topic={a}")).header("Idempotency-Key", "k").json(&json!(0));
    let first = keyed.send().published().remove(0);
    cluster.migrate(&a, 0, 2, || assert_eq!(keyed.send().published()[0]["details"], first["details"]));
    let slot = cluster.nodes[2].cli.run(&format!("CLUSTER KEYSLOT {a}"));
    cluster.nodes[2].order(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", cluster.nodes[0].id()));
    let new = gateway.post(&format!("/events?topic={a}")).header("Idempotency-Key", "new").json(&json!(0));
    let refused = new.send();
    assert!(refused.expect_error(502, "publish_error").contains("slot is moving"));
    assert_eq!(refused.json()["maybe_published"], Value::Null);
    cluster.nodes[2].order(&format!("CLUSTER SETSLOT {slot} STABLE"));
    assert_eq!(new.send().published()[0]["duplicate"], Value::Null);
}

#[test]
#[ignore = "needs Redis"]
fn failovers_give_true_results_and_no_silent_gap() {
    let mut cluster = Cluster::start(3, 1, Security::Open);
    let settings = "claim_min_idle_ms = 1000";
    // The only node that it is told of is the one to be killed.
    let gateway = gateway(&url("redis-streams", &cluster.nodes[..1]), settings);
    for (is_crash, old, new) in [(true, 0, 3), (false, 3, 0)] {
        let stream = cluster.key_on(old, &format!("crash-{is_crash}"));
        let group = format!("/events?topic={stream}&group=g&delivery=at-least-once");
        let mut reader = subscribe(&gateway, &format!("/events?topic={stream}&positions=true"));
        let mut member = subscribe(&gateway, &group);
        let told = Load::around(&gateway, &[&stream], |_| {
            if is_crash {
                cluster.nodes[old].server.kill();
                cluster.nodes[new].order("CLUSTER FAILOVER TAKEOVER");
                cluster.nodes[old].server.restart();
            } else {
                // Redis gives one attempt five seconds.
                eventually("the replica is promoted", || {
                    cluster.nodes[new].cli.text("CLUSTER FAILOVER");
                    (0..120).any(|_| {
                        sleep(Duration::from_millis(50));
                        cluster.nodes[new].is_primary()
                    })
                });
            }
            cluster.nodes[old].wait_in_sync();
            let follows = format!("slave {}", cluster.nodes[new].id());
            for node in &cluster.nodes {
                eventually("all know of the failover", || node.cli.text("CLUSTER NODES").contains(&follows));
            }
        });
        let stored = expect_true_results(&gateway, &stream, &told[0]);
        expect_resumption(&gateway, &stream, &mut reader, &stored);
        expect_group_to_finish(&gateway, &group, &mut member, &stored);
    }
}

#[test]
#[ignore = "needs Redis"]
fn all_gateways_use_one_node_for_channels_and_move_together() {
    let cluster = Cluster::start(3, 1, Security::Open);
    let [first, second] = [1, 2].map(|node| gateway(&url("redis", &cluster.nodes[node..=node]), ""));
    // A node counts only its own subscribers.
    let expect_one_node = |channel: &str| {
        let mut subscriber = subscribe(&first, &format!("/events?topic={channel}"));
        eventually("the publisher is on the subscriber's node", || {
            let result = second.post("/events").option("topic", channel).json(&json!({"n": 0})).send().json();
            result["details"]["receivers"] == 1
        });
        expect_events(&mut subscriber, 0..1);
        subscriber
    };
    let mut subscriber = expect_one_node("c");
    assert_eq!(names(&look(&second, "topics")["topics"]), ["c"]);

    let keeper =
        Gateway::with_config(&(config(&url("redis", &cluster.nodes), "") + "[idempotency]\nconnection = 'main'"));
    keeper.wait_ready();
    for key in 0..6 {
        let request = keeper.post("/events?topic=other").header("Idempotency-Key", &key.to_string()).json(&json!(0));
        assert_eq!([(); 2].map(|()| request.send().published()[0]["duplicate"] == true), [false, true]);
    }

    // Only the other nodes can tell what has become of one that is paused.
    cluster.nodes[0].server.signal(Signal::STOP);
    cluster.nodes[3].order("CLUSTER FAILOVER TAKEOVER");
    first.wait_for_log("has replaced");
    assert!(events_before_error(&mut subscriber).is_empty());
    let mut subscriber = expect_one_node("d");

    // A node that finds the cluster down may be the one that is cut off.
    cluster.nodes[1..3].iter().for_each(|node| node.server.signal(Signal::STOP));
    cluster.nodes[3].order("CONFIG SET cluster-node-timeout 100");
    assert!(events_before_error(&mut subscriber).is_empty());
}

#[test]
#[ignore = "needs Redis"]
fn servers_that_are_no_cluster_cannot_share_a_url() {
    let url = format!("{},127.0.0.1:1", pub_sub_url());
    Gateway::with_config(&config(&url, "")).wait_for_log("is no node of a Redis Cluster");
}
