//! One event on its way to one subscriber.

use std::rc::Rc;
use std::sync::Arc;

use super::Encoding;
use super::feed::Block;
use crate::brokers::{Delivery, InvalidOption};
use crate::event::{Message, Received};

pub struct Parcel(Contents);

enum Contents {
    Own(Rc<Delivery>, Option<String>),
    Shared(Arc<Block>, usize),
}

impl Parcel {
    pub(super) fn own(delivery: Delivery, token: Option<String>) -> Self {
        Self(Contents::Own(Rc::new(delivery), token))
    }

    pub(super) fn shared(block: Arc<Block>, index: usize) -> Self {
        Self(Contents::Shared(block, index))
    }

    /// Appends the event. It fails only when a wanted token has outgrown its limit.
    pub fn write(&self, encoding: &Encoding, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        match &self.0 {
            Contents::Own(delivery, token) => encoding.write(&delivery.message, token.as_deref(), out),
            Contents::Shared(block, index) => block.write(*index, encoding, out)?,
        }
        Ok(())
    }

    /// The position right after this event, where there are positions and they were asked for.
    pub fn token(&self) -> Result<Option<String>, InvalidOption> {
        match &self.0 {
            Contents::Own(_, token) => Ok(token.clone()),
            Contents::Shared(block, index) => block.token(*index),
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
            Contents::Own(delivery, _) => Some(delivery),
            Contents::Shared(..) => None,
        }
    }

    fn message(&self) -> &Message {
        match &self.0 {
            Contents::Own(delivery, _) => &delivery.message,
            Contents::Shared(block, index) => &block.deliveries()[*index].message,
        }
    }
}
