//! Puts a consumer on one log, at the place asked for.

use std::rc::{Rc, Weak};

use pulsar::SubType;
use pulsar::proto::command_subscribe::InitialPosition;
use pulsar::proto::{CommandGetLastMessageId, CommandSeek, CommandSubscribe};

use super::super::topic::Log;
use super::super::wire::{EntryId, Fault, Handle, Traffic, command, retry};
use super::Terms;
use super::cursor::{self, EARLIEST};
use super::reader::Reader;
use crate::brokers::Cursor;

#[derive(Clone)]
pub struct Target {
    pub terms: Rc<Terms>,
    pub log: Log,
    /// A topic that came in by a pattern is not made again when it is deleted.
    pub may_create: bool,
}

/// Where reading begins on one log, unless a group has a position there.
#[derive(Clone, Copy)]
pub enum Begin {
    Latest,
    At(Cursor),
    /// Epoch milliseconds.
    Time(u64),
}

/// Later names sort later, so that a member who joins a failover group tends to stand by.
pub fn unique_name() -> String {
    format!("sluicegate-{:x}-{:08x}", chrono::Utc::now().timestamp_millis(), rand::random::<u32>())
}

impl Target {
    /// Gives the consumer and, without a group, the point from which the broker will send.
    pub async fn begin(&self, begin: Begin, reader: &Weak<Reader>) -> Result<(Handle, Cursor), Fault> {
        let from = match begin {
            Begin::Latest => None,
            Begin::At(cursor) => Some(cursor),
            Begin::Time(time) => {
                let (oldest, found) = self.locate(time).await?;
                if self.terms.group.is_some() && found > oldest {
                    self.move_new_group(oldest, time).await?;
                }
                Some(found)
            }
        };
        let handle = self.attach(from, reader).await?;
        let stands = if self.terms.group.is_some() { EARLIEST } else { position(&handle).await? };
        Ok((still_open(handle)?, stands))
    }

    /// `None` is the end of the log. A group goes by its own position, and a new one starts at either end.
    pub async fn attach(&self, from: Option<Cursor>, reader: &Weak<Reader>) -> Result<Handle, Fault> {
        let subscribe = match &self.terms.group {
            Some(group) => CommandSubscribe {
                subscription: group.name.clone(),
                sub_type: group.kind.into(),
                initial_position: from.map(|_| InitialPosition::Earliest.into()),
                ..CommandSubscribe::default()
            },
            None => private(unique_name(), from),
        };
        self.subscribe(subscribe, reader).await
    }

    /// The oldest point of the log, and the point before its first message of this time or later.
    ///
    /// A seek ends the consumer and keeps its cursor, which a second consumer reads and then frees.
    pub async fn locate(&self, time: u64) -> Result<(Cursor, Cursor), Fault> {
        let probe = private(unique_name(), Some(EARLIEST));
        let seeker = self.subscribe(probe.clone(), &Weak::new()).await?;
        let oldest = position(&seeker).await?;
        seek(seeker, time).await?;
        let nobody = Weak::new();
        let finder = retry(|| self.subscribe(probe.clone(), &nobody)).await?;
        let found = position(&finder).await?;
        finder.close().await;
        Ok((oldest, found))
    }

    /// The protocol does not tell a new group from one that stands before all that is kept.
    async fn move_new_group(&self, oldest: Cursor, time: u64) -> Result<(), Fault> {
        let member = self.attach(Some(EARLIEST), &Weak::new()).await?;
        if position(&member).await? <= oldest {
            return seek(member, time).await;
        }
        member.close().await;
        Ok(())
    }

    async fn subscribe(&self, subscribe: CommandSubscribe, reader: &Weak<Reader>) -> Result<Handle, Fault> {
        let connection = self.terms.cluster.owner(&self.log, Traffic::Consuming).await?;
        let handle = connection.register(reader.clone(), Traffic::Consuming);
        let complete = |request_id| CommandSubscribe {
            topic: self.log.full_name(),
            consumer_id: handle.id,
            request_id,
            consumer_name: Some(self.terms.consumer_name.clone()),
            force_topic_creation: Some(self.may_create),
            ..subscribe
        };
        handle.connection.request(|id| command!(Subscribe, subscribe: complete(id))).await?;
        still_open(handle)
    }
}

/// A subscription that the broker forgets with its consumer. It sends the whole entry that `from` is in.
fn private(name: String, from: Option<Cursor>) -> CommandSubscribe {
    CommandSubscribe {
        subscription: name,
        sub_type: SubType::Exclusive.into(),
        durable: Some(false),
        initial_position: (from == Some(EARLIEST)).then_some(InitialPosition::Earliest.into()),
        start_message_id: from.filter(|&from| from != EARLIEST).map(|from| cursor::entry_at(from).into()),
        ..CommandSubscribe::default()
    }
}

/// Where the subscription stands. Unlike the last message's id, this does not move with new messages.
async fn position(handle: &Handle) -> Result<Cursor, Fault> {
    let ask = |request_id| CommandGetLastMessageId { consumer_id: handle.id, request_id };
    let answer = handle.connection.request(|id| command!(GetLastMessageId, get_last_message_id: ask(id))).await;
    let answer = answer.map_err(|fault| if handle.is_open() { fault } else { closed() })?;
    let id = answer.get_last_message_id_response.and_then(|answer| answer.consumer_mark_delete_position);
    Ok(cursor::after(EntryId::from(&id.ok_or_else(Fault::unexpected)?)))
}

async fn seek(handle: Handle, time: u64) -> Result<(), Fault> {
    let seek = |request_id| {
        let message_publish_time = Some(time);
        command!(Seek, seek: CommandSeek { consumer_id: handle.id, request_id, message_id: None, message_publish_time })
    };
    // The broker gives no code for a seek that met another member's, which is worth a second try.
    handle.connection.request(seek).await.map(drop).map_err(|fault| Fault::Link(fault.to_string()))
}

fn still_open(handle: Handle) -> Result<Handle, Fault> {
    if handle.is_open() { Ok(handle) } else { Err(closed()) }
}

fn closed() -> Fault {
    Fault::Link("pulsar closed the consumer as soon as it was made".to_owned())
}
