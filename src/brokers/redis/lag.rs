//! How far a group is behind: its pending entries, and those that no member has read.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::entry::{Entry, EntryId};
use super::info::{Extent, GroupState};
use super::session::Session;
use crate::brokers::{BrokerError, Lag};

const PAGE: usize = 256;

/// On `stream`, or else on every stream that has the group.
pub async fn measure(session: &Rc<Session>, group: &str, stream: Option<&str>) -> Result<Vec<Lag>, BrokerError> {
    let streams = match stream {
        Some(stream) => BTreeSet::from([stream.to_owned()]),
        None => all_streams(session).await?,
    };
    let mut lags = Vec::new();
    for topic in streams {
        if let Some(state) = GroupState::of(session, &topic, group).await? {
            let lag = state.pending + unread(session, &topic, &state).await?;
            lags.push(Lag { topic, partition: None, lag });
        }
    }
    if lags.is_empty() {
        let place = stream.map_or_else(|| "any stream".to_owned(), |stream| format!("the stream `{stream}`"));
        return Err(BrokerError::Refused(format!("there is no group `{group}` on {place}")));
    }
    Ok(lags)
}

/// Redis's own figure takes in trimmed entries, and is missing after deletions and for a group that
/// was created in the middle of a stream.
async fn unread(session: &Rc<Session>, stream: &str, state: &GroupState) -> Result<u64, BrokerError> {
    let extent = Extent::of(session, stream).await?;
    match state.unread {
        _ if state.next >= extent.end => Ok(0),
        _ if state.next <= extent.first => Ok(extent.length),
        Some(unread) if unread < extent.length => Ok(unread),
        _ => count(session, stream, state.next, extent.end.previous()).await,
    }
}

async fn count(session: &Rc<Session>, stream: &str, mut from: EntryId, to: EntryId) -> Result<u64, BrokerError> {
    let mut count = 0;
    loop {
        let page: Vec<Entry> =
            session.query(redis::cmd("XRANGE").arg(stream).arg(from).arg(to).arg("COUNT").arg(PAGE)).await?;
        count += page.len() as u64;
        match page.last() {
            Some(last) if last.id < to => from = last.id.next(),
            _ => return Ok(count),
        }
    }
}

async fn all_streams(session: &Rc<Session>) -> Result<BTreeSet<String>, BrokerError> {
    let mut streams = BTreeSet::new();
    let mut cursor = 0;
    loop {
        let (next, keys): (u64, Vec<Vec<u8>>) =
            session.query(redis::cmd("SCAN").arg(cursor).arg("COUNT").arg(1000).arg("TYPE").arg("stream")).await?;
        streams.extend(keys.into_iter().filter_map(|key| String::from_utf8(key).ok()));
        if next == 0 {
            return Ok(streams);
        }
        cursor = next;
    }
}
