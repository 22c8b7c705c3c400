//! Streams without a group: `XREAD` from a position, of which Redis keeps nothing.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::place::{Place, lane};
use super::reader::{Reader, Reading, hand_over};
use crate::brokers::redis::binding;
use crate::brokers::redis::entry::Entry;
use crate::brokers::redis::info::Extent;
use crate::brokers::redis::session::unexpected_answer;
use crate::brokers::{BrokerError, Consumer, Delivery, Fetched, Interest, Position, Selection, Start, Tag};

const BLOCK_MS: u32 = 2000;

type Places = BTreeMap<Arc<str>, Place>;

pub struct StreamConsumer {
    reader: Rc<Reader>,
    start: Position,
    places: Places,
    reading: Option<Reading<Vec<Progress>>>,
    ready: VecDeque<Delivery>,
    delivered: u64,
}

/// What one read got from one stream.
struct Progress {
    stream: Arc<str>,
    entries: Vec<Entry>,
    place: Place,
}

impl StreamConsumer {
    pub async fn open(reader: Reader, interest: &Interest) -> Result<Self, BrokerError> {
        let places = locate(&reader, interest.selection.topics.iter(), &interest.start).await?;
        let (reader, start) = (Rc::new(reader), position(&places));
        Ok(Self { reader, start, places, reading: None, ready: VecDeque::new(), delivered: 0 })
    }

    fn accept(&mut self, Progress { stream, entries, place }: Progress) {
        for entry in entries {
            let mark = Some(Place::mark(&stream, entry.id));
            let message = binding::from_entry(&stream, entry, false);
            self.ready.push_back(Delivery { message, tag: Tag(self.delivered), mark });
            self.delivered += 1;
        }
        self.places.insert(stream, place);
    }
}

#[async_trait(?Send)]
impl Consumer for StreamConsumer {
    fn start(&self) -> Option<Position> {
        Some(self.start.clone())
    }

    async fn fetch(&mut self, max: usize) -> Result<Fetched, BrokerError> {
        while self.ready.is_empty() {
            let reading = self
                .reading
                .get_or_insert_with(|| Reading::start(read(Rc::clone(&self.reader), self.places.clone(), max)));
            let progress = reading.finish().await;
            self.reading = None;
            progress?.into_iter().for_each(|progress| self.accept(progress));
        }
        Ok(hand_over(&mut self.ready, max))
    }

    async fn ack(&mut self, _tags: &[Tag]) -> Result<(), BrokerError> {
        Ok(())
    }

    /// Only a group has acknowledgements.
    async fn nack(&mut self, _deliveries: Vec<Delivery>) -> Result<(), BrokerError> {
        Ok(())
    }

    async fn reselect(&mut self, selection: Selection) -> Result<Position, BrokerError> {
        let added = selection.topics.iter().filter(|topic| !self.places.contains_key(topic.as_str()));
        let added = locate(&self.reader, added, &Start::Latest).await?;
        // The places move only when a read is accepted, so the next one repeats this.
        if self.reading.take().is_some() {
            self.reader.interrupt();
        }
        self.places.retain(|stream, _| selection.topics.iter().any(|topic| **topic == **stream));
        self.ready
            .retain(|delivery| delivery.mark.as_ref().is_some_and(|mark| self.places.contains_key(&mark.lane.topic)));
        let starts = position(&added);
        self.places.extend(added);
        Ok(starts)
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        Ok(())
    }
}

async fn locate(reader: &Reader, topics: impl Iterator<Item = &String>, start: &Start) -> Result<Places, BrokerError> {
    let places = topics.map(async |topic| {
        let stream = Arc::from(topic.as_str());
        let place = Place::at(start, &stream, &Extent::of(&reader.shared, topic).await?)?;
        Ok::<_, BrokerError>((stream, place))
    });
    Ok(try_join_all(places).await?.into_iter().collect())
}

async fn read(reader: Rc<Reader>, places: Places, wanted: usize) -> Result<Vec<Progress>, BrokerError> {
    if places.is_empty() {
        return Err(reader.session.lost().await);
    }
    let mut command = redis::cmd("XREAD");
    command.arg("COUNT").arg(reader.count(wanted).div_ceil(places.len())).arg("BLOCK").arg(BLOCK_MS).arg("STREAMS");
    for stream in places.keys() {
        command.arg(&**stream);
    }
    for place in places.values() {
        command.arg(place.next.previous());
    }
    let checked = reader.read(&mut command).await?.into_iter().map(async |(stream, entries)| {
        let (stream, place) = places.get_key_value(stream.as_str()).ok_or_else(unexpected_answer)?;
        let place = place.after(&entries, stream, &Extent::of(&reader.session, stream).await?)?;
        Ok(Progress { stream: Arc::clone(stream), entries, place })
    });
    try_join_all(checked).await
}

fn position(places: &Places) -> Position {
    places.iter().map(|(stream, place)| (lane(stream), place.start_cursor())).collect()
}
