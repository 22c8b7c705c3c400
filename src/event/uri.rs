//! URI references, as strict as the strictest SDK wants them.

use fluent_uri::UriRef;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const IN_NO_URI: &AsciiSet = &with(CONTROLS, b" \"<>\\^`{|}");
/// Each escapes more than the one before it.
const ESCAPES: [&AsciiSet; 4] =
    [IN_NO_URI, &with(IN_NO_URI, b"[]"), &with(IN_NO_URI, b"[]%#"), &with(IN_NO_URI, b"[]%#:")];
const IN_NO_PATH: &AsciiSet = &with(IN_NO_URI, b"[]%#?");

#[inline]
pub fn is_reference(text: &str) -> bool {
    is_plain_path(text) || parse(text).is_some()
}

/// Most sources are, and parsing them takes 2% of the CPU of `loadtest ingest`.
#[inline]
fn is_plain_path(text: &str) -> bool {
    // With no early exit, the loop is vectorised.
    let is_plain = |byte: u8| matches!(byte, b'-'..=b'9' | b'A'..=b'Z' | b'a'..=b'z');
    !text.starts_with("//") && text.bytes().fold(true, |all, byte| all & is_plain(byte))
}

/// The JavaScript SDK wants something behind the scheme.
pub(super) fn is_absolute(text: &str) -> bool {
    parse(text).is_some_and(|uri| uri.has_scheme() && (uri.has_authority() || !uri.path().is_empty()))
}

/// Makes a URI reference of `text` with as few percent escapes as it takes.
pub(super) fn escape(text: &str) -> Option<String> {
    ESCAPES.iter().map(|set| utf8_percent_encode(text, set).to_string()).find(|escaped| is_reference(escaped))
}

/// For a path whose segments may hold anything.
pub(super) fn escape_path(path: &str) -> std::borrow::Cow<'_, str> {
    utf8_percent_encode(path, IN_NO_PATH).into()
}

/// The Go SDK takes no escapes in a host.
#[inline]
fn parse(text: &str) -> Option<UriRef<&str>> {
    UriRef::parse(text).ok().filter(|uri| uri.authority().is_none_or(|authority| !authority.host().contains('%')))
}

const fn with(set: &AsciiSet, mut more: &[u8]) -> AsciiSet {
    let mut set = set.union(AsciiSet::EMPTY);
    while let [byte, later @ ..] = more {
        (set, more) = (set.add(*byte), later);
    }
    set
}
