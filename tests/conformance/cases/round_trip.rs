//! Any event comes out as it went in, and a consumer piped into a publisher makes a faithful copy.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::case::{Case, case};
use crate::fixture::{Place, Usage};
use crate::rig::Rig;

const EVENTS: usize = 100;

pub fn cases() -> Vec<Case> {
    let in_mode = |mode: &'static str| {
        Case::new(&format!("seeded_events_survive_two_trips_in_{mode}_mode"), move |rig| two_trips(rig, mode))
            .when(move |broker| broker.headers || mode == "structured")
    };
    let cases = [
        in_mode("binary"),
        in_mode("structured"),
        case!(a_copy_has_the_keys_of_events_and_tombstones).when(|broker| broker.keys),
        case!(a_header_does_not_displace_an_attribute).when(|broker| broker.headers).when_in_gateway(false),
    ];
    cases.map(Case::once).into()
}

fn two_trips(rig: &Rig, mode: &str) {
    let (mut runner, any_event) = (TestRunner::deterministic(), any_event());
    let sent = Vec::from_iter((0..EVENTS).map(|number| {
        let mut event = any_event.new_tree(&mut runner).expect("an event").current();
        event["id"] = json!(format!("e{number}"));
        event
    }));
    let options = format!("content_mode={mode}");
    let first = carry(rig, &rig.place(Usage::Broadcast), &options, &sent);
    let copy = carry(rig, &rig.place(Usage::Broadcast), &options, &first);
    for ((sent, first), copy) in sent.iter().zip(&first).zip(&copy) {
        assert_eq!(own_members(rig, first), own_members(rig, sent));
        assert_eq!(own_members(rig, copy), own_members(rig, sent));
    }
}

fn a_copy_has_the_keys_of_events_and_tombstones(rig: &Rig) {
    let (original, copy) = (rig.place(Usage::Broadcast), rig.place(Usage::Broadcast));
    let mut subscriber = rig.subscribe(&original, "");
    rig.post(&original, "key=customer-7").json(&json!({"n": 0})).send().published();
    rig.post(&original, "key=customer-7").send().published();
    let events = subscriber.events(2);
    assert!(events.iter().all(|event| event["partitionkey"] == "customer-7"), "{events:?}");

    let copied = carry(rig, &copy, "", &events);
    assert_eq!(
        [own_members(rig, &copied[0]), own_members(rig, &copied[1])],
        [0, 1].map(|at| own_members(rig, &events[at]))
    );
    assert_eq!((copied[1].get("data"), copied[1].get("data_base64")), (None, None));
    let Some(peer) = rig.fixture.peer() else { return };
    let again = rig.place(Usage::Broadcast);
    let message =
        peer.read(&again, 1, &|| drop(rig.post(&again, "").ndjson(&events[..1]).send().published())).remove(0);
    assert_eq!(message.key.as_deref(), Some("customer-7"));
    let stale = peer.attribute_header(rig.broker.name);
    assert!(!message.headers.iter().any(|(name, _)| name.starts_with(&stale)), "{message:?}");
}

/// A broker that has one value for a name refuses the event.
fn a_header_does_not_displace_an_attribute(rig: &Rig) {
    let (place, peer) = (rig.place(Usage::Broadcast), rig.fixture.peer().expect("a peer"));
    let mut subscriber = rig.subscribe(&place, "");
    let headers = json!([[peer.attribute_header("id"), "another"]]).to_string();
    let result = rig.post(&place, "").header("ce-id", "own").header("ce-headers", &headers).body("x").send().json();
    if result["published"] == true {
        assert_eq!(subscriber.event()["id"], "own");
    } else {
        assert!(result["error_description"].as_str().is_some_and(|cause| cause.contains("twice")), "{result}");
    }
}

/// Publishes the events as lines, and gives what a subscriber gets.
fn carry(rig: &Rig, place: &Place, options: &str, events: &[Value]) -> Vec<Value> {
    let mut subscriber = rig.subscribe(place, "");
    rig.post(place, options).ndjson(events).send().published();
    subscriber.events(events.len())
}

/// Without what the broker says of the delivery. Most brokers hold an integer or a boolean as its string.
fn own_members(rig: &Rig, event: &Value) -> Value {
    let broker = rig.broker.name.trim_end_matches("-streams");
    let members = event.as_object().expect("an object").iter().filter(|(name, _)| !name.starts_with(broker));
    let in_string_form = |(name, value): (&String, &Value)| match value {
        Value::Number(_) | Value::Bool(_) if name != "data" => (name.clone(), json!(value.to_string())),
        _ => (name.clone(), value.clone()),
    };
    members.map(in_string_form).collect()
}

fn any_event() -> impl Strategy<Value = Value> {
    let text = || "[a-z][ a-zA-Z0-9\"\\\\%:/,;=é😀]{0,12}";
    let extension = prop_oneof![
        text().prop_map(Value::from),
        Just(json!("")),
        any::<i32>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
    ];
    let optional = prop_oneof![
        text().prop_map(|text| json!({"subject": text})),
        text().prop_map(|text| json!({"partitionkey": text})),
        text().prop_map(|text| json!({"correlationid": text})),
        text().prop_map(|text| json!({"headers": json!([["Trace-Id", text]]).to_string()})),
        ("x[a-z0-9]{0,8}", extension).prop_map(|(name, value)| json!({name: value})),
        Just(json!({"time": "2024-02-29T12:30:00.123456789+01:00", "dataschema": "urn:schema:order"})),
    ];
    let key = prop::option::weighted(0.2, select(&["/w==", "AAE="][..]));
    (text(), prop::collection::vec(optional, 0..5), key, any_data()).prop_map(|(event_type, optional, key, data)| {
        let mut event = json!({"specversion": "1.0", "source": "https://x.example/a%20b", "type": event_type});
        let key = key.map(|key| json!({"partitionkeybase64": key}));
        for members in optional.iter().chain(&key).chain([&data]) {
            event.as_object_mut().expect("an object").extend(members.as_object().expect("an object").clone());
        }
        event
    })
}

fn any_data() -> impl Strategy<Value = Value> {
    let types = || select(&["application/json", "text/plain", "application/x-custom", "image/png"][..]);
    let json = select(vec![json!(null), json!(1), json!(""), json!("a\nb"), json!({"a": [1, {}]})]);
    let event = br#"{"specversion":"1.0","id":"inner","source":"/inner","type":"inner"}"#;
    let lookalikes = select([&b""[..], b"123", b"hello\r\n", b"[1,\n2]", event].map(<[u8]>::to_vec).to_vec());
    let bytes = || prop_oneof![lookalikes.clone(), any::<Vec<u8>>()].prop_map(|bytes| STANDARD.encode(bytes));
    prop_oneof![
        Just(json!({})),
        types().prop_map(|media| json!({"datacontenttype": media})),
        json.prop_map(|data| json!({"datacontenttype": "application/json", "data": data})),
        (select(&["text/plain", "application/x-custom"][..]), "[a-z1\"\r\n\0é]{0,8}")
            .prop_map(|(media, data)| json!({"datacontenttype": media, "data": data})),
        bytes().prop_map(|data| json!({"data_base64": data})),
        (types(), bytes()).prop_map(|(media, data)| json!({"datacontenttype": media, "data_base64": data})),
    ]
}
