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

/// Where to resume, given a token's cursor and where the broker put the subscription for it.
/// `None` if the log has never reached that far.
pub fn resume_point(asked: Cursor, stands: Cursor) -> Option<Cursor> {
    let Cursor([ledger, entry, index]) = asked;
    if i64::try_from(ledger.max(entry)).is_err() {
        return None;
    }
    match (entry, index) {
        // The broker names the start of a ledger by the end of the one before.
        (0, 0) => Some(asked.min(stands)),
        (0, _) => Some(asked),
        _ => (stands >= before(entry_at(asked))).then_some(asked),
    }
}
