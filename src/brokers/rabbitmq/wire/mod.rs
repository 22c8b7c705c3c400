//! Connections and channels, and what lapin needs around it to be shared safely.

mod pool;
mod repair;
mod transport;

use std::time::Duration;

use lapin::ErrorKind;
use lapin::protocol::AMQPErrorKind;
use lapin::types::{ShortString, is_sendable_short_string};

pub use self::pool::{Lease, Pool};
use crate::brokers::{BrokerError, InvalidOption};

/// How long RabbitMQ may take over any answer.
pub const PATIENCE: Duration = Duration::from_secs(30);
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

/// Awaits one of lapin's calls, which have no time limit of their own.
pub async fn ask<T>(call: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
    let late = |_| BrokerError::Unavailable("RabbitMQ did not answer in time".to_owned());
    tokio::time::timeout(PATIENCE, call).await.map_err(late)?.map_err(|error| failure(&error))
}

pub fn failure(error: &lapin::Error) -> BrokerError {
    match error.kind() {
        ErrorKind::ProtocolError(error) if matches!(error.kind(), AMQPErrorKind::Soft(_)) => {
            BrokerError::Refused(format!("RabbitMQ refused: {}", error.get_message()))
        }
        ErrorKind::ProtocolError(error) => {
            BrokerError::Unavailable(format!("RabbitMQ closed the connection: {}", error.get_message()))
        }
        _ => BrokerError::Unavailable(format!("the link to RabbitMQ failed: {error}")),
    }
}
