//! TLS, credentials and the declared topology.

use serde_json::{Value, json};
use testkit::{Gateway, encode, eventually_some, expect_events, required_env, unique};

use crate::rabbit::Rabbit;
use crate::{Rig, connected, expect_refused, launch, rabbit};

fn tls(files: &[(&str, &str)]) -> String {
    let folder = required_env("TEST_RABBITMQ_CERTIFICATES");
    files.iter().map(|(key, file)| format!("tls.{key} = '{folder}/{file}'\n")).collect()
}

const CA: (&str, &str) = ("ca_file", "ca.pem");
const CERTIFICATE: (&str, &str) = ("cert_file", "client.pem");
const KEY: (&str, &str) = ("key_file", "client.key");

/// The log of a gateway that cannot connect.
fn cause(gateway: &Gateway) -> String {
    gateway.wait_for_log("unavailable");
    gateway.post("/events?queue=q").body("x").send().expect_error(503, "connection_unavailable");
    gateway.logs()
}

#[test]
#[ignore = "needs RabbitMQ"]
fn tls_logs_in_by_certificate_or_by_password() {
    for login in ["", "username = 'guest'\npassword = 'guest'\n"] {
        let settings = format!("{login}{}", tls(&[CA, CERTIFICATE, KEY]));
        let rig = Rig { gateway: connected(&required_env("TEST_RABBITMQ_TLS_URL"), &settings), rabbit: rabbit() };
        let queue = rig.queue("classic");
        let mut reader = rig.subscribe(&format!("queue={queue}"));
        rig.publish(&format!("queue={queue}"), 0..500);
        expect_events(&mut reader, 0..500);
        let user = eventually_some("RabbitMQ shows the consumer", || {
            let consumer =
                rig.rabbit.list("consumers/~").into_iter().find(|consumer| consumer["queue"]["name"] == queue)?;
            consumer["channel_details"]["user"].as_str().map(str::to_owned)
        });
        assert_eq!(user, if login.is_empty() { "client" } else { "guest" });
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn tls_needs_a_trusted_server_and_a_client_certificate() {
    let url = required_env("TEST_RABBITMQ_TLS_URL");
    for (files, expected) in [(&[CERTIFICATE, KEY][..], "UnknownIssuer"), (&[CA], "cannot log in")] {
        let cause = cause(&launch(&url, &tls(files)));
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_password_logs_in_with_its_users_rights_and_a_wrong_one_is_never_shown() {
    let small = Rabbit::new(&required_env, "small");
    let url = small.url.clone();
    let url = |password: &str| url.replace("guest:guest", &format!("limited:{}", encode(password)));
    let rig = Rig { gateway: connected(&url(&required_env("TEST_RABBITMQ_PASSWORD")), ""), rabbit: small };
    let queue = format!("queue={}", rig.queue("classic"));
    assert!(rig.refusal(&queue).expect_error(502, "consume_error").contains("ACCESS_REFUSED"));
    expect_refused(&rig.attempt(&queue).json(), "ACCESS_REFUSED");

    let cause = cause(&launch(&url("not-the-password"), ""));
    assert!(cause.contains("ACCESS_REFUSED") && !cause.contains("not-the-password"), "{cause}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn the_topology_is_declared_and_a_conflict_is_named() {
    let name = unique("declared");
    let topology = |kind: &str| {
        format!(
            r#"
            [connections.main.topology]
            exchanges.{name} = {{ type = "direct" }}
            queues.{name}-plain = {{ arguments = {{ x-max-length = 9 }} }}
            queues.{name}-work = {{ type = "{kind}" }}
            queues.{name}-log = {{ type = "stream", arguments = {{ x-max-age = "1D" }} }}
            bindings = [
              {{ exchange = "{name}", queue = "{name}-work", routing_key = "placed" }},
              {{ exchange = "{name}", queue = "{name}-log", routing_key = "placed" }},
            ]"#
        )
    };
    let rig = Rig::on(rabbit(), &topology("quorum"));
    rig.publish(&format!("exchange={name}&routing_key=placed"), 0..2);
    expect_events(&mut rig.subscribe(&format!("queue={name}-work")), 0..2);
    expect_events(&mut rig.subscribe(&format!("queue={name}-log&stream=true&from=earliest")), 0..2);
    let queue = |suffix: &str| rig.rabbit.call("GET", &format!("queues/~/{name}-{suffix}"), &Value::Null);
    assert_eq!((&queue("work")["type"], &queue("plain")["arguments"]["x-max-length"]), (&json!("quorum"), &json!(9)));

    let cause = cause(&launch(&rig.rabbit.url, &topology("classic")));
    assert!(cause.contains(&format!("cannot declare the queue `{name}-work`")), "{cause}");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_queue_in_the_call_sets_aside_the_default_exchange() {
    let rig = Rig::on(rabbit(), "options = { exchange = 'amq.topic', routing_key = 'unbound' }");
    let queue = format!("queue={}", rig.queue("classic"));
    rig.publish(&queue, 0..1);
    expect_events(&mut rig.subscribe(&queue), 0..1);
}

/// RabbitMQ 4 speaks AMQP 1.0 too, and earlier versions hang up.
#[test]
#[cfg(feature = "amqp10")]
#[ignore = "needs RabbitMQ"]
fn rabbitmq_does_not_pass_for_artemis() {
    let cause = cause(&launch(&required_env("TEST_RABBITMQ_URL").replace("amqp://", "artemis://"), ""));
    assert!(cause.contains(if rabbit().is_version_4() { "is a RabbitMQ" } else { "cannot connect" }), "{cause}");
}

#[test]
fn faults_in_the_settings_are_listed() {
    let config = r#"
        [connections.main]
        url = "amqp://user@127.0.0.1:1"
        heartbeat_s = 0
        topology.queues.a = { type = "lazy", arguments = { x-list = [1] } }
        topology.bindings = [{ queue = "a" }]"#;
    let exit = Gateway::builder().config(config).try_start().expect_err("a refusal");
    for expected in ["no password", "heartbeat_s", "lazy", "x-list", "exchange"] {
        assert!(exit.stderr.contains(expected), "{expected} is not in {}", exit.stderr);
    }
}
