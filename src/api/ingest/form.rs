//! What a request's headers say about its body.

use std::borrow::Cow;

use ::http::HeaderMap;
use ::http::header::CONTENT_TYPE;

use crate::event::{Given, InvalidEvent, MediaType, attribute};

pub struct Form<'a> {
    pub kind: Kind,
    pub by_line: bool,
    /// It is read by line only because it is chunked, as the JavaScript SDK sends one event.
    pub may_be_single: bool,
    pub given: Given<'a>,
}

/// What the body, or each line of it, is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Event,
    Batch,
    EventOrJson,
    Envelope,
    Data,
}

impl Kind {
    pub fn of(headers: &HeaderMap) -> Self {
        const KINDS: [(&str, Kind); 6] = [
            (MediaType::EVENT, Kind::Event),
            ("application/cloudevents-batch+json", Kind::Batch),
            ("application/x-ndjson", Kind::EventOrJson),
            ("application/ndjson", Kind::EventOrJson),
            ("application/jsonl", Kind::EventOrJson),
            ("application/vnd.cloud-apim-event-broker+json", Kind::Envelope),
        ];
        let content_type = content_type(headers).unwrap_or_default();
        let media = MediaType::new(&content_type);
        KINDS.iter().find(|(essence, _)| media.is(essence)).map_or(Self::Data, |(_, kind)| *kind)
    }
}

impl<'a> Form<'a> {
    pub fn of(headers: &'a HeaderMap, is_chunked: bool, lines: Option<bool>) -> Result<Self, InvalidEvent> {
        let kind = Kind::of(headers);
        // A structured event is complete, though some SDKs repeat its attributes as headers.
        let mut given = if matches!(kind, Kind::Event | Kind::Batch) { Given::default() } else { given(headers)? };
        let is_one_thing = kind == Kind::Batch || headers.contains_key("ce-id");
        let by_line = lines.unwrap_or(!is_one_thing && (is_chunked || kind == Kind::EventOrJson));
        if by_line {
            given.id = None;
            if kind == Kind::EventOrJson {
                given.content_type = Some(MediaType::JSON.into());
            }
        }
        Ok(Self { kind, by_line, may_be_single: by_line && kind == Kind::Event && lines.is_none(), given })
    }
}

fn content_type(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let value = headers.get(CONTENT_TYPE).filter(|value| !value.is_empty())?;
    Some(String::from_utf8_lossy(value.as_bytes()))
}

fn given(headers: &HeaderMap) -> Result<Given<'_>, InvalidEvent> {
    let mut given = Given { content_type: content_type(headers), ..Given::default() };
    for header in headers.keys() {
        let Some(name) = header.as_str().strip_prefix("ce-") else { continue };
        let mut values = headers.get_all(header).iter();
        let (Some(value), None) = (values.next(), values.next()) else {
            return Err(InvalidEvent::member(header, "appears twice"));
        };
        let value = decode(value.as_bytes())
            .ok_or_else(|| InvalidEvent::member(header, "is not UTF-8 once its percent escapes are decoded"))?;
        attribute::check(name, &value)?;
        match name {
            "id" => given.id = Some(value),
            "datacontenttype" => given.content_type = given.content_type.or(Some(value)),
            _ => given.attributes.push((name, value)),
        }
    }
    add_trace(headers, &mut given);
    Ok(given)
}

/// The extensions hold the trace in which an event began, so this hop's never replaces them.
fn add_trace<'a>(headers: &'a HeaderMap, given: &mut Given<'a>) {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).filter(|text| !text.is_empty());
    let Some(parent) = text("traceparent").filter(|_| !headers.contains_key("ce-traceparent")) else { return };
    given.attributes.push(("traceparent", parent.into()));
    if text("tracestate").is_some() && !headers.contains_key("ce-tracestate") {
        let parts: Vec<_> = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok()).collect();
        given.attributes.push(("tracestate", parts.join(",").into()));
    }
}

/// Undoes double quotes, then percent escapes, once.
fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    match unquote(value) {
        Some(content) => Some(percent_encoding::percent_decode(&content).decode_utf8().ok()?.into_owned().into()),
        None => percent_encoding::percent_decode(value).decode_utf8().ok(),
    }
}

/// `None` unless the whole value is one quoted string.
fn unquote(value: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?.iter();
    let mut content = Vec::new();
    while let Some(byte) = bytes.next() {
        content.push(match byte {
            b'"' => return None,
            b'\\' => *bytes.next()?,
            _ => *byte,
        });
    }
    Some(content)
}
