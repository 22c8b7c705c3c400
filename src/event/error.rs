//! Why input is no event. The texts go to the client as they are.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidEvent {
    #[error("not valid JSON: {0}")]
    Syntax(String),
    #[error("not valid JSON: it ends in the middle of a value")]
    Unfinished,
    #[error("JSON is nested more than {0} levels deep (the limit `max_nesting`)")]
    TooDeep(usize),
    #[error("{0} is required")]
    Missing(&'static str),
    /// An attribute, or the data, breaks a rule; the reason continues the sentence.
    #[error("{name} {reason}")]
    Member { name: String, reason: &'static str },
    #[error("{0}")]
    Shape(&'static str),
    /// The event would pass for another caller's.
    #[error("`{0}` comes from the credentials on this route, and cannot be anything else")]
    Bound(&'static str),
}

impl InvalidEvent {
    #[cold]
    pub fn member(name: impl fmt::Display, reason: &'static str) -> Self {
        // A name can be as long as an event, and every result line would repeat it.
        Self::Member { name: format!("{name:.64}"), reason }
    }
}
