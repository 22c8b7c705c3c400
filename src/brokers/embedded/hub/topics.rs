//! The offsets of each topic, and how much of it the history has lost.

use std::collections::HashMap;
use std::sync::Arc;

use crate::brokers::InvalidOption;
use crate::brokers::embedded::queues::OffsetRow;

/// What is published straight to a queue is counted under the queue's name after this character,
/// which no topic has.
const QUEUE_MARK: char = '>';

/// Topics are numbered in the order in which they came, and never removed.
pub struct Topics {
    numbers: HashMap<Arc<str>, usize>,
    topics: Vec<Topic>,
    moved: Vec<usize>,
    max: usize,
}

pub struct Topic {
    pub name: Arc<str>,
    next_offset: u64,
    /// The offset after this topic's last message that has left the history.
    pub kept_from_offset: u64,
    /// The same point in the history's own sequence.
    pub kept_from_sequence: u64,
    has_moved: bool,
}

impl Topics {
    pub fn new(stored: Vec<OffsetRow>, max: usize) -> Self {
        let mut topics = Self { numbers: HashMap::new(), topics: Vec::new(), moved: Vec::new(), max };
        for row in stored {
            topics.add(row);
        }
        topics
    }

    pub fn named(&mut self, name: &str) -> Result<usize, InvalidOption> {
        match self.numbers.get(name) {
            Some(&number) => Ok(number),
            None if self.topics.len() < self.max => Ok(self.add_new(name)),
            None => Err(InvalidOption::new(
                "topic",
                format!("names the new topic `{name}`, and the embedded broker has its `max_topics` of {}", self.max),
            )),
        }
    }

    pub fn of_queue(&mut self, queue: &str) -> usize {
        let name = format!("{QUEUE_MARK}{queue}");
        self.numbers.get(name.as_str()).copied().unwrap_or_else(|| self.add_new(&name))
    }

    /// The name that messages carry, and whether it is a topic's.
    pub fn label(&self, number: usize) -> (Arc<str>, bool) {
        let name = &self.topics[number].name;
        name.strip_prefix(QUEUE_MARK).map_or_else(|| (Arc::clone(name), true), |queue| (queue.into(), false))
    }

    /// Takes `count` offsets, and gives the first.
    pub fn advance(&mut self, number: usize, count: u64) -> u64 {
        let topic = &mut self.topics[number];
        if !std::mem::replace(&mut topic.has_moved, true) {
            self.moved.push(number);
        }
        topic.next_offset += count;
        topic.next_offset - count
    }

    pub fn forget_before(&mut self, number: usize, offset: u64, sequence: u64) {
        let topic = &mut self.topics[number];
        (topic.kept_from_offset, topic.kept_from_sequence) = (offset, sequence);
    }

    pub fn published(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().filter(|topic| topic.next_offset > 0 && !topic.name.starts_with(QUEUE_MARK))
    }

    pub fn take_moved(&mut self) -> Vec<(usize, OffsetRow)> {
        let moved = self.moved.drain(..).map(|number| {
            let topic = &mut self.topics[number];
            topic.has_moved = false;
            (number, OffsetRow { name: Arc::clone(&topic.name), next: topic.next_offset })
        });
        moved.collect()
    }

    /// Stored even if nothing is published, so that the numbers in the store have no gap.
    fn add_new(&mut self, name: &str) -> usize {
        let number = self.add(OffsetRow { name: name.into(), next: 0 });
        self.advance(number, 0);
        number
    }

    fn add(&mut self, OffsetRow { name, next }: OffsetRow) -> usize {
        self.numbers.insert(Arc::clone(&name), self.topics.len());
        self.topics.push(Topic {
            name,
            next_offset: next,
            kept_from_offset: next,
            kept_from_sequence: 0,
            has_moved: false,
        });
        self.topics.len() - 1
    }
}
