//! A message as it lies on a broker, held as spans of the buffer that it came in.

mod native;

use bytes::Bytes;
use smallvec::SmallVec;

use super::parts::{Parts, Span};

const ALL_REQUIRED: u8 = 0b1111;

/// What crosses between the gateway and a broker, in either direction.
///
/// A setter keeps only a span when it is given a slice of the buffer passed to
/// [`Message::over`], and copies anything else.
#[derive(Clone, Debug, Default)]
pub struct Message {
    parts: Parts,
    fields: SmallVec<[Field; 10]>,
    content_type: Option<Span>,
    key: Option<Span>,
    payload: Option<Span>,
    /// A bit for each of the required attributes that is there and not empty.
    required: u8,
}

/// A message that is ready for a broker, and the id of the event in it.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// Boxed, since it is returned through many calls and each would copy it.
    message: Box<Message>,
    id: Span,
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

#[derive(Clone, Copy, Debug)]
struct Field {
    role: Role,
    /// For an attribute that came as a header: which of its binding's prefixes it had.
    prefix: u8,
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
    #[inline]
    pub fn over(shared: Bytes) -> Self {
        Self { parts: Parts::over(shared), ..Self::default() }
    }

    /// An empty message with room to copy `bytes` bytes of parts into.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { parts: Parts::with_capacity(bytes), ..Self::default() }
    }

    /// A message whose payload is the whole of `payload`.
    pub fn from_payload(payload: Bytes) -> Self {
        let parts = Parts::over(payload);
        Self { payload: Some(parts.whole_shared()), parts, ..Self::default() }
    }

    /// `None` is no data, which differs from empty data.
    #[inline]
    pub fn payload(&self) -> Option<&[u8]> {
        self.payload.map(|span| self.bytes(span))
    }

    /// The payload for a client that wants to own it; a copy only if it is not in the shared buffer.
    pub fn payload_bytes(&self) -> Option<Bytes> {
        self.payload.map(|span| self.parts.owned(span))
    }

    #[inline]
    pub fn content_type(&self) -> Option<&str> {
        self.content_type.map(|span| self.text(span))
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.key.map(|span| self.bytes(span))
    }

    /// Every attribute but `datacontenttype`, which is [`Self::content_type`]. A message in
    /// structured mode has none.
    #[inline]
    pub fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        self.attribute_fields().map(|field| Attribute {
            name: self.text(field.name),
            value: self.text(field.value),
            literal: field.role == Role::LiteralAttribute,
        })
    }

    #[inline]
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let named = |field: &&Field| field.name.len() == name.len() && self.text(field.name) == name;
        self.attribute_fields().find(named).map(|field| self.text(field.value))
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
    #[inline]
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.parts.len() + if self.fields.spilled() { size_of_val(&*self.fields) } else { 0 }
    }

    #[inline]
    pub fn set_payload(&mut self, payload: &[u8]) {
        self.payload = Some(self.keep(payload));
    }

    #[inline]
    pub fn set_content_type(&mut self, content_type: &str) {
        self.content_type = Some(self.keep(content_type.as_bytes()));
    }

    #[inline]
    pub fn set_key(&mut self, key: &[u8]) {
        self.key = Some(self.keep(key));
    }

    #[inline(always)]
    pub fn push_attribute(&mut self, name: &str, value: &str) {
        self.required |= required_bit(name, value);
        self.push(Role::Attribute, name, value.as_bytes());
    }

    /// Adds an extension that is an integer or a boolean, given in its string form.
    pub fn push_literal_attribute(&mut self, name: &str, value: &str) {
        self.required |= required_bit(name, value);
        self.push(Role::LiteralAttribute, name, value.as_bytes());
    }

    pub fn push_header(&mut self, name: &str, value: Option<&[u8]>) {
        match value {
            Some(value) => self.push(Role::Header, name, value),
            None => self.push(Role::NullHeader, name, &[]),
        }
    }

    #[inline]
    pub fn push_broker_extension(&mut self, name: &str, value: &str) {
        self.push(Role::BrokerExtension, name, value.as_bytes());
    }

    /// Whether the message is an event by its own attributes, and so needs no [`Origin`].
    pub fn has_required_attributes(&self) -> bool {
        self.required == ALL_REQUIRED
    }

    pub fn set_origin(&mut self, origin: Origin<'_>) {
        self.push(Role::Origin, origin.id, origin.source.as_bytes());
        if let Some(time_ms) = origin.time_ms {
            self.push(Role::OriginTime, "", &time_ms.to_le_bytes());
        }
    }

    /// As [`Self::over`], but built where it will lie.
    #[inline]
    pub(super) fn boxed_over(shared: &Bytes) -> Box<Self> {
        let mut message = Box::<Self>::default();
        message.parts.share(shared.clone());
        message
    }

    /// Lets copies made by [`Self::copy_over`] share what this message holds so far.
    pub(super) fn into_template(mut self) -> Self {
        self.parts.freeze();
        self
    }

    /// A template's parts, and the whole of `payload` as the payload, without copying either.
    pub(super) fn copy_over(&self, payload: Option<Bytes>) -> Box<Self> {
        let has_payload = payload.is_some();
        let parts = self.parts.frozen_over(payload.unwrap_or_default());
        let payload = has_payload.then(|| parts.whole_shared());
        Box::new(Self { parts, fields: SmallVec::from_slice(&self.fields), payload, ..*self })
    }

    #[inline]
    pub(super) fn with_id(mut self: Box<Self>, id: &str) -> Outgoing {
        Outgoing { id: self.keep(id.as_bytes()), message: self }
    }

    pub(super) fn with_id_attribute(mut self: Box<Self>, id: &str) -> Outgoing {
        let field = Field { role: Role::Attribute, prefix: 0, name: self.keep(b"id"), value: self.keep(id.as_bytes()) };
        self.fields.push(field);
        self.required |= required_bit("id", id);
        Outgoing { id: field.value, message: self }
    }

    fn attribute_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| matches!(field.role, Role::Attribute | Role::LiteralAttribute))
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.role == role)
    }

    #[inline(always)]
    fn push(&mut self, role: Role, name: &str, value: &[u8]) {
        let field = Field { role, prefix: 0, name: self.keep(name.as_bytes()), value: self.keep(value) };
        self.fields.push(field);
    }

    #[inline(always)]
    fn keep(&mut self, part: &[u8]) -> Span {
        self.parts.keep(part)
    }

    #[inline]
    fn bytes(&self, span: Span) -> &[u8] {
        self.parts.get(span)
    }

    #[inline]
    #[allow(unsafe_code)]
    fn text(&self, span: Span) -> &str {
        // SAFETY: this is called only on spans that `keep` made from a `&str`, and the bytes under
        // a span never change.
        unsafe { str::from_utf8_unchecked(self.bytes(span)) }
    }
}

impl Outgoing {
    #[inline]
    pub fn id(&self) -> &str {
        self.message.text(self.id)
    }

    /// See [`Message::size`].
    #[inline]
    pub fn size(&self) -> usize {
        self.message.size()
    }

    #[inline]
    pub fn into_message(self) -> Message {
        *self.message
    }
}

#[inline]
fn required_bit(name: &str, value: &str) -> u8 {
    match name {
        _ if value.is_empty() => 0,
        "specversion" => 1,
        "id" => 2,
        "source" => 4,
        "type" => 8,
        _ => 0,
    }
}
