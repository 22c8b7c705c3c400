//! The rules for changing what a live subscription reads. They have no I/O.

use crate::brokers::Selection;

/// What a `subscribe` or `unsubscribe` comes to.
#[derive(Debug)]
pub struct Change {
    /// What is subscribed afterwards.
    pub selection: Selection,
    pub changed: bool,
    /// Why any part of the command had no effect.
    pub reasons: Vec<String>,
}

impl Change {
    pub(super) fn subscribe(current: &Selection, wanted: Selection) -> Self {
        let mut change = Self::none(current);
        let Selection { topics, patterns, partitions, .. } = &mut change.selection;
        let reasons = &mut change.reasons;
        add(topics, wanted.topics, reasons, |topic| format!("topic `{topic}`"));
        add(patterns, wanted.patterns, reasons, |pattern| format!("pattern `{}`", pattern.as_str()));
        add(partitions, wanted.partitions, reasons, |partition| format!("`{}:{}`", partition.topic, partition.index));
        change.judged_against(current)
    }

    /// `existing` lists the broker's topics, if `unwanted` holds a pattern.
    pub(super) fn unsubscribe(current: &Selection, unwanted: &Selection, existing: &[String]) -> Self {
        let mut change = Self::none(current);
        let Self { selection, reasons, .. } = &mut change;
        for pattern in &unwanted.patterns {
            let Some(index) = selection.patterns.iter().position(|other| other == pattern) else {
                reasons.push(format!("pattern `{}` is not subscribed", pattern.as_str()));
                continue;
            };
            let matched: Vec<_> =
                existing.iter().filter(|topic| current.scope.allows(topic) && pattern.matches(topic)).collect();
            let mut later = selection.patterns[index + 1..].iter().filter(|_| !matched.is_empty());
            match later.find(|later| matched.iter().all(|topic| later.matches(topic))) {
                Some(later) => reasons.push(format!(
                    "pattern `{}` stays while the later pattern `{}` covers all of its topics",
                    pattern.as_str(),
                    later.as_str()
                )),
                None => drop(selection.patterns.remove(index)),
            }
        }
        for topic in &unwanted.topics {
            let was_named = remove(&mut selection.topics, topic);
            if selection.matches_pattern(topic) {
                reasons.push(format!("topic `{topic}` is read through a pattern, and leaves only with that pattern"));
            } else if !was_named {
                reasons.push(format!("topic `{topic}` is not subscribed"));
            }
        }
        for partition in &unwanted.partitions {
            if !remove(&mut selection.partitions, partition) {
                reasons
                    .push(format!("`{}:{}` is not subscribed as a single partition", partition.topic, partition.index));
            }
        }
        change.judged_against(current)
    }

    fn none(current: &Selection) -> Self {
        Self { selection: current.clone(), changed: false, reasons: Vec::new() }
    }

    fn judged_against(self, current: &Selection) -> Self {
        Self { changed: self.selection != *current, ..self }
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, wanted: Vec<T>, reasons: &mut Vec<String>, name: impl Fn(&T) -> String) {
    for item in wanted {
        if list.contains(&item) {
            reasons.push(format!("{} is already subscribed", name(&item)));
        } else {
            list.push(item);
        }
    }
}

fn remove<T: PartialEq>(list: &mut Vec<T>, item: &T) -> bool {
    list.iter().position(|other| other == item).map(|index| list.remove(index)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::brokers::Pattern;

    fn patterns(sources: &[&str]) -> Selection {
        Selection {
            patterns: sources.iter().map(|source| Pattern::new(source).unwrap()).collect(),
            ..Selection::default()
        }
    }

    fn topic(name: &str) -> Selection {
        Selection { topics: vec![name.to_owned()], ..Selection::default() }
    }

    fn existing() -> Vec<String> {
        (0..5).map(|number| format!("t{number}")).collect()
    }

    #[test]
    fn patterns_leave_in_the_reverse_order_of_their_coming() {
        let both = Change::subscribe(&patterns(&["t[0-1]"]), patterns(&["t[0-4]"])).selection;
        for unwanted in [topic("t0"), patterns(&["t[0-1]"])] {
            let change = Change::unsubscribe(&both, &unwanted, &existing());
            assert!(!change.changed && change.reasons.len() == 1, "{change:?}");
        }
        let first = Change::unsubscribe(&both, &patterns(&["t[0-4]"]), &existing()).selection;
        assert_eq!(first, patterns(&["t[0-1]"]));
        assert_eq!(Change::unsubscribe(&first, &first, &existing()).selection, Selection::default());
    }

    #[test]
    fn a_pattern_that_matches_no_topic_can_always_leave() {
        let change = Change::unsubscribe(&patterns(&["x.*", ".*"]), &patterns(&["x.*"]), &existing());
        assert_eq!(change.selection, patterns(&[".*"]));
    }

    #[test]
    fn subscribing_twice_changes_nothing_and_says_so() {
        let change = Change::subscribe(&topic("a"), topic("a"));
        assert!(!change.changed && change.reasons[0].contains("already"), "{change:?}");
    }
}
