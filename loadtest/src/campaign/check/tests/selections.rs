//! Filters, patterns and consumer instances.

use super::*;

#[test]
fn a_filter_gives_every_match_once_in_order_and_nothing_else() {
    finds(&[Skipped], |history| history.filtered[0].retain(|seen| seen.number != Some(8)));
    finds(&[Unselected], |history| history.filtered[0].insert(0, history.log[0]));
    finds(&[Repeated], |history| repeat(&mut history.filtered[0], 2, 95));
    finds(&[Reordered], |history| history.filtered[0].swap(1, 2));
    finds(&[Skipped, NoProgress], |history| history.filtered[0].clear());
}

/// Event 7 went to a late topic, which only the readers of the pattern select.
fn with_late_topic(expected: &[Violation], plant: impl FnOnce(&mut History)) {
    finds(expected, |history| {
        history.sent[7].topic = 2;
        (history.spans[0][7].topic, history.acking[7].topic) = (Some(2), Some(2));
        history.log.remove(7);
        history.passive.remove(7);
        plant(history);
    });
}

#[test]
fn a_late_topic_is_owed_to_a_pattern_and_to_nobody_else() {
    with_late_topic(&[], |_| {});
    with_late_topic(&[Skipped], |history| history.spans[0].retain(|seen| seen.number != Some(7)));
    with_late_topic(&[Skipped], |history| {
        history.acking.remove(7);
        history.acks.remove(7);
    });
    with_late_topic(&[Unselected], |history| history.passive.insert(7, history.spans[0][7]));
}

/// Each read brought ten events, and was committed.
fn with_polls(expected: &[Violation], plant: impl FnOnce(&mut Vec<Poll>)) {
    finds(expected, |history| {
        let polls = history.log.chunks(10).map(|records| Poll { records: records.to_vec(), commit: Fate::Stored });
        plant(history.polls.insert(polls.collect()));
    });
}

#[test]
fn an_instance_misses_nothing_and_resumes_at_its_commit() {
    with_polls(&[], |_| {});
    with_polls(&[Skipped], |polls| polls[3].records.truncate(9));
    with_polls(&[Reordered], |polls| polls.swap(3, 4));
    with_polls(&[Damaged], |polls| polls[3].records[0].is_intact = false);
    with_polls(&[PassedOpenEvent], |polls| polls[3].commit = Fate::Refused);
    with_polls(&[], |polls| polls[3].commit = Fate::Unknown);
    for (commit, expected) in [(Fate::Stored, &[Repeated][..]), (Fate::Unknown, &[]), (Fate::Refused, &[])] {
        with_polls(expected, |polls| polls.insert(3, Poll { records: polls[3].records.clone(), commit }));
    }
}
