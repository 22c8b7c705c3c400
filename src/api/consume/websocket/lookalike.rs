//! Raw data that a client would take for an error, a command's answer or a publish result.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

/// Each of the gateway's own frames is an object with one of these pairs of members. One member alone, such as
/// `error` or `published`, is common in users' data.
const NOTICES: [[&str; 2]; 3] = [["error_description", "error"], ["command", "ok"], ["details", "published"]];

pub fn reads_as_notice(text: &str) -> bool {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if !text.starts_with('{') || !(text.contains("\\u00") || NOTICES.iter().any(|[rare, _]| text.contains(rare))) {
        return false;
    }
    let members = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text);
    let has = |name: &&str| match &members {
        Ok(members) => members.contains_key(*name),
        // Other readers take more than this one does, such as `NaN` and lone surrogates.
        Err(_) => text.contains(&format!("\"{name}\"")) || text.contains("\\u00"),
    };
    NOTICES.iter().any(|pair| pair.iter().all(has))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_known_by_two_members_at_the_top_in_any_spelling() {
        for text in [
            r#" {"ok":true,"command":"commit"}"#,
            r#"{"error":"x","\u0065rror_description":"y"}"#,
            r#"{"published":true,"details":{},"n":NaN}"#,
        ] {
            assert!(reads_as_notice(text), "{text}");
        }
        for text in [
            r#"{"command":"restart"}"#,
            r#"{"id":1,"published":true,"title":"caf\u00e9"}"#,
            r#"{"log":{"error":"x","error_description":"y"}}"#,
            r#"[{"ok":true,"command":"commit"}]"#,
        ] {
            assert!(!reads_as_notice(text), "{text}");
        }
    }
}
