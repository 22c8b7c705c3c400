//! What pika reads of the gateway's messages, and the reverse.

use serde_json::{Value, json};

use crate::Rig;

const EMPTY_OBJECT: &str = "e30=";

fn header(event: &Value, name: &str) -> Value {
    let pairs: Vec<(String, Value)> = serde_json::from_str(event["headers"].as_str().expect("headers")).expect("pairs");
    pairs.into_iter().find(|pair| pair.0 == name).unwrap_or_else(|| panic!("no {name} in {event}")).1
}

#[test]
#[ignore = "needs RabbitMQ"]
fn messages_are_persistent_and_typed_and_carry_the_correlation_id() {
    let rig = Rig::new();
    let exchange = rig.exchange("topic");
    let event =
        json!({"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "retries": 3, "urgent": true, "data": {}});
    let request = rig.gateway.post(&format!("/events?exchange={exchange}&correlation_id=order-1"));
    let request = request.content_type("application/cloudevents+json").body(event.to_string());
    let message = rig.rabbit.read(&exchange, 1, &|| drop(request.send().published())).remove(0);
    let (properties, headers) = (&message["properties"], &message["properties"]["headers"]);
    assert_eq!((&properties["delivery_mode"], &properties["correlation_id"]), (&json!(2), &json!("order-1")));
    assert_eq!((&headers["cloudEvents:retries"], &headers["cloudEvents:urgent"]), (&json!(3), &json!(true)));
}

#[test]
#[ignore = "needs RabbitMQ"]
fn attributes_and_headers_survive_every_type_of_queue() {
    let rig = Rig::new();
    let long_type = format!("application/json; note={}", "x".repeat(300));
    let sent = json!({
        "specversion": "1.0", "id": "1", "source": "/s", "type": "t", "subject": "café",
        "retries": -3, "urgent": true, "count": "7", "datacontenttype": long_type, "data": {},
    });
    for (kind, options) in [("classic", ""), ("quorum", ""), ("stream", "&stream=true")] {
        let queue = format!("queue={}", rig.queue(kind));
        let mut reader = rig.subscribe(&format!("{queue}{options}"));
        let request = rig.gateway.post(&format!("/events?{queue}")).content_type("application/cloudevents+json");
        request.body(sent.to_string()).send().published();
        let event = reader.event();
        sent.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(event[name], *value, "{kind}: {event}"));

        let headers = json!({"trace": "abc", "nothing": null});
        let results = rig.envelope(&queue, [json!({"value": {"type": "text", "data": ""}, "headers": headers})]);
        assert_eq!(results[0]["published"], true, "{kind}: {results:?}");
        assert_eq!(header(&reader.event(), "trace"), "abc");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn every_prefix_and_the_properties_of_a_foreign_message_are_read() {
    let rig = Rig::new();
    let queue = rig.queue("classic");
    let prefixed = ["cloudEvents:", "cloudEvents_", "ce-"].map(|prefix| {
        let attributes =
            [("specversion", json!("1.0")), ("id", json!(7)), ("source", json!("/s")), ("type", json!("t"))];
        let headers = Value::from_iter(attributes.map(|(name, value)| (format!("{prefix}{name}"), value)));
        json!({"routing_key": queue, "body": EMPTY_OBJECT, "headers": headers})
    });
    let foreign = json!({
        "routing_key": queue,
        "body": EMPTY_OBJECT,
        "headers": {"count": 3, "nothing": null, "nested": {"a": [1, true, "x"]}},
        "properties": {"message_id": "m-1", "correlation_id": "c-1", "timestamp": 1_700_000_000},
    });
    rig.rabbit.write("", prefixed.into_iter().chain([foreign]));
    let events = rig.subscribe(&format!("queue={queue}")).events(4);
    for event in &events[..3] {
        assert_eq!((&event["id"], &event["type"], event.get("headers")), (&json!("7"), &json!("t"), None), "{event}");
    }
    let foreign = &events[3];
    assert_eq!((&foreign["id"], &foreign["source"]), (&json!("m-1"), &json!(format!("/rabbitmq/{queue}"))));
    assert_eq!((&foreign["time"], &foreign["correlationid"]), (&json!("2023-11-14T22:13:20.000Z"), &json!("c-1")));
    let headers = ["count", "nothing", "nested"].map(|name| header(foreign, name));
    assert_eq!(headers, [json!("3"), Value::Null, json!(r#"{"a":[1,true,"x"]}"#)]);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn the_properties_that_describe_a_body_come_as_headers() {
    let rig = Rig::new();
    let properties = json!({"content_encoding": "gzip", "reply_to": "answers", "type": "order", "app_id": "shop"});
    for (kind, options) in [("classic", ""), ("stream", "&stream=true&from=earliest")] {
        let (queue, headers) = (rig.queue(kind), json!({"type": "order"}));
        let message = json!({"routing_key": queue, "body": "H4s=", "headers": headers, "properties": properties});
        rig.rabbit.write("", [message]);
        let event = rig.subscribe(&format!("queue={queue}{options}")).event();
        let found = ["content-encoding", "reply-to", "type", "app-id"].map(|name| header(&event, name));
        assert_eq!(found, ["gzip", "answers", "order", "shop"], "{kind}");
        assert_eq!(event["headers"].to_string().matches("order").count(), 1, "{event}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn messages_that_were_moved_out_of_two_streams_keep_their_ids() {
    let rig = Rig::new();
    let queue = rig.queue("classic");
    // Too large for pika to write as anything but the 64-bit integer that a stream gives.
    let headers = json!({"x-stream-offset": 1_u64 << 40});
    let moved =
        |id| json!({"routing_key": queue, "body": EMPTY_OBJECT, "headers": headers, "properties": {"message_id": id}});
    rig.rabbit.write("", ["m-1", "m-2"].map(moved));
    let events = rig.subscribe(&format!("queue={queue}")).events(2);
    assert_eq!([&events[0]["id"], &events[1]["id"]], ["m-1", "m-2"]);
}

/// Left to itself, lapin closes the connection over each of these.
#[test]
#[ignore = "needs RabbitMQ"]
fn no_odd_message_ends_a_stream() {
    let rig = Rig::new();
    let (exchange, queue) = (rig.exchange("fanout"), rig.queue("classic"));
    rig.bind(&exchange, &queue, "");
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let messages = [
        json!({"latin1": true, "routing_key": "café", "body": EMPTY_OBJECT}),
        json!({"latin1": true, "headers": {"größe": "1"}, "body": EMPTY_OBJECT}),
        json!({"headers": {"deep": deep}, "body": EMPTY_OBJECT}),
    ];
    rig.rabbit.write(&exchange, messages);
    let events = rig.subscribe(&format!("queue={queue}")).events(3);
    assert!(events.iter().all(|event| event["data"] == json!({})), "{events:?}");
    assert_eq!((&events[0]["rabbitmqroutingkey"], header(&events[1], "gr??e")), (&json!("caf?"), json!("1")));

    // These headers fill a frame, and outgrow it when the stream adds its offset.
    let stream = rig.queue("stream");
    let (headers, properties) = (json!({"big": "x".repeat(131_020)}), json!({"content_type": "text/plain"}));
    rig.rabbit
        .write("", [json!({"routing_key": stream, "body": "aGk=", "headers": headers, "properties": properties})]);
    let event = rig.subscribe(&format!("queue={stream}&stream=true&from=earliest")).event();
    assert_eq!((&event["data"], &event["datacontenttype"]), (&json!("hi"), &json!("text/plain")));
    assert_eq!(event["id"], format!("{stream}-0"));
}
