//! Validation with simd-json, whose structural indexes give the spans of an event's members.

use std::borrow::Cow;
use std::cell::RefCell;

use serde_json::value::RawValue;
use simd_json::{Buffers, INPUT_PADDING, Node, Tape};

use super::{Member, Members, split};
use crate::event::InvalidEvent;
use crate::event::attribute::{MAX_MEMBERS, TOO_MANY};

/// simd-json's buffers take up to thirty times a document's size, and each thread keeps them.
const MAX_SIMD_BYTES: usize = 512 * 1024;

thread_local! {
    static SCANNER: RefCell<Scanner> = RefCell::new(Scanner::new(simd_json::DEFAULT_MAX_DEPTH));
}

/// Checks that `json` is one JSON value, nested no deeper than `max_nesting`.
pub fn validate(json: &[u8], max_nesting: Option<usize>) -> Result<&str, InvalidEvent> {
    let text = utf8(json)?;
    if SCANNER.with_borrow_mut(|scanner| scanner.scan(text, max_nesting, |_| ())).is_none() {
        judge(text, max_nesting)?;
    }
    Ok(text)
}

/// Validates `json` and says whether it is an object with a `specversion`. If it is, `members`
/// gets its members.
pub fn event_members<'a>(
    json: &'a [u8],
    max_nesting: Option<usize>,
    members: &mut Members<'a>,
) -> Result<bool, InvalidEvent> {
    let text = utf8(json)?;
    let scanned = SCANNER.with_borrow_mut(|scanner| {
        scanner.scan(text, max_nesting, |scan| {
            let is_event = scan.entries().any(|(name, _)| name == "specversion");
            if is_event {
                scan.slice_members(text, members);
            }
            is_event
        })
    });
    let is_event = match scanned {
        Some(is_event) => is_event,
        None => {
            judge(text, max_nesting)?;
            let is_event = split::members(text).any(|member| member.name == "specversion");
            if is_event {
                members.extend(split::members(text).take(MAX_MEMBERS + 1));
            }
            is_event
        }
    };
    if members.len() > MAX_MEMBERS {
        return Err(TOO_MANY);
    }
    Ok(is_event)
}

struct Scanner {
    /// simd-json undoes escapes in place, so it gets a copy.
    scratch: Vec<u8>,
    buffers: Buffers,
    tape: Tape<'static>,
    max_nesting: usize,
}

/// What simd-json found in one document.
struct Scan<'s> {
    nodes: &'s [Node<'s>],
    indexes: &'s [u32],
    /// The address of the copy, into which the strings of `nodes` point.
    base: usize,
}

impl Scanner {
    fn new(max_nesting: usize) -> Self {
        let buffers = Buffers::with_max_depth(1024, max_nesting);
        Self { scratch: Vec::new(), buffers, tape: Tape(Vec::new()), max_nesting }
    }

    /// `None` if simd-json does not vouch for the document, which may be valid all the same.
    fn scan<T>(&mut self, text: &str, max_nesting: Option<usize>, read: impl FnOnce(Scan<'_>) -> T) -> Option<T> {
        // simd-json takes a zero byte for the end of a number, and ignores what follows it.
        if text.len() > MAX_SIMD_BYTES || memchr::memchr(0, text.as_bytes()).is_some() {
            return None;
        }
        if let Some(max_nesting) = max_nesting.filter(|max_nesting| *max_nesting != self.max_nesting) {
            *self = Self::new(max_nesting);
        }
        self.scratch.clear();
        self.scratch.extend_from_slice(text.as_bytes());
        self.scratch.extend_from_slice(&[b' '; INPUT_PADDING]);
        let base = self.scratch.as_ptr().addr();
        let mut tape = Tape(std::mem::take(&mut self.tape.0)).reset();
        let parsed = simd_json::fill_tape_padded(&mut self.scratch, text.len(), &mut self.buffers, &mut tape);
        let found =
            parsed.ok().map(|()| read(Scan { nodes: &tape.0, indexes: self.buffers.structural_indexes(), base }));
        self.tape = tape.reset();
        found
    }
}

impl<'s> Scan<'s> {
    /// The names and values of the outermost object, stepping over all that is nested.
    fn entries(&self) -> impl Iterator<Item = (&'s str, &'s Node<'s>)> {
        let mut rest = match self.nodes {
            [Node::Object { .. }, rest @ ..] => rest,
            _ => &[],
        };
        std::iter::from_fn(move || {
            let [Node::String(name), value, after @ ..] = rest else { return None };
            rest = match value {
                Node::Object { count, .. } | Node::Array { count, .. } => &after[*count..],
                _ => after,
            };
            Some((*name, value))
        })
    }

    /// A member's indexes are its name, a colon, those of its value, and a comma or the last brace.
    fn slice_members<'a>(&self, text: &'a str, members: &mut Members<'a>) {
        let offset = |index: usize| self.indexes[index] as usize;
        let mut entries = self.entries().take(MAX_MEMBERS + 1).peekable();
        let mut at = 1;
        while let Some((name, value)) = entries.next() {
            let next = match (value, entries.peek()) {
                (Node::String(_) | Node::Static(_), _) => at + 4,
                (_, None) => self.indexes.len(),
                (_, Some((next_name, _))) => {
                    let quote = next_name.as_ptr().addr() - self.base - 1;
                    self.indexes.partition_point(|index| (*index as usize) < quote)
                }
            };
            let quoted_name = text[offset(at)..offset(at + 1)].trim_ascii_end();
            let json = text[offset(at + 2)..offset(next - 1)].trim_ascii_end();
            // Undoing an escape always shortens a string.
            let name = if quoted_name.len() == name.len() + 2 {
                Cow::Borrowed(&quoted_name[1..=name.len()])
            } else {
                Cow::Owned(name.to_owned())
            };
            let plain = matches!(value, Node::String(content) if json.len() == content.len() + 2);
            members.push(Member { name, json, plain });
            at = next;
        }
    }
}

fn utf8(json: &[u8]) -> Result<&str, InvalidEvent> {
    simdutf8::compat::from_utf8(json).map_err(|error| {
        InvalidEvent::Syntax(format!("byte {} is not UTF-8, the only encoding of JSON", error.valid_up_to() + 1))
    })
}

/// simd-json refuses some valid JSON (`1e400`, lone surrogates), so serde_json has the last word.
#[cold]
fn judge(text: &str, max_nesting: Option<usize>) -> Result<(), InvalidEvent> {
    if let Some(max_nesting) = max_nesting.filter(|max_nesting| split::depth(text) > *max_nesting) {
        return Err(InvalidEvent::TooDeep(max_nesting));
    }
    match serde_json::from_str::<&RawValue>(text) {
        Ok(_) => Ok(()),
        Err(_) if text.trim_ascii().is_empty() => Err(InvalidEvent::Syntax("it is empty".to_owned())),
        Err(error) if error.is_eof() => Err(InvalidEvent::Unfinished),
        Err(error) => Err(InvalidEvent::Syntax(describe(&error, text))),
    }
}

/// With the text at fault, which shows a `NaN`, a comment or a lone CR for what it is.
fn describe(error: &serde_json::Error, text: &str) -> String {
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let near: String = line[line.floor_char_boundary(error.column().saturating_sub(2))..].chars().take(16).collect();
    // "Line 1" would contradict the line number of a result.
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    format!("{cause}, near `{}`", near.replace('\r', "\\r"))
}
