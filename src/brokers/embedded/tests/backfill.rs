//! A new group that starts in the history on disk.

use super::faulty_disk::FaultyDisk;
use super::*;

fn from_earliest() -> Interest {
    Interest { start: Start::Earliest, ..group("g", "t") }
}

#[tokio::test]
async fn a_crash_and_retention_take_nothing_from_a_group_that_is_still_being_filled() {
    let disk = FaultyDisk::new();
    store_all(&client("", Some(disk.open())), "t", &numbered(0..20_000)).await;
    let broker = client("", Some(disk.open()));
    let syncs = disk.with(|faults| {
        faults.holds_syncs = true;
        faults.syncs_begun
    });
    let mut joining = broker.subscribe(from_earliest());
    assert!(stays_pending(&mut joining).await);
    // Held at its sync, the group has reached the file, and nothing of its backfill has.
    testkit::eventually("the sync begins", || disk.with(|faults| faults.syncs_begun) > syncs);
    let crashed = disk.snapshot();
    disk.with(|faults| faults.holds_syncs = false);

    let broker = client("retention_bytes = 1", Some(crashed.open()));
    store_all(&broker, "t", &numbered(20_000..20_100)).await;
    let mut member = broker.subscribe(group("g", "t")).await.unwrap();
    assert!(payloads(&fetch(&mut *member, 20_100).await.unwrap()) == numbered(0..20_100));
    assert_eq!(broker.lag("g", None).await.unwrap()[0].lag, 20_100);
}

#[tokio::test]
async fn a_group_shares_the_blocks_of_the_history_and_gets_them_before_new_ones() {
    let disk = FaultyDisk::new();
    let broker = client("", Some(disk.open()));
    store_all(&broker, "t", &numbered(0..20_000)).await;
    let before = disk.taken();
    let mut member = broker.subscribe(from_earliest()).await.unwrap();
    store_all(&broker, "t", &numbered(20_000..20_001)).await;
    assert!(payloads(&fetch(&mut *member, 20_001).await.unwrap()) == numbered(0..20_001));
    member.close().await.unwrap();
    assert!(disk.taken() < before + before / 10, "{} after {before}", disk.taken());
}

#[tokio::test]
async fn a_queues_time_limit_counts_from_the_joining_and_an_events_own_from_its_publishing() {
    for disk in [Some(FaultyDisk::new().open()), None] {
        let broker = client("groups.ttl_ms = 1000", disk);
        let mut brief = batch("t", &["brief"]);
        Arc::make_mut(&mut brief.destination).options.insert("ttl", OptionValue::Integer(1000));
        store(&broker, brief).await;
        store(&broker, batch("t", &["lasting"])).await;
        tokio::time::sleep(Duration::from_millis(1100)).await;
        let mut member = broker.subscribe(from_earliest()).await.unwrap();
        assert_eq!(payloads(&fetch(&mut *member, 1).await.unwrap()), ["lasting"]);
    }
}
