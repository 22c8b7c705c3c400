//! The thread that owns the queues and the disk. It takes all the commands that have come, then
//! syncs once for all of them.

mod command;
mod running;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::command::Done;
pub use self::command::{Command, Confirmation, Write, confirmed};
pub use self::running::Running;
use self::upkeep::Upkeep;
use super::hub::Hub;
use super::now_ms;
use super::queues::{Acknowledgement, Profile, Queues};
use super::store::StoreError;
use crate::brokers::BrokerError;

/// How often messages expire, and what nobody waits for is synced.
const TICK: Duration = Duration::from_millis(100);
/// These bound a turn, so that a flood of commands cannot put off its answers.
const TURN_BYTES: u64 = 4 << 20;
const TURN_COMMANDS: usize = 4096;

pub fn stopped() -> BrokerError {
    BrokerError::Unavailable("the embedded broker has stopped".to_owned())
}

struct Keeper {
    queues: Queues,
    hub: Arc<Mutex<Hub>>,
    upkeep: Upkeep,
    /// The writes of this turn, in the order of their admission.
    staged: Vec<Write>,
    staged_bytes: u64,
    /// Those who wait for the next commit without having a write in it.
    waiting: Vec<Done>,
    /// The groups that no commit holds yet.
    new_groups: Vec<Arc<Profile>>,
    wants_commit: bool,
}

impl Keeper {
    fn run(&mut self, commands: &Receiver<Command>) {
        let (mut next_tick, mut is_expiring, mut is_busy) = (Instant::now(), false, false);
        loop {
            let wait = if is_busy { Duration::ZERO } else { next_tick.saturating_duration_since(Instant::now()) };
            let first = commands.recv_timeout(wait).ok();
            for command in first.into_iter().chain(commands.try_iter()).take(TURN_COMMANDS) {
                if let Command::Stop = command {
                    return self.finish();
                }
                self.obey(command);
                if self.staged_bytes >= TURN_BYTES {
                    break;
                }
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.wants_commit = true;
                self.upkeep.compact(&mut self.queues);
                is_expiring = true;
            }
            is_expiring = is_expiring && self.attempt(Queues::expire);
            self.settle();
            let has_more = self.attempt(Queues::serve) || is_expiring;
            is_busy = has_more && !self.upkeep.is_resting();
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Write(write) => {
                self.staged_bytes += write.size();
                self.staged.push(write);
            }
            Command::AddGroup { profile, subscriptions, backfill, done } => {
                // Gives a verdict to everything in the backfill.
                self.settle();
                let id = profile.id;
                self.new_groups.push(Arc::clone(&profile));
                self.queues.add_group(profile, subscriptions);
                for past in backfill.into_iter().filter(|past| past.is_stored() == Some(true)) {
                    let since = past.block.label.time_ms;
                    self.queues.force(id, past.block, past.ttl_ms, since);
                }
                self.waiting.push(done);
            }
            Command::Commit(done) => self.waiting.push(done),
            Command::Join(member) => self.queues.join(member),
            Command::Want(want) => self.queues.want(want),
            Command::Ack(Acknowledgement { member, tags }) => self.queues.ack(member, &tags),
            Command::Nack(member, tags) => {
                self.queues.nack(member, &tags, now_ms());
                // Before the next delivery, so that a crash never takes back a count that was seen.
                self.wants_commit = true;
            }
            Command::Leave(member, done) => {
                // Its transaction may be staged, and must find the deliveries still open.
                if self.staged.iter().any(|write| write.acks.as_ref().is_some_and(|acks| acks.member == member)) {
                    self.settle();
                }
                self.queues.leave(member, now_ms());
                self.waiting.extend(done);
            }
            Command::Lag(queue, reply) => {
                self.settle();
                let _ = reply.send(self.queues.lag(queue));
            }
            Command::Stop => {}
        }
    }

    /// Says whether to go on with `work` at once. After an error it waits for the next turn.
    fn attempt(&mut self, work: fn(&mut Queues, i64) -> Result<bool, StoreError>) -> bool {
        work(&mut self.queues, now_ms()).inspect_err(|error| self.upkeep.note_failure(error)).unwrap_or(false)
    }

    /// Stores the staged writes, syncs if there is a reason to, and only then answers.
    fn settle(&mut self) {
        let (writes, now) = (std::mem::take(&mut self.staged), now_ms());
        let is_awaited = !self.waiting.is_empty() || writes.iter().any(|write| write.verdict.is_some());
        let is_wanted = std::mem::take(&mut self.wants_commit) || self.queues.store.is_congested();
        let must_commit = is_awaited || (is_wanted && !self.upkeep.is_resting());
        if writes.is_empty() && !must_commit {
            return;
        }

        let mut written = Vec::new();
        for write in &writes {
            let parcels = write.parcels.iter();
            written.extend(parcels.map(|parcel| (write.verdict.is_some(), self.queues.write(parcel, now))));
        }
        let acks: Vec<&Acknowledgement> = writes.iter().filter_map(|write| write.acks.as_ref()).collect();
        self.queues.write_acks(&acks);
        let committed = if must_commit { self.commit() } else { Ok(()) };

        for (must_sync, written) in written {
            if must_sync && committed.is_err() { self.queues.withdraw(written) } else { self.queues.accept(written) }
        }
        let (for_writes, for_others) = match committed {
            Ok(()) => {
                acks.iter().for_each(|acks| self.queues.ack(acks.member, &acks.tags));
                (Ok(()), Ok(()))
            }
            Err(error) => {
                self.queues.withdraw_acks(&acks);
                // The failed commit may have reached the disk. Only a commit of the withdrawal makes
                // it certain that it has not.
                match self.commit() {
                    Ok(()) => (Err(BrokerError::Refused(error.to_string())), Ok(())),
                    Err(again) => (Err(BrokerError::Unknown(error.to_string())), Err(again.into())),
                }
            }
        };
        if must_commit && for_others.is_ok() {
            self.new_groups.drain(..).for_each(|group| group.is_stored.store(true, Relaxed));
        }
        self.answer(writes, &for_writes);
        for done in self.waiting.drain(..) {
            let _ = done.send(for_others.clone());
        }
    }

    fn answer(&mut self, writes: Vec<Write>, synced: &Result<(), BrokerError>) {
        let room = self.upkeep.room(&self.queues);
        let mut hub = self.hub.lock();
        hub.report(std::mem::take(&mut self.staged_bytes), room);
        for write in &writes {
            if let Some(verdict) = &write.verdict {
                verdict.get_or_init(|| synced.is_ok());
            }
            write.topics.iter().for_each(|topic| hub.wake_readers(topic));
        }
        drop(hub);
        for write in writes {
            if let Some(done) = write.done {
                let _ = done.send(if write.verdict.is_some() { synced.clone() } else { Ok(()) });
            }
        }
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        if self.queues.store.disk().is_none() {
            return Ok(());
        }
        let moved = self.hub.lock().moved_offsets();
        moved.iter().for_each(|(topic, row)| self.queues.save_offset(*topic, row));
        let began = Instant::now();
        let committed = self.queues.store.commit();
        self.upkeep.note_commit(&committed, began.elapsed());
        committed
    }

    fn finish(&mut self) {
        self.settle();
        self.attempt(Queues::serve);
        if let Err(error) = self.commit() {
            tracing::error!(error = error.to_string(), "the last changes to the queues are not stored");
        }
    }
}

impl Drop for Keeper {
    /// After a panic too, nothing more may be taken that nobody would store.
    fn drop(&mut self) {
        self.hub.lock().stop();
    }
}
