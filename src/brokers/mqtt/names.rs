//! What MQTT allows in topics, filters and other strings. A broker hangs up on anything else, and
//! with that on every caller who shares the connection.

use std::collections::BTreeSet;

use crate::brokers::{InvalidOption, Selection};

/// The length of a string is written in two bytes.
pub const MAX_BYTES: usize = u16::MAX as usize;
/// Mosquitto's limit, which no broker announces.
const MAX_LEVELS: usize = 200;
const SHARED: &str = "$share/";

/// The error continues a sentence about the text.
pub fn check_text(text: &str) -> Result<(), &'static str> {
    let is_noncharacter = |code: u32| (0xFDD0..=0xFDEF).contains(&code) || code & 0xFFFE == 0xFFFE;
    if text.len() > MAX_BYTES {
        Err("is longer than the 65,535 bytes that mqtt allows")
    } else if text.chars().any(|character| character.is_control() || is_noncharacter(character.into())) {
        Err("has a control character or a noncharacter, which mqtt forbids")
    } else {
        Ok(())
    }
}

pub fn check_topic(topic: &str) -> Result<(), InvalidOption> {
    check_name(topic)?;
    if topic.contains(['+', '#']) {
        return Err(InvalidOption::new("topic", "cannot have the wildcards `+` and `#` when publishing to mqtt"));
    }
    if topic.starts_with("$share") || topic.starts_with("$SYS") {
        return Err(InvalidOption::new("topic", "is reserved for the mqtt broker itself"));
    }
    Ok(())
}

/// The filters to subscribe with.
pub fn filters(selection: &Selection, group: Option<&str>) -> Result<BTreeSet<String>, InvalidOption> {
    if let Some(group) = group {
        check_text(group).map_err(|reason| InvalidOption::new("group", reason))?;
        if group.contains(['/', '+', '#']) {
            return Err(InvalidOption::new("group", "cannot have `/`, `+` or `#` on mqtt"));
        }
    }
    let filter = |topic: &String| {
        if !rumqttc::valid_filter(topic) {
            let rule = "is no mqtt filter: `+` stands for one whole level, and `#` for the whole last one";
            return Err(InvalidOption::new("topic", rule));
        }
        if topic.starts_with(SHARED) {
            return Err(InvalidOption::new("topic", "cannot start with `$share/`; on mqtt, `group` does that"));
        }
        let filter = group.map_or_else(|| topic.clone(), |group| format!("{SHARED}{group}/{topic}"));
        check_name(&filter).map(|()| filter)
    };
    selection.topics.iter().map(filter).collect()
}

/// What follows `$share/<group>/`, or else the whole filter.
pub fn unshared(filter: &str) -> &str {
    filter.strip_prefix(SHARED).and_then(|rest| rest.split_once('/')).map_or(filter, |(_, filter)| filter)
}

fn check_name(name: &str) -> Result<(), InvalidOption> {
    check_text(name).map_err(|reason| InvalidOption::new("topic", reason))?;
    if name.is_empty() || name.split('/').count() > MAX_LEVELS {
        return Err(InvalidOption::new("topic", format!("must have from 1 to {MAX_LEVELS} levels on mqtt")));
    }
    Ok(())
}
