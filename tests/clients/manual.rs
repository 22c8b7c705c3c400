//! The examples in the README and the manual.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::program::{in_repository, output};

/// The code blocks in one language, in their order.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(in_repository(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// The first code block that has this text.
#[track_caller]
pub fn block(page: &str, language: &str, text: &str) -> String {
    let found = blocks(page, language).into_iter().find(|block| block.contains(text));
    found.unwrap_or_else(|| panic!("{page} has no {language} block with {text:?}"))
}

/// An example, for the gateway at this address.
pub fn aimed_at(example: &str, gateway: SocketAddr) -> String {
    let aimed = ["localhost:8080", "127.0.0.1:8080"].iter().find(|usual| example.contains(**usual));
    example.replace(aimed.expect("the example names the gateway"), &gateway.to_string())
}

/// Runs a shell example in `dir`, and gives the JSON lines that it prints.
#[track_caller]
pub fn run_shell(example: &str, gateway: SocketAddr, dir: &Path) -> Vec<Value> {
    let script = aimed_at(example, gateway);
    let mut shell = Command::new("timeout");
    json_lines(&output(shell.args(["60", "bash", "-eo", "pipefail", "-c", &script]).current_dir(dir)))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

#[track_caller]
pub fn check_readme_example(gateway: SocketAddr) {
    let printed = run_shell(&block("README.md", "sh", "curl "), gateway, &std::env::temp_dir());
    let [result, event] = &printed[..] else { panic!("one result and one event, not {printed:?}") };
    assert_eq!(result["published"], true);
    assert_eq!(event["id"], result["id"]);
    assert_eq!(event["data"], json!({"order": 42}));
}
