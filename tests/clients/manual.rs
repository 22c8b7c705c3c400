//! Running the manual's shell examples against a gateway.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use testkit::manual::block;
use wildmatch::WildMatch;

use crate::program::output;

/// An example, for the gateway at this address.
pub fn aimed_at(example: &str, gateway: SocketAddr) -> String {
    let aimed = ["localhost:8080", "127.0.0.1:8080"].iter().find(|usual| example.contains(**usual));
    example.replace(aimed.expect("the example names the gateway"), &gateway.to_string())
}

/// Runs a shell example in `dir`, and gives the JSON lines that it prints.
#[track_caller]
pub fn run_shell(example: &str, gateway: SocketAddr, dir: &Path) -> Vec<Value> {
    json_lines(&printed_by(example, gateway, dir))
}

#[track_caller]
pub fn printed_by(example: &str, gateway: SocketAddr, dir: &Path) -> String {
    let script = aimed_at(example, gateway);
    output(Command::new("timeout").args(["60", "bash", "-eo", "pipefail", "-c", &script]).current_dir(dir))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// Checks output against what the manual shows of it, where `…` stands for any text or more members, and `4f1c` for
/// any id. JSON members may come in any order.
#[track_caller]
pub fn expect_as_shown(printed: &str, shown: &str) {
    let fits = |(line, shown): (&str, &str)| {
        let (found, wanted) = (members(line), members(shown));
        let is_found = |wanted: &&str| {
            let pattern = WildMatch::new(&wanted.replace("4f1c", "*").replace('…', "*"));
            found.iter().any(|member| pattern.matches(member))
        };
        wanted.iter().all(is_found) && (wanted.contains(&"…") || wanted.len() == found.len())
    };
    let is_same = printed.lines().count() == shown.lines().count() && printed.lines().zip(shown.lines()).all(fits);
    assert!(is_same, "printed:\n{printed}\nshown:\n{shown}");
}

#[track_caller]
pub fn check_readme_example(gateway: SocketAddr, has_data_dir: bool) {
    let printed = printed_by(&block("README.md", "sh", "curl "), gateway, &std::env::temp_dir());
    let shown = block("README.md", "json", "published");
    expect_as_shown(&printed, &shown.replace(r#""persisted":false"#, &format!(r#""persisted":{has_data_dir}"#)));
    let lines = json_lines(&printed);
    assert_eq!(lines[0]["id"], lines[1]["id"]);
}

fn members(line: &str) -> Vec<&str> {
    line.split([',', '{', '}']).filter(|member| !member.is_empty()).collect()
}
