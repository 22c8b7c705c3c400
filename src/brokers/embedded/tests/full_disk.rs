//! A disk that the history, a queue or other files fill up.

use super::faulty_disk::FaultyDisk;
use super::*;

#[tokio::test]
async fn the_history_gives_way_to_a_small_disk_and_to_other_files() {
    let disk = FaultyDisk::new();
    disk.with(|faults| faults.size = Some((48 * MIB, 0)));
    let broker = client("", Some(disk.open()));
    store_all(&broker, "t", &numbered(0..60_000)).await;
    let kept = history(&broker, "t").await;
    assert!(kept.len() > 20_000 && kept == numbered(60_000 - kept.len()..60_000), "{}", kept.len());

    disk.fill_up(48 * MIB);
    let before = disk.taken();
    until("the file gives space back", async || disk.taken() < before - 8 * MIB).await;
    until("publishing goes on", async || next_offset(&broker, "other").await.is_some()).await;
    store_all(&broker, "t", &numbered(60_000..80_000)).await;
    let kept = history(&broker, "t").await;
    assert!(kept.len() > 5000 && kept == numbered(80_000 - kept.len()..80_000), "{}", kept.len());
}

#[tokio::test]
async fn a_new_group_on_a_short_disk_costs_the_history_next_to_nothing() {
    let disk = FaultyDisk::new();
    disk.with(|faults| faults.size = Some((32 * MIB, 0)));
    let broker = client("", Some(disk.open()));
    store_all(&broker, "t", &numbered(0..30_000)).await;
    let before = history(&broker, "t").await.len();
    broker.subscribe(Interest { start: Start::Earliest, ..group("g", "t") }).await.unwrap();
    broker.lag("g", None).await.unwrap();
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert!(history(&broker, "t").await.len() > before * 9 / 10);
}

#[tokio::test]
async fn a_killed_store_starts_on_a_disk_with_no_byte_left_and_takes_acknowledgements() {
    let (disk, settings) = (FaultyDisk::new(), "queues.q.subscriptions = ['t']");
    disk.with(|faults| faults.size = Some((64 * MIB, 0)));
    let broker = client(settings, Some(disk.open()));
    for text in numbered(0..200) {
        store(&broker, batch("t", &[&text])).await;
    }
    let crashed = disk.snapshot();
    crashed.fill_up(64 * MIB);

    let broker = client(settings, Some(crashed.open()));
    assert!(history(&broker, "t").await == numbered(0..200));
    let mut member = broker.subscribe(group("q", "t")).await.unwrap();
    let deliveries = fetch(&mut *member, 200).await.unwrap();
    member.ack(&Vec::from_iter(deliveries.iter().map(|delivery| delivery.tag))).await.unwrap();
    member.close().await.unwrap();
    let refused = broker.subscribe(Interest { start: Start::Earliest, ..group("new", "t") }).await;
    assert!(matches!(refused, Err(BrokerError::Refused(reason)) if reason.contains("disk is full")));
}

#[tokio::test]
async fn a_position_holds_though_its_run_could_store_nothing() {
    let disk = FaultyDisk::new();
    store(&client("", Some(disk.open())), batch("t", &["0", "1"])).await;
    let opened = disk.open();
    disk.with(|faults| faults.writes_left = Some(0));
    let broker = client("", Some(opened));
    let position = broker.subscribe(direct(&["t"], Start::Latest)).await.unwrap().start().unwrap();
    drop(broker);

    disk.with(|faults| faults.writes_left = None);
    let broker = client("", Some(disk.open()));
    store(&broker, batch("t", &["2"])).await;
    assert_eq!(replay(&broker, &["t"], Start::After(position)).await.unwrap(), ["2"]);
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
