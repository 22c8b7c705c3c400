//! The events of a history: the bulk, and one small topic that is spread through it.

use std::cell::Cell;

use anyhow::{Context, Result};

use super::{History, Shape};
use crate::check::Expected;
use crate::events::{Mode, Source};
use crate::report::{Meter, Usage};
use crate::scenario::consume;
use crate::scenario::publish::Publisher;
use crate::scenario::topics::Topics;
use crate::subject::{Server, Subject};
use crate::tag::Tag;

pub struct Stock<'a> {
    pub bulk: Expected,
    pub small: Expected,
    bulk_topics: Topics,
    small_topic: Topics,
    shape: &'a Shape,
}

impl<'a> Stock<'a> {
    pub fn new(subject: &Subject, &History { events, shape }: &History<'a>) -> Self {
        let (bulk_topics, small_topic) = (Topics::named(subject, shape.topics), Topics::named(subject, 1));
        let writers = shape.connections;
        Self {
            bulk: Expected { run: bulk_topics.run, writers, each: events.div_ceil(writers) },
            small: Expected { run: small_topic.run, writers: 1, each: shape.small_topic },
            bulk_topics,
            small_topic,
            shape,
        }
    }

    pub async fn fill(&self, server: &Server) -> Result<Usage> {
        let publisher =
            |topics: &Topics| Publisher::new(server, &topics.names, &Source::Generated(self.shape.size), Mode::Binary);
        let (bulk, small, small_sent) = (publisher(&self.bulk_topics), publisher(&self.small_topic), Cell::new(0));
        // The small topic keeps pace with the first writer, so no stretch of the history is without it.
        let keep_pace = async |writer: u32, answered: u32| {
            let due = u64::from(self.small.each) * u64::from(answered) / u64::from(self.bulk.each);
            while writer == 0 && u64::from(small_sent.get()) < due {
                let sequence = small_sent.replace(small_sent.get() + 1);
                small.lone(Tag { run: self.small.run, sequence, ..Tag::default() }).await?;
            }
            Ok(())
        };
        let meter = Meter::start(&server.process)?;
        bulk.observed_requests(self.bulk, Some(self.shape.batch), keep_pace).await?;
        meter.stop()
    }

    pub async fn replay(&self, server: &Server) -> Result<Usage> {
        let meter = Meter::start(&server.process)?;
        let stream = self.bulk_topics.open_history(server, self.bulk).await?;
        consume::read(stream, meter).await.context("in the history")
    }

    pub async fn read_small_topic(&self, server: &Server) -> Result<Usage> {
        let meter = Meter::start(&server.process)?;
        let stream = self.small_topic.open_history(server, self.small).await?;
        consume::read(stream, meter).await.context("in the small topic")
    }
}
