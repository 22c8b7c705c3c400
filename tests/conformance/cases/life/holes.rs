//! A stream that may have a hole says so, with no later event to prompt it, and never ends as if complete.

use std::sync::Arc;

use testkit::{Relay, Signal, Subscriber, Transport, expect_events};

use super::groups::{grow_and_publish, has_groups_on_a_log, member, visit};
use super::reading::{Awaited, publish_until_stored, trim};
use crate::case::{Case, can_share, case, has_acks};
use crate::fixture::{Place, Usage};
use crate::rig::Rig;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_stream_reads_partitions_added_while_it_waits).when(|broker| broker.partitions),
        Case::new("a_topic_is_made_again_under_a_stream", |rig| made_again(rig, Usage::Replayable))
            .when(|broker| broker.positions)
            .when_in_gateway(false),
        Case::new("a_topic_is_made_again_under_a_member", |rig| made_again(rig, Usage::Shared))
            .when(has_acks)
            .when_in_gateway(false),
        case!(retention_passes_a_paused_gateway).when(|broker| broker.positions).when_in_gateway(false),
        Case::new("retention_passes_what_a_group_has_not_read", |rig| retention_passes_a_group(rig, false))
            .when(has_groups_on_a_log),
        Case::new("retention_passes_what_a_group_left_open", |rig| retention_passes_a_group(rig, true))
            .when(has_groups_on_a_log),
        Case::new("the_link_breaks_under_a_stream", |rig| link_breaks(rig, Usage::Broadcast)).when_behind_relay(),
        Case::new("the_link_breaks_under_a_member", |rig| link_breaks(rig, Usage::Shared))
            .when(can_share)
            .when_behind_relay(),
    ]
}

fn a_stream_reads_partitions_added_while_it_waits(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Replayable);
    let mut subscriber = rig.subscribe(&place, "");
    grow_and_publish(rig, &place);
    Awaited::in_any_order(0..40).expect_whole(&mut subscriber);
}

fn made_again(rig: &Rig, usage: Usage) {
    let place = rig.place(usage);
    let mut subscriber = rig.subscribe(&place, "");
    rig.publish(&place, 0..3);
    expect_events(&mut subscriber, 0..3);
    rig.life().make_again(&place);
    // More than before, so that the old position exists in the new topic.
    publish_until_stored(rig, &place, 3..9);
    Awaited::in_order(3..9).expect_no_silent_gap(&mut subscriber);
}

fn retention_passes_a_paused_gateway(rig: &Rig) {
    let (place, paused) = (rig.trimmable_place(Usage::Replayable), rig.with_own_gateway());
    let mut subscriber = with_first_event(&paused, &place);
    paused.gateway.signal(Signal::STOP);
    rig.publish_singly(&place, 1..4);
    trim(rig, &place);
    publish_until_stored(rig, &place, 4..5);
    paused.gateway.signal(Signal::CONT);
    Awaited::in_order(1..5).expect_no_silent_gap(&mut subscriber);
}

fn retention_passes_a_group(rig: &Rig, is_left_open: bool) {
    let rig = &rig.with_strict_settings();
    let place = rig.trimmable_place(Usage::Shared);
    let request = member(rig, &place.consume);
    visit(&request);
    rig.publish_singly(&place, 0..3);
    if is_left_open {
        let mut worker = rig.get(&place, "acks=client").subscribe(Transport::WebSocket);
        expect_events(&mut worker, 0..3);
        worker.close();
    }
    trim(rig, &place);
    publish_until_stored(rig, &place, 3..4);
    let mut awaited = Awaited::in_any_order(0..4);
    if let Err(told) = awaited.call(&request) {
        assert_eq!(told, "position_expired");
        awaited.missing.retain(|&number| number == 3);
        awaited.call_until_whole(&request);
    }
}

fn link_breaks(direct: &Rig, usage: Usage) {
    let (relay, url) = Relay::for_url(&direct.fixture.url());
    let rig = Rig { gateway: Arc::new(direct.stand.launch(&*direct.fixture, &url, "")), ..direct.clone() };
    rig.gateway.wait_ready();
    let place = rig.place(usage);
    let mut subscriber = with_first_event(&rig, &place);
    // Some brokers refuse an event that nobody listens to.
    let _listener = (usage == Usage::Broadcast).then(|| direct.subscribe(&place, ""));
    relay.cut();
    rig.gateway.wait_not_ready();
    // RabbitMQ rejects an event that meets the cut stream's queue as it goes.
    publish_until_stored(direct, &place, 1..3);
    relay.heal();
    Awaited::in_any_order(1..3).expect_no_silent_gap(&mut subscriber);
}

fn with_first_event(rig: &Rig, place: &Place) -> Subscriber {
    let mut subscriber = rig.subscribe(place, "");
    rig.publish(place, 0..1);
    expect_events(&mut subscriber, 0..1);
    subscriber
}
