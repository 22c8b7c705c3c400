//! Other clients' messages are read as they were meant, and the Java client reads ours.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pulsar::proto::{EncryptionKeys, MessageMetadata};
use serde_json::{Value, json};
use testkit::{expect_events, unique};

use crate::raw::RawProducer;
use crate::{JAVA, gateway, java_message, partitioned, publish, subscribe};

#[test]
#[ignore = "needs Pulsar"]
fn java_batches_and_chunks_are_read_in_every_codec() {
    let (gateway, topic) = (gateway(), unique("codecs"));
    let mut subscriber = subscribe(&gateway, &topic, "");
    // Enough variety that it still needs several chunks when it is compressed.
    let data = Vec::from_iter(
        (0..5_u64).map(|n| json!({"n": n, "pad": Vec::from_iter((0..2000_u64).map(|i| i * i * 7919 % 10007))})),
    );
    let messages = Vec::from_iter(data.iter().map(|data| java_message(data.to_string())));
    for compression in ["NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"] {
        for (shape, size) in [("batch", 3), ("chunk", 1024)] {
            let ids = JAVA.ask(&json!({"write": topic, "messages": messages, "compression": compression, shape: size}));
            for ((event, data), id) in subscriber.events(5).iter().zip(&data).zip(ids) {
                assert!(event["data"] == *data, "{compression} {shape}: {}", event["pulsarunreadable"]);
                // Java names a chunked message by its first and its last chunk.
                assert_eq!(event["pulsarmessageid"].as_str(), id.as_str().unwrap().rsplit(';').next());
            }
        }
    }
}

#[test]
#[ignore = "needs Pulsar"]
fn keys_land_on_the_partitions_that_java_gives_them() {
    let (gateway, topic) = (gateway(), unique("keys"));
    partitioned(&topic, 12);
    let partition = |id: &Value| id.as_str().unwrap().split(':').nth(2).unwrap().to_owned();
    let texts = ["order-1", "order-2", "user-42", "café", "😀 beyond one UTF-16 unit", "polygenelubricants"];
    let mut messages = Vec::from_iter(texts.map(|key| json!({"key": key, "payload": ""})));
    messages.push(json!({"key_bytes": "//4=", "payload": ""}));
    let theirs = Vec::from_iter(JAVA.ask(&json!({"write": topic, "messages": messages})).iter().map(partition));
    assert_eq!(theirs[..4], ["6", "7", "4", "9"]);

    let keys = texts.map(|key| json!({"type": "text", "data": key})).into_iter().chain([json!({"data": "//4="})]);
    let events = Vec::from_iter(keys.map(|key| json!({"key": key, "value": {"data": ""}})));
    let request =
        gateway.post(&format!("/events/{topic}")).content_type("application/vnd.cloud-apim-event-broker+json");
    let results = request.body(json!({"events": events}).to_string()).send().published();
    assert_eq!(Vec::from_iter(results.iter().map(|result| partition(&result["details"]["message_id"]))), theirs);
}

#[test]
#[ignore = "needs Pulsar"]
fn java_reads_our_ids_and_tells_no_data_from_empty_data() {
    let (gateway, topic) = (gateway(), unique("nulls"));
    let post = || gateway.post(&format!("/events/{topic}"));
    let results = [post(), post().content_type("text/plain"), post().json(&Value::Null)].map(|it| it.send().json());
    let read = JAVA.ask(&json!({"read": topic, "count": 3}));
    for ((message, result), payload) in read.iter().zip(results).zip([None, Some(""), Some("null")]) {
        assert_eq!(message["payload"], json!(payload.map(|text| STANDARD.encode(text))));
        assert_eq!(message["id"], result["details"]["message_id"]);
    }

    let mut subscriber = subscribe(&gateway, &topic, "");
    JAVA.ask(&json!({"write": topic, "messages": [{"payload": null}, {"payload": ""}]}));
    let has_data = |event: &Value| event.get("data").or(event.get("data_base64")).is_some();
    assert_eq!(Vec::from_iter(subscriber.events(2).iter().map(has_data)), [false, true]);
}

#[test]
#[ignore = "needs Pulsar"]
fn no_odd_entry_ends_a_stream_or_vanishes() {
    let (gateway, topic) = (gateway(), unique("odd"));
    let mut producer = RawProducer::open(&topic);
    let subscribers = ["", "group=g"].map(|options| subscribe(&gateway, &topic, options));
    let key_that_is_no_utf8 = [6 << 3 | 2, 2, 0xff, 0xfe];
    producer.send(MessageMetadata::default(), &key_that_is_no_utf8, br#"{"n":0}"#);
    let unreadable = [
        ("encrypted", MessageMetadata { encryption_keys: vec![EncryptionKeys::default()], ..Default::default() }),
        ("damaged", MessageMetadata { compression: Some(3), uncompressed_size: Some(9), ..Default::default() }),
        ("damaged", MessageMetadata { num_messages_in_batch: Some(40), ..Default::default() }),
        ("too large", MessageMetadata { compression: Some(1), uncompressed_size: Some(1 << 30), ..Default::default() }),
    ];
    unreadable.iter().for_each(|(_, metadata)| producer.send(metadata.clone(), &[], b"\xFF\xFE"));
    publish(&gateway, &topic, 1..2);
    for mut subscriber in subscribers {
        expect_events(&mut subscriber, 0..1);
        for (reason, _) in &unreadable {
            let event = subscriber.event();
            assert_eq!((&event["pulsarunreadable"], &event["data_base64"]), (&json!(reason), &json!("//4=")));
        }
        expect_events(&mut subscriber, 1..2);
    }
}
