//! What counts as consumed, in each delivery mode.

use std::collections::BTreeSet;

use sluicegate::brokers::Acks;

use crate::case::{Case, case, has_acks};
use crate::fixture::{Place, Usage};
use crate::rig::{QUIET, Rig, expect_events, number, numbers, sorted};

const SMALL_BUFFER: usize = 8 * 1024;

pub fn cases() -> Vec<Case> {
    let on_queues = [
        Case::new("repeated_takes_read_each_event_once_at_most_once", |rig| repeated_takes(rig, "at-most-once")),
        Case::new("repeated_takes_read_each_event_once_at_least_once", |rig| repeated_takes(rig, "at-least-once")),
        case!(dropped_events_are_consumed_and_no_others),
        case!(what_was_not_written_comes_again),
        case!(a_small_prefetch_still_brings_everything).once(),
    ];
    let others = [
        case!(at_least_once_needs_no_group).when(|broker| broker.acks == Acks::Always),
        case!(a_stalled_client_slows_only_itself_and_misses_nothing).when(|broker| !broker.replay.is_empty()),
    ];
    on_queues.map(|case| case.when(has_acks)).into_iter().chain(others).collect()
}

fn repeated_takes(rig: &Rig, delivery: &str) {
    const COUNT: usize = 20;
    const TAKE: usize = 4;
    let place = rig.queue();
    rig.publish(&place, 0..COUNT as u64);
    let mut read = Vec::new();
    while read.len() < COUNT {
        let take = TAKE.min(COUNT - read.len());
        let events = rig.subscribe(&place, &format!("take={take}&delivery={delivery}")).rest();
        let ran_on = events.len() > take && rig.fixture.acknowledges_whole_batches();
        assert!(events.len() == take || ran_on, "take={take} gave {:?}", numbers(&events));
        read.extend(events);
    }
    assert_eq!(sorted(&read), Vec::from_iter(0..COUNT as u64));
    rig.expect_waiting(&place, []);
}

fn dropped_events_are_consumed_and_no_others(rig: &Rig) {
    let place = rig.backlog(7);
    assert_eq!(numbers(&rig.subscribe(&place, "drop=2&take=2").rest()), [2, 3]);
    rig.expect_waiting(&place, 4..7);
}

fn what_was_not_written_comes_again(rig: &Rig) {
    const COUNT: u64 = 48;
    // The sockets may have taken so many, half a megabyte, which a killed client loses.
    const MAYBE_WRITTEN: u64 = 16;
    let place = rig.queue();
    publish_padded(rig, &place, COUNT);
    let mut stalled = rig.get(&place, "delivery=at-least-once").receive_buffer(SMALL_BUFFER).subscribe(rig.transport);
    expect_events(&mut stalled, 0..1);
    // Time for a faulty gateway to acknowledge what it has only fetched.
    std::thread::sleep(QUIET);
    stalled.reset();

    let mut successor = rig.subscribe(&place, "delivery=at-least-once");
    let mut missing = BTreeSet::from_iter(MAYBE_WRITTEN..COUNT);
    while !missing.is_empty() {
        missing.remove(&number(&successor.event()));
    }
}

fn a_small_prefetch_still_brings_everything(rig: &Rig) {
    let place = rig.queue();
    rig.publish(&place, 0..20);
    expect_events(&mut rig.subscribe(&place, "prefetch=2&delivery=at-least-once"), 0..20);
}

fn at_least_once_needs_no_group(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "delivery=at-least-once&take=5");
    rig.publish(&place, 0..5);
    assert_eq!(numbers(&subscriber.rest()), [0, 1, 2, 3, 4]);
}

fn a_stalled_client_slows_only_itself_and_misses_nothing(rig: &Rig) {
    // More than the sockets between the gateway and the client hold.
    const COUNT: u64 = 160;
    let place = rig.place(Usage::Replayable);
    let mut stalled = rig.get(&place, "").receive_buffer(8 * SMALL_BUFFER).subscribe(rig.transport);
    let mut lively = rig.subscribe(&place, "");
    publish_padded(rig, &place, COUNT);
    expect_events(&mut lively, 0..COUNT);
    expect_events(&mut stalled, 0..COUNT);
}

fn publish_padded(rig: &Rig, place: &Place, count: u64) {
    let padding = "x".repeat(32 * 1024);
    let lines: String = (0..count).map(|number| format!("{{\"n\":{number},\"padding\":\"{padding}\"}}\n")).collect();
    let results = rig.post(place, "").content_type("application/x-ndjson").body(lines).send().published();
    assert_eq!(results.len() as u64, count);
}
