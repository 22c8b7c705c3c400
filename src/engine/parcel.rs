//! One event on its way to one subscriber.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Encoding;
use super::feed::Block;
use super::token::{self, Reselection};
use crate::brokers::{Delivery, InvalidOption, Mark, Position};
use crate::event::{Message, Received};

#[derive(Clone)]
pub struct Parcel(Contents);

#[derive(Clone)]
enum Contents {
    Own(Rc<Delivery>, Option<Rc<Trail>>, usize),
    Shared(Arc<Block>, usize),
}

/// The positions along one fetch. A token costs time for each partition, so it is made only when asked for.
struct Trail {
    start: Position,
    marks: Vec<Option<Mark>>,
    reselection: Option<Rc<Reselection>>,
    /// The position after so many of the marks. Tokens are asked for in order.
    reached: RefCell<Option<(usize, Position)>>,
}

impl Parcel {
    /// The events of one fetch, which have tokens if `start`, the position before them, is given.
    pub(super) fn own(
        deliveries: Vec<Delivery>,
        start: Option<Position>,
        reselection: Option<Rc<Reselection>>,
    ) -> impl Iterator<Item = Self> {
        let trail = start.map(|start| {
            let marks = deliveries.iter().map(|delivery| delivery.mark.clone()).collect();
            Rc::new(Trail { start, marks, reselection, reached: RefCell::default() })
        });
        let deliveries = deliveries.into_iter().enumerate();
        deliveries.map(move |(index, delivery)| Self(Contents::Own(Rc::new(delivery), trail.clone(), index)))
    }

    pub(super) fn shared(block: Arc<Block>, index: usize) -> Self {
        Self(Contents::Shared(block, index))
    }

    /// Appends the event. It fails only when a wanted token has outgrown its limit.
    pub fn write(&self, encoding: &Encoding, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        match &self.0 {
            Contents::Own(delivery, ..) => {
                let token = if encoding.wants_tokens() { self.token()? } else { None };
                encoding.write(&delivery.message, token.as_deref(), out);
            }
            Contents::Shared(block, index) => block.write(*index, encoding, out)?,
        }
        Ok(())
    }

    /// The position right after this event, where there are positions and they were asked for.
    pub fn token(&self) -> Result<Option<String>, InvalidOption> {
        match &self.0 {
            Contents::Own(_, trail, index) => trail.as_ref().map(|trail| trail.token(*index)).transpose(),
            Contents::Shared(block, index) => block.token(*index),
        }
    }

    /// About how many partitions the token covers.
    pub fn partitions(&self) -> usize {
        match &self.0 {
            Contents::Own(_, trail, _) => trail.as_ref().map_or(0, |trail| trail.start.len()),
            Contents::Shared(block, _) => block.partitions(),
        }
    }

    pub fn event_id(&self) -> String {
        Received::read(self.message(), None).id().to_owned()
    }

    pub(super) fn size(&self) -> usize {
        self.message().size()
    }

    /// `None` on a feed, whose events are not the subscriber's to acknowledge.
    pub(super) fn delivery(&self) -> Option<&Rc<Delivery>> {
        match &self.0 {
            Contents::Own(delivery, ..) => Some(delivery),
            Contents::Shared(..) => None,
        }
    }

    fn message(&self) -> &Message {
        match &self.0 {
            Contents::Own(delivery, ..) => &delivery.message,
            Contents::Shared(block, index) => &block.deliveries()[*index].message,
        }
    }
}

impl Trail {
    fn token(&self, index: usize) -> Result<String, InvalidOption> {
        let mut reached = self.reached.borrow_mut();
        reached.take_if(|(passed, _)| *passed > index + 1);
        let (passed, position) = reached.get_or_insert_with(|| (0, self.start.clone()));
        let first = std::mem::replace(passed, index + 1);
        for mark in self.marks[first..*passed].iter().flatten() {
            token::advance(position, mark);
        }
        token::encode(position, self.reselection.as_deref())
    }
}
