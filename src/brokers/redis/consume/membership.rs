//! A group's own record on a stream: its creation, its position and its list of members.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redis::Value;
use uuid::Uuid;

use super::place::Place;
use crate::brokers::redis::info::{Extent, GroupState, Record};
use crate::brokers::redis::session::{Session, refusal};
use crate::brokers::{BrokerError, Start};

const NAMELESS: &str = "sluicegate-";

/// `XGROUP DELCONSUMER` discards pending entries, so nothing may come between the look and the removal.
const REMOVE_IF_EMPTY: &str = "
if #redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, ARGV[2]) == 0 then
  redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], ARGV[2])
end";

/// Moving a group that another member has just read on would deliver those entries twice.
const MOVE_IF_UNMOVED: &str = "
redis.setresp(3)
for _, group in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  if group.map['name'] == ARGV[1] and group.map['last-delivered-id'] == ARGV[2] then
    redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], ARGV[3], 'ENTRIESREAD', ARGV[4])
  end
end";

pub fn nameless_member() -> String {
    format!("{NAMELESS}{}", Uuid::new_v4().simple())
}

/// Creates the group at `start`, and the stream, unless they exist.
pub async fn create(session: &Rc<Session>, stream: &Arc<str>, group: &str, start: &Start) -> Result<(), BrokerError> {
    if GroupState::of(session, stream, group).await?.is_some() {
        return Ok(());
    }
    let extent = Extent::of(session, stream).await?;
    let place = Place::at(start, stream, &extent)?;
    let mut commands = redis::pipe();
    commands.cmd("XGROUP").arg("CREATE").arg(&**stream).arg(group).arg(place.next.previous()).arg("MKSTREAM");
    // Only at either end is the count exact.
    if place.next == extent.first || place.next == extent.end {
        commands.arg("ENTRIESREAD").arg(place.behind);
    }
    match session.send(commands).await?.pop() {
        Some(Value::ServerError(error)) if error.code() != "BUSYGROUP" => Err(refusal(&error)),
        _ => Ok(()),
    }
}

/// Fails if entries were trimmed before the group had read them, and then moves the group to the
/// oldest entry, so that the loss is told once and the next call can go on.
pub async fn check_position(session: &Rc<Session>, stream: &str, group: &str) -> Result<(), BrokerError> {
    // This spares an idle group the extent, whose answer holds two whole entries.
    if GroupState::of(session, stream, group).await?.is_none_or(|state| state.unread == Some(0)) {
        return Ok(());
    }
    // In this order, other members' reading in between cannot look like a loss.
    let extent = Extent::of(session, stream).await?;
    let Some(GroupState { next, read: Some(behind), .. }) = GroupState::of(session, stream, group).await? else {
        return Ok(());
    };
    let checked = Place { next, behind }.check(stream, &extent);
    if checked.is_err() {
        let mut command = redis::cmd("EVAL");
        command.arg(MOVE_IF_UNMOVED).arg(1).arg(stream).arg(group).arg(next.previous());
        session.query::<()>(command.arg(extent.first.previous()).arg(extent.removed())).await?;
    }
    checked
}

/// Takes a member off the group's list, if the gateway made up its name and it has nothing pending.
pub async fn forget(session: &Rc<Session>, stream: &str, group: &str, member: &[u8]) -> Result<(), BrokerError> {
    let made_up = member.strip_prefix(NAMELESS.as_bytes()).is_some_and(|rest| Uuid::try_parse_ascii(rest).is_ok());
    if !made_up {
        return Ok(());
    }
    session.query(redis::cmd("EVAL").arg(REMOVE_IF_EMPTY).arg(1).arg(stream).arg(group).arg(member)).await
}

/// Forgets the members that a gateway left behind when it crashed.
pub async fn forget_idle(session: &Rc<Session>, stream: &str, group: &str, idle: Duration) -> Result<(), BrokerError> {
    let members: Vec<Record> = session.query(redis::cmd("XINFO").arg("CONSUMERS").arg(stream).arg(group)).await?;
    for mut member in members {
        if Duration::from_millis(member.take("idle")?) > idle {
            forget(session, stream, group, &member.take::<Vec<u8>>("name")?).await?;
        }
    }
    Ok(())
}
