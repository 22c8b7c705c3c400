//! How far a stream has been read, and whether anything after that is gone.
//!
//! Redis reads on from the oldest entry it has, without a word about those it trimmed. Ids have
//! gaps by nature, so only counting can tell: more entries are gone than the reader has behind it.

use std::sync::Arc;

use crate::brokers::redis::entry::{Entry, EntryId};
use crate::brokers::redis::info::Extent;
use crate::brokers::{BrokerError, Cursor, Lane, Mark, Start};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The lowest id that has not been read.
    pub next: EntryId,
    /// At least so many of the entries ever added are read, skipped on purpose or deleted.
    pub behind: u64,
}

impl Place {
    pub fn at(start: &Start, stream: &Arc<str>, extent: &Extent) -> Result<Self, BrokerError> {
        let next = match start {
            Start::Latest => extent.end,
            Start::Earliest => extent.first,
            Start::Timestamp(ms) => EntryId { ms: (*ms).try_into().unwrap_or(0), sequence: 0 },
            Start::EntryId(id) => {
                let id = EntryId::from_option(id)?;
                // `0` is Redis's word for the beginning, wherever that is now.
                if id != EntryId::default() && id < extent.first && extent.removed() > 0 {
                    return Err(expired(stream, id));
                }
                id
            }
            Start::After(position) => match position.get(&lane(stream)) {
                Some(cursor) => return Self::resume(*cursor, stream, extent),
                None => extent.first,
            },
            Start::Offset(_) => return Err(BrokerError::unsupported("offsets")),
        };
        Ok(Self { next: next.max(extent.first), behind: 0 }.recounted(extent))
    }

    /// The place after `entries`, which were read from here before `extent` was taken.
    pub fn after(self, entries: &[Entry], stream: &str, extent: &Extent) -> Result<Self, BrokerError> {
        let gone_since_read = entries.partition_point(|entry| entry.id < extent.first) as u64;
        Self { behind: self.behind + gone_since_read, ..self }.check(stream, extent)?;
        let next = entries.last().map_or(self.next, |entry| entry.id.next());
        Ok(Self { next, behind: self.behind + entries.len() as u64 }.recounted(extent))
    }

    pub fn check(self, stream: &str, extent: &Extent) -> Result<(), BrokerError> {
        if self.next < extent.first && extent.removed() > self.behind {
            return Err(expired(stream, self.next));
        }
        Ok(())
    }

    /// Where a subscription begins. The entry before it may be gone already, so it has the count.
    pub fn start_cursor(self) -> Cursor {
        Cursor([self.next.ms, self.next.sequence, self.behind + 1])
    }

    /// The point after an entry. It has no count, which could differ between two readers.
    pub fn mark(stream: &Arc<str>, id: EntryId) -> Mark {
        let next = id.next();
        Mark { lane: lane(stream), cursor: Cursor([next.ms, next.sequence, 0]) }
    }

    fn resume(Cursor([ms, sequence, count]): Cursor, stream: &str, extent: &Extent) -> Result<Self, BrokerError> {
        let place = Self { next: EntryId { ms, sequence }, behind: count.saturating_sub(1) };
        let intact = match count {
            0 => (extent.first..=extent.end).contains(&place.next),
            _ => place.behind <= extent.added,
        };
        if !intact {
            return Err(expired(stream, place.next));
        }
        place.check(stream, extent)?;
        Ok(place.recounted(extent))
    }

    /// Call this only when nothing unread is gone.
    fn recounted(self, extent: &Extent) -> Self {
        // A count above `added` is that of an earlier stream of the same name.
        let behind = if self.next >= extent.end { extent.added } else { self.behind.min(extent.added) };
        Self { behind: behind.max(extent.removed()), ..self }
    }
}

pub fn lane(stream: &Arc<str>) -> Lane {
    Lane { topic: Arc::clone(stream), partition: 0 }
}

fn expired(stream: &str, id: EntryId) -> BrokerError {
    BrokerError::PositionExpired(format!("the stream `{stream}` was trimmed or deleted past the entry {id}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u64) -> EntryId {
        EntryId { ms: number * 10, sequence: 0 }
    }

    /// A stream that has had the entries 1 to `last`, and keeps those from `first`.
    fn extent(first: u64, last: u64) -> Extent {
        let end = id(last).next();
        Extent { first: id(first).min(end), end, added: last, length: last + 1 - first }
    }

    #[test]
    fn a_read_fails_exactly_when_an_unread_entry_is_gone() {
        let stream: Arc<str> = "s".into();
        let place = Place::at(&Start::Latest, &stream, &extent(1, 3)).unwrap();
        for first_at_read in 1..=6 {
            let from = first_at_read.max(4);
            let entries = [from, from + 1].map(|number| Entry { id: id(number), fields: vec![] });
            for first_at_check in first_at_read..=10 {
                let lost = first_at_read > 4 || first_at_check > from + 2;
                let read = place.after(&entries, &stream, &extent(first_at_check, 9));
                assert_eq!(read.is_err(), lost, "first {first_at_read}, then {first_at_check}");
            }
        }
    }

    #[test]
    fn the_start_of_an_emptied_stream_stays_good_until_a_later_entry_is_gone() {
        let stream: Arc<str> = "s".into();
        let cursor = Place::at(&Start::Latest, &stream, &extent(4, 3)).unwrap().start_cursor();
        let start = Start::After([(lane(&stream), cursor)].into());
        assert!(Place::at(&start, &stream, &extent(4, 6)).is_ok());
        assert!(matches!(Place::at(&start, &stream, &extent(5, 6)), Err(BrokerError::PositionExpired(_))));
    }
}
