//! What goes in comes out, in both content modes.

use serde_json::{Value, json};
use testkit::Subscriber;

use crate::case::Case;
use crate::fixture::{Place, Usage};
use crate::rig::Rig;

const STRUCTURED: &str = "application/cloudevents+json";

/// A place with a subscriber, published to in one content mode.
struct Trip<'a> {
    rig: &'a Rig<'a>,
    place: Place,
    subscriber: Subscriber,
}

pub fn cases() -> Vec<Case> {
    let in_both_modes = |name: &str, check: fn(&mut Trip)| {
        ["binary", "structured"].map(|mode| {
            Case::new(&format!("{name}_in_{mode}_mode"), move |rig| check(&mut Trip::new(rig, mode)))
                .when(move |broker| broker.headers || mode == "structured")
        })
    };
    let cases = [
        in_both_modes("json_is_never_rewritten", json_is_never_rewritten),
        in_both_modes("text_and_bytes_survive", text_and_bytes_survive),
        in_both_modes("attributes_survive", attributes_survive),
        in_both_modes("no_data_empty_and_null_differ", no_data_empty_and_null_differ).map(Case::once),
        in_both_modes("a_large_event_survives", a_large_event_survives).map(Case::once),
        in_both_modes("correlation_id_is_an_extension", correlation_id_is_an_extension).map(Case::once),
        in_both_modes("data_type_is_enforced", data_type_is_enforced).map(Case::once),
        in_both_modes("data_type_overrides_the_content_type", data_type_overrides_the_content_type),
    ];
    cases.into_iter().flatten().collect()
}

impl<'a> Trip<'a> {
    fn new(rig: &'a Rig<'a>, mode: &str) -> Self {
        let mut place = rig.place(Usage::Broadcast);
        place.publish += &format!("&content_mode={mode}");
        Self { rig, subscriber: rig.subscribe(&place, ""), place }
    }

    #[track_caller]
    fn publish(&self, options: &str, content_type: &str, body: impl AsRef<[u8]>) {
        self.rig.post(&self.place, options).content_type(content_type).body(body).send().published();
    }

    #[track_caller]
    fn carry(&mut self, content_type: &str, body: impl AsRef<[u8]>) -> Value {
        self.publish("", content_type, body);
        self.subscriber.event()
    }
}

fn json_is_never_rewritten(trip: &mut Trip) {
    let data = r#"{"z":9007199254740993,"u":18446744073709551616,"d":1.10,"e":1E+2,"a":"\u00e9\/é😀","z":[ ]}"#;
    trip.publish("", "application/json", data);
    trip.publish("", STRUCTURED, format!(r#"{{"specversion":"1.0","id":"1","source":"/s","type":"t","data":{data}}}"#));
    for _ in 0..2 {
        let event = trip.subscriber.message().text();
        assert!(event.contains(&format!(r#""data":{data}"#)), "{event}");
    }
    assert_eq!(trip.carry("application/json", "{\r\n  \"a\": [\n1,\n2]\n}\n")["data"], json!({"a": [1, 2]}));
}

fn text_and_bytes_survive(trip: &mut Trip) {
    let text = "x\n\n y\r\n\"é\"\n";
    let event = trip.carry("text/plain; charset=utf-8", text);
    assert_eq!((&event["data"], &event["datacontenttype"]), (&json!(text), &json!("text/plain; charset=utf-8")));

    let event = trip.carry("application/octet-stream", [0xFF, 0xFE, 0x00, 0x0A]);
    assert_eq!((event.get("data"), &event["data_base64"]), (None, &json!("//4ACg==")));
}

fn attributes_survive(trip: &mut Trip) {
    let sent = json!({
        "specversion": "1.0",
        "id": "a \"quoted\" id",
        "source": "https://example.com/caf%C3%A9",
        "type": "com.example.order.placed",
        "subject": "café 100% 😀",
        "time": "2024-02-29T12:30:00.123456789+01:00",
        "dataschema": "https://example.com/order.json",
        "datacontenttype": "application/vnd.order+json",
        "partitionkey": "order-1",
        "tenant": "a=b; c",
        "data": {"n": 0},
    });
    let event = trip.carry(STRUCTURED, sent.to_string());
    for (name, value) in sent.as_object().expect("an object") {
        assert_eq!(event[name], *value, "{name} of {event}");
    }
}

fn no_data_empty_and_null_differ(trip: &mut Trip) {
    let data = |event: Value| event.get("data").or(event.get("data_base64")).cloned();
    trip.rig.post(&trip.place, "").send().published();
    assert_eq!(data(trip.subscriber.event()), None);

    assert_eq!(data(trip.carry("text/plain", "")), Some(json!("")));

    let null = r#"{"specversion":"1.0","id":"1","source":"/s","type":"t","data":null}"#;
    assert_eq!(data(trip.carry(STRUCTURED, null)), Some(Value::Null));
}

fn a_large_event_survives(trip: &mut Trip) {
    // Over the frame sizes of AMQP, and under Kafka's default limit.
    let text: String = (0..100_000).map(|index| format!("{index:06},")).collect();
    assert!(trip.carry("text/plain", &text)["data"] == text, "the data differs");
}

fn correlation_id_is_an_extension(trip: &mut Trip) {
    trip.publish("correlation_id=order%2042", "application/json", "{}");
    assert_eq!(trip.subscriber.event()["correlationid"], "order 42");
}

fn data_type_is_enforced(trip: &mut Trip) {
    for (data_type, body) in [("long", &b"12.5"[..]), ("json", b"{"), ("string", b"\xFF")] {
        let request = trip.rig.post(&trip.place, "").option("data_type", data_type).content_type("text/plain");
        request.body(body).send().expect_error(400, "invalid_event");
    }
    trip.publish("data_type=long", "text/plain", "258");
    let event = trip.subscriber.event();
    assert_eq!(event["data_base64"], "AAAAAAAAAQI=");
    assert_eq!(event["datacontenttype"], "application/octet-stream");
}

fn data_type_overrides_the_content_type(trip: &mut Trip) {
    let expected = [
        ("string", "data", json!("[1,2,34]")),
        ("json", "data", json!([1, 2, 34])),
        ("bytes", "data_base64", json!("WzEsMiwzNF0=")),
        ("long", "data", json!(i64::from_be_bytes(*b"[1,2,34]"))),
    ];
    let subscribe = |(data_type, ..): &(&str, _, _)| trip.rig.subscribe(&trip.place, &format!("data_type={data_type}"));
    let subscribers = expected.each_ref().map(subscribe);
    trip.publish("", "application/x-custom", "[1,2,34]");
    for (mut subscriber, (data_type, field, value)) in subscribers.into_iter().zip(expected) {
        assert_eq!(subscriber.event()[field], value, "as {data_type}");
    }
}
