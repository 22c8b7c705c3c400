//! Subscriptions without a group.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use testkit::{End, Gateway, PATIENCE, Transport, eventually, numbers, sorted, unique};

use crate::rig::{CLUSTER, Topic, gateway, gateway_with};

#[test]
#[ignore = "needs Kafka"]
fn what_kcat_writes_is_read_as_events() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    topic.kcat_write(&[], b"{\"a\":1}\n\xFF\xFE\n{\"a\":3}\n");
    let events = topic.subscribe(&gateway, "from=earliest").events(3);
    assert_eq!([&events[0]["data"], &events[2]["data"]], [&json!({"a": 1}), &json!({"a": 3})]);
    assert_eq!(events[1]["data_base64"], "//4=");
    assert_eq!(events[1]["id"], format!("{}-0-1", topic.name));
    assert_eq!(events[1]["source"], format!("/kafka/{}", topic.name));
}

#[test]
#[ignore = "needs Kafka"]
fn odd_headers_and_keys_do_not_stop_a_stream() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let arguments: [&[u8]; 8] = [b"-H", b"\xFFname=v", b"-H", b"null", b"-H", b"ce_id=\xFF", b"-k", b"\xFE"];
    topic.kcat_write(&arguments.map(OsStr::from_bytes), b"0\n1\n");
    let events = topic.subscribe(&gateway, "from=earliest").events(2);
    assert_eq!(numbers(&events), [0, 1]);
    let headers: Value = serde_json::from_str(events[0]["headers"].as_str().unwrap()).unwrap();
    assert_eq!(headers, json!([["\u{FFFD}name", "v"], ["null", null], ["ce_id", {"base64": "/w=="}]]));
}

#[test]
#[ignore = "needs Kafka"]
fn every_codec_is_read() {
    let gateway = gateway();
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // The broker compresses, so these are the Java codecs' bytes.
        let topic = Topic::planned(1).create(&[("compression.type", codec)]);
        topic.fill(&gateway, "", 0..50);
        assert_eq!(numbers(&topic.subscribe(&gateway, "from=earliest").events(50)), Vec::from_iter(0..50));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_subscriber_leaves_no_group_and_no_client_behind() {
    let name = unique("client");
    let (gateway, topic) = (gateway_with(&format!("client.id = '{name}'")), Topic::new(1));
    topic.fill(&gateway, "", 0..3);
    let idle = kafka_clients(&gateway);
    let mut subscriber = topic.subscribe(&gateway, "from=earliest&delivery=at-least-once");
    subscriber.events(3);
    assert_eq!(kafka_clients(&gateway), idle + 1);
    drop(subscriber);
    eventually("the consumer has ended", || kafka_clients(&gateway) == idle);
    let groups = CLUSTER.admin.inner().fetch_group_list(None, PATIENCE).unwrap();
    assert!(groups.groups().iter().all(|group| !group.name().contains(&name)));
}

#[test]
#[ignore = "needs Kafka"]
fn a_start_that_was_deleted_has_expired() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    topic.fill(&gateway, "", 0..8);
    let events = topic.subscribe(&gateway, "from=earliest&positions=true&take=8").rest();
    let after =
        |index: usize| gateway.get(&topic.target("")).option("after", events[index]["position"].as_str().unwrap());
    topic.delete_before(5);
    // A gateway that had not seen those events, and so cannot have kept them.
    let other = crate::rig::gateway();
    let token = events[1]["position"].as_str().unwrap();
    for request in [other.get(&topic.target("offset_from=2")), other.get(&topic.target("")).option("after", token)] {
        let refusal = request.send().expect_error(410, "position_expired");
        assert!(refusal.contains(&topic.name) && refusal.contains("offset 2"), "{refusal}");
    }
    assert_eq!(numbers(&after(4).option("take", 3).subscribe(Transport::Ndjson).rest()), [5, 6, 7]);
    assert_eq!(numbers(&topic.subscribe(&other, "from=earliest&take=1").rest()), [5]);

    CLUSTER.delete(&topic.name);
    eventually("the deleted topic is missed", || after(7).option("duration", 1).send().status == 410);
}

#[test]
#[ignore = "needs Kafka"]
fn events_deleted_ahead_of_a_slow_reader_end_its_stream() {
    let (gateway, topic) = (gateway_with("max.partition.fetch.bytes = 1\nbatch.num.messages = 1"), Topic::new(1));
    topic.fill(&gateway, "", 0..100);
    let mut reader = topic.subscribe(&gateway, "from=earliest&acks=client&max_in_flight=1&prefetch=1");
    let mut message = reader.event();
    topic.delete_before(90);
    let mut expected = 0..90;
    while message.get("error").is_none() {
        assert_eq!(message["data"].as_u64(), expected.next(), "events were skipped in silence");
        reader.command(&json!({"ack": message["id"]}));
        message = reader.message().json();
    }
    assert_eq!(message["error"], "position_expired");
    assert_eq!(reader.read_to_end().1, End::Cut);
}

#[test]
#[ignore = "needs Kafka"]
fn only_committed_data_is_read_and_a_range_may_end_on_a_marker() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let producer: BaseProducer = CLUSTER.client(&[("transactional.id", &topic.name)]);
    producer.init_transactions(PATIENCE).unwrap();
    for (data, commits) in [("0", true), ("1", false), ("2", true), ("3", false)] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<str, str>::to(&topic.name).payload(data)).unwrap();
        producer.flush(PATIENCE).unwrap();
        if commits { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    }
    // Each message is followed by its marker.
    for (last, expected) in [(1, &[0][..]), (3, &[0]), (7, &[0, 2])] {
        let mut range = topic.subscribe(&gateway, &format!("partition=0&offset_from=0&offset_to={last}"));
        assert_eq!(numbers(&range.rest()), expected);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_range_beyond_the_end_is_waited_for() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    let mut range = topic.subscribe(&gateway, "partition=0&offset_from=3&offset_to=4");
    topic.fill(&gateway, "", 0..8);
    assert_eq!(numbers(&range.rest()), [3, 4]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_new_partition_is_read_from_its_first_event() {
    let (gateway, mut topic) = (gateway(), Topic::new(1));
    let (mut subscriber, mut member) = (topic.subscribe(&gateway, ""), topic.join(&gateway, ""));
    topic.add_partition();
    topic.fill(&gateway, "partition=1", 0..3);
    topic.fill(&gateway, "partition=0", 3..4);
    assert_eq!([sorted(&subscriber.events(4)), sorted(&member.events(4))], [[0, 1, 2, 3]; 2]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_partition_that_an_existing_topic_lacks_is_refused() {
    let (gateway, topic) = (gateway(), Topic::new(2));
    for target in [topic.target("partition=2"), format!("/events?partitions={}:2", topic.name)] {
        assert!(gateway.get(&target).send().expect_error(400, "bad_request").contains("has no partition 2"));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_pattern_does_not_reach_kafkas_own_topics() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    topic.join(&gateway, "").close();
    let request = gateway.get("/events?from=earliest&take=1").option("pattern", format!("__.*|{}", topic.name));
    let mut subscriber = request.subscribe(Transport::Ndjson);
    topic.fill(&gateway, "", 0..1);
    assert_eq!(subscriber.event()["kafkatopic"], topic.name);
    for request in [
        gateway.get("/events?topic=__sluicegate_groups"),
        gateway.post("/events?topic=__sluicegate_groups").json(&json!(1)),
    ] {
        assert!(request.send().expect_error(400, "bad_request").contains("keeps for itself"));
    }
}

/// Each librdkafka client has one thread of this name.
fn kafka_clients(gateway: &Gateway) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", gateway.pid())).expect("the gateway's threads").flatten();
    let names = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
    names.filter(|name| name.trim() == "rdk:main").count()
}
