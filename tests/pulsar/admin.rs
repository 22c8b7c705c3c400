//! Pulsar's admin API.

use std::net::SocketAddr;

use serde_json::Value;
use testkit::Request;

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

    /// As [`Self::call`], below a topic of `public/default`.
    #[track_caller]
    pub fn topic(&self, method: &str, path: &str, body: &Value) -> Value {
        self.call(method, &format!("persistent/public/default/{path}"), body)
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
