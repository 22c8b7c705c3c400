//! What a route takes from credentials, no option of a caller changes.

use serde_json::json;
use testkit::{Gateway, Transport};

use crate::{Bearer, CREDENTIALS, key, refusal, token};

const ROUTES: &str = r#"
[[routes]]
id = "users"
path = "/users"
access = [{ jwt = "login" }]
allowed_overrides = ["*"]
[routes.options]
topic = "users"
source = "/users/${claims.sub}"
type = "of.${claims.sub}"
subject = "${claims.sub}"
key = "${claims.sub}"
correlation_id = "${claims.sub}"

[[routes]]
id = "keys"
path = "/keys/{kind}"
access = [{ keys = ["acme"] }]
allowed_overrides = ["type"]
options = { topic = "users", source = "/${key.name}/${path.kind}", type = "${path.kind}" }
"#;

const OWN: [(&str, &str); 5] = [
    ("source", "/users/user-1"),
    ("type", "of.user-1"),
    ("subject", "user-1"),
    ("key", "user-1"),
    ("correlation_id", "user-1"),
];

#[test]
fn an_option_that_says_otherwise_is_forbidden_and_stores_nothing() {
    let (gateway, user) = (Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}")), token(json!({})));
    let mut reader = gateway.get("/users").bearer(&user).subscribe(Transport::Ndjson);
    let post = || gateway.post("/users").bearer(&user).json(&json!("forged"));
    for (option, own) in OWN {
        let other = own.replace("user-1", "user-2");
        for response in [
            post().option(option, &other).send(),
            post().option(option, own).option(option, &other).send(),
            post().header(&format!("x-ca-event-broker-opts-{option}"), &other).send(),
            refusal(gateway.get("/users").bearer(&user).option(option, &other), Transport::WebSocket),
        ] {
            assert!(
                response.expect_error(403, "forbidden").contains(&format!("`{option}` comes from the credentials"))
            );
        }
        let events =
            json!({"events": [{"value": {"type": "json", "data": "forged"}, "vendor_metadata": {option: other}}]});
        let envelope =
            gateway.post("/users").bearer(&user).content_type("application/vnd.cloud-apim-event-broker+json");
        assert_eq!(envelope.body(events.to_string()).send().lines()[0]["error"], "forbidden", "{option}");
    }
    let agreeing = OWN.iter().fold(post().body("1"), |request, (option, own)| request.option(option, own));
    agreeing.send().published();
    let event = reader.event();
    assert_eq!((&event["data"], &event["source"]), (&json!(1), &json!("/users/user-1")));
}

#[test]
fn a_value_from_the_path_alone_is_only_a_default() {
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}"));
    let mut reader = gateway.get("/keys/a").bearer(&key("acme")).subscribe(Transport::Ndjson);
    let post = |target| gateway.post(target).bearer(&key("acme")).json(&json!(1)).send();
    post("/keys/a?source=/other/a").expect_error(403, "forbidden");
    refusal(gateway.get("/keys/a?source=/other/a").bearer(&key("acme")), Transport::WebSocket)
        .expect_error(403, "forbidden");
    post("/keys/a?type=b").published();
    let event = reader.event();
    assert_eq!((&event["source"], &event["type"]), (&json!("/acme/a"), &json!("b")));
}

#[cfg(feature = "amqp10")]
#[test]
fn a_selector_from_credentials_cannot_be_widened() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = Gateway::with_config(&format!(
        "{CREDENTIALS}[connections.main]\nurl = 'artemis://{}'\n[[routes]]\nid = 'a'\npath = '/a'\n\
         access = [{{ keys = ['acme'] }}]\nallowed_overrides = ['selector']\n\
         options = {{ topic = 'a', selector = \"tenant = '${{key.tenant}}'\" }}",
        silent.local_addr().unwrap()
    ));
    for transport in Transport::ALL {
        refusal(gateway.get("/a?selector=TRUE").bearer(&key("acme")), transport).expect_error(403, "forbidden");
    }
}
