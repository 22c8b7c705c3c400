//! Requests as browsers send them for pages.

use serde_json::json;
use testkit::{Gateway, Transport};

use crate::{Bearer, CREDENTIALS, key, refusal};

const APP: &str = "https://app.example.com";

const ROUTES: &str = r#"
[[routes]]
id = "feed"
path = "/feed"
options = { topic = "feed", control = true }
allowed_overrides = ["topic"]
access = [{ keys = ["reader"] }]
cors_origins = ["HTTPS://App.example.com:443/"]

[[routes]]
id = "other"
path = "/other"
options = { topic = "other" }
cors_origins = ["https://other.example.com"]
"#;

#[test]
fn other_sites_pages_cannot_use_the_default_route() {
    let gateway = Gateway::start();
    let rebound = format!("site.example.com:{}", gateway.address().port());
    let pages: [&[(&str, &str)]; 7] = [
        &[("Origin", "https://site.example.com")],
        &[("Origin", "null")],
        &[("Origin", "http://127.0.0.1:1"), ("Sec-Fetch-Site", "same-site")],
        &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "image")],
        &[("Host", &rebound)],
        &[("Host", &rebound), ("Origin", &format!("http://{rebound}"))],
        &[("Host", "127.0.0.1.example.com")],
    ];
    for headers in pages {
        let from_page = |method| {
            headers.iter().fold(gateway.request(method, "/events/a"), |sent, (name, value)| sent.header(name, value))
        };
        let response = from_page("POST").send();
        response.expect_error(403, "forbidden");
        assert_eq!(response.header("access-control-allow-origin"), None);
        for transport in Transport::ALL {
            refusal(from_page("GET"), transport).expect_error(403, "forbidden");
        }
    }
    gateway.get("/admin/status").header("Host", &rebound).send().expect_error(403, "forbidden");
    assert_eq!(gateway.get("/healthz").header("Host", &rebound).send().status, 200);
}

#[test]
fn the_gateways_own_pages_can() {
    let gateway = Gateway::with_config("allowed_hosts = ['Events.example.com']");
    for host in [&gateway.address().to_string(), "localhost:8080", "[::1]:8080", "events.example.com"] {
        let from_page = |method| {
            gateway.request(method, "/events/a").header("Host", host).header("Origin", &format!("http://{host}"))
        };
        let mut socket = from_page("GET").subscribe(Transport::WebSocket);
        from_page("POST").json(&json!(host)).send().published();
        assert_eq!(socket.event()["data"], host);
    }
    let behind_proxy = gateway.post("/events/a").header("Origin", "https://public.example.com");
    behind_proxy.header("Sec-Fetch-Site", "same-origin").send().published();
}

#[test]
fn a_listed_page_may_call_and_read_the_answers() {
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}"));
    for path in ["/feed", "/subscriptions/any"] {
        let asked = gateway.request("OPTIONS", path).header("Origin", APP);
        let preflight = asked.header("Access-Control-Request-Headers", "authorization,ce-type").send();
        assert_eq!((preflight.status, preflight.header("access-control-allow-origin")), (200, Some(APP)));
        assert_eq!(preflight.header("access-control-allow-headers"), Some("authorization,ce-type"));
        assert_eq!(preflight.header("access-control-allow-credentials"), None);
    }
    let unauthorized = gateway.post("/feed").header("Origin", APP).send();
    assert_eq!((unauthorized.status, unauthorized.header("access-control-allow-origin")), (401, Some(APP)));

    for transport in Transport::ALL {
        let mut subscriber = gateway.get("/feed").header("Origin", APP).bearer(&key("reader")).subscribe(transport);
        assert_eq!(subscriber.head().header("access-control-allow-origin"), Some(APP));
        assert!(subscriber.head().header("access-control-expose-headers").unwrap().contains("X-Subscription-Id"));
        subscriber.command_ok(&json!({"subscribe": {"topics": ["more"]}}));
    }
}

#[test]
fn origins_are_by_route_even_with_good_credentials() {
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}"));
    let subscriber = gateway.get("/feed").bearer(&key("reader")).subscribe(Transport::Sse);
    let commands = format!("/subscriptions/{}", subscriber.head().header("x-subscription-id").unwrap());
    for origin in ["https://other.example.com", "https://app.example.com.example.org", "http://app.example.com"] {
        let from_page = |method, path| gateway.request(method, path).header("Origin", origin).bearer(&key("reader"));
        from_page("OPTIONS", "/feed").send().expect_error(403, "forbidden");
        from_page("POST", &commands)
            .json(&json!({"subscribe": {"topics": ["more"]}}))
            .send()
            .expect_error(403, "forbidden");
        refusal(from_page("GET", "/feed"), Transport::WebSocket).expect_error(403, "forbidden");
    }
}
