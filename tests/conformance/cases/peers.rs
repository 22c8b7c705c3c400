//! The broker's ordinary clients read what the gateway writes, and the reverse.

use serde_json::{Value, json};

use crate::case::{Case, case};
use crate::fixture::{Native, Peer, Usage};
use crate::rig::{Rig, structured};

const STRUCTURED: &str = "application/cloudevents+json";

pub fn cases() -> Vec<Case> {
    let cases = [
        case!(a_peer_reads_binary_mode).once().when(|broker| broker.headers),
        case!(a_peer_reads_structured_mode).once(),
        case!(a_peer_sees_the_key).once().when(|broker| broker.keys),
        case!(a_peers_binary_event_is_read).once().when(|broker| broker.headers),
        case!(a_peers_structured_event_is_read).once(),
        case!(foreign_messages_are_events),
        case!(foreign_headers_are_kept).once().when(|broker| broker.headers),
        case!(a_foreign_key_is_the_partitionkey).once().when(|broker| broker.keys),
        case!(data_that_is_not_what_it_claims_is_base64).once().when(|broker| broker.headers),
    ];
    cases.map(|case| case.when_in_gateway(false)).into()
}

fn a_peer_reads_binary_mode(rig: &Rig) {
    let (place, data) = (rig.place(Usage::Broadcast), r#"{"b":9007199254740993, "a":1.10}"#);
    let request = rig.post(&place, "type=t&source=/s").header("ce-id", "e1").header("ce-tenant", "acme");
    let request = request.content_type("application/json").body(data);
    let message = peer(rig).read(&place, 1, &|| drop(request.send().published())).remove(0);
    assert_eq!(message.payload, data.as_bytes());
    assert_eq!((message.content_type.as_deref(), &message.key), (Some("application/json"), &None));
    for (attribute, value) in
        [("specversion", "1.0"), ("id", "e1"), ("source", "/s"), ("type", "t"), ("tenant", "acme")]
    {
        let header = (peer(rig).attribute_header(attribute), value.to_owned());
        assert!(message.headers.contains(&header), "{header:?} is not in {:?}", message.headers);
    }
}

fn a_peer_reads_structured_mode(rig: &Rig) {
    let (place, event) = (rig.place(Usage::Broadcast), structured(0));
    let request = rig.post(&place, "content_mode=structured").content_type(STRUCTURED).body(event.to_string());
    let message = peer(rig).read(&place, 1, &|| drop(request.send().published())).remove(0);
    assert_eq!(serde_json::from_slice::<Value>(&message.payload).expect("a JSON payload"), event);
    if rig.broker.headers {
        assert!(message.content_type.as_ref().is_some_and(|text| text.starts_with(STRUCTURED)), "{message:?}");
    }
}

fn a_peer_sees_the_key(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let messages = peer(rig).read(&place, 2, &|| {
        for options in ["key=caf%C3%A9", ""] {
            rig.post(&place, options).header("ce-partitionkey", "order-1").json(&json!({})).send().published();
        }
    });
    assert_eq!([messages[0].key.as_deref(), messages[1].key.as_deref()], [Some("café"), Some("order-1")]);
}

fn a_peers_binary_event_is_read(rig: &Rig) {
    let attributes = [("specversion", "1.0"), ("id", "e1"), ("source", "/s"), ("type", "t"), ("tenant", "acme")];
    let headers = attributes.map(|(name, value)| (peer(rig).attribute_header(name), value.to_owned())).into();
    let event = read(rig, &[Native { headers, ..typed("application/json", br#"{"n":0}"#) }]).remove(0);
    for (name, value) in attributes {
        assert_eq!(event[name], value, "{event}");
    }
    assert_eq!(event["data"], json!({"n": 0}));
}

fn a_peers_structured_event_is_read(rig: &Rig) {
    let sent = structured(0);
    let payload = sent.to_string().into_bytes();
    for event in read(rig, &[typed(STRUCTURED, &payload), typed("application/json", &payload), plain(&payload)]) {
        for (name, value) in sent.as_object().expect("an object") {
            assert_eq!(event[name], *value, "{event}");
        }
    }
}

fn foreign_messages_are_events(rig: &Rig) {
    let events = read(rig, &[&br#"{"a":1}"#[..], b"\xFF\xFE", b"two\nlines", b"\0\0\0\0\x07\x02\x06a"].map(plain));
    assert_eq!(events[0]["data"], json!({"a": 1}));
    assert_eq!(events[1]["data_base64"], "//4=");
    assert_eq!(events[2]["data"], "two\nlines");
    assert_eq!(events[3]["data_base64"], "AAAAAAcCBmE=");
    for (index, event) in events.iter().enumerate() {
        assert_eq!(event["specversion"], "1.0");
        assert_eq!(event["type"], "com.cloud-apim.event-brokers.message");
        let source = event["source"].as_str().expect("a source");
        assert!(source.starts_with(&format!("/{}/", rig.broker.name)), "{source}");
        assert!(event["id"].as_str().is_some_and(|id| !id.is_empty()), "{event}");
        assert!(events[..index].iter().all(|earlier| earlier["id"] != event["id"]), "two events share {}", event["id"]);
    }
}

fn foreign_headers_are_kept(rig: &Rig) {
    let headers = vec![("Trace_Id".to_owned(), "a \"b\"".to_owned())];
    let event = read(rig, &[Native { headers, ..plain(b"{}") }]).remove(0);
    let pairs: Vec<Value> = serde_json::from_str(event["headers"].as_str().expect("headers")).expect("a JSON array");
    assert!(pairs.contains(&json!(["Trace_Id", "a \"b\""])), "{event}");
}

fn a_foreign_key_is_the_partitionkey(rig: &Rig) {
    let events = read(rig, &[Native { key: Some("café".to_owned()), ..plain(b"{}") }, plain(b"{}")]);
    assert_eq!([events[0].get("partitionkey"), events[1].get("partitionkey")], [Some(&json!("café")), None]);
}

fn data_that_is_not_what_it_claims_is_base64(rig: &Rig) {
    let events = read(rig, &[typed("application/json", b"{"), typed("text/plain", b"\xFF"), typed(STRUCTURED, b"[")]);
    assert_eq!(Vec::from_iter(events.iter().map(|event| event["data_base64"].clone())), ["ew==", "/w==", "Ww=="]);
}

fn peer<'a>(rig: &'a Rig) -> &'a dyn Peer {
    rig.fixture.peer().expect("a broker outside the gateway has ordinary clients")
}

/// What a subscriber makes of a peer's messages.
fn read(rig: &Rig, messages: &[Native]) -> Vec<Value> {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    peer(rig).write(&place, messages);
    subscriber.events(messages.len())
}

fn plain(payload: &[u8]) -> Native {
    Native { payload: payload.to_vec(), ..Native::default() }
}

fn typed(content_type: &str, payload: &[u8]) -> Native {
    Native { content_type: Some(content_type.to_owned()), ..plain(payload) }
}
