//! How the options of a call and the traits of its broker shape each message.

use super::attribute::{self, Kind};
use super::{Attribute, ContentMode, DataType, Draft, InvalidEvent, MediaType, data, headers};

/// What the brokers' bindings put before an attribute's name.
const PREFIXES: [&str; 5] = ["ce_", "ce-", "cloudevents_", "cloudevents:", ""];

#[derive(Clone, Copy, Debug)]
pub struct Rules<'a> {
    pub content_mode: ContentMode,
    pub data_type: Option<DataType>,
    pub key: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    pub reply_to: Option<&'a str>,
    /// These three fill in any event that lacks them.
    pub source: Option<&'a str>,
    pub event_type: Option<&'a str>,
    pub subject: Option<&'a str>,
    /// The last resort, for events made from data only.
    pub default_source: &'a str,
    /// The events will be held to an [`Identity`](super::Identity), so readers must see in them what its check sees.
    pub has_identity: bool,
    /// `correlation_id` only fills in, and leaves an event's own for that check.
    pub keeps_correlation_id: bool,
    /// Where the broker lacks keys or headers, those travel as extensions alone.
    pub has_keys: bool,
    pub has_headers: bool,
    pub has_null_payload: bool,
    pub max_nesting: usize,
    /// Tells a consumer's position token from someone's own extension named `position`.
    pub is_token: fn(&str) -> bool,
}

impl Rules<'_> {
    /// Gives `message` an attribute, and the key or the headers that it stands for. Says whether it
    /// belongs in the event.
    #[inline]
    pub(super) fn place(
        &self,
        message: &mut Draft<'_>,
        kind: Kind,
        given: Attribute<'_>,
    ) -> Result<bool, InvalidEvent> {
        let Attribute { name, value, literal } = given;
        let wants_key = self.has_keys && self.key.is_none();
        match name {
            _ if kind != Kind::Extension => {}
            attribute::KEY if wants_key && !value.is_empty() && message.view().key().is_none() => {
                message.set_key(value.as_bytes());
            }
            attribute::BINARY_KEY if wants_key => data::from_base64(value).iter().for_each(|key| message.set_key(key)),
            attribute::HEADERS => {
                if let Some(headers) = headers::decode(value) {
                    for (name, value) in &headers {
                        check_header(name, value.as_deref().unwrap_or_default())?;
                    }
                    if self.has_headers {
                        headers.iter().for_each(|(name, value)| message.push_header(name, value.as_deref()));
                        return Ok(true);
                    }
                }
            }
            attribute::CORRELATION_ID if self.correlation_id.is_some() && !self.keeps_correlation_id => {
                return Ok(false);
            }
            attribute::REPLY_TO if self.reply_to.is_some() => return Ok(false),
            attribute::POSITION if (self.is_token)(value) => return Ok(false),
            attribute::DATA_FORM => return Ok(false),
            _ if attribute::is_of_a_delivery(name) => return Ok(false),
            _ => {}
        }
        match self.content_mode {
            ContentMode::Binary if literal => message.push_literal_attribute(name, value),
            ContentMode::Binary => message.push_attribute(name, value),
            ContentMode::Structured => {}
        }
        Ok(true)
    }

    /// An event whose data is an event would, in binary mode, be read as that inner event. One in
    /// a format that the gateway cannot read passes, unless it might be another caller's.
    #[inline]
    pub(super) fn must_wrap(&self, content_type: Option<&str>) -> bool {
        self.content_mode == ContentMode::Binary
            && content_type.map(MediaType::new).is_some_and(|media| {
                media.is(MediaType::EVENT) || (self.has_identity && media.starts_with(MediaType::ANY_EVENT))
            })
    }

    /// Holds data to `data_type`. A `long` comes back as the bytes to store in its place.
    #[inline]
    pub(super) fn hold(&self, data: Option<&[u8]>, is_json: bool) -> Result<Option<[u8; 8]>, InvalidEvent> {
        match (self.data_type, data) {
            (Some(DataType::Json), _) if is_json => Ok(None),
            (Some(data_type), Some(data)) => data::hold_to(data_type, data, self.max_nesting),
            _ => Ok(None),
        }
    }
}

/// The attribute that a reader may take this header for. Clients that are built on C end a name at a zero byte.
pub(super) fn bare_header_name(name: &str) -> String {
    let name = name.split_once('\0').map_or(name, |(before, _)| before).to_ascii_lowercase();
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default().to_owned()
}

fn check_header(name: &str, value: &[u8]) -> Result<(), InvalidEvent> {
    let is_content_type = matches!(&*bare_header_name(name), "content-type" | "datacontenttype");
    if is_content_type && MediaType::new(&String::from_utf8_lossy(value)).starts_with(MediaType::ANY_EVENT) {
        let reason = "must not give the content type of a structured event: the data would be read as the event";
        return Err(InvalidEvent::member(attribute::HEADERS, reason));
    }
    Ok(())
}

impl Default for Rules<'_> {
    fn default() -> Self {
        Self {
            content_mode: ContentMode::Binary,
            data_type: None,
            key: None,
            correlation_id: None,
            reply_to: None,
            source: None,
            event_type: None,
            subject: None,
            default_source: "/",
            has_identity: false,
            keeps_correlation_id: false,
            has_keys: true,
            has_headers: true,
            has_null_payload: true,
            max_nesting: simd_json::DEFAULT_MAX_DEPTH,
            is_token: |_| false,
        }
    }
}
