//! Pulsar's admin API.

use std::net::SocketAddr;

use serde_json::Value;
use testkit::{Request, eventually};

pub struct Admin(SocketAddr);

impl Admin {
    pub fn new(env: &dyn Fn(&str) -> String) -> Self {
        Self(env("TEST_PULSAR_ADMIN_URL").trim_start_matches("http://").parse().expect("an address"))
    }

    /// `path` follows `/admin/v2/`. A null body is none.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let request = Request::new(self.0, method, &format!("/admin/v2/{path}"));
        let response =
            if body.is_null() { request.content_type("application/json") } else { request.json(body) }.send();
        assert!(response.status < 300, "{method} {path}: {response:?}");
        serde_json::from_slice(&response.body).unwrap_or_default()
    }

    /// As [`Self::call`], below a topic. One with a bare name is in `public/default`.
    #[track_caller]
    pub fn topic(&self, method: &str, path: &str, body: &Value) -> Value {
        let path = path.strip_prefix("persistent://").map_or_else(|| format!("public/default/{path}"), str::to_owned);
        self.call(method, &format!("persistent/{path}"), body)
    }

    /// Makes a topic without partitions in `public/default`, unless a client has had it made.
    pub fn ensure(&self, topic: &str) {
        let request = Request::new(self.0, "PUT", &format!("/admin/v2/persistent/public/default/{topic}"));
        eventually("the topic exists", || {
            matches!(request.clone().content_type("application/json").send().status, 204 | 409)
        });
    }

    /// Returns once retention has removed all that the topic holds, unless it has a group.
    /// Only closed ledgers go, and unloading closes the open one.
    pub fn trim(&self, topic: &str) {
        let open = self.ledgers(topic).pop().expect("an open ledger");
        self.topic("PUT", &format!("{topic}/unload"), &Value::Null);
        self.trim_through(topic, open);
    }

    pub fn trim_through(&self, topic: &str, ledger: u64) {
        eventually("the ledger is trimmed", || {
            self.topic("POST", &format!("{topic}/trim"), &Value::Null);
            let subscriptions = self.topic("GET", &format!("{topic}/stats"), &Value::Null)["subscriptions"].take();
            let has_group = subscriptions.as_object().expect("a map").values().any(|it| it["isDurable"] == true);
            has_group || !self.ledgers(topic).contains(&ledger)
        });
    }

    pub fn ledgers(&self, topic: &str) -> Vec<u64> {
        let ledgers = self.topic("GET", &format!("{topic}/internalStats"), &Value::Null)["ledgers"].take();
        ledgers.as_array().expect("a list").iter().filter_map(|ledger| ledger["ledgerId"].as_u64()).collect()
    }

    /// The consumers of a topic or partition, and its subscriptions and cursors that are not durable.
    pub fn held(&self, topic: &str) -> Vec<String> {
        let subscriptions = self.topic("GET", &format!("{topic}/stats"), &Value::Null)["subscriptions"].take();
        let cursors = self.topic("GET", &format!("{topic}/internalStats"), &Value::Null)["cursors"].take();
        let names = [&subscriptions, &cursors].map(|all| all.as_object().expect("a map").keys()).into_iter().flatten();
        let is_bare_group =
            |name: &str| subscriptions[name]["isDurable"] == true && subscriptions[name]["consumers"][0].is_null();
        names.filter(|name| !is_bare_group(name)).cloned().collect()
    }
}
