//! TLS and credentials. The role `workers` may do all but manage.

use serde_json::json;
use testkit::{Gateway, expect_events, required_env, unique};

use crate::{JMS, gateway_with, publish, refusal, subscribe};

fn with_password(credentials: &str, settings: &str) -> Gateway {
    gateway_with(&format!("artemis://{credentials}{}", required_env("TEST_ARTEMIS_PASSWORD_ADDRESS")), settings)
}

fn with_tls(files: &[(&str, &str)], mechanism: &str) -> Gateway {
    let folder = required_env("TEST_ARTEMIS_CERTIFICATES");
    let files = Vec::from_iter(files.iter().map(|(key, file)| format!("{key} = '{folder}/{file}'"))).join(", ");
    gateway_with(&required_env("TEST_ARTEMIS_TLS_URL"), &format!("sasl_mechanism = '{mechanism}'\ntls = {{ {files} }}"))
}

fn expect_let_in(gateway: &Gateway, topic: &str) {
    gateway.wait_ready();
    let mut member = subscribe(gateway, &format!("topic={topic}&group={topic}"));
    publish(gateway, &format!("topic={topic}"), 0..300);
    expect_events(&mut member, 0..300);
}

fn expect_shut_out(gateway: &Gateway, cause: &str) {
    gateway.wait_for_log(cause);
    gateway.post("/events?topic=t").json(&json!(1)).send().expect_error(503, "connection_unavailable");
}

#[test]
#[ignore = "needs Artemis"]
fn a_password_is_taken_from_the_url_or_the_table() {
    expect_let_in(&with_password("admin:p%40ss%2Fword@", ""), &unique("url"));
    expect_let_in(&with_password("", "username = 'admin'\npassword = 'p@ss/word'"), &unique("table"));
}

#[test]
#[ignore = "needs Artemis"]
fn a_wrong_password_is_named_but_never_shown() {
    let gateway = with_password("admin:hunter2@", "");
    expect_shut_out(&gateway, "refused the credentials");
    assert!(!(gateway.logs() + &gateway.get("/admin/status").send().text()).contains("hunter2"));
}

#[test]
#[ignore = "needs Artemis"]
fn without_the_right_to_manage_a_group_must_be_declared() {
    let (gateway, topic) = (with_password("worker:secret@", ""), unique("declared.group"));
    gateway.wait_ready();
    let reason = refusal(&gateway, &format!("topic={topic}&group={topic}")).expect_error(502, "consume_error");
    assert!(reason.contains("`manage`") && reason.contains("create_groups"), "{reason}");

    let name = topic.replace('.', "\\.");
    let queue = json!({"name": name, "address": topic, "routing-type": "MULTICAST", "auto-create-address": true});
    JMS.manage("createQueue", &json!([queue.to_string()]));
    expect_let_in(&with_password("worker:secret@", "create_groups = false"), &topic);
}

#[test]
#[ignore = "needs Artemis"]
fn a_client_certificate_logs_in() {
    let files = [("ca_file", "ca.pem"), ("cert_file", "client.pem"), ("key_file", "client.key")];
    expect_let_in(&with_tls(&files, "EXTERNAL"), &unique("tls"));
}

#[test]
#[ignore = "needs Artemis"]
fn tls_fails_without_the_authority_or_the_certificate() {
    expect_shut_out(&with_tls(&[("cert_file", "client.pem"), ("key_file", "client.key")], "EXTERNAL"), "UnknownIssuer");
    expect_shut_out(&with_tls(&[("ca_file", "ca.pem")], "ANONYMOUS"), "cannot connect to artemis");
}
