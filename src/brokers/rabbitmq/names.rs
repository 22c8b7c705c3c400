//! The names that RabbitMQ can be told.

use lapin::types::{ShortString, is_sendable_short_string};

use crate::brokers::InvalidOption;

/// Continues a sentence about a text that [`short`] refuses.
pub const NAME_RULE: &str = "must be at most 255 bytes, with no NUL, on rabbitmq";
/// RabbitMQ decodes the rest of such a name, and closes the whole connection if that is malformed.
const DIRECT_REPLY_PREFIX: &str = "amq.rabbitmq.reply-to.";

/// lapin's own conversion panics on a long text.
pub fn short(text: impl Into<String>) -> Option<ShortString> {
    let text = text.into();
    is_sendable_short_string(&text).then(|| text.into())
}

pub fn short_option(option: &str, text: &str) -> Result<ShortString, InvalidOption> {
    short(text).ok_or_else(|| InvalidOption::new(option, NAME_RULE))
}

pub fn queue_name(option: &str, text: &str) -> Result<ShortString, InvalidOption> {
    if text.starts_with(DIRECT_REPLY_PREFIX) {
        let reason =
            format!("cannot start with `{DIRECT_REPLY_PREFIX}` on rabbitmq: a direct reply address is no queue");
        return Err(InvalidOption::new(option, reason));
    }
    short_option(option, text)
}
