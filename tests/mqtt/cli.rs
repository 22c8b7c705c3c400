//! `mosquitto_pub` and `mosquitto_sub`, as other applications on the broker.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::Value;
use testkit::PATIENCE;

pub struct Mosquitto {
    /// Without a path or a query.
    pub url: String,
    /// `5` or `311`.
    pub version: &'static str,
}

impl Mosquitto {
    /// Returns once the broker has the message, with what the program said of the exchange.
    #[track_caller]
    pub fn publish(&self, topic: &str, arguments: &[&str], payload: &[u8]) -> String {
        let mut command = self.command("mosquitto_pub", topic);
        command.args(arguments).arg(if payload.is_empty() { "-n" } else { "-s" });
        let mut child = command.stdin(Stdio::piped()).spawn().expect("mosquitto_pub runs");
        child.stdin.take().expect("its stdin").write_all(payload).expect("it takes the payload");
        let output = child.wait_with_output().expect("mosquitto_pub ends");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Subscribes, calls `publish`, and gives the `count` messages that come, in the program's JSON form.
    #[track_caller]
    pub fn listen(&self, topic: &str, count: usize, publish: &dyn Fn()) -> Vec<Value> {
        let mut command = self.command("mosquitto_sub", topic);
        command.args(["-q", "2", "-F", "%j", "-C", &count.to_string(), "-W", &PATIENCE.as_secs().to_string()]);
        let mut child = command.spawn().expect("mosquitto_sub runs");
        let mut lines = BufReader::new(child.stdout.take().expect("its stdout")).lines().map_while(Result::ok);
        assert!(lines.any(|line| line.starts_with("Subscribed")), "mosquitto_sub could not subscribe");
        publish();
        let messages: Vec<Value> = lines.filter_map(|line| serde_json::from_str(&line).ok()).collect();
        child.wait().expect("mosquitto_sub ends");
        assert_eq!(messages.len(), count);
        messages
    }

    /// Whether any session, connected or not, is subscribed. The broker tells only in a PUBACK, so
    /// subscribers get a message.
    pub fn has_subscriber(&self, topic: &str) -> bool {
        let exchange = Self { url: self.url.clone(), version: "5" }.publish(topic, &[], b"probe");
        let is_unmatched = exchange.contains("RC:16)");
        assert!(is_unmatched || exchange.contains("RC:0)"), "{exchange}");
        !is_unmatched
    }

    fn command(&self, program: &str, topic: &str) -> Command {
        let port = self.url.rsplit(':').next().expect("a port");
        let mut command = Command::new("stdbuf");
        command.args(["-oL", program, "-d", "-h", "127.0.0.1", "-p", port, "-V", self.version, "-q", "1", "-t", topic]);
        command.stdout(Stdio::piped());
        command
    }
}
