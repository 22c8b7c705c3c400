//! Resuming with no gap and no repeat, on another gateway where the broker outlives one.

use serde_json::Value;
use testkit::{Subscriber, Transport, expect_events, sorted};

use crate::case::{Case, case, has_acks};
use crate::fixture::{Hosting, Place, Usage};
use crate::rig::Rig;

const SSE: &[Transport] = &[Transport::Sse];

pub fn cases() -> Vec<Case> {
    let with_positions = [
        case!(after_resumes_behind_any_event),
        case!(a_token_covers_every_partition),
        case!(last_event_id_overrides_the_start_and_drop).over(SSE),
        case!(a_stream_that_sent_nothing_resumes_at_its_start).over(SSE),
        case!(last_event_id_covers_partitions_that_sent_nothing).over(SSE),
        case!(a_token_of_another_process_has_expired).once().when_in_gateway(true),
    ];
    let others = [
        Case::new("last_event_id_without_positions_is_told_of_the_gap", |rig| goes_on(rig, Usage::Broadcast))
            .when(|broker| !broker.positions),
        Case::new("last_event_id_leaves_a_group_where_it_is", |rig| goes_on(rig, Usage::Shared))
            .when(|broker| broker.groups),
    ];
    let with_positions = with_positions.map(|case| case.when(|broker| broker.positions));
    with_positions.into_iter().chain(others.map(|case| case.over(SSE))).collect()
}

fn after_resumes_behind_any_event(rig: &Rig) {
    let place = rig.place(Usage::Replayable);
    let mut subscriber = rig.subscribe(&place, "positions=true");
    rig.publish(&place, 0..6);
    let events = expect_events(&mut subscriber, 0..6);
    let elsewhere = elsewhere(rig);
    let mut resumed = [0, 3, 5].map(|last| (last as u64, after(&elsewhere, &place, &events[last])));
    rig.publish(&place, 6..8);
    for (last, subscriber) in &mut resumed {
        expect_events(subscriber, *last + 1..8);
    }
}

fn a_token_covers_every_partition(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Replayable);
    rig.publish_keyed(&place, 100..106);
    let mut subscriber = rig.subscribe(&place, "positions=true");
    rig.publish_keyed(&place, 0..30);
    let mut events = subscriber.events(11);
    drop(subscriber);
    let elsewhere = elsewhere(rig);
    let mut resumed = after(&elsewhere, &place, &events[10]);
    events.extend(resumed.events(19));
    assert_eq!(sorted(&events), Vec::from_iter(0..30));
    rig.expect_nothing_more(&mut resumed, &place);
}

fn last_event_id_overrides_the_start_and_drop(rig: &Rig) {
    let place = rig.place(Usage::Replayable);
    rig.publish(&place, 0..8);
    let options = "from=earliest&drop=2";
    let mut browser = rig.subscribe(&place, options);
    expect_events(&mut browser, 2..4);
    let elsewhere = elsewhere(rig);
    expect_events(&mut reconnect(&elsewhere, &place, options, browser), 4..8);
}

fn a_stream_that_sent_nothing_resumes_at_its_start(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Replayable);
    rig.publish_keyed(&place, 100..102);
    let mut browser = rig.subscribe(&place, "");
    let opening = browser.frame();
    assert!(opening.id.is_some() && opening.data.is_none() && opening.name.is_none(), "{opening:?}");
    rig.publish_keyed(&place, 0..12);
    let elsewhere = elsewhere(rig);
    let mut browser = reconnect(&elsewhere, &place, "", browser);
    assert_eq!(sorted(&browser.events(12)), Vec::from_iter(0..12));
    rig.expect_nothing_more(&mut browser, &place);
}

fn last_event_id_covers_partitions_that_sent_nothing(rig: &Rig) {
    let place = rig.partitioned_place(Usage::Replayable);
    let mut browser = rig.subscribe(&place, "");
    rig.publish_keyed(&place, 0..1);
    expect_events(&mut browser, 0..1);
    rig.publish_keyed(&place, 1..13);
    let elsewhere = elsewhere(rig);
    let mut browser = reconnect(&elsewhere, &place, "", browser);
    assert_eq!(sorted(&browser.events(12)), Vec::from_iter(1..13));
    rig.expect_nothing_more(&mut browser, &place);
}

fn a_token_of_another_process_has_expired(rig: &Rig) {
    let place = rig.place(Usage::Replayable);
    let mut subscriber = rig.subscribe(&place, "positions=true");
    rig.publish(&place, 100..101);
    let event = subscriber.event();
    let token = event["position"].as_str().expect("a position");

    let other = rig.with_own_gateway();
    other.publish(&place, 0..3);
    other.get(&place, "").option("after", token).send().expect_error(410, "position_expired");

    let mut browser = other.get(&place, "").header("Last-Event-ID", token).subscribe(Transport::Sse);
    let notice = browser.message();
    assert_eq!(notice.name.as_deref(), Some("position_expired"));
    assert!(notice.id.as_ref().is_some_and(|fresh| fresh != token), "{notice:?}");
    expect_events(&mut browser, 0..3);
}

/// Without positions the `id:` is the event's own, and only a group or queue has kept what came after it.
fn goes_on(rig: &Rig, usage: Usage) {
    let place = rig.place(usage);
    let mut browser = rig.get(&place, "").header("Last-Event-ID", "some-event").subscribe(Transport::Sse);
    if matches!(usage, Usage::Broadcast) || !has_acks(rig.broker) {
        assert_eq!(browser.message().name.as_deref(), Some("position_expired"));
    }
    let results = rig.publish(&place, 0..1);
    expect_events(&mut browser, 0..1);
    assert_eq!(browser.last_event_id(), results[0]["id"].as_str());
}

fn elsewhere<'a>(rig: &Rig<'a>) -> Rig<'a> {
    if rig.stand.subject.hosting == Hosting::InGateway { rig.clone() } else { rig.with_own_gateway() }
}

fn after(rig: &Rig, place: &Place, event: &Value) -> Subscriber {
    rig.get(place, "").option("after", event["position"].as_str().expect("a position")).subscribe(rig.transport)
}

/// Leaves, and comes back as an `EventSource` does.
fn reconnect(rig: &Rig, place: &Place, options: &str, browser: Subscriber) -> Subscriber {
    let request = rig.get(place, options).header("Last-Event-ID", browser.last_event_id().expect("an id"));
    drop(browser);
    request.subscribe(Transport::Sse)
}
