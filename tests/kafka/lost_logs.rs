//! An offset counts only in the log that it was read from: not in a topic made again, nor past a truncation.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::{Value, json};
use testkit::{End, Gateway, PATIENCE, Server, Signal, Subscriber, Transport, description, numbers, unique};

use crate::cluster::{Cluster, partitions};
use crate::rig::{CLUSTER, Topic, gateway, launch};

/// The next message is the error, and the stream has no orderly end.
#[track_caller]
fn expect_told(subscriber: &mut Subscriber, cause: &str) {
    let message = subscriber.message().json();
    assert_eq!(message["error"], "position_expired", "{message}");
    assert!(description(&message).contains(cause), "{message}");
    assert_eq!(subscriber.read_to_end().1, End::Cut);
}

fn after(gateway: &Gateway, target: &str, event: &Value) -> testkit::Request {
    gateway.get(target).option("after", event["position"].as_str().expect("a token"))
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_of_the_first_layout_resumes() {
    let (gateway, topic) = (gateway(), Topic::new(2));
    topic.fill(&gateway, "partition=0", 0..4);
    // The version and two lanes, each with a name or none, a partition and three words. The second awaits offset 1.
    let name = topic.name.as_bytes();
    let token = URL_SAFE_NO_PAD.encode([&[1, 2, 1, name.len() as u8], name, &[0, 2, 0, 0], &[0, 1, 0, 1, 0]].concat());
    let mut resumed = gateway.get(&topic.target("positions=true")).option("after", token).subscribe(Transport::Ndjson);
    assert_eq!(numbers(&resumed.events(2)), [2, 3]);
    topic.fill(&gateway, "partition=1", 4..6);
    let last = resumed.event();
    assert_eq!(last["data"], 5);

    topic.make_again();
    let other = crate::rig::gateway();
    (0..2).for_each(|partition| drop(topic.fill(&other, &format!("partition={partition}"), 0..9)));
    assert!(
        after(&other, &topic.target(""), &last).send().expect_error(410, "position_expired").contains("made again")
    );
}

/// The gateway never sees the topic missing or short, so only the id tells.
#[test]
#[ignore = "needs Kafka"]
fn nothing_comes_from_the_middle_of_a_topic_made_again_unseen() {
    let (paused, other, topic) = (gateway(), gateway(), Topic::new(1));
    let mut readers = [topic.subscribe(&paused, ""), topic.subscribe(&paused, &format!("group={}", topic.name))];
    topic.fill(&paused, "", 0..3);
    readers.iter_mut().for_each(|reader| drop(reader.events(3)));
    paused.signal(Signal::STOP);
    topic.make_again();
    topic.fill(&other, "", 10..16);
    paused.signal(Signal::CONT);
    readers.iter_mut().for_each(|reader| expect_told(reader, "made again"));
    testkit::eventually("the group has been moved", || topic.committed() == [Some(0)]);
    assert_eq!(numbers(&topic.join(&other, "").events(6)), Vec::from_iter(10..16));
    topic.fill(&paused, "", 16..17);
}

#[test]
#[ignore = "needs Kafka"]
fn an_offset_that_was_committed_late_does_not_count_in_the_next_topic() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    topic.fill(&gateway, "", 0..3);
    topic.subscribe(&gateway, &format!("group={}&from=earliest&take=3", topic.name)).rest();
    let straggler: BaseConsumer = CLUSTER.client(&[("group.id", &topic.name), ("enable.auto.commit", "false")]);
    let stored = straggler.committed_offsets(partitions(&topic.name, 1, Offset::Invalid), PATIENCE).unwrap();
    topic.make_again();
    topic.fill(&crate::rig::gateway(), "", 10..16);
    let late: TopicPartitionList = partitions(&topic.name, 1, Offset::Offset(3));
    late.elements()[0].set_metadata(stored.elements()[0].metadata());
    testkit::eventually("the commit is taken", || straggler.commit(&late, CommitMode::Sync).is_ok());
    gateway.get(&topic.target(&format!("group={}", topic.name))).send().expect_error(410, "position_expired");
    assert_eq!(numbers(&topic.join(&gateway, "").events(6)), Vec::from_iter(10..16));
}

#[test]
#[ignore = "needs Kafka"]
fn a_deleted_topic_ends_the_streams_that_name_it_but_not_a_pattern_that_had_read_it() {
    let (gateway, stem) = (gateway(), unique("stem"));
    let [goes, stays] = ["a", "b"].map(|end| Topic::named(format!("{stem}-{end}"), 1).create(&[]));
    let mut matching = gateway.get("/events").option("pattern", format!("{stem}-.")).subscribe(Transport::Ndjson);
    let of_both = gateway.get(&format!("/events?topics={},{}&group={stem}-both", goes.name, stays.name));
    let mut naming = [
        goes.subscribe(&gateway, ""),
        goes.subscribe(&gateway, &format!("group={stem}")),
        of_both.subscribe(Transport::Ndjson),
    ];
    matching.expect_silence(std::time::Duration::from_millis(500));
    CLUSTER.delete(&goes.name);
    naming.iter_mut().for_each(|reader| expect_told(reader, "topic has been deleted"));
    stays.fill(&gateway, "", 0..1);
    assert_eq!(matching.event()["data"], 0);
}

/// A crash loses the unsynced end of the log, as an unclean election does, and other events take its offsets.
#[test]
#[ignore = "needs Kafka"]
fn positions_past_a_truncation_have_expired_and_those_before_it_resume() {
    let mut server = Server::start("kafka");
    Cluster::at(server.url()).create("t", 1, &[]);
    let (url, log) = (server.url(), server.dir().join("data/t-0/00000000000000000000.log"));
    let start = || {
        let gateway = launch(&url, "");
        gateway.wait_ready();
        gateway
    };
    let fill = |gateway: &Gateway, numbers: std::ops::Range<u64>| {
        gateway.publish_all("/events?topic=t", numbers.map(|n| json!(n)))
    };
    let read =
        |gateway: &Gateway, options: &str| gateway.subscribe(Transport::Ndjson, &format!("/events?topic=t&{options}"));

    let before = start();
    fill(&before, 0..3);
    let synced = fs::metadata(&log).unwrap().len();
    fill(&before, 3..6);
    let mut open = read(&before, "from=earliest&positions=true");
    let events = open.events(6);
    read(&before, "group=past&from=earliest&take=6").rest();
    read(&before, "group=within&from=earliest&take=2").rest();

    before.signal(Signal::STOP);
    server.kill();
    fs::File::options().write(true).open(&log).unwrap().set_len(synced).unwrap();
    server.restart();
    let gateway = start();
    fill(&gateway, 10..16);
    before.signal(Signal::CONT);

    let refusal = after(&gateway, "/events?topic=t", &events[4]).send();
    assert!(refusal.expect_error(410, "position_expired").contains("truncated"), "{refusal:?}");
    assert_eq!(
        numbers(&after(&gateway, "/events?topic=t", &events[1]).subscribe(Transport::Ndjson).events(2)),
        [2, 10]
    );
    assert!(
        gateway.get("/events?topic=t&group=past").send().expect_error(410, "position_expired").contains("truncated")
    );
    assert_eq!(numbers(&read(&gateway, "group=past&take=6").rest()), Vec::from_iter(10..16));
    assert_eq!(numbers(&read(&gateway, "group=within&take=2").rest()), [2, 10]);
    expect_told(&mut open, "truncated");
}
