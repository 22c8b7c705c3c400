//! What leaves the history, what must not, and who is told.

use super::faulty_disk::FaultyDisk;
use super::*;

const MIB: u64 = 1 << 20;

async fn history(broker: &EmbeddedClient, topic: &str) -> Vec<String> {
    replay(broker, &[topic], Start::Earliest).await.unwrap()
}

/// The offset that a new event of `topic` gets.
async fn next_offset(broker: &EmbeddedClient, topic: &str) -> Option<u64> {
    let Outcome::Stored(details) = broker.publish(batch(topic, &[topic])).await.remove(0) else { return None };
    let details = format!("{{{}}}", str::from_utf8(details.members()).unwrap().trim_matches(','));
    serde_json::from_str::<serde_json::Value>(&details).unwrap()["offset"].as_u64()
}

#[tokio::test]
async fn the_size_takes_the_oldest_but_nothing_that_a_queue_holds() {
    let (disk, settings) = (FaultyDisk::new(), "retention_bytes = 1000000\nqueues.q.subscriptions = ['t']");
    let broker = client(settings, Some(disk.open()));
    store(&broker, batch("quiet", &["read"])).await;
    store_all(&broker, "t", &numbered(0..1)).await;
    let mut reader = broker.subscribe(direct(&[">"], Start::Earliest)).await.unwrap();
    let position = after(&fetch(&mut *reader, 1).await.unwrap()[0]);
    drop(reader);
    store_all(&broker, "t", &numbered(1..9000)).await;
    drop(broker);

    let broker = client(settings, Some(disk.open()));
    let kept = history(&broker, "t").await;
    assert!((700..1000).contains(&kept.len()) && kept == numbered(9000 - kept.len()..9000), "{}", kept.len());
    let oldest = (9000 - kept.len()) as u64;
    assert!(replay(&broker, &["t"], Start::Offset(oldest)).await.unwrap() == kept);
    for start in [Start::Offset(oldest - 1), position.clone()] {
        assert!(is_expired(&replay(&broker, &["t"], start.clone()).await));
        assert!(is_expired(&broker.subscribe(Interest { start, ..group("new", "t") }).await));
    }
    assert_eq!(replay(&broker, &["quiet"], position).await, Ok(Vec::new()), "nothing after it is gone");

    let mut member = broker.subscribe(group("q", "t")).await.unwrap();
    let deliveries = fetch(&mut *member, 9000).await.unwrap();
    assert!(payloads(&deliveries) == numbered(0..9000));
    member.ack(&Vec::from_iter(deliveries.iter().map(|delivery| delivery.tag))).await.unwrap();
    member.close().await.unwrap();
    assert!(history(&broker, "t").await == kept, "reading a queue takes nothing from the history");
    until("the blocks that the queue alone held are gone", async || disk.taken() < 4 * MIB).await;
}

#[tokio::test]
async fn age_empties_the_history_on_disk_and_in_memory() {
    for disk in [Some(FaultyDisk::new().open()), None] {
        let broker = client("retention_ms = 200", disk);
        store(&broker, batch("t", &["old"])).await;
        until("it has expired", async || is_expired(&replay(&broker, &["t"], Start::Offset(0)).await)).await;
        assert!(history(&broker, "t").await.is_empty());
        assert_eq!(next_offset(&broker, "t").await, Some(1));
    }
}

#[tokio::test]
async fn a_replay_is_spared_for_a_while_and_then_told_that_it_was_overtaken() {
    let broker = client("retention_bytes = 8000000\nhistory_bytes = 1", Some(FaultyDisk::new().open()));
    store_all(&broker, "t", &numbered(0..9000)).await;
    let mut reader = broker.subscribe(direct(&["t"], Start::Earliest)).await.unwrap();
    store_all(&broker, "t", &numbered(9000..9300)).await;
    let read = fetch(&mut *reader, 1000).await.unwrap();
    let first: usize = payloads(&read)[0].trim().parse().unwrap();
    assert!(payloads(&read) == numbered(first..first + 1000));

    store_all(&broker, "t", &numbered(9300..14_000)).await;
    assert!(is_expired(&catch_up(&broker, &mut *reader).await));
}

#[tokio::test]
async fn the_history_gives_way_to_a_small_disk_and_to_other_files() {
    let disk = FaultyDisk::new();
    disk.with(|faults| faults.size = Some((32 * MIB, 0)));
    let broker = client("", Some(disk.open()));
    store_all(&broker, "t", &numbered(0..50_000)).await;
    assert!(disk.taken() < 28 * MIB, "{}", disk.taken());
    let kept = history(&broker, "t").await;
    assert!(kept.len() > 10_000 && kept == numbered(50_000 - kept.len()..50_000), "{}", kept.len());

    let others = 32 * MIB - disk.taken();
    disk.with(|faults| faults.size = Some((32 * MIB, others)));
    tokio::time::sleep(Duration::from_millis(300)).await;
    store_all(&broker, "t", &numbered(50_000..70_000)).await;
    assert!(disk.taken() < 33 * MIB - others, "the file does not grow: {}", disk.taken());
}

#[tokio::test]
async fn a_disk_that_a_queue_has_filled_refuses_and_loses_nothing_of_it() {
    let disk = FaultyDisk::new();
    disk.with(|faults| faults.size = Some((16 * MIB, 0)));
    let broker = client("queues.q.subscriptions = ['t']", Some(disk.open()));
    let mut taken = 0;
    let refusal = loop {
        let texts = numbered(taken..taken + 100);
        let mut outcomes = broker.publish(batch("t", &Vec::from_iter(texts.iter().map(String::as_str)))).await;
        taken += outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Stored(_))).count();
        if let Some(Outcome::Refused(reason)) = outcomes.pop() {
            break reason;
        }
        assert!(disk.taken() < 16 * MIB);
    };
    assert!(refusal.contains("disk is full") && taken > 5000, "{taken}: {refusal}");

    let mut member = broker.subscribe(group("q", "t")).await.unwrap();
    let deliveries = fetch(&mut *member, taken).await.unwrap();
    assert!(payloads(&deliveries) == numbered(0..taken));
    member.ack(&Vec::from_iter(deliveries.iter().map(|delivery| delivery.tag))).await.unwrap();
    until("there is room again", async || next_offset(&broker, "t").await.is_some()).await;
}

#[tokio::test]
async fn a_small_history_outlasts_a_disk_that_other_files_have_filled() {
    let disk = FaultyDisk::new();
    let broker = client("", Some(disk.open()));
    store_all(&broker, "t", &numbered(0..1000)).await;
    disk.with(|faults| faults.size = Some((1024 * MIB, 1024 * MIB)));
    until("publishes are refused", async || next_offset(&broker, "other").await.is_none()).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(history(&broker, "t").await == numbered(0..1000));
}

#[tokio::test]
async fn a_forgotten_topic_makes_room_and_its_offsets_and_positions_mean_nothing_else() {
    let settings = "max_topics = 2\nretention_bytes = 50000";
    for disk in [Some(FaultyDisk::new()), None] {
        let mut broker = client(settings, disk.as_ref().map(FaultyDisk::open));
        store(&broker, batch("old", &["0", "1", "2"])).await;
        let mut reader = broker.subscribe(direct(&["old"], Start::Earliest)).await.unwrap();
        let position = after(&fetch(&mut *reader, 1).await.unwrap()[0]);
        drop(reader);
        assert_eq!(next_offset(&broker, "busy").await, Some(0));
        assert_eq!(next_offset(&broker, "new").await, None, "both hold events");

        store_all(&broker, "busy", &numbered(0..200)).await;
        assert_eq!(next_offset(&broker, "new").await, Some(3));
        if let Some(disk) = &disk {
            drop(broker);
            broker = client(settings, Some(disk.open()));
        }
        for is_back in [false, true] {
            for (topic, start) in [("old", Start::Offset(2)), ("old", position.clone()), ("o*", position.clone())] {
                assert!(is_expired(&replay(&broker, &[topic], start).await), "{topic}, {is_back}");
            }
            store_all(&broker, "busy", &numbered(0..200)).await;
            assert!(next_offset(&broker, "old").await.unwrap() >= 3);
        }
        assert_eq!(history(&broker, "old").await, ["old"]);
    }
}

#[tokio::test]
async fn no_number_of_passing_topics_is_too_many() {
    for disk in [Some(FaultyDisk::new().open()), None] {
        let broker = client("max_topics = 20\nretention_bytes = 10000", disk);
        for number in 0..200 {
            store_all(&broker, &format!("t/{number}"), &numbered(number..number + 1)).await;
        }
        let kept = history(&broker, "t/*").await;
        assert!(!kept.is_empty() && kept == numbered(200 - kept.len()..200));
    }
}
