//! `peek` takes nothing from a worker, makes no group, and shows no more than the route would.

use serde_json::json;
use testkit::{Gateway, Transport, unique};

use crate::refusal;

const CONFIG: &str = r#"
[connections.main]
url = "embedded://"
queues.jobs = { subscriptions = ["jobs"] }

[[routes]]
id = "group"
path = "/group"
options = { topic = "orders", group = "billing", from = "earliest", acks = "client", max_in_flight = 1 }
allowed_overrides = ["from", "offset_from", "control"]

[[routes]]
id = "history"
path = "/history"
options = { topic = "orders", group = "billing" }
allowed_overrides = ["from", "peek"]

[[routes]]
id = "queue"
path = "/queue"
options = { queue = "jobs" }

[[routes]]
id = "watch"
path = "/watch"
options = { topic = "orders", peek = true }

[[routes]]
id = "open"
path = "/open"
allowed_overrides = ["*"]
"#;

#[test]
fn a_peek_sees_the_live_end_and_makes_no_group() {
    let gateway = Gateway::with_config(CONFIG);
    gateway.publish("/group", &json!("before"));
    let targets = [(Transport::Ndjson, "/group?peek=true"), (Transport::WebSocket, "/group?peek=true&from=latest")];
    let peekers = targets.map(|(transport, target)| gateway.subscribe(transport, target));
    let results = gateway.publish_all("/group", [json!(1), json!(2)]);
    assert_eq!(results[0]["details"]["queues"], 0);
    for mut peeker in peekers {
        assert_eq!([peeker.event()["data"].clone(), peeker.event()["data"].clone()], [1, 2]);
    }
    assert_eq!(gateway.subscribe(Transport::Sse, "/history?peek=true&from=earliest").event()["data"], "before");
}

#[test]
fn what_would_consume_or_show_more_is_refused_by_name() {
    let gateway = Gateway::with_config(CONFIG);
    gateway.publish("/queue", &json!("job"));
    for (target, cause) in [
        ("/queue?peek=true", "`peek` cannot look at this queue"),
        ("/open?queue=jobs&peek=true", "`peek` cannot look at this queue"),
        ("/open?topic=a&group=g&peek=true", "`group` cannot go with `peek`"),
        ("/group?peek=true&control=true", "`control` cannot go with `peek`"),
        ("/group?peek=true&from=earliest", "`from` cannot go with `peek`"),
        ("/group?peek=true&offset_from=0", "`offset_from` cannot go with `peek`"),
        ("/group?peek=true&topic=jobs", "`topic` is not allowed"),
        ("/watch?peek=false", "`peek` is not allowed"),
    ] {
        for transport in Transport::ALL {
            let description = refusal(gateway.get(target), transport).expect_error(400, "bad_request");
            assert!(description.contains(cause), "{target}: {description}");
        }
    }
    let resuming = refusal(gateway.get("/group?peek=true"), Transport::Sse);
    assert!(resuming.expect_error(400, "bad_request").contains("can resume in the past"));
    gateway.subscribe(Transport::Sse, "/watch?peek=true");
    assert_eq!(gateway.subscribe(Transport::Ndjson, "/queue").event()["data"], "job");
}

#[test]
fn an_embedded_group_gets_every_event() {
    the_worker_gets_every_event("embedded://", "acks = 'client'");
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Kafka"]
fn a_kafka_group_gets_every_event() {
    the_worker_gets_every_event(&testkit::required_env("TEST_KAFKA_URL"), "group_instance_id = 'one'");
}

#[cfg(feature = "pulsar")]
#[test]
#[ignore = "needs Pulsar"]
fn a_pulsar_group_gets_every_event() {
    the_worker_gets_every_event(&testkit::required_env("TEST_PULSAR_URL"), "subscription_type = 'exclusive'");
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "needs Redis"]
fn a_redis_group_gets_every_event() {
    let url = testkit::required_env("TEST_REDIS_URL").replace("redis://", "redis-streams://");
    the_worker_gets_every_event(&url, "consumer = 'one'");
}

#[cfg(feature = "mqtt")]
#[test]
#[ignore = "needs Mosquitto"]
fn an_mqtt_group_gets_every_event() {
    the_worker_gets_every_event(&testkit::required_env("TEST_MQTT_URL"), "qos = 1");
}

#[cfg(feature = "amqp10")]
#[test]
#[ignore = "needs Artemis"]
fn an_artemis_group_gets_every_event() {
    the_worker_gets_every_event(&testkit::required_env("TEST_ARTEMIS_URL"), "selector = 'cloudEvents_id IS NOT NULL'");
}

/// A URL's scheme, queries that name a queue, and one that does not.
const QUEUES: &[(&str, &[&str], &str)] = &[
    #[cfg(feature = "rabbitmq")]
    ("amqp", &["queue=a", "topics=a,b"], "exchange=a"),
    #[cfg(feature = "rabbitmq")]
    ("amqp", &["queue=a&stream=false"], "queue=a&stream=true"),
    #[cfg(feature = "amqp10")]
    ("artemis", &["queue=a", "topics=a,a::b", "topic=a&routing_type=anycast"], "topic=a"),
    #[cfg(feature = "amqp10")]
    ("solace", &["queue=a", "topic=queue://a"], "topic=a"),
    #[cfg(feature = "mqtt")]
    ("mqtt", &["topic=$queue/a"], "topic=a"),
];

#[test]
fn no_name_for_a_queue_gets_past_a_peek() {
    // Names are judged before the broker is reached, so a 503 shows that a name has passed.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = |(n, (scheme, ..)): (usize, &(&str, _, _))| {
        format!(
            "[connections.c{n}]\nurl = '{scheme}://{}'\n[[routes]]\nid = 'r{n}'\npath = '/{n}'\n\
             connection = 'c{n}'\nallowed_overrides = '*'\n",
            silent.local_addr().unwrap()
        )
    };
    let gateway = Gateway::with_config(&QUEUES.iter().enumerate().map(table).collect::<String>());
    for (n, (scheme, queues, other)) in QUEUES.iter().enumerate() {
        let answer = |query| refusal(gateway.get(&format!("/{n}?peek=true&{query}")), Transport::Ndjson);
        for query in *queues {
            assert!(answer(query).expect_error(400, "bad_request").contains("cannot look"), "{scheme}: {query}");
        }
        assert_eq!(answer(other).status, 503, "{scheme}: {other}");
    }
}

/// `member` is one more default of the route, which a member of the group has.
fn the_worker_gets_every_event(url: &str, member: &str) {
    let name = unique("peek");
    let gateway = Gateway::with_config(&format!(
        "connections.main.url = '{url}'\n[[routes]]\nid = 'a'\npath = '/a'\noptions.topic = '{name}'\n\
         consume_options = {{ group = '{name}', {member} }}"
    ));
    gateway.wait_ready();
    let subscribers = ["/a", "/a?peek=true"].map(|target| gateway.subscribe(Transport::Ndjson, target));
    gateway.publish_all("/a", (0..20).map(|n| json!(n)));
    for mut subscriber in subscribers {
        let mut numbers: Vec<_> = subscriber.events(20).iter().map(|event| event["data"].as_u64().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..20));
    }
}
