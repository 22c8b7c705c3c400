//! One bad event fails alone, with its own reason and a status that no client retries.

use std::sync::Arc;

use serde_json::{Value, json};
use testkit::{Server, description, expect_events, unique};

use super::reading::noise;
use crate::case::{Case, case, has_acks};
use crate::fixture::{Fixture, Place, Usage};
use crate::life::Refusals;
use crate::rig::{Rig, structured};

/// The gateway's limit, in front of a broker that has none.
const GATEWAY_LIMIT: usize = 20_000;

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_bad_event_fails_alone),
        // There the limit is on all that a queue holds.
        case!(events_within_the_limit_pass_together).when_in_gateway(false),
    ]
}

struct Strict<'a> {
    rig: Rig<'a>,
    place: Place,
    max_bytes: usize,
    invalid: Vec<(Value, &'static str)>,
    _server: Option<Server>,
}

fn a_bad_event_fails_alone(shared: &Rig) {
    let Strict { rig, place, max_bytes, invalid, .. } = &Strict::new(shared);
    let mut subscriber = rig.subscribe(place, "");
    let invalid = invalid.iter().map(|(event, word)| (event.clone(), 400, "bad_request", *word));
    let too_large = (keyed(777, max_bytes * 3 / 2), 413, "too_large", "");
    for ((bad, status, code, word), round) in [too_large].into_iter().chain(invalid).zip(0..) {
        let good = round * 20..(round + 1) * 20;
        let mut events = Vec::from_iter(good.clone().map(|number| keyed(number, 0)));
        events.insert(10, bad.clone());
        let mut results = rig.post(place, "").ndjson(&events).send().lines();
        assert_eq!(results.len(), 21, "{results:?}");
        let failure = results.remove(10);
        assert_eq!((&failure["error"], &failure["maybe_published"]), (&json!(code), &Value::Null), "{failure}");
        assert!(description(&failure).contains(word), "{failure}");
        results.iter().for_each(|result| assert_eq!(result["published"], true, "{result}"));
        expect_events(&mut subscriber, good);

        let alone = rig.post(place, "").content_type("application/cloudevents+json").body(bad.to_string());
        alone.send().expect_error(status, code);
    }
    rig.post(place, "").ndjson(&[keyed(999, 0)]).send().published();
    expect_events(&mut subscriber, 999..1000);
}

fn events_within_the_limit_pass_together(shared: &Rig) {
    let Strict { rig, place, max_bytes, .. } = &Strict::new(shared);
    let mut subscriber = rig.subscribe(place, "");
    let events = Vec::from_iter((0..4).map(|number| keyed(number, max_bytes * 2 / 5)));
    assert_eq!(rig.post(place, "").ndjson(&events).send().published().len(), 4);
    expect_events(&mut subscriber, 0..4);
}

impl<'a> Strict<'a> {
    fn new(shared: &Rig<'a>) -> Self {
        let server = shared.life().strict_server();
        let open = |server: &Server| Arc::<dyn Fixture>::from((shared.stand.subject.open)(&|name| server.env(name)));
        let rig = Rig { fixture: server.as_ref().map_or_else(|| Arc::clone(&shared.fixture), open), ..shared.clone() };
        let usage = if has_acks(rig.broker) { Usage::Shared } else { Usage::Broadcast };
        let mut place = Place::planned(&unique("suite"), usage, 1);
        let Refusals { max_bytes, invalid } = rig.life().create_strict(&mut place);
        let limits = format!("max_event_bytes = {}", max_bytes.map_or(GATEWAY_LIMIT, |bytes| bytes * 2));
        let rig = rig.with_config(&limits, &rig.life().strict_settings());
        Self { rig, place, max_bytes: max_bytes.unwrap_or(GATEWAY_LIMIT), invalid, _server: server }
    }
}

fn keyed(number: u64, padding: usize) -> Value {
    let mut event = structured(number);
    event["partitionkey"] = json!(format!("key-{number}"));
    event["data"]["pad"] = json!(noise(padding));
    event
}
