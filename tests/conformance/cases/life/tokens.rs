//! A token resumes exactly, or is `position_expired`.

use serde_json::Value;
use testkit::{Request, sorted};

use super::groups::grow_and_publish;
use super::reading::{Awaited, publish_until_stored, trim};
use crate::case::{Case, case};
use crate::fixture::{Place, Usage};
use crate::rig::Rig;

const EXPIRED: &str = "position_expired";

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_token_of_a_topic_made_again_skips_nothing).when_in_gateway(false),
        case!(a_token_before_trimmed_events_has_expired),
        case!(a_token_covers_partitions_added_later).when(|broker| broker.partitions),
    ];
    cases.map(|case| case.when(|broker| broker.positions)).into()
}

fn a_token_of_a_topic_made_again_skips_nothing(rig: &Rig) {
    let place = rig.place(Usage::Replayable);
    let events = read_and_leave(rig, &place, 3);
    rig.life().make_again(&place);
    let elsewhere = rig.elsewhere();
    publish_until_stored(&elsewhere, &place, 3..9);
    assert_eq!(Awaited::in_order(1..9).call(&after(&elsewhere, &place, &events[0])), Err(EXPIRED.to_owned()));
    // Nothing that followed this one is gone, so it may resume.
    if let Err(told) = Awaited::in_order(3..9).call(&after(&elsewhere, &place, &events[2])) {
        assert_eq!(told, EXPIRED);
    }
}

fn a_token_before_trimmed_events_has_expired(rig: &Rig) {
    let rig = &rig.with_strict_settings();
    let place = rig.trimmable_place(Usage::Replayable);
    let events = read_and_leave(rig, &place, 1);
    rig.publish(&place, 1..4);
    trim(rig, &place);
    publish_until_stored(rig, &place, 4..5);
    assert_eq!(Awaited::in_order(1..5).call(&after(&rig.elsewhere(), &place, &events[0])), Err(EXPIRED.to_owned()));
}

fn a_token_covers_partitions_added_later(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Replayable);
    let events = read_and_leave(rig, &place, 1);
    grow_and_publish(rig, &place);
    let mut resumed = after(rig, &place, &events[0]).subscribe(rig.transport);
    assert_eq!(sorted(&resumed.events(40)), Vec::from_iter(0..40));
}

/// With commands the subscription is the call's own, so no feed stays to serve its tokens from memory.
fn read_and_leave(rig: &Rig, place: &Place, count: u64) -> Vec<Value> {
    let mut subscriber = rig.subscribe(place, &format!("positions=true&control=true&take={count}"));
    rig.publish(place, 0..count);
    subscriber.rest()
}

fn after(rig: &Rig, place: &Place, event: &Value) -> Request {
    rig.get(place, "").option("after", event["position"].as_str().expect("a position"))
}
