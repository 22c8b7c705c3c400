//! Whether every event came, once and in order.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::tag::Tag;

/// After this long without an event, those still missing are lost.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long to go on reading after the last event, in case it comes again.
pub const AFTERMATH: Duration = Duration::from_millis(150);

/// The events of one run: `each` from every writer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Expected {
    pub run: u32,
    pub writers: u32,
    pub each: u32,
}

/// Holds one bit for each event.
pub struct Checker {
    expected: Expected,
    writers: Vec<Writer>,
    distinct: u64,
    /// How many must come, and how many of those have not.
    owed: u64,
    missing: u64,
    repeated: u64,
    out_of_order: u64,
    never_sent: u64,
}

#[derive(Clone)]
struct Writer {
    seen: Vec<u64>,
    /// Events from this sequence number on may or may not come.
    owed: u32,
    /// The highest sequence number on each lane, sorted by lane.
    highest: Vec<(u64, u32)>,
}

/// Notices that a count has stopped rising.
pub struct Progress {
    count: u64,
    since: Instant,
}

impl Expected {
    pub fn total(self) -> u64 {
        u64::from(self.writers) * u64::from(self.each)
    }

    /// One writer's requests: the index of each one's topic, its first event and how many it has.
    /// The writers start evenly apart among the topics, so that few requests reach them all.
    pub fn requests(self, writer: u32, batch: u32, topics: usize) -> impl Iterator<Item = (usize, Tag, u32)> {
        let first_topic = writer as usize * topics.div_ceil(self.writers as usize);
        (first_topic..).zip((0..self.each).step_by(batch as usize)).map(move |(topic, sequence)| {
            (topic % topics, Tag { run: self.run, writer, sequence, due_ns: 0 }, batch.min(self.each - sequence))
        })
    }
}

impl Checker {
    pub fn new(expected: Expected) -> Self {
        Self::owing_only(expected, &vec![expected.each; expected.writers as usize])
    }

    /// For a run that was cut short: of each writer's events only the first so many, which were `answered`, must come.
    pub fn owing_only(expected: Expected, answered: &[u32]) -> Self {
        let writer = |&owed| Writer { seen: vec![0; expected.each.div_ceil(64) as usize], owed, highest: Vec::new() };
        let (writers, owed) = (answered.iter().map(writer).collect(), answered.iter().copied().map(u64::from).sum());
        Self { expected, writers, distinct: 0, owed, missing: owed, repeated: 0, out_of_order: 0, never_sent: 0 }
    }

    pub fn expected(&self) -> Expected {
        self.expected
    }

    /// A writer's events must keep their order within a `lane`: one partition of one topic.
    /// Says whether this is an event of the run, seen for the first time.
    pub fn see(&mut self, tag: Tag, lane: u64) -> bool {
        if tag.run != self.expected.run {
            return false;
        }
        let Some(writer) = self.writers.get_mut(tag.writer as usize).filter(|_| tag.sequence < self.expected.each)
        else {
            self.never_sent += 1;
            return false;
        };
        let (word, bit) = (&mut writer.seen[tag.sequence as usize / 64], 1 << (tag.sequence % 64));
        if *word & bit != 0 {
            self.repeated += 1;
            return false;
        }
        *word |= bit;
        self.distinct += 1;
        self.missing -= u64::from(tag.sequence < writer.owed);
        match writer.highest.binary_search_by_key(&lane, |&(lane, _)| lane) {
            Ok(at) if writer.highest[at].1 > tag.sequence => self.out_of_order += 1,
            Ok(at) => writer.highest[at].1 = tag.sequence,
            Err(at) => writer.highest.insert(at, (lane, tag.sequence)),
        }
        true
    }

    pub fn distinct(&self) -> u64 {
        self.distinct
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    pub fn verdict(&self) -> Result<()> {
        self.judge(self.owed, self.missing)
    }

    /// For a history that forgets its oldest events: each writer's must be whole from the first one seen.
    pub fn verdict_on_tail(&self) -> Result<()> {
        let due = |writer: &Writer| {
            let index = writer.seen.iter().position(|&word| word != 0)?;
            Some(u64::from(self.expected.each) - index as u64 * 64 - u64::from(writer.seen[index].trailing_zeros()))
        };
        let due = self.writers.iter().filter_map(due).sum();
        if self.distinct == 0 { self.verdict() } else { self.judge(due, due - self.distinct) }
    }

    fn judge(&self, due: u64, lost: u64) -> Result<()> {
        let Self { repeated, out_of_order, never_sent, .. } = *self;
        ensure!(
            lost + repeated + out_of_order + never_sent == 0,
            "of {due} events: {lost} lost, {repeated} repeated, {out_of_order} out of order, {never_sent} never sent"
        );
        Ok(())
    }
}

impl Progress {
    pub fn new() -> Self {
        Self { count: 0, since: Instant::now() }
    }

    pub fn has_stalled(&mut self, count: u64) -> bool {
        if count != self.count {
            *self = Self { count, since: Instant::now() };
        }
        self.since.elapsed() > PATIENCE
    }
}

/// The lane of one partition of one topic.
pub fn lane(topic: &[u8], partition: i32) -> u64 {
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    topic.iter().fold(0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME)) ^ (partition as u64) << 40
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(arrivals: &[(u32, u64)]) -> Checker {
        let mut checker = Checker::new(Expected { run: 1, writers: 1, each: 4 });
        for &(sequence, lane) in arrivals {
            checker.see(Tag { run: 1, sequence, ..Tag::default() }, lane);
        }
        checker
    }

    fn in_one_lane(sequences: &[u32]) -> Checker {
        after(&sequences.iter().map(|&sequence| (sequence, 0)).collect::<Vec<_>>())
    }

    #[test]
    fn planted_faults_are_named() {
        assert!(in_one_lane(&[0, 1, 2, 3]).verdict().is_ok());
        for (sequences, fault) in [
            (&[0, 1, 3][..], "1 lost"),
            (&[0, 1, 2], "1 lost"),
            (&[0, 1, 1, 2, 3], "0 lost, 1 repeated"),
            (&[0, 1, 1, 3], "1 lost, 1 repeated"),
            (&[0, 2, 1, 3], "0 repeated, 1 out of order"),
            (&[0, 1, 2, 3, 4], "1 never sent"),
        ] {
            let error = in_one_lane(sequences).verdict().unwrap_err().to_string();
            assert!(error.contains(fault), "{sequences:?}: {error}");
        }
    }

    #[test]
    fn order_counts_only_within_a_lane() {
        assert!(after(&[(1, 9), (3, 9), (0, 5), (2, 5)]).verdict().is_ok());
        assert!(after(&[(3, 9), (1, 9), (0, 5), (2, 5)]).verdict().is_err());
    }

    #[test]
    fn another_runs_event_makes_up_for_nothing() {
        let mut checker = in_one_lane(&[0, 1, 2]);
        assert!(!checker.see(Tag { run: 2, sequence: 3, ..Tag::default() }, 0));
        assert!(checker.verdict().is_err());
    }

    #[test]
    fn only_answered_events_are_owed_and_no_other_makes_up_for_one() {
        for (sequences, is_good) in [(&[0, 1][..], true), (&[0, 1, 2], true), (&[0, 2], false), (&[0, 1, 2, 2], false)]
        {
            let mut checker = Checker::owing_only(Expected { run: 1, writers: 1, each: 4 }, &[2]);
            for &sequence in sequences {
                checker.see(Tag { run: 1, sequence, ..Tag::default() }, 0);
            }
            assert_eq!(checker.verdict().is_ok(), is_good, "{sequences:?}");
        }
    }

    #[test]
    fn as_many_requests_as_topics_reach_them_all() {
        let expected = Expected { run: 1, writers: 4, each: 50 };
        let mut topics: Vec<_> = (0..4).flat_map(|writer| expected.requests(writer, 10, 20)).map(|it| it.0).collect();
        topics.sort_unstable();
        assert_eq!(topics, Vec::from_iter(0..20));
    }

    #[test]
    fn a_tail_may_lack_only_its_start() {
        assert!(in_one_lane(&[2, 3]).verdict_on_tail().is_ok());
        for sequences in [&[1, 3][..], &[1, 2], &[]] {
            assert!(in_one_lane(sequences).verdict_on_tail().is_err(), "{sequences:?}");
        }
    }
}
