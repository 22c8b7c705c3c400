//! Whatever another AMQP client writes is an event.

use fe2o3_amqp::types::messaging::{AmqpSequence, AmqpValue, ApplicationProperties, Batch, Body, Data, Message};
use fe2o3_amqp::types::primitives::{Array, Binary, Timestamp, Uuid, Value as Amqp};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use testkit::{End, eventually, unique};

use crate::{count, gateway, raw, subscribe};

fn read<B: fe2o3_amqp::types::messaging::SerializableBody>(messages: Vec<Message<B>>) -> Vec<Value> {
    let (queue, count) = (unique("bodies"), messages.len());
    raw::write(&queue, messages);
    subscribe(&gateway(), &format!("queue={queue}")).events(count)
}

fn message<B>(body: B) -> Message<B> {
    Message::builder().build().map_body(|_| body)
}

fn encoded(bytes: &[u8]) -> Message<AmqpValue<Verbatim>> {
    message(AmqpValue(Verbatim(Binary::from(bytes))))
}

/// Goes out as it is, under the name of fe2o3-amqp's `LazyValue`.
struct Verbatim(Binary);

impl Serialize for Verbatim {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("__LAZY_VALUE", &self.0)
    }
}

#[test]
#[ignore = "needs Artemis"]
fn every_kind_of_body_is_data() {
    let value = |value: Amqp| Body::Value(AmqpValue(value));
    let map = [
        (Amqp::from("long"), Amqp::Long(-9_007_199_254_740_993)),
        (Amqp::Int(7), Amqp::List(vec![Amqp::Null, Amqp::Bool(true), 1.5_f64.into(), Amqp::Byte(-1)])),
        (Amqp::Symbol("time".into()), Amqp::Timestamp(Timestamp::from_milliseconds(1000))),
        (Amqp::from("array"), Amqp::Array(Array(vec![Amqp::Int(1000), Amqp::Int(-1000)]))),
        (Amqp::from("bytes"), Amqp::Binary(Binary::from(*b"\xFF"))),
        (Amqp::from("uuid"), Amqp::Uuid(Uuid::from([0; 16]))),
    ];
    let bodies = [
        value(Amqp::from("{\"a\":1}")),
        value(Amqp::from("é".repeat(300))),
        value(Amqp::Binary(Binary::from(*b"\xFF\xFE"))),
        value(Amqp::Null),
        value(Amqp::Ulong(u64::MAX)),
        value(Amqp::Map(map.into_iter().collect())),
        Body::Sequence(Batch::new(vec![
            AmqpSequence(vec![Amqp::Int(1), "a".into()]),
            AmqpSequence(vec![Amqp::Int(2)]),
        ])),
        Body::Data(Batch::new(vec![Data(Binary::from(*b"[1,")), Data(Binary::from(*b"2]"))])),
    ];
    let events = read(bodies.map(message).into());
    let found = events.iter().map(|event| json!([event["datacontenttype"], event["data"], event["data_base64"]]));
    let map = json!({
        "long": -9_007_199_254_740_993_i64, "7": [null, true, 1.5, -1], "time": "1970-01-01T00:00:01.000Z",
        "array": [1000, -1000], "bytes": "/w==", "uuid": "00000000-0000-0000-0000-000000000000",
    });
    let expected = json!([
        ["text/plain", "{\"a\":1}", null],
        ["text/plain", "é".repeat(300), null],
        [null, null, "//4="],
        [null, null, null],
        ["application/json", u64::MAX, null],
        ["application/json", map, null],
        ["application/json", [1, "a", 2], null],
        [null, [1, 2], null],
    ]);
    assert_eq!(Value::from_iter(found), expected);
}

#[test]
#[ignore = "needs Artemis"]
fn broken_text_and_deep_nesting_arrive_as_bytes() {
    const DEPTH: u32 = 50_000;
    let list = |inside: u32| [&[0xd0][..], &(inside * 9 + 5).to_be_bytes(), &1_u32.to_be_bytes()].concat();
    let nested = Vec::from_iter((0..DEPTH).rev().flat_map(list).chain([0x40]));
    let events = read(vec![encoded(b"\xa1\x01\xFF"), encoded(&nested), encoded(b"\xa1\x03end")]);
    assert_eq!(events[0]["data_base64"], "/w==");
    assert_eq!(events[1]["data_base64"].as_str().map(str::len), Some(nested.len().div_ceil(3) * 4));
    assert_eq!(events[2]["data"], "end");
}

#[test]
#[ignore = "needs Artemis"]
fn attributes_with_a_colon_and_with_amqp_types_are_read() {
    let properties = ApplicationProperties::builder()
        .insert("cloudEvents:specversion", "1.0")
        .insert("cloudEvents:id", 7_i32)
        .insert("cloudEvents:source", "/s")
        .insert("cloudEvents:type", "t")
        .insert("cloudEvents:time", Timestamp::from_milliseconds(1500))
        .insert("cloudEvents:amount", 12_i32)
        .insert("weight", 1.5_f64)
        .build();
    let event = read(vec![Message { application_properties: Some(properties), ..message(AmqpValue("x")) }]).remove(0);
    let found = ["id", "source", "type", "time", "amount", "headers"].map(|name| &event[name]);
    assert_eq!(json!(found), json!(["7", "/s", "t", "1970-01-01T00:00:01.500Z", 12, r#"[["weight","1.5"]]"#]));
}

#[test]
#[ignore = "needs Artemis"]
fn a_binary_extension_is_base64() {
    let properties = ApplicationProperties::builder()
        .insert("cloudEvents_specversion", "1.0")
        .insert("cloudEvents_id", Binary::from(*b"e1"))
        .insert("cloudEvents_source", "/s")
        .insert("cloudEvents_type", "t")
        .insert("cloudEvents_digest", Binary::from(*b"\xFF\x00"))
        .insert("cloudEvents_tag", Binary::from(*b"abc"))
        .build();
    let event = read(vec![Message { application_properties: Some(properties), ..message(AmqpValue("x")) }]).remove(0);
    assert_eq!(json!(["id", "digest", "tag", "headers"].map(|name| &event[name])), json!(["e1", "/wA=", "YWJj", null]));
}

/// A null body, and a footer whose key is a boolean.
fn undecodable() -> Message<AmqpValue<Verbatim>> {
    encoded(b"\x40\x00\x53\x78\xc1\x03\x02\x41\x40")
}

#[test]
#[ignore = "needs Artemis"]
fn an_undecodable_message_ends_a_stream_that_alone_could_have_it() {
    let (gateway, topic) = (gateway(), unique("undecodable"));
    let mut subscriber = subscribe(&gateway, &format!("topic={topic}"));
    raw::write_to("topic", &topic, [encoded(b"\xa1\x01a"), undecodable(), encoded(b"\xa1\x01b")]);
    assert_eq!(subscriber.event()["data"], "a");
    assert_eq!(subscriber.message().json()["error"], "consume_error");
    assert_eq!(subscriber.read_to_end().1, End::Cut);
}

#[test]
#[ignore = "needs Artemis"]
fn an_undecodable_message_stays_in_its_queue_for_other_clients() {
    let (gateway, queue) = (gateway(), unique("undecodable"));
    raw::write(&queue, [undecodable()]);
    // More calls than the ten attempts after which the broker gives a message up.
    for _ in 0..12 {
        raw::write(&queue, [encoded(b"\xa1\x01a")]);
        assert_eq!(subscribe(&gateway, &format!("queue={queue}&take=1")).rest()[0]["data"], "a");
    }
    eventually("only that message is left", || count(&queue, "messageCount") == 1);
}
