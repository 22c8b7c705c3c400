//! The JSON format of CloudEvents: checking an event's members, and finding its data.

use std::borrow::Cow;

use super::json::Member;
use super::{Attribute, InvalidEvent, MediaType, Raw, attribute, data};

/// A checked structured event, which may still lack a `source` or a `type`.
pub(super) struct Structured<'a> {
    pub id: Cow<'a, str>,
    pub event_type: Option<Cow<'a, str>>,
    pub has_source: bool,
    pub has_subject: bool,
    pub content_type: Option<Cow<'a, str>>,
    pub data: Raw<'a>,
}

impl<'a> Structured<'a> {
    /// Passes `each` every attribute that is set, but for `datacontenttype`.
    #[inline]
    pub fn read(members: &[Member<'a>], mut each: impl FnMut(Attribute<'_>)) -> Result<Self, InvalidEvent> {
        let (mut id, mut event_type, mut content_type, mut data, mut base64) = (None, None, None, None, None);
        let (mut has_version, mut has_source, mut has_subject) = (false, false, false);
        let mut lengths_seen = 0_u64;
        for (index, member) in members.iter().enumerate() {
            let name = &*member.name;
            // Most names differ in length from all before them, and need no search.
            let length = 1 << (name.len() % 64);
            if lengths_seen & length != 0 && members[..index].iter().any(|earlier| earlier.name == name) {
                return Err(InvalidEvent::member(name, "appears twice"));
            }
            lengths_seen |= length;
            match name {
                "data" => data = Some(member),
                _ if member.is_null() => {}
                "data_base64" => base64 = Some(member),
                _ => {
                    let (value, literal) = attribute_value(member)?;
                    attribute::check(name, &value)?;
                    if name != "datacontenttype" {
                        each(Attribute { name, value: &value, literal });
                    }
                    match name {
                        "id" => id = Some(value),
                        "type" => event_type = Some(value),
                        "datacontenttype" => content_type = Some(value),
                        "specversion" => has_version = true,
                        "source" => has_source = true,
                        "subject" => has_subject = true,
                        _ => {}
                    }
                }
            }
        }
        if !has_version {
            return Err(InvalidEvent::Missing("specversion"));
        }
        let id = id.ok_or(InvalidEvent::Missing("id"))?;
        let data = read_data(data, base64, content_type.as_deref())?;
        Ok(Self { id, event_type, has_source, has_subject, content_type, data })
    }
}

/// The value in its string form, and whether it is a literal.
#[inline(always)]
fn attribute_value<'a>(member: &Member<'a>) -> Result<(Cow<'a, str>, bool), InvalidEvent> {
    let reason = match member.text() {
        Some(text) => return Ok((text, false)),
        None if member.json.starts_with('"') => LONE_SURROGATE,
        None if attribute::is_core(&member.name) => "must be a string",
        None if attribute::is_literal(member.json) => return Ok((member.json.into(), true)),
        None => "is an extension, so it must be a string, a boolean or an integer; anything else belongs in `data`",
    };
    Err(InvalidEvent::member(&member.name, reason))
}

const LONE_SURROGATE: &str = "has a lone surrogate escape, which is no Unicode text";

#[inline(always)]
fn read_data<'a>(
    data: Option<&Member<'a>>,
    base64: Option<&Member<'a>>,
    content_type: Option<&str>,
) -> Result<Raw<'a>, InvalidEvent> {
    match (data, base64) {
        (None, None) => Ok(Raw::Absent),
        (Some(_), Some(_)) => Err(InvalidEvent::Shape("data and data_base64 exclude each other")),
        (None, Some(base64)) => match base64.text().and_then(|text| data::from_base64(&text)) {
            Some(bytes) => Ok(Raw::Bytes(bytes.into())),
            None => Err(InvalidEvent::member("data_base64", "must be a string of standard base64")),
        },
        (Some(data), None) if content_type.is_none_or(|claimed| MediaType::new(claimed).is_json()) => {
            Ok(Raw::Json(data.json.into()))
        }
        (Some(data), None) => match data.text() {
            Some(text) => Ok(Raw::Text(text)),
            None if data.json.starts_with('"') => Err(InvalidEvent::member("data", LONE_SURROGATE)),
            None => Err(InvalidEvent::member("data", "must be a string, since datacontenttype is no JSON type")),
        },
    }
}
