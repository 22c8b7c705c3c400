//! What all shards share, behind one lock that is taken once for a batch. Nothing under it
//! encodes, decodes or touches the disk.

mod admission;
mod directory;
mod history;
mod limits;
mod readers;
mod topics;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;

use tokio::sync::oneshot;

pub use self::admission::{Published, Receipt, Submission};
use self::directory::Directory;
use self::history::History;
pub use self::history::{Past, Verdict};
use self::readers::Readers;
use self::topics::Topics;
use super::config::Config;
use super::keeper::{Command, Confirmation};
use super::queues::{MemberId, OffsetRow, QueueId, Restored};
use super::subscriptions::{Index, Subscriptions};
use crate::brokers::{BrokerError, Interest, InvalidOption, Start};

pub struct Hub {
    topics: Topics,
    history: History,
    readers: Readers,
    directory: Directory,
    /// Sending under the lock gives the queues the order of the history.
    keeper: Sender<Command>,
    has_disk: bool,
    max_memory_bytes: u64,
    /// How many more bytes the store can take, as the keeper last said.
    room: u64,
    /// Bytes that are admitted and that the keeper has not stored yet.
    unwritten: u64,
    has_stopped: bool,
    next_member: u64,
}

impl Hub {
    pub fn new(config: &Config, restored: Restored, keeper: Sender<Command>, has_disk: bool) -> Self {
        Self {
            topics: Topics::new(restored.offsets, config.max_topics),
            history: History::new(config.history_bytes),
            readers: Readers::default(),
            directory: Directory::new(config, restored.queues),
            keeper,
            has_disk,
            max_memory_bytes: config.max_memory_bytes,
            room: 0,
            unwritten: 0,
            has_stopped: false,
            next_member: 0,
        }
    }

    /// Joins the queue or group of `interest`. A new group comes with the confirmation that it is stored.
    pub fn join(&mut self, interest: &Interest) -> Result<(MemberId, Option<Confirmation>), BrokerError> {
        let (queue, confirmation) = match &interest.group {
            Some(group) => self.group(group, interest)?,
            None => {
                let name = interest.options.text("queue").unwrap_or_default();
                (self.queue(name).map_err(BrokerError::Refused)?, None)
            }
        };
        let member = MemberId { queue, number: self.next_member };
        self.next_member += 1;
        self.send(Command::Join(member));
        Ok((member, confirmation))
    }

    pub fn queue(&self, name: &str) -> Result<QueueId, String> {
        self.directory.find(name).map(|listing| listing.profile.id)
    }

    pub fn has_queued(&self) -> bool {
        self.directory.has_queued()
    }

    pub fn topic_names(&self) -> Vec<String> {
        self.topics.published().map(|topic| topic.name.to_string()).collect()
    }

    /// The offsets that have moved since the last call, by the number of their topic.
    pub fn moved_offsets(&mut self) -> Vec<(usize, OffsetRow)> {
        self.topics.take_moved()
    }

    /// The keeper's report: it is done with `written` bytes, and the store has this much room.
    pub fn report(&mut self, written: u64, room: u64) {
        self.unwritten -= written;
        self.room = room;
    }

    /// Refuses every publish from now on. The keeper stops once it has done what came before.
    pub fn stop(&mut self) {
        self.has_stopped = true;
        self.send(Command::Stop);
    }

    fn group(&mut self, name: &str, interest: &Interest) -> Result<(QueueId, Option<Confirmation>), BrokerError> {
        let subscriptions = Subscriptions::of(&interest.selection);
        match self.directory.find(name) {
            Ok(listing) if subscriptions.is_empty() || subscriptions == listing.subscriptions => {
                let (done, confirmation) = (!listing.profile.is_stored.load(Relaxed)).then(oneshot::channel).unzip();
                if let Some(done) = done {
                    self.send(Command::Commit(done));
                }
                return Ok((listing.profile.id, confirmation));
            }
            Ok(_) => {
                let reason = "names a queue of the embedded broker that is subscribed to other topics; \
                              ask for the same ones, or read it with `queue`";
                return Err(InvalidOption::new("group", reason).into());
            }
            Err(_) if subscriptions.is_empty() => {
                return Err(InvalidOption::new("topic", "is required to make a group on the embedded broker").into());
            }
            Err(_) => {}
        }
        let backfill = self.backfill(&Index::of(&interest.selection), &interest.start)?;
        let bytes = backfill.iter().map(|past| past.block.records.size()).sum();
        self.check_room(bytes).map_err(BrokerError::Refused)?;
        let profile = self.directory.add_group(name, &interest.selection)?;
        let (id, (done, confirmation)) = (profile.id, oneshot::channel());
        self.send(Command::AddGroup { profile, subscriptions, backfill, done });
        Ok((id, Some(confirmation)))
    }

    fn backfill(&self, wanted: &Index, start: &Start) -> Result<Vec<Past>, BrokerError> {
        let (from, floor) = self.history.locate(start, wanted, &self.topics)?;
        let matching = self.history.since(from).filter(|past| wanted.matches(&past.block.label.topic));
        Ok(matching.filter_map(|past| past.cut(from, floor, usize::MAX)).collect())
    }

    fn store_room(&self) -> u64 {
        if self.has_stopped { 0 } else { self.room.saturating_sub(self.unwritten) }
    }

    fn check_room(&self, bytes: u64) -> Result<(), String> {
        if bytes > self.store_room() { Err(self.out_of_room()) } else { Ok(()) }
    }

    fn out_of_room(&self) -> String {
        match (self.has_stopped, self.has_disk) {
            (true, _) => super::keeper::stopped().to_string(),
            (_, true) => {
                "the embedded broker's disk is full or failing; free some space, or read its queues".to_owned()
            }
            (_, false) => "the embedded broker's queues have reached `max_memory_bytes`; read them, \
                           or give it a data directory"
                .to_owned(),
        }
    }

    fn send(&self, command: Command) {
        // A keeper that is gone drops the replies, which tells whoever waits.
        let _ = self.keeper.send(command);
    }
}
