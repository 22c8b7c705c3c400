//! A message as it lies on a broker, held as spans of the buffer that it came in.

use bytes::Bytes;
use smallvec::SmallVec;

/// What crosses between the gateway and a broker, in either direction.
///
/// A setter keeps only a span when it is given a slice of the buffer passed to
/// [`Message::over`], and copies anything else.
#[derive(Clone, Debug, Default)]
pub struct Message {
    shared: Bytes,
    copied: Vec<u8>,
    fields: SmallVec<[Field; 8]>,
    content_type: Option<Span>,
    key: Option<Span>,
    payload: Option<Span>,
}

/// A CloudEvents attribute or extension, without any binding's prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// The value is a JSON integer or boolean in its string form.
    pub literal: bool,
}

/// What stands in for the attributes that another producer's message lacks.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// The message's position or its message id.
    pub id: &'a str,
    /// `/<broker kind>/<topic>`.
    pub source: &'a str,
    /// The broker's time for the message, in epoch milliseconds.
    pub time_ms: Option<i64>,
}

/// Offsets past the end of `shared` continue into `copied`.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    len: u32,
}

#[derive(Clone, Copy, Debug)]
struct Field {
    role: Role,
    name: Span,
    value: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Attribute,
    LiteralAttribute,
    Header,
    NullHeader,
    BrokerExtension,
    /// The name is the stand-in id and the value is the stand-in source.
    Origin,
    OriginTime,
}

impl Message {
    /// An empty message whose parts may be slices of `shared`.
    pub fn over(shared: Bytes) -> Self {
        Self { shared, ..Self::default() }
    }

    /// An empty message with room to copy `bytes` bytes of parts into.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { copied: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// A message whose payload is the whole of `payload`.
    pub fn from_payload(payload: Bytes) -> Self {
        let span = Span { start: 0, len: payload.len() as u32 };
        Self { payload: Some(span), ..Self::over(payload) }
    }

    /// `None` is no data, which differs from empty data.
    pub fn payload(&self) -> Option<&[u8]> {
        self.payload.map(|span| self.bytes(span))
    }

    /// The payload for a client that wants to own it; a copy only if it is not in the shared buffer.
    pub fn payload_bytes(&self) -> Option<Bytes> {
        self.payload.map(|span| match self.shared.get(span.range()) {
            Some(slice) => self.shared.slice_ref(slice),
            None => Bytes::copy_from_slice(self.bytes(span)),
        })
    }

    pub fn content_type(&self) -> Option<&str> {
        self.content_type.map(|span| self.text(span))
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.key.map(|span| self.bytes(span))
    }

    /// Every attribute but `datacontenttype`, which is [`Self::content_type`]. A message in
    /// structured mode has none.
    pub fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        self.fields.iter().filter(|field| matches!(field.role, Role::Attribute | Role::LiteralAttribute)).map(|field| {
            Attribute {
                name: self.text(field.name),
                value: self.text(field.value),
                literal: field.role == Role::LiteralAttribute,
            }
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes().find(|attribute| attribute.name == name).map(|attribute| attribute.value)
    }

    /// The headers that are no attributes, in order. Names may repeat.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.fields.iter().filter_map(|field| match field.role {
            Role::Header => Some((self.text(field.name), Some(self.bytes(field.value)))),
            Role::NullHeader => Some((self.text(field.name), None)),
            _ => None,
        })
    }

    /// What the broker says of a message that it delivered, such as `kafkaoffset`.
    pub fn broker_extensions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.with_role(Role::BrokerExtension).map(|field| (self.text(field.name), self.text(field.value)))
    }

    pub fn origin(&self) -> Option<Origin<'_>> {
        let origin = self.with_role(Role::Origin).next()?;
        let time = self.with_role(Role::OriginTime).next();
        Some(Origin {
            id: self.text(origin.name),
            source: self.text(origin.value),
            time_ms: time.and_then(|field| self.bytes(field.value).try_into().ok()).map(i64::from_le_bytes),
        })
    }

    /// The bytes that this message holds, for queues that are bounded in bytes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.shared.len() + self.copied.len()
    }

    pub fn set_payload(&mut self, payload: &[u8]) {
        self.payload = Some(self.keep(payload));
    }

    pub fn set_content_type(&mut self, content_type: &str) {
        self.content_type = Some(self.keep(content_type.as_bytes()));
    }

    pub fn set_key(&mut self, key: &[u8]) {
        self.key = Some(self.keep(key));
    }

    pub fn push_attribute(&mut self, name: &str, value: &str) {
        self.push(Role::Attribute, name, value.as_bytes());
    }

    /// Adds an extension that is an integer or a boolean, given in its string form.
    pub fn push_literal_attribute(&mut self, name: &str, value: &str) {
        self.push(Role::LiteralAttribute, name, value.as_bytes());
    }

    pub fn push_header(&mut self, name: &str, value: Option<&[u8]>) {
        match value {
            Some(value) => self.push(Role::Header, name, value),
            None => self.push(Role::NullHeader, name, &[]),
        }
    }

    /// Adds a header as a broker delivered it: as the content type, as an attribute if it has one
    /// of the binding's `prefixes` and can be one, and otherwise as a plain header.
    pub fn push_native_header(&mut self, prefixes: &[&str], name: &str, value: Option<&[u8]>) {
        let Some(text) = value.and_then(|value| str::from_utf8(value).ok()) else {
            return self.push_header(name, value);
        };
        if self.content_type.is_none() && name.eq_ignore_ascii_case("content-type") {
            return self.set_content_type(text);
        }
        match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) {
            Some("datacontenttype") if self.content_type.is_none() => self.set_content_type(text),
            Some(bare) if is_attribute_name(bare) && bare != "datacontenttype" && self.attribute(bare).is_none() => {
                self.push_attribute(bare, text);
            }
            _ => self.push_header(name, value),
        }
    }

    pub fn push_broker_extension(&mut self, name: &str, value: &str) {
        self.push(Role::BrokerExtension, name, value.as_bytes());
    }

    /// Whether the message is an event by its own attributes, and so needs no [`Origin`].
    pub fn has_required_attributes(&self) -> bool {
        ["specversion", "id", "source", "type"]
            .iter()
            .all(|name| self.attribute(name).is_some_and(|value| !value.is_empty()))
    }

    pub fn set_origin(&mut self, origin: Origin<'_>) {
        self.push(Role::Origin, origin.id, origin.source.as_bytes());
        if let Some(time_ms) = origin.time_ms {
            self.push(Role::OriginTime, "", &time_ms.to_le_bytes());
        }
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.role == role)
    }

    fn push(&mut self, role: Role, name: &str, value: &[u8]) {
        let field = Field { role, name: self.keep(name.as_bytes()), value: self.keep(value) };
        self.fields.push(field);
    }

    fn keep(&mut self, part: &[u8]) -> Span {
        let offset = part.as_ptr().addr().wrapping_sub(self.shared.as_ptr().addr());
        let start = if offset <= self.shared.len() && part.len() <= self.shared.len() - offset {
            offset
        } else {
            self.copied.extend_from_slice(part);
            self.shared.len() + self.copied.len() - part.len()
        };
        assert!(start + part.len() <= u32::MAX as usize, "a message holds less than 4 GiB");
        Span { start: start as u32, len: part.len() as u32 }
    }

    fn bytes(&self, span: Span) -> &[u8] {
        let range = span.range();
        match range.start.checked_sub(self.shared.len()) {
            None => &self.shared[range],
            Some(start) => &self.copied[start..start + range.len()],
        }
    }

    #[allow(unsafe_code)]
    fn text(&self, span: Span) -> &str {
        // SAFETY: this is called only on spans that `keep` made from a `&str`, and the bytes under
        // a span never change.
        unsafe { str::from_utf8_unchecked(self.bytes(span)) }
    }
}

impl Span {
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

pub(super) fn is_attribute_name(name: &str) -> bool {
    !name.is_empty() && name != "data" && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}
