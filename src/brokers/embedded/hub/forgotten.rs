//! What is left of forgotten topics: a point past all that they held.
//!
//! There is one for each class of first levels, so that passing topics under `sessions/` cost the
//! readers of `orders/>` nothing, and the whole stays small.

use std::collections::{BTreeMap, BTreeSet};

use crate::brokers::embedded::binding::stable_hash;
use crate::brokers::embedded::rows::Watermark;
use crate::brokers::embedded::wildcards::{first_level, literal_prefix};

/// Part of the store's format.
const CLASSES: u32 = 65_536;

pub struct Forgotten {
    by_class: BTreeMap<u64, Watermark>,
    of_all: Watermark,
    changed: BTreeSet<u64>,
}

impl Forgotten {
    pub fn new(by_class: BTreeMap<u64, Watermark>) -> Self {
        let of_all = by_class.values().copied().fold(Watermark::default(), Watermark::later);
        Self { by_class, of_all, changed: BTreeSet::new() }
    }

    pub fn add(&mut self, topic: &str, end: Watermark) {
        let class = class(topic);
        self.by_class.insert(class, self.of(topic).later(end));
        self.of_all = self.of_all.later(end);
        self.changed.insert(class);
    }

    /// Of the topics that a name or filter may match.
    pub fn of(&self, filter: &str) -> Watermark {
        match literal_prefix(first_level(filter).0) {
            Some(_) => self.of_all,
            None => self.by_class.get(&class(filter)).copied().unwrap_or_default(),
        }
    }

    pub fn take_changes(&mut self) -> Vec<(u64, Watermark)> {
        std::mem::take(&mut self.changed).into_iter().map(|class| (class, self.by_class[&class])).collect()
    }
}

fn class(topic: &str) -> u64 {
    (stable_hash(first_level(topic).0.as_bytes()) % CLASSES).into()
}
