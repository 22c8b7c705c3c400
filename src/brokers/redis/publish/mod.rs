//! A batch as one pipeline of `PUBLISH` or `XADD`, with an outcome for each command.

mod channels;
mod streams;
mod wire;

use redis::Value;

pub use self::channels::Publisher;
pub use self::streams::append;
use super::session::refusal;
use crate::brokers::{Details, Outcome};

/// `place` names the channel or the stream.
fn outcome(place: &Details, answer: Value) -> Outcome {
    match answer {
        Value::Int(receivers) => Outcome::Stored(place.clone().number("receivers", receivers)),
        Value::BulkString(ref id) if let Ok(id) = str::from_utf8(id) => Outcome::Stored(place.clone().text("id", id)),
        Value::ServerError(error) => Outcome::Refused(refusal(&error).to_string()),
        _ => Outcome::Unknown("Redis gave an answer of an unknown form".to_owned()),
    }
}
