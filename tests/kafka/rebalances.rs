//! Members come and go, and nothing is lost or needlessly repeated.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;
use testkit::{Polled, Subscriber, eventually, numbers, sorted};

use crate::rig::{CLUSTER, Topic, gateway, gateway_with};

const GLANCE: Duration = Duration::from_millis(20);

#[test]
#[ignore = "needs Kafka"]
fn an_open_event_comes_again_at_the_partitions_next_owner() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    // The assignors go by the order of the client ids.
    let mut first = topic.join(&gateway, "acks=client&client_id=b");
    topic.fill(&gateway, "", 0..3);
    let events = first.events(3);
    first.ack(&events[2]);
    first.ack(&events[0]);
    let mut second = topic.join(&gateway, "acks=client&client_id=a");
    assert_eq!(numbers(&second.events(2)), [1, 2]);
    // The old owner's word no longer counts.
    first.ack(&events[1]);
    first.close();
    eventually("the first member has left", || CLUSTER.members(&topic.name) == ["a"]);
    assert_eq!(topic.committed(), [Some(1)]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_partition_that_stays_repeats_nothing_and_a_surplus_member_gets_its_head() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let mut owner = topic.join(&gateway, "acks=client&client_id=a");
    topic.fill(&gateway, "", 0..2);
    let open = owner.events(2);
    let _surplus = topic.join(&gateway, "client_id=b");
    topic.fill(&gateway, "", 2..3);
    assert_eq!(owner.event()["data"], 2);
    owner.ack_all(&open);
    eventually("the acknowledgements from before the rebalance count", || topic.committed() == [Some(2)]);
}

#[test]
#[ignore = "needs Kafka"]
fn members_that_come_and_go_under_traffic_lose_nothing() {
    for strategy in ["roundrobin", "cooperative-sticky"] {
        let (gateway, topic) = (gateway_with(&format!("partition.assignment.strategy = '{strategy}'")), Topic::new(4));
        let mut stayer = topic.join(&gateway, "acks=client");
        let mut events = Vec::new();
        for round in 0..3 {
            topic.fill(&gateway, "", round * 40..round * 40 + 20);
            let mut visitor = topic.join(&gateway, "acks=client");
            topic.fill(&gateway, "", round * 40 + 20..round * 40 + 40);
            work(&mut stayer, &mut events);
            work(&mut visitor, &mut events);
        }
        eventually("every event has come", || {
            work(&mut stayer, &mut events);
            let mut seen = sorted(&events);
            seen.dedup();
            seen == Vec::from_iter(0..120)
        });
        eventually("every event is acknowledged", || {
            work(&mut stayer, &mut events);
            topic.committed().into_iter().sum::<Option<i64>>() == Some(120)
        });
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_group_is_shared_with_an_ordinary_consumer() {
    let (gateway, topic) = (gateway(), Topic::new(2));
    let mut member = topic.join(&gateway, "");
    let peer: BaseConsumer = CLUSTER.client(&[("group.id", &topic.name)]);
    peer.subscribe(&[&topic.name]).unwrap();
    eventually("the peer has a partition", || peer.poll(GLANCE).is_none() && peer.assignment().unwrap().count() == 1);
    topic.fill(&gateway, "partition=0", 0..1);
    topic.fill(&gateway, "partition=1", 1..2);
    let theirs = testkit::eventually_some("the peer has its event", || peer.poll(GLANCE)).unwrap();
    assert_eq!(member.event()["data"], 1 - rdkafka::Message::partition(&theirs));
}

fn work(member: &mut Subscriber, events: &mut Vec<Value>) {
    while let Polled::Ready(frame) = member.poll_message(GLANCE) {
        let event = frame.json();
        member.ack(&event);
        events.push(event);
    }
}
