//! What a route takes from credentials holds for every event, in every form.

use serde_json::{Value, json};
use testkit::{Gateway, Request, Transport};

use crate::{BATCH, ENVELOPE, EVENT, NDJSON, column, stored};

fn start() -> Gateway {
    let gateway = Gateway::with_config(
        r#"
        [keys.u1]
        secret = "the-secret-of-u1"
        attributes = { user = "u1" }
        [keys.spaced]
        secret = "the-secret-of-spaced"
        attributes = { user = "a b" }
        [keys.escaped]
        secret = "the-secret-of-escaped"
        attributes = { user = "a%20b" }

        [connections.main]
        url = "embedded://"

        [[routes]]
        id = "own"
        path = "/own"
        connection = "main"
        allow = ["publish", "consume"]
        allowed_overrides = ["content_mode"]
        access = [{ keys = ["*"] }]
        options = { topic = "t" }
        [routes.publish_options]
        source = "/users/${key.user}"
        subject = "${key.user}"
        key = "${key.user}"
        correlation_id = "${key.user}"

        [[routes]]
        id = "open"
        path = "/events"
        connection = "main"
        allow = ["publish", "consume"]
        allowed_overrides = ["*"]
        "#,
    );
    gateway.wait_ready();
    gateway
}

fn by(request: Request, key: &str) -> Request {
    request.header("Authorization", &format!("Bearer the-secret-of-{key}"))
}

fn event_with(name: &str, value: &str) -> Value {
    json!({"specversion": "1.0", "id": "e1", "type": "t", name: value})
}

#[test]
fn an_event_that_says_otherwise_is_forbidden() {
    let gateway = start();
    let mut socket = by(gateway.get("/own"), "u1").subscribe(Transport::WebSocket);
    let claims = [
        ("source", "/users/u2"),
        ("Source", "/users/u2"),
        ("subject", "u2"),
        ("correlationid", "u2"),
        ("partitionkey", "u2"),
        ("partitionkeybase64", "dTI="),
        ("headers", r#"[["ce_source","/users/u2"]]"#),
        ("headers", r#"[["ce_source\u0000","/users/u2"]]"#),
        ("headers", r#"[["cloudEvents:subject","u2"]]"#),
    ];
    for (name, value) in claims {
        let event = event_with(name, value);
        for mode in ["binary", "structured"] {
            let post =
                |content_type| by(gateway.post("/own"), "u1").option("content_mode", mode).content_type(content_type);
            let binary = post("text/plain").header(&format!("ce-{name}"), value).body("x");
            assert!(binary.send().expect_error(403, "forbidden").contains("comes from the credentials"));
            post(EVENT).body(event.to_string()).send().expect_error(403, "forbidden");
            for many in [post(NDJSON).body(event.to_string()), post(BATCH).body(json!([event]).to_string())] {
                assert_eq!(column(&many.send().lines(), "error"), json!(["forbidden"]), "{event}");
            }
        }
        socket.send_text(&event.to_string());
        assert_eq!(socket.result()["error"], "forbidden");
    }
    for envelope in [json!({"key": {"type": "text", "data": "u2"}}), json!({"headers": {"ce_source": "/users/u2"}})] {
        let request = by(gateway.post("/own"), "u1").content_type(ENVELOPE).body(envelope.to_string());
        request.send().expect_error(403, "forbidden");
    }
    assert_eq!(stored(&gateway), Vec::<Value>::new());
}

#[test]
fn an_event_that_agrees_or_says_nothing_has_the_callers_values() {
    let gateway = start();
    let post = |key, content_type| by(gateway.post("/own"), key).content_type(content_type);
    post("u1", "text/plain").header("ce-source", "/users/u1").header("ce-partitionkey", "u1").send().published();
    post("u1", EVENT).body(event_with("subject", "u1").to_string()).send().published();
    post("u1", "application/json").body(event_with("source", "/users/u2").to_string()).send().published();
    post("spaced", "text/plain").send().published();
    post("escaped", "text/plain").send().published();
    let events = stored(&gateway);
    let sources = json!(["/users/u1", "/users/u1", "/users/u1", "/users/a%20b", "/users/a%2520b"]);
    assert_eq!(column(&events, "source"), sources);
    for name in ["subject", "partitionkey", "correlationid"] {
        assert_eq!(column(&events, name), json!(["u1", "u1", "u1", "a b", "a%20b"]));
    }
}
