//! A chunked message is one event, whatever lies between its chunks.

use pulsar::proto::MessageMetadata;
use testkit::{Transport, expect_events, numbers, unique};

use crate::raw::RawProducer;
use crate::{gateway, publish, stats, subscribe, unload};

/// Sends one half of `{"n":N}`.
fn send_half(producer: &mut RawProducer, n: u64, half: usize) {
    let metadata = MessageMetadata {
        uuid: Some(format!("message-{n}")),
        num_chunks_from_msg: Some(2),
        total_chunk_msg_size: Some(7),
        chunk_id: Some(half as i32),
        ..Default::default()
    };
    producer.send(metadata, &[], [r#"{"n":"#, &format!("{n}}}")][half].as_bytes());
}

#[test]
#[ignore = "needs Pulsar"]
fn a_position_between_chunks_loses_no_message() {
    let (gateway, topic) = (gateway(), unique("between"));
    let mut producer = RawProducer::open(&topic);
    send_half(&mut producer, 2, 0);
    send_half(&mut producer, 1, 0);
    publish(&gateway, &topic, 0..1);
    send_half(&mut producer, 1, 1);
    send_half(&mut producer, 9, 1);
    send_half(&mut producer, 2, 1);
    publish(&gateway, &topic, 3..4);

    let events = expect_events(&mut subscribe(&gateway, &topic, "from=earliest&positions=true"), 0..4);
    for (index, event) in events[..3].iter().enumerate() {
        let request = gateway.get(&format!("/events/{topic}")).option("after", event["position"].as_str().unwrap());
        expect_events(&mut request.subscribe(Transport::Ndjson), index as u64 + 1..4);
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_group_acknowledges_every_chunk_even_one_sent_twice() {
    let (gateway, topic) = (gateway(), unique("chunked"));
    let mut producer = RawProducer::open(&topic);
    for (n, half) in [(0, 0), (1, 0), (0, 0), (0, 1), (1, 1)] {
        send_half(&mut producer, n, half);
    }
    for kind in ["shared", "exclusive"] {
        let options = format!("group={kind}&subscription_type={kind}&from=earliest&take=2");
        assert_eq!(numbers(&subscribe(&gateway, &topic, &options).rest()), [0, 1]);
        assert_eq!(stats(&topic)["subscriptions"][kind]["msgBacklog"], 0, "{kind}");
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn a_topic_may_move_between_chunks() {
    let (gateway, topic) = (gateway(), unique("moving"));
    let mut producer = RawProducer::open(&topic);
    let mut subscribers = ["", "group=g"].map(|options| subscribe(&gateway, &topic, options));
    send_half(&mut producer, 1, 0);
    publish(&gateway, &topic, 0..1);
    subscribers.iter_mut().for_each(|subscriber| drop(expect_events(subscriber, 0..1)));
    unload(&topic);
    send_half(&mut RawProducer::open(&topic), 1, 1);
    subscribers.iter_mut().for_each(|subscriber| drop(expect_events(subscriber, 1..2)));
}
