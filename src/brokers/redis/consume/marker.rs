//! A key beside the stream, which says that a group has been on it.
//!
//! Redis deletes a group with its stream. Without the key such a group would pass for new, start
//! at the end of the stream that was made again, and skip what that holds.

use std::rc::Rc;
use std::time::Duration;

use crate::brokers::BrokerError;
use crate::brokers::redis::session::Session;

/// It expires, or every short-lived stream would leave a key behind for good.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// How often a member that stays says so.
pub const REFRESH_PERIOD: Duration = Duration::from_secs(3600);
const REPORTED: &str = "deletion reported";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Absent,
    Joined,
    /// A member has been told that the group is gone.
    DeletionReported,
}

impl Marker {
    pub async fn read(session: &Rc<Session>, stream: &str, group: &str) -> Result<Self, BrokerError> {
        Ok(match session.query::<Option<Vec<u8>>>(redis::cmd("GET").arg(key(stream, group))).await {
            Err(error @ BrokerError::Unavailable(_)) => return Err(error),
            Ok(None) | Err(_) => Self::Absent,
            Ok(Some(value)) if value == REPORTED.as_bytes() => Self::DeletionReported,
            Ok(Some(_)) => Self::Joined,
        })
    }

    /// A refusal does not stop the group: its user may have rights to the stream alone, or Redis be out of memory.
    pub async fn write(self, session: &Rc<Session>, stream: &str, group: &str) {
        let (key, value) = (key(stream, group), if self == Self::DeletionReported { REPORTED } else { "joined" });
        let mut command = redis::cmd("SET");
        // With `GET`, a key of another type is left alone.
        command.arg(&key).arg(value).arg("EX").arg(LIFETIME.as_secs()).arg("GET");
        if let Err(error) = session.query::<()>(&mut command).await {
            tracing::warn!(key, %error, "cannot mark a group; if its stream is deleted, it will pass for a new group");
        }
    }
}

/// It starts with the stream's name, so that the usual key patterns of access rules cover it.
fn key(stream: &str, group: &str) -> String {
    format!("{stream}:sluicegate-group:{group}")
}
