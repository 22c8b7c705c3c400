//! An event that no client worked on is never dropped because of how the gateway fetches or leaves.

use serde_json::json;
use testkit::{PATIENCE, Polled, Request, Transport, number, numbers, unique};

use super::groups::{member, visit};
use super::reading::Awaited;
use crate::case::{Case, can_share, case, has_acks};
use crate::fixture::{Place, Usage};
use crate::rig::Rig;

/// One call, which gives the events that it worked on.
type Call = fn(Request) -> Vec<u64>;

pub fn cases() -> Vec<Case> {
    let calls: [(&str, usize, Call); 4] = [
        ("one_next_and_a_hang_up_loses_nothing", 1, one_next),
        ("one_ack_and_a_hang_up_loses_nothing", 1, one_ack),
        ("one_ack_and_an_orderly_end_loses_nothing", 1, one_ack_in_a_short_call),
        ("taking_one_of_two_topics_loses_nothing", 2, take_one),
    ];
    let cases =
        calls.map(|(name, topics, call)| Case::new(name, move |rig| come_and_go(rig, topics, call)).when(has_acks));
    cases.into_iter().chain([case!(a_member_that_takes_one_leaves_the_rest_of_a_burst).when(can_share)]).collect()
}

/// Where nothing can be handed back, the gateway may refuse the call instead.
fn a_member_that_takes_one_leaves_the_rest_of_a_burst(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Shared);
    let mut members = vec![rig.subscribe(&place, "")];
    match rig.get(&place, "take=1").try_subscribe(rig.transport) {
        Ok(member) => members.push(member),
        Err(refusal) => {
            assert!(!has_acks(rig.broker), "{refusal:?}");
            assert!(refusal.expect_error(400, "bad_request").contains("take"), "{refusal:?}");
        }
    }
    rig.publish_keyed(&place, 0..40);
    Awaited::in_any_order(0..40).expect_between(&mut members);
}

/// Makes more calls than the broker allows failed deliveries, then reads all that is left.
fn come_and_go(rig: &Rig, topics: usize, call: Call) {
    let rig = &rig.with_strict_settings();
    let mut places = Vec::from_iter((0..topics).map(|_| Place::planned(&unique("suite"), Usage::Shared, 1)));
    let limit = places.iter_mut().filter_map(|place| rig.life().create_with_delivery_limit(place)).max();
    let query = match &places[..] {
        [first, second] if rig.broker.groups => format!("topics={},{}&group={}", first.name, second.name, first.group),
        [first, second] => format!("topics={},{}", first.name, second.name),
        _ => places[0].consume.clone(),
    };
    visit(&member(rig, &query));

    let calls = limit.map_or(3, |limit| limit + 5);
    let each = calls + 10;
    for (place, index) in places.iter().zip(0..) {
        rig.publish_singly(place, index * each..(index + 1) * each);
    }
    let mut awaited = Awaited::in_any_order(0..each * topics as u64);
    for number in (0..calls).flat_map(|_| call(rig.gateway.get(&format!("/events?{query}")))) {
        awaited.missing.remove(&number);
    }
    awaited.expect_whole(&mut member(rig, &query).subscribe(rig.transport));
}

fn one_next(request: Request) -> Vec<u64> {
    let mut worker = request.option("acks", "next").subscribe(Transport::Ndjson);
    let first = worker.event();
    worker.ask_next();
    numbers(&[first, worker.event()])
}

fn one_ack(request: Request) -> Vec<u64> {
    let mut worker = request.option("acks", "client").subscribe(Transport::Ndjson);
    let event = worker.event();
    worker.ack(&event);
    vec![number(&event)]
}

fn one_ack_in_a_short_call(request: Request) -> Vec<u64> {
    let mut worker = request.option("acks", "client").option("duration", 200).subscribe(Transport::Ndjson);
    // On a busy machine the call may end before its first event, or before the acknowledgement.
    let Polled::Ready(message) = worker.poll_message(PATIENCE) else { return Vec::new() };
    let event = message.json();
    worker.command(&json!({"ack": event["id"]}));
    worker.rest();
    vec![number(&event)]
}

fn take_one(request: Request) -> Vec<u64> {
    numbers(&request.option("take", 1).subscribe(Transport::Ndjson).rest())
}
