use serde_json::json;
use testkit::{Gateway, Transport};

const LAYERS: &str = r#"
[connections.main]
url = "embedded://"
options = { topic = "of-connection", type = "of-connection", subject = "of-connection", source = "/of-connection" }
queues.work = { subscriptions = ["work"] }

[[routes]]
id = "layers"
path = "/layers"
options = { type = "of-route", subject = "of-route", from = "earliest", batch_timeout = 5, max_in_flight = 3 }
publish_options = { subject = "of-side" }
allowed_overrides = ["*"]

[[routes]]
id = "plain"
path = "/plain"
options = { group = "readers" }
"#;

#[test]
fn the_later_layer_wins_and_defaults_that_do_not_apply_are_skipped() {
    let gateway = Gateway::with_config(LAYERS);
    gateway.publish("/layers", &json!(1));
    gateway.publish("/layers?subject=of-caller&type=", &json!(2));
    gateway.publish("/plain", &json!(3));
    let events = gateway.subscribe(Transport::Ndjson, "/layers?take=3").rest();
    let seen: Vec<_> = events.iter().map(|event| json!([event["source"], event["type"], event["subject"]])).collect();
    assert_eq!(
        seen,
        [
            json!(["/of-connection", "of-route", "of-side"]),
            json!(["/of-connection", "of-route", "of-caller"]),
            json!(["/of-connection", "of-connection", "of-connection"]),
        ]
    );
}

#[test]
fn a_callers_place_and_start_replace_those_of_the_defaults() {
    let gateway = Gateway::with_config(LAYERS);
    gateway.publish("/layers", &json!("default"));
    gateway.publish_all("/layers?topic=work", [json!(0), json!(1)]);
    for (query, first) in [("topics=work", 0), ("pattern=wo.*", 0), ("queue=work", 0), ("topic=work&offset_from=1", 1)]
    {
        assert_eq!(gateway.subscribe(Transport::Ndjson, &format!("/layers?{query}")).event()["data"], first, "{query}");
    }
}

#[test]
fn the_three_spellings_mean_the_same() {
    let gateway = Gateway::start();
    for request in [
        gateway.post("/events?topic=caf%C3%A9+1"),
        gateway.post("/events?X-CA-Event-Broker-Opts-Topic=caf%C3%A9%201&"),
        gateway.post("/events").header("x-ca-event-broker-opts-topic", "café 1"),
        gateway.post("/events?topic=").header("X-CA-Event-Broker-Opts-Topic", "café 1"),
        gateway.post("/events?topic=caf%C3%A9+1").header("x-ca-event-broker-opts-topic", "café 1"),
    ] {
        let request = request.header("x-ca-event-broker-opts-content-mode", "BINARY");
        assert_eq!(request.json(&json!(1)).send().published()[0]["details"]["topic"], "café 1");
    }
}

#[test]
fn what_a_caller_sends_is_never_expanded() {
    let gateway = Gateway::builder().env("SECRET", "hunter2").start();
    let result = gateway.post("/events").option("topic", "${env.SECRET}-${path.topic}").send().published();
    assert_eq!(result[0]["details"]["topic"], "${env.SECRET}-${path.topic}");
}

#[test]
fn nothing_that_a_caller_sends_is_ignored() {
    let gateway = Gateway::start();
    for (method, target, option) in [
        ("POST", "/events", "topic"),
        ("POST", "/events/a?topic=b", "topic"),
        ("POST", "/events?topic=a&topic=b", "topic"),
        ("POST", "/events?topic=%FF", "topic"),
        ("POST", "/events?topic=a%00", "topic"),
        ("POST", "/events/a?tpoic=b", "tpoic"),
        ("POST", "/events/a?take=1", "take"),
        ("POST", "/events/a?group=g", "group"),
        ("POST", "/events/a?lines=maybe", "lines"),
        ("POST", "/events/a?partition=1", "partition"),
        ("GET", "/events", "topic"),
        ("GET", "/events?topics=,", "topics"),
        ("GET", "/events?pattern=(", "pattern"),
        ("GET", "/events?channel=a", "channel"),
        ("GET", "/events?partitions=a:0", "partitions"),
        ("GET", "/events/a?key=k", "key"),
        ("GET", "/events/a?take=-1", "take"),
        ("GET", "/events/a?take=1.5", "take"),
        ("GET", "/events/a?take=99999999999999999999", "take"),
        ("GET", "/events/a?poll_timeout=-2", "poll_timeout"),
        ("GET", "/events/a?format=xml", "format"),
        ("GET", "/events/a?from=earliest&offset_from=1", "offset_from"),
        ("GET", "/events/a?group=g&subscription=h", "subscription"),
        ("GET", "/events/a?after=nonsense", "after"),
        ("GET", "/events/a?group=g&positions=true", "positions"),
        ("GET", "/events/a?format=raw&positions=true", "positions"),
        ("GET", "/events/a?delivery=at-least-once", "delivery"),
        ("GET", "/events/a?group=g&acks=client&format=raw", "format"),
        ("GET", "/events/a?group=g&acks=client&delivery=at-most-once", "delivery"),
        ("GET", "/events/a?max_in_flight=5", "max_in_flight"),
        ("GET", "/events/a?batch_timeout=5", "batch_timeout"),
        ("GET", "/events/a?publish_topic=b", "publish_topic"),
        ("GET", "/events/a?consume=false", "consume"),
        ("SOCKET", "/events/a?consume=false&take=1", "take"),
        ("SOCKET", "/events?consume=false", "topic"),
        ("SOCKET", "/events/a?lines=true", "lines"),
        ("SOCKET", "/events/a?content_mode=odd", "content_mode"),
        ("SOCKET", "/events/a?tpoic=b", "tpoic"),
    ] {
        let response = match method {
            "POST" => gateway.post(target).send(),
            "GET" => gateway.get(target).try_subscribe(Transport::Ndjson).expect_err(target),
            _ => gateway.get(target).try_subscribe(Transport::WebSocket).expect_err(target),
        };
        let description = response.expect_error(400, "bad_request");
        assert!(description.starts_with(&format!("option `{option}` ")), "{method} {target}: {description}");
    }
}

#[test]
fn a_route_takes_only_the_overrides_that_it_lists() {
    let gateway = Gateway::with_config(LAYERS);
    assert!(gateway.subscribe(Transport::Ndjson, "/plain?duration=1&format=raw&heartbeat=0").rest().is_empty());
    for request in [
        gateway.post("/plain?topic=other"),
        gateway.post("/plain").header("x-ca-event-broker-opts-topic", "other"),
        gateway.get("/plain?group_id=other&duration=1"),
    ] {
        assert!(request.send().expect_error(400, "bad_request").contains("is not allowed on this route"));
    }
}

#[test]
fn the_largest_numbers_overflow_nothing() {
    let gateway = Gateway::start();
    let huge = ["take", "duration", "poll_timeout", "heartbeat", "ack_timeout", "batch_timeout"];
    for transport in Transport::ALL {
        let topic = format!("/events/{transport}");
        let request = gateway.get(&format!("{topic}?group={transport}&acks=client&max_batch_records=1&drop=1"));
        let mut subscriber =
            huge.iter().fold(request, |request, name| request.option(name, i64::MAX)).subscribe(transport);
        gateway.publish_all(&topic, [json!(1), json!(2)]);
        assert_eq!(subscriber.event()[0]["data"], 2);
    }
}
