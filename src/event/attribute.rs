//! What CloudEvents allows of an attribute, and the names that the gateway gives a meaning.

use super::{InvalidEvent, time};

pub const SPEC_VERSION: &str = "1.0";
/// The most attributes that one event may have.
pub const MAX_COUNT: usize = 256;
/// The attributes, `data` and `data_base64`.
pub(super) const MAX_MEMBERS: usize = MAX_COUNT + 2;
pub(super) const TOO_MANY: InvalidEvent = InvalidEvent::Shape("an event has at most 256 attributes");
pub const KEY: &str = "partitionkey";
/// Stands in for [`KEY`] when a message's key is not text.
pub const BINARY_KEY: &str = "partitionkeybase64";
pub const CORRELATION_ID: &str = "correlationid";
pub const HEADERS: &str = "headers";

/// Checks an attribute or extension whose value is in its string form.
#[inline(always)]
pub fn check(name: &str, value: &str) -> Result<(), InvalidEvent> {
    let (valid, reason) = match name {
        "specversion" => (value == SPEC_VERSION, "must be the string \"1.0\""),
        "id" | "source" | "type" | "subject" | "datacontenttype" => (!value.is_empty(), "must not be empty"),
        "time" => (time::is_rfc3339(value), "must be an RFC 3339 timestamp, such as 2024-05-01T12:00:00Z"),
        "dataschema" => (has_scheme(value), "must be an absolute URI"),
        _ => return check_name(name),
    };
    if valid { Ok(()) } else { Err(InvalidEvent::member(name, reason)) }
}

/// The attribute that stands for a message key.
pub fn for_key(key: &[u8]) -> (&'static str, std::borrow::Cow<'_, str>) {
    match str::from_utf8(key) {
        Ok(text) if !text.is_empty() && !text.contains(char::is_control) => (KEY, text.into()),
        _ => (BINARY_KEY, super::data::to_base64(key).into()),
    }
}

/// Whether this is one of the attributes that the specification defines, all of which are strings.
pub(super) fn is_core(name: &str) -> bool {
    matches!(name, "specversion" | "id" | "source" | "type" | "subject" | "time" | "dataschema" | "datacontenttype")
}

/// Whether this is a boolean or a 64-bit integer, as JSON spells them.
pub(super) fn is_literal(value: &str) -> bool {
    matches!(value, "true" | "false") || value.parse::<i64>().is_ok_and(|n| itoa::Buffer::new().format(n) == value)
}

fn check_name(name: &str) -> Result<(), InvalidEvent> {
    let plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    if plain && !name.is_empty() && name != "data" {
        return Ok(());
    }
    let reason = "is no attribute name: those have only lower-case letters and digits, and are not `data`";
    Err(InvalidEvent::member(format!("`{name:.60}`"), reason))
}

fn has_scheme(uri: &str) -> bool {
    uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    })
}
