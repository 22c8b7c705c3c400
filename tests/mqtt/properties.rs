//! The properties of MQTT 5, as Mosquitto's own programs see and set them.

use serde_json::json;
use testkit::{Transport, unique};

use crate::{gateway, in_both_versions, mosquitto, url};

#[test]
#[ignore = "needs Mosquitto"]
fn the_correlation_id_is_the_correlation_data() {
    let (gateway, topic) = (gateway(&url(), ""), unique("properties"));
    for content_mode in ["binary", "structured"] {
        let request = gateway.post(&format!("/events?topic={topic}&correlation_id=c-1&content_mode={content_mode}"));
        let request = request.json(&json!({}));
        let messages = mosquitto().listen(&topic, 1, &|| drop(request.send().published()));
        assert_eq!(messages[0]["properties"]["correlation-data"], "c-1", "{messages:?}");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_event_published_in_3_1_1_is_the_same_event_in_version_5() {
    let ([new, old], topic) = (in_both_versions(&url()).map(|url| gateway(&url, "")), unique("properties"));
    let target = format!("/events?topic={topic}");
    let mut subscriber = new.subscribe(Transport::Ndjson, &target);
    old.publish_all(&target, [json!({"specversion": "1.0", "id": "e-1", "source": "/s", "type": "t", "data": 7})]);
    let event = subscriber.event();
    assert_eq!((&event["id"], &event["type"], &event["data"]), (&json!("e-1"), &json!("t"), &json!(7)));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_properties_of_a_foreign_message_are_not_taken_for_attributes() {
    let (gateway, topic) = (gateway(&url(), ""), unique("properties"));
    let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
    let properties =
        ["user-property type sensor", "correlation-data c-2", "response-topic back", "message-expiry-interval 60"];
    let arguments = properties.iter().flat_map(|property| ["-D", "publish"].into_iter().chain(property.split(' ')));
    mosquitto().publish(&topic, &Vec::from_iter(arguments), b"21.5");
    let event = subscriber.event();
    assert_eq!(event["type"], "com.cloud-apim.event-brokers.message");
    assert_eq!((&event["data"], &event["correlationid"]), (&json!(21.5), &json!("c-2")));
    assert_eq!(event["headers"], r#"[["type","sensor"],["response-topic","back"]]"#);
}
