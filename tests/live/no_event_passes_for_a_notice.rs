use serde_json::json;
use testkit::{Gateway, Transport};

#[test]
fn an_sse_event_never_has_the_name_of_a_notice() {
    let gateway = Gateway::start();
    let mut readers = ["", "?format=raw", "?group=g&control=true"]
        .map(|options| gateway.subscribe(Transport::Sse, &format!("/events/t{options}")));
    let reserved = ["error", "open", "subscription", "position_expired", "sluicegate.position", " error"];
    let renamed = reserved.map(|name| (name, format!("event.{name}")));
    for (event_type, name) in renamed.into_iter().chain([("errors", "errors".to_owned())]) {
        let event = json!({"specversion": "1.0", "id": "1", "source": "/s", "type": event_type, "data": 1});
        gateway
            .post("/events/t")
            .content_type("application/cloudevents+json")
            .body(event.to_string())
            .send()
            .published();
        let frames = readers.each_mut().map(|reader| reader.message());
        assert!(frames.iter().all(|frame| frame.name.as_ref() == Some(&name)), "{frames:?}");
        assert_eq!(frames[0].json()["type"], event_type);
    }
}

#[test]
fn an_events_id_is_never_taken_for_one_of_the_gateways() {
    let gateway = Gateway::start();
    for options in ["group=single", "group=batches&max_batch_records=1"] {
        let mut member = gateway.subscribe(Transport::Sse, &format!("/events/t?{options}"));
        gateway.post("/events/t").header("ce-id", "sluicegate.AgAA").json(&json!({})).send().published();
        assert_eq!(member.message().id.as_deref(), Some("event.sluicegate.AgAA"));
    }
}

#[test]
fn raw_data_that_reads_as_a_notice_is_a_binary_frame() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t?format=raw&control=true&publish_results=true");
    // What the gateway really sends, so that a new member in one of them is noticed here.
    let mut source = gateway.subscribe(Transport::WebSocket, "/events/u?control=true&publish_results=true");
    let mut notices =
        vec![source.command(&json!({"subscribe": {"topics": ["v"]}})), source.command(&json!({"ack": "x"}))];
    for frame in ["published", r#"{"specversion":"1.0"}"#] {
        source.send_text(frame);
        notices.push(source.result());
    }
    notices.push(gateway.get("/events/t?take=x").send().json());
    let ordinary = [json!({"error": "disk full"}), json!({"ok": true}), json!({"id": 1, "published": true})];
    for (data, is_binary) in notices.into_iter().map(|data| (data, true)).chain(ordinary.map(|data| (data, false))) {
        for content_type in ["application/json", "text/plain"] {
            gateway.post("/events/t").content_type(content_type).body(data.to_string()).send().published();
            let frame = socket.message();
            assert_eq!((frame.is_binary, frame.text()), (is_binary, data.to_string()));
        }
    }
}

#[test]
fn only_an_event_has_a_specversion_whatever_its_extensions_are() {
    let mut gateway = Gateway::start();
    let mut readers = Transport::ALL.map(|transport| gateway.subscribe(transport, "/events/t"));
    let post = |event: serde_json::Value| {
        gateway.post("/events/t").content_type("application/cloudevents+json").body(event.to_string()).send()
    };
    let mut event = json!({"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "error": "slow_consumer"});
    post(event.clone()).published();
    event["error_description"] = "made up".into();
    post(event).expect_error(400, "invalid_event");
    for reader in &mut readers {
        let event = reader.event();
        assert!(event["specversion"] == "1.0" && event.get("error_description").is_none(), "{event}");
    }
    gateway.signal(testkit::Signal::TERM);
    for mut reader in readers {
        let fault = reader.message().json();
        assert!(fault.get("specversion").is_none() && fault["error_description"].is_string(), "{fault}");
    }
    assert!(gateway.wait().success());
}
