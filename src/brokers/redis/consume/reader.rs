//! The waiting reads of one stream consumer, and how much each asks for.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use redis::{Cmd, Value};
use tokio::task::{JoinHandle, spawn_local};

use super::waiters::Waiters;
use crate::brokers::redis::entry::{EntryId, StreamEntry};
use crate::brokers::redis::session::{Session, parse};
use crate::brokers::{BrokerError, Interest};

/// Redis bounds an answer only in entries, so their number follows the size of the last ones.
const ANSWER_BYTES: usize = 1 << 20;
const FIRST_COUNT: usize = 4;
const MAX_COUNT: usize = 256;

pub struct BlockingReader {
    /// This consumer's own session.
    pub session: Rc<Session>,
    /// For what must not wait behind a read.
    pub shared: Rc<Session>,
    waiting: Waiting,
    prefetch: Option<usize>,
    fitting: Cell<usize>,
}

enum Waiting {
    /// On `session` itself, whose id it has if the user may ask for that.
    InRead { client_id: Option<i64> },
    /// In a cluster, where nothing waits on `session`.
    Apart(Waiters),
}

/// A read runs as a task, since [`crate::brokers::Consumer::fetch`] may be dropped at any point.
pub struct Reading<T>(JoinHandle<Result<T, BrokerError>>);

impl BlockingReader {
    pub async fn open(shared: &Rc<Session>, interest: &Interest) -> Result<Self, BrokerError> {
        let session = shared.for_consumer().await?;
        let (shared, waiting) = match &*session {
            Session::Server(connection) => {
                (shared, Waiting::InRead { client_id: connection.query(redis::cmd("CLIENT").arg("ID")).await.ok() })
            }
            Session::Cluster(router) => (&session, Waiting::Apart(Waiters::new(&router.topology))),
        };
        Ok(Self {
            shared: Rc::clone(shared),
            session,
            waiting,
            prefetch: interest.prefetch.map(|prefetch| prefetch as usize),
            fitting: Cell::new(FIRST_COUNT),
        })
    }

    /// How many entries to ask for, when the consumer has use for `wanted`.
    pub fn count(&self, wanted: usize) -> usize {
        self.prefetch.unwrap_or(wanted).min(self.fitting.get())
    }

    /// The entries after `last_ids`, for each stream that has any. If none has, it waits, but may still give none.
    pub async fn read(
        &self,
        streams: &[&str],
        last_ids: &[EntryId],
        count: usize,
        block: Duration,
    ) -> Result<Vec<(String, Vec<StreamEntry>)>, BrokerError> {
        let mut commands = redis::pipe();
        for (streams, last_ids) in self.session.together(streams).zip(self.session.together(last_ids)) {
            let block = matches!(self.waiting, Waiting::InRead { .. }).then_some(block);
            commands.add_command(xread(streams, last_ids, count, block));
        }
        let mut read: Vec<(String, Vec<StreamEntry>)> = Vec::new();
        for answer in self.session.send(commands).await? {
            for stream in parse::<Option<Vec<Value>>>(answer)?.into_iter().flatten() {
                read.push(parse(stream)?);
            }
        }
        self.measure(read.iter().flat_map(|(_, entries)| entries));
        if read.is_empty()
            && let Waiting::Apart(waiters) = &self.waiting
        {
            waiters.wait(streams, last_ids, block).await?;
        }
        Ok(read)
    }

    /// Resolves once a stream may have an entry after `last_ids`, or else after `block`.
    pub async fn wait(&self, streams: &[&str], last_ids: &[EntryId], block: Duration) -> Result<(), BrokerError> {
        match &self.waiting {
            Waiting::InRead { .. } => self.session.query(&mut xread(streams, last_ids, 1, Some(block))).await,
            Waiting::Apart(waiters) => waiters.wait(streams, last_ids, block).await,
        }
    }

    pub fn measure<'a>(&self, entries: impl Iterator<Item = &'a StreamEntry>) {
        let (count, bytes) = entries.fold((0, 1), |(count, bytes), entry| (count + 1, bytes + entry.size()));
        if count > 0 {
            self.fitting.set((ANSWER_BYTES * count / bytes).clamp(1, MAX_COUNT));
        }
    }

    /// Ends a waiting read early. For a user who may not do that, it ends at its own time limit.
    pub fn interrupt(&self) {
        match &self.waiting {
            Waiting::InRead { client_id: Some(client_id) } => {
                let mut commands = redis::pipe();
                // Redis 7 crashes if the client is held by a pause of writes, as in a `FAILOVER`. A transaction with
                // a script waits for the end of such a pause.
                commands.cmd("MULTI").cmd("EVAL").arg(("return", 0));
                commands.cmd("CLIENT").arg(("UNBLOCK", client_id)).cmd("EXEC");
                spawn_local(self.shared.send(commands));
            }
            Waiting::InRead { client_id: None } => {}
            Waiting::Apart(waiters) => waiters.interrupt(),
        }
    }
}

impl<T: 'static> Reading<T> {
    pub fn start(read: impl Future<Output = Result<T, BrokerError>> + 'static) -> Self {
        Self(spawn_local(read))
    }

    /// Cancel-safe, but not to be called again once it has resolved.
    pub async fn finish(&mut self) -> Result<T, BrokerError> {
        (&mut self.0).await.unwrap_or_else(|_| Err(BrokerError::Unavailable("a read from Redis failed".to_owned())))
    }
}

impl<T> Drop for Reading<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub fn xread(streams: &[&str], last_ids: &[EntryId], count: usize, block: Option<Duration>) -> Cmd {
    let mut command = redis::cmd("XREAD");
    command.arg("COUNT").arg(count).arg(block.map(|block| ("BLOCK", block.as_millis() as u64)));
    command.arg("STREAMS").arg(streams).arg(last_ids).take()
}
