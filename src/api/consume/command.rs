//! Commands as JSON, and their answers.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::api::options::{FrameTopic, LONGEST_WAIT};
use crate::api::{ApiError, Grant};
use crate::brokers::{NamedPartition, Pattern, Selection};
use crate::engine::{Change, Control};
use crate::event;

const NAMES: [&str; 10] =
    ["ack", "nack", "reject", "extend", "next", "begin", "commit", "rollback", "subscribe", "unsubscribe"];
const ACKNOWLEDGING: [&str; 5] = ["ack", "nack", "reject", "extend", "next"];
/// The commands that may have a second key, and that key.
const DETAILS: [(&str, &str); 2] = [("nack", "delay"), ("reject", "reason")];

#[derive(Debug, PartialEq)]
pub enum Command {
    Ack(Vec<String>),
    Nack(Vec<String>, Option<Duration>),
    Reject(Vec<String>, Option<String>),
    Extend(Vec<String>),
    Next,
    Begin,
    Commit,
    Rollback,
    Subscribe(Selection),
    Unsubscribe(Selection),
}

/// Text that was meant as a command, and is none.
pub struct Malformed {
    pub error: ApiError,
    pub names_begin: bool,
}

/// What `subscribe` and `unsubscribe` hold.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Topics {
    #[serde(default)]
    topics: Vec<String>,
    pattern: Option<String>,
    #[serde(default)]
    partitions: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an event id or a list of them, as strings")]
enum Ids {
    One(String),
    Many(Vec<String>),
}

impl Command {
    /// `None` unless the text is a JSON object that has a command's key and cannot be taken for data.
    pub fn parse(text: &[u8]) -> Option<Result<Self, Malformed>> {
        let text = str::from_utf8(text).ok()?.trim_start_matches('\u{feff}');
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let (name, value) = members.iter().find(|(name, _)| NAMES.contains(&name.as_str()))?;
        if members.contains_key("specversion") {
            return None;
        }
        let malformed = |error| Malformed { error, names_begin: members.contains_key("begin") };
        let detail = DETAILS.iter().find(|(command, _)| command == name).and_then(|(_, key)| members.get(*key));
        let command = Self::read(name, value.get(), detail.map(|detail| detail.get()));
        if members.len() == 1 + usize::from(detail.is_some()) {
            // The map hides a key that comes twice.
            let twice = || ApiError::bad_request(format!("`{name}` comes twice: a command has one key"));
            let command = if event::json::members(text).count() == members.len() { command } else { Err(twice()) };
            return Some(command.map_err(malformed));
        }
        // `{"commit":"9f2c","repo":"x"}` can only be data, but `{"next":true,"page":2}` could be either.
        let advice = "a command has one key, and data like this must go in a structured event or a binary frame";
        command
            .ok()
            .map(|_| Err(malformed(ApiError::bad_request(format!("`{name}` stands beside other keys: {advice}")))))
    }

    /// For text that is no command: the error, if the text was probably meant as one. From a client that
    /// `acknowledges` and would publish where it reads, all but a structured event was.
    pub fn mistaken(text: &[u8], acknowledges: bool, frame_topic: FrameTopic) -> Option<Malformed> {
        if frame_topic == FrameTopic::Named {
            return None;
        }
        let text = str::from_utf8(text).ok()?.trim_start_matches('\u{feff}');
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
        let meant = members.first_key_value().filter(|_| members.len() == 1).and_then(|(key, value)| {
            // `back` and `text` are a slip away from commands that only those who acknowledge have.
            let mut names = NAMES.into_iter().filter(|name| acknowledges || !ACKNOWLEDGING.contains(name));
            names.find(|name| is_a_slip_away(key, name) && Self::read(name, value.get(), None).is_ok())
        });
        let may_be_data = frame_topic == FrameTopic::Unread || !acknowledges;
        if members.contains_key("specversion") || meant.is_none() && may_be_data {
            return None;
        }
        let hint = meant.map_or_else(|| format!("those are {}", NAMES.join(", ")), |name| format!("is it `{name}`?"));
        let error = ApiError::bad_request(format!(
            "the frame is no command ({hint}); to publish it, open the socket with a `publish_topic`, \
             or send a structured event or a binary frame"
        ));
        Some(Malformed { error, names_begin: meant == Some("begin") })
    }

    pub fn unknown() -> ApiError {
        ApiError::bad_request(format!(
            "the body is no command: send a JSON object with one of the keys {}",
            NAMES.join(", ")
        ))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Ack(_) => "ack",
            Self::Nack(..) => "nack",
            Self::Reject(..) => "reject",
            Self::Extend(_) => "extend",
            Self::Next => "next",
            Self::Begin => "begin",
            Self::Commit => "commit",
            Self::Rollback => "rollback",
            Self::Subscribe(_) => "subscribe",
            Self::Unsubscribe(_) => "unsubscribe",
        }
    }

    /// Carries it out, and gives the answer.
    pub async fn run(self, control: &mut Control, grant: &Grant) -> Result<Value, ApiError> {
        let done = done(self.name());
        let change = match self {
            Self::Ack(ids) => return Ok(control.ack(ids).map(|()| done)?),
            Self::Nack(ids, delay) => return Ok(control.nack(ids, delay).map(|()| done)?),
            Self::Reject(ids, reason) => {
                let reason = reason.unwrap_or_else(|| "the client sent `reject`".to_owned());
                return Ok(control.reject(ids, reason).await.map(|()| done)?);
            }
            Self::Extend(ids) => return Ok(control.extend(ids).map(|()| done)?),
            Self::Next => return Ok(control.ask_next().map(|()| done)?),
            Self::Begin => return Ok(control.begin().map(|()| done)?),
            Self::Commit => return Ok(control.commit(Vec::new()).await.map(|_| done)?),
            Self::Rollback => return Ok(control.rollback().map(|()| done)?),
            Self::Subscribe(wanted) => {
                grant.check_selection(&wanted)?;
                let change = control.plan_subscribe(wanted);
                if change.selection.count() > grant.max_topics() {
                    let limit = grant.max_topics();
                    return Err(ApiError::bad_request(format!("a subscription names at most {limit} topics")));
                }
                Pattern::collect(change.selection.patterns.iter().cloned().map(Ok))?;
                change
            }
            Self::Unsubscribe(unwanted) => control.plan_unsubscribe(&unwanted).await?,
        };
        control.apply(&change).await?;
        Ok(describe(done, &change))
    }

    fn read(name: &str, value: &str, detail: Option<&str>) -> Result<Self, ApiError> {
        let malformed =
            |error: serde_json::Error| ApiError::bad_request(format!("command `{name}` is malformed: {error}"));
        let ids = || match serde_json::from_str(value).map_err(malformed)? {
            Ids::One(id) => Ok::<_, ApiError>(vec![id]),
            Ids::Many(ids) => Ok(ids),
        };
        let selection = || serde_json::from_str::<Topics>(value).map_err(malformed)?.into_selection(name);
        match name {
            "ack" => ids().map(Self::Ack),
            "nack" => {
                let delay: Option<u64> = serde_json::from_str(detail.unwrap_or("null")).map_err(|_| {
                    ApiError::bad_request("the `delay` of a `nack` must be a whole number of ms, from 0")
                })?;
                Ok(Self::Nack(ids()?, delay.map(|delay| Duration::from_millis(delay).min(LONGEST_WAIT))))
            }
            "reject" => Ok(Self::Reject(ids()?, serde_json::from_str(detail.unwrap_or("null")).map_err(malformed)?)),
            "extend" => ids().map(Self::Extend),
            "subscribe" => selection().map(Self::Subscribe),
            "unsubscribe" => selection().map(Self::Unsubscribe),
            _ if value != "true" => Err(ApiError::bad_request(format!("command `{name}` takes only `true`"))),
            "next" => Ok(Self::Next),
            "begin" => Ok(Self::Begin),
            "commit" => Ok(Self::Commit),
            _ => Ok(Self::Rollback),
        }
    }
}

impl Topics {
    fn into_selection(self, command: &str) -> Result<Selection, ApiError> {
        let is_empty = self.topics.is_empty() && self.pattern.is_none() && self.partitions.is_empty();
        if is_empty || self.topics.iter().any(String::is_empty) {
            return Err(ApiError::bad_request(format!(
                "command `{command}` needs names in `topics`, `pattern` or `partitions`"
            )));
        }
        Ok(Selection {
            patterns: self.pattern.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<_, _>>()?,
            partitions: self
                .partitions
                .iter()
                .map(|partition| partition.parse::<NamedPartition>())
                .collect::<Result<_, _>>()?,
            topics: self.topics,
            ..Selection::default()
        })
    }
}

/// Whether they differ in no more than case and one letter that is added, missing, wrong or swapped with the next.
fn is_a_slip_away(key: &str, name: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let (mut key, mut name) = (key.as_bytes(), name.as_bytes());
    while let ([one, key_rest @ ..], [other, name_rest @ ..]) = (key, name)
        && one == other
    {
        (key, name) = (key_rest, name_rest);
    }
    while let ([key_rest @ .., one], [name_rest @ .., other]) = (key, name)
        && one == other
    {
        (key, name) = (key_rest, name_rest);
    }
    key.len().max(name.len()) <= 1 || matches!((key, name), ([a, b], [c, d]) if a == d && b == c)
}

/// The answer to a command that has nothing more to say.
pub fn done(command: &str) -> Value {
    json!({ "ok": true, "command": command })
}

fn describe(mut answer: Value, change: &Change) -> Value {
    let Selection { topics, patterns, partitions, .. } = &change.selection;
    answer["changed"] = change.changed.into();
    answer["topics"] = topics.clone().into();
    answer["patterns"] = patterns.iter().map(Pattern::as_str).collect();
    answer["partitions"] = partitions.iter().map(NamedPartition::to_string).collect();
    if !change.reasons.is_empty() {
        answer["reason"] = change.reasons.join("; ").into();
    }
    answer
}

impl From<Malformed> for ApiError {
    fn from(malformed: Malformed) -> Self {
        malformed.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Result<Command, String>> {
        Command::parse(text.as_bytes()).map(|parsed| parsed.map_err(|malformed| malformed.error.to_string()))
    }

    #[test]
    fn data_and_events_are_no_commands() {
        for text in ["ack", "[1]", r#"{"n":1}"#, r#"{"specversion":"1.0","next":"x"}"#, r#"{"data":{"ack":"a"}}"#] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_byte_order_mark_and_line_ends_change_nothing() {
        assert_eq!(parse("\u{feff}{ \"next\" : true }\r\n"), Some(Ok(Command::Next)));
    }

    #[test]
    fn a_malformed_command_names_its_fault() {
        for (text, fault) in [
            (r#"{"ack":7}"#, "as strings"),
            (r#"{"nack":"a","delay":-1}"#, "`delay`"),
            (r#"{"nack":"a","reason":"x"}"#, "one key"),
            (r#"{"reject":"a","reason":7}"#, "expected a string"),
            (r#"{"next":false}"#, "only `true`"),
            (r#"{"ack":"a","next":true}"#, "one key"),
            (r#"{"ack":"a","ack":"b"}"#, "comes twice"),
            (r#"{"ack":"a","ack":7}"#, "comes twice"),
            (r#"{"subscribe":{}}"#, "needs names"),
            (r#"{"subscribe":{"topic":"a"}}"#, "unknown field `topic`"),
            (r#"{"subscribe":{"partitions":["a"]}}"#, "partitions"),
        ] {
            let error = parse(text).unwrap().unwrap_err();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }
}
