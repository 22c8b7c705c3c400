//! A disk whose syncs can be held up or failed, and which can fill up.

use std::fs;
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use redb::StorageBackend;
use redb::backends::FileBackend;
use tempfile::TempDir;

use crate::brokers::embedded::store::Disk;

#[derive(Debug, Default)]
pub struct Faults {
    pub holds_syncs: bool,
    pub syncs_to_fail: usize,
    /// Writes from this offset on find no space.
    pub full_at: Option<u64>,
    pub syncs_begun: usize,
}

#[derive(Clone, Debug)]
pub struct FaultyDisk {
    faults: Arc<(Mutex<Faults>, Condvar)>,
    folder: Arc<TempDir>,
}

#[derive(Debug)]
struct Backend {
    file: FileBackend,
    disk: FaultyDisk,
}

impl FaultyDisk {
    pub fn new() -> Self {
        Self { faults: Arc::default(), folder: Arc::new(TempDir::new().unwrap()) }
    }

    pub fn open(&self) -> Disk {
        let disk = self.clone();
        let backend = move |builder: &redb::Builder, file| {
            builder.create_with_backend(Backend { file: FileBackend::new(file)?, disk: disk.clone() })
        };
        Disk::open_with(self.folder.path(), Box::new(backend)).unwrap()
    }

    /// What a killed process would leave. Nothing may be writing meanwhile.
    pub fn snapshot(&self) -> Self {
        let copy = Self::new();
        fs::copy(self.folder.path().join("store.redb"), copy.folder.path().join("store.redb")).unwrap();
        copy
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let result = change(&mut self.faults.0.lock());
        self.faults.1.notify_all();
        result
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> io::Result<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    /// The page cache stands in for the disk, which keeps the tests quick.
    fn sync_data(&self) -> io::Result<()> {
        let (faults, changed) = &*self.disk.faults;
        let mut faults = faults.lock();
        faults.syncs_begun += 1;
        changed.wait_while_for(&mut faults, |faults| faults.holds_syncs, testkit::PATIENCE);
        let left = faults.syncs_to_fail.checked_sub(1);
        faults.syncs_to_fail = left.unwrap_or(0);
        left.map_or(Ok(()), |_| Err(io::Error::other("the sync failed")))
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        if self.disk.with(|faults| faults.full_at).is_some_and(|end| offset + data.len() as u64 > end) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.file.write(offset, data)
    }

    fn close(&self) -> io::Result<()> {
        self.file.close()
    }
}
