//! What leaves the history, what must not, and who is told.

use super::faulty_disk::FaultyDisk;
use super::*;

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
async fn the_newest_event_stays_whatever_its_size() {
    let disk = FaultyDisk::new();
    store_all(&client("retention_bytes = 1", Some(disk.open())), "t", &numbered(0..1)).await;
    let broker = client("retention_bytes = 1", Some(disk.open()));
    flush(&broker).await;
    assert!(history(&broker, "t").await == numbered(0..1));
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
        assert_eq!(next_offset(&broker, "new").await, Some(0));
        if let Some(disk) = &disk {
            drop(broker);
            broker = client(settings, Some(disk.open()));
        }
        for start in [Start::Offset(0), position.clone()] {
            assert_eq!(replay(&broker, &["new", "unrelated/*"], start).await.unwrap(), ["new"]);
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
