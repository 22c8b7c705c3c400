//! Content types, matched without regard to case or parameters.

#[derive(Clone, Copy, Debug)]
pub struct MediaType<'a> {
    essence: &'a str,
    parameters: &'a str,
}

impl<'a> MediaType<'a> {
    pub const JSON: &'static str = "application/json";
    pub const TEXT: &'static str = "text/plain";
    pub const BYTES: &'static str = "application/octet-stream";
    pub const EVENT: &'static str = "application/cloudevents+json";

    #[inline]
    pub fn new(content_type: &'a str) -> Self {
        // By far the commonest, and worth not searching.
        if content_type == Self::JSON {
            return Self { essence: content_type, parameters: "" };
        }
        let (essence, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
        Self { essence: essence.trim_ascii(), parameters }
    }

    #[inline]
    pub fn is(self, essence: &str) -> bool {
        self.essence.eq_ignore_ascii_case(essence)
    }

    #[inline]
    pub fn is_json(self) -> bool {
        self.essence == Self::JSON || self.ends_with("/json") || self.ends_with("+json")
    }

    /// Whether data of this type is text, and `text` is that text when its bytes are read as UTF-8.
    pub(super) fn reads_as(self, text: &str) -> bool {
        match self.charset() {
            Some(charset) if charset.eq_ignore_ascii_case("utf-8") || charset.eq_ignore_ascii_case("utf8") => true,
            // The wide encodings of ASCII text are valid UTF-8 too, with zero bytes in it.
            Some(_) => text.is_ascii() && !text.contains('\0'),
            None => self.is_textual(),
        }
    }

    fn is_textual(self) -> bool {
        const ENDINGS: [&str; 11] = [
            "/xml",
            "+xml",
            "yaml",
            "ndjson",
            "/jsonl",
            "/toml",
            "/javascript",
            "/graphql",
            "/sql",
            "/jwt",
            "/x-www-form-urlencoded",
        ];
        self.essence.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("text/"))
            || ENDINGS.iter().any(|ending| self.ends_with(ending))
    }

    fn charset(self) -> Option<&'a str> {
        let mut parameters = self.parameters.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, value) = parameters.find(|(name, _)| name.trim_ascii().eq_ignore_ascii_case("charset"))?;
        Some(value.trim_ascii().trim_matches('"'))
    }

    fn ends_with(self, ending: &str) -> bool {
        let essence = self.essence.as_bytes();
        essence.len() >= ending.len() && essence[essence.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
    }
}
