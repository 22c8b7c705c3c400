//! From what a client sent to the message that a broker gets.

use std::borrow::Cow;

use bytes::Bytes;
use smallvec::SmallVec;

use super::json::{self, Member, Members, ObjectWriter};
use super::structured::Structured;
use super::template::Template;
use super::{
    Attribute, ContentMode, DataType, InvalidEvent, MediaType, Message, Outgoing, Raw, attribute, data, headers, time,
};

/// Encodes the events of one request.
pub struct Encoder<'a> {
    rules: Rules<'a>,
    given: &'a Given<'a>,
    template: Option<Template>,
}

/// The options of a call and the traits of its broker, as far as they shape messages.
#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    pub content_mode: ContentMode,
    pub data_type: Option<DataType>,
    pub key: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    /// These three fill in any event that lacks them.
    pub source: Option<&'a str>,
    pub event_type: Option<&'a str>,
    pub subject: Option<&'a str>,
    /// The last resort, for events made from data only.
    pub default_source: &'a str,
    /// Where the broker lacks keys or headers, those travel as extensions alone.
    pub has_keys: bool,
    pub has_headers: bool,
    pub max_nesting: usize,
}

/// What a request says about the events that are made from its data.
#[derive(Clone, Debug, Default)]
pub struct Given<'a> {
    pub id: Option<Cow<'a, str>>,
    pub content_type: Option<Cow<'a, str>>,
    /// Every other attribute, once, and already passed by [`attribute::check`].
    pub attributes: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> Encoder<'a> {
    pub fn new(rules: Rules<'a>, given: &'a Given<'a>) -> Self {
        Self { rules, given, template: None }
    }

    /// One structured event.
    pub fn event(&self, json: &Bytes) -> Result<Outgoing, InvalidEvent> {
        let mut members = Members::new();
        if json::event_members(json, Some(self.rules.max_nesting), &mut members)? {
            return self.rules.encode(json, &members);
        }
        Err(match json.trim_ascii_start().first() {
            Some(b'{') => InvalidEvent::Missing("specversion"),
            _ => InvalidEvent::Shape("a structured event is a JSON object"),
        })
    }

    /// A structured event if it is an object with a `specversion`, and else JSON data.
    pub fn event_or_json(&mut self, json: Bytes) -> Result<Outgoing, InvalidEvent> {
        let mut members = Members::new();
        if json::event_members(&json, Some(self.rules.max_nesting), &mut members)? {
            return self.rules.encode(&json, &members);
        }
        drop(members);
        self.new_event(Some(json), true)
    }

    /// The data of a new event. What claims to be JSON must be, unless `data_type` says otherwise.
    pub fn data(&mut self, data: Option<Bytes>) -> Result<Outgoing, InvalidEvent> {
        let claims_json = self.given.content_type.as_deref().is_some_and(|claimed| MediaType::new(claimed).is_json());
        match &data {
            Some(json) if claims_json && !json.is_empty() && self.rules.data_type.is_none() => {
                json::validate(json, Some(self.rules.max_nesting))?;
                self.new_event(data, true)
            }
            _ => self.new_event(data, false),
        }
    }

    fn new_event(&mut self, mut data: Option<Bytes>, is_json: bool) -> Result<Outgoing, InvalidEvent> {
        if let Some(long) = self.rules.hold(data.as_deref(), is_json)? {
            data = Some(Bytes::copy_from_slice(&long));
        }
        let now = time::now_millis();
        self.template.take_if(|template| template.made_at() != now);
        let template = self.template.get_or_insert_with(|| Template::new(self.rules, self.given, now));
        Ok(template.fill(self.given.id.as_deref(), data))
    }
}

impl Rules<'_> {
    /// Gives `message` an attribute, and the key or the headers that it stands for.
    #[inline]
    pub(super) fn place(&self, message: &mut Message, Attribute { name, value, literal }: Attribute<'_>) {
        let wants_key = self.has_keys && self.key.is_none();
        match name {
            attribute::KEY if wants_key && !value.is_empty() => message.set_key(value.as_bytes()),
            attribute::BINARY_KEY if wants_key && message.key().is_none() => {
                if let Some(key) = data::from_base64(value) {
                    message.set_key(&key);
                }
            }
            attribute::HEADERS if self.has_headers => {
                if let Some(headers) = headers::decode(value) {
                    return headers.iter().for_each(|(name, value)| message.push_header(name, value.as_deref()));
                }
            }
            _ => {}
        }
        match self.content_mode {
            ContentMode::Binary if literal => message.push_literal_attribute(name, value),
            ContentMode::Binary => message.push_attribute(name, value),
            ContentMode::Structured => {}
        }
    }

    /// An event whose data is an event would, in binary mode, be read as that inner event.
    #[inline]
    pub(super) fn must_wrap(&self, content_type: Option<&str>) -> bool {
        self.content_mode == ContentMode::Binary
            && content_type.is_some_and(|content_type| MediaType::new(content_type).is(MediaType::EVENT))
    }

    #[inline]
    fn hold(&self, data: Option<&[u8]>, is_json: bool) -> Result<Option<[u8; 8]>, InvalidEvent> {
        match (self.data_type, data) {
            (Some(DataType::Json), _) if is_json => Ok(None),
            (Some(data_type), Some(data)) => data::hold_to(data_type, data, self.max_nesting),
            _ => Ok(None),
        }
    }

    fn encode(&self, json: &Bytes, members: &[Member<'_>]) -> Result<Outgoing, InvalidEvent> {
        if members.len() > attribute::MAX_MEMBERS {
            return Err(attribute::TOO_MANY);
        }
        let mut message = Message::boxed_over(json);
        let event = Structured::read(members, |attribute| {
            if self.correlation_id.is_none() || attribute.name != attribute::CORRELATION_ID {
                self.place(&mut message, attribute);
            }
        })?;
        if self.must_wrap(event.content_type.as_deref()) {
            return Self { content_mode: ContentMode::Structured, ..*self }.encode(json, members);
        }
        let added = self.additions(&event)?;
        let long = self.hold(event.data.bytes(), matches!(event.data, Raw::Json(_)))?;
        if let Some(key) = self.key {
            message.set_key(key.as_bytes());
        }
        if self.content_mode == ContentMode::Structured {
            message.set_content_type(MediaType::EVENT);
            if added.is_empty() && long.is_none() {
                message.set_payload(json);
            } else {
                message.set_payload(&amend(members, &added, long));
            }
            return Ok(message.with_id(&event.id));
        }
        added.iter().for_each(|(name, value)| message.push_attribute(name, value));
        let (content_type, payload) = match (&long, &event.data) {
            (Some(long), _) => (Some(MediaType::BYTES), Some(&long[..])),
            (None, Raw::Json(_)) => (event.content_type.as_deref().or(Some(MediaType::JSON)), event.data.bytes()),
            (None, _) => (event.content_type.as_deref(), event.data.bytes()),
        };
        if let Some(content_type) = content_type {
            message.set_content_type(content_type);
        }
        if let Some(payload) = payload {
            message.set_payload(payload);
        }
        Ok(message.with_id(&event.id))
    }

    /// The attributes that the options add to a structured event.
    fn additions(&self, event: &Structured<'_>) -> Result<SmallVec<[(&'static str, &str); 4]>, InvalidEvent> {
        let mut added = SmallVec::new();
        if !event.has_source {
            added.push(("source", self.source.ok_or(InvalidEvent::Missing("source"))?));
        }
        if event.event_type.is_none() {
            added.push(("type", self.event_type.ok_or(InvalidEvent::Missing("type"))?));
        }
        if let Some(subject) = self.subject.filter(|_| !event.has_subject) {
            added.push(("subject", subject));
        }
        if let Some(correlation_id) = self.correlation_id {
            added.push((attribute::CORRELATION_ID, correlation_id));
        }
        Ok(added)
    }
}

impl Default for Rules<'_> {
    fn default() -> Self {
        Self {
            content_mode: ContentMode::Binary,
            data_type: None,
            key: None,
            correlation_id: None,
            source: None,
            event_type: None,
            subject: None,
            default_source: "/",
            has_keys: true,
            has_headers: true,
            max_nesting: simd_json::DEFAULT_MAX_DEPTH,
        }
    }
}

/// The event with `added` and `long` in it, and every other value as the client wrote it.
fn amend(members: &[Member<'_>], added: &[(&str, &str)], long: Option<[u8; 8]>) -> Vec<u8> {
    let mut out = Vec::with_capacity(members.iter().map(|member| member.json.len() + 24).sum());
    let mut event = ObjectWriter::new(&mut out);
    for member in members {
        let replaced = match &*member.name {
            "data" | "data_base64" | "datacontenttype" => long.is_some(),
            name => added.iter().any(|(added, _)| *added == name),
        };
        if !replaced {
            event.json(&member.name, member.json);
        }
    }
    added.iter().for_each(|(name, value)| event.text(name, value));
    if let Some(long) = long {
        Raw::Bytes(long[..].into()).write_members(Some(MediaType::BYTES), &mut event);
    }
    event.end();
    out
}
