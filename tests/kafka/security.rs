//! TLS and each SASL mechanism, against the real server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::json;
use testkit::{Gateway, eventually, eventually_some, numbers, required_env};

use crate::rig::{Topic, launch};

#[test]
#[ignore = "needs Kafka"]
fn tls_with_a_private_authority_and_a_client_certificate() {
    let (url, files) = (required_env("TEST_KAFKA_TLS_URL"), required_env("TEST_KAFKA_CERTIFICATES"));
    let identity = format!("cert_file = '{files}/client.pem', key_file = '{files}/client.key'");
    expect_working(&launch(&url, &format!("tls = {{ ca_file = '{files}/ca.pem', {identity} }}")));
    expect_refusal(&launch(&url, &format!("tls = {{ {identity} }}")), "certificate verify failed");
    expect_refusal(&launch(&url, &format!("tls = {{ ca_file = '{files}/ca.pem' }}")), "cannot reach Kafka");
}

#[test]
#[ignore = "needs Kafka"]
fn passwords_by_each_mechanism() {
    let (user, password) = (required_env("TEST_KAFKA_USER"), required_env("TEST_KAFKA_PASSWORD"));
    for mechanism in ["plain", "SCRAM-SHA-256", "scram-sha-512"] {
        let login = |password: &str| {
            with_sasl(&format!("mechanism = '{mechanism}', username = '{user}', password = '{password}'"))
        };
        expect_working(&login(&password));
        let refused = login("wrong-secret");
        assert!(!expect_refusal(&refused, "Authentication failed").contains("wrong-secret"));
        assert!(!refused.logs().contains("wrong-secret"));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_login_in_the_url() {
    let login = format!("kafkas://{}:{}@", required_env("TEST_KAFKA_USER"), required_env("TEST_KAFKA_PASSWORD"));
    let url = required_env("TEST_KAFKA_SASL_URL").replace("kafka://", &login) + "?mechanism=SCRAM-SHA-512";
    expect_working(&launch(&url, &trust()));
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_from_a_file_is_read_anew() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, token("another-scope")).unwrap();
    let gateway = with_sasl(&format!("token_file = {:?}", file.path()));
    expect_refusal(&gateway, "insufficient_scope");
    std::fs::write(&file, token("events") + "\n").unwrap();
    expect_working(&gateway);
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_from_an_issuer_is_shared_by_all_clients() {
    let issuer = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", issuer.local_addr().unwrap());
    let (asked, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for socket in issuer.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head: Vec<String> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut form = String::new();
            reader.take(length.expect("a length")).read_to_string(&mut form).expect("a form");
            asked.send((head, form)).expect("the test listens");
            let body = json!({"access_token": token("events"), "expires_in": 3600}).to_string();
            write!(&socket, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).expect("an answer");
        }
    });
    expect_working(&with_sasl(&format!(
        "token_url = '{url}', client_id = 'me', client_secret = 's:t', scope = 'events'"
    )));
    let requests = Vec::from_iter(requests.try_iter());
    let [(head, form)] = &requests[..] else { panic!("{requests:?}") };
    assert!(head.contains(&format!("authorization: Basic {}", STANDARD.encode("me:s%3At"))), "{head:?}");
    assert_eq!(form, "grant_type=client_credentials&scope=events");
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_that_cannot_be_had_is_the_connections_error() {
    expect_refusal(&with_sasl("token_file = '/nonexistent/token'"), "cannot read /nonexistent/token");
}

fn trust() -> String {
    format!("tls = {{ ca_file = '{}/ca.pem' }}", required_env("TEST_KAFKA_CERTIFICATES"))
}

fn with_sasl(sasl: &str) -> Gateway {
    launch(&required_env("TEST_KAFKA_SASL_URL"), &format!("{}\nsasl = {{ {sasl} }}", trust()))
}

/// The test server checks a token's claims, and wants it unsigned.
fn token(scope: &str) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("a sane clock").as_secs();
    let parts = [json!({"alg": "none"}), json!({"sub": "gateway", "scope": scope, "iat": now - 60, "exp": now + 3600})];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

/// Each kind of client logs in by itself.
fn expect_working(gateway: &Gateway) {
    gateway.wait_ready();
    let topic = Topic::new(1);
    let mut member = topic.join(gateway, "");
    topic.fill(gateway, "", 0..1);
    topic.fill(gateway, "transaction=true", 1..2);
    assert_eq!(numbers(&member.events(2)), [0, 1]);
}

/// Gives what a caller is told.
fn expect_refusal(gateway: &Gateway, cause: &str) -> String {
    eventually("the attempt has failed", || gateway.logs().contains("unavailable"));
    let request = gateway.post("/events?topic=any").json(&json!(1));
    eventually_some(&format!("the refusal says `{cause}`"), || {
        Some(request.send().expect_error(503, "connection_unavailable")).filter(|refusal| refusal.contains(cause))
    })
}
