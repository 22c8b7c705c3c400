//! Conversions to and from cloudevents-sdk, for users of this crate as a library.
//!
//! The SDK holds JSON data as a tree, so numbers and the order of keys may change on the way.

use cloudevents::Event;

use super::{Encoder, Given, InvalidEvent, Message, Outgoing, Received, Rules};

/// The event in binary mode.
impl TryFrom<&Event> for Message {
    type Error = InvalidEvent;

    fn try_from(event: &Event) -> Result<Self, InvalidEvent> {
        let json = serde_json::to_vec(event).map_err(|error| InvalidEvent::Syntax(error.to_string()))?;
        Encoder::new(Rules::default(), &Given::default()).event(&json.into()).map(Outgoing::into_message)
    }
}

/// The event that a consumer would get. It fails only on JSON that the SDK cannot hold.
impl TryFrom<&Message> for Event {
    type Error = serde_json::Error;

    fn try_from(message: &Message) -> Result<Self, serde_json::Error> {
        let mut json = Vec::new();
        Received::read(message, None).write_json(None, &mut json);
        serde_json::from_slice(&json)
    }
}
