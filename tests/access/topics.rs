//! There is no way round `allowed_topics`.

use serde_json::json;
use testkit::{Gateway, Request, Transport};

use crate::{Bearer, CREDENTIALS, key, refusal, token};

const ROUTES: &str = r#"
[connections.main]
url = "embedded://"
queues.payroll = { subscriptions = ["other/pay"] }

[[routes]]
id = "open"
path = "/open/{*topic}"
allowed_overrides = ["*"]

[[routes]]
id = "tenant"
path = ["/t", "/t/{*topic}"]
access = [{ keys = ["acme", "reader"] }]
allowed_overrides = ["*"]
allowed_topics = ["${key.tenant}/*", "public/*/news"]

[[routes]]
id = "mine"
path = "/mine/{box}"
access = [{ jwt = "login" }]
options = { topic = "${claims.tenant}/${path.box}" }
allowed_topics = ["${claims.tenant}/in*"]

[[routes]]
id = "dashed"
path = "/dashed/{topic}"
access = [{ jwt = "login" }]
allowed_topics = ["${claims.tenant}-*"]

[[routes]]
id = "suffixed"
path = "/suffixed/{topic}"
access = [{ jwt = "login" }]
allowed_topics = ["*-${claims.tenant}"]

[[routes]]
id = "pooled"
path = "/pooled"
access = [{ jwt = "login" }]
options = { pattern = ".*", group = "everyone" }
allowed_topics = ["${claims.tenant}/*"]

[[routes]]
id = "family"
path = "/family/{name}"
allow = ["consume"]
options = { pattern = "${path.name}/.*", from = "earliest" }
"#;

fn gateway() -> Gateway {
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}"));
    gateway.publish("/open/other/pay", &json!("secret"));
    gateway
}

fn acme(gateway: &Gateway, method: &str, target: &str) -> Request {
    gateway.request(method, target).bearer(&key("acme"))
}

#[test]
fn names_outside_are_refused_however_they_are_given() {
    let gateway = gateway();
    for target in [
        "/t/other/pay",
        "/t/acme",
        "/t/acme2/a",
        "/t?topic=other/pay",
        "/t?topics=acme/a,other/pay",
        "/t?topic=acme/a,other/pay",
        "/t?topic=acme/a::payroll",
        "/t?topic=%3E",
        "/t?topic=*/pay",
        "/t?topic=acme*/pay",
        "/t?topic=public/*/news",
        "/t?queue=payroll",
        "/t?topic=acme/a&group=payroll",
    ] {
        for transport in Transport::ALL {
            let description = refusal(acme(&gateway, "GET", target), transport).expect_error(400, "bad_request");
            assert!(description.contains("allowed_topics"), "{target}: {description}");
        }
    }
    for target in ["/t/other/pay", "/t?queue=payroll"] {
        assert!(acme(&gateway, "POST", target).send().expect_error(400, "bad_request").contains("allowed_topics"));
    }
    let socket = acme(&gateway, "GET", "/t/acme/a?publish_topic=other/pay");
    assert!(refusal(socket, Transport::WebSocket).expect_error(400, "bad_request").contains("`publish_topic`"));
}

#[test]
fn wildcards_patterns_and_tokens_reach_only_what_is_allowed() {
    let gateway = gateway();
    let mut outsider = gateway.subscribe(Transport::Ndjson, "/open/other/pay?from=earliest&positions=true");
    let foreign_position = outsider.event()["position"].as_str().unwrap().to_owned();
    let mut subscribers = [
        acme(&gateway, "GET", "/t/acme/%3E?from=earliest"),
        acme(&gateway, "GET", "/t/acme/*?group=acme/workers"),
        acme(&gateway, "GET", "/t?pattern=.*&from=earliest"),
        acme(&gateway, "GET", "/t?pattern=.*&from=earliest&group=acme/all"),
        acme(&gateway, "GET", "/t?pattern=.*").option("after", &foreign_position),
        acme(&gateway, "GET", "/t/acme/a").option("after", &foreign_position),
    ]
    .map(|request| request.subscribe(Transport::Ndjson));
    gateway.publish("/open/other/pay", &json!("secret"));
    gateway.publish("/open/other/new", &json!("secret"));
    acme(&gateway, "POST", "/t/acme/a").json(&json!("mine")).send().published();
    subscribers.iter_mut().for_each(|subscriber| assert_eq!(subscriber.event()["data"], "mine"));
}

#[test]
fn tenants_who_are_given_one_group_do_not_share_its_queue() {
    let gateway = gateway();
    let pooled = |tenant| gateway.get("/pooled").bearer(&token(json!({"tenant": tenant})));
    let _first = pooled("other").subscribe(Transport::Ndjson);
    refusal(pooled("acme"), Transport::Ndjson).expect_error(400, "bad_request");
}

#[test]
fn live_commands_are_held_to_the_same_rules() {
    let gateway = gateway();
    for transport in Transport::ALL {
        let mut subscriber = acme(&gateway, "GET", "/t/acme/a?control=true").subscribe(transport);
        for topic in ["other/pay", ">", "*/pay"] {
            let answer = subscriber.command(&json!({"subscribe": {"topics": ["acme/b", topic]}}));
            assert!(answer["error_description"].as_str().unwrap().contains("allowed_topics"), "{answer}");
        }
        subscriber.command_ok(&json!({"subscribe": {"pattern": ".*"}}));
        gateway.publish("/open/other/pay", &json!("secret"));
        gateway.publish("/open/acme/b", &json!("mine"));
        assert_eq!(subscriber.event()["data"], "mine");
    }
}

#[test]
fn live_commands_need_the_override_that_the_option_would() {
    let gateway = Gateway::with_config("[[routes]]\nid = 'a'\npath = '/a'\noptions = { topic = 'a', control = true }");
    let mut subscriber = gateway.subscribe(Transport::WebSocket, "/a");
    for selection in [json!({"topics": ["b"]}), json!({"pattern": ".*"})] {
        let answer = subscriber.command(&json!({"subscribe": selection}));
        assert!(answer["error_description"].as_str().unwrap().contains("is not allowed on this route"), "{answer}");
    }
}

#[test]
fn the_older_envelope_is_held_to_the_same_rules() {
    let gateway = gateway();
    let event = |metadata| json!({"value": {"type": "json", "data": 1}, "vendor_metadata": metadata});
    let events = [json!({"topic": "other/pay"}), json!({"queue": "payroll"}), json!({"topic": "acme/b"})].map(event);
    let request = acme(&gateway, "POST", "/t/acme/a").content_type("application/vnd.cloud-apim-event-broker+json");
    let results = request.body(json!({"events": events}).to_string()).send().lines();
    for result in &results[..2] {
        assert!(result["error_description"].as_str().unwrap().contains("allowed_topics"), "{result}");
    }
    assert_eq!(results[2]["details"]["topic"], "acme/b");
}

#[test]
fn a_value_put_into_a_template_stays_one_plain_part_of_the_name() {
    let gateway = gateway();
    let of = |tenant| token(json!({"tenant": tenant}));
    let published = |path: &str, tenant| gateway.post(path).bearer(&of(tenant)).send().published().remove(0);
    assert_eq!(published("/mine/inbox", json!("acme"))["details"]["topic"], "acme/inbox");
    assert_eq!(published("/mine/inbox", json!(42))["details"]["topic"], "42/inbox");
    assert_eq!(published("/dashed/a-b-c", json!("a"))["details"]["topic"], "a-b-c");

    for tenant in [
        json!("*"),
        json!("?cme"),
        json!(">"),
        json!("a/b"),
        json!("a,b"),
        json!("a::b"),
        json!(""),
        json!(["a"]),
        json!(null),
    ] {
        refusal(gateway.get("/mine/inbox").bearer(&of(tenant)), Transport::Ndjson).expect_error(403, "forbidden");
    }
    gateway.post("/dashed/a-b-c").bearer(&of(json!("a-b"))).send().expect_error(403, "forbidden");
    assert_eq!(published("/suffixed/a-b-c", json!("c"))["details"]["topic"], "a-b-c");
    gateway.post("/suffixed/a-b-c").bearer(&of(json!("b-c"))).send().expect_error(403, "forbidden");
    gateway.post("/t/acme/a").bearer(&key("reader")).send().expect_error(403, "forbidden");
    for part in ["outbox", "in*", "in%2Fother", "in,other", "in::payroll", "in%0A", "$%7Bclaims.sub%7D"] {
        let request = gateway.get(&format!("/mine/{part}")).bearer(&of(json!("acme")));
        refusal(request, Transport::Ndjson).expect_error(400, "bad_request");
    }

    gateway.publish("/open/oth.r/pay", &json!("literal"));
    assert_eq!(gateway.subscribe(Transport::Ndjson, "/family/oth.r").event()["data"], "literal");
}

/// A URL's scheme, the route's globs, queries that are refused, and queries that get as far as the broker.
type Dialect = (&'static str, &'static str, &'static [&'static str], &'static [&'static str]);

const DIALECTS: &[Dialect] = &[
    #[cfg(feature = "mqtt")]
    (
        "mqtt",
        "['a/*', 'b', 'b/*', '*/public']",
        &["topic=%23", "topic=%2B/x", "topic=%2B/public", "topic=a/%23", "topic=$share/g/c/public"],
        &["topic=a/%2B", "topic=b/%23", "topic=c/public"],
    ),
    #[cfg(feature = "redis")]
    (
        "redis",
        "['a.*', '*.public']",
        &["channel=*", "channel=%5Bab%5D.x", "channel=%3F.x", "channel=*.public"],
        &["channel=a.*"],
    ),
    #[cfg(feature = "kafka")]
    ("kafka", "['a-*']", &["partitions=a-1:0,b:0", "topics=a-1,b"], &["partitions=a-1:0", "topic=a-1&group=any"]),
    #[cfg(feature = "pulsar")]
    (
        "pulsar",
        "['a-*', '*-public', 'persistent://t/n/*']",
        &["topic=a-tenant/space/x", "topic=persistent://other/space/x-public", "topic=persistent://t/other/x"],
        &["topic=a-1", "topic=persistent://t/n/x"],
    ),
    #[cfg(feature = "rabbitmq")]
    (
        "amqp",
        "['a.*']",
        &[
            "queue=b",
            "exchange=amq.topic&routing_key=a.x",
            "exchange=a.x&routing_key=%23",
            "exchange=a.x&routing_key=*.x",
        ],
        &["queue=a.q", "exchange=a.x&routing_key=a.*"],
    ),
    #[cfg(feature = "amqp10")]
    ("artemis", "['a.*']", &["address=a.x::b", "queue=b", "address=%23", "address=a.x&group=b"], &["address=a.x::a.q"]),
    ("embedded", "['a/*']", &["topic=a*"], &[]),
];

#[test]
fn each_brokers_own_ways_to_name_more_are_refused() {
    // Names are judged before the broker is reached, so a 503 shows that a name has passed.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = |(scheme, globs, ..): &Dialect| {
        let host = if *scheme == "embedded" { String::new() } else { silent.local_addr().unwrap().to_string() };
        format!(
            "[connections.{scheme}]\nurl = '{scheme}://{host}'\n[[routes]]\nid = '{scheme}'\npath = '/{scheme}'\n\
             connection = '{scheme}'\nallowed_overrides = '*'\nallowed_topics = {globs}\n"
        )
    };
    let gateway = Gateway::with_config(&DIALECTS.iter().map(table).collect::<String>());
    for (scheme, _, refused, passed) in DIALECTS {
        let answer = |query| refusal(gateway.get(&format!("/{scheme}?{query}")), Transport::Ndjson);
        for query in *refused {
            assert!(answer(query).expect_error(400, "bad_request").contains("allowed_topics"), "{scheme}: {query}");
        }
        for query in *passed {
            assert_eq!(answer(query).status, 503, "{scheme}: {query}: {}", answer(query).text());
        }
    }
}
