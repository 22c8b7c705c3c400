use serde_json::json;
use testkit::{Gateway, Transport};

const CONFIG: &str = r#"
[[routes]]
id = "rest"
path = "/orders/{*rest}"
options = { topic = "rest/${path.rest}" }

[[routes]]
id = "region"
path = "/orders/{region}"
options = { topic = "orders-${path.region}" }

[[routes]]
id = "literal"
path = "/orders/all"
options = { topic = "all" }

[[routes]]
id = "inbox"
path = "/inbox"
allow = ["publish"]
options = { topic = "inbox" }

[[routes]]
id = "any"
path = "/{topic}"
allow = ["consume"]
"#;

#[test]
fn literals_beat_parameters_whatever_their_order_in_the_file() {
    let gateway = Gateway::with_config(CONFIG);
    for (path, topic) in [
        ("/orders/all", "all"),
        ("/orders/all/", "all"),
        ("/orders/%61ll", "all"),
        ("/orders/eu", "orders-eu"),
        ("/orders/caf%C3%A9", "orders-café"),
        ("/orders/eu/paris", "rest/eu/paris"),
    ] {
        assert_eq!(gateway.publish(path, &json!(1))["details"]["topic"], topic, "{path}");
    }
    assert_eq!(gateway.get("/healthz").send().json(), json!({"status": "alive"}));
}

#[test]
fn the_default_route_takes_a_topic_with_slashes_and_wildcards() {
    let gateway = Gateway::start();
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/events/a/*/%3E");
    assert_eq!(gateway.publish("/events/a/b+c/d%2Fe", &json!(1))["details"]["topic"], "a/b+c/d/e");
    assert_eq!(subscriber.event()["data"], 1);
    gateway.post("/events/%FF").send().expect_error(400, "bad_request");
}

#[test]
fn a_slash_at_the_end_of_the_path_is_no_part_of_the_topic() {
    let gateway = Gateway::start();
    for transport in Transport::ALL {
        let topic = format!("orders/{transport}");
        let readers = ["", "/"].map(|end| gateway.subscribe(transport, &format!("/events/{topic}{end}")));
        for end in ["/", "", "//", "/?subject=a"] {
            assert_eq!(gateway.publish(&format!("/events/{topic}{end}"), &json!(end))["details"]["topic"], topic);
        }
        readers.into_iter().for_each(|mut reader| assert_eq!(reader.events(4)[3]["data"], "/?subject=a"));
    }
    for target in ["/events/orders%2F", "/events/?topic=orders/"] {
        assert_eq!(gateway.publish(target, &json!(1))["details"]["topic"], "orders/");
    }
    assert_eq!(
        Gateway::with_config(CONFIG).publish("/orders/eu/paris/", &json!(1))["details"]["topic"],
        "rest/eu/paris"
    );
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "needs Redis"]
fn a_slash_at_the_end_is_no_part_of_a_channel() {
    let (gateway, channel) =
        (Gateway::with_broker(&testkit::required_env("TEST_REDIS_URL")), testkit::unique("orders"));
    assert_eq!(gateway.publish(&format!("/events/{channel}/"), &json!(1))["details"]["channel"], channel);
}

#[cfg(feature = "mqtt")]
#[test]
#[ignore = "needs Mosquitto"]
fn on_mqtt_a_slash_at_the_end_is_a_level() {
    let (gateway, topic) =
        (Gateway::with_broker(&testkit::required_env("TEST_MQTT_URL")), testkit::unique("orders") + "/");
    let mut reader = gateway.subscribe(Transport::Ndjson, &format!("/events/{topic}"));
    gateway.publish(&format!("/events/{topic}"), &json!(1));
    assert_eq!(reader.event()["mqtttopic"], topic);
}

#[test]
fn other_paths_and_methods_are_refused() {
    let gateway = Gateway::with_config(CONFIG);
    gateway.get("/nothing/here").send().expect_error(404, "not_found");
    gateway.post("/events/orders").send().expect_error(404, "not_found");
    for (method, path, allowed) in [
        ("PUT", "/inbox", "GET, POST, OPTIONS"),
        ("POST", "/healthz", "GET, HEAD"),
        ("GET", "/subscriptions/1", "POST, OPTIONS"),
    ] {
        let response = gateway.request(method, path).send();
        response.expect_error(405, "method_not_allowed");
        assert_eq!(response.header("allow"), Some(allowed));
    }
}

#[test]
fn a_route_does_only_what_it_allows() {
    let gateway = Gateway::with_config(CONFIG);
    for transport in Transport::ALL {
        gateway.get("/inbox").try_subscribe(transport).unwrap_err().expect_error(403, "forbidden");
    }
    gateway.post("/news").send().expect_error(403, "forbidden");

    let mut socket = gateway.subscribe(Transport::WebSocket, "/news");
    socket.send_text("{}");
    assert_eq!(socket.message().json()["error"], "forbidden");
}
