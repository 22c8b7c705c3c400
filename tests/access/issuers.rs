//! Tokens in the shapes that real issuers give them.

use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};
use testkit::{Gateway, Transport};

use crate::{Bearer, CREDENTIALS, JWT_SECRET, claims, now, refusal, token};

const TABLES: &str = r#"
[jwt.cognito]
issuer = "https://cognito.example.com/pool"
audience = "the-app"
audience_claim = "client_id"
secret = "a-shared-secret-of-more-than-32-characters"

[jwt.shop]
issuer = "https://login.example.com"
audience = "shop"
secret = "a-shared-secret-of-more-than-32-characters"

[jwt.vault]
issuer = "https://login.example.com"
audience = "vault"
secret = "another-secret-of-more-than-32-characters"

[[routes]]
id = "any"
path = "/any"
options = { topic = "any" }
access = [{ jwt = "login" }, { jwt = "cognito" }]

[[routes]]
id = "both"
path = "/both"
options = { topic = "both" }
access = [{ jwt = "login", allow = ["consume"] }, { jwt = "shop", allow = ["publish"] }, { jwt = "vault" }]

[[routes]]
id = "shop"
path = "/shop"
options = { topic = "shop" }
access = [{ jwt = "shop" }]

[[routes]]
id = "keycloak"
path = "/keycloak"
options = { topic = "${claims.resource_access.com.acme.api.tenant}" }
access = [
  { jwt = "login", claims = { "resource_access.com.acme.api.roles" = "writer" } },
  { jwt = "login", claims = { resource_access."com.acme.api".roles = "admin" } },
  { jwt = "login", claims = { "https://acme.com/claims.role" = "owner" } },
]
"#;

fn gateway() -> Gateway {
    Gateway::with_config(&format!("{CREDENTIALS}{TABLES}"))
}

fn status(gateway: &Gateway, path: &str, token: &str) -> u16 {
    gateway.post(path).bearer(token).json(&json!(1)).send().status
}

fn signed(message: &str) -> String {
    let key = EncodingKey::from_secret(JWT_SECRET.as_bytes());
    format!("{message}.{}", jsonwebtoken::crypto::sign(message.as_bytes(), &key, Algorithm::HS256).unwrap())
}

fn with_header(header: &Value) -> String {
    signed(&[header, &claims(json!({}))].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join("."))
}

#[test]
fn the_audience_may_be_in_another_claim() {
    let gateway = gateway();
    let cognito = |client: Value, aud: Value| {
        token(json!({"iss": "https://cognito.example.com/pool", "client_id": client, "aud": aud}))
    };
    assert_eq!(status(&gateway, "/any", &cognito(json!("the-app"), Value::Null)), 200);
    assert_eq!(status(&gateway, "/any", &cognito(json!("the-app"), json!("https://api.example.com"))), 200);
    assert_eq!(status(&gateway, "/any", &cognito(json!("other-app"), json!("the-app"))), 401);
    let id_token = gateway.post("/any").bearer(&cognito(Value::Null, json!("the-app"))).send();
    assert!(id_token.expect_error(401, "unauthorized").contains("has no `client_id`"));
}

#[test]
fn a_header_may_hold_anything_that_is_not_critical() {
    let gateway = gateway();
    for header in [
        json!({"alg": "HS256", "gty": ["authorization_code", "refresh_token"]}),
        json!({"alg": "HS256", "typ": "at+jwt", "ver": 1, "ctx": {"a": null}, "kid": 7}),
        json!({"alg": "HS256", "kid": null, "x5c": "one", "jwk": {"kty": "of-the-future"}}),
    ] {
        assert_eq!(status(&gateway, "/any", &with_header(&header)), 200, "{header}");
    }
    let padded =
        [json!({"alg": "HS256", "a": 10}), claims(json!({}))].map(|part| BASE64_URL_SAFE.encode(part.to_string()));
    assert!(padded[0].ends_with('='));
    assert_eq!(status(&gateway, "/any", &format!("{}=", signed(&padded.join(".")))), 200);
}

#[test]
fn what_cannot_be_verified_is_refused_by_its_name() {
    let gateway = gateway();
    let encrypted = format!("{}.a.b.c.d", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"dir","enc":"A256GCM"}"#));
    for (token, cause) in [
        (with_header(&json!({"alg": "HS256", "crit": ["exp2"], "exp2": "1"})), "`crit`"),
        (with_header(&json!({"alg": "HS256", "crit": ["b64"], "b64": false})), "`crit`"),
        (with_header(&json!({"alg": "HS256", "crit": []})), "`crit`"),
        (with_header(&json!({"alg": "ES256K"})), "`ES256K`"),
        (with_header(&json!({"alg": "none"})), "is not signed"),
        (with_header(&json!({"alg": "ES512"})), "not signed by a key"),
        (with_header(&json!({"typ": "JWT"})), "`alg`"),
        (encrypted, "is encrypted"),
        (token(json!({"exp": (now() + 600).to_string()})), "`exp` that is no number"),
        (token(json!({"nbf": "tomorrow"})), "`nbf` that is no number"),
    ] {
        let description = gateway.post("/any").bearer(&token).send().expect_error(401, "unauthorized");
        assert!(description.contains(cause), "{cause}: {description}");
    }
}

#[test]
fn a_token_for_two_audiences_has_the_rights_of_both() {
    let gateway = gateway();
    let for_both = token(json!({"aud": ["shop", "gateway"]}));
    // Often enough to meet each shard's cache, which the route before has filled.
    for _ in 0..4 {
        assert_eq!(["/any", "/shop", "/both"].map(|path| status(&gateway, path, &for_both)), [200; 3]);
    }
    let mut socket = gateway.get("/both").bearer(&for_both).subscribe(Transport::WebSocket);
    socket.send_text("7");
    while socket.event()["data"] != 7 {}

    // The third table has another key, so naming its audience gains nothing.
    let reader = token(json!({"aud": ["gateway", "vault"]}));
    assert_eq!(["/any", "/shop", "/both"].map(|path| status(&gateway, path, &reader)), [200, 401, 403]);
    refusal(gateway.get("/both").bearer(&token(json!({"aud": "shop"}))), Transport::Sse).expect_error(403, "forbidden");
    let expired = gateway.post("/both").bearer(&token(json!({"exp": now() - 1}))).send();
    assert!(expired.expect_error(401, "unauthorized").contains("has expired"));
}

#[test]
fn a_name_on_the_way_to_a_claim_may_have_dots() {
    let gateway = gateway();
    let with = |role: &str, other: &str| {
        let clients = json!({"com": {"acme": 1}, "com.acme.api": {"roles": [role], "tenant": "acme"}, "com.acme": {"roles": ["writer"]}});
        token(json!({"resource_access": clients, "https://acme.com/claims": {"role": other}}))
    };
    for token in [with("writer", ""), with("admin", ""), with("", "owner")] {
        assert_eq!(
            gateway.post("/keycloak").bearer(&token).json(&json!(1)).send().published()[0]["details"]["topic"],
            "acme"
        );
    }
    assert_eq!(status(&gateway, "/keycloak", &with("reader", "guest")), 403);
}
