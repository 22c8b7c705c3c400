//! What the members of each group are waiting for, across the shards.
//!
//! A member has promised to read a new partition from its first event, but notices it only after a while. Kafka
//! keeps no position on a partition before it exists, so a member that joins meanwhile can learn of that only here.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::brokers::kafka::layout::Layout;
use crate::brokers::{Lane, Selection, Start};

#[derive(Default)]
pub struct Vigils(Mutex<Vec<Weak<Vigil>>>);

/// One member's wait, which ends when this is dropped.
pub struct Vigil {
    pub group: String,
    pub selection: Selection,
    /// What existed when it made its selection.
    pub layout: Layout,
    /// Where it will start on any other partition.
    pub start: Start,
}

impl Vigils {
    pub fn begin(&self, vigil: Vigil) -> Arc<Vigil> {
        let (vigil, mut all) = (Arc::new(vigil), self.0.lock());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&vigil));
        vigil
    }

    /// The oldest first.
    pub fn of_group(&self, group: &str) -> Vec<Arc<Vigil>> {
        self.0.lock().iter().filter_map(Weak::upgrade).filter(|vigil| vigil.group == group).collect()
    }
}

impl Vigil {
    pub fn awaits(&self, Lane { topic, partition }: &Lane) -> bool {
        let is_named = self.selection.topics.iter().any(|name| *name == **topic);
        self.layout.get(topic).is_none_or(|count| partition >= count)
            && (is_named || self.selection.matches_pattern(topic))
    }
}
