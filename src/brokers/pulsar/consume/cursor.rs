//! A cursor is the id of the next message to read: ledger, entry, and index within a batch.

use super::super::wire::EntryId;
use crate::brokers::Cursor;

/// Before every message.
pub const EARLIEST: Cursor = Cursor([0; 3]);

pub fn before(id: EntryId) -> Cursor {
    Cursor([id.ledger, id.entry, 0])
}

/// The broker's entry -1, the point before a ledger's first, wraps to 0.
pub fn after(id: EntryId) -> Cursor {
    Cursor([id.ledger, id.entry.wrapping_add(1), 0])
}

/// After the message at `index` of the `count` that an entry holds.
pub fn after_message(id: EntryId, index: usize, count: usize) -> Cursor {
    if index + 1 == count { after(id) } else { Cursor([id.ledger, id.entry, index as u64 + 1]) }
}

/// The entry that holds the next message.
pub fn entry_at(Cursor([ledger, entry, _]): Cursor) -> EntryId {
    EntryId { ledger, entry }
}

/// After all that a deleted log held. Ledger ids only grow, so it comes before a new log of the same name.
pub fn deleted(Cursor([ledger, ..]): Cursor) -> Cursor {
    Cursor([ledger, u64::MAX, 0])
}

pub fn is_deleted(cursor: Cursor) -> bool {
    cursor == deleted(cursor)
}

pub fn starts_ledger(cursor: Cursor) -> bool {
    entry_at(cursor).entry == 0
}
