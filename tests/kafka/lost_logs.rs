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
    other.get(&topic.target(&format!("group={}", topic.name))).send().expect_error(410, "position_expired");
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
    let by_pattern = format!("/events?pattern={stem}-.&positions=true");
    let mut matching = gateway.subscribe(Transport::Ndjson, &by_pattern);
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
    let mut last = matching.event();
    assert_eq!(last["data"], 0);

    // Once the stream has seen the topic go, its tokens say that nothing of it was left.
    testkit::eventually("a later token resumes", || {
        stays.fill(&gateway, "", 1..2);
        last = matching.event();
        after(&gateway, &by_pattern, &last).try_subscribe(Transport::Ndjson).is_ok()
    });
    stays.fill(&gateway, "", 2..3);
    assert_eq!(after(&gateway, &by_pattern, &last).subscribe(Transport::Ndjson).event()["data"], 2);
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_and_an_absent_group_are_told_that_a_match_of_their_pattern_was_deleted() {
    let (first, second, stem) = (gateway(), gateway(), unique("stem"));
    let by_pattern = format!("/events?pattern={stem}-.");
    let take_one = |gateway: &Gateway, options: &str| {
        gateway.subscribe(Transport::Ndjson, &format!("{by_pattern}&from=earliest&take=1&{options}")).rest().remove(0)
    };
    let group = format!("group={stem}");
    let stays = Topic::named(format!("{stem}-a"), 1).create(&[]);
    stays.fill(&first, "", 0..1);
    take_one(&first, &group);
    // The first gateway never sees this one.
    let goes = Topic::named(format!("{stem}-b"), 1).create(&[]);
    goes.fill(&second, "", 1..2);
    take_one(&second, &group);
    let event = take_one(&second, "positions=true");
    goes.fill(&second, "", 90..93);
    CLUSTER.delete(&goes.name);
    stays.fill(&first, "", 2..3);

    for request in [after(&first, &by_pattern, &event), first.get(&format!("{by_pattern}&{group}"))] {
        assert!(request.option("duration", 1).send().expect_error(410, "position_expired").contains(&goes.name));
    }
    assert_eq!(take_one(&first, &group)["data"], 2);
}

#[test]
#[ignore = "needs Kafka"]
fn a_loss_that_a_busy_member_never_heard_of_is_told_to_the_next_call() {
    for (options, acknowledges) in [("acks=client&take=1", true), ("acks=next", false)] {
        let (gateway, topic) = (gateway(), Topic::new(1));
        let mut worker = topic.join(&gateway, options);
        topic.fill(&gateway, "", 1..2);
        let event = worker.event();
        topic.fill(&gateway, "", 2..4);
        topic.make_again();
        topic.fill(&crate::rig::gateway(), "", 7..8);
        // Nothing shows that the member has noticed. If it has not, the outcome must be the same.
        std::thread::sleep(std::time::Duration::from_secs(4));
        if acknowledges {
            worker.ack(&event);
            worker.read_to_end();
        } else {
            worker.close();
        }
        let next = gateway.get(&topic.target(&format!("group={}&take=1", topic.name)));
        assert!(next.send().expect_error(410, "position_expired").contains("made again"), "{options}");
        assert_eq!(numbers(&next.subscribe(Transport::Ndjson).rest()), [7]);
    }
}

/// The end of the partition was the member's last word from it, but events have been waiting behind that since.
#[test]
#[ignore = "needs Kafka"]
fn a_busy_member_is_told_that_a_match_of_its_pattern_was_deleted() {
    let (gateway, stem) = (gateway(), unique("stem"));
    let [goes, stays] = ["a", "b"].map(|end| Topic::named(format!("{stem}-{end}"), 1).create(&[]));
    let mut worker =
        gateway.subscribe(Transport::WebSocket, &format!("/events?pattern={stem}-.&group={stem}&acks=next"));
    worker.expect_silence(std::time::Duration::from_secs(1));
    stays.fill(&gateway, "", 0..1);
    worker.event();
    goes.fill(&gateway, "", 1..3);
    stays.fill(&gateway, "", 3..4);
    CLUSTER.delete(&goes.name);
    std::thread::sleep(std::time::Duration::from_secs(4));
    // A gateway that has yet to notice may deliver them instead.
    let mut missing = vec![json!(1), json!(2)];
    while !missing.is_empty() {
        worker.ask_next();
        let message = worker.message().json();
        if message["error"] == "position_expired" {
            break;
        }
        missing.retain(|number| *number != message["data"]);
    }
}

/// Only the head moves a group on, so a loss that only a fetch showed would stop it for good.
#[test]
#[ignore = "needs Kafka"]
fn a_group_whose_offset_is_beyond_the_end_is_told_in_the_head_and_goes_on() {
    let (gateway, topic) = (gateway(), Topic::new(1));
    topic.fill(&gateway, "", 0..2);
    let other: BaseConsumer = CLUSTER.client(&[("group.id", &topic.name), ("enable.auto.commit", "false")]);
    let beyond = partitions(&topic.name, 1, Offset::Offset(50));
    testkit::eventually("the commit is taken", || other.commit(&beyond, CommitMode::Sync).is_ok());
    let next = gateway.get(&topic.target(&format!("group={}&take=2", topic.name)));
    next.send().expect_error(410, "position_expired");
    assert_eq!(numbers(&next.subscribe(Transport::Ndjson).rest()), [0, 1]);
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
