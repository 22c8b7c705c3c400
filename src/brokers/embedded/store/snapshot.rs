//! Reading what is committed, from any thread and beside the commits.

use std::cell::OnceCell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard};
use redb::{Database, ReadOnlyTable, ReadTransaction, ReadableDatabase};

use super::{Key, StoreError, Table, format};

type Rows = ReadOnlyTable<[u64; 3], &'static [u8]>;

#[derive(Clone, Default)]
pub struct Committed {
    /// redb refuses all work after an I/O error, so it is then opened anew; `None` until that works.
    pub(super) database: Arc<RwLock<Option<Database>>>,
    pub(super) read_has_failed: Arc<AtomicBool>,
}

/// The rows as one commit left them. The file is neither closed nor compacted meanwhile.
pub struct Snapshot<'a> {
    tables: [OnceCell<Rows>; Table::ALL.len()],
    transaction: ReadTransaction,
    committed: &'a Committed,
    _open: RwLockReadGuard<'a, Option<Database>>,
}

impl Committed {
    pub fn snapshot(&self) -> Result<Snapshot<'_>, StoreError> {
        let open = self.database.read();
        let transaction = open.as_ref().ok_or(StoreError::Closed)?.begin_read().map_err(|error| self.failed(error))?;
        Ok(Snapshot { tables: Default::default(), transaction, committed: self, _open: open })
    }

    pub(super) fn needs_reopening(&self) -> bool {
        self.read_has_failed.load(Relaxed)
    }

    fn failed(&self, error: impl Into<redb::Error>) -> StoreError {
        self.read_has_failed.store(true, Relaxed);
        StoreError::Failed(error.into())
    }
}

impl Snapshot<'_> {
    pub fn get(&self, key: Key) -> Result<Bytes, StoreError> {
        let value = self.table(key.0)?.get(key.1).map_err(|error| self.committed.failed(error))?;
        value.map(|value| Bytes::copy_from_slice(value.value())).ok_or(StoreError::Missing(key))
    }

    /// Shows `visit` the rows of a range within one table, for as long as it says to go on.
    pub fn scan(
        &self,
        range: RangeInclusive<Key>,
        mut visit: impl FnMut(Key, &[u8]) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let (Key(table, first), Key(_, last)) = range.into_inner();
        for row in self.table(table)?.range(first..=last).map_err(|error| self.committed.failed(error))? {
            let (numbers, value) = row.map_err(|error| self.committed.failed(error))?;
            if !visit(Key(table, numbers.value()), value.value())? {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn rows_where(
        &self,
        range: RangeInclusive<Key>,
        limit: usize,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> Result<Vec<(Key, Bytes)>, StoreError> {
        let mut rows = Vec::new();
        self.scan(range, |key, value| {
            rows.extend(is_wanted(&key).then(|| (key, Bytes::copy_from_slice(value))));
            Ok(rows.len() < limit)
        })?;
        Ok(rows)
    }

    fn table(&self, table: Table) -> Result<&Rows, StoreError> {
        let cell = &self.tables[table as usize];
        if let Some(rows) = cell.get() {
            return Ok(rows);
        }
        let rows = self.transaction.open_table(format::definition(table));
        rows.map(|rows| cell.get_or_init(|| rows)).map_err(|error| self.committed.failed(error))
    }
}
