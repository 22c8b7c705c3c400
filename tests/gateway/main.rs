//! Running the gateway: its command line, its config file, its routes and their options.
#![allow(clippy::unwrap_used)]

mod capabilities;
mod check;
mod command_line;
mod manual;
mod options;
mod routes;
mod unused_defaults;

use std::process::{Command, Output};

/// Runs `sluicegate check` on this text, as the file `gateway.toml`.
fn check(config: &str, env: &[(&str, &str)]) -> Output {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("gateway.toml"), config).unwrap();
    let mut command = Command::new(testkit::binary());
    command.current_dir(&dir).args(["check", "--config", "gateway.toml"]).envs(env.iter().copied()).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}
