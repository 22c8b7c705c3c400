//! A small commit is one row, which a later commit spreads over the tables.
//!
//! Each table that a commit touches costs it a path of pages, and pages that are new to the file
//! cost the file system's own sync. The journal's pages are few, and are used over and over.

use bytes::Bytes;
use redb::{Database, ReadableDatabase, ReadableTable};

use super::{Changes, Key, Table, format};

/// More than this is not worth writing twice.
const MAX_ROW_BYTES: usize = 64 << 10;
/// About what a change takes in a row beside its value.
const CHANGE_BYTES: usize = 16;

type Change = (Key, Option<Bytes>);

#[derive(Default)]
pub struct Journal {
    /// The changes since the last commit, in order, while they fit in a row.
    recent: Vec<Change>,
    recent_bytes: usize,
    next_row: u64,
}

impl Journal {
    pub fn note(&mut self, key: Key, value: &Option<Bytes>) {
        self.recent_bytes = self.recent_bytes.saturating_add(CHANGE_BYTES + value.as_ref().map_or(0, Bytes::len));
        if self.can_hold() {
            self.recent.push((key, value.clone()));
        }
    }

    pub fn has_changes(&self) -> bool {
        self.recent_bytes > 0
    }

    pub fn can_hold(&self) -> bool {
        self.recent_bytes <= MAX_ROW_BYTES
    }

    /// No row will do until the next full commit, as when the last one may be missing.
    pub fn give_up(&mut self) {
        self.recent_bytes = usize::MAX;
    }

    pub fn take_row(&mut self) -> (Key, Bytes) {
        let encoded = postcard::to_extend(&self.recent, Vec::with_capacity(self.recent_bytes));
        let row = (Key(Table::Journal, [self.next_row, 0, 0]), encoded.expect("rows are plain data").into());
        *self = Self { next_row: self.next_row + 1, ..Self::default() };
        row
    }
}

/// The changes that a crash has left in the journal, and the removal of its rows.
pub fn recover(database: &Database) -> Result<Changes, redb::Error> {
    let mut changes = Changes::new();
    for row in database.begin_read()?.open_table(format::definition(Table::Journal))?.iter()? {
        let (numbers, value) = row?;
        let journaled: Vec<Change> = postcard::from_bytes(value.value())
            .map_err(|_| redb::Error::Corrupted("a row of the journal cannot be read".to_owned()))?;
        changes.extend(journaled);
        changes.insert(Key(Table::Journal, numbers.value()), None);
    }
    Ok(changes)
}
