//! The official Java client, with batching on. `tests/brokers/pulsar/Peer.java` gives the requests.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/brokers/pulsar");

/// One process, started by the first request. It ends with its stdin.
pub struct Java {
    url: String,
    jars: String,
    process: Mutex<Option<(Child, BufReader<ChildStdout>)>>,
}

impl Java {
    pub fn new(env: &dyn Fn(&str) -> String) -> Self {
        Self { url: env("TEST_PULSAR_URL"), jars: env("TEST_PULSAR_JARS"), process: Mutex::default() }
    }

    pub fn ask(&self, request: &Value) -> Vec<Value> {
        let mut line = String::new();
        {
            let mut process = self.process.lock().expect("no earlier request broke the peer");
            let (child, answers) = process.get_or_insert_with(|| self.start());
            let requests = child.stdin.as_mut().expect("a pipe");
            requests.write_all(format!("{request}\n").as_bytes()).expect("the peer reads");
            answers.read_line(&mut line).expect("the peer answers");
        }
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the Java client failed: {line}"))
    }

    fn start(&self) -> (Child, BufReader<ChildStdout>) {
        let mut java = Command::new("java");
        java.args([
            "-XX:+UseSerialGC",
            "-XX:-UsePerfData",
            "-XX:TieredStopAtLevel=1",
            "-Djava.util.logging.config.file=/dev/null",
        ]);
        java.arg(format!("-Dlog4j2.configurationFile={FILES}/log4j2.properties"));
        java.args(["-cp", &format!("{}/*", self.jars), &format!("{FILES}/Peer.java"), &self.url]);
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("java runs");
        let answers = BufReader::new(child.stdout.take().expect("a pipe"));
        (child, answers)
    }
}
