//! Any broker message, read as an event.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::json::{self, Member, Members, ObjectWriter};
use super::structured::Structured;
use super::time::Timestamp;
use super::{DataType, MediaType, Message, Raw, attribute, data, headers};

const FOREIGN_TYPE: &str = "com.cloud-apim.event-brokers.message";
/// A stand-in `source` is a URI reference, and a topic's name may hold anything.
const NOT_IN_A_PATH: &AsciiSet = &{
    let (mut set, mut rest) = (CONTROLS.add(b' '), b"\"#%<>?[\\]^`{|}".as_slice());
    while let [byte, later @ ..] = rest {
        (set, rest) = (set.add(*byte), later);
    }
    set
};
/// For a message that came with no origin, which a broker never delivers.
const UNKNOWN: &str = "unknown";

/// A message in binary mode, in structured mode, or from a producer that knows neither.
pub struct Received<'a> {
    message: &'a Message,
    id: Cow<'a, str>,
    event_type: Cow<'a, str>,
    content_type: Option<Cow<'a, str>>,
    data: Raw<'a>,
    /// The members of a structured event. Any other message has none.
    members: Vec<Member<'a>>,
    /// The data is written as `members` has it.
    data_in_members: bool,
}

impl<'a> Received<'a> {
    pub fn read(message: &'a Message, data_type: Option<DataType>) -> Self {
        let content_type = message.content_type().filter(|content_type| !content_type.is_empty());
        let may_be_structured = match content_type {
            Some(content_type) => MediaType::new(content_type).is(MediaType::EVENT),
            None => message.is_headerless(),
        };
        if may_be_structured && let Some(structured) = Self::structured(message, data_type) {
            return structured;
        }
        let id = message.attribute("id").or_else(|| Some(message.origin()?.id)).unwrap_or(UNKNOWN);
        Self {
            message,
            id: id.into(),
            event_type: message.attribute("type").unwrap_or(FOREIGN_TYPE).into(),
            content_type: content_type.map(Cow::Borrowed),
            data: Raw::read(message.payload(), content_type, data_type),
            members: Vec::new(),
            data_in_members: false,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    pub fn raw(&self) -> Raw<'_> {
        self.data.borrowed()
    }

    /// Appends the structured event as one line, without a newline.
    pub fn write_json(&self, position: Option<&str>, out: &mut Vec<u8>) {
        let start = out.len();
        let mut event = ObjectWriter::new(out);
        let has_headers = self.message.headers().next().is_some();
        let replaced = |name: &str| match name {
            attribute::HEADERS => has_headers,
            "position" => position.is_some(),
            _ => !attribute::is_core(name) && self.message.broker_extensions().any(|(theirs, _)| theirs == name),
        };
        if self.members.is_empty() {
            self.write_stand_ins(&mut event);
        }
        for member in &self.members {
            let of_data = matches!(&*member.name, "data" | "data_base64" | "datacontenttype");
            if if of_data { self.data_in_members } else { !replaced(&member.name) } {
                event.json(&member.name, member.json);
            }
        }
        for attribute in self.message.attributes() {
            if replaced(attribute.name) || self.member(attribute.name).is_some() {
                continue;
            }
            if attribute.literal && attribute::is_literal(attribute.value) {
                event.json(attribute.name, attribute.value);
            } else {
                event.text(attribute.name, attribute.value);
            }
        }
        if !self.data_in_members {
            self.data.write_members(self.content_type.as_deref(), &mut event);
        }
        if has_headers {
            event.text(attribute::HEADERS, &self.headers_extension());
        }
        self.message.broker_extensions().for_each(|(name, value)| event.text(name, value));
        if let Some(position) = position {
            event.text("position", position);
        }
        event.end();
        json::remove_line_breaks(out, start);
    }

    /// Appends the data as one line that is never empty, without a newline.
    pub fn write_raw(&self, out: &mut Vec<u8>) {
        match &self.data {
            Raw::Text(text) if !text.is_empty() && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none() => {
                out.extend_from_slice(text.as_bytes());
            }
            _ => self.write_raw_json(out),
        }
    }

    /// Appends the data as one JSON value on one line.
    pub fn write_raw_json(&self, out: &mut Vec<u8>) {
        match &self.data {
            Raw::Absent => out.extend_from_slice(b"null"),
            Raw::Json(value) => {
                let start = out.len();
                out.extend_from_slice(value.as_bytes());
                json::remove_line_breaks(out, start);
            }
            Raw::Text(text) => json::write_string(text, out),
            Raw::Bytes(bytes) => data::write_base64(bytes, out),
        }
    }

    /// `None` unless the payload is a valid event: any other is the data of a foreign message.
    fn structured(message: &'a Message, data_type: Option<DataType>) -> Option<Self> {
        let mut members = Members::new();
        json::event_members(message.payload()?, None, &mut members).ok()?;
        let event = Structured::read(&members, |_| ()).ok().filter(|event| event.has_source)?;
        let data = if data_type.is_some() || matches!(event.data, Raw::Bytes(_)) {
            Raw::read(event.data.bytes(), event.content_type.as_deref(), data_type).into_owned()
        } else {
            event.data
        };
        Some(Self {
            message,
            id: event.id,
            event_type: event.event_type?,
            content_type: event.content_type,
            data,
            members: members.into_vec(),
            data_in_members: data_type.is_none(),
        })
    }

    /// Writes what a message that is no event by itself lacks.
    fn write_stand_ins(&self, event: &mut ObjectWriter<'_>) {
        if self.message.has_required_attributes() {
            return;
        }
        let mut stand_in = |name, value: &str| {
            if self.message.attribute(name).is_none() {
                event.text(name, value);
            }
        };
        let origin = self.message.origin();
        stand_in("specversion", attribute::SPEC_VERSION);
        stand_in("id", &self.id);
        let source = origin.map_or(UNKNOWN, |origin| origin.source);
        stand_in("source", &Cow::from(utf8_percent_encode(source, NOT_IN_A_PATH)));
        stand_in("type", &self.event_type);
        if let Some(time) = origin.and_then(|origin| Timestamp::from_millis(origin.time_ms?)) {
            stand_in("time", time.as_str());
        }
        if let Some((name, key)) = self.message.key().map(attribute::for_key) {
            stand_in(name, &key);
        }
    }

    /// An extension of the same name joins the list, unless the headers were made from it.
    fn headers_extension(&self) -> String {
        let own = match self.member(attribute::HEADERS) {
            Some(member) if member.is_null() => None,
            Some(member) => Some(member.text().unwrap_or(member.json.into())),
            None => self.message.attribute(attribute::HEADERS).map(Cow::Borrowed),
        };
        let own = own.filter(|own| {
            let listed = headers::decode(own).unwrap_or_default();
            !listed.iter().map(|(name, value)| (name.as_str(), value.as_deref())).eq(self.message.headers())
        });
        headers::encode(
            self.message.headers().chain(own.as_ref().map(|own| (attribute::HEADERS, Some(own.as_bytes())))),
        )
    }

    fn member(&self, name: &str) -> Option<&Member<'a>> {
        self.members.iter().find(|member| member.name == name)
    }
}
