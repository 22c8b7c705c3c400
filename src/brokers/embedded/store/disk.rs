//! The data directory: one redb file, and a lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use redb::{Builder, Database, DatabaseError, ReadableDatabase, TableDefinition};

use super::{Changes, Key, StoreError, Table};

/// Raised with every change to the tables or to the encoding of their rows.
const FORMAT_VERSION: u64 = 1;
const FORMAT: TableDefinition<&str, u64> = TableDefinition::new("format");
const STORE_FILE: &str = "store.redb";
const CACHE_BYTES: usize = 32 << 20;
/// Kept free, since even an acknowledgement needs pages before it frees any.
const RESERVE_BYTES: u64 = 32 << 20;

const TABLES: [Table; 6] =
    [Table::Blocks, Table::Matches, Table::Entries, Table::Expiries, Table::Queues, Table::Offsets];

/// Opens the database on its file; tests put a disk that stalls and fails in between.
pub type Backend = Box<dyn Fn(&Builder, File) -> Result<Database, DatabaseError> + Send>;

pub struct Disk {
    /// redb refuses all work after an I/O error, so it is then opened anew; `None` until that works.
    database: Option<Database>,
    backend: Backend,
    folder: PathBuf,
    /// redb's own lock would lapse while the database is closed.
    lock: File,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Self::open_with(folder, Box::new(Builder::create_file))
    }

    pub fn open_with(folder: &Path, backend: Backend) -> Result<Self, StoreError> {
        let cannot_open = |cause| StoreError::CannotOpen { folder: folder.to_owned(), cause };
        let lock = fs::create_dir_all(folder).and_then(|()| create(&folder.join("lock")));
        let lock = lock.map_err(|error| cannot_open(error.into()))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(folder.to_owned()),
            TryLockError::Error(error) => cannot_open(error.into()),
        })?;
        let mut disk = Self { database: None, backend, folder: folder.to_owned(), lock };
        match disk.load().map_err(cannot_open)? {
            found if found > FORMAT_VERSION => {
                Err(StoreError::NewerFormat { folder: disk.folder, found, supported: FORMAT_VERSION })
            }
            _ => Ok(disk),
        }
    }

    pub(super) fn rows(
        &self,
        range: RangeInclusive<Key>,
        limit: usize,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let database = self.database.as_ref().ok_or(StoreError::Closed)?;
        let (Key(table, first), Key(_, last)) = range.into_inner();
        let read = || -> Result<_, redb::Error> {
            let mut rows = Vec::new();
            let mut stored = database.begin_read()?.open_table(definition(table))?.range(first..=last)?;
            while rows.len() < limit
                && let Some((numbers, value)) = stored.next().transpose()?
            {
                let key = Key(table, numbers.value());
                if is_wanted(&key) {
                    rows.push((key, Bytes::copy_from_slice(value.value())));
                }
            }
            Ok(rows)
        };
        Ok(read()?)
    }

    pub(super) fn commit(&mut self, changes: &Changes) -> Result<(), StoreError> {
        self.modify(|database| {
            let transaction = database.begin_write()?;
            for table in TABLES.into_iter().filter(|table| changes.range(table.all()).next().is_some()) {
                let mut rows = transaction.open_table(definition(table))?;
                for (Key(_, numbers), value) in changes.range(table.all()) {
                    match value {
                        Some(value) => rows.insert(numbers, &value[..])?,
                        None => rows.remove(numbers)?,
                    };
                }
            }
            Ok(transaction.commit()?)
        })
    }

    pub(super) fn compact(&mut self) -> Result<(), StoreError> {
        self.modify(|database| Ok(database.compact().map(drop)?))
    }

    pub fn file_bytes(&self) -> u64 {
        fs::metadata(self.folder.join(STORE_FILE)).map_or(0, |file| file.len())
    }

    /// An estimate of how much more can be stored, if `held` bytes of messages are stored now.
    /// Where the file system does not tell, the writes will.
    pub fn room(&self, held: u64) -> u64 {
        let Ok(space) = rustix::fs::fstatvfs(&self.lock) else { return u64::MAX };
        if space.f_blocks == 0 {
            return u64::MAX;
        }
        let reserve = RESERVE_BYTES.min(space.f_blocks * space.f_frsize / 8);
        let taken = fs::metadata(self.folder.join(STORE_FILE)).map_or(0, |file| file.blocks() * 512);
        // Pages are at least half full, so whatever else the file takes is free for reuse.
        ((space.f_bavail * space.f_frsize + taken.saturating_sub(2 * held)).saturating_sub(reserve)) / 2
    }

    fn modify(&mut self, change: impl FnOnce(&mut Database) -> Result<(), redb::Error>) -> Result<(), StoreError> {
        let mut database = self.database.take().map_or_else(|| self.open_database(), Ok)?;
        let changed = change(&mut database);
        self.database = if changed.is_ok() {
            Some(database)
        } else {
            drop(database);
            // The next commit tries again, and reports the error.
            self.open_database().ok()
        };
        Ok(changed?)
    }

    /// Opens the store, made if need be, and gives its format version.
    fn load(&mut self) -> Result<u64, redb::Error> {
        if !self.folder.join(STORE_FILE).try_exists()? {
            self.make_store()?;
        }
        let database = self.database.insert(self.open_database()?);
        let version = database.begin_read()?.open_table(FORMAT)?.get("version")?;
        version.map(|version| version.value()).ok_or(redb::Error::Corrupted("no format version".to_owned()))
    }

    /// Under another name until it is complete, so that a crash leaves no half of a store.
    fn make_store(&self) -> Result<(), redb::Error> {
        let draft = self.folder.join("store.new");
        let file = create(&draft)?;
        file.set_len(0)?;
        let database = Builder::new().create_file(file)?;
        let transaction = database.begin_write()?;
        transaction.open_table(FORMAT)?.insert("version", FORMAT_VERSION)?;
        for table in TABLES {
            transaction.open_table(definition(table))?;
        }
        transaction.commit()?;
        drop(database);
        fs::rename(draft, self.folder.join(STORE_FILE))?;
        // The folder may be new as well.
        File::open(&self.folder)?.sync_all()?;
        File::open(self.folder.join("..")).iter().try_for_each(File::sync_all)?;
        Ok(())
    }

    fn open_database(&self) -> Result<Database, redb::Error> {
        let file = File::options().read(true).write(true).open(self.folder.join(STORE_FILE))?;
        Ok((self.backend)(Builder::new().set_cache_size(CACHE_BYTES), file)?)
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn definition(table: Table) -> TableDefinition<'static, [u64; 3], &'static [u8]> {
    TableDefinition::new(match table {
        Table::Blocks => "blocks",
        Table::Matches => "matches",
        Table::Entries => "entries",
        Table::Expiries => "expiries",
        Table::Queues => "queues",
        Table::Offsets => "offsets",
    })
}
