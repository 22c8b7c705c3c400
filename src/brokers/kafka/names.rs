//! What Kafka allows in the names of topics and groups, and in a selection.

use crate::brokers::{InvalidOption, Selection};

/// Where the gateway records what each group has selected.
pub const GROUPS_TOPIC: &str = "__sluicegate_groups";

const MAX_NAME_BYTES: usize = 249;
const MAX_ID_BYTES: usize = 1024;

pub fn check_selection(selection: &Selection, in_group: bool) -> Result<(), InvalidOption> {
    if in_group && !selection.partitions.is_empty() {
        return Err(not_in_group("partitions"));
    }
    selection.topics.iter().try_for_each(|topic| check_name("topic", topic))?;
    selection.partitions.iter().try_for_each(|partition| check_name("partitions", &partition.topic))
}

pub fn not_in_group(option: &str) -> InvalidOption {
    InvalidOption::new(option, "cannot go with a `group` on kafka, where the group hands out the partitions")
}

/// Kafka's rule for the names of topics and of static members.
pub fn check_name(option: &str, name: &str) -> Result<(), InvalidOption> {
    if name == GROUPS_TOPIC {
        return Err(InvalidOption::new(option, format!("cannot be `{name}`, which the gateway keeps for itself")));
    }
    let legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if legal && name.len() <= MAX_NAME_BYTES && !matches!(name, "" | "." | "..") {
        return Ok(());
    }
    let reason = format!("must be a name of 1 to {MAX_NAME_BYTES} letters, digits, `.`, `_` and `-` on kafka");
    Err(InvalidOption::new(option, reason))
}

pub fn check_id(option: &str, id: &str) -> Result<(), InvalidOption> {
    // librdkafka drops leading blanks, which would make it the id of someone else.
    if (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) && !id.starts_with(' ') {
        return Ok(());
    }
    let reason = format!("must be 1 to {MAX_ID_BYTES} bytes with no control character or leading space on kafka");
    Err(InvalidOption::new(option, reason))
}
