//! CloudEvents as slices of the bytes that they came in.

mod format;
mod message;

pub use format::{ContentMode, DataType};
pub use message::{Attribute, Message, Origin};
