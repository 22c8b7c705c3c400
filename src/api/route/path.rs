//! The paths of routes, such as `/orders/{region}` and `/events/{*topic}`.

use std::fmt;

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use crate::api::ApiError;

#[derive(Clone, Debug)]
pub struct PathPattern(Vec<Segment>);

#[derive(Clone, Debug)]
enum Segment {
    Literal(String),
    /// `{name}`: one segment.
    Parameter(String),
    /// `{*name}`: all that is left, slashes included.
    Rest(String),
}

/// The decoded values of a path's parameters, in the path's order.
pub type Parameters = SmallVec<[String; 2]>;

impl PathPattern {
    /// The error continues a sentence about the path.
    pub fn parse(text: &str) -> Result<Self, String> {
        let segments = text.strip_prefix('/').ok_or("must start with `/`")?;
        let segments = segments.strip_suffix('/').unwrap_or(segments);
        let pattern = Self(segments.split('/').map(Segment::parse).collect::<Result<_, _>>()?);
        if pattern.0.iter().rev().skip(1).any(|segment| matches!(segment, Segment::Rest(_))) {
            return Err("can have `{*name}` only as its last segment".to_owned());
        }
        let repeated = pattern.parameters().enumerate().find(|&(index, name)| pattern.position(name) != Some(index));
        if let Some((_, name)) = repeated {
            return Err(format!("has the parameter `{name}` twice"));
        }
        Ok(pattern)
    }

    /// The parameters, still percent-encoded, if the path is one of this pattern's.
    pub fn matches<'a>(&self, path: &'a str) -> Option<SmallVec<[&'a str; 2]>> {
        let mut rest = path.strip_prefix('/')?;
        let mut values = SmallVec::new();
        for segment in &self.0 {
            let (first, after) = match segment {
                Segment::Rest(_) => (rest, ""),
                _ => rest.split_once('/').unwrap_or((rest, "")),
            };
            match segment {
                Segment::Literal(literal) if percent_decode_str(first).eq(literal.bytes()) => {}
                Segment::Parameter(_) | Segment::Rest(_) if !first.is_empty() => values.push(first),
                _ => return None,
            }
            rest = after;
        }
        rest.is_empty().then_some(values)
    }

    pub fn decode(&self, values: &[&str]) -> Result<Parameters, ApiError> {
        let decode = |(name, value): (&str, &&str)| match percent_decode_str(value).decode_utf8() {
            Ok(value) => Ok(value.into_owned()),
            Err(_) => Err(ApiError::bad_request(format!("the path's `{name}` is not UTF-8 once decoded"))),
        };
        self.parameters().zip(values).map(decode).collect()
    }

    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Literal(_) => None,
            Segment::Parameter(name) | Segment::Rest(name) => Some(name.as_str()),
        })
    }

    pub fn position(&self, parameter: &str) -> Option<usize> {
        self.parameters().position(|name| name == parameter)
    }

    pub fn takes_slashes_in(&self, parameter: &str) -> bool {
        matches!(self.0.last(), Some(Segment::Rest(name)) if name == parameter)
    }

    /// Sorts literals before parameters, from the left. Patterns of equal rank match the same paths.
    pub fn rank(&self) -> Vec<(u8, &str)> {
        self.0.iter().map(Segment::rank).collect()
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Literal(literal) => write!(out, "/{literal}"),
            Segment::Parameter(name) | Segment::Rest(name) => write!(out, "/{{{name}}}"),
        })
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
            Some(name) if is_name(name) => Ok(Self::Parameter(name.to_owned())),
            Some(name) if name.strip_prefix('*').is_some_and(is_name) => Ok(Self::Rest(name[1..].to_owned())),
            None if text.is_empty() => Err("has an empty segment".to_owned()),
            None if !text.contains(['{', '}', '?', '#', '*']) => Ok(Self::Literal(text.to_owned())),
            _ => Err(format!("has the segment `{text}`, which is neither plain text nor `{{name}}` nor `{{*name}}`")),
        }
    }

    fn rank(&self) -> (u8, &str) {
        match self {
            Self::Literal(literal) => (0, literal),
            Self::Parameter(_) => (1, ""),
            Self::Rest(_) => (2, ""),
        }
    }
}
