//! The test server as others see it: through its management API, and through pika.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use testkit::{Request, encode};

/// `guest:guest`
const AUTHORIZATION: &str = "Basic Z3Vlc3Q6Z3Vlc3Q=";

/// One virtual host.
pub struct Rabbit {
    pub url: String,
    /// As a path segment.
    pub vhost: String,
    admin: SocketAddr,
}

impl Rabbit {
    pub fn new(env: &dyn Fn(&str) -> String, vhost: &str) -> Self {
        let admin = env("TEST_RABBITMQ_ADMIN").parse().expect("an address");
        Self { url: format!("{}/{}", env("TEST_RABBITMQ_URL"), encode(vhost)), vhost: encode(vhost), admin }
    }

    /// `~` in the path stands for the virtual host.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let target = format!("/api/{}", path.replace('~', &self.vhost));
        let request = Request::new(self.admin, method, &target).header("Authorization", AUTHORIZATION);
        let response = if body.is_null() { request.send() } else { request.json(body).send() };
        assert!(response.status < 300, "{method} {target}: {response:?}");
        if response.text().is_empty() { Value::Null } else { response.json() }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.call("GET", path, &Value::Null)).expect("a list")
    }

    /// Or a later one.
    pub fn is_version_4(&self) -> bool {
        self.call("GET", "overview", &Value::Null)["rabbitmq_version"].as_str() >= Some("4")
    }

    /// The stock `max_message_size`.
    pub fn max_message_bytes(&self) -> usize {
        if self.is_version_4() { 16 << 20 } else { 128 << 20 }
    }

    #[track_caller]
    pub fn declare_queue(&self, name: &str, arguments: &Value) {
        self.call("PUT", &format!("queues/~/{name}"), &json!({"durable": true, "arguments": arguments}));
    }

    #[track_caller]
    pub fn declare_exchange(&self, name: &str, kind: &str) {
        self.call("PUT", &format!("exchanges/~/{name}"), &json!({"durable": true, "type": kind}));
    }

    /// The messages are as `peer.py` describes them.
    #[track_caller]
    pub fn write(&self, exchange: &str, messages: impl IntoIterator<Item = Value>) {
        let mut peer = self.peer(&["write", exchange]);
        let lines: String = messages.into_iter().map(|message| format!("{message}\n")).collect();
        peer.stdin.take().expect("a pipe").write_all(lines.as_bytes()).expect("pika reads");
        assert!(peer.wait().expect("pika ends").success(), "pika failed");
    }

    /// Listens to the exchange while `publish` runs.
    #[track_caller]
    pub fn read(&self, exchange: &str, count: usize, publish: &dyn Fn()) -> Vec<Value> {
        let mut peer = self.peer(&["read", exchange, &count.to_string()]);
        let mut lines = BufReader::new(peer.stdout.take().expect("a pipe")).lines().map(|line| line.expect("text"));
        assert_eq!(lines.next().as_deref(), Some("ready"));
        publish();
        let messages = lines.map(|line| line.parse().expect("JSON")).collect();
        assert!(peer.wait().expect("pika ends").success(), "pika failed");
        messages
    }

    pub fn peer(&self, arguments: &[&str]) -> Child {
        // Debian's own interpreter, which has Debian's pika.
        let mut command = Command::new("/usr/bin/python3");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rabbitmq/peer.py")).arg(&self.url).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("python3")
    }
}
