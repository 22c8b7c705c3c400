//! A JMS application reads what the gateway writes, and the reverse.

use serde_json::{Value, json};
use testkit::unique;

use crate::{JMS, gateway, subscribe};

#[test]
#[ignore = "needs Artemis"]
fn jms_reads_the_fields_and_selects_on_the_attributes() {
    let (gateway, topic) = (gateway(), unique("to-jms"));
    JMS.ask(
        &json!({"listen": topic, "topic": topic, "selector": "cloudEvents_type = 'paid' AND cloudEvents_amount > 9"}),
    );
    let publish = |options: &str, event_type: &str, amount: u32| {
        let event = json!({"specversion": "1.0", "id": "e", "source": "/s", "type": event_type, "amount": amount,
            "datacontenttype": "application/json", "data": {"é": amount}});
        let request = gateway.post(&format!("/events?topic={topic}&{options}"));
        request.content_type("application/cloudevents+json").body(event.to_string()).send().published().remove(0)
    };
    publish("", "paid", 9);
    publish("", "lost", 10);
    let first = publish("priority=9&durable=false&correlation_id=c1&key=k1", "paid", 11);
    publish("", "paid", 100);
    let messages = JMS.ask(&json!({"read": topic, "count": 2}));
    let fields = |message: &Value| {
        json!([
            message["text"],
            message["priority"],
            message["durable"],
            message["correlation_id"],
            message["properties"]["JMSXGroupID"]
        ])
    };
    assert_eq!(fields(&messages[0]), json!([r#"{"é":11}"#, 9, false, "c1", "k1"]));
    assert_eq!(fields(&messages[1]), json!([r#"{"é":100}"#, 4, true, null, null]));
    assert_eq!(messages[0]["id"], first["details"]["message_id"]);
}

#[test]
#[ignore = "needs Artemis"]
fn every_kind_of_jms_message_is_an_event() {
    let (gateway, queue) = (gateway(), unique("from-jms"));
    let messages = json!([
        {"text": "{\"é\":1}", "correlation_id": "c1", "properties": {"JMSXGroupID": "k1", "attempt": 3}},
        {"bytes": "//4="},
        {"map": {"a": 1, "b": "two"}},
        {"stream": [1, "two", true]},
        {"object": "x"},
        {},
        {"text": "x".repeat(300_000)},
    ]);
    JMS.ask(&json!({"write": messages, "queue": queue}));
    let events = subscribe(&gateway, &format!("queue={queue}")).events(7);
    let found =
        ["datacontenttype", "data", "correlationid", "partitionkey", "artemisgroupid", "artemisqueue", "source"];
    let expected = json!(["text/plain", "{\"é\":1}", "c1", "k1", "k1", queue, format!("/artemis/{queue}")]);
    assert_eq!(json!(found.map(|name| &events[0][name])), expected);
    assert!(events[0]["id"].as_str().is_some_and(|id| id.starts_with("ID:")) && events[0]["time"].is_string());
    assert!(events[0]["headers"].as_str().is_some_and(|headers| headers.contains(r#"["attempt","3"]"#)));
    assert_eq!(events[1]["data_base64"], "//4=");
    assert_eq!(events[2]["data"], json!({"a": 1, "b": "two"}));
    assert_eq!(events[3]["data"], json!([1, "two", true]));
    assert_eq!(events[4]["datacontenttype"], "application/x-java-serialized-object");
    assert_eq!((events[5].get("data"), events[5].get("data_base64")), (None, None));
    assert_eq!(events[6]["data"], messages[6]["text"]);
}
