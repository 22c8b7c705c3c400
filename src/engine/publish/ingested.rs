//! One input of a caller, turned into a message or turned down.

use bytes::Bytes;

use super::PublishPlan;
use crate::engine::Connection;
use crate::event::{Encoder, Given, InvalidEvent, MediaType, Outgoing};

#[derive(Debug)]
pub struct Ingested {
    pub event: Result<Outgoing, Rejection>,
    pub place: Place,
}

/// Which input of a request it was.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    /// Counted from 1, with the empty lines.
    pub line: Option<std::num::NonZeroU64>,
    /// In a batch or an `events` envelope, counted from 0.
    pub index: Option<u32>,
}

/// Why an input never went to the broker.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub reason: Reason,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Invalid,
    TooLarge,
    /// The event's own options are wrong.
    BadOption,
    /// The event, or its own options, are beyond what the caller may do.
    Forbidden,
}

/// A WebSocket frame. Text is a structured event, JSON data or else plain text; the rest is bytes.
pub fn from_frame(plan: &PublishPlan, connection: &Connection, payload: Bytes, is_text: bool) -> Ingested {
    let (rules, max_bytes) = (plan.rules(connection), connection.limits().max_event_bytes);
    let typed = |content_type: &'static str| Given { content_type: Some(content_type.into()), ..Given::default() };
    let event = if payload.len() > max_bytes {
        Err(Rejection::too_large(max_bytes))
    } else if is_text {
        match Encoder::new(rules, &typed(MediaType::JSON)).event_or_json(payload.clone()) {
            Err(InvalidEvent::Syntax(_) | InvalidEvent::Unfinished) => {
                Encoder::new(rules, &typed(MediaType::TEXT)).data(Some(payload))
            }
            event => event,
        }
        .map_err(Rejection::from)
    } else {
        Encoder::new(rules, &typed(MediaType::BYTES)).data(Some(payload)).map_err(Rejection::from)
    };
    Ingested { event, place: Place::default() }
}

impl Rejection {
    pub fn invalid(description: impl Into<String>) -> Self {
        Self { reason: Reason::Invalid, description: description.into() }
    }

    pub fn too_large(max_event_bytes: usize) -> Self {
        let description = format!("the event is larger than {max_event_bytes} bytes (the limit `max_event_bytes`)");
        Self { reason: Reason::TooLarge, description }
    }
}

impl From<InvalidEvent> for Rejection {
    fn from(error: InvalidEvent) -> Self {
        let reason = if matches!(error, InvalidEvent::Bound(_)) { Reason::Forbidden } else { Reason::Invalid };
        Self { reason, description: error.to_string() }
    }
}

impl Reason {
    pub fn code(self) -> &'static str {
        match self {
            Self::Invalid => "invalid_event",
            Self::TooLarge => "too_large",
            Self::BadOption => "bad_request",
            Self::Forbidden => "forbidden",
        }
    }
}
