//! A Core JMS application, which also has the broker's admin view. `tests/brokers/artemis/Peer.java` gives the requests.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/brokers/artemis/Peer.java");

/// One process, started by the first request. It ends with its stdin.
pub struct Jms {
    arguments: [String; 4],
    process: Mutex<Option<Child>>,
}

impl Jms {
    pub fn new(env: &dyn Fn(&str) -> String) -> Self {
        let (jars, url) = (env("TEST_ARTEMIS_JARS") + "/*", env("TEST_ARTEMIS_URL").replace("artemis://", "tcp://"));
        Self { arguments: ["-cp".to_owned(), jars, SOURCE.to_owned(), url], process: Mutex::default() }
    }

    pub fn ask(&self, request: &Value) -> Vec<Value> {
        let mut process = self.process.lock().expect("no earlier request broke the peer");
        let child = process.get_or_insert_with(|| {
            let mut java = Command::new("java");
            java.args(["-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1"]).args(&self.arguments);
            java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("java runs")
        });
        child.stdin.as_mut().expect("a pipe").write_all(format!("{request}\n").as_bytes()).expect("the peer reads");
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().expect("a pipe")).read_line(&mut line).expect("the peer answers");
        drop(process);
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the JMS application failed: {line}"))
    }

    /// Calls an operation of the broker's management, and gives its result as text.
    pub fn manage(&self, operation: &str, arguments: &Value) -> String {
        let result = self.ask(&json!({"manage": operation, "resource": "broker", "arguments": arguments}));
        result[0].as_str().expect("a result").to_owned()
    }

    /// The rows of `listQueues` or `listProducers` whose address holds this text. Every value is a string.
    pub fn list(&self, operation: &str, address: &str) -> Vec<Value> {
        let filter = json!({"field": "address", "operation": "CONTAINS", "value": address});
        let mut page: Value = self.manage(operation, &json!([filter.to_string(), 1, 1000])).parse().expect("JSON");
        serde_json::from_value(page["data"].take()).expect("rows")
    }

    /// The temporary queues and the consumers of an address.
    pub fn held(&self, address: &str) -> Vec<String> {
        let mut queues = self.list("listQueues", address);
        queues.retain(|queue| queue["address"] == address);
        queues.retain(|queue| queue["temporary"] != "false" || queue["consumerCount"] != "0");
        queues.iter().map(|queue| format!("{} with {} consumers", queue["name"], queue["consumerCount"])).collect()
    }
}
