//! Direct subscribers. Each is only a place in the history, so one that stalls holds nothing.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Notify;

use super::Hub;
use super::history::{Floor, History, Past};
use crate::brokers::embedded::subscriptions::Index;
use crate::brokers::{BrokerError, Fetched, Mark, Selection, Start};

/// How often a reader may change its selection before it has caught up with the first change.
const MAX_EARLIER_SELECTIONS: usize = 1024;

#[derive(Default)]
pub struct Readers {
    places: HashMap<u64, Place>,
    index: Index,
    next_id: u64,
}

struct Place {
    wanted: Wanted,
    /// From the first message that the reader has yet to get, to beyond the last.
    unread: Range<u64>,
    wake: Arc<Notify>,
}

struct Wanted {
    selection: Selection,
    index: Index,
    /// The selections before this one, each with the sequence at which it ended: a topic that was
    /// added starts there, even for a reader that is further back.
    earlier: Vec<(u64, Index)>,
    floor: Floor,
}

/// A reader's next messages.
pub struct Reading {
    pub blocks: Vec<Past>,
    /// The reader has had everything before this.
    pub reached: u64,
}

impl Readers {
    /// Notes new messages for those who want them.
    pub fn announce(&mut self, topic: &str, sequences: Range<u64>, is_visible: bool) {
        for id in self.index.owners(topic) {
            let Some(place) = self.places.get_mut(&id) else { continue };
            if place.unread.is_empty() {
                place.unread.start = sequences.start;
                if is_visible {
                    place.wake.notify_one();
                }
            }
            place.unread.end = sequences.end;
        }
    }
}

impl Hub {
    /// Gives the reader's id and where it starts.
    pub fn add_reader(
        &mut self,
        selection: Selection,
        start: &Start,
        wake: Arc<Notify>,
    ) -> Result<(u64, Mark), BrokerError> {
        let index = Index::of(&selection);
        let (from, floor) = self.history.locate(start, &index, &self.topics)?;
        let id = self.readers.next_id;
        self.readers.next_id += 1;
        self.readers.index.insert(&selection, id);
        let wanted = Wanted { selection, index, earlier: Vec::new(), floor };
        let mut place = Place { wanted, unread: from.max(self.history.start())..self.history.end(), wake };
        place.skip_unwanted(&self.history);
        // Past what the floor has skipped, since a position does not carry the floor.
        let from = if matches!(start, Start::After(_)) { from } else { place.unread.start };
        self.readers.places.insert(id, place);
        Ok((id, self.history.mark(from)))
    }

    pub fn remove_reader(&mut self, id: u64) {
        if let Some(place) = self.readers.places.remove(&id) {
            self.readers.index.remove(&place.wanted.selection, id);
        }
    }

    pub fn read(&mut self, id: u64, mut max: usize) -> Result<Reading, BrokerError> {
        let place = self.readers.places.get_mut(&id).expect("a reader is removed only when it is dropped");
        place.check(&self.history)?;
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while max > 0
            && bytes < Fetched::MAX_BYTES as u64
            && !place.unread.is_empty()
            && let Some(past) = self.history.since(place.unread.start).next()
            && let Some(is_stored) = past.is_stored()
        {
            let cut = past.cut(place.unread.start, place.wanted.floor, max).filter(|_| is_stored);
            place.unread.start = cut.as_ref().unwrap_or(past).end();
            place.skip_unwanted(&self.history);
            if let Some(cut) = cut {
                max -= cut.block.records.count();
                bytes += cut.block.records.size();
                blocks.push(cut);
            }
        }
        Ok(Reading { blocks, reached: if place.unread.is_empty() { self.history.end() } else { place.unread.start } })
    }

    pub fn reselect(&mut self, id: u64, selection: Selection) -> Result<(), BrokerError> {
        let place = self.readers.places.get_mut(&id).expect("a reader is removed only when it is dropped");
        place.check(&self.history)?;
        let (wanted, unread) = (&mut place.wanted, &place.unread);
        wanted.earlier.retain(|&(until, _)| !unread.is_empty() && until > unread.start);
        if wanted.earlier.len() >= MAX_EARLIER_SELECTIONS {
            return Err(BrokerError::Refused(
                "the subscription has changed too often; read its events first".to_owned(),
            ));
        }
        self.readers.index.remove(&wanted.selection, id);
        self.readers.index.insert(&selection, id);
        wanted.earlier.push((self.history.end(), std::mem::replace(&mut wanted.index, Index::of(&selection))));
        wanted.selection = selection;
        place.skip_unwanted(&self.history);
        place.wake.notify_one();
        Ok(())
    }

    /// For when messages of `topic` have got their verdict.
    pub fn wake_readers(&self, topic: &str) {
        let places = self.readers.index.owners(topic).into_iter().filter_map(|id| self.readers.places.get(&id));
        places.for_each(|place| place.wake.notify_one());
    }
}

impl Place {
    fn check(&self, history: &History) -> Result<(), BrokerError> {
        if !self.unread.is_empty() && self.unread.start < history.start() {
            Err(BrokerError::SlowConsumer)
        } else {
            Ok(())
        }
    }

    /// Moves on to the next message for this reader, so that other topics leaving the history do not count against it.
    fn skip_unwanted(&mut self, history: &History) {
        let Range { start, end } = self.unread;
        let mut blocks = history.since(start).take_while(|past| past.sequence < end);
        let next = blocks.find_map(|past| {
            let first = past.sequence + past.skipped(start, self.wanted.floor) as u64;
            (first < past.end() && self.wanted.matches(past)).then_some(first)
        });
        self.unread.start = next.unwrap_or(end);
    }
}

impl Wanted {
    fn matches(&self, past: &Past) -> bool {
        let since_then = self.earlier.iter().filter(|&&(until, _)| until > past.sequence).map(|(_, index)| index);
        since_then.chain([&self.index]).all(|index| index.matches(&past.block.label.topic))
    }
}
