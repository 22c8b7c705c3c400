//! A store of format 1 is upgraded whole, wherever a kill cuts the upgrade short.

use std::fs::File;

use flate2::read::GzDecoder;

use super::faulty_disk::FaultyDisk;
use crate::brokers::embedded::rows::TopicRow;
use crate::brokers::embedded::store::{Key, Store, Table, decode};

fn released_store() -> FaultyDisk {
    let disk = FaultyDisk::new();
    let mut stored = GzDecoder::new(&include_bytes!("../../../../tests/embedded/stores/v1.redb.gz")[..]);
    std::io::copy(&mut stored, &mut File::create(disk.file()).unwrap()).unwrap();
    disk
}

fn rows(disk: &FaultyDisk) -> Vec<(Key, bytes::Bytes)> {
    let store = Store::new(Some(disk.open()));
    let tables = [Table::Blocks, Table::Matches, Table::Entries, Table::Expiries, Table::Queues, Table::Topics];
    tables.into_iter().flat_map(|table| store.rows(table.all(), usize::MAX).unwrap()).collect()
}

#[test]
fn a_kill_at_any_write_of_the_upgrade_loses_nothing() {
    let whole = rows(&released_store());
    let topics = whole.iter().filter(|(key, _)| key.0 == Table::Topics);
    let mut topics = topics.map(|(key, value)| decode::<TopicRow>(*key, value).unwrap());
    assert!(topics.any(|topic| &*topic.name == "unqueued" && topic.end.offset == 7 && topic.kept_from == topic.end));

    for writes in 0.. {
        let disk = released_store();
        disk.with(|faults| faults.writes_left = Some(writes));
        let is_upgraded = disk.try_open().is_ok();
        disk.with(|faults| faults.writes_left = None);
        assert!(rows(&disk) == whole, "killed after {writes} writes");
        if is_upgraded {
            assert!(writes > 5, "the upgrade was cut short");
            break;
        }
    }
}
