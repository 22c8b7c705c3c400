//! The history on disk, against a plain list of what was published.

use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::faulty_disk::FaultyDisk;
use super::*;
use crate::brokers::embedded::subscriptions::Index as Filters;

/// Nothing but the newest batch stays in memory.
const ON_DISK: &str = "history_bytes = 1";
const TOPICS: &[&str] = &["a", "b/1", "b/2", "b/2/x", "c"];
const SELECTIONS: &[&[&str]] = &[&["a"], &["b/*"], &["b/>", "c"], &[">"], &["a", "*", "none"], &["none"]];

#[derive(Clone, Debug)]
enum Step {
    /// Batches that are under way together: the topic, the count, the size of each, and whether it is direct.
    Publish(Vec<(&'static str, usize, usize, bool)>),
    Flush,
    Restart,
    Crash,
    FromEarliest(&'static [&'static str]),
    FromOffset(&'static [&'static str], u64),
    /// From the position of an event that was read before, by a subscriber or by a new group.
    Resume(&'static [&'static str], Index, bool),
}

fn step() -> impl Strategy<Value = Step> {
    let batch = (select(TOPICS), 1..5_usize, select(&[0, 0, 0, 20_000][..]), prop::bool::weighted(0.2));
    prop_oneof![
        5 => prop::collection::vec(batch, 1..12).prop_map(Step::Publish),
        2 => Just(Step::Flush),
        1 => Just(Step::Restart),
        1 => Just(Step::Crash),
        2 => select(SELECTIONS).prop_map(Step::FromEarliest),
        1 => (select(SELECTIONS), 0..40_u64).prop_map(|(topics, offset)| Step::FromOffset(topics, offset)),
        3 => (select(SELECTIONS), any::<Index>(), any::<bool>()).prop_map(|(topics, at, is_group)| Step::Resume(topics, at, is_group)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_start_gives_what_the_list_gives(
        steps in prop::collection::vec(step(), 0..30),
        settings in select(&[ON_DISK, "history_bytes = 100000", ""][..]),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(follow(steps, settings));
    }
}

async fn follow(steps: Vec<Step>, settings: &str) {
    let mut disk = FaultyDisk::new();
    let mut broker = client(settings, Some(disk.open()));
    // Each event's topic, offset and payload; and positions, each with the number of the event that follows it.
    let mut list: Vec<(&str, u64, String)> = Vec::new();
    let mut positions: Vec<(usize, Start)> = Vec::new();
    for (turn, step) in steps.into_iter().enumerate() {
        let (topics, start, first, floor, is_group) = match step {
            Step::Publish(batches) => {
                let publishes = batches.into_iter().map(|(topic, count, padding, is_direct)| {
                    let offsets = list.iter().filter(|event| event.0 == topic).count() as u64..;
                    let texts = Vec::from_iter((list.len()..).take(count).map(|number| format!("{number:>padding$}")));
                    list.extend(offsets.zip(&texts).map(|(offset, text)| (topic, offset, text.clone())));
                    let batch = batch(topic, &Vec::from_iter(texts.iter().map(String::as_str)));
                    store(&broker, if is_direct { unsynced(batch) } else { batch })
                });
                // So few are first polled in their order.
                join_all(publishes).await;
                continue;
            }
            Step::Flush => {
                flush(&broker).await;
                continue;
            }
            Step::Crash => {
                // Its sync takes the direct events along.
                let text = list.len().to_string();
                store(&broker, batch("c", &[&text])).await;
                list.push(("c", list.iter().filter(|event| event.0 == "c").count() as u64, text));
                disk = disk.snapshot();
                broker = client(settings, Some(disk.open()));
                continue;
            }
            Step::Restart => {
                drop(broker);
                broker = client(settings, Some(disk.open()));
                continue;
            }
            Step::FromEarliest(topics) => (topics, Start::Earliest, 0, 0, false),
            Step::FromOffset(topics, offset) => (topics, Start::Offset(offset), 0, offset, offset % 2 == 0),
            Step::Resume(..) if positions.is_empty() => continue,
            Step::Resume(topics, at, is_group) => {
                (topics, at.get(&positions).1.clone(), at.get(&positions).0, 0, is_group)
            }
        };
        let wanted = Filters::of(&selection(topics));
        let expected = list[first..].iter().filter(|(topic, offset, _)| wanted.matches(topic) && *offset >= floor);
        let expected = Vec::from_iter(expected.map(|(.., text)| text.as_str()));
        let group = is_group.then(|| turn.to_string());
        let mut consumer = broker.subscribe(Interest { group: group.clone(), ..direct(topics, start) }).await.unwrap();
        let deliveries = match group {
            None => catch_up(&broker, &mut *consumer).await.unwrap(),
            Some(group) => {
                let lag: u64 = broker.lag(&group, None).await.unwrap().iter().map(|lag| lag.lag).sum();
                fetch(&mut *consumer, lag as usize).await.unwrap()
            }
        };
        assert!(payloads(&deliveries) == expected, "step {turn}");
        for (delivery, text) in deliveries.iter().zip(expected).filter(|_| !is_group) {
            positions.push((text.trim().parse::<usize>().unwrap() + 1, after(delivery)));
        }
    }
}

#[tokio::test]
async fn a_timestamp_is_found_on_disk_and_the_first_position_lies_past_it() {
    let disk = FaultyDisk::new();
    let broker = client(ON_DISK, Some(disk.open()));
    store_all(&broker, "t", &numbered(0..1000)).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    let time_ms = crate::brokers::embedded::now_ms();
    store_all(&broker, "t", &numbered(1000..1500)).await;
    drop(broker);

    let broker = client(ON_DISK, Some(disk.open()));
    assert!(replay(&broker, &["t"], Start::Timestamp(time_ms)).await.unwrap() == numbered(1000..1500));
    let first = broker.subscribe(direct(&["t"], Start::Timestamp(time_ms))).await.unwrap().start().unwrap();
    assert!(replay(&broker, &["t"], Start::After(first)).await.unwrap() == numbered(1000..1500));
}

#[tokio::test]
async fn a_small_topic_and_a_late_offset_are_read_without_the_rest() {
    let disk = FaultyDisk::new();
    let broker = client(ON_DISK, Some(disk.open()));
    for round in 0..10 {
        store(&broker, batch("small/one", &[&round.to_string()])).await;
        store_all(&broker, "large", &numbered(round * 1000..(round + 1) * 1000)).await;
    }
    drop(broker);

    let broker = client(ON_DISK, Some(disk.open()));
    disk.with(|faults| faults.bytes_read = 0);
    assert_eq!(replay(&broker, &["small/*"], Start::Earliest).await.unwrap().len(), 10);
    assert!(replay(&broker, &["large"], Start::Offset(9990)).await.unwrap() == numbered(9990..10_000));
    let read = disk.with(|faults| faults.bytes_read);
    assert!(read < 1 << 20, "{read} bytes of 10 MB");
}

#[tokio::test]
async fn thousands_of_topics_come_in_the_order_of_their_publishing() {
    let broker = client(ON_DISK, Some(FaultyDisk::new().open()));
    let expected = Vec::from_iter((0..3000).map(|number| number.to_string()));
    let publishes = expected.iter().enumerate().flat_map(|(number, text)| {
        [batch(&format!("t/{}", number % 1500), &[text]), batch("other", &["-"])].map(|batch| broker.publish(batch))
    });
    join_all(publishes).await;
    flush(&broker).await;
    assert!(replay(&broker, &["t/*"], Start::Earliest).await.unwrap() == expected);
}

#[tokio::test]
async fn a_stalled_subscriber_goes_on_from_the_disk_and_gets_an_added_topic_from_its_end() {
    let disk = FaultyDisk::new();
    let broker = client(ON_DISK, Some(disk.open()));
    let mut reader = broker.subscribe(direct(&["stays", "goes"], Start::Latest)).await.unwrap();
    store_all(&broker, "stays", &numbered(0..600)).await;
    store(&broker, batch("goes", &["gone"])).await;
    assert!(payloads(&fetch(&mut *reader, 1).await.unwrap()) == numbered(0..1));

    // Held back, these two are stored in one turn, and so can share a block.
    disk.with(|faults| faults.holds_syncs = true);
    let mut held = broker.publish(batch("other", &["-"]));
    assert!(stays_pending(&mut held).await);
    let early = broker.publish(batch("comes", &["early"]));
    reader.reselect(selection(&["stays", "comes"])).await.unwrap();
    let late = broker.publish(batch("comes", &["late"]));
    disk.with(|faults| faults.holds_syncs = false);
    join_all([held, early, late]).await;
    store(&broker, batch("other", &["-"])).await;
    flush(&broker).await;
    let expected = [numbered(1..600), vec!["late".to_owned()]].concat();
    assert!(payloads(&catch_up(&broker, &mut *reader).await.unwrap()) == expected);
}

#[tokio::test]
async fn a_position_past_what_a_crash_lost_skips_nothing_of_the_next_run() {
    let disk = FaultyDisk::new();
    let broker = client("", Some(disk.open()));
    store(&broker, batch("t", &["kept"])).await;
    let crashed = disk.snapshot();
    store(&broker, unsynced(batch("t", &["lost", "lost"]))).await;
    let mut reader = broker.subscribe(direct(&["t"], Start::Earliest)).await.unwrap();
    let position = after(&fetch(&mut *reader, 3).await.unwrap()[2]);

    let broker = client("", Some(crashed.open()));
    store(&broker, batch("t", &["1", "2", "3"])).await;
    assert_eq!(replay(&broker, &["t"], position.clone()).await.unwrap(), ["1", "2", "3"]);

    let stranger = client("", Some(FaultyDisk::new().open()));
    store(&stranger, batch("t", &["a", "b", "c", "d"])).await;
    assert!(is_expired(&replay(&stranger, &["t"], position).await));
}

#[tokio::test]
async fn a_failed_read_is_an_error_and_the_store_recovers() {
    let disk = FaultyDisk::new();
    store_all(&client("", Some(disk.open())), "t", &numbered(0..1000)).await;
    let broker = client("", Some(disk.open()));
    let mut reader = broker.subscribe(direct(&["t"], Start::Earliest)).await.unwrap();
    fetch(&mut *reader, 1).await.unwrap();
    disk.with(|faults| faults.reads_to_fail = 1);
    assert!(matches!(catch_up(&broker, &mut *reader).await, Err(BrokerError::Unavailable(_))));
    until("the store is open again", async || replay(&broker, &["t"], Start::Earliest).await == Ok(numbered(0..1000)))
        .await;
}
