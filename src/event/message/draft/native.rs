//! Which of the headers that a broker delivers are attributes.

use super::{Draft, Role, required_bit};
use crate::event::attribute::{self, Kind, Ruling};

/// Keeps the search for a repeat from growing with a foreign message's headers.
const MAX_FIELDS: usize = 4 * attribute::MAX_COUNT;

impl Draft<'_> {
    /// Adds a header as the content type, as an attribute if it has one of the binding's `prefixes`
    /// and can be one, and otherwise as a plain header.
    #[inline(always)]
    pub fn push_native_header(&mut self, prefixes: &[&str], name: &str, value: Option<&[u8]>) {
        let text = value.and_then(|value| str::from_utf8(value).ok());
        if !text.is_some_and(|text| self.take_header(prefixes, name, text)) {
            self.push_header(name, value);
        }
    }

    #[inline(always)]
    fn take_header(&mut self, prefixes: &[&str], name: &str, text: &str) -> bool {
        let mut matches = prefixes.iter().enumerate().filter_map(|(at, prefix)| Some((at, name.strip_prefix(prefix)?)));
        let (prefix, bare) = match matches.next() {
            _ if name.eq_ignore_ascii_case("content-type") => (0, "datacontenttype"),
            Some(found) => found,
            None => return false,
        };
        let (mut bare, mut kind) = (bare, Kind::of(bare));
        let lower_case;
        // Without a prefix, only its lower case marks a name as an attribute's.
        if kind == Kind::Misnamed && !prefixes[prefix].is_empty() {
            lower_case = bare.to_ascii_lowercase();
            (bare, kind) = (&lower_case, Kind::of(&lower_case));
        }
        match kind.judge(bare, text) {
            Ruling::Keep => self.take_attribute(prefixes, prefix, kind, bare, text),
            Ruling::Replace(text) => self.take_attribute(prefixes, prefix, kind, bare, &text),
            Ruling::Move => self.take_attribute(prefixes, prefix, Kind::Extension, attribute::SCHEMA_REFERENCE, text),
            Ruling::Unset | Ruling::Unfit(_) | Ruling::Malformed(_) => false,
        }
    }

    /// Of two values the later one counts, as in the Java SDK, unless only the earlier one has the
    /// prefix that the binding prefers. The other stays as a plain header.
    #[inline]
    fn take_attribute(&mut self, prefixes: &[&str], prefix: usize, kind: Kind, name: &str, value: &str) -> bool {
        if kind == Kind::ContentType {
            let is_first = self.record.content_type.is_none();
            if is_first {
                self.set_content_type(value);
            }
            return is_first;
        }
        if self.messages.fields.len() - self.first_field >= MAX_FIELDS {
            return false;
        }
        let bit = required_bit(name, value);
        if (bit == 0 || self.record.required & bit != 0)
            && let Some(earlier) = self.view().position_of(name).map(|index| self.first_field + index)
        {
            let earlier_prefix = usize::from(self.messages.fields[earlier].prefix);
            if earlier_prefix < prefix {
                return false;
            }
            self.messages.fields[earlier].name = self.keep([prefixes[earlier_prefix], name].concat().as_bytes());
            self.messages.fields[earlier].role = Role::Header;
        }
        self.push_attribute(name, value);
        if let Some(field) = self.messages.fields.last_mut() {
            field.prefix = prefix as u8;
        }
        true
    }
}
