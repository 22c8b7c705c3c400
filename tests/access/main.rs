//! Who may do what.
#![allow(clippy::unwrap_used)]

mod admin;
mod browsers;
mod callers;
mod groups;
mod identity;
mod issuers;
mod peek;
mod signing_keys;
mod tls;
mod topics;

use std::time::SystemTime;

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};
use testkit::{Request, Response, Transport};

const JWT_SECRET: &str = "a-shared-secret-of-more-than-32-characters";

/// Keys whose secret is `key(name)`, and an issuer whose tokens `token` makes.
const CREDENTIALS: &str = r#"
[keys.writer]
secret = "the-secret-of-writer"
[keys.reader]
secret = "the-secret-of-reader"
[keys.acme]
secret = "the-secret-of-acme"
attributes = { tenant = "acme" }
[keys.operator]
secret = "the-secret-of-operator"

[jwt.login]
issuer = "https://login.example.com"
audience = "gateway"
secret = "a-shared-secret-of-more-than-32-characters"
"#;

trait Bearer {
    fn bearer(self, secret: &str) -> Self;
}

impl Bearer for Request {
    fn bearer(self, secret: &str) -> Self {
        self.header("Authorization", &format!("Bearer {secret}"))
    }
}

fn key(name: &str) -> String {
    format!("the-secret-of-{name}")
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Good claims with these changes; null removes one.
fn claims(changes: Value) -> Value {
    let mut claims = json!({"iss": "https://login.example.com", "aud": "gateway", "sub": "user-1", "exp": now() + 600});
    let all = claims.as_object_mut().unwrap();
    all.extend(changes.as_object().unwrap().clone());
    all.retain(|_, value| !value.is_null());
    claims
}

fn token(changes: Value) -> String {
    jsonwebtoken::encode(&Header::default(), &claims(changes), &EncodingKey::from_secret(JWT_SECRET.as_bytes()))
        .unwrap()
}

#[track_caller]
fn refusal(request: Request, transport: Transport) -> Response {
    request.try_subscribe(transport).err().unwrap_or_else(|| panic!("{request:?} was let in"))
}
