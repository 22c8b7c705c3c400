//! What goes to a broker, and what becomes of it.

use std::sync::Arc;

use tinyvec::TinyVec;

use super::Options;
use crate::event::Message;

/// Where the events of one call go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    /// Absent only when one of `options` names a place.
    pub topic: Option<String>,
    /// For the broker's own field, where it has one. The events carry the extension already.
    pub correlation_id: Option<String>,
    pub options: Options,
}

/// Messages for one destination, with their keys and content mode already settled.
#[derive(Clone, Debug)]
pub struct Batch {
    pub destination: Arc<Destination>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The broker has said that it took the message.
    Stored(Details),
    /// The message is certainly not stored, and a later try may work.
    Refused(String),
    /// Not stored, and never will be: it is larger than the broker takes there.
    TooLarge(String),
    /// Not stored, and never will be: the message or its options break a rule of the broker.
    Invalid(String),
    /// The message may be stored or not, and is not sent again.
    Unknown(String),
}

/// What the broker says of a stored message, as the members of a JSON object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details(TinyVec<[u8; 100]>);

impl Details {
    pub fn text(mut self, name: &'static str, value: &str) -> Self {
        self.name(name);
        serde_json::to_writer(&mut self.0, value).expect("writing to memory cannot fail");
        self
    }

    #[inline(always)]
    pub fn number(mut self, name: &'static str, value: impl itoa::Integer) -> Self {
        self.name(name);
        self.0.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        self
    }

    pub fn flag(mut self, name: &'static str, value: bool) -> Self {
        self.name(name);
        self.0.extend_from_slice(if value { b"true" } else { b"false" });
        self
    }

    /// The JSON members, without braces.
    #[inline]
    pub fn members(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    fn name(&mut self, name: &'static str) {
        if !self.0.is_empty() {
            self.0.push(b',');
        }
        self.0.push(b'"');
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
    }
}
