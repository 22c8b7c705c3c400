//! Events that carry a number, by which a test tells what came and in which order.

use std::ops::Range;

use serde_json::Value;

use crate::Subscriber;

/// The event's data is `{"n": number}`, or the number alone.
#[track_caller]
pub fn number(event: &Value) -> u64 {
    let data = &event["data"];
    data.get("n").unwrap_or(data).as_u64().unwrap_or_else(|| panic!("no numbered event: {event}"))
}

#[track_caller]
pub fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().map(number).collect()
}

#[track_caller]
pub fn sorted(events: &[Value]) -> Vec<u64> {
    let mut numbers = numbers(events);
    numbers.sort_unstable();
    numbers
}

/// Checks that the next events are these, in order, and gives them.
#[track_caller]
pub fn expect_events(subscriber: &mut Subscriber, expected: Range<u64>) -> Vec<Value> {
    let expected = Vec::from_iter(expected);
    let events = subscriber.events(expected.len());
    assert_eq!(numbers(&events), expected);
    events
}
