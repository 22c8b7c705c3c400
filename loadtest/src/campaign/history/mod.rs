//! What happened in a run, as its clients saw it.

mod deeds;
mod workers;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

pub use self::deeds::{Deed, Transport, Way};
pub use self::workers::{Copies, Job, Jobs, Letter, Output, Poll, Pushed, Transaction};
pub use super::fault::{Fault, FaultKind};

/// Milliseconds since the run began.
pub type Ms = u32;
/// An event's index in [`History::sent`], from which its id and its data follow.
pub type Number = usize;
/// The numbers by which a broker names a place in a topic, such as a partition and an offset.
pub type Position = [u64; 3];
/// The low halves of a [`Position`], which tell two apart in less memory.
pub type Place = [u32; 3];

/// The other topic has no such queue, so only the history keeps its events once the groups have read them.
pub const QUEUED_TOPIC: usize = 0;

/// It takes about 300 bytes for each event.
#[derive(Default)]
pub struct History {
    pub sent: Vec<Sent>,
    /// Result lines beyond the events of their request.
    pub surplus_results: usize,
    /// The events of each request with `transaction=true`.
    pub atomic: Vec<Vec<Number>>,
    /// What the broker held after healing, in its own order.
    pub log: Vec<Sighting>,
    /// What the embedded broker's queue on the topic [`QUEUED_TOPIC`] held then. `log` is its history.
    pub queued: Option<Vec<Sighting>>,
    /// What the reader without a group got. A new span begins wherever it could not resume.
    pub spans: Vec<Vec<Sighting>>,
    /// Likewise for the reader with a filter.
    pub filtered: Vec<Vec<Sighting>>,
    pub passive: Vec<Sighting>,
    /// What the passive group asked for.
    pub delivery: Delivery,
    /// When a stream of the passive group ended other than in good order.
    pub cuts: Vec<Ms>,
    pub acking: Vec<Sighting>,
    /// Every acknowledgement that a member began to send.
    pub acks: Vec<Number>,
    /// Where there are transactions.
    pub copies: Option<Copies>,
    /// Each read of the consumer instance that brought records, where there are instances.
    pub polls: Option<Vec<Poll>>,
    /// All that the run must get done on its broker, and how often it has.
    pub deeds: BTreeMap<Deed, usize>,
    pub changing: Changing,
    pub jobs: Jobs,
    pub faults: Vec<Fault>,
    pub healed_at: Ms,
    /// For each gateway, when the last event was sent that it stored outside a transaction.
    pub last_stored: Vec<Ms>,
    /// When every kind of client had handled an event sent after healing, or the wait for that ended.
    pub recovered_at: Ms,
    /// A run that stored fewer events than this has shown nothing.
    pub least_stored: usize,
    /// Once a second until healing, of each gateway process that there has been.
    pub usage: Vec<Vec<Usage>>,
    /// Each gateway without clients, before the run and after it.
    pub idle: Vec<[Handles; 2]>,
    /// What gateways and brokers still held for clients after all had left.
    pub held: Vec<String>,
}

/// The topic that the changes of life befall. Its events have numbers of their own.
#[derive(Default)]
pub struct Changing {
    pub posted: Vec<Posted>,
    pub readings: BTreeMap<Role, Reading>,
    pub removals: Vec<Removal>,
}

#[derive(Clone, Copy)]
pub struct Posted {
    pub at: Ms,
    /// When its result said that it was stored.
    pub stored_at: Option<Ms>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The only member of an acknowledging group.
    Worker,
    /// Resumes by its token.
    Reader,
}

#[derive(Default)]
pub struct Reading {
    pub seen: BTreeSet<Number>,
    /// When it was told that it had missed events.
    pub notices: Vec<Ms>,
    /// No earlier event is owed to it. It spares the checker, which runs before each change, a scan of them all.
    pub owed_from: Cell<Number>,
}

/// The topic was trimmed, or deleted and made again.
#[derive(Clone, Copy)]
pub struct Removal {
    pub from: Ms,
    pub to: Ms,
    /// No earlier event outlived it.
    pub is_total: bool,
    /// The group's place in the topic went too, which was the only record of what it had not read.
    pub erases_group: bool,
}

#[derive(Clone, Copy)]
pub struct Sent {
    /// Beyond those that the witness reads come the late topics.
    pub topic: usize,
    /// A key belongs to one publisher and one topic, so its events are numbered in the order sent.
    pub key: usize,
    pub at: Ms,
    pub form: Form,
    pub way: Way,
    /// In its request, from 1.
    pub line: u32,
    pub answer: Answer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Valid,
    Invalid,
    /// The publisher vanished before the line's end.
    Fragment,
}

#[derive(Clone, Copy, Default)]
pub struct Answer {
    pub fate: Fate,
    /// The event that the result's `id` names.
    pub number: Option<u32>,
    pub line: Option<u32>,
    pub position: Option<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    Stored,
    Refused,
    /// `maybe_published`, or the connection broke first.
    #[default]
    Unknown,
    /// The response was complete, and had no line for it.
    Omitted,
}

/// One event as a reader got it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    pub number: Option<Number>,
    /// Its data and attributes are those of the event of that number.
    pub is_intact: bool,
    /// None if it came from a topic that the run does not use.
    pub topic: Option<u8>,
    pub position: Option<Place>,
    pub at: Ms,
}

#[derive(Clone, Copy)]
pub struct Usage {
    /// In bytes.
    pub resident: u64,
    pub threads: u64,
    pub descriptors: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Handles {
    pub threads: usize,
    pub sockets: usize,
}

/// What `docs/delivery.md` and the broker's own page declare.
#[derive(Clone, Copy)]
pub struct Guarantees {
    pub keeping: Keeping,
    /// A reader without a group can resume where it left.
    pub has_tokens: bool,
    /// All readers are served from one copy, so an event of unknown fate reaches all or none.
    pub has_one_copy: bool,
    /// One member's coming or going can repeat the last events of another.
    pub rebalances_repeat: bool,
    /// An idempotency key is checked in one step with the write.
    pub keeps_keys: bool,
    /// A failover can take back an event of unknown fate, even one that readers have seen.
    pub loses_unconfirmed: bool,
    /// Threads and sockets that a gateway may open at first use and then keep.
    pub lazy_handles: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Delivery {
    /// May lose what is on its way to a stream that is cut, and repeats nothing without a fault
    #[default]
    AtMostOnce,
    /// A group's default. Its members read each stream to the end, so they may lose nothing
    AtLeastOnce,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    /// Direct messaging: no log, no groups and no tokens.
    Nothing,
    /// Only groups keep events: there is no log, and there are no tokens.
    Queues,
    Everything,
}

impl Changing {
    pub fn reading(&mut self, role: Role) -> &mut Reading {
        self.readings.entry(role).or_default()
    }

    /// Those who have not got an event that was sent after `time`.
    pub fn behind(&self, time: Ms) -> impl Iterator<Item = Role> {
        let first = self.posted.partition_point(|posted| posted.at <= time);
        self.readings.iter().filter(move |(_, reading)| reading.seen.last() < Some(&first)).map(|(&role, _)| role)
    }
}

impl History {
    pub fn count(&self, fate: Fate) -> usize {
        self.sent.iter().filter(|sent| sent.answer.fate == fate).count()
    }

    /// Whether an event was sent and stored after the last fault of this kind.
    pub fn has_stored_since(&self, kind: FaultKind) -> bool {
        let since = self.faults.iter().rfind(|fault| fault.kind == kind).map_or(0, |fault| fault.to);
        self.sent.iter().rev().take_while(|sent| sent.at >= since).any(|sent| sent.answer.fate == Fate::Stored)
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &Sighting> {
        let followed = self.spans.iter().chain(&self.filtered).flatten();
        followed.chain(&self.passive).chain(&self.acking).chain(self.polled())
    }

    pub fn polled(&self) -> impl Iterator<Item = &Sighting> {
        self.polls.iter().flatten().flat_map(|poll| &poll.records)
    }

    /// It counts only if the run expects it.
    pub fn did(&mut self, deed: Deed, times: usize) {
        self.deeds.entry(deed).and_modify(|count| *count += times);
    }

    pub fn undone(&self) -> impl Iterator<Item = Deed> {
        self.deeds.iter().filter(|(_, count)| **count == 0).map(|(&deed, _)| deed)
    }

    /// The sightings of events that were sent, each with its number.
    pub fn known<'a>(
        &'a self,
        sightings: impl IntoIterator<Item = &'a Sighting>,
    ) -> impl Iterator<Item = (Number, &'a Sighting)> {
        sightings.into_iter().filter_map(|seen| Some((seen.number.filter(|&number| number < self.sent.len())?, seen)))
    }

    /// For each event, whether it is among the sightings.
    pub fn marks<'a>(&'a self, sightings: impl IntoIterator<Item = &'a Sighting>) -> Vec<bool> {
        let mut marks = vec![false; self.sent.len()];
        self.known(sightings).for_each(|(number, _)| marks[number] = true);
        marks
    }
}
