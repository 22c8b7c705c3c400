//! The filters of one session, and which copy counts of a message that matches several.

use std::collections::BTreeSet;

use crate::brokers::mqtt::wire::Publish;

#[derive(Default)]
pub struct Filters {
    /// Oldest first.
    current: Vec<Filter>,
    removed: usize,
}

#[derive(Clone)]
pub struct Filter {
    pub path: String,
    /// The broker names it in each message that the filter brings. It is never used again.
    pub identifier: usize,
}

impl Filters {
    pub fn add(&mut self, filter: Filter) {
        self.current.push(filter);
    }

    pub fn remove(&mut self, path: &str) {
        self.current.retain(|filter| filter.path != path);
        self.removed += 1;
    }

    pub fn to_vec(&self) -> Vec<Filter> {
        self.current.clone()
    }

    pub fn paths(&self) -> BTreeSet<String> {
        self.current.iter().map(|filter| filter.path.clone()).collect()
    }

    /// At most so many filters matched when the broker queued the message.
    pub fn most_matches(&self, publish: &Publish) -> usize {
        let topic = String::from_utf8_lossy(&publish.topic);
        self.removed + self.current.iter().filter(|filter| matches(&filter.path, &topic)).count()
    }

    /// A broker may send a copy for each filter that matches, and the one for the oldest counts. So
    /// does one for a filter that has gone since: it may have been queued before the others came.
    pub fn is_spare_copy(&self, publish: &Publish) -> bool {
        let is_current = |identifier: &usize| self.current.iter().any(|filter| filter.identifier == *identifier);
        if publish.subscriptions.is_empty() || !publish.subscriptions.iter().all(is_current) {
            return false;
        }
        let topic = String::from_utf8_lossy(&publish.topic);
        let oldest = self.current.iter().find(|filter| matches(&filter.path, &topic));
        oldest.is_some_and(|filter| !publish.subscriptions.contains(&filter.identifier))
    }
}

/// rumqttc's own panics on a topic whose first character is not ASCII.
pub fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            ("+", Some(_)) => {}
            (wanted, level) if Some(wanted) == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn filters_match_by_level_and_wildcards_skip_the_brokers_own_topics() {
        for (filter, topic) in [("a/#", "a"), ("a/#", "a/b/c"), ("+/+", "/é"), ("é/+", "é/"), ("$SYS/#", "$SYS/x")] {
            assert!(matches(filter, topic), "{filter} {topic}");
        }
        for (filter, topic) in [("a/+", "a"), ("a/+", "a/b/c"), ("a", "ab"), ("#", "$SYS/x"), ("+/x", "$SYS/x")] {
            assert!(!matches(filter, topic), "{filter} {topic}");
        }
    }
}
