//! A disk whose syncs can be held up or failed, and which can fill up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use redb::backends::FileBackend;
use redb::{Builder, Database, DatabaseError, StorageBackend};
use tempfile::TempDir;

use crate::brokers::embedded::store::{Disk, Space, StoreError, Volume};

#[derive(Debug, Default)]
pub struct Faults {
    pub holds_syncs: bool,
    pub syncs_to_fail: usize,
    /// Writes from this offset on find no space.
    pub full_at: Option<u64>,
    /// The size of the disk, if it tells, and what other files take of it.
    pub size: Option<(u64, u64)>,
    /// After so many more writes the process is as good as dead: nothing reaches the file.
    pub writes_left: Option<usize>,
    pub reads_to_fail: usize,
    pub syncs_begun: usize,
    pub bytes_read: usize,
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
        self.try_open().unwrap()
    }

    pub fn try_open(&self) -> Result<Disk, StoreError> {
        Disk::open_on(self.folder.path(), Box::new(self.clone()))
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("store.redb")
    }

    /// By the store and its ballast.
    pub fn taken(&self) -> u64 {
        fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum()
    }

    /// Other files take all that is left of a disk of `total` bytes.
    pub fn fill_up(&self, total: u64) {
        let others = total - self.taken();
        self.with(|faults| faults.size = Some((total, others)));
    }

    /// What a killed process would leave.
    pub fn snapshot(&self) -> Self {
        let copy = Self::new();
        self.with(|_| {
            for name in ["store.redb", "store.reserve"] {
                copy_with_holes(&self.folder.path().join(name), &copy.folder.path().join(name));
            }
        });
        copy
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Faults) -> T) -> T {
        let result = change(&mut self.faults.0.lock());
        self.faults.1.notify_all();
        result
    }
}

impl Volume for FaultyDisk {
    fn open(&self, builder: &mut Builder, file: File) -> Result<Database, DatabaseError> {
        // Or the cache would hide the reads.
        builder.set_cache_size(256 << 10);
        builder.create_with_backend(Backend { file: FileBackend::new(file)?, disk: self.clone() })
    }

    fn space(&self, _file: &File) -> Option<Space> {
        let (total, others) = self.with(|faults| faults.size)?;
        Some(Space { total, available: total.saturating_sub(others + self.taken()) })
    }
}

impl Backend {
    fn has_hole(&self, offset: u64, bytes: u64) -> bool {
        let hole = rustix::fs::seek(File::open(self.disk.file()).unwrap(), rustix::fs::SeekFrom::Hole(offset));
        !hole.is_ok_and(|hole| hole >= offset + bytes)
    }

    fn count_write(&self) -> io::Result<()> {
        let left = self.disk.with(|faults| {
            let left = faults.writes_left;
            faults.writes_left = left.map(|left| left.saturating_sub(1));
            left
        });
        if left == Some(0) { Err(io::Error::other("killed")) } else { Ok(()) }
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> io::Result<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.with(|faults| {
            faults.bytes_read += out.len();
            let left = faults.reads_to_fail.checked_sub(1);
            faults.reads_to_fail = left.unwrap_or(0);
            left.map_or(Ok(()), |_| Err(io::Error::other("the read failed")))
        })?;
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.count_write()?;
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
        if let Some((total, others)) = self.disk.with(|faults| faults.size)
            && others + self.disk.taken() + data.len() as u64 > total
            && self.has_hole(offset, data.len() as u64)
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.count_write()?;
        self.file.write(offset, data)
    }

    fn close(&self) -> io::Result<()> {
        self.file.close()
    }
}

fn copy_with_holes(from: &Path, to: &Path) {
    let (bytes, to_file) = (fs::read(from).unwrap(), File::create(to).unwrap());
    let is_ballast = from.ends_with("store.reserve");
    to_file.set_len(bytes.len() as u64).unwrap();
    for (page, offset) in bytes.chunks(4096).zip((0..).step_by(4096)) {
        if is_ballast || page != &[0; 4096][..page.len()] {
            to_file.write_all_at(page, offset).unwrap();
        }
    }
}
