//! Whether each kind of consumer got what its guarantee promises.

use std::collections::HashMap;

use super::{Findings, Violation, describe, failover};
use crate::campaign::event::{is_late, passes_filter};
use crate::campaign::fault::{MOMENT, may_have_lost_ack};
use crate::campaign::history::{
    Delivery, Fate, FaultKind, Guarantees, History, Keeping, Ms, Number, Poll, Role, Sighting,
};

/// The longest that the gateway waits before it tries a broker again.
const RECONNECT: Ms = 30_000;

/// Whether a reader's subscription takes in an event.
pub type Selection = fn(&History, Number) -> bool;

const EVERYTHING: Selection = |_, _| true;
const NAMED_TOPICS: Selection = |history, number| !is_late(history.sent[number].topic);
pub const FILTERED: Selection = |history, number| NAMED_TOPICS(history, number) && passes_filter(number);

/// `due` are the events that every reader is owed, if it selects them.
pub fn check(history: &History, guarantees: &Guarantees, due: &[Number], findings: &mut Findings) {
    check_follower(history, guarantees, due, (&history.spans, EVERYTHING, "without a group"), findings);
    check_follower(history, guarantees, due, (&history.filtered, FILTERED, "with a filter"), findings);
    if guarantees.keeping != Keeping::Nothing {
        check_passive(history, guarantees, due, findings);
        check_acking(history, due, findings);
    }
    if let Some(polls) = &history.polls {
        check_instances(history, polls, due, findings);
    }
    for client in stuck(history, guarantees, 0) {
        findings.add(Violation::NoProgress, format_args!("{client}"));
    }
}

/// The kinds of client that have not yet stored, or got, an event sent after healing. It reads deliveries back to `since`.
pub fn stuck(history: &History, guarantees: &Guarantees, since: Ms) -> impl Iterator<Item = &'static str> {
    let first = history.sent.partition_point(|sent| sent.at < history.healed_at);
    let got_one = |sightings: &[Sighting]| {
        sightings.iter().rev().take_while(|seen| seen.at >= since).any(|seen| seen.number >= Some(first))
    };
    let has_no_groups = guarantees.keeping == Keeping::Nothing;
    let jobs = &history.jobs.sent;
    let progress = [
        ("the publishers", history.sent[first..].iter().any(|sent| sent.answer.fate == Fate::Stored)),
        ("the publishers on one gateway", history.last_stored.iter().all(|&at| at >= history.healed_at)),
        (
            "the publisher of jobs",
            jobs.is_empty()
                || jobs.iter().rev().take_while(|job| job.at >= history.healed_at).any(|job| !job.receipts.is_empty()),
        ),
        ("the reader without a group", history.spans.iter().any(|span| got_one(span))),
        ("the reader with a filter", history.filtered.iter().any(|span| got_one(span))),
        ("the passive group", has_no_groups || got_one(&history.passive)),
        ("the acknowledging group", has_no_groups || got_one(&history.acking)),
    ];
    let of_changing = history.changing.behind(history.healed_at).map(|role| match role {
        Role::Worker => "the changing topic's worker",
        Role::Reader => "the changing topic's reader",
    });
    progress.into_iter().filter(|(_, has_progressed)| !has_progressed).map(|(client, _)| client).chain(of_changing)
}

fn check_follower(
    history: &History,
    guarantees: &Guarantees,
    due: &[Number],
    (spans, selects, place): (&[Vec<Sighting>], Selection, &str),
    findings: &mut Findings,
) {
    let is_direct = guarantees.keeping == Keeping::Nothing;
    let kills = Vec::from_iter(history.faults.iter().filter(|fault| fault.kind == FaultKind::BrokerKill));
    let gaps = spans.len().saturating_sub(1);
    let mut expired = gaps;
    if guarantees.loses_unconfirmed {
        expired -= failover::check_tokens(history, (spans, selects, place), findings);
    }
    if guarantees.has_tokens && expired > 0 {
        findings.add(Violation::Skipped, format_args!("{expired} tokens expired {place}"));
    }

    // A direct broker that crashes forgets its subscribers, and what it had for them.
    let is_forgotten =
        |at: Ms| is_direct && kills.iter().any(|kill| at + MOMENT >= kill.from && at <= kill.to + RECONNECT);
    let is_seen = history.marks(spans.iter().flatten());
    let covered = if gaps == 0 { HashMap::new() } else { covered(history, spans) };
    for &number in due.iter().filter(|&&number| !is_seen[number] && selects(history, number)) {
        let sent = history.sent[number];
        let is_covered = |ranges: &Vec<[Number; 2]>| {
            ranges[..ranges.partition_point(|&[from, _]| from <= number)].last().is_some_and(|&[_, to]| number <= to)
        };
        let is_owed = gaps == 0 || (sent.answer.fate == Fate::Stored && covered.get(&sent.key).is_some_and(is_covered));
        if is_owed && !is_forgotten(sent.at) {
            findings.add(Violation::Skipped, format_args!("{} {place}", describe(history, number)));
        }
    }
    check_selection(history, spans.iter().flatten(), selects, place, findings);
    let may_have_lost_ack = |first, again| is_direct && may_have_lost_ack(history, guarantees, first, again);
    check_repeats(history, spans, may_have_lost_ack, place, findings);
}

/// For each key, the stretches of it during which a reader was following. Their starts and their ends ascend.
fn covered(history: &History, spans: &[Vec<Sighting>]) -> HashMap<usize, Vec<[Number; 2]>> {
    let mut covered = HashMap::<_, Vec<_>>::new();
    for (index, span) in spans.iter().enumerate() {
        let mut ranges = HashMap::new();
        for (number, _) in history.known(span).filter(|&(number, _)| history.sent[number].answer.fate == Fate::Stored) {
            let range = ranges.entry(history.sent[number].key).or_insert([if index == 0 { 0 } else { number }, 0]);
            range[1] = if index + 1 == spans.len() { Number::MAX } else { range[1].max(number) };
        }
        ranges.into_iter().for_each(|(key, range)| covered.entry(key).or_default().push(range));
    }
    for ranges in covered.values_mut() {
        ranges.sort_unstable();
        ranges.dedup_by(|later, earlier| later[1] <= earlier[1]);
    }
    covered
}

fn check_passive(history: &History, guarantees: &Guarantees, due: &[Number], findings: &mut Findings) {
    let (place, is_at_most_once) = ("in the passive group", history.delivery == Delivery::AtMostOnce);
    let was_in_transit =
        |first, again| !is_at_most_once && history.cuts.iter().any(|cut| (first..=again).contains(cut));
    let may_repeat =
        |first, again| was_in_transit(first, again) || may_have_lost_ack(history, guarantees, first, again);
    check_repeats(history, std::slice::from_ref(&history.passive), may_repeat, place, findings);
    check_selection(history, &history.passive, NAMED_TOPICS, place, findings);
    // At most once, what was on its way to a stream that was cut may be lost. Nothing else may.
    let last_cut = history.cuts.iter().copied().max().filter(|_| is_at_most_once);
    let is_seen = history.marks(&history.passive);
    let missed = due.iter().filter(|&&number| !is_seen[number] && NAMED_TOPICS(history, number));
    for &number in missed.filter(|&&number| Some(history.sent[number].at) > last_cut) {
        findings.add(Violation::Skipped, format_args!("{} {place}", describe(history, number)));
    }
}

fn check_acking(history: &History, due: &[Number], findings: &mut Findings) {
    let (is_seen, mut is_acked) = (history.marks(&history.acking), vec![false; history.sent.len()]);
    history.acks.iter().filter(|&&number| number < history.sent.len()).for_each(|&number| is_acked[number] = true);
    for &number in due.iter().filter(|&&number| !is_acked[number]) {
        let violation = if is_seen[number] { Violation::PassedOpenEvent } else { Violation::Skipped };
        findings.add(violation, format_args!("{} in the acknowledging group", describe(history, number)));
    }
}

/// What is committed never comes again, and what is not does.
fn check_instances(history: &History, polls: &[Poll], due: &[Number], findings: &mut Findings) {
    let mut commits = vec![None; history.sent.len()];
    for poll in polls {
        for (number, seen) in history.known(&poll.records) {
            if commits[number] == Some(Fate::Stored) {
                let event = describe(history, number);
                findings
                    .add(Violation::Repeated, format_args!("{event} at {} ms, after an instance's commit", seen.at));
            }
            commits[number] = Some(poll.commit);
        }
    }
    for &number in due {
        let violation = match commits[number] {
            None => Violation::Skipped,
            Some(Fate::Refused) => Violation::PassedOpenEvent,
            Some(_) => continue,
        };
        findings.add(violation, format_args!("{} for the consumer instance", describe(history, number)));
    }
}

fn check_selection<'a>(
    history: &'a History,
    sightings: impl IntoIterator<Item = &'a Sighting>,
    selects: Selection,
    place: &str,
    findings: &mut Findings,
) {
    for (number, _) in history.known(sightings).filter(|&(number, _)| !selects(history, number)) {
        findings.add(Violation::Unselected, format_args!("{} {place}", describe(history, number)));
    }
}

/// Within each span.
fn check_repeats(
    history: &History,
    spans: &[Vec<Sighting>],
    may_have_lost_ack: impl Fn(Ms, Ms) -> bool,
    place: &str,
    findings: &mut Findings,
) {
    let mut last_seen = vec![(0, 0); history.sent.len()];
    for (span, sightings) in (1_u32..).zip(spans) {
        for (number, &Sighting { at, .. }) in history.known(sightings) {
            let (last_span, before) = std::mem::replace(&mut last_seen[number], (span, at));
            if last_span == span && !may_have_lost_ack(before, at) {
                let event = describe(history, number);
                findings.add(Violation::Repeated, format_args!("{event} {place}, at {before} and {at} ms"));
            }
        }
    }
}
