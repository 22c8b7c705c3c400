//! TLS and passwords, against the real broker.

use serde_json::json;
use testkit::{Gateway, Transport, numbers, required_env, unique};

use crate::{as_limited_user, config, gateway, in_both_versions, publish, url};

const CA: (&str, &str) = ("ca_file", "ca.pem");
const CERTIFICATE: (&str, &str) = ("cert_file", "client.pem");
const KEY: (&str, &str) = ("key_file", "client.key");

fn tls(files: &[(&str, &str)]) -> String {
    let dir = required_env("TEST_MQTT_CERTIFICATES");
    files.iter().map(|(key, file)| format!("tls.{key} = '{dir}/{file}'\n")).collect()
}

#[test]
#[ignore = "needs Mosquitto"]
fn events_travel_over_tls_with_a_client_certificate_and_a_password() {
    for url in in_both_versions(&as_limited_user(&required_env("TEST_MQTT_TLS_URL"))) {
        let (gateway, topic) = (gateway(&url, &tls(&[CA, CERTIFICATE, KEY])), unique("open/security"));
        let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?topic={topic}"));
        publish(&gateway, &topic, 0..500);
        assert_eq!(numbers(&subscriber.events(500)), Vec::from_iter(0..500));
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_connection_that_is_turned_away_is_unavailable_and_shows_no_secret() {
    let (tls_url, [new, old]) = (required_env("TEST_MQTT_TLS_URL"), in_both_versions(&url()));
    let wrong_password = "username = 'limited'\npassword = 'not-the-password'".to_owned();
    for (url, settings, cause) in [
        (tls_url.clone(), tls(&[CERTIFICATE, KEY]), "UnknownIssuer"),
        (tls_url, tls(&[CA]), "unavailable"),
        (new, wrong_password.clone(), "not authorized"),
        (old, wrong_password, "not authorized"),
    ] {
        let gateway = Gateway::with_config(&config(&url, &settings));
        gateway.wait_for_log(cause);
        let response = gateway.post("/events?topic=open/1").json(&json!({})).send();
        let said = response.expect_error(503, "connection_unavailable") + &gateway.logs();
        assert!(!said.contains("not-the-password"), "{said}");
    }
}

#[test]
fn a_url_that_says_more_than_is_understood_is_refused() {
    for url in ["mqtt://127.0.0.1:1/topic", "mqtt://127.0.0.1:1?version=4", "mqtt://127.0.0.1:1?qos=1"] {
        let exit = Gateway::builder().broker(url).try_start().expect_err(url);
        assert!(exit.stderr.contains("?version=3"), "{exit:?}");
    }
}
